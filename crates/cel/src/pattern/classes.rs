//! Sets of characters, and those that Go has names for.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

/// The first and the last code point of each range, in order.
pub(super) type Set = Box<[(u32, u32)]>;

const POSIX_CLASSES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";

/// Every character that has another case is among these.
static CASED: LazyLock<ClassUnicode> =
    LazyLock::new(|| look_up(r"\p{Changes_When_Casemapped}").expect("regex-syntax has the Unicode properties"));

pub(super) fn to_set(class: &ClassUnicode) -> Set {
    class.iter().map(|range| (range.start().into(), range.end().into())).collect()
}

/// A pattern may name surrogates, but no text holds one.
pub(super) fn range(first: u32, last: u32) -> ClassUnicode {
    let first = char::from_u32(first).unwrap_or('\u{e000}');
    let last = char::from_u32(last).unwrap_or('\u{d7ff}');
    ClassUnicode::new((first <= last).then(|| ClassUnicodeRange::new(first, last)))
}

/// regex-syntax looks up each character of a range, which takes milliseconds for a wide one.
pub(super) fn add_other_cases(class: &mut ClassUnicode) {
    let mut cased = class.clone();
    cased.intersect(&CASED);
    cased.case_fold_simple();
    class.union(&cased);
}

/// `\d`, `\s` or `\w`, which are ASCII in Go.
pub(super) fn perl(letter: u8) -> Option<ClassUnicode> {
    let ranges: &[(char, char)] = match letter {
        b'd' => &[('0', '9')],
        b's' => &[('\t', '\n'), ('\x0c', '\r'), (' ', ' ')],
        b'w' => &[('0', '9'), ('A', 'Z'), ('_', '_'), ('a', 'z')],
        _ => return None,
    };
    Some(ClassUnicode::new(ranges.iter().map(|&(first, last)| ClassUnicodeRange::new(first, last))))
}

/// `[:name:]`.
pub(super) fn posix(name: &str) -> Option<ClassUnicode> {
    POSIX_CLASSES.split(' ').find(|known| *known == name).and_then(|name| look_up(&format!("[[:{name}:]]")))
}

/// A general category or a script.
pub(super) fn unicode(name: &str) -> Option<ClassUnicode> {
    if name == "Cs" {
        return Some(ClassUnicode::empty());
    }
    if !name.chars().all(|c| c.is_ascii_alphabetic() || " _-".contains(c)) {
        return None;
    }
    ["gc", "sc"].into_iter().find_map(|property| look_up(&format!(r"\p{{{property}={name}}}")))
}

/// regex-syntax gives out its tables only through its parser.
fn look_up(class: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(class).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        // A class of one character, such as the line separator.
        HirKind::Literal(only) => str::from_utf8(&only.0).ok()?.chars().next().map(|it| range(it.into(), it.into())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_character_outside_the_cased_ones_has_another_case() {
        let mut others = CASED.clone();
        others.negate();

        let mut folded = ClassUnicode::new(others.iter().copied());
        folded.case_fold_simple();
        assert_eq!(to_set(&folded), to_set(&others));
    }
}
