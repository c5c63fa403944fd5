//! All that is random in a cluster and shows in what it does: generated names, uids, and the order of hash maps.
//!
//! It is unpredictable, unless [`seed`] was called on the thread. A cluster on one seeded thread does the same each time.
//!
//! ```
//! skiff_chance::seed(7);
//! let first = skiff_chance::uid();
//!
//! skiff_chance::seed(7);
//! assert_eq!(skiff_chance::uid(), first);
//! assert_ne!(skiff_chance::uid(), first);
//! ```

use std::cell::Cell;
use std::hash::BuildHasher;

use foldhash::fast::{FoldHasher, SeedableRandomState};

thread_local! {
    static IS_SEEDED: Cell<bool> = const { Cell::new(false) };
}

/// A map whose order is repeatable on a seeded thread.
pub type HashMap<K, V> = std::collections::HashMap<K, V, RandomState>;
/// A set whose order is repeatable on a seeded thread.
pub type HashSet<T> = std::collections::HashSet<T, RandomState>;

/// Makes this thread's uids, its new maps and the functions of `fastrand` depend on `seed` alone.
pub fn seed(seed: u64) {
    fastrand::seed(seed);
    IS_SEEDED.set(true);
}

/// A new object's uid.
pub fn uid() -> String {
    let uid = if IS_SEEDED.get() {
        uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid()
    } else {
        uuid::Uuid::new_v4()
    };
    uid.to_string()
}

/// Hashes with a secret of its own, so that no client can choose names that collide. On a seeded thread it has none.
#[derive(Clone, Debug)]
pub struct RandomState(SeedableRandomState);

impl Default for RandomState {
    #[inline]
    fn default() -> Self {
        Self(if IS_SEEDED.get() {
            SeedableRandomState::fixed()
        } else {
            SeedableRandomState::random()
        })
    }
}

impl BuildHasher for RandomState {
    type Hasher = FoldHasher<'static>;

    #[inline]
    fn build_hasher(&self) -> Self::Hasher {
        self.0.build_hasher()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_have_the_same_order_only_on_a_seeded_thread() {
        let order = || Vec::from_iter(HashSet::from_iter(0..1000));
        assert_ne!(order(), order());

        seed(1);
        assert_eq!(order(), order());
    }
}
