//! A pool of nodes as a profile writes it, and the checks on it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_saphyr::Spanned;
use skiff_meta::Quantity;

use super::devices::Devices;
use super::values::{Amount, Delay, LabelKey, LabelValue, PoolName, WrittenTaint};
use crate::nodes::{NodeTemplate, Pool};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct WrittenPool {
    pub(super) name: Spanned<PoolName>,
    count: u16,
    #[serde(default)]
    size: BTreeMap<LabelKey, Amount>,
    #[serde(default)]
    reserved: BTreeMap<LabelKey, Amount>,
    #[serde(default)]
    labels: BTreeMap<LabelKey, LabelValue>,
    #[serde(default)]
    zones: Vec<LabelValue>,
    #[serde(default)]
    taints: Vec<WrittenTaint>,
    #[serde(default)]
    devices: Vec<Devices>,
    eviction_pressure_transition_period: Option<Delay>,
}

impl TryFrom<WrittenPool> for Pool {
    type Error = String;

    fn try_from(written: WrittenPool) -> Result<Self, String> {
        let amounts = |list: BTreeMap<LabelKey, Amount>| {
            list.into_iter()
                .map(|(resource, amount)| (resource.0, amount.0))
                .collect()
        };
        let labels = written.labels.into_iter();
        let template = NodeTemplate {
            labels: labels.map(|(key, value)| (key.0, value.0)).collect(),
            taints: written.taints.iter().map(WrittenTaint::taint).collect(),
            size: amounts(written.size),
            reserved: amounts(written.reserved),
        };

        check_size(&template)?;
        check_labels_and_taints(&template)?;
        check_devices(&written.devices)?;

        Ok(Self {
            name: written.name.value.0,
            count: written.count.into(),
            zones: written.zones.into_iter().map(|zone| zone.0).collect(),
            template,
            devices: written.devices,
            pressure_transition_period: written
                .eviction_pressure_transition_period
                .map(|delay| delay.at(0.0)),
        })
    }
}

fn check_size(template: &NodeTemplate) -> Result<(), String> {
    let is_resource = |name: &str| {
        ["cpu", "memory", "pods", "ephemeral-storage"].contains(&name)
            || name.contains('/')
            || name.starts_with("hugepages-")
    };
    if let Some(odd) = template.size.keys().find(|name| !is_resource(name)) {
        return Err(format!(
            "the size has {odd:?}; use cpu, memory, pods, ephemeral-storage, or a name such as example.com/gpu"
        ));
    }

    let capacity = template.capacity();
    for (resource, reserved) in &template.reserved {
        let Some(size) = capacity.get(resource) else {
            return Err(format!("{resource:?} is reserved, but the nodes have none"));
        };
        if reserved.parse::<Quantity>().ok() > size.parse().ok() {
            return Err(format!(
                "{reserved} of {resource} is reserved, but the nodes have only {size}"
            ));
        }
    }
    Ok(())
}

fn check_labels_and_taints(template: &NodeTemplate) -> Result<(), String> {
    if template.labels.contains_key("skiff/simulated") {
        return Err("the label skiff/simulated is set by skiff; remove it".into());
    }

    let mut seen = BTreeSet::new();
    if !template
        .taints
        .iter()
        .all(|taint| seen.insert((&taint.key, &taint.effect)))
    {
        return Err("two taints have the same key and effect; keep one".into());
    }
    Ok(())
}

fn check_devices(all: &[Devices]) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    match all
        .iter()
        .find(|it| !seen.insert((&it.driver, it.prefix())))
    {
        Some(second) => Err(format!(
            "two kinds of devices of {} are named {:?}; give one another name",
            second.driver.0,
            second.prefix()
        )),
        None => Ok(()),
    }
}
