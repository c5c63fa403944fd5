//! Parses the usual JSON of an API object, which every write does at least once.

use std::cell::RefCell;

use jiter::{Jiter, Peek};

use crate::map::Slot;
use crate::reader::{MAX_DEPTH, number};
use crate::{Map, Text, Value};

/// Of the space that is kept from one document to the next.
const MOST_KEPT_SLOTS: usize = 256;

thread_local! {
    /// The entries of the objects that are open. Each map is then allocated once, at its size.
    static OPEN: RefCell<Vec<Slot>> = const { RefCell::new(Vec::new()) };
}

impl Value {
    /// Parses one document.
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        Self::parse_plain(json).map_or_else(|| serde_json::from_slice(json), Ok)
    }

    /// `None` if the document is malformed, repeats a key or has a float, all of which call for a closer look.
    pub fn parse_plain(json: &[u8]) -> Option<Self> {
        OPEN.with_borrow_mut(|open| {
            let mut parser = Jiter::new(json);
            let first = parser.peek().ok()?;
            let value = value(&mut parser, first, open, MAX_DEPTH);

            open.clear();
            open.shrink_to(MOST_KEPT_SLOTS);
            value.filter(|_| parser.finish().is_ok())
        })
    }
}

#[inline]
fn value(parser: &mut Jiter, next: Peek, open: &mut Vec<Slot>, depth: usize) -> Option<Value> {
    match next {
        Peek::String => Some(Value::String(Text::new(parser.known_str().ok()?))),
        Peek::Object => object(parser, open, depth.checked_sub(1)?),
        Peek::Array => array(parser, open, depth.checked_sub(1)?),
        Peek::Null => parser.known_null().ok().map(|()| Value::Null),
        Peek::True | Peek::False => parser.known_bool(next).ok().map(Value::Bool),
        _ => {
            let number = number(parser.known_number_bytes(next).ok()?).ok()?;
            (!number.is_f64()).then_some(Value::Number(number))
        }
    }
}

fn array(parser: &mut Jiter, open: &mut Vec<Slot>, depth: usize) -> Option<Value> {
    let mut items = Vec::new();
    let mut next = parser.known_array().ok()?;
    while let Some(item) = next {
        items.push(value(parser, item, open, depth)?);
        next = parser.array_step().ok()?;
    }
    Some(Value::Array(items))
}

fn object(parser: &mut Jiter, open: &mut Vec<Slot>, depth: usize) -> Option<Value> {
    let start = open.len();
    let mut next = parser.known_object().ok()?.map(Text::new);
    while let Some(key) = next {
        let entry = parser.peek().ok()?;
        let entry = value(parser, entry, open, depth)?;
        open.push(Slot::new(key, entry));
        next = parser.next_key().ok()?.map(Text::new);
    }
    Map::of_distinct(open.split_off(start)).map(Value::Object)
}
