//! What a node offers.

use serde::Deserialize;
use skiff_chance::HashMap;
pub(crate) use skiff_meta::well_known::HOSTNAME_LABEL;
pub(crate) use skiff_meta::well_known::ZONE_LABEL;
use skiff_rules::taints::Taint;
use skiff_runtime::{Meta, Text};

use super::Resources;

#[derive(Deserialize)]
#[serde(from = "Wire")]
pub(crate) struct Node {
    pub(crate) metadata: Meta,
    pub(crate) zone: Option<Text>,
    pub(crate) has_hostname: bool,
    pub(crate) unschedulable: bool,
    pub(crate) taints: Box<[Taint]>,
    pub(crate) allocatable: Resources,
    pub(crate) declared_features: Box<[Text]>,
    /// Sizes in bytes, by each name of an image.
    pub(crate) images: HashMap<Text, i64>,
}

impl Node {
    /// Whether the same pods fit on the two, as they do after a heartbeat.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (
            &self.metadata.labels,
            self.unschedulable,
            &self.taints,
            &self.allocatable,
        ) == (
            &other.metadata.labels,
            other.unschedulable,
            &other.taints,
            &other.allocatable,
        ) && self.declared_features == other.declared_features
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Box<[Taint]>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    declared_features: Box<[Text]>,
    allocatable: Resources,
    images: Vec<Image>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Image {
    names: Option<Vec<Text>>,
    size_bytes: i64,
}

impl From<Wire> for Node {
    fn from(
        Wire {
            metadata,
            spec,
            status,
        }: Wire,
    ) -> Self {
        let sizes = |Image { names, size_bytes }| {
            names
                .into_iter()
                .flatten()
                .map(move |name| (name, size_bytes))
        };

        Self {
            zone: metadata.labels.get(ZONE_LABEL).map(Text::from),
            has_hostname: metadata.labels.get(HOSTNAME_LABEL).is_some(),
            metadata,
            unschedulable: spec.unschedulable,
            taints: spec.taints,
            allocatable: status.allocatable,
            declared_features: status.declared_features,
            images: status.images.into_iter().flat_map(sizes).collect(),
        }
    }
}
