//! The few kinds of character that one pattern can tell apart.
//!
//! An automaton over UTF-8 needs hundreds of states for `\pL`, and again for each repetition. So the text is spelt in
//! symbols first: ASCII stands for itself, and all other characters that are in the same sets share one symbol.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use regex_syntax::hir::{Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange, Hir};

use super::classes::Set;

/// The first code point, and the first symbol, that is not ASCII.
const BEYOND_ASCII: u32 = 0x80;

pub(super) struct Alphabet {
    /// The first code point of each run of characters that share a symbol, and that symbol. Sorted.
    runs: Box<[(u32, u32)]>,
    /// The first code point of each symbol beyond ASCII. Sorted.
    firsts: Box<[u32]>,
}

impl Alphabet {
    pub(super) fn new(sets: &[Set]) -> Self {
        // Each set gets a random tag. Going up the code points and flipping a tag at each edge of its set leaves a
        // signature of the sets that a character is in, without comparing each set with each run.
        let random = RandomState::new();
        let mut edges = vec![(BEYOND_ASCII, 0)];
        for (number, set) in sets.iter().enumerate() {
            let tag = u128::from(random.hash_one((number, 0))) << 64
                | u128::from(random.hash_one((number, 1)));
            for &(first, last) in set.iter().filter(|(_, last)| *last >= BEYOND_ASCII) {
                edges.extend([(first.max(BEYOND_ASCII), tag), (last + 1, tag)]);
            }
        }
        edges.sort_by_key(|(code, _)| *code);

        let mut runs = Vec::new();
        let mut firsts = Vec::new();
        let mut symbols = HashMap::new();
        let mut signature = 0;
        for together in edges.chunk_by(|a, b| a.0 == b.0) {
            let code = together[0].0;
            signature = together
                .iter()
                .fold(signature, |signature, (_, tag)| signature ^ tag);
            let symbol = symbols.entry(signature).or_insert_with(|| {
                firsts.push(code);
                BEYOND_ASCII + firsts.len() as u32 - 1
            });
            runs.push((code, *symbol));
        }

        Self {
            runs: runs.into(),
            firsts: firsts.into(),
        }
    }

    /// Whether there are too many symbols for one byte each, so that they are written as UTF-8.
    pub(super) fn is_wide(&self) -> bool {
        self.firsts.len() > 0x80
    }

    /// One of the sets that the alphabet was made from, as symbols.
    pub(super) fn class(&self, set: &Set) -> Hir {
        let ascii = set.iter().filter(|(first, _)| *first < BEYOND_ASCII);
        let ascii = ascii.map(|&(first, last)| (first, last.min(BEYOND_ASCII - 1)));

        // A symbol is in a set if its first character is.
        let symbols_below =
            |code| BEYOND_ASCII + self.firsts.partition_point(|first| *first < code) as u32;
        let others = set
            .iter()
            .map(|&(first, last)| symbols_below(first)..symbols_below(last + 1));
        let ranges = ascii.chain(
            others
                .filter(|it| !it.is_empty())
                .map(|it| (it.start, it.end - 1)),
        );

        Hir::class(if self.is_wide() {
            Class::Unicode(ClassUnicode::new(
                ranges.map(|(first, last)| ClassUnicodeRange::new(wide(first), wide(last))),
            ))
        } else {
            Class::Bytes(ClassBytes::new(
                ranges.map(|(first, last)| ClassBytesRange::new(first as u8, last as u8)),
            ))
        })
    }

    pub(super) fn spell<'t>(&self, text: &'t str) -> Cow<'t, [u8]> {
        if text.is_ascii() {
            return text.as_bytes().into();
        }
        let symbols = text.chars().map(|character| self.symbol(character));
        if self.is_wide() {
            return symbols.map(wide).collect::<String>().into_bytes().into();
        }
        let mut bytes = Vec::with_capacity(text.len());
        bytes.extend(symbols.map(|symbol| symbol as u8));
        bytes.into()
    }

    /// The bytes that a character takes when it is spelt.
    pub(super) fn width(&self, character: char) -> usize {
        if self.is_wide() {
            wide(self.symbol(character)).len_utf8()
        } else {
            1
        }
    }

    fn symbol(&self, character: char) -> u32 {
        let code = u32::from(character);
        if code < BEYOND_ASCII {
            return code;
        }
        self.runs[self.runs.partition_point(|(first, _)| *first <= code) - 1].1
    }
}

/// A symbol as a character, past the surrogates if it gets that far.
fn wide(symbol: u32) -> char {
    char::from_u32(if symbol < 0xd800 {
        symbol
    } else {
        symbol + 0x800
    })
    .unwrap_or(char::MAX)
}
