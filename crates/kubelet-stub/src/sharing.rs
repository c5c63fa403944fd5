//! Lets the pods of one template share their spec, in the way that they share texts.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Weak};

pub(crate) use skiff_runtime::sharing::{read, text};

use crate::pods::Spec;

const SLOTS: usize = 4096;

thread_local! {
    static SPECS: RefCell<Vec<Weak<Spec>>> = RefCell::new((0..SLOTS).map(|_| Weak::new()).collect());
}

/// The same for the same value in every process.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

pub(crate) fn spec(spec: Spec) -> Arc<Spec> {
    SPECS.with_borrow_mut(|specs| {
        let slot = &mut specs[fingerprint(&spec.containers) as usize % SLOTS];
        slot.upgrade()
            .filter(|known| **known == spec)
            .unwrap_or_else(|| {
                let spec = Arc::new(spec);
                *slot = Arc::downgrade(&spec);
                spec
            })
    })
}
