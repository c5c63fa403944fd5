//! Publishes the authority of the apiserver's serving certificate as a ClusterTrustBundle.

use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::json;
use skiff_release::Gate;
use skiff_runtime::{Informer, Key, Meta, NoAnnotations, Queue, Resource, View};
use x509_parser::pem::Pem;

use crate::manager::{DONE, Manager, Outcome, Reconcile, watched};
use crate::writes;

const SIGNER: &str = "kubernetes.io/kube-apiserver-serving";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Bundle {
    metadata: Meta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    trust_bundle: String,
}

watched!(
    Bundle,
    NoAnnotations,
    Resource::new("certificates.k8s.io/v1", "ClusterTrustBundle", "clustertrustbundles"),
    view: View::Fields("spec.signerName=kubernetes.io/kube-apiserver-serving"),
);

pub(crate) fn start(manager: &mut Manager, root_ca_pem: Option<&str>) {
    let Some(pem) = root_ca_pem.filter(|_| manager.release.on(Gate::ClusterTrustBundle)) else {
        return;
    };
    if !holds_only_authorities(pem) {
        return tracing::info!(
            "no ClusterTrustBundle is published, because a root certificate is not a CA"
        );
    }

    manager.fall_back_to::<Bundle>("certificates.k8s.io/v1beta1");

    let key = Key::cluster(bundle_name(pem));
    let queue = Queue::default();
    queue.add(key.clone());
    manager.watch(&queue, move |_: &Bundle| Some(key.clone()));

    let controller = Controller {
        pem: pem.into(),
        bundles: manager.informer(),
    };
    manager.run_workers("ClusterTrustBundle", 1, queue, controller);
}

/// The server refuses any other bundle, such as a self-signed serving certificate.
fn holds_only_authorities(pem: &str) -> bool {
    Pem::iter_from_buffer(pem.as_bytes())
        .flatten()
        .all(|block| {
            block
                .parse_x509()
                .is_ok_and(|certificate| certificate.is_ca())
        })
}

/// The name holds a hash of the certificates, so another authority gets another bundle.
fn bundle_name(pem: &str) -> String {
    let hash = digest(&SHA256, pem.as_bytes());
    let suffix: String = hash.as_ref()[..12]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    format!("{}:{suffix}", SIGNER.replace('/', ":"))
}

struct Controller {
    pem: String,
    bundles: Informer<Bundle>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.bundles.caught_up().await?;
        let api = self.bundles.api();

        let spec = json!({"signerName": SIGNER, "trustBundle": self.pem});
        match self.bundles.get(&key) {
            Some(bundle) if bundle.spec.trust_bundle == self.pem => {}
            Some(bundle) => writes::patch(api, &bundle.metadata, json!({"spec": spec})).await?,
            None => {
                writes::ensure(
                    api,
                    "",
                    &json!({"metadata": {"name": key.name}, "spec": spec}),
                )
                .await?
            }
        }

        for bundle in self.bundles.all() {
            if bundle.metadata.name != key.name {
                writes::delete(api, &bundle.metadata).await?;
            }
        }
        DONE
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};

    use super::*;

    #[test]
    fn a_serving_certificate_makes_no_bundle() {
        let key = KeyPair::generate().unwrap();
        for (is_ca, expected) in [
            (IsCa::Ca(BasicConstraints::Unconstrained), true),
            (IsCa::NoCa, false),
        ] {
            let mut parameters = CertificateParams::default();
            parameters.is_ca = is_ca;
            let pem = parameters.self_signed(&key).unwrap().pem();
            assert_eq!(holds_only_authorities(&pem), expected);
        }
    }
}
