//! Sets of characters, and those that Go has names for.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

/// The first and the last code point of each range, in order.
pub(super) type Set = Box<[(u32, u32)]>;

const POSIX_CLASSES: &str =
    "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";

pub(super) fn to_set(class: &ClassUnicode) -> Set {
    class
        .iter()
        .map(|range| (range.start().into(), range.end().into()))
        .collect()
}

/// A pattern may name surrogates, but no text holds one.
pub(super) fn range(first: u32, last: u32) -> ClassUnicode {
    let first = char::from_u32(first).unwrap_or('\u{e000}');
    let last = char::from_u32(last).unwrap_or('\u{d7ff}');
    ClassUnicode::new((first <= last).then(|| ClassUnicodeRange::new(first, last)))
}

/// `\d`, `\s` or `\w`, which are ASCII in Go.
pub(super) fn perl(letter: u8) -> Option<ClassUnicode> {
    let ranges: &[(char, char)] = match letter {
        b'd' => &[('0', '9')],
        b's' => &[('\t', '\n'), ('\x0c', '\r'), (' ', ' ')],
        b'w' => &[('0', '9'), ('A', 'Z'), ('_', '_'), ('a', 'z')],
        _ => return None,
    };
    Some(ClassUnicode::new(
        ranges
            .iter()
            .map(|&(first, last)| ClassUnicodeRange::new(first, last)),
    ))
}

/// `[:name:]`.
pub(super) fn posix(name: &str) -> Option<ClassUnicode> {
    POSIX_CLASSES
        .split(' ')
        .find(|known| *known == name)
        .and_then(|name| look_up(&format!("[[:{name}:]]")))
}

/// regex-syntax gives out its tables only through its parser.
pub(super) fn look_up(class: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(class).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        // A class of one character, such as the line separator.
        HirKind::Literal(only) => str::from_utf8(&only.0)
            .ok()?
            .chars()
            .next()
            .map(|it| range(it.into(), it.into())),
        _ => None,
    }
}
