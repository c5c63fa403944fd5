//! What objects use of a ResourceQuota. Admission charges by these rules and the controller
//! recounts by them.

mod accounting;
mod charge;
mod footprint;
mod names;
mod pod;

use std::collections::BTreeMap;

use skiff_meta::BigQuantity;
use skiff_value::Value;

use crate::{items, quantity};

pub use accounting::Accounting;
pub use charge::{Charge, Refusal};
pub use footprint::{Footprint, Scope, served_pod};
pub use names::{CLAIMS, DEVICE_CLAIMS, PODS, SERVICES};

/// Quantities by the names that quotas use, such as `requests.cpu`.
pub type Amounts = BTreeMap<String, BigQuantity>;

/// Reads a resource list, such as a quota's `spec.hard`.
pub fn amounts(list: &Value) -> Amounts {
    let entries = list.as_object().into_iter().flatten();
    entries
        .filter_map(|(name, amount)| Some((name.to_string(), quantity(amount)?)))
        .collect()
}

/// Writes a resource list.
pub fn resource_list(amounts: &Amounts) -> Value {
    amounts
        .iter()
        .map(|(name, amount)| (name, amount.to_string()))
        .collect()
}

fn non_empty(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}
