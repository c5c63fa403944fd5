//! A map that forgets what has not been used lately.

use std::hash::Hash;

use skiff_chance::HashMap;

/// Remembers at least the last `capacity` keys used, and at most twice as many.
pub struct Recent<K, V> {
    capacity: usize,
    young: HashMap<K, V>,
    old: HashMap<K, V>,
}

impl<K: Eq + Hash, V> Recent<K, V> {
    /// An empty map.
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            young: HashMap::default(),
            old: HashMap::default(),
        }
    }

    /// Whether the key is still remembered.
    pub fn contains(&self, key: &K) -> bool {
        self.young.contains_key(key) || self.old.contains_key(key)
    }

    /// The key's value, made by `make` if it is not remembered.
    pub fn entry(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let kept = self.old.remove(&key);
        if self.young.len() >= self.capacity && !self.young.contains_key(&key) {
            self.old = std::mem::take(&mut self.young);
        }
        self.young
            .entry(key)
            .or_insert_with(|| kept.unwrap_or_else(make))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_bounded_and_keeps_what_is_in_use() {
        let mut recent = Recent::new(3);
        for key in 1..100 {
            *recent.entry(0, || 0) += 1;
            recent.entry(key, || 0);
            assert!(recent.young.len() + recent.old.len() <= 6);
        }
        assert_eq!(
            (
                *recent.entry(0, || 0),
                recent.contains(&1),
                recent.contains(&98)
            ),
            (99, false, true)
        );
    }
}
