//! The sources of a projected volume that hold certificates.

use std::collections::BTreeMap;

use serde::Deserialize;
use skiff_runtime::{Selector, Text};

use super::pod_key::KeyType;

/// One `clusterTrustBundle` or `podCertificate` source of a projected volume.
#[derive(PartialEq)]
pub(crate) struct Certificates {
    pub(super) volume: Text,
    pub(super) source: CertificateSource,
}

#[derive(PartialEq)]
pub(super) enum CertificateSource {
    TrustBundles(TrustBundles),
    Pod(PodCertificate),
}

/// Picks one bundle by its name, or several by their signer and labels.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TrustBundles {
    pub(super) name: Option<Text>,
    pub(super) signer_name: Text,
    pub(super) label_selector: Option<Selector>,
    pub(super) optional: bool,
}

/// A `podCertificate` source of a projected volume.
#[derive(PartialEq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodCertificate {
    pub(super) signer_name: Text,
    pub(super) key_type: KeyType,
    pub(super) max_expiration_seconds: Option<i32>,
    pub(super) user_annotations: Option<BTreeMap<String, String>>,
    pub(super) credential_bundle_path: Option<String>,
    pub(super) key_path: Option<String>,
    pub(super) certificate_chain_path: Option<String>,
}
