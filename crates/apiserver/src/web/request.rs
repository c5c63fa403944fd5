//! A request without its body, parsed once for all stages.

use http::request::Parts;
use http::{HeaderName, HeaderValue};
use skiff_auth::{Attributes, Selectors, Target, User};

use super::query::Query;
use super::{RequestInfo, Verb};

pub(crate) const AUDIT_ID: HeaderName = HeaderName::from_static("audit-id");

pub(crate) struct Request<'a> {
    pub(crate) parts: &'a Parts,
    /// Percent-decoded.
    pub(crate) path: &'a str,
    pub(crate) query: Query<'a>,
    pub(crate) audit_id: HeaderValue,
    /// `None` for a non-resource URL.
    pub(crate) info: Option<RequestInfo<'a>>,
    /// The one name that a list or a watch selects.
    selected_name: Option<String>,
    /// The lower-case method, for a non-resource URL.
    non_resource_verb: String,
}

impl<'a> Request<'a> {
    pub(crate) fn new(parts: &'a Parts, path: &'a str) -> Self {
        let query = Query::parse(parts.uri.query().unwrap_or_default());
        let info = RequestInfo::parse(&parts.method, path, query.flag("watch") == Some(true));
        let selected_name = info.as_ref().and_then(|info| info.selected_name(&query));
        let non_resource_verb = match info {
            Some(_) => String::new(),
            None => parts.method.as_str().to_ascii_lowercase(),
        };
        let audit_id = parts
            .headers
            .get(AUDIT_ID)
            .cloned()
            .unwrap_or_else(new_audit_id);

        Self {
            parts,
            path,
            query,
            audit_id,
            info,
            selected_name,
            non_resource_verb,
        }
    }

    /// Empty if it is missing or not text.
    pub(crate) fn header(&self, name: HeaderName) -> &str {
        self.parts
            .headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }

    /// The name in the URL, or the one that the field selector asks for. Empty if there is neither.
    pub(crate) fn object_name(&self) -> &str {
        let in_url = self.info.as_ref().map_or("", |info| info.name);
        self.selected_name.as_deref().unwrap_or(in_url)
    }

    /// What `user` asks for, as flow control, authorization and the audit policy see it.
    pub(crate) fn attributes<'r>(&'r self, user: &'r User) -> Attributes<'r> {
        let Some(info) = &self.info else {
            return Attributes {
                user,
                verb: &self.non_resource_verb,
                target: Target::Path(self.path),
            };
        };

        let subresource = if info.is_for_keys_only(&self.query) {
            "keys"
        } else {
            info.subresource
        };

        let target = Target::Resource {
            group: info.group,
            version: info.version,
            resource: info.resource,
            subresource,
            namespace: info.namespace,
            name: self.object_name(),
        };

        Attributes {
            user,
            verb: info.verb.as_str(),
            target,
        }
    }

    /// The selectors that narrow what is authorized. Most verbs ignore them, so they must not count for those.
    pub(crate) fn selectors(&self) -> Selectors<'_> {
        match self.info.as_ref().map(|info| info.verb) {
            Some(Verb::List | Verb::Watch | Verb::DeleteCollection) => Selectors {
                fields: self.query.text("fieldSelector"),
                labels: self.query.text("labelSelector"),
            },
            _ => Selectors::default(),
        }
    }
}

fn new_audit_id() -> HeaderValue {
    let mut buffer = uuid::Uuid::encode_buffer();
    let id = uuid::Uuid::new_v4().hyphenated().encode_lower(&mut buffer);
    HeaderValue::from_str(id).unwrap_or(HeaderValue::from_static(""))
}
