//! Deletes the objects of a definition that is being deleted, waits for their finalizers, then lets it go.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use skiff_auth::json::{items, text};
use skiff_kinds::CLEANUP_FINALIZER;
use skiff_meta::{Status, time};
use skiff_store::{Scope, Start};
use skiff_value::{Value, json};

use super::status::edit_status;
use crate::conditions::set_condition;
use crate::extensions::{DEFINITIONS, Definition};
use crate::storage::store_error_to_status;
use crate::verbs::{self, DeleteOptions, RequestScope, RestStorage};

const RETRY: Duration = Duration::from_secs(2);

pub(super) fn is_due(definition: &Definition) -> bool {
    let mut finalizers = items(&definition.outline["metadata"]["finalizers"]).iter();
    definition.is_terminating() && finalizers.any(|name| name == CLEANUP_FINALIZER)
}

/// Returns the definition's uid once there is nothing left to do for it.
pub(super) async fn run(rest: Arc<RestStorage>, first: Arc<Definition>) -> String {
    let spec = &first.outline["spec"];
    let uid = first.uid();
    let current = || {
        rest.extensions
            .definition(text(&spec["group"]), text(&spec["names"]["plural"]))
    };

    while let Some(definition) =
        current().filter(|definition| definition.uid() == uid && is_due(definition))
    {
        if let Err(status) = step(&rest, &definition).await {
            let why = format!("cannot delete its objects: {}", status.message);
            if let Err(status) =
                report(&rest, &definition, (true, "InstanceDeletionFailed", &why)).await
            {
                tracing::debug!("cannot say why {} stays: {status}", definition.name());
            }
            skiff_clock::sleep(RETRY).await;
        }
    }
    uid.to_owned()
}

/// Ends early if the definition changes.
async fn step(rest: &RestStorage, definition: &Definition) -> Result<(), Status> {
    let Some(served) = definition.storage() else {
        return report(
            rest,
            definition,
            (false, "NeverEstablished", "it never served any objects"),
        )
        .await;
    };

    rest.cache.barrier().await?;
    let mut changes = rest
        .cache
        .store
        .watch(Scope::all(served.collection()), Start::Now, |_| true)
        .map_err(store_error_to_status)?;

    let options = DeleteOptions::new(json!({}))?;
    // A restore may bring the definition back, and its objects with it.
    let no_restore = rest.restore_lock.block_restores().await;
    if served.version_set.retired().now_or_never().is_some() {
        return Ok(());
    }

    verbs::delete_all(
        &RequestScope::internal(rest, &served, "", ""),
        &rest.cache.entries(&served, "")?,
        &options,
    )
    .await?;

    drop(no_restore);
    if !rest.cache.entries(&served, "")?.is_empty() {
        report(
            rest,
            definition,
            (
                true,
                "InstanceDeletionInProgress",
                "its objects are waiting for their finalizers",
            ),
        )
        .await?;
    }

    while !rest.cache.entries(&served, "")?.is_empty() {
        tokio::select! {
            biased;
            batch = changes.next() => drop(batch.map_err(|_| Status::unavailable("the store's watch has ended"))?),
            () = served.version_set.retired() => return Ok(()),
        }
    }

    report(
        rest,
        definition,
        (false, "InstanceDeletionCompleted", "removed all instances"),
    )
    .await
}

/// Sets the `Terminating` condition. With `false`, the finalizer goes too.
async fn report(
    rest: &RestStorage,
    definition: &Definition,
    condition: (bool, &str, &str),
) -> Result<(), Status> {
    let edit = |stored: &mut Value| {
        if stored["metadata"]["uid"] != definition.uid()
            || stored["metadata"]["deletionTimestamp"].is_null()
        {
            return;
        }

        set_condition(
            &mut stored["status"],
            "Terminating",
            condition,
            &time::now(),
        );
        if let (false, Some(Value::Array(names))) =
            (condition.0, stored["metadata"].get_mut("finalizers"))
        {
            names.retain(|name| name != CLEANUP_FINALIZER);
        }
    };
    edit_status(rest, DEFINITIONS, definition.name(), &edit).await
}
