//! Gets a pod's certificate from a signer, through a PodCertificateRequest, and renews it.

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_chance::HashMap;
use skiff_release::Release;
use skiff_runtime::resources::{PODS, SERVICE_ACCOUNTS};
use skiff_runtime::{Api, Condition, Key, OwnerReference, Text, Time, if_found};

use super::pod_key::{KeyType, PodKey};
use super::projections::PodCertificate;
use super::{Sources, pem};
use crate::changes;
use crate::pods::Pod;
use crate::sharing::fingerprint;

const NOT_ISSUED: &str = "credential bundle is not issued yet";

/// By the pod's uid, and a fingerprint of the source. A restarted kubelet asks anew.
pub(super) type Credentials = Mutex<HashMap<Text, HashMap<u64, Credential>>>;

#[derive(Clone, Default)]
pub(super) struct Credential {
    issued: Option<Issued>,
    next: Next,
}

/// In PEM.
#[derive(Clone)]
struct Issued {
    key: String,
    chain: String,
    refresh_at: Time,
}

/// The request for the first certificate, or for its successor.
#[derive(Clone, Default)]
enum Next {
    #[default]
    NotRequested,
    Pending {
        request: Key,
        key: String,
    },
    /// That is final for the pod.
    Refused(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    status: RequestStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RequestStatus {
    conditions: Vec<Condition>,
    certificate_chain: String,
    begin_refresh_at: Option<Time>,
}

impl Sources {
    /// Takes the next step towards a fresh certificate. Succeeds if there is one.
    pub(super) async fn obtain_certificate(
        &self,
        pod: &Pod,
        wanted: &PodCertificate,
    ) -> Result<(), String> {
        let api = self.certificates_api("PodCertificateRequest", "podcertificaterequests")?;

        let mut credential = self.credential(pod, wanted);
        let is_fresh = credential
            .issued
            .as_ref()
            .is_some_and(|it| it.refresh_at > Time::real_now());
        match std::mem::take(&mut credential.next) {
            Next::NotRequested if is_fresh => {}
            Next::NotRequested => credential.next = self.request(&api, pod, wanted).await?,
            Next::Pending { request, key } => {
                let found = if_found(api.get::<Request>(&request).await)
                    .map_err(|error| error.to_string())?;
                // One that has been deleted is made again.
                if let Some(found) = found {
                    credential.follow(request, key, found.status);
                }
            }
            refused => credential.next = refused,
        }

        let outcome = match (&credential.next, &credential.issued) {
            (Next::Refused(why), _) => Err(why.clone()),
            (_, None) => Err(NOT_ISSUED.into()),
            (_, Some(_)) => Ok(()),
        };
        let mut credentials = self.credentials.lock();
        credentials
            .entry(pod.metadata.uid.clone())
            .or_default()
            .insert(fingerprint(wanted), credential);
        outcome
    }

    /// The files of a certificate that has been obtained, each with its path.
    pub(super) fn certificate_files(
        &self,
        pod: &Pod,
        wanted: PodCertificate,
    ) -> Result<Vec<(String, String)>, String> {
        let Issued { key, chain, .. } = self.credential(pod, &wanted).issued.ok_or(NOT_ISSUED)?;
        let files = [
            (wanted.credential_bundle_path, format!("{key}{chain}")),
            (wanted.key_path, key),
            (wanted.certificate_chain_path, chain),
        ];
        Ok(files
            .into_iter()
            .filter_map(|(path, text)| Some((path?, text)))
            .collect())
    }

    /// Drops the keys of a pod that is gone.
    pub(crate) fn forget(&self, pod: &Pod) {
        if !pod.spec.certificates.is_empty() {
            self.credentials.lock().remove(&pod.metadata.uid);
        }
    }

    fn credential(&self, pod: &Pod, wanted: &PodCertificate) -> Credential {
        let credentials = self.credentials.lock();
        let own = credentials.get(&pod.metadata.uid);
        own.and_then(|own| own.get(&fingerprint(wanted)).cloned())
            .unwrap_or_default()
    }

    async fn request(&self, api: &Api, pod: &Pod, wanted: &PodCertificate) -> Result<Next, String> {
        let (spec, key) = self.request_spec(pod, wanted).await?;
        let owner = OwnerReference {
            controller: None,
            block_owner_deletion: None,
            ..pod.metadata.as_controller(&PODS)
        };
        let request =
            json!({"metadata": {"generateName": "req-", "ownerReferences": [owner]}, "spec": spec});

        let namespace = &pod.metadata.namespace;
        let written = api.create(namespace, &request).await;
        let written =
            written.map_err(|error| format!("cannot create a PodCertificateRequest: {error}"))?;
        Ok(Next::Pending {
            request: Key::new(namespace.clone(), written.name),
            key,
        })
    }

    /// With the private key.
    async fn request_spec(
        &self,
        pod: &Pod,
        wanted: &PodCertificate,
    ) -> Result<(Value, String), String> {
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
        let release = self.release;
        let uid = pod.metadata.uid.clone();
        let possession = skiff_clock::blocking(move || possession(key_type, &uid, release));
        let (mut spec, key) = possession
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
        Ok((spec, key))
    }
}

impl Credential {
    fn follow(&mut self, request: Key, key: String, status: RequestStatus) {
        let refusal = [("Denied", "denied"), ("Failed", "failed")].into_iter().find_map(|(kind, word)| {
            let Condition { reason, message, .. } = Condition::find(&status.conditions, kind)?;
            Some(format!("PodCertificateRequest was permanently {word}: reason={reason:?} message={message:?}"))
        });

        match (refusal, status.begin_refresh_at) {
            (Some(why), _) => self.next = Next::Refused(why),
            (None, Some(refresh_at)) if Condition::holds(&status.conditions, "Issued") => {
                let chain = pem::certificates(&status.certificate_chain);
                let chain = chain.map(|der| pem::encode("CERTIFICATE", &der)).collect();
                self.issued = Some(Issued {
                    key,
                    chain,
                    refresh_at,
                });
            }
            _ => self.next = Next::Pending { request, key },
        }
    }
}

/// The fields that give a new public key and prove its possession, and the private key in PEM.
fn possession(key_type: KeyType, pod_uid: &str, release: Release) -> Option<(Value, String)> {
    let key = PodKey::generate(key_type)?;
    let fields = if release.has(changes::PKCS10_REQUESTS) {
        json!({"stubPKCS10Request": BASE64_STANDARD.encode(key.signing_request()?)})
    } else {
        json!({
            "pkixPublicKey": BASE64_STANDARD.encode(key.public_key_info()?),
            "proofOfPossession": BASE64_STANDARD.encode(key.prove(pod_uid.as_bytes())?),
        })
    };
    Some((fields, pem::encode("PRIVATE KEY", &key.private_key_info()?)))
}
