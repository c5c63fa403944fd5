//! Gives every namespace a ServiceAccount named `default`.

use serde_json::json;
use skiff_runtime::{ApiError, Informer, Key, MetadataOnly, Next, Queue};

use crate::Manager;
use crate::model::Namespace;

pub(crate) fn start(manager: &mut Manager) {
    let queue = Queue::default();
    let wake = queue.clone();
    manager.namespaces.on_touch(move |namespace| wake.add(namespace.metadata.key()));
    let wake = queue.clone();
    manager.default_accounts.on_touch(move |account| wake.add(Key::cluster(account.metadata.namespace.clone())));
    let (namespaces, accounts) = (manager.namespaces.informer(), manager.default_accounts.informer());
    manager.tasks.spawn(async move {
        queue.work("default ServiceAccount of", 8, |key| reconcile(key, &namespaces, &accounts)).await;
    });
}

async fn reconcile(
    key: Key,
    namespaces: &Informer<Namespace>,
    accounts: &Informer<MetadataOnly>,
) -> Result<Next, ApiError> {
    accounts.caught_up().await?;
    let is_active = namespaces.get(&key).is_some_and(|namespace| !namespace.metadata.is_deleting());
    if !is_active || accounts.get(&Key::new(key.name.clone(), "default")).is_some() {
        return Ok(Next::OnChange);
    }
    match accounts.api().create(&key.name, &json!({"metadata": {"name": "default"}})).await {
        Err(error) if !error.is_already_exists() && !error.is_namespace_terminating() => Err(error),
        _ => Ok(Next::OnChange),
    }
}
