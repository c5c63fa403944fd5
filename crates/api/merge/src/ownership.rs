//! Moves fields between managers when an object is written.

use std::collections::{BTreeMap, BTreeSet};

use skiff_value::{Text, Value};

use crate::changes::Changes;
use crate::configuration;
use crate::field_set::{self, FieldSet, edit_children};
use crate::managers::{self, Manager, Operation};
use crate::shape::Shape;
use crate::writer::{Writer, strip_identity};

/// Beyond this many updaters, the oldest are folded into one entry.
const MAX_UPDATERS: usize = 10;
const FOLDED_UPDATERS: &str = "ancient-changes";

/// Sets `metadata.managedFields` of `new` after a create, an update or a patch other than apply.
///
/// For a create, `old` is the type's canonical empty object. Entries that the client sent replace the stored ones,
/// unless they are malformed or came through a subresource, and `[{}]` clears them.
///
/// Returns `false`, and leaves `new` without managers, if the write cannot be followed.
pub fn track_update(old: &Value, new: &mut Value, writer: &Writer) -> bool {
    let mut managers =
        starting_managers(managers::entries(old), managers::take_entries(new), writer);
    let exists = old["metadata"]["uid"]
        .as_str()
        .is_some_and(|uid| !uid.is_empty());

    // An object whose managers were cleared stays untracked until the next apply.
    if exists && managers.is_empty() {
        return true;
    }

    // An object that misfits its type, or a manager that cannot be understood, would make an apply fail.
    let versions = || managers.iter().map(|manager| manager.api_version.as_str());
    if !configuration::misfits(new, writer.ty).is_empty()
        || unconvertible_version(&managers, writer).is_some()
        || [old, new]
            .iter()
            .any(|object| misfit_in(versions(), object, writer).is_some())
    {
        return false;
    }

    record_update(old, new, &mut managers, writer);
    managers::write(new, managers);
    true
}

/// A manager's version that the custom resource's definition does not have. For a built-in kind, Kubernetes forgets
/// such a manager. For a custom one its converter fails.
pub(crate) fn unconvertible_version<'m>(
    managers: &'m [Manager],
    writer: &Writer,
) -> Option<&'m str> {
    let is_custom = writer.is_for_custom_kind();
    let is_known = |version: &str| {
        version == writer.api_version || writer.versions.is_some_and(|all| all.has(version))
    };
    managers
        .iter()
        .map(|manager| manager.api_version.as_str())
        .find(|version| is_custom && !is_known(version))
}

/// The first of `versions` whose schema a custom object does not fit, with the problems.
///
/// Kubernetes does not prune what it converts for a manager. So a field that only a newer version has makes every
/// apply fail for as long as a manager of an older version remains.
pub(crate) fn misfit_in<'v>(
    versions: impl Iterator<Item = &'v str>,
    object: &Value,
    writer: &Writer,
) -> Option<(&'v str, Vec<String>)> {
    if !writer.is_for_custom_kind() {
        return None;
    }

    let others: BTreeSet<_> = versions
        .filter(|version| *version != writer.api_version)
        .collect();
    others.into_iter().find_map(|version| {
        let (converted, ty) = writer.convert(object, writer.api_version, version)?;
        let problems = configuration::misfits(&converted, ty);
        (!problems.is_empty()).then_some((version, problems))
    })
}

fn starting_managers(stored: &Value, sent: Value, writer: &Writer) -> Vec<Manager> {
    if sent == *stored {
        return managers::read_stored(sent);
    }
    if writer.subresource.is_none() {
        match sent.as_array().map(Vec::as_slice) {
            Some([]) => return Vec::new(),
            Some([Value::Object(entry)]) if entry.is_empty() => return Vec::new(),
            _ => {}
        }
        let managers = managers::read_sent(sent);
        if !managers.is_empty() {
            return managers;
        }
    }
    managers::read_stored(stored.clone())
}

pub(crate) fn record_update(
    old: &Value,
    new: &Value,
    managers: &mut Vec<Manager>,
    writer: &Writer,
) {
    let mut write = Write::new(old, new, managers, writer);
    write.release(managers);

    let mut written = write
        .by_version
        .remove(writer.api_version)
        .map(|changes| changes.written)
        .unwrap_or_default();
    strip_identity(&mut written);

    if !written.is_empty() {
        let mut author = writer.manager(Operation::Update, written);
        if let Some(earlier) = take(managers, &author) {
            let written = std::mem::replace(&mut author.fields, earlier.fields);
            field_set::add(&mut author.fields, written);
        }
        managers.push(author);
    }

    fold_old_updaters(managers);
}

