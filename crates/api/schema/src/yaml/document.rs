//! Turns a YAML document into a value: follows aliases, merges mappings, and notes repeated keys.

use foldhash::HashMap;
use granit_parser::{Event, Parser};
use skiff_value::{Map, Text, Value};

use super::scalar::Scalar;
use super::{error_at, options};
use crate::{DecodeError, Findings};

const MAX_DEPTH: usize = 120;
const MAX_ALIASED_NODES: usize = 100_000;
const MAX_ALIASED_BYTES: usize = 8 << 20;

/// The first document of `text`; null if there is none.
pub(super) fn read(text: &str, findings: &mut Findings) -> Result<Value, DecodeError> {
    let items = flatten(text)?;
    if items.is_empty() {
        return Ok(Value::Null);
    }

    let mut builder = Builder {
        items: &items,
        next: 0,
        open_aliases: 0,
        aliased_nodes: 0,
        aliased_bytes: 0,
        findings,
    };
    builder
        .value(0)
        .map_err(|why| error_at(builder.line(), why))
}

/// A document is kept flat, so that an anchor costs nothing until an alias uses it.
enum Item {
    Scalar(Scalar),
    Sequence,
    Mapping,
    End,
    /// With the index of the item that has the anchor.
    Alias(usize),
}

/// Each item with its line.
fn flatten(text: &str) -> Result<Vec<(Item, usize)>, DecodeError> {
    let mut items = Vec::new();
    let mut anchors = HashMap::default();

    for event in Parser::new_from_str_with_options(text, options()) {
        let (event, span) =
            event.map_err(|error| error_at(error.marker().line(), &error.info()))?;
        let line = span.start.line();
        anchors.extend(event.anchor_id().map(|anchor| (anchor, items.len())));

        let item = match event {
            Event::Scalar(text, style, _, tag) => {
                Scalar::read(&text, style, tag.as_deref()).map(Item::Scalar)
            }
            Event::SequenceStart(..) => Ok(Item::Sequence),
            Event::MappingStart(..) => Ok(Item::Mapping),
            Event::SequenceEnd | Event::MappingEnd => Ok(Item::End),
            Event::Alias(anchor) => anchors
                .get(&anchor)
                .copied()
                .map(Item::Alias)
                .ok_or("unknown anchor"),
            Event::DocumentEnd => break,
            _ => continue,
        };
        items.push((item.map_err(|why| error_at(line, why))?, line));
    }
    Ok(items)
}

type Built<T> = Result<T, &'static str>;

struct Builder<'a> {
    items: &'a [(Item, usize)],
    next: usize,
    open_aliases: usize,
    aliased_nodes: usize,
    aliased_bytes: usize,
    findings: &'a mut Findings,
}

impl<'a> Builder<'a> {
    fn value(&mut self, depth: usize) -> Built<Value> {
        match self.take()? {
            Item::Scalar(scalar) => scalar.to_value(),
            Item::Alias(anchored) => self.visit(*anchored, |builder| builder.value(depth)),
            _ if depth >= MAX_DEPTH => {
                Err("the document nests too deeply, or an anchor contains itself")
            }
            Item::Sequence => self
                .sequence(|builder| builder.value(depth + 1))
                .map(Value::from),
            Item::Mapping | Item::End => self.mapping(depth + 1).map(Value::from),
        }
    }

    fn sequence<T>(&mut self, mut read: impl FnMut(&mut Self) -> Built<T>) -> Built<Vec<T>> {
        let mut values = Vec::new();
        while !matches!(self.peek(), Item::End) {
            values.push(read(self)?);
        }
        self.take().map(|_| values)
    }

    /// Of two entries with one key the later stays, also if it comes from a merge.
    fn mapping(&mut self, depth: usize) -> Built<Map> {
        let mut entries = Map::new();
        while !matches!(self.peek(), Item::End) {
            if matches!(self.peek(), Item::Scalar(Scalar::Merge)) {
                self.take()?;
                for (key, value) in self.merged(depth)?.into_iter().rev().flatten() {
                    self.insert(&mut entries, key, value);
                }
            } else {
                let key = self.key()?;
                let value = self.value(depth)?;
                self.insert(&mut entries, key, value);
            }
        }
        self.take().map(|_| entries)
    }

    fn insert(&mut self, entries: &mut Map, key: Text, value: Value) {
        if entries.contains_key(&key) {
            let line = self.line();
            self.findings
                .note(|| format!("line {line}: key {key:?} already set in map"));
        }
        entries.insert(key, value);
    }

    fn key(&mut self) -> Built<Text> {
        match self.take()? {
            Item::Scalar(scalar) => scalar.to_key(),
            Item::Alias(anchored) => self.visit(*anchored, Self::key),
            _ => Err("a list or a mapping cannot be a key"),
        }
    }

    /// What follows `<<`.
    fn merged(&mut self, depth: usize) -> Built<Vec<Map>> {
        let one = |builder: &mut Self| match builder.value(depth)? {
            Value::Object(entries) => Ok(entries),
            _ => Err("map merge requires map or sequence of maps as the value"),
        };
        if matches!(self.peek(), Item::Sequence) {
            self.take()?;
            return self.sequence(one);
        }
        Ok(vec![one(self)?])
    }

    /// Reads the anchored node again, and then goes on after the alias.
    fn visit<T>(&mut self, anchored: usize, read: impl FnOnce(&mut Self) -> Built<T>) -> Built<T> {
        let after = std::mem::replace(&mut self.next, anchored);
        self.open_aliases += 1;
        let built = read(self);
        self.open_aliases -= 1;
        self.next = after;
        built
    }

    fn peek(&self) -> &'a Item {
        self.items
            .get(self.next)
            .map_or(&Item::End, |(item, _)| item)
    }

    fn take(&mut self) -> Built<&'a Item> {
        let item = self.peek();
        self.next += 1;

        if self.open_aliases > 0 {
            self.aliased_nodes += 1;
            if let Item::Scalar(Scalar::Json(Value::String(text))) = item {
                self.aliased_bytes += text.len();
            }
        }

        let is_excessive =
            self.aliased_nodes > MAX_ALIASED_NODES || self.aliased_bytes > MAX_ALIASED_BYTES;
        if is_excessive {
            Err("excessive aliasing: aliases have a budget of 100,000 nodes and 8 MiB")
        } else {
            Ok(item)
        }
    }

    /// Of the item that was taken last.
    fn line(&self) -> usize {
        self.items
            .get(self.next.saturating_sub(1))
            .map_or(0, |(_, line)| *line)
    }
}
