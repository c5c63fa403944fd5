//! The writes that many controllers make.

use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};
use skiff_runtime::{Api, ApiError, Meta, Written, if_found};

const IN_FLIGHT: usize = 64;

/// Adds the precondition that the object has not changed since the decision was made.
pub(crate) fn guarded<A>(object: &Meta<A>, mut patch: Value) -> Value {
    patch["metadata"]["resourceVersion"] = json!(object.resource_version);
    patch
}

/// A guarded merge patch. An object that is gone needs none.
pub(crate) async fn patch<A>(api: &Api, object: &Meta<A>, patch: Value) -> Result<(), ApiError> {
    if_found(api.patch(&object.key(), &guarded(object, patch)).await).map(drop)
}

/// The same for fields of the status.
pub(crate) async fn status<A>(
    api: &Api,
    object: &Meta<A>,
    status: &impl Serialize,
) -> Result<(), ApiError> {
    if_found(
        api.patch_status(&object.key(), &guarded(object, json!({"status": status})))
            .await,
    )
    .map(drop)
}

/// Patches the status whatever the object's version, but never that of a successor of the same
/// name.
pub(crate) async fn status_by_uid<A>(
    api: &Api,
    object: &Meta<A>,
    status: &impl Serialize,
) -> Result<Written, ApiError> {
    let patch = json!({"metadata": {"uid": object.uid}, "status": status});
    api.patch_status(&object.key(), &patch).await
}

/// The merge patch that turns the map `old` into `new`.
pub(crate) fn replacing(old: &impl Serialize, new: &impl Serialize) -> Value {
    let mut patch = json!(new);
    if let Value::Object(old) = json!(old) {
        // Indexing adds a null for each key that `new` lacks, and a null removes the key.
        for key in old.keys() {
            patch[key] = patch[key].take();
        }
    }
    patch
}

pub(crate) async fn add_finalizer<A>(
    api: &Api,
    object: &Meta<A>,
    finalizer: &str,
) -> Result<(), ApiError> {
    if has_finalizer(object, finalizer) {
        return Ok(());
    }
    let finalizers: Vec<_> = object
        .finalizers
        .iter()
        .map(|held| &**held)
        .chain([finalizer])
        .collect();
    patch(api, object, json!({"metadata": {"finalizers": finalizers}})).await
}

/// Other changes to the object do not get in its way.
pub(crate) async fn remove_finalizer<A>(
    api: &Api,
    object: &Meta<A>,
    finalizer: &str,
) -> Result<(), ApiError> {
    if !has_finalizer(object, finalizer) {
        return Ok(());
    }
    let patch = json!({
        "metadata": {"uid": object.uid, "$deleteFromPrimitiveList/finalizers": [finalizer]},
    });
    if_found(api.merge(&object.key(), &patch).await).map(drop)
}

pub(crate) fn has_finalizer<A>(object: &Meta<A>, finalizer: &str) -> bool {
    object.finalizers.iter().any(|held| **held == *finalizer)
}

/// Deletes an object and, in the background, its dependents.
pub(crate) async fn delete<A>(api: &Api, object: &Meta<A>) -> Result<(), ApiError> {
    if_found(
        api.delete(object, json!({"propagationPolicy": "Background"}))
            .await,
    )
    .map(drop)
}

/// Creates an object, unless it exists or its namespace is on the way out.
pub(crate) async fn ensure(api: &Api, namespace: &str, object: &Value) -> Result<(), ApiError> {
    match api.create(namespace, object).await {
        Err(error) if !error.is_already_exists() && !error.is_namespace_terminating() => Err(error),
        _ => Ok(()),
    }
}

/// Makes all of the writes, several at a time, and returns the first error.
pub(crate) async fn all<F: Future<Output = Result<(), ApiError>>>(
    writes: Vec<F>,
) -> Result<(), ApiError> {
    stream::iter(writes)
        .buffer_unordered(IN_FLIGHT)
        .collect::<Vec<_>>()
        .await
        .into_iter()
        .collect()
}

/// Batches of 1, 2, 4 and so on: if the writes are being refused, only the first is sent.
pub(crate) async fn slow_start<F: Future<Output = Result<(), ApiError>>>(
    mut writes: Vec<F>,
) -> Result<(), ApiError> {
    let mut size = 1;
    while !writes.is_empty() {
        let rest = writes.split_off(size.min(writes.len()));
        all(std::mem::replace(&mut writes, rest)).await?;
        size *= 2;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_refusal_ends_the_writes_with_its_batch() {
        for (accepted, expected) in [(0, 1), (1, 3), (5, 7), (20, 20)] {
            let sent = Cell::new(0);
            let write = |_| async {
                if sent.replace(sent.get() + 1) < accepted {
                    Ok(())
                } else {
                    Err(ApiError::Stale)
                }
            };
            assert_eq!(
                slow_start((0..20).map(write).collect()).await.is_ok(),
                accepted == 20
            );
            assert_eq!(sent.get(), expected);
        }
    }

    #[test]
    fn a_replacing_patch_removes_what_is_left_over() {
        assert_eq!(
            replacing(&json!({"a": 1, "b": 1}), &json!({"b": 2, "c": 3})),
            json!({"a": null, "b": 2, "c": 3})
        );
    }
}
