//! Lets the many objects that hold the same text or the same labels hold one copy.
//!
//! Each cache is a fixed row of slots in which a newcomer displaces what it collides with, so a miss costs only memory.

use std::cell::RefCell;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use serde::de::{Deserializer, Visitor};

use crate::Text;

const SLOTS: usize = 1024;
const LONGEST_TEXT: usize = 256;
const MOST_LABELS: usize = 32;

pub(crate) type Pair = (skiff_value::Text, skiff_value::Text);

thread_local! {
    static TEXTS: RefCell<Vec<Text>> = RefCell::new(vec![Text::default(); SLOTS]);
    static LABELS: RefCell<Vec<Arc<[Pair]>>> = RefCell::new(vec![Arc::default(); SLOTS]);
}

fn share<T: Hash + PartialEq + ?Sized>(slots: &mut [Arc<T>], value: &T) -> Arc<T>
where
    Arc<T>: for<'v> From<&'v T>,
{
    let slot =
        &mut slots[foldhash::quality::FixedState::default().hash_one(value) as usize % SLOTS];
    if **slot != *value {
        *slot = value.into();
    }
    slot.clone()
}

/// A text that many objects are likely to have.
pub fn text(text: &str) -> Text {
    if text.len() > LONGEST_TEXT {
        text.into()
    } else {
        TEXTS.with_borrow_mut(|slots| share(slots, text))
    }
}

pub(crate) fn labels(mut pairs: Vec<Pair>) -> Arc<[Pair]> {
    pairs.sort_unstable();
    if pairs.len() > MOST_LABELS {
        pairs.into()
    } else {
        LABELS.with_borrow_mut(|slots| share(slots, &pairs[..]))
    }
}

/// [`text`] for `deserialize_with`.
pub fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Text, D::Error> {
    input.deserialize_str(Reader(text))
}

/// For a text that no other object has. serde's own way to an `Arc<str>` allocates twice.
pub fn read_unique<'de, D: Deserializer<'de>>(input: D) -> Result<Text, D::Error> {
    input.deserialize_str(Reader(|text| text.into()))
}

struct Reader(fn(&str) -> Text);

impl Visitor<'_> for Reader {
    type Value = Text;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a string")
    }

    fn visit_str<E>(self, value: &str) -> Result<Text, E> {
        Ok(self.0(value))
    }
}
