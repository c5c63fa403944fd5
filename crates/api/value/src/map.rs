//! A JSON object, in the order of its keys.

use std::collections::{BTreeMap, btree_map};
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};
use std::{fmt, slice, vec};

use crate::{Text, Value};

/// A map with more entries becomes a tree, so that filling it key by key does not take quadratic time.
const MOST_IN_ARRAY: usize = 64;

/// Values by key.
#[derive(Clone)]
pub struct Map(Layout);

#[derive(Clone)]
enum Layout {
    Array(Vec<Slot>),
    // Boxed, so that a map is no larger than an array.
    Tree(Box<Tree>),
}

/// A large map, or one that remembers its text.
#[derive(Clone)]
struct Tree {
    entries: BTreeMap<Text, Value>,
    text: Option<Box<str>>,
}

impl Deref for Tree {
    type Target = BTreeMap<Text, Value>;

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}

impl DerefMut for Tree {
    /// The text may no longer be true of the entries.
    #[inline(never)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.text = None;
        &mut self.entries
    }
}

/// An entry of a small map.
#[derive(Clone, PartialEq)]
pub struct Slot {
    /// Decides most comparisons without a look at the key.
    head: u64,
    key: Text,
    value: Value,
}

impl Slot {
    #[inline]
    pub(crate) fn new(key: Text, value: Value) -> Self {
        let head = head(&key);
        Self { head, key, value }
    }
}

#[allow(missing_docs)]
impl Map {
    /// `None` if a key is repeated.
    pub(crate) fn of_distinct(mut slots: Vec<Slot>) -> Option<Self> {
        slots.sort_unstable_by(|a, b| a.head.cmp(&b.head).then_with(|| a.key.cmp(&b.key)));
        let is_repeated =
            |pair: &[Slot]| pair[0].head == pair[1].head && pair[0].key == pair[1].key;
        if slots.windows(2).any(is_repeated) {
            return None;
        }

        let mut map = Self(Layout::Array(slots));
        if map.len() > MOST_IN_ARRAY {
            map.grow_tree();
        }
        Some(map)
    }

    #[inline]
    pub const fn new() -> Self {
        Self(Layout::Array(Vec::new()))
    }

    #[inline]
    pub fn with_capacity(capacity: usize) -> Self {
        Self(Layout::Array(Vec::with_capacity(
            capacity.min(MOST_IN_ARRAY),
        )))
    }

    /// Remembers the JSON that it was read from, until an entry is borrowed mutably. Two maps that both have a text are
    /// equal only if their texts are; a map without one stands for any spelling of its entries.
    pub fn with_text(self, text: Box<str>) -> Self {
        Self(Layout::Tree(Box::new(Tree {
            entries: self.into_iter().collect(),
            text: Some(text),
        })))
    }

