//! What a JSON patch or a merge patch does to the text of raw fields.
//!
//! Kubernetes runs both on the object's JSON. It sorts the keys of each object that the patch reaches into, and copies
//! all other text. So a patch that has applied to the value is replayed here on the text.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;
use skiff_schema::{Type, json, raw};
use skiff_value::Value;

use crate::json_patch::{index, tokens};

/// Gives the raw fields of `new`, which a merge patch made of `old`, their text.
pub fn replay_merge_patch(new: &mut Value, old: &Value, patch: &[u8], ty: &Type) {
    replay(new, old, ty, |root| {
        root.merge(serde_json::from_slice(patch).ok()?);
        Some(())
    });
}

/// Gives the raw fields of `new`, which a JSON patch made of `old`, their text.
pub fn replay_json_patch(new: &mut Value, old: &Value, patch: &[u8], ty: &Type) {
    replay(new, old, ty, |root| {
        let operations: Option<Vec<BTreeMap<String, &RawValue>>> =
            serde_json::from_slice(patch).ok()?;
        operations
            .iter()
            .flatten()
            .try_for_each(|operation| root.run(operation))
    });
}

/// If the text cannot be patched, the fields stay as the patch of the value left them.
fn replay(new: &mut Value, old: &Value, ty: &Type, patch: impl FnOnce(&mut Node) -> Option<()>) {
    let mut before = Vec::new();
    json::write(old, ty, &mut before);
    let Ok(mut root) = serde_json::from_slice(&before).map(Node::Text) else {
        return;
    };

    if let Some(after) = patch(&mut root).and_then(|()| serde_json::to_string(&root).ok()) {
        raw::keep_text(new, &raw::shown(&after), ty);
    }
}

/// JSON that is parsed only as far as a patch reaches.
#[derive(Clone, Serialize)]
#[serde(untagged)]
enum Node {
    Text(Box<RawValue>),
    Object(BTreeMap<String, Node>),
    Array(Vec<Node>),
}

impl Node {
    fn null() -> Node {
        Node::Text(RawValue::NULL.to_owned())
    }

    /// Parses one level.
    fn open(&mut self) -> &mut Node {
        let Node::Text(text) = self else { return self };
        if let Ok(entries) = serde_json::from_str::<BTreeMap<_, _>>(text.get()) {
            *self = Node::Object(
                entries
                    .into_iter()
                    .map(|(key, text)| (key, Node::Text(text)))
                    .collect(),
            );
        } else if let Ok(items) = serde_json::from_str::<Vec<_>>(text.get()) {
            *self = Node::Array(items.into_iter().map(Node::Text).collect());
        }
        self
    }

    fn open_all(&mut self) {
        match self.open() {
            Node::Object(entries) => entries.values_mut().for_each(Node::open_all),
            Node::Array(items) => items.iter_mut().for_each(Node::open_all),
            Node::Text(_) => {}
        }
    }

    fn merge(&mut self, patch: &RawValue) {
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(patch.get()) {
            let mut merged = vec![Node::null(); items.len()];
            merged
                .iter_mut()
                .zip(items)
                .for_each(|(node, item)| node.merge(item));
            return *self = Node::Array(merged);
        }
        let Ok(changes) = serde_json::from_str::<BTreeMap<String, &RawValue>>(patch.get()) else {
            return *self = Node::Text(patch.to_owned());
        };

        let mut entries = if let Node::Object(entries) = self.open() {
            std::mem::take(entries)
        } else {
            BTreeMap::new()
        };
        for (key, change) in changes {
            match change.get() {
                "null" => drop(entries.remove(&key)),
                _ => entries.entry(key).or_insert_with(Node::null).merge(change),
            }
        }
        *self = Node::Object(entries);
    }

    fn run(&mut self, operation: &BTreeMap<String, &RawValue>) -> Option<()> {
        let text = |name: &str| serde_json::from_str::<String>(operation.get(name)?.get()).ok();
        let given = || {
            operation
                .get("value")
                .map_or_else(Node::null, |&value| Node::Text(value.to_owned()))
        };
        let path = text("path")?;

        let added = match text("op")?.as_str() {
            "add" => given(),
            "move" => self.remove(&text("from")?)?,
            "copy" => self
                .find(tokens(&text("from")?)?)
                .map_or_else(Node::null, |node| node.clone()),
            "remove" => return self.remove(&path).map(drop),
            "replace" if path.is_empty() => {
                *self = given();
                return Some(());
            }
            "replace" => {
                self.remove(&path);
                given()
            }
            // A test, which parses all that it compares.
            _ => {
                self.find(tokens(&path).into_iter().flatten())
                    .into_iter()
                    .for_each(Node::open_all);
                return Some(());
            }
        };

        match self.parent(&path)? {
            (Node::Object(entries), key) => drop(entries.insert(key, added)),
            (Node::Array(items), token) if token == "-" => items.push(added),
            (Node::Array(items), token) => items.insert(index(&token, items.len() + 1)?, added),
            (Node::Text(_), _) => return None,
        }
        Some(())
    }

    fn remove(&mut self, pointer: &str) -> Option<Node> {
        match self.parent(pointer)? {
            (Node::Object(entries), key) => entries.remove(&key),
            (Node::Array(items), token) => Some(items.remove(index(&token, items.len())?)),
            (Node::Text(_), _) => None,
        }
    }

    /// The container in which a pointer ends, and the pointer's last token.
    fn parent(&mut self, pointer: &str) -> Option<(&mut Node, String)> {
        let mut tokens = tokens(pointer)?;
        let last = tokens.next_back()?;
        Some((self.find(tokens)?.open(), last))
    }

    fn find(&mut self, mut tokens: impl Iterator<Item = String>) -> Option<&mut Node> {
        tokens.try_fold(self, |node, token| match node.open() {
            Node::Object(entries) => entries.get_mut(&token),
            Node::Array(items) => index(&token, items.len()).and_then(|at| items.get_mut(at)),
            Node::Text(_) => None,
        })
    }
}
