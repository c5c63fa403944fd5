//! The kinds that own pods, and their disruption budgets.

use crate::Family;

pub(crate) const FAMILY: Family = Family { resources: Vec::new, defaults: &[] };
