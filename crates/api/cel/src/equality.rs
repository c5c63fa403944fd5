//! When two values are equal, and how lists join: in a set or a keyed list, order does not count.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::changes::UNORDERED_LISTS_BY_VALUE;
use crate::error::{EvalError, Outcome, failure, invalid_data};
use crate::meter::Meter;
use crate::schema::{Reading, Schema, escape};
use crate::value::{Data, Key, Value};

impl<'a> Value<'a> {
    /// The left operand's schema decides.
    pub(crate) fn equals(&self, other: &Value, meter: &Meter) -> Outcome<bool> {
        Ok(match (&self.0, &other.0) {
            (Data::Invalid, _) | (_, Data::Invalid) => return Err(invalid_data()),
            (Data::Null, Data::Null) => true,
            (Data::Type(ours), Data::Type(theirs)) => ours == theirs,
            (Data::Library(ours), Data::Library(theirs)) => ours == theirs,
            (Data::Optional(_, Some(ours)), Data::Optional(_, Some(theirs))) => {
                ours.equals(theirs, meter)?
            }
            (Data::Optional(_, None), Data::Optional(_, None)) => true,

            (Data::Struct(_, ours), Data::Struct(_, theirs)) => {
                ours.type_name == theirs.type_name
                    && ours.fields.keys().eq(theirs.fields.keys())
                    && all(
                        ours.fields.values().zip(theirs.fields.values()),
                        |(ours, theirs)| {
                            meter.work(1)?;
                            ours.equals(theirs, meter)
                        },
                    )?
            }

            _ if !matches!(self.kind(), "list" | "map") => {
                meter.work(self.bytes().len().min(other.bytes().len()) / 100)?;
                self.compare(other) == Some(Ordering::Equal)
            }
            _ if (self.kind(), self.len()) != (other.kind(), other.len()) => false,
            (Data::Object(ours, Some(schema)), Data::Object(theirs, _))
                if matches!(schema.reading(), Reading::Object) =>
            {
                all(*ours, |(name, json)| {
                    meter.work(1)?;
                    match (
                        Value::property(ours, *schema, name),
                        Value::property(theirs, *schema, name),
                    ) {
                        (Some(ours), Some(theirs)) => ours.equals(&theirs, meter),
                        (None, None) => theirs
                            .get(name)
                            .map_or(Ok(true), |it| Value::from(json).equals(&it.into(), meter)),
                        _ => Ok(false),
                    }
                })?
            }

            _ => match self.unordered() {
                Some((schema, keys)) => Index::new(self, schema, keys, meter)?.equals(other)?,
                None => all(self.entries()?, |(key, ours)| {
                    meter.work(1 + key.bytes().len() / 100)?;
                    other
                        .get(&key)?
                        .map_or(Ok(false), |theirs| ours.equals(&theirs, meter))
                })?,
            },
        })
    }

    /// `+` on lists. A set gains the items it lacks; in a keyed list, an item replaces the one with its keys.
    pub(crate) fn concatenate(&self, other: &Self, meter: &Meter) -> Outcome<Self> {
        let Some((schema, keys)) = self.unordered() else {
            return self.chain(other, meter);
        };

        meter.build_items(self.len().saturating_add(other.len()))?;
        let mut index = Index::new(self, schema, keys, meter)?;
        for item in other.items() {
            match index.find(&item)? {
                Some(at) => index.items[at] = item,
                None if keys.is_empty() => index.push(item)?,
                None => index.items.push(item),
            }
        }
        Ok(Value(Data::Joined(Rc::new((
            Value::list(index.items)?,
            schema,
        )))))
    }

    fn unordered(&self) -> Option<(&'a dyn Schema, &'a [String])> {
        let schema = match &self.0 {
            Data::Array(_, schema) => (*schema)?,
            Data::Joined(joined) => joined.1,
            _ => return None,
        };
        if let Reading::List(_, keys) = schema.reading() {
            Some((schema, keys?))
        } else {
            None
        }
    }
}

fn all<T>(
    items: impl IntoIterator<Item = T>,
    mut holds: impl FnMut(T) -> Outcome<bool>,
) -> Outcome<bool> {
    items
        .into_iter()
        .map(&mut holds)
        .find(|outcome| *outcome != Ok(true))
        .unwrap_or(Ok(true))
}

