//! As much of a ConfigMap, Secret or claim as decides whether a pod can start.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use skiff_runtime::{Meta, NoAnnotations, Object};

use crate::sharing::fingerprint;

/// Which keys a ConfigMap or Secret has, or whether a claim is bound.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SourceKeys {
    pub(super) metadata: Meta,
    data: BTreeMap<Box<str>, IgnoredAny>,
    binary_data: BTreeMap<Box<str>, IgnoredAny>,
    status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimStatus {
    phase: Box<str>,
}

impl SourceKeys {
    pub(super) fn has(&self, key: &str) -> bool {
        self.data.contains_key(key) || self.binary_data.contains_key(key)
    }

    pub(super) fn is_bound(&self) -> bool {
        &*self.status.phase == "Bound"
    }

    pub(super) fn fingerprint(&self) -> u64 {
        fingerprint((
            self.data
                .keys()
                .chain(self.binary_data.keys())
                .collect::<Vec<_>>(),
            self.is_bound(),
        ))
    }
}

impl Object for SourceKeys {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}
