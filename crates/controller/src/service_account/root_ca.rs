//! Publishes the cluster's certificate authority in every namespace.

use serde::Deserialize;
use serde_json::json;
use skiff_runtime::resources::CONFIG_MAPS;
use skiff_runtime::{Informer, Key, Meta, View};

use crate::keys::certificate_pem;
use crate::manager::{DONE, Manager, Outcome, Reconcile, watched};
use crate::model::{Annotations, Namespace};
use crate::writes;

const NAME: &str = "kube-root-ca.crt";
const DESCRIPTION: &str = "kubernetes.io/description";
const PURPOSE: &str =
    "The certificates with which to verify the apiserver from inside the cluster.";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Bundle {
    metadata: Meta<Annotations>,
    data: Annotations,
}

watched!(Bundle, Annotations, CONFIG_MAPS, view: View::Fields("metadata.name=kube-root-ca.crt"));

/// Certificates as PEM, if there are any.
pub(crate) fn bundle(certificates: &[Vec<u8>]) -> Option<String> {
    (!certificates.is_empty()).then(|| {
        certificates
            .iter()
            .map(|der| certificate_pem(der))
            .collect()
    })
}

pub(crate) fn start(manager: &mut Manager, root_ca_pem: Option<String>) {
    let Some(pem) = root_ca_pem else {
        return tracing::info!(
            "{NAME} is not published, because there is no --root-ca-file and the kubeconfig names no authority"
        );
    };

    let queue = manager.queue_for::<Namespace>();
    manager.watch(&queue, |bundle: &Bundle| {
        Some(Key::cluster(bundle.metadata.namespace.clone()))
    });

    let controller = Controller {
        data: [("ca.crt".into(), pem)].into(),
        namespaces: manager.informer(),
        bundles: manager.informer(),
    };
    manager.run_workers("root CA of", 8, queue, controller);
}

struct Controller {
    data: Annotations,
    namespaces: Informer<Namespace>,
    bundles: Informer<Bundle>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.bundles.caught_up().await?;
        let api = self.bundles.api();
        let metadata = json!({"name": NAME, "annotations": {DESCRIPTION: PURPOSE}});
        match self.bundles.get(&Key::new(key.name.clone(), NAME)) {
            _ if !super::is_active(&self.namespaces, &key) => {}
            None => {
                writes::ensure(
                    api,
                    &key.name,
                    &json!({"metadata": metadata, "data": self.data}),
                )
                .await?
            }

            Some(bundle)
                if bundle.data == self.data
                    && bundle.metadata.annotations.contains_key(DESCRIPTION) => {}
            Some(bundle) => {
                let data = writes::replacing(&bundle.data, &self.data);
                writes::patch(
                    api,
                    &bundle.metadata,
                    json!({"metadata": metadata, "data": data}),
                )
                .await?;
            }
        }

        DONE
    }
}
