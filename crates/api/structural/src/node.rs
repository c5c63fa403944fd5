//! The compiled form of a schema: a tree without descriptions, whose plain leaves all schemas share.

use std::sync::{Arc, LazyLock};

use skiff_cel::{Pattern, StringFormat};
use skiff_schema::{FieldPath, ListType};
use skiff_value::Value;

use crate::rules::Rule;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Kind {
    #[default]
    Any,
    Array,
    Boolean,
    Integer,
    IntOrString,
    Number,
    Object,
    String,
    /// A misspelt type, which no value has.
    Unknown,
}

/// In the order of the variants.
const KINDS: [(Kind, &str); 9] = [
    (Kind::Any, ""),
    (Kind::Array, "array"),
    (Kind::Boolean, "boolean"),
    (Kind::Integer, "integer"),
    (Kind::IntOrString, "integer,string"),
    (Kind::Number, "number"),
    (Kind::Object, "object"),
    (Kind::String, "string"),
    (Kind::Unknown, "unknown"),
];

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        KINDS[self as usize].1
    }
}

#[derive(Default)]
pub(crate) struct Node {
    pub(crate) kind: Kind,
    pub(crate) format: Option<StringFormat>,
    /// Rules convert a string only if its format has the usual spelling.
    pub(crate) converts: bool,
    pub(crate) nullable: bool,
    pub(crate) preserves: bool,
    pub(crate) embedded: bool,
    /// Embedded, or the root.
    pub(crate) is_resource: bool,
    pub(crate) atomic: bool,
    /// `additionalProperties`, where it is a boolean.
    pub(crate) allows_others: Option<bool>,
    pub(crate) holds: Holds,
    /// By name.
    pub(crate) properties: Box<[(Box<str>, Arc<Node>)]>,
    /// `additionalProperties`, where it is a schema.
    pub(crate) values: Option<Arc<Node>>,
    pub(crate) items: Option<Arc<Node>>,
    /// What few nodes have. Empty for most.
    pub(crate) keywords: Box<[Keyword]>,
}

/// What a node or any below it has, so that a walk can skip the rest.
#[derive(Clone, Copy, Default)]
pub(crate) struct Holds {
    pub(crate) defaults: bool,
    pub(crate) resources: bool,
    pub(crate) rules: bool,
    /// Rules below a node without a type are checked, but never run.
    pub(crate) live_rules: bool,
    pub(crate) unique_items: bool,
}

pub(crate) enum Keyword {
    Default(Value),
    List(ListType),
    Required(Box<[Box<str>]>),
    Enum(Box<[Value]>),
    Pattern(Box<Pattern>),
    MinLength(i64),
    MaxLength(i64),
    MinItems(i64),
    MaxItems(i64),
    MinProperties(i64),
    MaxProperties(i64),
    Minimum { bound: f64, exclusive: bool },
    Maximum { bound: f64, exclusive: bool },
    MultipleOf(f64),
    AllOf(Box<[Arc<Node>]>),
    AnyOf(Box<[Arc<Node>]>),
    OneOf(Box<[Arc<Node>]>),
    Not(Arc<Node>),
    Rules(Box<[Rule]>),
}

/// The payload of a node's keyword.
macro_rules! keyword {
    ($node:expr, $variant:ident) => {
        $node.keywords.iter().find_map(|it| {
            if let $crate::node::Keyword::$variant(it) = it {
                Some(it)
            } else {
                None
            }
        })
    };
}
pub(crate) use keyword;

impl Node {
    pub(crate) fn root(schema: &Value) -> Arc<Node> {
        Node {
            is_resource: true,
            ..Node::default()
        }
        .read(schema)
    }

    pub(crate) fn compile(schema: &Value) -> Arc<Node> {
        Node::default().read(schema)
    }

    fn read(self, schema: &Value) -> Arc<Node> {
        let mut node = self;
        let mut keywords = Vec::new();

        for (name, value) in schema.as_object().into_iter().flatten() {
            match name.as_str() {
                "description" => {}
                "type" => {
                    node.kind = KINDS
                        .iter()
                        .find(|kind| value == kind.1)
                        .map_or(Kind::Unknown, |kind| kind.0)
                }
                "format" => {
                    node.format = value.as_str().and_then(StringFormat::named);
                    node.converts = node.format.is_some_and(|format| value == format.name());
                }
                "nullable" => node.nullable = value == true,
                "properties" => {
                    let properties = value.as_object().into_iter().flatten();
                    let mut compiled =
                        Vec::with_capacity(value.as_object().map_or(0, |all| all.len()));
                    compiled.extend(
                        properties
                            .map(|(name, schema)| (name.as_str().into(), Node::compile(schema))),
                    );
                    node.properties = compiled.into();
                }
                "additionalProperties" if value.is_object() => {
                    node.values = Some(Node::compile(value))
                }
                "additionalProperties" => node.allows_others = value.as_bool(),
                "items" if value.is_object() => node.items = Some(Node::compile(value)),
                "x-kubernetes-embedded-resource" => node.embedded = value == true,
                // It sorts after `type`, which it overrides.
                "x-kubernetes-int-or-string" if value == true => node.kind = Kind::IntOrString,
                "x-kubernetes-map-type" => node.atomic = value == "atomic",
                "x-kubernetes-preserve-unknown-fields" => node.preserves = value == true,
                name => keywords.extend(Keyword::read(name, value, schema)),
            }
        }

        node.is_resource |= node.embedded;
        node.keywords = keywords.into();
        node.holds = node.sum_up();

        let mut keywords = std::mem::take(&mut node.keywords);
        if let Some(Keyword::Default(default)) = keywords
            .iter_mut()
            .find(|it| matches!(it, Keyword::Default(_)))
        {
            crate::decoding::conform_default(&node, default);
        }
        Node { keywords, ..node }.shared()
    }

