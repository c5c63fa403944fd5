//! The type that an OpenAPI v3 document gives a kind, against which a policy's expressions are checked.

use std::collections::BTreeMap;
use std::sync::Arc;

use skiff_value::Value as Json;

use crate::schema::{Reading, Schema};

/// One node of a published schema, with its references resolved.
#[derive(Clone)]
pub struct PublishedSchema(Shape);

#[derive(Clone)]
enum Shape {
    Leaf(Reading<'static>),
    List(Arc<PublishedSchema>),
    Map(Arc<PublishedSchema>),
    Object(Arc<BTreeMap<String, PublishedSchema>>),
}

impl PublishedSchema {
    /// Finds a kind in the document of its group and version.
    pub fn of_kind(document: &Json, group: &str, version: &str, kind: &str) -> Option<Self> {
        let schemas = &document["components"]["schemas"];
        let is_it = |named: &Json| {
            named["group"] == *group && named["version"] == *version && named["kind"] == *kind
        };
        let declares_it = |schema: &Json| {
            schema["x-kubernetes-group-version-kind"]
                .as_array()
                .is_some_and(|all| all.iter().any(is_it))
        };

        let (name, _) = schemas
            .as_object()?
            .iter()
            .find(|(_, schema)| declares_it(schema))?;
        Some(
            Resolver {
                schemas,
                known: BTreeMap::new(),
                depth: 0,
            }
            .named(name),
        )
    }

    pub(crate) fn object(properties: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self(Shape::Object(Arc::new(properties.into_iter().collect())))
    }
}

impl Schema for PublishedSchema {
    fn reading(&self) -> Reading<'_> {
        match &self.0 {
            Shape::Leaf(reading) => *reading,
            Shape::List(item) => Reading::List(&**item, None),
            Shape::Map(value) => Reading::Map(&**value),
            Shape::Object(_) => Reading::Object,
        }
    }

    fn property(&self, name: &str) -> Option<&dyn Schema> {
        let Shape::Object(properties) = &self.0 else {
            return None;
        };
        Some(properties.get(name)?)
    }

    /// Policies are not estimated.
    fn max_size(&self) -> u64 {
        0
    }
}

/// An extension server writes its own document, which could chain references without end.
const MAX_DEPTH: usize = 128;

struct Resolver<'a> {
    schemas: &'a Json,
    known: BTreeMap<&'a str, PublishedSchema>,
    depth: usize,
}

impl<'a> Resolver<'a> {
    fn named(&mut self, name: &'a str) -> PublishedSchema {
        if let Some(known) = self.known.get(name) {
            return known.clone();
        }

        // Where a type contains itself, it is an object without fields.
        self.known.insert(name, PublishedSchema::object([]));
        let resolved = self.resolve(&self.schemas[name]);
        self.known.insert(name, resolved.clone());
        resolved
    }

    fn resolve(&mut self, schema: &'a Json) -> PublishedSchema {
        let reference = schema["$ref"]
            .as_str()
            .or(schema["allOf"][0]["$ref"].as_str());
        self.depth += 1;
        let resolved = match reference {
            _ if self.depth > MAX_DEPTH => PublishedSchema(Shape::Leaf(Reading::Untyped)),
            Some(reference) => self.named(reference.trim_start_matches("#/components/schemas/")),
            None => self.inline(schema),
        };
        self.depth -= 1;
        resolved
    }

    fn inline(&mut self, schema: &'a Json) -> PublishedSchema {
        let text = |keyword: &str| schema[keyword].as_str().unwrap_or_default();
        let others = &schema["additionalProperties"];

        PublishedSchema(match (text("type"), text("format")) {
            _ if schema["x-kubernetes-int-or-string"] == true => Shape::Leaf(Reading::IntOrString),
            (_, "int-or-string") => Shape::Leaf(Reading::IntOrString),
            ("array", _) => Shape::List(Arc::new(self.resolve(&schema["items"]))),
            ("object", _) if others.is_object() => Shape::Map(Arc::new(self.resolve(others))),
            ("object", _) => {
                let properties = schema["properties"].as_object().into_iter().flatten();
                return PublishedSchema::object(
                    properties.map(|(name, it)| (name.to_string(), self.resolve(it))),
                );
            }
            ("string", "byte") => Shape::Leaf(Reading::Bytes),
            ("string", "duration") => Shape::Leaf(Reading::Duration),
            ("string", "date" | "date-time") => Shape::Leaf(Reading::DateTime),
            ("string", _) => Shape::Leaf(Reading::String),
            ("boolean", _) => Shape::Leaf(Reading::Bool),
            ("integer", _) => Shape::Leaf(Reading::Int),
            ("number", _) => Shape::Leaf(Reading::Double),
            _ => Shape::Leaf(Reading::Untyped),
        })
    }
}
