//! Gives every namespace a ServiceAccount named `default`.

pub(crate) mod root_ca;
pub(crate) mod tokens;

use serde::Deserialize;
use serde_json::json;
use skiff_runtime::resources::SERVICE_ACCOUNTS;
use skiff_runtime::{Informer, Key, Meta, NoAnnotations, View};

use crate::manager::{DONE, Manager, Outcome, Reconcile, watched};
use crate::model::Namespace;
use crate::writes;

#[derive(Deserialize)]
struct Account {
    metadata: Meta,
}

watched!(Account, NoAnnotations, SERVICE_ACCOUNTS, view: View::Metadata);

pub(crate) fn start(manager: &mut Manager) {
    let queue = manager.queue_for::<Namespace>();
    manager.watch(&queue, |account: &Account| {
        Some(Key::cluster(account.metadata.namespace.clone()))
    });
    let controller = Controller {
        namespaces: manager.informer(),
        accounts: manager.informer(),
    };
    manager.run_workers("default ServiceAccount of", 8, queue, controller);
}

struct Controller {
    namespaces: Informer<Namespace>,
    accounts: Informer<Account>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.accounts.caught_up().await?;
        if is_active(&self.namespaces, &key)
            && self
                .accounts
                .get(&Key::new(key.name.clone(), "default"))
                .is_none()
        {
            writes::ensure(
                self.accounts.api(),
                &key.name,
                &json!({"metadata": {"name": "default"}}),
            )
            .await?;
        }

        DONE
    }
}

fn is_active(namespaces: &Informer<Namespace>, key: &Key) -> bool {
    namespaces
        .get(key)
        .is_some_and(|namespace| !namespace.metadata.is_deleting())
}
