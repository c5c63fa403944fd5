//! update, patch and apply, which differ only in how the new object is made from the current one. [`attempt`] lists
//! their steps.

use std::sync::Arc;

use skiff_auth::{Attributes, Target};
use skiff_kinds::{Cursor, Editor, Property, Scaling};
use skiff_meta::{FieldError, Problem, Status};
use skiff_value::Value;

use super::admission::{self, AdmissionOperation};
use super::commit::{self, ManagedFields, Outcome};
use super::decode::{Decoded, Document, check_name, ensure_namespace, metadata};
use super::patch::Patch;
use super::read::project_to_subresource;
use super::versions::Converter;
use super::{RequestScope, create, deletion, validation};
use crate::allocation::Reservation;
use crate::present::Answer;
use crate::storage::{Entry, MODIFIED, WriteError};

/// How the new object comes about.
pub(crate) enum Change<'a> {
    Replace(Document),
    Patch(Patch),
    /// The server's own edit.
    Edit(&'a (dyn Fn(&mut Value) + Sync)),
}

/// One attempt to change `current`.
async fn attempt(
    scope: &RequestScope<'_>,
    change: &Change<'_>,
    current: Arc<Entry>,
    managed_fields: ManagedFields,
) -> Result<Outcome<Answer>, WriteError> {
    // In a write to the `scale` subresource, the client and admission see a `Scale` in place of the object.
    let old = scope.served.load(scope.rest, &current).await?;
    let old_scale = scope
        .scaling()
        .map(|scaling| scale_with_managers(scope, scaling, &old));
    let shown_old = old_scale.as_ref().unwrap_or(&old);
    let write = AdmissionOperation::Update { old: shown_old };

    let mut decoded = decode(scope, change, shown_old).await?;

    admission::mutate(scope, write, &mut decoded.object).await?;

    check_version(scope, &mut decoded.object, current.revision)?;
    let (mut new, new_scale) = resolve_scale(scope, &old, decoded.object)?;
    managed_fields.apply(scope, &mut new);
    let reservation = validation::prepare_and_validate(scope, &mut new, Some(&old)).await?;
    if decoded.has_counted_empty {
        bump_generation(scope, &mut new, &old);
    }

    let shown_new = new_scale.as_ref().unwrap_or(&new);
    admission::validate(scope, write, scope.name, Some(shown_new)).await?;

    store(scope, current, old, new, reservation).await
}

/// Runs [`attempt`] until it has met the current object, or creates the object if that is allowed.
///
/// Returns the status code with the answer: 201 if the object had to be created.
pub(crate) async fn update(
    scope: &RequestScope<'_>,
    change: &Change<'_>,
) -> Result<(u16, Answer), Status> {
    let mut managed_fields = ManagedFields::Kept;
    loop {
        let write = |current| async move {
            Ok(match current {
                Some(current) => attempt(scope, change, current, managed_fields)
                    .await?
                    .map(|answer| (200, answer)),
                None => Box::pin(create::insert(
                    scope,
                    decode_missing(scope, change),
                    managed_fields,
                ))
                .await?
                .map(|answer| (201, answer)),
            })
        };

        match commit::retry_until_current(scope, write).await {
            // An apply cannot do without its record of who owns what.
            Err(status) if managed_fields.are_in_the_way(&status) && !change.is_apply() => {
                managed_fields = ManagedFields::Shed;
            }
            answer => return answer,
        }
    }
}

async fn decode(
    scope: &RequestScope<'_>,
    change: &Change<'_>,
    old: &Value,
) -> Result<Decoded, Status> {
    let decoded = Converter::run(scope, |versions| change.apply(scope, old, versions)).await?;
    if matches!(change, Change::Replace(_)) {
        check_uid(
            scope,
            &decoded.object,
            metadata(scope, old).get("uid").str(),
        )?;
    }
    Ok(decoded)
}

