//! Finds the old value that a new one replaces, for ratcheting and transition rules.

use foldhash::HashMap;
use skiff_value::Value;

use crate::node::Node;

/// The items of an old list. Only those of a list of type `map` can be told apart.
pub(crate) struct OldItems<'a> {
    keys: &'a [String],
    by_key: HashMap<Vec<&'a Value>, &'a Value>,
}

impl<'a> OldItems<'a> {
    pub(crate) fn new(node: &'a Node, old: Option<&'a Value>) -> Self {
        let mut items = OldItems {
            keys: node.list_keys().unwrap_or_default(),
            by_key: HashMap::default(),
        };
        for item in old
            .and_then(Value::as_array)
            .filter(|_| !items.keys.is_empty())
            .into_iter()
            .flatten()
        {
            if let Some(key) = items.key(item) {
                items.by_key.entry(key).or_insert(item);
            }
        }
        items
    }

    pub(crate) fn find(&self, new: &'a Value) -> Option<&'a Value> {
        if self.by_key.is_empty() {
            None
        } else {
            self.by_key.get(&self.key(new)?).copied()
        }
    }

    fn key(&self, item: &'a Value) -> Option<Vec<&'a Value>> {
        let is_scalar =
            |value: &&Value| value.is_string() || value.is_number() || value.is_boolean();
        self.keys
            .iter()
            .map(|name| item.get(name).filter(is_scalar))
            .collect()
    }
}

/// The order of a keyed list does not count. An object with an undeclared field always counts as changed.
pub(crate) fn is_unchanged(node: &Node, new: &Value, old: &Value) -> bool {
    match (new, old, &node.items) {
        (Value::Object(new), Value::Object(old), _) => {
            new.len() == old.len()
                && new.iter().all(|(name, new)| {
                    node.entry(name)
                        .zip(old.get(name))
                        .is_some_and(|(entry, old)| is_unchanged(entry, new, old))
                })
        }
        (Value::Array(items), Value::Array(before), Some(item)) if node.list_keys().is_some() => {
            let old = OldItems::new(node, Some(old));
            items.len() == before.len()
                && items.iter().all(|new| {
                    old.find(new)
                        .is_some_and(|old| is_unchanged(item, new, old))
                })
        }
        _ => new == old,
    }
}
