//! CustomResourceDefinition and APIService.

use crate::Family;

pub(crate) const FAMILY: Family = Family { resources: Vec::new, defaults: &[] };
