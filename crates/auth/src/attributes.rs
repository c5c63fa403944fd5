//! What a request wants to do, as authorization sees it, and how a refusal words it.

use skiff_meta::{GroupResource, Status};

use crate::user::User;

/// One question for the authorizer.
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
    pub fn object(GroupResource(group, resource): GroupResource<'a>, namespace: &'a str, name: &'a str) -> Self {
        Target::Resource { group, version: "*", resource, subresource: "", namespace, name }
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
        let reason = if reason.is_empty() { String::new() } else { format!(": {reason}") };
        match self.target {
            Target::Path(path) => Status::forbidden(GroupResource("", ""), "", format!("{who} path {path:?}{reason}")),
            Target::Resource { group, resource, subresource, namespace, name, .. } => {
                let what =
                    if subresource.is_empty() { resource.to_owned() } else { format!("{resource}/{subresource}") };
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
