//! The compiled form of a schema: a tree without descriptions, whose plain leaves all schemas share.

use std::sync::Arc;

use skiff_cel::{Pattern, StringFormat};
use skiff_schema::{FieldPath, ListType};
use skiff_value::Value;

use crate::number_format::NumberFormat;
use crate::rule::Rule;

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
pub(crate) const KINDS: [(Kind, &str); 9] = [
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
    pub(crate) number_format: Option<NumberFormat>,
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
    pub(crate) fn children(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.properties
            .iter()
            .map(|property| &property.1)
            .chain(&self.values)
            .chain(&self.items)
    }

    pub(crate) fn property(&self, name: &str) -> Option<&Arc<Node>> {
        // Most names differ in length, which a scan sees without a look at their bytes.
        let index = match &*self.properties {
            few if few.len() <= 24 => few.iter().position(|property| *property.0 == *name)?,
            many => many
                .binary_search_by(|property| (*property.0).cmp(name))
                .ok()?,
        };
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
