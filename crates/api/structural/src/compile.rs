//! Makes the tree of nodes from a schema's JSON.

use std::sync::{Arc, LazyLock};

use skiff_cel::{Pattern, StringFormat};
use skiff_release::Release;
use skiff_schema::ListType;
use skiff_value::Value;

use crate::changes;
use crate::decoding::conform_default;
use crate::node::{Holds, KINDS, Keyword, Kind, Node, keyword, strings};
use crate::number_format::{NumberFormat, takes_text};
use crate::rule::Rule;

impl Node {
    pub(crate) fn root(schema: &Value, release: Release) -> Arc<Node> {
        Node {
            is_resource: true,
            ..Node::default()
        }
        .read(schema, release)
    }

    pub(crate) fn compile(schema: &Value, release: Release) -> Arc<Node> {
        Node::default().read(schema, release)
    }

    fn read(self, schema: &Value, release: Release) -> Arc<Node> {
        let mut node = self;
        let mut keywords = Vec::new();
        let is_by_type = release.has(changes::FORMATS_BY_TYPE);

        for (name, value) in schema.as_object().into_iter().flatten() {
            match name.as_str() {
                "description" => {}
                "type" => {
                    node.kind = KINDS
                        .iter()
                        .find(|kind| value == kind.1)
                        .map_or(Kind::Unknown, |kind| kind.0)
                }
                "format" if is_by_type && !takes_text(schema) => {}
                "format" => {
                    node.format = value.as_str().and_then(StringFormat::named);
                    node.converts = node.format.is_some_and(|format| value == format.name());
                }
                "nullable" => node.nullable = value == true,
                "properties" => {
                    let properties = value.as_object().into_iter().flatten();
                    let mut compiled =
                        Vec::with_capacity(value.as_object().map_or(0, |all| all.len()));
                    compiled.extend(properties.map(|(name, schema)| {
                        (name.as_str().into(), Node::compile(schema, release))
                    }));
                    node.properties = compiled.into();
                }
                "additionalProperties" if value.is_object() => {
                    node.values = Some(Node::compile(value, release))
                }
                "additionalProperties" => node.allows_others = value.as_bool(),
                "items" if value.is_object() => node.items = Some(Node::compile(value, release)),
                "x-kubernetes-embedded-resource" => node.embedded = value == true,
                // It sorts after `type`, which it overrides.
                "x-kubernetes-int-or-string" if value == true => node.kind = Kind::IntOrString,
                "x-kubernetes-map-type" => node.atomic = value == "atomic",
                "x-kubernetes-preserve-unknown-fields" => node.preserves = value == true,
                name => keywords.extend(Keyword::read(name, value, schema, release)),
            }
        }

        if is_by_type && matches!(node.kind, Kind::Integer | Kind::Number) {
            node.number_format = NumberFormat::in_force(schema);
        }
        node.is_resource |= node.embedded;
        node.keywords = keywords.into();
        node.holds = node.sum_up();

        let mut keywords = std::mem::take(&mut node.keywords);
        if let Some(Keyword::Default(default)) = keywords
            .iter_mut()
            .find(|it| matches!(it, Keyword::Default(_)))
        {
            conform_default(&node, default);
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

        static NUMBERS: LazyLock<[Arc<Node>; 5]> = LazyLock::new(|| {
            NumberFormat::ALL.map(|format| {
                Arc::new(Node {
                    kind: if format.is_integer() {
                        Kind::Integer
                    } else {
                        Kind::Number
                    },
                    number_format: Some(format),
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

        match self.number_format {
            _ if !is_leaf || is_marked => Arc::new(self),
            Some(format) => NUMBERS[format as usize].clone(),
            None => LEAVES[self.kind as usize].clone(),
        }
    }
}

impl Keyword {
    fn read(name: &str, value: &Value, schema: &Value, release: Release) -> Option<Keyword> {
        let schemas = || {
            value.as_array().map(|schemas| {
                schemas
                    .iter()
                    .map(|it| Node::compile(it, release))
                    .collect()
            })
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
            "not" => Keyword::Not(Node::compile(value, release)),
            "x-kubernetes-validations" => Keyword::Rules(
                value
                    .as_array()?
                    .iter()
                    .map(|rule| Rule::read(rule, schema, release))
                    .collect(),
            ),
            _ => return None,
        })
    }
}
