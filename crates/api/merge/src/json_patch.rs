//! JSON patch (RFC 6902) and merge patch (RFC 7386), as lenient as Kubernetes is.
//!
//! Unlike the RFC, Kubernetes reads a missing key as null, lets `replace` create one, and counts negative indexes
//! from the end.

use skiff_value::{Map, Value};

use crate::error::PatchError;

const MAX_OPERATIONS: usize = 10_000;
/// All the copies of one patch together; each could otherwise double the object.
const MAX_COPIED_BYTES: usize = 3 * 1024 * 1024;
/// Operations can stack values deeper than a parser would accept, or than the stack can walk.
const MAX_DEPTH: usize = 120;

/// Applies a JSON merge patch.
pub fn merge_patch(object: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        return *object = patch.clone();
    };
    let mut entries = if let Value::Object(entries) = object.take() {
        entries
    } else {
        Map::new()
    };
    for (key, change) in changes {
        match change {
            Value::Null => drop(entries.remove(key)),
            _ => merge_patch(entries.get_or_insert_with(key, Value::default), change),
        }
    }
    *object = entries.into();
}

/// Applies a JSON patch. After an error, `object` may be partly patched.
pub fn json_patch(object: &mut Value, patch: &[u8]) -> Result<(), PatchError> {
    let operations: Option<Vec<Map>> = serde_json::from_slice(patch)
        .map_err(|error| PatchError::Malformed(format!("error decoding patch: {error}")))?;
    let operations = operations.unwrap_or_default();
    if operations.len() > MAX_OPERATIONS {
        return Err(PatchError::TooManyOperations {
            limit: MAX_OPERATIONS,
            found: operations.len(),
        });
    }

    json_patch_operations(object, operations)
        .map_err(|error| PatchError::Rejected(error.to_string()))
}

/// The same for a patch that is already decoded, and may have any length.
pub fn json_patch_operations(
    object: &mut Value,
    operations: Vec<Map>,
) -> Result<(), OperationError> {
    let mut copied = 0;
    for (index, mut operation) in operations.into_iter().enumerate() {
        let value = operation.remove("value").unwrap_or_default();
        let text = |key| operation.get(key).and_then(Value::as_str);
        let name = text("op").unwrap_or_default();
        let path = text("path");

        run(object, name, path, text("from"), value, &mut copied).map_err(|failure| {
            OperationError {
                name: name.into(),
                path: path.unwrap_or_default().into(),
                index,
                failure,
            }
        })?;
    }
    Ok(())
}

/// The operation of a JSON patch that does not fit the object.
#[derive(Debug, thiserror::Error)]
#[error("{name} operation does not apply: {failure}: {path:?} (operation {index})")]
pub struct OperationError {
    name: String,
    path: String,
    index: usize,
    failure: Failure,
}

impl OperationError {
    /// Whether it is a `test` that has found another value.
    pub fn is_failed_test(&self) -> bool {
        matches!(self.failure, Failure::Differs)
    }
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("op must be add, remove, replace, move, copy or test")]
    UnknownOperation,
    #[error("path and from must be JSON pointers")]
    BadPointer,
    #[error("doc is missing path")]
    Missing,
    #[error("the value is not the one tested for")]
    Differs,
    #[error("the patch copies more than {MAX_COPIED_BYTES} bytes")]
    TooMuchCopied,
    #[error("the result nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
}