/// The object to store, and the `Scale` that asked for it, if `written` is one.
fn resolve_scale(
    scope: &RequestScope,
    old: &Value,
    written: Value,
) -> Result<(Value, Option<Value>), Status> {
    Ok(match scope.scaling() {
        Some(scaling) => (scaled(scope, scaling, old, &written)?, Some(written)),
        None => (written, None),
    })
}

fn bump_generation(scope: &RequestScope, new: &mut Value, old: &Value) {
    let next = metadata(scope, old)
        .get("generation")
        .int()
        .saturating_add(1);
    Editor::new(new, &scope.served.kind.ty).set("metadata.generation", next);
}

/// Writes `new` in place of `current`, which reads as `old`. If that takes away its last finalizer, removes it instead.
async fn store(
    scope: &RequestScope<'_>,
    current: Arc<Entry>,
    old: Value,
    new: Value,
    reservation: Reservation<'_>,
) -> Result<Outcome<Answer>, WriteError> {
    let RequestScope { rest, served, .. } = *scope;
    let untouched = if scope.subresource.is_some() {
        "spec"
    } else {
        "status"
    };

    let outcome = if scope.options.dry_run {
        Outcome::Unwritten(Answer::Value(served.dry_run_result(rest, new).await?))
    } else if deletion::is_released(served, &new, &old) {
        commit::remove(scope, &current, &old).await?;
        Outcome::Written(Answer::Value(new))
    } else if let Some(stored) = served
        .to_stored_if_changed(rest, new, old, &current, untouched)
        .await?
    {
        let entry = commit::store(
            scope,
            &current.key,
            Some(&current),
            stored,
            None,
            reservation,
        )
        .await?;
        Outcome::Written(entry.into())
    } else {
        Outcome::Unwritten(current.into())
    };

    Ok(match outcome {
        Outcome::Unwritten(answer) => {
            Outcome::Unwritten(project_to_subresource(scope, answer).await?)
        }
        Outcome::Written(answer) => {
            let answer = project_to_subresource(scope, answer).await;
            Outcome::Written(answer.map_err(WriteError::Final)?)
        }
    })
}

/// The object that a PUT or an apply creates when it finds none.
async fn decode_missing(scope: &RequestScope<'_>, change: &Change<'_>) -> Result<Value, Status> {
    let served = scope.served;
    let creates = match change {
        Change::Replace(document) => {
            check_name(scope, &document.decode(scope)?)?;
            served.has(Property::CreateOnUpdate)
        }
        Change::Patch(patch) => patch.is_apply(),
        Change::Edit(_) => false,
    };
    if !creates || scope.subresource.is_some() {
        return Err(scope.not_found());
    }

    let apply = |versions: &Converter| change.apply(scope, &served.kind.empty(), versions);
    let mut object = Converter::run(scope, apply).await?.object;

    let uid = metadata(scope, &object).get("uid").str();
    if matches!(change, Change::Patch(_)) && !uid.is_empty() {
        let why = format!(
            "uid mismatch: the provided object specified uid {uid}, and no existing object was found"
        );
        return Err(Status::conflict(served.qualified(), scope.name, why));
    }
    check_uid(scope, &object, "")?;
    authorize_create(scope)?;

    Editor::new(&mut object, &served.kind.ty).clear("metadata.resourceVersion");
    Ok(object)
}

/// So far the request has been authorized only as an update or a patch.
fn authorize_create(scope: &RequestScope) -> Result<(), Status> {
    let Some(user) = scope.user else {
        return Ok(());
    };

    let target = Target::Resource {
        group: &scope.served.kind.group,
        version: &scope.served.kind.version,
        resource: &scope.served.plural,
        subresource: "",
        namespace: scope.namespace,
        name: scope.name,
    };

    scope.rest.authorizer.authorize(&Attributes {
        user,
        verb: "create",
        target,
    })
}

