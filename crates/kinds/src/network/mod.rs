//! Services, endpoints and the networking group.

use crate::Family;

pub(crate) const FAMILY: Family = Family { resources: Vec::new, defaults: &[] };
