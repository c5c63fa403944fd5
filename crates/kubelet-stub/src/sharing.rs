//! Lets the pods of one template share their spec and their common strings.
//!
//! Each cache is a fixed row of slots in which a newcomer displaces what it collides with, so a miss costs only memory.

use std::cell::RefCell;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Weak};

use serde::de::{Deserializer, Visitor};
use skiff_runtime::Text;

use crate::pods::Spec;

const SLOTS: usize = 4096;
const LONGEST_TEXT: usize = 256;

thread_local! {
    static TEXTS: RefCell<Vec<Text>> = RefCell::new(vec![Text::default(); SLOTS]);
    static SPECS: RefCell<Vec<Weak<Spec>>> = RefCell::new((0..SLOTS).map(|_| Weak::new()).collect());
}

/// The same for the same value in every process.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

pub(crate) fn text(text: &str) -> Text {
    if text.len() > LONGEST_TEXT {
        return text.into();
    }
    TEXTS.with_borrow_mut(|texts| {
        let slot = &mut texts[fingerprint(text) as usize % SLOTS];
        if **slot != *text {
            *slot = text.into();
        }
        slot.clone()
    })
}

pub(crate) fn spec(spec: Spec) -> Arc<Spec> {
    SPECS.with_borrow_mut(|specs| {
        let slot = &mut specs[fingerprint(&spec.containers) as usize % SLOTS];
        slot.upgrade().filter(|known| **known == spec).unwrap_or_else(|| {
            let spec = Arc::new(spec);
            *slot = Arc::downgrade(&spec);
            spec
        })
    })
}

/// For `deserialize_with`.
pub(crate) fn read<'de, D: Deserializer<'de>>(input: D) -> Result<Text, D::Error> {
    struct Reader;

    impl Visitor<'_> for Reader {
        type Value = Text;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("a string")
        }

        fn visit_str<E>(self, value: &str) -> Result<Text, E> {
            Ok(text(value))
        }
    }
    input.deserialize_str(Reader)
}