fn unhashable() -> EvalError {
    failure(
        "hash of unhashable type: a set of objects, lists or bytes cannot be compared or joined",
    )
}

/// Finds the items of a set or a keyed list. Those that are no keys of a map share a bucket.
struct Index<'a, 'm> {
    /// Of a set's items.
    reading: Option<Reading<'a>>,
    keys: &'a [String],
    items: Vec<Value<'a>>,
    buckets: BTreeMap<Vec<Option<Key>>, Vec<usize>>,
    meter: &'m Meter,
}

impl<'a, 'm> Index<'a, 'm> {
    fn new(
        list: &Value<'a>,
        schema: &'a dyn Schema,
        keys: &'a [String],
        meter: &'m Meter,
    ) -> Outcome<Self> {
        let reading = schema
            .element()
            .map(Schema::reading)
            .filter(|_| keys.is_empty());
        if list.len() > 0
            && matches!(
                reading,
                Some(Reading::List(..) | Reading::Map(_) | Reading::Object)
            )
        {
            return Err(unhashable());
        }

        let mut index = Index {
            reading,
            keys,
            items: Vec::new(),
            buckets: BTreeMap::new(),
            meter,
        };
        list.items()
            .try_for_each(|item| index.push(item))
            .map(|()| index)
    }

    /// Whether a list of the same length has the same items, in any order.
    fn equals(&self, other: &Value) -> Outcome<bool> {
        let mut met = BTreeSet::new();
        let has_all = all(other.items(), |theirs| {
            let Some(at) = self.find(&theirs)? else {
                return Ok(false);
            };

            met.insert(at);
            Ok(self.keys.is_empty() || self.items[at].equals(&theirs, self.meter)?)
        })?;
        if !has_all || !self.meter.has(UNORDERED_LISTS_BY_VALUE) {
            return Ok(has_all);
        }

        // The other list may have one item twice in place of another.
        all(&self.items, |ours| {
            Ok(self.find(ours)?.is_some_and(|at| met.contains(&at)))
        })
    }

    fn identity<'v>(&self, item: &Value<'v>) -> Outcome<Vec<Value<'v>>> {
        let parts = match &item.0 {
            Data::Object(fields, _) if !self.keys.is_empty() => {
                // Kubernetes looks for a key under its escaped name, so one that needs an escape tells no items apart.
                let key = |name: &String| fields.get(&escape(name)?);
                self.keys
                    .iter()
                    .map(|name| key(name).map_or(Value(Data::Null), Value::from))
                    .collect()
            }
            _ => vec![item.clone()],
        };
        self.meter
            .work(parts.iter().map(|part| part.bytes().len() / 100).sum())
            .map(|()| parts)
    }

    fn push(&mut self, item: Value<'a>) -> Outcome<()> {
        self.meter.work(1)?;
        let bucket = self.identity(&item)?.iter().map(Value::key).collect();
        self.buckets
            .entry(bucket)
            .or_default()
            .push(self.items.len());
        self.items.push(item);
        Ok(())
    }

    fn find(&self, item: &Value) -> Outcome<Option<usize>> {
        match self.reading {
            Some(Reading::List(..) | Reading::Map(_) | Reading::Object) => return Err(unhashable()),
            _ if self.meter.has(UNORDERED_LISTS_BY_VALUE) => {}
            // Older releases file a set's items as their JSON, and look them up as their CEL values. Some never match.
            Some(Reading::Bytes) => return Err(unhashable()),
            Some(Reading::Date | Reading::DateTime | Reading::Duration) => return Ok(None),
            Some(Reading::Double) if item.whole().is_some() => return Ok(None),
            _ => {}
        }

        let wanted = self.identity(item)?;
        let bucket: Vec<_> = wanted.iter().map(Value::key).collect();
        for (tried, at) in self
            .buckets
            .get(&bucket)
            .into_iter()
            .flatten()
            .rev()
            .enumerate()
        {
            self.meter.work(tried.min(1))?;
            if all(
                self.identity(&self.items[*at])?.iter().zip(&wanted),
                |(a, b)| a.equals(b, self.meter),
            )? {
                return Ok(Some(*at));
            }
        }
        Ok(None)
    }
}