impl Change<'_> {
    fn is_apply(&self) -> bool {
        matches!(self, Change::Patch(patch) if patch.is_apply())
    }

    /// The canonical, defaulted object that the request asks for, with its field owners brought up to date.
    fn apply(
        &self,
        scope: &RequestScope,
        old: &Value,
        versions: &Converter,
    ) -> Result<Decoded, Status> {
        let mut decoded = match self {
            Change::Replace(document) => document.decode_update(scope)?,
            Change::Patch(patch) => patch.apply(scope, old, versions)?,
            Change::Edit(edit) => {
                let mut new = old.clone();
                edit(&mut new);
                scope
                    .served
                    .kind
                    .settle(&mut new)
                    .map_err(Status::internal)?;
                Decoded {
                    object: new,
                    has_counted_empty: false,
                }
            }
        };

        let new = &mut decoded.object;
        ensure_namespace(scope, new)?;
        check_name(scope, new)?;

        if !self.is_apply() {
            scope.track_update(versions, old, new);
        }
        Ok(decoded)
    }
}

fn check_uid(scope: &RequestScope, object: &Value, stored: &str) -> Result<(), Status> {
    match metadata(scope, object).get("uid").str() {
        given if given.is_empty() || given == stored => Ok(()),
        given => {
            // Clients match on these words, which Kubernetes passes on from its storage layer.
            let why = format!(
                "StorageError: invalid object, Code: 4, Key: /registry/{}, ResourceVersion: 0, AdditionalErrorMsg: \
                 Precondition failed: UID in precondition: {given}, UID in object meta: {stored}",
                scope.key()
            );
            Err(Status::conflict(scope.served.qualified(), scope.name, why))
        }
    }
}

/// Optimistic concurrency. An object without a version, where that is allowed, takes the current one.
fn check_version(scope: &RequestScope, object: &mut Value, current: u64) -> Result<(), Status> {
    let resource = scope.served.qualified();
    let refuse = |given: Value, why| {
        Status::invalid(
            resource,
            scope.name,
            &[FieldError::new(
                "metadata.resourceVersion",
                Problem::Invalid(given),
                why,
            )],
        )
    };

    let mut object = Editor::new(object, &scope.body_kind().ty);
    let given = object.at("metadata.resourceVersion").str();
    let version = if given.is_empty() {
        Ok(0)
    } else {
        given.parse::<u64>()
    };

    match version {
        Err(_) => {
            return Err(refuse(
                given.into(),
                "must be a version that the server gave",
            ));
        }
        Ok(0) if scope.served.has(Property::UpdateNeedsVersion) && scope.scaling().is_none() => {
            return Err(refuse(0.into(), "must be specified for an update"));
        }
        Ok(version) if version != 0 && version != current => {
            return Err(Status::conflict(resource, scope.name, MODIFIED));
        }
        Ok(_) => object.set("metadata.resourceVersion", current.to_string()),
    }
    Ok(())
}

fn scale_with_managers(scope: &RequestScope, scaling: &Scaling, parent: &Value) -> Value {
    let kind = scope.body_kind();
    let mut scale = scaling.read_for_write(Cursor::new(parent, &scope.served.kind.ty), kind);
    Editor::new(&mut scale, &kind.ty).set(
        "metadata.managedFields",
        skiff_merge::scale_managers(parent, &scaling.replicas_path()),
    );
    scale
}

/// The parent as a `Scale` asks for it.
fn scaled(
    scope: &RequestScope,
    scaling: &Scaling,
    parent: &Value,
    scale: &Value,
) -> Result<Value, Status> {
    let errors = scaling.validate(scale, scope.body_kind());
    if !errors.is_empty() {
        return Err(Status::invalid(
            scope.body_kind().qualified(),
            scope.name,
            &errors,
        ));
    }

    let mut parent = parent.clone();
    scaling.write(scale, &mut parent)?;
    scope
        .served
        .kind
        .settle(&mut parent)
        .map_err(Status::internal)?;
    skiff_merge::merge_scale_managers(&mut parent, scale, &scaling.replicas_path());
    Ok(parent)
}
