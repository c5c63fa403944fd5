//! Flow schemas and priority levels.

use crate::Family;

pub(crate) const FAMILY: Family = Family { resources: Vec::new, defaults: &[] };