/// Takes out the earlier entry of `author`.
pub(crate) fn take(managers: &mut Vec<Manager>, author: &Manager) -> Option<Manager> {
    let index = managers
        .iter()
        .position(|manager| manager.identity() == author.identity())?;
    Some(managers.swap_remove(index))
}

/// The changes of one write, in each version that a manager uses.
pub(crate) struct Write {
    by_version: BTreeMap<Text, Changes>,
}

impl Write {
    /// Also fits the managers' sets to today's schema, and forgets managers whose version is no longer served.
    pub(crate) fn new(
        old: &Value,
        new: &Value,
        managers: &mut Vec<Manager>,
        writer: &Writer,
    ) -> Write {
        let mut by_version = BTreeMap::new();
        let mut compare = |version: &str| {
            let (old, ty) = writer.convert(old, writer.api_version, version)?;
            let (new, _) = writer.convert(new, writer.api_version, version)?;
            let mut changes = Changes::between(&old, &new, ty);
            writer.scope.restrict(&mut changes.written);
            writer.scope.restrict(&mut changes.removed);
            by_version.insert(Text::new(version), changes);
            Some(ty)
        };

        let own = compare(writer.api_version);
        let mut other_types = BTreeMap::new();
        managers.retain_mut(|manager| {
            let ty = match &manager.api_version {
                version if version == writer.api_version => own,
                version => *other_types
                    .entry(version.clone())
                    .or_insert_with(|| compare(version)),
            };
            ty.map(|ty| collapse_atomic(&mut manager.fields, Shape::of(ty)))
                .is_some()
        });
        Write { by_version }
    }

    /// The fields of `manager` that this write gives another value.
    pub(crate) fn overwrites(&self, manager: &Manager) -> FieldSet {
        let changes = self.by_version.get(&manager.api_version);
        changes
            .map(|changes| field_set::intersection(&changes.written, &manager.fields))
            .unwrap_or_default()
    }

    /// Takes the written and the removed fields from their managers.
    pub(crate) fn release(&self, managers: &mut Vec<Manager>) {
        managers.retain_mut(|manager| {
            if let Some(changes) = self.by_version.get(&manager.api_version) {
                field_set::subtract(&mut manager.fields, &changes.written);
                field_set::subtract(&mut manager.fields, &changes.removed);
            }
            !manager.fields.is_empty()
        });
    }
}

/// Whoever owned a part of a value that the schema has since made atomic now owns all of it.
fn collapse_atomic(set: &mut FieldSet, shape: Shape) {
    edit_children(set, |key, member, below| {
        if below.is_empty() {
            return member;
        }
        let (shape, _) = shape.follow(key);
        if matches!(shape, Shape::Atomic) {
            below.clear();
            return true;
        }
        collapse_atomic(below, shape);
        member
    });
}

fn fold_old_updaters(managers: &mut Vec<Manager>) {
    let updaters = managers
        .iter()
        .filter(|manager| manager.operation == Operation::Update)
        .count();
    let mut excess = updaters.saturating_sub(MAX_UPDATERS);
    if excess == 0 {
        return;
    }

    managers.sort_by(|a, b| (&a.time, a.identity()).cmp(&(&b.time, b.identity())));
    // Sets of different versions do not mix, so each version's oldest entry absorbs the next ones.
    let mut oldest: BTreeMap<Text, Manager> = BTreeMap::new();
    for manager in std::mem::take(managers) {
        let foldable = manager.operation == Operation::Update
            && (excess > 0 || manager.name == FOLDED_UPDATERS);
        if !foldable {
            managers.push(manager);
        } else if let Some(folded) = oldest.get_mut(&manager.api_version) {
            folded.name = FOLDED_UPDATERS.into();
            folded.subresource.clear();
            folded.time = manager.time;
            field_set::add(&mut folded.fields, manager.fields);
            excess = excess.saturating_sub(1);
        } else {
            oldest.insert(manager.api_version.clone(), manager);
        }
    }
    managers.extend(oldest.into_values());
}
