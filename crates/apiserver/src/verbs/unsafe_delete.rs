//! Deletes a stored value that cannot be read. Nothing is known of it, so neither admission nor finalizers apply.

use skiff_auth::{Attributes, Target};
use skiff_meta::{FieldError, Problem, Status};
use skiff_release::{Gate, Release};
use skiff_store::Guard;
use skiff_value::json;

use super::RequestScope;
use super::deletion::{DeleteOptions, UNSAFE_OPTION};
use super::options::invalid_options;
use crate::changes;
use crate::present::Answer;
use crate::storage::store_error_to_status;
use crate::web::Verb;

/// Whether a delete asks for it. Without the gate, the option is dropped.
pub(super) fn is_wanted(
    options: &mut DeleteOptions,
    verb: Verb,
    release: Release,
) -> Result<bool, Status> {
    if !release.on(Gate::AllowUnsafeMalformedObjectDeletion) {
        options
            .0
            .as_object_mut()
            .map(|all| all.remove(UNSAFE_OPTION));
    }
    if options.0[UNSAFE_OPTION] != true {
        return Ok(false);
    }

    let dry_run = (!release.has(changes::UNSAFE_DELETE_DRY_RUN)).then_some("dryRun");
    let others = [
        "propagationPolicy",
        "orphanDependents",
        "gracePeriodSeconds",
        "preconditions",
    ];
    let mut errors: Vec<_> = dry_run
        .into_iter()
        .chain(others)
        .filter(|other| !options.0[*other].is_null())
        .map(|other| invalid(format!("cannot be set together with .{other}")))
        .collect();

    if errors.is_empty() && verb == Verb::DeleteCollection {
        errors.push(invalid("is not allowed with DELETECOLLECTION".into()));
    }
    match errors[..] {
        [] => Ok(true),
        _ => Err(invalid_options("DeleteOptions", &errors)),
    }
}

pub(super) async fn delete(scope: &RequestScope<'_>) -> Result<(u16, Answer), Status> {
    authorize(scope)?;
    scope.cache().barrier().await?;

    let key = scope.key();
    let seen = scope.store().revision();
    match scope.store().try_get(&key) {
        Ok(None) => return Err(scope.not_found()),
        Ok(Some(_)) => return Err(readable(scope)),
        Err(_) => {}
    }

    if !scope.options.dry_run {
        let is_unchanged = Guard::NotWrittenSince(key.as_str().into(), seen);
        let removal = scope.store().remove(&key, vec![is_unchanged]).await;
        removal.map_err(|error| match error {
            skiff_store::Error::Conflict => readable(scope),
            other => store_error_to_status(other),
        })?;
    }

    let details = json!({"name": scope.name, "kind": scope.served.plural});
    Ok((200, Answer::Success(json!({"details": details}))))
}

fn authorize(scope: &RequestScope) -> Result<(), Status> {
    let Some(user) = scope.user else {
        return Ok(());
    };
    scope.rest.authorizer.authorize(&Attributes {
        user,
        verb: "unsafe-delete-ignore-read-errors",
        target: Target::object(scope.served.qualified(), scope.namespace, scope.name),
    })
}

fn readable(scope: &RequestScope) -> Status {
    let resource = scope.served.qualified();
    let why = "is exclusively used to delete corrupt object(s)";
    if scope
        .cache()
        .registry
        .release
        .has(changes::UNSAFE_DELETE_DRY_RUN)
    {
        Status::conflict(resource, scope.name, format!("{UNSAFE_OPTION} {why}"))
    } else {
        Status::invalid(resource, scope.name, &[invalid(why.into())])
    }
}

fn invalid(why: String) -> FieldError {
    FieldError::new(UNSAFE_OPTION, Problem::Invalid(true.into()), why)
}
