//! Dynamic resource allocation: device classes, the claims on devices and the slices that list them.

mod claim;
mod claim_status;
mod class;
mod formats;
mod slice;

use serde_json::Value;

use crate::{Context, Cursor, Editor, Family, Resource, Strategy, Trait};

pub(crate) const FAMILY: Family = Family {
    resources: || vec![claim::resource(), claim::template(), class::resource(), slice::resource()],
    defaults: &[claim::DEFAULTS],
};

/// What the kinds of this group share.
fn resource(kind: &str, plural: &str, strategy: Gated) -> Resource {
    Resource::new("resource.k8s.io/v1", kind, plural, strategy).traits(&[Trait::ReturnsDeleted])
}

/// The strategy of a kind with fields of features that are off by default.
struct Gated {
    /// The struct that holds them.
    under: &'static str,
    /// Their paths from there. A path passes through lists, and `*` stands for each entry of a map.
    disabled: &'static [&'static str],
    validate: fn(Cursor, Option<Cursor>),
}

impl Gated {
    /// A field that the old object uses is kept.
    fn drop_disabled(&self, new: &mut Editor, old: Option<Cursor>) {
        let mut old = old.map(|old| old.at(self.under).value().clone()).unwrap_or_default();
        new.change(self.under, |new| {
            self.disabled.iter().filter(|path| !remove(&mut old, path)).for_each(|path| _ = remove(new, path));
        });
    }
}

impl Strategy for Gated {
    fn prepare_create(&self, new: &mut Editor, _: &Context) {
        self.drop_disabled(new, None);
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        self.drop_disabled(new, Some(old));
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        (self.validate)(new, old);
    }
}

/// Removes the field wherever it is set, and says whether it was.
fn remove(value: &mut Value, path: &str) -> bool {
    match (value, path.split_once('.')) {
        (Value::Array(items), _) => items.iter_mut().map(|item| usize::from(remove(item, path))).sum::<usize>() > 0,
        (Value::Object(map), Some(("*", rest))) => {
            map.values_mut().map(|it| usize::from(remove(it, rest))).sum::<usize>() > 0
        }
        (Value::Object(fields), Some((name, rest))) => fields.get_mut(name).is_some_and(|field| remove(field, rest)),
        (Value::Object(fields), None) => fields.remove(path).is_some(),
        _ => false,
    }
}
