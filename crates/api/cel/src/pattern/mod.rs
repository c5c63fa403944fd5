//! Regular expressions in Go's dialect: checked by parsing alone, and compiled when first used.

mod alphabet;
pub(crate) mod cache;
mod classes;
mod syntax;
mod tree;
mod unicode;

use std::sync::OnceLock;

use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::hir::{Hir, Repetition};

use self::alphabet::Alphabet;
use self::tree::{Node, Parsed};

/// Above this many instructions a DFA would not pay for the second automaton that it needs.
const LARGEST_FOR_DFA: usize = 50_000;
/// Enough for the most instructions that Go allows.
const MAX_AUTOMATON_BYTES: usize = 512 << 20;

/// A regular expression.
pub struct Pattern {
    source: Box<str>,
    compiled: OnceLock<Result<Box<Compiled>, String>>,
}

/// An automaton over the symbols of an [`Alphabet`].
pub(crate) struct Compiled {
    alphabet: Alphabet,
    automaton: Regex,
}

/// An expression that is valid, and whose cost is known.
pub(crate) struct Checked(Parsed);

impl Pattern {
    /// One that a schema or an expression spells out. A flaw shows when it is used.
    pub fn new(source: &str) -> Pattern {
        Pattern {
            source: source.into(),
            compiled: OnceLock::new(),
        }
    }

    /// Whether Go would compile it.
    pub fn check(source: &str) -> Result<(), String> {
        Checked::new(source).map(drop)
    }

    /// The text as it was given.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether it matches anywhere in the text.
    pub fn is_match(&self, text: &str) -> Result<bool, &str> {
        self.compiled().map(|compiled| compiled.is_match(text))
    }

    pub(crate) fn compiled(&self) -> Result<&Compiled, &str> {
        let compile = || Checked::new(&self.source)?.compile().map(Box::new);
        self.compiled
            .get_or_init(compile)
            .as_deref()
            .map_err(String::as_str)
    }
}

impl Checked {
    pub(crate) fn new(source: &str) -> Result<Self, String> {
        syntax::parse(source)
            .map(Self)
            .map_err(|why| format!("error parsing regexp: {why}: `{source:.256}`"))
    }

    /// The time and the memory that compiling takes are in proportion to this.
    pub(crate) fn weight(&self) -> usize {
        self.0.instructions + self.0.ranges
    }

    pub(crate) fn compile(self) -> Result<Compiled, String> {
        let Parsed {
            root,
            sets,
            instructions,
            ..
        } = self.0;
        let alphabet = Alphabet::new(&sets);
        let sets: Vec<_> = sets.iter().map(|set| alphabet.class(set)).collect();

        let config = Regex::config()
            .utf8_empty(alphabet.is_wide())
            .which_captures(WhichCaptures::Implicit)
            .nfa_size_limit(Some(MAX_AUTOMATON_BYTES))
            .hybrid(instructions <= LARGEST_FOR_DFA)
            .dfa(false);
        let automaton = Regex::builder()
            .configure(config)
            .build_from_hir(&lower(&root, &sets));
        let automaton = automaton.map_err(|_| "error parsing regexp: expression too large")?;
        Ok(Compiled {
            alphabet,
            automaton,
        })
    }
}

impl Compiled {
    pub(crate) fn is_match(&self, text: &str) -> bool {
        self.automaton.is_match(&*self.alphabet.spell(text))
    }

    /// The first `most` matches that do not overlap.
    pub(crate) fn find<'t>(&self, text: &'t str, most: usize) -> Vec<&'t str> {
        let symbols = self.alphabet.spell(text);
        let matches = self.automaton.find_iter(&*symbols).take(most);
        if text.is_ascii() {
            return matches.map(|found| &text[found.range()]).collect();
        }

        // Matches come in order, so one walk takes all their offsets from the symbols back to the text.
        let mut rest = text.chars();
        let mut passed = 0;
        let mut offset_in_text = |offset| {
            while passed < offset
                && let Some(character) = rest.next()
            {
                passed += self.alphabet.width(character);
            }
            text.len() - rest.as_str().len()
        };
        matches
            .map(|found| &text[offset_in_text(found.start())..offset_in_text(found.end())])
            .collect()
    }
}

