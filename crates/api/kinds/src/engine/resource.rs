//! A served resource as data: its names, its storage, its switches and its strategy.

use std::borrow::Cow;

use skiff_merge::Ownable;
use skiff_meta::GroupResource;
use skiff_meta::names::{self, Rule};
use skiff_schema::{Cursor, Scalar, Type};
use skiff_structural::JsonPath;
use skiff_value::Value;

use super::column::Column;
use super::gated::GatedFields;
use super::kind::Kind;
use super::rules::Rules;
use super::strategy::Strategy;
use super::subresource::{Action, Handler, Subresource};

/// Everything that the generic verbs need to know about one resource in one API version.
pub struct Resource {
    /// The kind of its objects.
    pub kind: Kind,
    /// Its name in URLs.
    pub plural: String,
    /// Its name for one object, which kubectl also takes.
    pub singular: String,
    /// The kind of its lists.
    pub list_kind: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// For kubectl.
    pub short_names: Vec<String>,
    /// For kubectl.
    pub categories: Vec<String>,
    /// Where its objects come from.
    pub backing: Backing,
    /// The rules of a write to the resource itself.
    pub rules: Rules,
    /// In no particular order.
    pub subresources: Vec<Subresource>,
    /// For `kubectl get`.
    pub columns: Vec<Column>,
    /// The fields that selectors may name, besides `metadata.name` and `metadata.namespace`.
    pub selectable: Vec<Selectable>,
    /// A resource of the same group, whose object of the same name is deleted with one of these.
    pub deleted_with_it: Option<&'static str>,
    /// A warning for every request.
    pub deprecation: Option<String>,
    /// Whether the release's gates and `--runtime-config` let clients reach it. Its objects are kept either way.
    pub is_served: bool,
    /// `None` for a custom resource.
    pub(super) gated: Option<GatedFields>,
    /// What a name must look like.
    pub(crate) name_rule: Rule,
    /// The fields whose change raises `metadata.generation`; none if the kind has no generation.
    pub(crate) generation: &'static [&'static str],
    properties: Vec<Property>,
}

/// Where a resource's objects come from.
pub enum Backing {
    /// The store, under this collection of keys.
    Stored(String),
    /// The objects of another resource, converted.
    View(View),
    /// Nothing is stored; a create is carried out or answered.
    Action(Action),
    /// The health of the server's dependencies, to get and list.
    Health,
}

/// A second API for the objects of a stored resource.
pub struct View {
    /// The API version of the stored resource, which has the same plural.
    pub of: &'static str,
    /// Takes a canonical object; the caller makes the result so. A round trip loses nothing.
    pub to_stored: fn(Value) -> Value,
    /// The inverse.
    pub from_stored: fn(Value) -> Value,
}

impl View {
    /// For a version that differs from the stored one only in its name.
    pub(crate) fn with_same_fields(of: &'static str) -> Self {
        Self {
            of,
            to_stored: std::convert::identity,
            from_stored: std::convert::identity,
        }
    }
}

/// A way in which a resource departs from the usual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    /// The generation rises even if all that changed is dropped as switched off.
    CountsDroppedFields,
    /// A PUT to a missing object creates it.
    CreateOnUpdate,
    /// A PUT must carry a resource version.
    UpdateNeedsVersion,
    /// A delete answers with the object, not a `Status`.
    ReturnsDeleted,
    /// A delete orphans dependents unless told otherwise.
    OrphansByDefault,
    /// A delete ignores the propagation policy.
    NoPropagation,
    /// There is no `deletecollection`.
    NoDeleteCollection,
    /// Objects go after `--event-ttl`.
    Expires,
    /// Objects hold addresses or ports: see [`Strategy::allocate`].
    Allocates,
    /// Small and seldom written, and read by admission: the cache keeps it parsed once it has been read.
    KeptParsed,
    /// Its bodies hold credentials, and stay out of the audit log.
    Confidential,
    /// A create keeps the status that the client sent.
    KeepsStatusOnCreate,
    /// Finalizers need no domain prefix.
    AnyFinalizerName,
    /// The same, but only through the status subresource.
    AnyFinalizerNameInStatus,
    /// An update checks `name` and `generateName` only as path segments.
    NameUncheckedOnUpdate,
    /// Even a create checks `generateName` only as a path segment.
    GenerateNameUnchecked,
}

/// A field that selectors may name.
pub struct Selectable {
    /// As selectors name it.
    pub name: Cow<'static, str>,
    /// How to get its value.
    pub source: Source,
    /// Whether the cache keeps an index of it.
    pub indexed: bool,
}