    /// See [`Self::with_text`].
    pub fn text(&self) -> Option<&str> {
        match &self.0 {
            Layout::Array(_) => None,
            Layout::Tree(tree) => tree.text.as_deref(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Layout::Array(entries) => entries.len(),
            Layout::Tree(tree) => tree.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(never)]
    pub fn get(&self, key: &str) -> Option<&Value> {
        match &self.0 {
            Layout::Array(entries) => find(entries, key).map(|index| &entries[index].value),
            Layout::Tree(tree) => tree.get(key),
        }
    }

    #[inline(never)]
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        match &mut self.0 {
            Layout::Array(entries) => find(entries, key).map(|index| &mut entries[index].value),
            Layout::Tree(tree) => tree.get_mut(key),
        }
    }

    #[inline]
    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Returns the value that it replaces.
    pub fn insert(&mut self, key: Text, value: Value) -> Option<Value> {
        self.make_room();
        let head = head(&key);
        match &mut self.0 {
            Layout::Array(entries) if entries.last().is_none_or(|last| last.head < head) => {
                entries.push(Slot { head, key, value });
                None
            }
            Layout::Array(entries) => match place(entries, head, &key) {
                Ok(index) => Some(std::mem::replace(&mut entries[index].value, value)),
                Err(index) => {
                    entries.insert(index, Slot { head, key, value });
                    None
                }
            },
            Layout::Tree(tree) => tree.insert(key, value),
        }
    }

    pub fn get_or_insert_with(&mut self, key: &str, value: impl FnOnce() -> Value) -> &mut Value {
        self.make_room();
        match &mut self.0 {
            Layout::Array(entries) => {
                let index = place(entries, head(key), key).unwrap_or_else(|index| {
                    entries.insert(
                        index,
                        Slot {
                            head: head(key),
                            key: key.into(),
                            value: value(),
                        },
                    );
                    index
                });
                &mut entries[index].value
            }
            Layout::Tree(tree) => tree.entry(key.into()).or_insert_with(value),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        match &mut self.0 {
            Layout::Array(entries) => Some(entries.remove(find(entries, key)?).value),
            Layout::Tree(tree) => tree.remove(key),
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Text, &mut Value) -> bool) {
        match &mut self.0 {
            Layout::Array(entries) => entries.retain_mut(|slot| keep(&slot.key, &mut slot.value)),
            Layout::Tree(tree) => {
                tree.retain(&mut keep as &mut dyn FnMut(&Text, &mut Value) -> bool)
            }
        }
    }

    pub fn clear(&mut self) {
        *self = Self::new();
    }

    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        match &self.0 {
            Layout::Array(entries) => Iter::Array(entries.iter()),
            Layout::Tree(tree) => Iter::Tree(Box::new(tree.iter())),
        }
    }

    #[inline]
    pub fn iter_mut(&mut self) -> IterMut<'_> {
        match &mut self.0 {
            Layout::Array(entries) => IterMut::Array(entries.iter_mut()),
            Layout::Tree(tree) => IterMut::Tree(Box::new(tree.iter_mut())),
        }
    }

    #[inline]
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Text> + Clone {
        self.iter().map(|entry| entry.0)
    }

    #[inline]
    pub fn values(&self) -> impl DoubleEndedIterator<Item = &Value> + Clone {
        self.iter().map(|entry| entry.1)
    }

    #[inline]
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.iter_mut().map(|entry| entry.1)
    }

    #[inline]
    fn make_room(&mut self) {
        if matches!(&self.0, Layout::Array(entries) if entries.len() >= MOST_IN_ARRAY) {
            self.grow_tree();
        }
    }

    #[cold]
    fn grow_tree(&mut self) {
        self.0 = Layout::Tree(Box::new(Tree {
            entries: std::mem::take(self).into_iter().collect(),
            text: None,
        }));
    }
}

/// A key's first eight bytes as a number, which sorts as they do.
#[inline]
fn head(key: &str) -> u64 {
    let key = key.as_bytes();
    let word = |bytes: &[u8; 4]| u64::from(u32::from_be_bytes(*bytes));
    match (key.first_chunk(), key.first_chunk().zip(key.last_chunk())) {
        (Some(eight), _) => u64::from_be_bytes(*eight),
        // The two words overlap, and agree where they do.
        (_, Some((first, last))) => word(first) << 32 | word(last) << (64 - 8 * key.len()),
        _ => key
            .iter()
            .zip([56, 48, 40])
            .fold(0, |head, (byte, shift)| head | u64::from(*byte) << shift),
    }
}

#[inline]
fn find(slots: &[Slot], key: &str) -> Option<usize> {
    let head = head(key);
    for (index, slot) in slots.iter().enumerate() {
        if slot.head < head {
            continue;
        }
        if slot.head > head {
            break;
        }
        let ours = slot.key.as_bytes();
        let theirs = key.as_bytes();
        // Up to sixteen bytes, the last eight say all that the first have not.
        if ours.len() == theirs.len()
            && ours.last_chunk::<8>() == theirs.last_chunk()
            && (ours.len() <= 16 || ours == theirs)
        {
            return Some(index);
        }
    }
    None
}

/// Where `key` is, or else where it belongs.
#[inline]
fn place(slots: &[Slot], head: u64, key: &str) -> Result<usize, usize> {
    for (index, slot) in slots.iter().enumerate() {
        if slot.head < head {
            continue;
        }
        if slot.head > head {
            return Err(index);
        }
        let order = if key.len() <= 8 {
            slot.key.len().cmp(&key.len())
        } else {
            slot.key.as_str().cmp(key)
        };
        if order.is_ge() {
            return if order.is_eq() { Ok(index) } else { Err(index) };
        }
    }
    Err(slots.len())
}

