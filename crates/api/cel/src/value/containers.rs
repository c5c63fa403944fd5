//! Builds lists, maps, structs and optionals, and reads their parts.

use std::rc::Rc;

use super::{Chain, Data, MapValue, Struct, Value};
use crate::error::{EvalError, Outcome, failure, no_overload};
use crate::meter::Meter;
use crate::schema::{Reading, Schema, escape, unescape};

/// Of the containers that an expression builds. Comparing and dropping them recurses.
const MAX_DEPTH: u8 = 250;
/// A sum of lists that is no longer than this is copied, which makes it faster to read.
const MAX_COPIED_ITEMS: usize = 64;
/// A deeper sum of sums is copied too, so that adding lists alone never reaches [`MAX_DEPTH`].
const MAX_CHAIN_DEPTH: u8 = 100;

type Entries<'v, 'a> = Box<dyn Iterator<Item = (Value<'a>, Value<'a>)> + 'v>;

/// That of a container of these values.
fn depth_around<'v, 'a: 'v>(parts: impl IntoIterator<Item = &'v Value<'a>>) -> Outcome<u8> {
    let deepest = parts.into_iter().map(Value::depth).max().unwrap_or(0);
    if deepest >= MAX_DEPTH {
        return Err(failure("the value is nested too deeply"));
    }
    Ok(deepest + 1)
}

/// Whether JSON of this schema has declared fields, and not free keys.
fn has_properties(schema: &dyn Schema) -> bool {
    matches!(schema.reading(), Reading::Object)
}

impl<'a> Value<'a> {
    pub(crate) fn list(items: impl IntoIterator<Item = impl Into<Value<'a>>>) -> Outcome<Self> {
        let items: Rc<[Value]> = items.into_iter().map(Into::into).collect();
        Ok(Value(Data::List(depth_around(&*items)?, items)))
    }

    /// The items of one list, and then those of another.
    pub(crate) fn chain(&self, second: &Self, meter: &Meter) -> Outcome<Self> {
        let length = self.len().saturating_add(second.len());
        let depth = self.depth().max(second.depth());

        if length <= MAX_COPIED_ITEMS || depth >= MAX_CHAIN_DEPTH || i64::try_from(length).is_err()
        {
            meter.build_items(length)?;
            return Value::list(self.items().chain(second.items()));
        }

        let chain = Chain {
            first: self.clone(),
            second: second.clone(),
            length,
        };
        Ok(Value(Data::Chain(depth + 1, Rc::new(chain))))
    }

    /// Of entries with one key, the last stays.
    pub(crate) fn map(entries: Vec<(Self, Self)>, meter: &Meter) -> Outcome<Self> {
        Self::map_with(entries, meter, |_, _| Ok(()))
    }

    /// `admit` sees each key, with the map so far.
    pub(crate) fn map_with(
        entries: Vec<(Self, Self)>,
        meter: &Meter,
        admit: impl Fn(&MapValue, &Value) -> Outcome<()>,
    ) -> Outcome<Self> {
        let mut map = MapValue::default();
        for (key, value) in entries {
            if key.kind() == "bytes" {
                return Err(failure("unsupported key type: bytes"));
            }
            meter.build_text(key.bytes().len())?;
            admit(&map, &key)?;
            map.insert(key, value);
        }

        let depth = depth_around(map.entries().flat_map(|(key, value)| [key, value]))?;
        Ok(Value(Data::Map(depth, Rc::new(map))))
    }

    pub(crate) fn of_struct(built: Struct<'a>) -> Outcome<Self> {
        let depth = depth_around(built.fields.values())?;
        Ok(Value(Data::Struct(depth, Rc::new(built))))
    }