/// Where a selectable field's value comes from.
pub enum Source {
    /// This path of the stored object.
    Path(&'static str),
    /// A function of the stored object.
    Computed(fn(Cursor) -> String),
    /// What a definition's path finds in the object, as it is in this version.
    Declared(JsonPath),
}

impl Selectable {
    /// Its value in a stored object. A [`View`] shares the value of the stored resource's field that has the same
    /// path, or that is named by the path.
    pub fn value(&self, object: &Value, ty: &Type) -> String {
        let path = match &self.source {
            Source::Path(path) => *path,
            Source::Declared(path) => {
                return path
                    .first(object)
                    .map(|found| plain_text(&found))
                    .unwrap_or_default();
            }
            Source::Computed(compute) => return compute(Cursor::new(object, ty)),
        };

        match Cursor::new(object, ty).at(path).value() {
            Value::Null => match path.split('.').try_fold(ty, Type::child) {
                Some(Type::Scalar(Scalar::Bool)) => "false".into(),
                Some(Type::Scalar(Scalar::Int32 | Scalar::Int64)) => "0".into(),
                _ => String::new(),
            },
            other => plain_text(other),
        }
    }
}

/// A string without its quotes, nothing for null, and any other value as JSON.
pub(crate) fn plain_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.to_string(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

impl Resource {
    /// The group and plural, as errors name them.
    pub fn qualified(&self) -> GroupResource<'_> {
        GroupResource(&self.kind.group, &self.plural)
    }

    /// Whether the resource departs from the usual in this way.
    pub fn has(&self, wanted: Property) -> bool {
        self.properties.contains(&wanted)
    }

    /// The subresource of this name.
    pub fn subresource(&self, name: &str) -> Option<&Subresource> {
        self.subresources
            .iter()
            .find(|subresource| subresource.name == name)
    }

    /// The verbs that discovery lists.
    pub fn verbs(&self) -> &'static [&'static str] {
        // Kubernetes lists the verbs of a custom resource in this unsorted order.
        match self.backing {
            Backing::Action(_) => &["create"],
            Backing::Health => &["get", "list"],
            _ if self.kind.is_custom() => &[
                "delete",
                "deletecollection",
                "get",
                "list",
                "patch",
                "create",
                "update",
                "watch",
            ],
            _ if self.has(Property::NoDeleteCollection) => &[
                "create", "delete", "get", "list", "patch", "update", "watch",
            ],
            _ => &[
                "create",
                "delete",
                "deletecollection",
                "get",
                "list",
                "patch",
                "update",
                "watch",
            ],
        }
    }
}

/// The builder. A new resource is namespaced, stored under its plural, and named by DNS subdomains.
impl Resource {
    pub(crate) fn new(
        api_version: &str,
        kind: &str,
        plural: &str,
        strategy: impl Strategy + 'static,
    ) -> Self {
        Self::of(Kind::builtin(api_version, kind), plural, strategy)
    }

    pub(crate) fn of(kind: Kind, plural: &str, strategy: impl Strategy + 'static) -> Self {
        Self {
            singular: kind.name.to_lowercase(),
            list_kind: format!("{}List", kind.name),
            kind,
            plural: plural.into(),
            namespaced: true,
            short_names: Vec::new(),
            categories: Vec::new(),
            backing: Backing::Stored(format!("{plural}/")),
            rules: Rules::new(strategy, Ownable::All),
            subresources: Vec::new(),
            columns: vec![Column::name(), Column::created_at()],
            selectable: Vec::new(),
            deleted_with_it: None,
            deprecation: None,
            is_served: true,
            gated: None,
            name_rule: names::dns_subdomain,
            generation: &[],
            properties: Vec::new(),
        }
    }

    pub(crate) fn cluster_scoped(self) -> Self {
        Self {
            namespaced: false,
            ..self
        }
    }

    pub(crate) fn short_names(self, names: &[&str]) -> Self {
        Self {
            short_names: names.iter().map(|name| (*name).into()).collect(),
            ..self
        }
    }

    pub(crate) fn categories(self, names: &[&str]) -> Self {
        Self {
            categories: names.iter().map(|name| (*name).into()).collect(),
            ..self
        }
    }

    /// Where Kubernetes keeps it in etcd, if not under its plural.
    pub(crate) fn stored_under(self, prefix: &str) -> Self {
        self.backed_by(Backing::Stored(format!("{prefix}/")))
    }

    pub(crate) fn backed_by(self, backing: Backing) -> Self {
        Self { backing, ..self }
    }

    pub(crate) fn named_by(self, name_rule: Rule) -> Self {
        Self { name_rule, ..self }
    }

    pub(crate) fn generation(self, generation: &'static [&'static str]) -> Self {
        Self { generation, ..self }
    }

    pub(crate) fn properties(mut self, properties: &[Property]) -> Self {
        self.properties.extend_from_slice(properties);
        self
    }

    /// For properties that only some releases give it.
    pub(crate) fn properties_if(self, applies: bool, properties: &[Property]) -> Self {
        self.properties(if applies { properties } else { &[] })
    }

    pub(crate) fn deleted_with_it(self, deleted_with_it: Option<&'static str>) -> Self {
        Self {
            deleted_with_it,
            ..self
        }
    }

    /// For a resource that needs a gate.
    pub(crate) fn served_if(self, is_served: bool) -> Self {
        Self { is_served, ..self }
    }

    pub(crate) fn deprecated(self, warning: &'static str) -> Self {
        Self {
            deprecation: Some(warning.into()),
            ..self
        }
    }

    pub(crate) fn columns(self, columns: impl IntoIterator<Item = Column>) -> Self {
        Self {
            columns: columns.into_iter().collect(),
            ..self
        }
    }

    /// Fields that selectors name by their path.
    pub(crate) fn selectable(self, paths: &[&'static str]) -> Self {
        paths.iter().fold(self, |resource, path| {
            resource.selectable_as(path, Source::Path(path))
        })
    }

    pub(crate) fn selectable_as(mut self, name: &'static str, source: Source) -> Self {
        self.selectable.push(Selectable {
            name: name.into(),
            source,
            indexed: false,
        });
        self
    }

    /// A selectable field with an index.
    pub(crate) fn indexed(mut self, path: &'static str) -> Self {
        self.selectable.push(Selectable {
            name: path.into(),
            source: Source::Path(path),
            indexed: true,
        });
        self
    }

    /// Splits writes: the resource itself leaves `status` alone, and its `status` subresource leaves `kept` alone.
    pub(crate) fn status(
        mut self,
        strategy: impl Strategy + 'static,
        kept: &'static [&'static str],
    ) -> Self {
        self.rules.ownable = Ownable::Except(&["status"]);
        self.with(Subresource::new(
            "status",
            Handler::Update(Rules::new(strategy, Ownable::Except(kept))),
        ))
    }

    pub(crate) fn with(mut self, subresource: Subresource) -> Self {
        self.subresources.push(subresource);
        self
    }
}
