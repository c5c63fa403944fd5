//! Why a patch or an apply fails, and the `Status` that Kubernetes gives for each cause.

use std::fmt::Write;

use skiff_meta::Status;

/// A patch that cannot be carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatchError {
    /// It is not a patch of its kind (400).
    #[error("{0}")]
    Malformed(String),
    /// It is too long (413).
    #[error("The allowed maximum operations in a JSON patch is {limit}, got {found}")]
    TooManyOperations {
        /// The most that a patch may have.
        limit: usize,
        /// How many it has.
        found: usize,
    },
    /// It does not fit the object (422).
    #[error("the server rejected our request due to an error in our request: {0}")]
    Rejected(String),
    /// It breaks a rule of strategic merge, which Kubernetes reports as its own failure (500).
    #[error("{0}")]
    Unmergeable(String),
}

impl From<PatchError> for Status {
    fn from(error: PatchError) -> Status {
        match error {
            PatchError::Malformed(_) => Status::bad_request(error),
            PatchError::TooManyOperations { .. } => Status::too_large(error),
            PatchError::Rejected(_) => Status {
                details: Some(Box::default()),
                ..Status::new(422, "Invalid", error)
            },
            PatchError::Unmergeable(_) => Status::new(500, "", error),
        }
    }
}

/// A configuration that cannot be applied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum ApplyError {
    /// It is for another kind or version than the endpoint's (400).
    #[error("invalid object type: {0}")]
    WrongType(String),
    /// It sets what only the server may (400).
    #[error("metadata.managedFields must be nil")]
    CarriesManagers,
    /// It (the `patch`) or the `live` object does not fit the schema, which Kubernetes reports as its own failure (500).
    #[error("failed to create typed {side} object ({object}): {}", list_problems(.problems))]
    Schema {
        side: &'static str,
        object: String,
        problems: Vec<String>,
    },
    /// A manager of the live object wrote in a version that its definition no longer has (500).
    #[error(
        "request to convert CR to an invalid group/version: {0}, which metadata.managedFields still names"
    )]
    Unconvertible(String),
    /// The object does not fit the schema of the version in which one of its managers wrote (500).
    #[error("{step}{} (in {version}, which metadata.managedFields still names)", list_problems(.problems))]
    Misfit {
        step: String,
        version: String,
        problems: Vec<String>,
    },
    /// It changes fields that others own (409). Sorted by manager.
    #[error("Apply failed with {}", list_conflicts(.0))]
    Conflicts(Vec<Conflict>),
}

/// A field that an apply would take from another manager.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// Such as `"autoscaler" with subresource "scale" using apps/v1`.
    pub manager: String,
    /// Such as `.spec.replicas`.
    pub field: String,
}

pub(crate) fn list_problems(problems: &[String]) -> String {
    if let [problem] = problems {
        problem.clone()
    } else {
        format!("errors:\n  {}", problems.join("\n  "))
    }
}

fn list_conflicts(conflicts: &[Conflict]) -> String {
    if let [Conflict { manager, field }] = conflicts {
        return format!("1 conflict: conflict with {manager}: {field}");
    }

    let mut text = format!("{} conflicts:", conflicts.len());
    let mut previous = None;
    for Conflict { manager, field } in conflicts {
        if previous != Some(manager) {
            let _ = write!(
                text,
                "{}conflicts with {manager}:",
                if previous.is_none() { ' ' } else { '\n' }
            );
        }
        let _ = write!(text, "\n- {field}");
        previous = Some(manager);
    }
    text
}

impl From<ApplyError> for Status {
    fn from(error: ApplyError) -> Status {
        match &error {
            ApplyError::WrongType(_) | ApplyError::CarriesManagers => Status::bad_request(error),
            ApplyError::Schema { .. }
            | ApplyError::Unconvertible(_)
            | ApplyError::Misfit { .. } => Status::new(500, "", error),
            ApplyError::Conflicts(conflicts) => conflicts.iter().fold(
                Status::new(409, "Conflict", &error),
                |status, Conflict { manager, field }| {
                    status.with_cause(
                        "FieldManagerConflict",
                        format_args!("conflict with {manager}"),
                        field,
                    )
                },
            ),
        }
    }
}