fn lower(node: &Node, sets: &[Hir]) -> Hir {
    let all = |nodes: &[Node]| nodes.iter().map(|node| lower(node, sets)).collect();
    match node {
        Node::Ascii(byte) => Hir::literal([*byte]),
        Node::Set(number) => sets[*number].clone(),
        Node::Anchor(look) => Hir::look(*look),
        Node::Sequence(nodes) => Hir::concat(all(nodes)),
        Node::Choice(nodes) => Hir::alternation(all(nodes)),
        Node::Repeat(node, count) => Hir::repetition(Repetition {
            min: count.least,
            max: count.most,
            greedy: count.is_greedy,
            sub: Box::new(lower(node, sets)),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compile(source: &str) -> Compiled {
        Checked::new(source).unwrap().compile().unwrap()
    }

    #[test]
    fn a_repeated_unicode_class_takes_no_more_memory_than_an_ascii_one() {
        let bytes = |source| compile(source).automaton.memory_usage();
        let ascii = bytes(r"^[A-Za-z0-9_]{0,1000}$");
        assert!(ascii < 400_000, "{ascii}");
        for source in [
            r"^[\p{L}\p{N}]{0,1000}$",
            r"(?i)^\pL{0,1000}$",
            r"^.{0,1000}$",
            r"^[^\p{Han}]{0,1000}$",
        ] {
            assert!(
                bytes(source) <= ascii,
                "{source}: {} bytes, against {ascii}",
                bytes(source)
            );
        }
    }

    #[test]
    fn a_counted_repetition_counts_characters() {
        let pattern = compile(r"^[\p{L}\p{N}]{0,1000}$");
        assert!(pattern.is_match(&"aß語𝒜٣".repeat(200)));
        assert!(!pattern.is_match(&"語".repeat(1001)));
        assert!(!pattern.is_match("Größe€"));
    }

    #[test]
    fn a_pattern_may_tell_more_characters_apart_than_a_byte_can() {
        let words: Vec<String> = ('\u{4e00}'..)
            .take(3000)
            .map(|first| format!("{first}é"))
            .collect();
        let pattern = compile(&format!(r"(?:{})\pL{{0,2}}", words.join("|")));
        assert!(pattern.alphabet.is_wide());

        let text = format!("€{}aß語 {}, 語é", words[2999], words[0]);
        assert_eq!(
            pattern.find(&text, 9),
            [&format!("{}aß", words[2999]), &words[0]]
        );
    }

    #[test]
    fn the_limits_are_gos() {
        let nested = |depth| format!("{}a{}", "(".repeat(depth), ")".repeat(depth));
        let cases = [
            (nested(999), None),
            (nested(1000), Some("nests too deeply")),
            ("(?:".repeat(100_000), Some("nests too deeply")),
            ("(a{10}){100}".into(), None),
            ("((a{10})*){101}".into(), Some("invalid repeat count")),
            ("((a{1000}){0}){1000}".into(), None),
            ("a{1000}".repeat(3355), None),
            ("a{1000}".repeat(3356), Some("too large")),
        ];

        let check = move || {
            for (source, refusal) in cases {
                match (Pattern::check(&source), refusal) {
                    (Ok(()), None) => {}
                    (Err(why), Some(phrase)) if why.contains(phrase) => {}
                    (other, _) => panic!("{source:.40}: {other:?}"),
                }
            }
            let deepest = format!("{}a{}", "(?:a|b".repeat(499), ")".repeat(499));
            assert!(compile(&deepest).is_match("bba"));
        };
        // The stack that a server's threads have.
        std::thread::Builder::new()
            .stack_size(8 << 20)
            .spawn(check)
            .unwrap()
            .join()
            .unwrap();
    }
}