macro_rules! iterator {
    ($(#[$attribute:meta])* $name:ident $(<$life:lifetime>)?: $item:ty, $array:ty, $tree:ty, $entry:ident => $split:expr) => {
        /// A map's entries, in the order of their keys.
        $(#[$attribute])*
        #[allow(missing_docs)]
        pub enum $name $(<$life>)? {
            Array($array),
            Tree(Box<$tree>),
        }

        impl $(<$life>)? Iterator for $name $(<$life>)? {
            type Item = $item;

            #[inline]
            fn next(&mut self) -> Option<$item> {
                #[cold]
                #[inline(never)]
                fn rarely<I: Iterator>(entries: &mut I) -> Option<I::Item> {
                    entries.next()
                }
                match self {
                    Self::Array(entries) => entries.next().map(|$entry| $split),
                    Self::Tree(entries) => rarely(entries),
                }
            }

            #[inline]
            fn size_hint(&self) -> (usize, Option<usize>) {
                match self {
                    Self::Array(entries) => entries.size_hint(),
                    Self::Tree(entries) => entries.size_hint(),
                }
            }
        }

        impl $(<$life>)? DoubleEndedIterator for $name $(<$life>)? {
            fn next_back(&mut self) -> Option<$item> {
                match self {
                    Self::Array(entries) => entries.next_back().map(|$entry| $split),
                    Self::Tree(entries) => entries.next_back(),
                }
            }
        }
    };
}

iterator!(#[derive(Clone)] Iter<'m>: (&'m Text, &'m Value), slice::Iter<'m, Slot>, btree_map::Iter<'m, Text, Value>,
    slot => (&slot.key, &slot.value));
iterator!(IterMut<'m>: (&'m Text, &'m mut Value), slice::IterMut<'m, Slot>, btree_map::IterMut<'m, Text, Value>,
    slot => (&slot.key, &mut slot.value));
iterator!(IntoIter: (Text, Value), vec::IntoIter<Slot>, btree_map::IntoIter<Text, Value>,
    slot => (slot.key, slot.value));

impl<'m> IntoIterator for &'m Map {
    type Item = (&'m Text, &'m Value);
    type IntoIter = Iter<'m>;

    #[inline]
    fn into_iter(self) -> Iter<'m> {
        self.iter()
    }
}

impl<'m> IntoIterator for &'m mut Map {
    type Item = (&'m Text, &'m mut Value);
    type IntoIter = IterMut<'m>;

    #[inline]
    fn into_iter(self) -> IterMut<'m> {
        self.iter_mut()
    }
}

impl IntoIterator for Map {
    type Item = (Text, Value);
    type IntoIter = IntoIter;

    #[inline]
    fn into_iter(self) -> IntoIter {
        match self.0 {
            Layout::Array(entries) => IntoIter::Array(entries.into_iter()),
            Layout::Tree(tree) => IntoIter::Tree(Box::new(tree.entries.into_iter())),
        }
    }
}

impl Extend<(Text, Value)> for Map {
    fn extend<I: IntoIterator<Item = (Text, Value)>>(&mut self, entries: I) {
        entries
            .into_iter()
            .for_each(|(key, value)| drop(self.insert(key, value)));
    }
}

impl FromIterator<(Text, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (Text, Value)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        let mut map = Self::with_capacity(entries.size_hint().0);
        map.extend(entries);
        map
    }
}

impl Default for Map {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Layout::Array(ours), Layout::Array(theirs)) => ours == theirs,
            _ => match self.text().zip(other.text()) {
                Some((ours, theirs)) => ours == theirs,
                None => self.len() == other.len() && self.iter().eq(other),
            },
        }
    }
}

impl Eq for Map {}

impl Hash for Map {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.len().hash(state);
        self.iter().for_each(|entry| entry.hash(state));
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_map().entries(self).finish()
    }
}