    fn sum_up(&self) -> Holds {
        let own = Holds {
            defaults: self.default_value().is_some(),
            resources: self.embedded,
            rules: keyword!(self, Rules).is_some(),
            live_rules: keyword!(self, Rules).is_some(),
            unique_items: keyword!(self, List).is_some(),
        };
        self.children().fold(own, |sum, child| Holds {
            defaults: sum.defaults || child.holds.defaults,
            resources: sum.resources || child.holds.resources,
            rules: sum.rules || child.holds.rules,
            live_rules: sum.live_rules || child.holds.live_rules && child.is_typed(),
            unique_items: sum.unique_items || child.holds.unique_items,
        })
    }

    fn shared(self) -> Arc<Node> {
        static LEAVES: LazyLock<[Arc<Node>; 9]> = LazyLock::new(|| {
            KINDS.map(|(kind, _)| {
                Arc::new(Node {
                    kind,
                    ..Node::default()
                })
            })
        });

        let is_marked = self.nullable
            || self.preserves
            || self.is_resource
            || self.atomic
            || self.format.is_some();
        let is_leaf = self.allows_others.is_none()
            && self.keywords.is_empty()
            && self.children().next().is_none();
        if is_leaf && !is_marked {
            LEAVES[self.kind as usize].clone()
        } else {
            Arc::new(self)
        }
    }

    fn children(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.properties
            .iter()
            .map(|property| &property.1)
            .chain(&self.values)
            .chain(&self.items)
    }

    pub(crate) fn property(&self, name: &str) -> Option<&Arc<Node>> {
        let index = self
            .properties
            .binary_search_by(|property| (*property.0).cmp(name))
            .ok()?;
        Some(&self.properties[index].1)
    }

    /// The schema of an object's entry.
    pub(crate) fn entry(&self, name: &str) -> Option<&Node> {
        self.property(name)
            .or(self.values.as_ref())
            .map(Arc::as_ref)
    }

    /// The path to an object's entry: `a.b` for a property, `a[b]` for a map's key.
    pub(crate) fn step<'a>(&self, at: &'a FieldPath, name: &'a str) -> FieldPath<'a> {
        if self.values.is_some() {
            FieldPath::Entry(at, name)
        } else {
            FieldPath::Key(at, name)
        }
    }

    /// Visits the entries or items that have a schema.
    pub(crate) fn each_part(
        &self,
        value: &Value,
        at: &FieldPath,
        mut visit: impl FnMut(&Node, &Value, &FieldPath),
    ) {
        for (name, value) in value.as_object().into_iter().flatten() {
            self.entry(name)
                .into_iter()
                .for_each(|entry| visit(entry, value, &self.step(at, name)));
        }
        if let Some((node, items)) = self.items.as_ref().zip(value.as_array()) {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| visit(node, item, &FieldPath::Index(at, index)));
        }
    }

    pub(crate) fn default_value(&self) -> Option<&Value> {
        keyword!(self, Default)
    }

    /// The keys of a list of type `map`.
    pub(crate) fn list_keys(&self) -> Option<&[String]> {
        if let ListType::Map(keys) = keyword!(self, List)? {
            Some(keys)
        } else {
            None
        }
    }
}

impl Keyword {
    fn read(name: &str, value: &Value, schema: &Value) -> Option<Keyword> {
        let schemas = || {
            value
                .as_array()
                .map(|schemas| schemas.iter().map(Node::compile).collect())
        };
        let is_set = |flag: &str| schema[flag] == true;
        Some(match name {
            "default" if !value.is_null() => Keyword::Default(value.clone()),
            "x-kubernetes-list-type" if value == "set" => Keyword::List(ListType::Set),
            "x-kubernetes-list-type" if value == "map" => Keyword::List(ListType::Map(
                strings(&schema["x-kubernetes-list-map-keys"])
                    .map(Into::into)
                    .collect(),
            )),
            "required" => Keyword::Required(strings(value).map(Into::into).collect()),
            "enum" => Keyword::Enum(value.as_array()?.as_slice().into()),
            "pattern" => Keyword::Pattern(Box::new(Pattern::new(value.as_str()?))),
            "minLength" => Keyword::MinLength(value.as_i64()?),
            "maxLength" => Keyword::MaxLength(value.as_i64()?),
            "minItems" => Keyword::MinItems(value.as_i64()?),
            "maxItems" => Keyword::MaxItems(value.as_i64()?),
            "minProperties" => Keyword::MinProperties(value.as_i64()?),
            "maxProperties" => Keyword::MaxProperties(value.as_i64()?),
            "minimum" => Keyword::Minimum {
                bound: value.as_f64()?,
                exclusive: is_set("exclusiveMinimum"),
            },
            "maximum" => Keyword::Maximum {
                bound: value.as_f64()?,
                exclusive: is_set("exclusiveMaximum"),
            },
            "multipleOf" => Keyword::MultipleOf(value.as_f64()?),
            "allOf" => Keyword::AllOf(schemas()?),
            "anyOf" => Keyword::AnyOf(schemas()?),
            "oneOf" => Keyword::OneOf(schemas()?),
            "not" => Keyword::Not(Node::compile(value)),
            "x-kubernetes-validations" => Keyword::Rules(
                value
                    .as_array()?
                    .iter()
                    .map(|rule| Rule::read(rule, schema))
                    .collect(),
            ),
            _ => return None,
        })
    }
}

pub(crate) fn strings(list: &Value) -> impl Iterator<Item = &str> + Clone {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

/// Whether it is one of the fields that every resource has, declared or not.
pub(crate) fn is_resource_field(name: &str) -> bool {
    matches!(name, "apiVersion" | "kind" | "metadata")
}
