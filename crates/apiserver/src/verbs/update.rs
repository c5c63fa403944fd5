//! update, patch and apply, which differ only in how the new object is made from the current one.

use std::sync::Arc;

use skiff_auth::{Attributes, Target};
use skiff_kinds::{Cursor, Editor, Scaling, Trait};
use skiff_meta::{FieldError, Problem, Status};
use skiff_value::Value;

use super::body::{Decoded, Document, check_name, metadata, settle_namespace};
use super::call::{Admitted, Stage};
use super::commit::{self, Failure, ManagedFields, Outcome};
use super::patch::Patch;
use super::read::as_seen_through;
use super::versions::Converter;
use super::{Call, create, deletion};
use crate::present::Answer;
use crate::storage::Entry;

pub(super) const MODIFIED: &str =
    "the object has been modified; please apply your changes to the latest version and try again";

/// How the new object comes about.
pub(crate) enum Change<'a> {
    Replace(Document),
    Patch(Patch),
    /// The server's own edit.
    Edit(&'a (dyn Fn(&mut Value) + Sync)),
}

/// Returns the status code with the answer: 201 if the object had to be created.
pub(crate) async fn update(call: &Call<'_>, change: &Change<'_>) -> Result<(u16, Answer), Status> {
    let mut managed_fields = ManagedFields::Kept;
    loop {
        let attempt = |current| async move {
            Ok(match current {
                Some(current) => rewrite(call, change, current, managed_fields)
                    .await?
                    .map(|answer| (200, answer)),
                None => Box::pin(create_missing(call, change, managed_fields))
                    .await?
                    .map(|answer| (201, answer)),
            })
        };
        match commit::settle(call, attempt).await {
            // An apply cannot do without its record of who owns what.
            Err(status) if managed_fields.are_in_the_way(&status) && !change.is_apply() => {
                managed_fields = ManagedFields::Shed;
            }
            answer => return answer,
        }
    }
}

async fn rewrite(
    call: &Call<'_>,
    change: &Change<'_>,
    current: Arc<Entry>,
    managed_fields: ManagedFields,
) -> Result<Outcome<Answer>, Failure> {
    let served = call.served;
    let old = served.load(call.api, &current).await?;
    let old_scale = call
        .scaling()
        .map(|scaling| scale_with_managers(call, scaling, &old));
    let shown_old = old_scale.as_ref().unwrap_or(&old);
    let write = Admitted::Update { old: shown_old };

    let Decoded {
        object: mut shown,
        has_counted_empty,
    } = Converter::run(call, |versions| change.apply(call, shown_old, versions)).await?;
    if matches!(change, Change::Replace(_)) {
        check_uid(call, &shown, metadata(call, shown_old).get("uid").str())?;
    }
    commit::mutate(call, write, &mut shown).await?;
    check_version(call, &mut shown, current.revision)?;
    let (mut new, new_scale) = match call.scaling() {
        Some(scaling) => (scaled(call, scaling, &old, &shown)?, Some(shown)),
        None => (shown, None),
    };
    managed_fields.apply(call, &mut new);
    let reservation = commit::prepare(call, &mut new, Some(&old)).await?;
    if has_counted_empty {
        let next = metadata(call, &old)
            .get("generation")
            .int()
            .saturating_add(1);
        Editor::new(&mut new, &served.kind.ty).set("metadata.generation", next);
    }
    call.admit(
        write,
        call.name,
        Stage::Validate(Some(new_scale.as_ref().unwrap_or(&new))),
    )
    .await?;

    let untouched = if call.subresource.is_some() {
        "spec"
    } else {
        "status"
    };
    let outcome = if call.options.dry_run {
        Outcome::Unwritten(Answer::Value(served.rehearse(call.api, new).await?))
    } else if deletion::is_released(served, &new, &old) {
        commit::remove(call, &current, &old).await?;
        Outcome::Written(Answer::Value(new))
    } else if let Some(stored) = served
        .store_form_of_update(call.api, new, old, &current, untouched)
        .await?
    {
        Outcome::Written(
            commit::store(
                call,
                &current.key,
                Some(&current),
                stored,
                None,
                reservation,
            )
            .await?
            .into(),
        )
    } else {
        Outcome::Unwritten(current.into())
    };
    Ok(match outcome {
        Outcome::Unwritten(answer) => Outcome::Unwritten(as_seen_through(call, answer).await?),
        Outcome::Written(answer) => Outcome::Written(
            as_seen_through(call, answer)
                .await
                .map_err(Failure::Final)?,
        ),
    })
}

