//! The options that list, watch and deletecollection share, and the filter that their selectors make.

use std::sync::Arc;

use skiff_meta::{FieldError, FieldSelector, LabelSelector, Problem, Status};
use skiff_store::{Revision, Scope, Unreadable, Within};

use super::RequestScope;
use super::options::invalid_options;
use crate::registry::ServedResource;
use crate::storage::{Entry, field_term, label_term};
use crate::web::Request;

/// Each is tried on every object of a list, and on every write that a watch may want.
const MAX_REQUIREMENTS: usize = 500;
const MAX_VALUES: usize = 5000;

pub(super) struct Selection {
    served: Arc<ServedResource>,
    labels: LabelSelector,
    fields: Vec<(Subject, bool, String)>,
    /// A custom object's fields depend on its version and its defaults, so they are known only once it is presented.
    late_fields: Vec<(usize, bool, String)>,
    /// Narrows the search; the filter still decides.
    pub(super) scope: Scope,
}

enum Subject {
    Name,
    Namespace,
    /// A stored selectable field, by number.
    Field(usize),
}

impl Selection {
    pub(super) fn read(
        scope: &RequestScope,
        request: &Request,
        served: &Arc<ServedResource>,
    ) -> Result<Self, Status> {
        let labels = LabelSelector::parse(request.query.text("labelSelector"))
            .map_err(Status::bad_request)?;
        let fields = FieldSelector::parse(request.query.text("fieldSelector"))
            .map_err(Status::bad_request)?;
        check_size(&labels, &fields)?;

        let mut selection = Self {
            served: served.clone(),
            scope: Scope {
                collection: served.collection().into(),
                within: key_range(scope, &fields),
                terms: labels
                    .exact_pairs()
                    .map(|(key, value)| label_term(key, value))
                    .collect(),
            },
            labels,
            fields: Vec::new(),
            late_fields: Vec::new(),
        };

        for requirement in &fields.requirements {
            selection.require_field(&requirement.field, requirement.equal, &requirement.value)?;
        }
        Ok(selection)
    }

    fn require_field(&mut self, name: &str, equal: bool, value: &str) -> Result<(), Status> {
        let served = &self.served;
        let is_custom = served.kind.is_custom();
        // A kind that lists its own fields has a namespace among them only if it lives in one.
        let has_default_fields = served.selectable.is_empty() && !is_custom;

        let subject = match (name, served.selectable_number(name)) {
            ("metadata.name", _) => Subject::Name,
            ("metadata.namespace", _) if served.namespaced || has_default_fields => {
                Subject::Namespace
            }
            (_, Some(number)) if is_custom => {
                self.late_fields.push((number, equal, value.to_owned()));
                return Ok(());
            }
            (_, Some(number)) => {
                let field = &served.stored.selectable[number];
                if field.indexed && equal {
                    self.scope.terms.push(field_term(&field.name, value));
                }
                Subject::Field(number)
            }
            (_, None) if has_default_fields => {
                let known = r#"only "metadata.name", "metadata.namespace""#;
                return Err(Status::bad_request(format!(
                    "{name:?} is not a known field selector: {known}"
                )));
            }
            (_, None) => {
                return Err(Status::bad_request(format!(
                    "field label not supported: {name}"
                )));
            }
        };

        self.fields.push((subject, equal, value.to_owned()));
        Ok(())
    }

    pub(super) fn selects_all(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty() && !self.is_late()
    }

    /// With a selector, the user may be allowed to see only some of the names.
    pub(super) fn describe(&self, value: &Unreadable) -> String {
        if self.selects_all() || matches!(self.scope.within, Within::Key(_)) {
            return value.to_string();
        }
        format!(
            "a stored value of {} cannot be read; the server's log names it",
            self.served.qualified()
        )
    }

    /// Whether [`Self::matches_presented`] has a say too.
    pub(super) fn is_late(&self) -> bool {
        !self.late_fields.is_empty()
    }

    pub(super) fn matches_presented(&self, entry: &Entry) -> bool {
        self.late_fields
            .iter()
            .all(|(number, equal, wanted)| (entry.object.field(*number) == wanted) == *equal)
    }

    pub(super) fn matches(&self, entry: &Entry) -> bool {
        self.labels.matches(|key| entry.object.label(key))
            && self.fields.iter().all(|(subject, equal, wanted)| {
                let value = match subject {
                    Subject::Name => self.served.split_key(&entry.key).1,
                    Subject::Namespace => self.served.split_key(&entry.key).0,
                    Subject::Field(number) => entry.object.field(*number),
                };
                (value == wanted) == *equal
            })
    }
}

fn check_size(labels: &LabelSelector, fields: &FieldSelector) -> Result<(), Status> {
    let requirements = labels.requirements.len() + fields.requirements.len();
    let values = labels
        .requirements
        .iter()
        .map(|requirement| requirement.values.len())
        .sum();

    for (what, count, limit) in [
        ("requirements", requirements, MAX_REQUIREMENTS),
        ("values", values, MAX_VALUES),
    ] {
        if count > limit {
            return Err(Status::bad_request(format!(
                "the selectors have {count} {what}, and the limit is {limit}"
            )));
        }
    }
    Ok(())
}

/// The keys to which the URL and the field selector narrow the search.
fn key_range(scope: &RequestScope, fields: &FieldSelector) -> Within {
    let served = scope.served;
    let given = |text| Some(text).filter(|text: &&str| !text.is_empty());
    let namespace = given(scope.namespace)
        .or(fields.exact("metadata.namespace"))
        .filter(|_| served.namespaced);
    let name = given(scope.name).or(fields.exact("metadata.name"));

    match (namespace, name) {
        (_, Some(name)) if namespace.is_some() == served.namespaced => {
            Within::Key(served.key(namespace.unwrap_or_default(), name))
        }
        (Some(namespace), _) => Within::Prefix(served.key(namespace, "")),
        _ => Within::All,
    }
}

/// `None` if it is not given.
pub(super) fn resource_version(request: &Request) -> Result<Option<Revision>, Status> {
    match request.query.text("resourceVersion") {
        "" => Ok(None),
        text => text
            .parse()
            .map(Some)
            .map_err(|_| Status::bad_request(format!("invalid resource version: {text:?}"))),
    }
}

/// Refuses options that contradict each other. Each rule is a condition under which `resourceVersionMatch` is forbidden.
pub(super) fn check_match(
    request: &Request,
    supported: &[&str],
    forbidden: &[(bool, &str)],
) -> Result<(), Status> {
    const FIELD: &str = "resourceVersionMatch";
    let given = request.query.text(FIELD);
    let paged = (
        !given.is_empty() && !request.query.text("continue").is_empty(),
        "resourceVersionMatch is forbidden when continue is provided",
    );
    let broken = forbidden.iter().chain([&paged]).filter(|rule| rule.0);
    let mut errors: Vec<_> = broken
        .map(|rule| FieldError::new(FIELD, Problem::Forbidden, rule.1))
        .collect();

    if !given.is_empty() && !supported.contains(&given) {
        errors.push(FieldError::new(
            FIELD,
            Problem::NotSupported(given.into()),
            format!("supported values: {supported:?}"),
        ));
    }

    if errors.is_empty() {
        Ok(())
    } else {
        Err(invalid_options("ListOptions", &errors))
    }
}
