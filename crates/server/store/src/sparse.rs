//! Gives back the memory of a map that was once much larger.

use std::hash::Hash;

/// A map never gives up room by itself.
pub(crate) fn shrink_if_sparse<K: Eq + Hash, V>(map: &mut skiff_chance::HashMap<K, V>) {
    if map.capacity() > 1024 && map.len() < map.capacity() / 8 {
        map.shrink_to(map.len() * 2);
    }
}