async fn create_missing(
    call: &Call<'_>,
    change: &Change<'_>,
    managed_fields: ManagedFields,
) -> Result<Outcome<Answer>, Failure> {
    let served = call.served;
    let creates = match change {
        Change::Replace(document) => {
            check_name(call, &document.decode(call)?)?;
            served.has(Trait::CreateOnUpdate)
        }
        Change::Patch(patch) => patch.is_apply(),
        Change::Edit(_) => false,
    };
    if !creates || call.subresource.is_some() {
        return Err(call.not_found().into());
    }
    let mut object = Converter::run(call, |versions| {
        change.apply(call, &served.kind.empty(), versions)
    })
    .await?
    .object;

    let uid = metadata(call, &object).get("uid").str();
    if matches!(change, Change::Patch(_)) && !uid.is_empty() {
        let why = format!(
            "uid mismatch: the provided object specified uid {uid}, and no existing object was found"
        );
        return Err(Status::conflict(served.qualified(), call.name, why).into());
    }
    check_uid(call, &object, "")?;

    if let Some(user) = call.user {
        let group = &*served.kind.group;
        let version = &*served.kind.version;
        let resource = &*served.plural;
        let target = Target::Resource {
            group,
            version,
            resource,
            subresource: "",
            namespace: call.namespace,
            name: call.name,
        };
        call.api.authorizer.authorize(&Attributes {
            user,
            verb: "create",
            target,
        })?;
    }
    Editor::new(&mut object, &served.kind.ty).clear("metadata.resourceVersion");
    create::insert(call, object, managed_fields).await
}

impl Change<'_> {
    fn is_apply(&self) -> bool {
        matches!(self, Change::Patch(patch) if patch.is_apply())
    }

    /// The canonical, defaulted object that the request asks for, with its field owners brought up to date.
    fn apply(&self, call: &Call, old: &Value, versions: &Converter) -> Result<Decoded, Status> {
        let mut decoded = match self {
            Change::Replace(document) => document.decode_update(call)?,
            Change::Patch(patch) => patch.apply(call, old, versions)?,
            Change::Edit(edit) => {
                let mut new = old.clone();
                edit(&mut new);
                call.served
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
        settle_namespace(call, new)?;
        check_name(call, new)?;

        if !self.is_apply() {
            call.track_update(versions, old, new);
        }
        Ok(decoded)
    }
}

fn check_uid(call: &Call, object: &Value, stored: &str) -> Result<(), Status> {
    match metadata(call, object).get("uid").str() {
        given if given.is_empty() || given == stored => Ok(()),
        given => {
            // Clients match on these words, which Kubernetes passes on from its storage layer.
            let why = format!(
                "StorageError: invalid object, Code: 4, Key: /registry/{}, ResourceVersion: 0, AdditionalErrorMsg: \
                 Precondition failed: UID in precondition: {given}, UID in object meta: {stored}",
                call.key()
            );
            Err(Status::conflict(call.served.qualified(), call.name, why))
        }
    }
}

/// Optimistic concurrency. An object without a version, where that is allowed, takes the current one.
fn check_version(call: &Call, object: &mut Value, current: u64) -> Result<(), Status> {
    let resource = call.served.qualified();
    let refuse = |given: Value, why| {
        Status::invalid(
            resource,
            call.name,
            &[FieldError::new(
                "metadata.resourceVersion",
                Problem::Invalid(given),
                why,
            )],
        )
    };
    let mut object = Editor::new(object, &call.body_kind().ty);
    let given = object.at("metadata.resourceVersion").str();
    match if given.is_empty() {
        Ok(0)
    } else {
        given.parse::<u64>()
    } {
        Err(_) => {
            return Err(refuse(
                given.into(),
                "must be a version that the server gave",
            ));
        }
        Ok(0) if call.served.has(Trait::UpdateNeedsVersion) && call.scaling().is_none() => {
            return Err(refuse(0.into(), "must be specified for an update"));
        }
        Ok(version) if version != 0 && version != current => {
            return Err(Status::conflict(resource, call.name, MODIFIED));
        }
        Ok(_) => object.set("metadata.resourceVersion", current.to_string()),
    }
    Ok(())
}

fn scale_with_managers(call: &Call, scaling: &Scaling, parent: &Value) -> Value {
    let kind = call.body_kind();
    let mut scale = scaling.read_for_write(Cursor::new(parent, &call.served.kind.ty), kind);
    Editor::new(&mut scale, &kind.ty).set(
        "metadata.managedFields",
        skiff_merge::scale_managers(parent, &scaling.replicas_path()),
    );
    scale
}

/// The parent as a `Scale` asks for it.
fn scaled(call: &Call, scaling: &Scaling, parent: &Value, scale: &Value) -> Result<Value, Status> {
    let errors = scaling.validate(scale, call.body_kind());
    if !errors.is_empty() {
        return Err(Status::invalid(
            call.body_kind().qualified(),
            call.name,
            &errors,
        ));
    }
    let mut parent = parent.clone();
    scaling.write(scale, &mut parent)?;
    call.served
        .kind
        .settle(&mut parent)
        .map_err(Status::internal)?;
    skiff_merge::merge_scale_managers(&mut parent, scale, &scaling.replicas_path());
    Ok(parent)
}
