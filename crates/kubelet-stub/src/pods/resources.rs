//! What a pod's status says of the resources of the whole pod.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use skiff_meta::BigQuantity;
use skiff_rules::requests::{self, Amount};

use super::container::{Amounts, Resources};
use super::spec::Spec;

type Quantities<'a> = BTreeMap<&'a str, BigQuantity>;

/// Sets `resources` and `allocatedResources` in a status.
pub(super) fn report(allocated: &Spec, status: &mut Value) {
    let overhead = parse(&allocated.overhead);

    let mut requests = total(allocated, |resources| &resources.requests);
    requests.add(&overhead);

    // Overhead does not put a limit on a pod that has none.
    let mut limits = total(allocated, |resources| &resources.limits);
    let mut limited = overhead;
    limited.retain(|name, _| limits.contains_key(name));
    limits.add(&limited);

    status["allocatedResources"] = list(&requests);
    status["resources"] = json!({"requests": list(&requests), "limits": list(&limits)});
}

fn total(spec: &Spec, side: fn(&Resources) -> &Amounts) -> Quantities<'_> {
    let containers = spec
        .containers
        .iter()
        .map(|container| (container.lifetime(), parse(side(&container.resources))));
    requests::effective(
        containers,
        &parse(side(&spec.resources)),
        &Quantities::new(),
    )
}

fn parse(list: &Amounts) -> Quantities<'_> {
    list.iter()
        .filter_map(|(name, text)| Some((&**name, text.parse().ok()?)))
        .collect()
}

fn list(quantities: &Quantities) -> Value {
    quantities
        .iter()
        .map(|(name, amount)| (*name, amount.to_string()))
        .collect()
}
