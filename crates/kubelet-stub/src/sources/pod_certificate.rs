//! Asks a signer for a simulated pod's certificate, through a PodCertificateRequest.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_release::Release;
use skiff_runtime::resources::{PODS, SERVICE_ACCOUNTS};
use skiff_runtime::{Api, Condition, Key, OwnerReference, Resource, Text, if_found};

use super::Sources;
use super::pod_key::{KeyType, PodKey};
use crate::changes;
use crate::pods::Pod;
use crate::sharing::fingerprint;

const PLURAL: &str = "podcertificaterequests";
const VERSIONS: [&str; 3] = [
    "certificates.k8s.io/v1",
    "certificates.k8s.io/v1beta1",
    "certificates.k8s.io/v1alpha1",
];
const NOT_ISSUED: &str = "credential bundle is not issued yet";

/// A `podCertificate` source of a projected volume.
#[derive(PartialEq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodCertificate {
    signer_name: Text,
    key_type: KeyType,
    max_expiration_seconds: Option<i32>,
    user_annotations: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    status: RequestStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RequestStatus {
    conditions: Vec<Condition>,
}

impl Sources {
    /// Succeeds once the certificate is issued. `place` tells the pod's certificates apart.
    pub(super) async fn obtain_certificate(
        &self,
        pod: &Pod,
        place: usize,
        wanted: &PodCertificate,
        release: Release,
    ) -> Result<(), String> {
        let api_version = VERSIONS
            .into_iter()
            .find(|version| release.enables(version, PLURAL));
        let api_version = api_version.ok_or("PodCertificateRequests are not served")?;
        let resource = Resource::new(api_version, "PodCertificateRequest", PLURAL);
        let api = Api::new(&self.connection, resource);

        // The name follows from the pod, so a restarted kubelet finds its request again.
        let stem = &pod.metadata.name[..pod.metadata.name.len().min(200)];
        let suffix = fingerprint((&pod.metadata.uid, place)) as u32;
        let name = format!("{}-{suffix:08x}", stem.trim_end_matches(['.', '-']));
        let key = Key::new(pod.metadata.namespace.clone(), name);

        let found = if_found(api.get::<Request>(&key).await).map_err(|error| error.to_string())?;
        if let Some(request) = found {
            return outcome(&request.status.conditions);
        }

        let owner = OwnerReference {
            controller: None,
            block_owner_deletion: None,
            ..pod.metadata.as_controller(&PODS)
        };
        let request = json!({
            "metadata": {"name": key.name, "ownerReferences": [owner]},
            "spec": self.request_spec(pod, wanted, release).await?,
        });

        match api.create(&key.namespace, &request).await {
            Ok(_) => Err(NOT_ISSUED.into()),
            Err(error) => Err(format!("cannot create a PodCertificateRequest: {error}")),
        }
    }

    async fn request_spec(
        &self,
        pod: &Pod,
        wanted: &PodCertificate,
        release: Release,
    ) -> Result<Value, String> {
        let node = self.nodes.get(&Key::cluster(pod.node.clone()));
        let node = node.ok_or("the pod's node is gone")?;

        let account = Key::new(
            pod.metadata.namespace.clone(),
            pod.spec.service_account.clone(),
        );
        let accounts = Api::new(&self.connection, SERVICE_ACCOUNTS);
        let account = accounts
            .get_metadata(&account)
            .await
            .map_err(|error| error.to_string())?;

        // Finding an RSA key takes a while.
        let key_type = wanted.key_type;
        let uid = pod.metadata.uid.clone();
        let possession = tokio::task::spawn_blocking(move || possession(key_type, &uid, release));
        let mut spec = possession
            .await
            .ok()
            .flatten()
            .ok_or("cannot generate a key")?;

        spec["signerName"] = json!(wanted.signer_name);
        spec["maxExpirationSeconds"] = json!(wanted.max_expiration_seconds);
        spec["podName"] = json!(pod.metadata.name);
        spec["podUID"] = json!(pod.metadata.uid);
        spec["serviceAccountName"] = json!(account.name);
        spec["serviceAccountUID"] = json!(account.uid);
        spec["nodeName"] = json!(node.metadata.name);
        spec["nodeUID"] = json!(node.metadata.uid);
        if let Some(annotations) = &wanted.user_annotations {
            spec["unverifiedUserAnnotations"] = json!(annotations);
        }
        Ok(spec)
    }
}

/// The fields that give a new public key and prove its possession. The private key is dropped,
/// since a simulated pod has no files.
fn possession(key_type: KeyType, pod_uid: &str, release: Release) -> Option<Value> {
    let key = PodKey::generate(key_type)?;
    if release.has(changes::PKCS10_REQUESTS) {
        return Some(json!({"stubPKCS10Request": BASE64_STANDARD.encode(key.signing_request()?)}));
    }

    Some(json!({
        "pkixPublicKey": BASE64_STANDARD.encode(key.public_key_info()?),
        "proofOfPossession": BASE64_STANDARD.encode(key.prove(pod_uid.as_bytes())?),
    }))
}

fn outcome(conditions: &[Condition]) -> Result<(), String> {
    for (kind, word) in [("Denied", "denied"), ("Failed", "failed")] {
        if let Some(Condition {
            reason, message, ..
        }) = Condition::find(conditions, kind)
        {
            return Err(format!(
                "PodCertificateRequest was permanently {word}: reason={reason:?} message={message:?}"
            ));
        }
    }

    if Condition::holds(conditions, "Issued") {
        Ok(())
    } else {
        Err(NOT_ISSUED.into())
    }
}
