//! The error that the API answers with, and the phrases in it that clients match on.

use std::collections::HashSet;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use skiff_value::{Value, json};

use crate::FieldError;

/// A failed request, as a `Status` object tells it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, thiserror::Error)]
#[error("{message}")]
#[serde(default)]
pub struct Status {
    /// The HTTP status code.
    pub code: u16,
    /// Such as `NotFound`; may be empty.
    pub reason: String,
    /// For people.
    pub message: String,
    /// The object and the fields concerned.
    pub details: Option<Box<Details>>,
}

/// The `details` of a `Status`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Details {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u32>,
    /// Where an expired list can go on. It travels in `metadata`, in place of any details.
    #[serde(skip)]
    pub continue_token: Option<String>,
}

/// One cause of a failure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Cause {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field: String,
}

/// A group and a resource (or a kind), shown as `deployments.apps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupResource<'a>(pub &'a str, pub &'a str);

impl Display for GroupResource<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self("", resource) => out.write_str(resource),
            Self(group, resource) => write!(out, "{resource}.{group}"),
        }
    }
}

impl Status {
    /// Any failure.
    pub fn new(code: u16, reason: &str, message: impl Display) -> Self {
        Self {
            code,
            reason: reason.into(),
            message: message.to_string(),
            details: None,
        }
    }

    /// 400.
    pub fn bad_request(message: impl Display) -> Self {
        Self::new(400, "BadRequest", message)
    }

    /// 401.
    pub fn unauthorized() -> Self {
        Self::new(401, "Unauthorized", "Unauthorized")
    }

    /// 403. `name` is empty for a collection, and the resource is empty for a non-resource path.
    pub fn forbidden(resource: GroupResource, name: &str, why: impl Display) -> Self {
        let message = match (resource.1, name) {
            ("", _) => format!("forbidden: {why}"),
            (_, "") => format!("{resource} is forbidden: {why}"),
            _ => format!("{resource} {name:?} is forbidden: {why}"),
        };
        Self::new(403, "Forbidden", message).about(resource, name)
    }

    /// 404 for an object.
    pub fn not_found(resource: GroupResource, name: &str) -> Self {
        Self::new(404, "NotFound", format!("{resource} {name:?} not found")).about(resource, name)
    }

    /// 409 for a create.
    pub fn already_exists(resource: GroupResource, name: &str) -> Self {
        Self::new(
            409,
            "AlreadyExists",
            format!("{resource} {name:?} already exists"),
        )
        .about(resource, name)
    }

    /// 409 for a change.
    pub fn conflict(resource: GroupResource, name: &str, why: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {resource} {name:?}: {why}");
        Self::new(409, "Conflict", message).about(resource, name)
    }

    /// 410.
    pub fn expired(message: impl Display) -> Self {
        Self::new(410, "Expired", message)
    }

    /// 413.
    pub fn too_large(why: impl Display) -> Self {
        Self::new(
            413,
            "RequestEntityTooLarge",
            format!("Request entity too large: {why}"),
        )
    }

    /// 422. `kind` holds the group and the kind.
    pub fn invalid(kind: GroupResource, name: &str, errors: &[FieldError]) -> Self {
        let mut seen = HashSet::new();
        let distinct: Vec<_> = errors
            .iter()
            .map(ToString::to_string)
            .filter(|line| seen.insert(line.clone()))
            .collect();
        let listed = if distinct.len() == 1 {
            distinct.concat()
        } else {
            format!("[{}]", distinct.join(", "))
        };

        let status = Self::new(
            422,
            "Invalid",
            format!("{kind} {name:?} is invalid: {listed}"),
        )
        .about(kind, name);
        errors.iter().fold(status, |status, error| {
            status.with_cause(error.reason(), error.message(), &error.path)
        })
    }

    /// 500.
    pub fn internal(why: impl Display) -> Self {
        Self::new(
            500,
            "InternalError",
            format!("Internal error occurred: {why}"),
        )
        .with_cause("", why, "")
    }

    /// 503.
    pub fn unavailable(message: impl Display) -> Self {
        Self::new(503, "ServiceUnavailable", message)
    }

    /// 504.
    pub fn timeout(why: impl Display) -> Self {
        Self::new(504, "Timeout", format!("Timeout: {why}"))
    }

    /// Names the object in the details.
    pub fn about(mut self, resource: GroupResource, name: &str) -> Self {
        let details = self.details.get_or_insert_default();
        details.group = resource.0.into();
        details.kind = resource.1.into();
        details.name = name.into();
        self
    }

    /// Adds a cause to the details.
    pub fn with_cause(mut self, reason: &str, message: impl Display, field: &str) -> Self {
        let cause = Cause {
            reason: reason.into(),
            message: message.to_string(),
            field: field.into(),
        };
        self.details.get_or_insert_default().causes.push(cause);
        self
    }

    /// Asks the client to try again later.
    pub fn retry_after(mut self, seconds: u32) -> Self {
        self.details.get_or_insert_default().retry_after_seconds = Some(seconds);
        self
    }

    /// The `Status` object.
    pub fn to_value(&self) -> Value {
        let mut value = json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "code": self.code});
        for (key, text) in [("message", &self.message), ("reason", &self.reason)] {
            if !text.is_empty() {
                value[key] = json!(text);
            }
        }
        if let Some(details) = &self.details {
            match &details.continue_token {
                Some(token) => value["metadata"]["continue"] = json!(token),
                None => value["details"] = json!(details),
            }
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Problem;

    #[test]
    fn invalid_lists_each_finding_once_and_every_cause() {
        let name = FieldError::new("metadata.name", Problem::Required, "");
        let replicas = FieldError::new("spec.replicas", Problem::Invalid(json!(-1)), "too low");
        let status = Status::invalid(
            GroupResource("apps", "Deployment"),
            "web",
            &[name.clone(), replicas, name],
        );
        assert_eq!(
            status.message,
            r#"Deployment.apps "web" is invalid: [metadata.name: Required value, spec.replicas: Invalid value: -1: too low]"#
        );
        assert_eq!(
            status.to_value()["details"]["causes"][2]["reason"],
            "FieldValueRequired"
        );
    }
}
