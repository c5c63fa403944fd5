//! Server-side apply.

use skiff_value::Value;

use crate::error::{ApplyError, Conflict};
use crate::managers::{self, Manager, Operation};
use crate::ownership::{self, Write};
use crate::shape::Shape;
use crate::writer::{Writer, strip_identity};
use crate::{configuration, field_set, last_applied, overlay, prune};

/// Whether an apply takes fields from other managers instead of failing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Force {
    /// Take them.
    Yes,
    /// Report conflicts.
    No,
}

/// Applies a configuration to `live` and returns the new object, which still needs canonical form and defaults.
///
/// `applied` is the body as it was sent. When the apply creates, `live` is the type's canonical empty object with
/// `apiVersion` and `kind`.
pub fn apply(
    live: &Value,
    applied: Value,
    writer: &Writer,
    force: Force,
) -> Result<Value, ApplyError> {
    check(live, &applied, writer)?;

    let mut object = live.clone();
    let mut others = managers::read_stored(managers::take_entries(&mut object));
    if let Some(version) = ownership::unconvertible_version(&others, writer) {
        return Err(ApplyError::Unconvertible(version.into()));
    }
    check_versions(live, &others, writer, |_| String::new())?;
    if others.is_empty() {
        adopt_untracked(live, &mut others, writer);
    }

    let mut claimed = configuration::claimed_fields(&applied, Shape::of(writer.ty));
    writer.scope.restrict(&mut claimed);
    let mut author = writer.manager(Operation::Apply, claimed);
    let last = ownership::take(&mut others, &author);
    let annotated = || {
        last_applied::annotation(live)
            .or(last_applied::annotation(&applied))
            .is_some()
    };
    let description = (writer.manager == last_applied::MANAGER && annotated())
        .then(|| last_applied::describe(&applied));

    overlay::overlay(&mut object, applied, Shape::of(writer.ty));
    if let Some(last) = &last {
        check_versions(&object, [last], writer, |_| {
            "failed to prune fields: failed to convert merged object to last applied version: "
                .into()
        })?;
        check_versions(&object, &others, writer, |version| {
            format!(
                "failed to prune fields: failed add back owned items: failed to convert merged object at version {version}: "
            )
        })?;

        let owners: Vec<_> = std::iter::once(&author).chain(&others).collect();
        prune::prune(&mut object, last, &owners, writer);
    }

    if !others.is_empty() {
        if last.is_none() {
            check_versions(&object, &others, writer, |_| {
                "failed to convert new object: ".into()
            })?;
        }
        let write = Write::new(live, &object, &mut others, writer);
        if force == Force::No {
            refuse_conflicts(&write, live, &others, writer)?;
        }
        write.release(&mut others);
    }

    if managers::same_but_for_managers(live, &object) {
        author.time = last.and_then(|last| last.time);
    }

    strip_identity(&mut author.fields);
    others.push(author);
    managers::write(&mut object, others);

    if let Some(description) = description {
        last_applied::refresh(&mut object, description);
    }
    Ok(object)
}

fn check(live: &Value, applied: &Value, writer: &Writer) -> Result<(), ApplyError> {
    let text = |key| applied[key].as_str().unwrap_or_default();
    let api_version = text("apiVersion");
    let kind = text("kind");
    if api_version != writer.api_version
        || live["kind"]
            .as_str()
            .is_some_and(|expected| expected != kind)
    {
        return Err(ApplyError::WrongType(group_version_kind(api_version, kind)));
    }
    if managers::entries(applied).is_array() {
        return Err(ApplyError::CarriesManagers);
    }

    let mut side = "patch";
    let mut problems = configuration::problems(applied, writer.ty);
    if problems.is_empty() {
        side = "live";
        problems = configuration::misfits(live, writer.ty);
    }
    if problems.is_empty() {
        return Ok(());
    }

    let metadata = |key| applied["metadata"][key].as_str().unwrap_or_default();
    let object = format!(
        "{}/{}; {}",
        metadata("namespace"),
        metadata("name"),
        group_version_kind(api_version, kind)
    );
    Err(ApplyError::Schema {
        side,
        object,
        problems,
    })
}

/// Fails if the object does not fit the version of one of `managers`. `step` says in Kubernetes' words where.
fn check_versions<'m>(
    object: &Value,
    managers: impl IntoIterator<Item = &'m Manager>,
    writer: &Writer,
    step: impl Fn(&str) -> String,
) -> Result<(), ApplyError> {
    let versions = managers
        .into_iter()
        .map(|manager| manager.api_version.as_str());
    match ownership::misfit_in(versions, object, writer) {
        Some((version, problems)) => Err(ApplyError::Misfit {
            step: step(version),
            version: version.into(),
            problems,
        }),
        None => Ok(()),
    }
}

/// Gives the fields of an object without managers an owner, so that an apply does not overwrite them unnoticed.
fn adopt_untracked(live: &Value, managers: &mut Vec<Manager>, writer: &Writer) {
    let empty = skiff_schema::empty(writer.ty);
    ownership::record_update(
        &empty,
        live,
        managers,
        &Writer {
            manager: "before-first-apply",
            ..*writer
        },
    );
}

fn refuse_conflicts(
    write: &Write,
    live: &Value,
    others: &[Manager],
    writer: &Writer,
) -> Result<(), ApplyError> {
    let mut contested: Vec<_> = others
        .iter()
        .map(|other| (other, write.overwrites(other)))
        .collect();
    contested.retain(|(_, fields)| !fields.is_empty());

    if !contested.is_empty()
        && writer.manager == last_applied::MANAGER
        && let Some(inherited) = last_applied::inherited_fields(live, writer)
    {
        contested
            .iter_mut()
            .for_each(|(_, fields)| field_set::subtract(fields, &inherited));
    }
    contested.sort_by_key(|(manager, _)| manager.identity());

    let mut conflicts = Vec::new();
    for (manager, fields) in contested {
        let conflict = |field| Conflict {
            manager: manager.to_string(),
            field,
        };
        conflicts.extend(field_set::paths(&fields).into_iter().map(conflict));
    }
    if conflicts.is_empty() {
        Ok(())
    } else {
        Err(ApplyError::Conflicts(conflicts))
    }
}

/// As Kubernetes prints it, with a slash after the empty group too.
fn group_version_kind(api_version: &str, kind: &str) -> String {
    let slash = if api_version.contains('/') { "" } else { "/" };
    format!("{slash}{api_version}, Kind={kind}")
}
