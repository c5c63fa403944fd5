//! A schema as CEL sees it: types, and the sizes that bound a rule's cost.

use std::sync::{Arc, LazyLock};

use skiff_cel::{Reading, Schema};
use skiff_release::Release;
use skiff_schema::ListType;
use skiff_value::json;

use crate::node::{Kind, Node, is_resource_field, keyword};

/// Where a schema gives no bound, the largest request does.
pub(crate) const MAX_REQUEST_BYTES: u64 = 3 << 20;

impl Schema for Node {
    fn reading(&self) -> Reading<'_> {
        match (self.kind, &self.items, &self.values) {
            (Kind::Any | Kind::Unknown, ..) | (Kind::Array, None, _) => Reading::Untyped,
            (Kind::Boolean, ..) => Reading::Bool,
            (Kind::Integer, ..) => Reading::Int,
            (Kind::IntOrString, ..) => Reading::IntOrString,
            (Kind::Number, ..) => Reading::Double,
            (Kind::String, ..) => match self
                .format
                .filter(|_| self.converts)
                .map(|format| format.name())
            {
                Some("byte") => Reading::Bytes,
                Some("date") => Reading::Date,
                Some("date-time") => Reading::DateTime,
                Some("duration") => Reading::Duration,
                _ => Reading::String,
            },
            (Kind::Array, Some(items), _) => {
                let is_set = keyword!(self, List) == Some(&ListType::Set);
                Reading::List(&**items, if is_set { Some(&[]) } else { self.list_keys() })
            }
            (Kind::Object, _, Some(values)) => Reading::Map(&**values),
            (Kind::Object, ..) => Reading::Object,
        }
    }

    /// A resource shows its type and its names, and more of its metadata only if it declares all those itself.
    fn property(&self, name: &str) -> Option<&dyn Schema> {
        static IMPLIED: LazyLock<Arc<Node>> = LazyLock::new(|| {
            let text = json!({"type": "string"});
            let metadata =
                json!({"type": "object", "properties": {"name": text, "generateName": text}});
            Node::compile(
                &json!({"properties": {"apiVersion": text, "kind": text, "metadata": metadata}}),
                // It has nothing that differs between releases.
                Release::default(),
            )
        });

        let is_implied = self.is_resource && is_resource_field(name) && !self.declares(&IMPLIED);
        Node::property(if is_implied { &IMPLIED } else { self }, name).map(|node| &**node as _)
    }

    fn max_size(&self) -> u64 {
        let room = MAX_REQUEST_BYTES - 2;
        let inner = || {
            self.items
                .as_ref()
                .or(self.values.as_ref())
                .map_or(0, |inner| inner.min_json_bytes())
        };
        // A character takes up to four bytes.
        let text = || bound(keyword!(self, MaxLength)).map(|length| length.saturating_mul(4));
        let longest_member = || {
            keyword!(self, Enum)?
                .iter()
                .map(|it| it.as_str().map_or(0, str::len) as u64)
                .max()
        };

        match self.reading() {
            Reading::List(..) => {
                bound(keyword!(self, MaxItems)).unwrap_or_else(|| room / (inner() + 1))
            }
            Reading::Map(_) => {
                bound(keyword!(self, MaxProperties)).unwrap_or_else(|| room / (inner() + 6))
            }
            Reading::String => text().or_else(longest_member).unwrap_or(room),
            Reading::IntOrString => text().unwrap_or(room),
            Reading::Bytes => bound(keyword!(self, MaxLength)).unwrap_or(room),
            Reading::Date => 12,
            Reading::DateTime | Reading::Duration => 32,
            _ => 0,
        }
    }
}

pub(crate) fn bound(keyword: Option<&i64>) -> Option<u64> {
    keyword.map(|bound| u64::try_from(*bound).unwrap_or(0))
}

impl Node {
    fn declares(&self, other: &Node) -> bool {
        other.properties.iter().all(|(name, theirs)| {
            self.property(name)
                .is_some_and(|ours| ours.kind == theirs.kind && ours.declares(theirs))
        })
    }

    pub(crate) fn is_typed(&self) -> bool {
        (self as &dyn Schema).is_typed()
    }

    /// The fewest bytes that a valid value takes in a request.
    pub(crate) fn min_json_bytes(&self) -> u64 {
        match self.reading() {
            Reading::Int | Reading::Double | Reading::IntOrString => 1,
            Reading::Duration => 3,
            Reading::Bool => 4,
            Reading::Date => 12,
            Reading::DateTime => 21,
            Reading::Object => {
                let mut required: Vec<_> = keyword!(self, Required).into_iter().flatten().collect();
                required.sort_unstable();
                required.dedup();
                let sent = required
                    .into_iter()
                    .filter_map(|name| Some((name, self.property(name)?)));
                let sent =
                    sent.filter(|(_, node)| node.is_typed() && node.default_value().is_none());
                2 + sent
                    .map(|(name, node)| name.len() as u64 + node.min_json_bytes() + 4)
                    .sum::<u64>()
            }
            _ => 2,
        }
    }
}
