//! Who may do what: RBAC, the reviews and certificate requests.

use crate::Family;

pub(crate) const FAMILY: Family = Family { resources: Vec::new, defaults: &[] };
