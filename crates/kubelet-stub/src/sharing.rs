//! Texts that many pods share, and fingerprints of values.

use std::hash::{BuildHasher, Hash};

pub(crate) use skiff_runtime::sharing::{read, text};

/// The same for the same value in every process.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
