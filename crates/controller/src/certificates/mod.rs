//! CertificateSigningRequests: approving those of kubelets, signing approved ones, and clearing old
//! ones away.

pub(crate) mod approver;
mod authority;
pub(crate) mod cleaner;
pub(crate) mod pod_requests;
mod rules;
pub(crate) mod signer;
pub(crate) mod trust_bundle;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;
use skiff_runtime::{Condition, Meta, NoAnnotations, Resource, Time};

pub use self::authority::Authority;
use crate::manager::watched;

/// The authority behind each of Kubernetes' signers. A signer without one signs nothing.
#[derive(Clone)]
pub struct Signers {
    /// For `kubernetes.io/kube-apiserver-client`.
    pub client: Option<Authority>,
    /// For `kubernetes.io/kube-apiserver-client-kubelet`.
    pub kubelet_client: Option<Authority>,
    /// For `kubernetes.io/kubelet-serving`.
    pub kubelet_serving: Option<Authority>,
    /// For `kubernetes.io/legacy-unknown`.
    pub legacy: Option<Authority>,
    /// The longest life of a certificate.
    pub duration: Duration,
}

impl Signers {
    /// One authority, or none, for all of them.
    pub fn all(authority: Option<Authority>) -> Self {
        let [client, kubelet_client, kubelet_serving, legacy] =
            std::array::from_fn(|_| authority.clone());
        Self {
            client,
            kubelet_client,
            kubelet_serving,
            legacy,
            duration: Duration::from_secs(365 * 86_400),
        }
    }

    fn by_name(&self, signer: &str) -> Option<&Authority> {
        match signer {
            rules::APISERVER_CLIENT_SIGNER => self.client.as_ref(),
            rules::KUBELET_CLIENT => self.kubelet_client.as_ref(),
            rules::KUBELET_SERVING => self.kubelet_serving.as_ref(),
            rules::LEGACY => self.legacy.as_ref(),
            _ => None,
        }
    }
}

impl Default for Signers {
    fn default() -> Self {
        Self::all(None)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    request: String,
    signer_name: String,
    expiration_seconds: Option<i64>,
    usages: Vec<String>,
    username: String,
    uid: String,
    groups: Vec<String>,
    extra: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
    certificate: String,
}

watched!(
    Request,
    NoAnnotations,
    Resource::new(
        "certificates.k8s.io/v1",
        "CertificateSigningRequest",
        "certificatesigningrequests"
    )
);

impl Request {
    fn is(&self, kind: &str) -> bool {
        Condition::holds(&self.status.conditions, kind)
    }

    /// Its conditions and one more.
    fn conditions_with(&self, kind: &str, reason: &str, message: &str) -> Vec<Condition> {
        let new = Condition {
            last_update_time: Some(Time::now()),
            ..Condition::new(kind, true, reason, message)
        };
        self.status
            .conditions
            .iter()
            .cloned()
            .chain([new])
            .collect()
    }
}

/// The first PEM block in a field of bytes.
fn der_in(field: &str) -> Option<Vec<u8>> {
    let text = BASE64_STANDARD.decode(field).ok()?;
    let (_, block) = x509_parser::pem::parse_x509_pem(&text).ok()?;
    Some(block.contents)
}
