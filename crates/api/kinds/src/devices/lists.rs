//! Lists and maps with a limit on their size, or with items that must differ.

use std::collections::HashSet;

use skiff_release::Release;

use super::changes;
use crate::Cursor;

/// The limit of most lists.
pub(super) const MAX_ITEMS: usize = 32;

/// The items to check in a list that may have at most this many.
pub(super) fn bounded(
    list: Cursor<'_>,
    most: usize,
    release: Release,
) -> impl Iterator<Item = Cursor<'_>> {
    let is_checked = list.at_most(most) || !release.has(changes::LISTS_CHECKED_AS_A_WHOLE);
    list.items().filter(move |_| is_checked)
}

/// [`bounded`], for items that must differ in the field `key`.
pub(super) fn keyed<'a>(
    list: Cursor<'a>,
    most: usize,
    key: &'static str,
    release: Release,
) -> impl Iterator<Item = Cursor<'a>> {
    let mut seen = HashSet::new();
    bounded(list, most, release).inspect(move |item| {
        if release.has(changes::LISTS_CHECKED_AS_A_WHOLE) {
            item.get(key).placed(*item).unique(&mut seen);
        } else {
            item.get(key).unique(&mut seen);
        }
    })
}

/// [`bounded`], for strings that must differ.
pub(super) fn distinct(
    list: Cursor<'_>,
    most: usize,
    release: Release,
) -> impl Iterator<Item = Cursor<'_>> {
    let mut seen = HashSet::new();
    bounded(list, most, release).inspect(move |item| _ = item.unique(&mut seen))
}

/// A map's entry. In its path, a key of more than `most` bytes loses its middle.
pub(super) fn entry<'a>(map: Cursor<'a>, key: &str, most: usize) -> Cursor<'a> {
    if key.len() <= most {
        return map.key(key);
    }

    let room = most - "...".len();
    let head = key.floor_char_boundary(room.div_ceil(2));
    let tail = key.floor_char_boundary(key.len() - room / 2);
    let short = format!("{}...{}", &key[..head], &key[tail..]);
    map.key(key).placed(map.key(&short))
}

/// Where the flaws of a map's key are reported.
pub(super) fn key_place<'a>(map: Cursor<'a>, entry: Cursor<'a>, release: Release) -> Cursor<'a> {
    if release.has(changes::KEYS_REPORTED_AT_MAP) {
        map
    } else {
        entry
    }
}
