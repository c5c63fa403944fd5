//! Drops the fields of device features that are off by default.

use skiff_value::Value;

use crate::{Context, Cursor, Editor, Strategy};

/// The strategy of a kind that has such fields.
pub(super) struct Gated {
    pub(super) features: &'static [Feature],
    pub(super) validate: fn(Cursor, Option<Cursor>),
}

/// The fields of one feature. A path passes through lists, and `*` stands for each entry of a map.
pub(super) struct Feature {
    pub(super) dropped: &'static [&'static str],
    /// Those that Kubernetes lets through.
    pub(super) kept: &'static [&'static str],
}

impl Gated {
    /// A feature that the old object uses is left alone.
    pub(super) fn drop_disabled(&self, new: &mut Editor, old: Option<Cursor>) {
        let is_in_use = |feature: &&Feature| {
            old.is_some_and(|old| {
                feature
                    .dropped
                    .iter()
                    .chain(feature.kept)
                    .any(|path| has(old.value(), path))
            })
        };

        for path in self
            .features
            .iter()
            .filter(|feature| !is_in_use(feature))
            .flat_map(|feature| feature.dropped)
        {
            if let Some((top, rest)) = path
                .split_once('.')
                .filter(|_| has(new.view().value(), path))
            {
                new.change(top, |value| remove(value, rest));
            }
        }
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

fn has(value: &Value, path: &str) -> bool {
    match (value, path.split_once('.')) {
        (Value::Array(items), _) => items.iter().any(|item| has(item, path)),
        (Value::Object(map), Some(("*", rest))) => map.values().any(|entry| has(entry, rest)),
        (_, Some((name, rest))) => has(&value[name], rest),
        (_, None) => !value[path].is_null(),
    }
}

fn remove(value: &mut Value, path: &str) {
    match (value, path.split_once('.')) {
        (Value::Array(items), _) => items.iter_mut().for_each(|item| remove(item, path)),
        (Value::Object(map), Some(("*", rest))) => {
            map.values_mut().for_each(|entry| remove(entry, rest))
        }
        (Value::Object(fields), Some((name, rest))) => fields
            .get_mut(name)
            .into_iter()
            .for_each(|it| remove(it, rest)),
        (Value::Object(fields), None) => _ = fields.remove(path),
        _ => {}
    }
}
