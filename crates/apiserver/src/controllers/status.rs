//! Writes the status of a cluster-scoped object.

use skiff_meta::Status;
use skiff_value::Value;

use crate::verbs::{self, Change, RequestScope, RestStorage};

/// An object that is gone needs no edit.
pub(super) async fn edit_status(
    rest: &RestStorage,
    (group, plural): (&str, &str),
    name: &str,
    edit: &(dyn Fn(&mut Value) + Sync),
) -> Result<(), Status> {
    let served = rest.cache.builtin(group, plural)?;
    let scope = RequestScope::internal(rest, served, "", name).for_status();
    ignore(
        404,
        verbs::update(&scope, &Change::Edit(edit)).await.map(drop),
    )
}

/// Takes a failure with this code for success: another apiserver may have been quicker.
pub(super) fn ignore(code: u16, outcome: Result<(), Status>) -> Result<(), Status> {
    match outcome {
        Err(status) if status.code == code => Ok(()),
        outcome => outcome,
    }
}