    /// A struct without its type.
    pub(crate) fn fields_as_map(&self, meter: &Meter) -> Outcome<Self> {
        let Data::Struct(_, built) = &self.0 else {
            return Err(no_overload());
        };

        let entry = |(name, value): (&&'a str, &Self)| (Value(Data::Str(name)), value.clone());
        Value::map(built.fields.iter().map(entry).collect(), meter)
    }

    /// `optional.of` or `optional.none`.
    pub fn optional(held: Option<Self>) -> Result<Self, EvalError> {
        Ok(Value(Data::Optional(
            depth_around(&held)?,
            held.map(Rc::new),
        )))
    }

    /// The strings in a `list` of them. A `string` counts as a list of one, and `null` as an empty one.
    pub fn to_strings(&self) -> Option<Vec<String>> {
        let owned = |item: &Self| item.as_str().map(str::to_owned);
        match self.kind() {
            "null_type" => Some(Vec::new()),
            "list" => self.items().map(|item| owned(&item)).collect(),
            _ => Some(vec![owned(self)?]),
        }
    }

    pub(crate) fn is_optional(&self) -> bool {
        matches!(self.0, Data::Optional(..))
    }

    pub(crate) fn is_empty_optional(&self) -> bool {
        matches!(self.0, Data::Optional(_, None))
    }

    /// What an optional holds.
    pub(crate) fn held(&self) -> Outcome<Option<Self>> {
        if let Data::Optional(_, held) = &self.0 {
            Ok(held.as_deref().cloned())
        } else {
            Err(no_overload())
        }
    }

    /// Without the mark of a joined list.
    fn plain(&self) -> &Self {
        if let Data::Joined(joined) = &self.0 {
            &joined.0
        } else {
            self
        }
    }

    /// How many built containers lie inside each other here.
    fn depth(&self) -> u8 {
        match self.plain().0 {
            Data::List(depth, _)
            | Data::Chain(depth, _)
            | Data::Map(depth, _)
            | Data::Struct(depth, _)
            | Data::Optional(depth, _) => depth,
            _ => 0,
        }
    }

    /// Of a list or a map; otherwise 0.
    pub(crate) fn len(&self) -> usize {
        match &self.plain().0 {
            Data::Array(items, _) => items.len(),
            Data::List(_, items) => items.len(),
            Data::Chain(_, chain) => chain.length,
            Data::Object(fields, _) => fields.len(),
            Data::Map(_, entries) => entries.len(),
            _ => 0,
        }
    }

    pub(crate) fn items(&self) -> impl DoubleEndedIterator<Item = Self> {
        (0..self.len()).filter_map(|index| self.item(index))
    }

    pub(crate) fn item(&self, index: usize) -> Option<Self> {
        match &self.plain().0 {
            Data::Array(items, schema) => items.get(index).map(|item| Value::part(item, *schema)),
            Data::List(_, items) => items.get(index).cloned(),
            Data::Chain(_, chain) => match index.checked_sub(chain.first.len()) {
                Some(index) => chain.second.item(index),
                None => chain.first.item(index),
            },
            _ => None,
        }
    }

    /// A map's keys and values, or a list's indexes and elements.
    pub(crate) fn entries(&self) -> Outcome<Entries<'_, 'a>> {
        Ok(match &self.plain().0 {
            Data::Object(fields, Some(schema)) if has_properties(*schema) => {
                Box::new(fields.keys().filter_map(|name| {
                    let value = Value::property(fields, *schema, name)?;
                    Some((escape(name)?.as_ref().into(), value))
                }))
            }
            Data::Object(fields, schema) => Box::new(
                fields
                    .iter()
                    .map(|(key, value)| (Value(Data::Str(key)), Value::part(value, *schema))),
            ),
            Data::Map(_, map) => Box::new(map.entries().cloned()),
            Data::Array(..) | Data::List(..) | Data::Chain(..) => {
                Box::new((0_i64..).map(Value::from).zip(self.items()))
            }
            _ => return Err(no_overload()),
        })
    }

    /// The element at an index or a key. An optional passes the question on to what it holds, unless that is one too.
    pub(crate) fn get(&self, key: &Value) -> Outcome<Option<Self>> {
        let name = key.as_str();

        Ok(match &self.plain().0 {
            Data::Object(fields, Some(schema)) if has_properties(*schema) => {
                let name = name.and_then(unescape);
                name.and_then(|name| Value::property(fields, *schema, &name))
            }
            Data::Object(fields, schema) => {
                let json = name.and_then(|name| fields.get(name));
                json.map(|json| Value::part(json, *schema))
            }
            Data::Map(_, map) => map.get(key).cloned(),
            Data::Struct(_, built) => name.and_then(|name| built.fields.get(name)).cloned(),
            Data::Array(..) | Data::List(..) | Data::Chain(..) => {
                let index = key.whole().ok_or_else(no_overload)?;
                usize::try_from(index)
                    .ok()
                    .and_then(|index| self.item(index))
            }
            Data::Optional(_, Some(held)) if !held.is_optional() => held.get(key)?,
            _ => None,
        })
    }

    /// Whether this may stand between the brackets of an index.
    pub(crate) fn check_index(&self) -> Outcome<()> {
        match self.kind() {
            "bool" | "double" | "int" | "string" | "uint" => Ok(()),
            kind => Err(failure(format_args!("invalid qualifier type: {kind}"))),
        }
    }

    /// `a.b` and `a[b]`.
    pub(crate) fn select(&self, key: &Value) -> Outcome<Self> {
        let found = self.get(key)?.or_else(|| self.fallback());
        if self.is_optional() {
            return Value::optional(found);
        }

        found.ok_or_else(|| match self.kind() {
            "list" => failure(format_args!("index out of bounds: {}", key.shown_as_key())),
            _ => key.no_such_key(),
        })
    }

    /// What a map of a device's domains has for one that it lacks.
    fn fallback(&self) -> Option<Self> {
        match &self.0 {
            Data::Map(_, map) => map.fallback.clone(),
            _ => None,
        }
    }

    pub(crate) fn no_such_key(&self) -> EvalError {
        failure(format_args!("no such key: {}", self.shown_as_key()))
    }

    pub(crate) fn shown_as_key(&self) -> String {
        match self.whole() {
            Some(number) => number.to_string(),
            None => format!("{:.256}", self.as_str().unwrap_or("?")),
        }
    }
}
