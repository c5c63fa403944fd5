//! What a request wants to do, as authorization sees it, and how a refusal words it.

use skiff_identity::User;
use skiff_meta::{FieldSelector, GroupResource, LabelSelector, Operator, Status};
use skiff_value::{Value, json};

/// What the authorizer is asked about a request.
#[derive(Clone, Copy, Debug)]
pub struct Attributes<'a> {
    /// Who asks.
    pub user: &'a User,
    /// An API verb such as `list`, or the lower-case HTTP method for a path.
    pub verb: &'a str,
    /// What the verb acts on.
    pub target: Target<'a>,
}

/// What a request acts on.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Target<'a> {
    /// Objects of the API. The parts that a request lacks are empty.
    Resource {
        group: &'a str,
        version: &'a str,
        resource: &'a str,
        subresource: &'a str,
        namespace: &'a str,
        name: &'a str,
    },
    /// Any other URL, such as `/healthz`.
    Path(&'a str),
}

impl<'a> Target<'a> {
    /// One object, or a collection if `name` is empty, in whichever version.
    pub fn object(
        GroupResource(group, resource): GroupResource<'a>,
        namespace: &'a str,
        name: &'a str,
    ) -> Self {
        Target::Resource {
            group,
            version: "*",
            resource,
            subresource: "",
            namespace,
            name,
        }
    }

    /// Empty at the cluster scope, and for a path.
    pub(crate) fn namespace(&self) -> &'a str {
        match self {
            Target::Resource { namespace, .. } => namespace,
            Target::Path(_) => "",
        }
    }
}

impl Attributes<'_> {
    /// The 403 for this request. `reason` may be empty.
    pub(crate) fn forbidden(&self, reason: &str) -> Status {
        let who = format!("User {:?} cannot {}", self.user.name, self.verb);
        let reason = if reason.is_empty() {
            String::new()
        } else {
            format!(": {reason}")
        };

        match self.target {
            Target::Path(path) => Status::forbidden(
                GroupResource("", ""),
                "",
                format!("{who} path {path:?}{reason}"),
            ),
            Target::Resource {
                group,
                resource,
                subresource,
                namespace,
                name,
                ..
            } => {
                let what = if subresource.is_empty() {
                    resource.to_owned()
                } else {
                    format!("{resource}/{subresource}")
                };
                let scope = match namespace {
                    "" => "at the cluster scope".to_owned(),
                    _ => format!("in the namespace {namespace:?}"),
                };
                let why = format!("{who} resource {what:?} in API group {group:?} {scope}{reason}");
                Status::forbidden(GroupResource(group, resource), name, why)
            }
        }
    }
}

/// The selectors of a list, a watch or a deletecollection, as query text. One that is malformed counts as none.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Selectors<'a> {
    pub fields: &'a str,
    pub labels: &'a str,
}

impl Selectors<'_> {
    /// Whether only objects with this value are asked for.
    pub(crate) fn requires(&self, field: &str, value: &str) -> bool {
        let terms = FieldSelector::parse(self.fields)
            .unwrap_or_default()
            .requirements;
        terms
            .iter()
            .any(|term| term.equal && term.field == field && term.value == value)
    }

    pub(crate) fn field_requirements(&self) -> Vec<Value> {
        let terms = FieldSelector::parse(self.fields)
            .unwrap_or_default()
            .requirements
            .into_iter();
        terms.map(|term| json!({"key": term.field, "operator": if term.equal { "In" } else { "NotIn" }, "values": [term.value]})).collect()
    }

    pub(crate) fn label_requirements(&self) -> Vec<Value> {
        let terms = LabelSelector::parse(self.labels)
            .unwrap_or_default()
            .requirements
            .into_iter();
        let requirements = terms.filter_map(|term| match term.operator {
            Operator::Equals | Operator::In => {
                Some(json!({"key": term.key, "operator": "In", "values": term.values}))
            }
            Operator::NotEquals | Operator::NotIn => {
                Some(json!({"key": term.key, "operator": "NotIn", "values": term.values}))
            }
            Operator::Exists => Some(json!({"key": term.key, "operator": "Exists"})),
            Operator::DoesNotExist => Some(json!({"key": term.key, "operator": "DoesNotExist"})),
            Operator::GreaterThan | Operator::LessThan => None,
        });
        requirements.collect()
    }
}
