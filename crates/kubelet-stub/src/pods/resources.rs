//! What a pod's status says of the resources of the whole pod.

use std::collections::BTreeMap;

use serde::Serialize;
use skiff_meta::BigQuantity;
use skiff_rules::requests::{self, Amount};

use super::container::{Amounts, Resources};
use super::spec::Spec;

type Quantities<'a> = BTreeMap<&'a str, BigQuantity>;

type Written<'a> = BTreeMap<&'a str, String>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodResources<'a> {
    allocated_resources: Written<'a>,
    resources: Requirements<'a>,
}

#[derive(Serialize)]
struct Requirements<'a> {
    requests: Written<'a>,
    limits: Written<'a>,
}

impl<'a> PodResources<'a> {
    pub(super) fn of(allocated: &'a Spec) -> Self {
        let overhead = parse(&allocated.overhead);

        let mut requests = total(allocated, |resources| &resources.requests);
        requests.add(&overhead);

        // Overhead does not put a limit on a pod that has none.
        let mut limits = total(allocated, |resources| &resources.limits);
        let mut limited = overhead;
        limited.retain(|name, _| limits.contains_key(name));
        limits.add(&limited);

        let requests = written(&requests);
        let limits = written(&limits);
        Self {
            allocated_resources: requests.clone(),
            resources: Requirements { requests, limits },
        }
    }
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

fn written<'a>(quantities: &Quantities<'a>) -> Written<'a> {
    quantities
        .iter()
        .map(|(name, amount)| (*name, amount.to_string()))
        .collect()
}
