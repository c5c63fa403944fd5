//! What can be wrong with a body: errors that refuse it, and findings that the request may tolerate.

use crate::{FieldPath, Mismatch};

/// Why a body cannot be read as its type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// It is not JSON.
    #[error("json parse error: {0}")]
    Json(String),
    /// It is not YAML.
    #[error("error converting YAML to JSON: {0}")]
    Yaml(String),
    /// It is not Kubernetes protobuf.
    #[error("proto: {0}")]
    Protobuf(&'static str),
    /// It has this field, which the type gains only in a later version of Kubernetes.
    #[error("proto: {0} is of a later version")]
    Later(String),
    /// A value has the wrong JSON type, or does not fit.
    #[error(transparent)]
    Mismatch(Box<Mismatch>),
    /// A quantity, time or base64 text is malformed.
    #[error("{path}: {why}")]
    Malformed {
        /// The field's path.
        path: String,
        /// What is wrong with its text.
        why: String,
    },
}

/// The unknown and duplicate fields met while decoding, as `fieldValidation` reports them. Keeps the first 100.
#[derive(Debug, Default)]
pub struct Findings {
    pub(crate) found: Vec<Finding>,
    pub(crate) has_counted_empty: bool,
}

#[derive(Debug)]
pub(crate) struct Finding {
    message: String,
    /// Empty unless it is about one field.
    pub(crate) path: String,
    pub(crate) is_duplicate: bool,
}

impl Findings {
    /// Such as `unknown field "spec.replica"`.
    pub fn into_messages(self) -> Vec<String> {
        self.found.into_iter().map(|it| it.message).collect()
    }

    /// Whether an empty list or map was dropped that Kubernetes counts as a change of the spec.
    pub fn has_counted_empty(&self) -> bool {
        self.has_counted_empty
    }

    /// Notes a field that its type does not declare.
    pub fn unknown(&mut self, path: &FieldPath) {
        self.add(|| Finding {
            message: format!("unknown field {:?}", path.to_string()),
            path: path.to_string(),
            is_duplicate: false,
        });
    }

    pub(crate) fn duplicate(&mut self, path: &FieldPath) {
        self.add(|| Finding {
            message: format!("duplicate field {:?}", path.to_string()),
            path: path.to_string(),
            is_duplicate: true,
        });
    }

    /// Notes anything else.
    pub fn note(&mut self, message: impl FnOnce() -> String) {
        self.add(|| Finding {
            message: message(),
            path: String::new(),
            is_duplicate: false,
        });
    }

    /// The finding is written only if there is room for it.
    fn add(&mut self, finding: impl FnOnce() -> Finding) {
        if self.found.len() < 100 {
            self.found.push(finding());
        }
    }
}
