//! The frame of a cluster: namespaces, nodes, leases, quotas and classes.

use crate::Family;

pub(crate) const FAMILY: Family = Family { resources: Vec::new, defaults: &[] };
