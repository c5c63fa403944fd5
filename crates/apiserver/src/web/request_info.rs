//! What a URL asks for. Authorization and dispatch read the same result, so they cannot disagree.

use http::Method;
use skiff_meta::{FieldSelector, names};

use super::query::Query;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
    Other,
}

impl Verb {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Verb::Get => "get",
            Verb::List => "list",
            Verb::Watch => "watch",
            Verb::Create => "create",
            Verb::Update => "update",
            Verb::Patch => "patch",
            Verb::Delete => "delete",
            Verb::DeleteCollection => "deletecollection",
            Verb::Other => "",
        }
    }
}

/// A request for a resource, which may or may not be served. Absent parts are empty.
#[derive(Debug, PartialEq)]
pub(crate) struct RequestInfo<'a> {
    pub(crate) verb: Verb,
    pub(crate) group: &'a str,
    pub(crate) version: &'a str,
    /// For a Namespace object, its own name.
    pub(crate) namespace: &'a str,
    /// Whether the resource stands below `/namespaces/NAME/`.
    pub(crate) in_namespace: bool,
    pub(crate) resource: &'a str,
    pub(crate) name: &'a str,
    pub(crate) subresource: &'a str,
    /// Whether the path goes on below the subresource.
    pub(crate) has_tail: bool,
}

impl<'a> RequestInfo<'a> {
    /// `None` for a path that names no resource, such as `/healthz` or `/apis/apps/v1`.
    pub(crate) fn parse(method: &Method, path: &'a str, watch: bool) -> Option<Self> {
        let segments: Vec<_> = path.trim_matches('/').splitn(10, '/').collect();
        let (group, version, rest) = match &segments[..] {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] if !group.is_empty() => (*group, *version, rest),
            _ => return None,
        };

        let (watch_path, rest) = match rest {
            ["watch", rest @ ..] if !rest.is_empty() => (true, rest),
            _ => (false, rest),
        };
        let (namespace, in_namespace, rest) = match rest {
            ["namespaces", name] | ["namespaces", name, "status" | "finalize", ..] => {
                (*name, false, rest)
            }
            ["namespaces", name, rest @ ..] => (*name, true, rest),
            _ => ("", false, rest),
        };

        let part = |index: usize| rest.get(index).copied().unwrap_or_default();
        let verb = match (method, part(1).is_empty()) {
            (&Method::GET, _) if watch_path => Verb::Watch,
            _ if watch_path => Verb::Other,
            (&Method::GET | &Method::HEAD, true) if watch => Verb::Watch,
            (&Method::GET | &Method::HEAD, true) => Verb::List,
            (&Method::GET | &Method::HEAD, false) => Verb::Get,
            (&Method::POST, _) => Verb::Create,
            (&Method::PUT, _) => Verb::Update,
            (&Method::PATCH, _) => Verb::Patch,
            (&Method::DELETE, true) => Verb::DeleteCollection,
            (&Method::DELETE, false) => Verb::Delete,
            _ => Verb::Other,
        };

        let resource = *rest.first()?;
        let name = part(1);
        let subresource = part(2);
        let has_tail = rest.len() > 3;
        Some(Self {
            verb,
            group,
            version,
            namespace,
            in_namespace,
            resource,
            name,
            subresource,
            has_tail,
        })
    }

    /// Whether it reads Secrets without their values, which takes only the right to `secrets/keys`.
    pub(crate) fn is_for_keys_only(&self, query: &Query) -> bool {
        (self.group, self.resource, self.subresource) == ("", "secrets", "")
            && matches!(self.verb, Verb::Get | Verb::List | Verb::Watch)
            && query.flag("keysOnly") == Some(true)
    }

    /// The one name that a list or watch selects. Rules with `resourceNames` apply to it.
    pub(crate) fn selected_name(&self, query: &Query) -> Option<String> {
        let selector = FieldSelector::parse(query.text("fieldSelector")).ok()?;
        let name = selector
            .exact("metadata.name")
            .filter(|name| names::path_segment(name).is_empty())?;
        (matches!(self.verb, Verb::List | Verb::Watch) && self.name.is_empty())
            .then(|| name.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_name_a_verb_and_a_target() {
        let cases = [
            ("GET /api/v1/pods", Some("list||||pods||")),
            (
                "GET /api/v1/namespaces/a/pods/b/log",
                Some("get||a|in|pods|b|log"),
            ),
            (
                "PUT /api/v1/namespaces/a/finalize",
                Some("update||a||namespaces|a|finalize"),
            ),
            (
                "GET /apis/apps/v1/watch/namespaces/a/deployments/b",
                Some("watch|apps|a|in|deployments|b|"),
            ),
            (
                "DELETE /apis/apps/v1/namespaces/a/deployments/",
                Some("deletecollection|apps|a|in|deployments||"),
            ),
            ("DELETE /api/v1/watch/pods", Some("||||pods||")),
            ("GET /apis/apps/v1", None),
            ("GET /healthz", None),
        ];

        for (request, want) in cases {
            let (method, path) = request.split_once(' ').unwrap();
            let got = RequestInfo::parse(&method.parse().unwrap(), path, false).map(|info| {
                let scope = if info.in_namespace { "in" } else { "" };
                [
                    info.verb.as_str(),
                    info.group,
                    info.namespace,
                    scope,
                    info.resource,
                    info.name,
                    info.subresource,
                ]
                .join("|")
            });
            assert_eq!(got.as_deref(), want, "{request}");
        }
    }
}
