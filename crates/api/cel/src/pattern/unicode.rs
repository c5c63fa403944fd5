//! Unicode as Go 1.25 knows it: version 15.0, where the tables of regex-syntax are newer.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use super::classes::look_up;

const CATEGORIES: &str = "\
    C Cc Cf Cn Co Cs L LC Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs \
    Cased_Letter Close_Punctuation Combining_Mark Connector_Punctuation Control Currency_Symbol Dash_Punctuation \
    Decimal_Number Enclosing_Mark Final_Punctuation Format Initial_Punctuation Letter Letter_Number Line_Separator \
    Lowercase_Letter Mark Math_Symbol Modifier_Letter Modifier_Symbol Nonspacing_Mark Number Open_Punctuation Other \
    Other_Letter Other_Number Other_Punctuation Other_Symbol Paragraph_Separator Private_Use Punctuation Separator \
    Space_Separator Spacing_Mark Surrogate Symbol Titlecase_Letter Unassigned Uppercase_Letter cntrl digit punct Any \
    ASCII Assigned";

/// Go cannot find a script whose name has several words, such as `Old_Italic`, however it is spelt.
const SCRIPTS: &str = "\
    Adlam Ahom Arabic Armenian Avestan Balinese Bamum Batak Bengali Bhaiksuki Bopomofo Brahmi Braille Buginese Buhid \
    Carian Chakma Cham Cherokee Chorasmian Common Coptic Cuneiform Cypriot Cyrillic Deseret Devanagari Dogra \
    Duployan Elbasan Elymaic Ethiopic Georgian Glagolitic Gothic Grantha Greek Gujarati Gurmukhi Han Hangul Hanunoo \
    Hatran Hebrew Hiragana Inherited Javanese Kaithi Kannada Katakana Kawi Kharoshthi Khmer Khojki Khudawadi Lao \
    Latin Lepcha Limbu Lisu Lycian Lydian Mahajani Makasar Malayalam Mandaic Manichaean Marchen Medefaidrin Miao \
    Modi Mongolian Mro Multani Myanmar Nabataean Nandinagari Newa Nko Nushu Ogham Oriya Osage Osmanya Palmyrene \
    Phoenician Rejang Runic Samaritan Saurashtra Sharada Shavian Siddham Sinhala Sogdian Soyombo Sundanese Syriac \
    Tagalog Tagbanwa Takri Tamil Tangsa Tangut Telugu Thaana Thai Tibetan Tifinagh Tirhuta Toto Ugaritic Vai \
    Vithkuqi Wancho Yezidi Yi";

/// A nonspacing mark in 15.0, and a spacing one since.
const AHOM_MEDIAL_RA: char = '\u{1171e}';
/// Each folds to another old character, but only since 15.1.
const FOLDED_LATER: [char; 6] = [
    '\u{390}', '\u{1fd3}', '\u{3b0}', '\u{1fe3}', '\u{fb05}', '\u{fb06}',
];

static ASSIGNED: LazyLock<ClassUnicode> = LazyLock::new(|| {
    // Noncharacters have an age too.
    let mut assigned = property("Age=15.0");
    assigned.difference(&property("gc=Cn"));
    assigned
});

/// Every character that has another case is among these.
static CASED: LazyLock<ClassUnicode> = LazyLock::new(|| {
    let mut cased = property("Changes_When_Casemapped");
    cased.intersect(&ASSIGNED);
    cased.difference(&class_of(FOLDED_LATER));
    cased
});

/// A general category or a script. Case, spaces, `_` and `-` do not count in its name.
pub(super) fn class(name: &str, ignores_case: bool) -> Option<ClassUnicode> {
    static CLASSES: LazyLock<HashMap<String, (&str, OnceLock<ClassUnicode>)>> =
        LazyLock::new(|| {
            let categories = CATEGORIES.split(' ').map(|name| (name, "gc"));
            let scripts = SCRIPTS.split(' ').map(|name| (name, "sc"));
            categories
                .chain(scripts)
                .map(|(name, kind)| (loose(name), (kind, OnceLock::new())))
                .collect()
        });

    let (name, (kind, class)) = CLASSES.get_key_value(&loose(name))?;
    let mut class = class.get_or_init(|| build(kind, name)).clone();

    // Go has no table of other cases for this one category.
    if ignores_case && !matches!(name.as_str(), "lc" | "casedletter") {
        add_other_cases(&mut class);
    }
    Some(class)
}

/// regex-syntax looks up each character of a range, which takes milliseconds for a wide one.
pub(super) fn add_other_cases(class: &mut ClassUnicode) {
    let mut cased = class.clone();
    cased.intersect(&CASED);
    cased.case_fold_simple();

    if !cased.is_ascii() {
        cased.intersect(&CASED);
    }
    class.union(&cased);
}

fn loose(name: &str) -> String {
    name.replace([' ', '_', '-'], "").to_ascii_lowercase()
}

fn build(kind: &str, name: &str) -> ClassUnicode {
    // No text holds a surrogate.
    if matches!(name, "cs" | "surrogate") {
        return ClassUnicode::empty();
    }

    let mut class = property(&format!("{kind}={name}"));
    match name {
        "any" => {}
        "c" | "other" | "cn" | "unassigned" => {
            let mut unassigned = ASSIGNED.clone();
            unassigned.negate();
            class.union(&unassigned);
        }
        _ => class.intersect(&ASSIGNED),
    }

    match name {
        "mn" | "nonspacingmark" => class.union(&class_of([AHOM_MEDIAL_RA])),
        "mc" | "spacingmark" => class.difference(&class_of([AHOM_MEDIAL_RA])),
        _ => {}
    }
    class
}

fn property(query: &str) -> ClassUnicode {
    look_up(&format!(r"\p{{{query}}}")).expect("regex-syntax has the Unicode properties")
}

fn class_of(characters: impl IntoIterator<Item = char>) -> ClassUnicode {
    ClassUnicode::new(
        characters
            .into_iter()
            .map(|it| ClassUnicodeRange::new(it, it)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(class: &ClassUnicode) -> usize {
        class
            .iter()
            .map(|range| (range.start()..=range.end()).count())
            .sum()
    }

    /// The sums are those of Go's tables, so a newer regex-syntax that moves an old character fails here.
    #[test]
    fn classes_are_as_large_as_in_go() {
        let weighed = |names: &str| -> usize {
            names
                .split(' ')
                .zip(1..)
                .map(|(name, weight)| weight * count(&class(name, false).unwrap()))
                .sum()
        };
        assert_eq!(
            [weighed(CATEGORIES), weighed(SCRIPTS)],
            [271_388_015, 6_201_510]
        );
    }
}