fn run(
    root: &mut Value,
    name: &str,
    path: Option<&str>,
    from: Option<&str>,
    value: Value,
    copied: &mut usize,
) -> Result<(), Failure> {
    let path = path.ok_or(Failure::BadPointer)?;
    let from = from.ok_or(Failure::BadPointer);
    let levels = |pointer: &str| pointer.matches('/').count();

    let fits = |value: &Value| {
        if levels(path) + depth(value) > MAX_DEPTH {
            Err(Failure::TooDeep)
        } else {
            Ok(())
        }
    };

    let mut charge = |value: &Value| {
        *copied += value.to_string().len();
        if *copied > MAX_COPIED_BYTES {
            Err(Failure::TooMuchCopied)
        } else {
            fits(value)
        }
    };

    match name {
        "test" if path.is_empty() => (*root == value).then_some(()).ok_or(Failure::Differs),
        "test" => (*Place::at(root, path)?.get()? == value)
            .then_some(())
            .ok_or(Failure::Differs),
        "remove" => Place::at(root, path)?.remove().map(drop),
        "add" => fits(&value).and_then(|()| Place::at(root, path)?.insert(value)),
        "replace" if path.is_empty() && value.is_object() => fits(&value).map(|()| *root = value),
        "replace" => fits(&value).and_then(|()| Place::at(root, path)?.replace(value)),
        "copy" => {
            let value = Place::at(root, from?)?.get()?.clone();
            charge(&value)?;
            Place::at(root, path)?.insert(value)
        }
        "move" => {
            let from = from?;
            let value = Place::at(root, from)?.remove()?;
            // Measuring the depth costs as much as a copy, and only a move downwards needs it.
            if levels(path) > levels(from) {
                charge(&value)?;
            }
            Place::at(root, path)?.insert(value)
        }
        _ => Err(Failure::UnknownOperation),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Where a pointer ends: a key or an index in a container that exists.
enum Place<'a> {
    Key(&'a mut Map, String),
    Index(&'a mut Vec<Value>, String),
}

impl<'a> Place<'a> {
    fn at(root: &'a mut Value, pointer: &str) -> Result<Self, Failure> {
        let mut tokens = tokens(pointer).ok_or(Failure::BadPointer)?;
        let last = tokens.next_back().unwrap_or_default();
        let parent = tokens.try_fold(root, |value, token| match value {
            Value::Object(fields) => fields.get_mut(&token),
            Value::Array(items) => index(&token, items.len()).and_then(|at| items.get_mut(at)),
            _ => None,
        });

        match parent {
            Some(Value::Object(fields)) => Ok(Place::Key(fields, last)),
            Some(Value::Array(items)) => Ok(Place::Index(items, last)),
            _ => Err(Failure::Missing),
        }
    }

    fn get(self) -> Result<&'a Value, Failure> {
        match self {
            Place::Key(fields, key) => Ok(fields.get(&key).unwrap_or(&Value::Null)),
            Place::Index(items, token) => items
                .get(index(&token, items.len()).ok_or(Failure::Missing)?)
                .ok_or(Failure::Missing),
        }
    }

    fn remove(self) -> Result<Value, Failure> {
        match self {
            Place::Key(fields, key) => fields.remove(&key).ok_or(Failure::Missing),
            Place::Index(items, token) => {
                Ok(items.remove(index(&token, items.len()).ok_or(Failure::Missing)?))
            }
        }
    }

    fn insert(self, value: Value) -> Result<(), Failure> {
        match self {
            Place::Key(fields, key) => drop(fields.insert(key.into(), value)),
            Place::Index(items, token) if token == "-" => items.push(value),
            Place::Index(items, token) => items.insert(
                index(&token, items.len() + 1).ok_or(Failure::Missing)?,
                value,
            ),
        }
        Ok(())
    }

    fn replace(self, value: Value) -> Result<(), Failure> {
        let Place::Index(items, token) = self else {
            return self.insert(value);
        };
        let at = index(&token, items.len()).ok_or(Failure::Missing)?;
        *items.get_mut(at).ok_or(Failure::Missing)? = value;
        Ok(())
    }
}

/// The keys and indexes of a JSON pointer.
pub(crate) fn tokens(pointer: &str) -> Option<impl DoubleEndedIterator<Item = String>> {
    let (_, tokens) = pointer.split_once('/')?;
    Some(
        tokens
            .split('/')
            .map(|token| token.replace("~1", "/").replace("~0", "~")),
    )
}

/// An index below `length`.
pub(crate) fn index(token: &str, length: usize) -> Option<usize> {
    let signed: isize = token.parse().ok()?;
    let at = if signed < 0 {
        length.checked_add_signed(signed)
    } else {
        Some(signed.unsigned_abs())
    };
    at.filter(|at| *at < length)
}
