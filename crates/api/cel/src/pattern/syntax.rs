//! Reads Go's syntax of regular expressions into a tree, within Go's limits.

use std::collections::HashMap;

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange, Look};

use super::classes::{self, Set};
use super::tree::{
    BAD_COUNT, Count, MAX_HEIGHT, MAX_RANGES, MAX_REPEAT, Node, Parsed, Part, Read, TOO_DEEP,
    TOO_LARGE,
};
use super::unicode;
use crate::lexer::{skip, take_while};

const BAD_CLASS: &str = "invalid character class range";

pub(super) fn parse(source: &str) -> Read<Parsed> {
    let mut reader = Reader {
        rest: source,
        flags: Flags::default(),
        sets: HashMap::new(),
        ranges: 0,
    };
    let root = reader.choice(0)?;
    if !reader.rest.is_empty() {
        return Err("unexpected )");
    }

    let mut sets: Vec<_> = reader.sets.into_iter().collect();
    sets.sort_unstable_by_key(|(_, number)| *number);
    let sets = sets.into_iter().map(|(set, _)| set).collect();
    Ok(Parsed {
        root: root.node,
        sets,
        instructions: root.instructions,
        ranges: reader.ranges,
    })
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    is_multiline: bool,
    dot_takes_newline: bool,
    is_lazy: bool,
}

struct Reader<'a> {
    rest: &'a str,
    flags: Flags,
    sets: HashMap<Set, usize>,
    ranges: usize,
}

impl<'a> Reader<'a> {
    /// Reads up to a closing parenthesis.
    fn choice(&mut self, depth: usize) -> Read<Part> {
        let mut branches = vec![self.sequence(depth)?];
        while skip(&mut self.rest, "|") {
            branches.push(self.sequence(depth)?);
        }
        let joints = branches.len() - 1;
        Part::join(branches, Node::Choice, joints)
    }

    fn sequence(&mut self, depth: usize) -> Read<Part> {
        let mut parts = Vec::new();
        let mut follows_count = false;
        while !self.rest.is_empty() && !self.rest.starts_with([')', '|']) {
            let count = self.count()?;
            match count {
                None => self.atom(depth, &mut parts)?,
                Some(_) if follows_count => return Err("invalid nested repetition operator"),
                Some(count) => {
                    let operand = parts
                        .pop()
                        .ok_or("missing argument to repetition operator")?;
                    parts.push(operand.repeated(count)?);
                }
            }
            follows_count = count.is_some();
        }
        Part::join(parts, Node::Sequence, 0)
    }

    /// Reads a repetition operator, if one comes next.
    fn count(&mut self) -> Read<Option<Count>> {
        let marks = [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))];
        let marked = marks
            .into_iter()
            .find(|(mark, _)| skip(&mut self.rest, mark))
            .map(|(_, bounds)| bounds);
        let Some((least, most)) = marked.or_else(|| self.braced_count()) else {
            return Ok(None);
        };

        if !(least..=MAX_REPEAT as u32).contains(&most.unwrap_or(least)) {
            return Err(BAD_COUNT);
        }
        Ok(Some(Count {
            least,
            most,
            is_greedy: skip(&mut self.rest, "?") == self.flags.is_lazy,
        }))
    }

    /// A brace that opens no well-formed count is plain text.
    fn braced_count(&mut self) -> Option<(u32, Option<u32>)> {
        let number = |rest: &mut &str| {
            let digits = take_while(rest, |c| c.is_ascii_digit());
            let is_plain = digits == "0" || digits.starts_with(|c| c != '0');
            is_plain.then(|| digits.parse().unwrap_or(u32::MAX))
        };

        let mut rest = self.rest.strip_prefix('{')?;
        let least = number(&mut rest)?;
        let most = match skip(&mut rest, ",") {
            false => Some(least),
            true if rest.starts_with('}') => None,
            true => Some(number(&mut rest)?),
        };
        self.rest = rest.strip_prefix('}')?;
        Some((least, most))
    }

    /// Quoted text adds a part for each character, and a change of flags adds none.
    fn atom(&mut self, depth: usize, parts: &mut Vec<Part>) -> Read<()> {
        if skip(&mut self.rest, "(") {
            parts.extend(self.group(depth)?);
        } else if skip(&mut self.rest, r"\Q") {
            let quoted;
            (quoted, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            for character in quoted.chars() {
                parts.push(Part::leaf(self.literal(character.into())?));
            }
        } else {
            parts.push(Part::leaf(self.single()?));
        }
        Ok(())
    }

    /// An anchor, or what matches one character.
    fn single(&mut self) -> Read<Node> {
        let (start, end) = if self.flags.is_multiline {
            (Look::StartLF, Look::EndLF)
        } else {
            (Look::Start, Look::End)
        };
        let anchors = [
            ("^", start),
            ("$", end),
            (r"\A", Look::Start),
            (r"\z", Look::End),
            (r"\b", Look::WordAscii),
            (r"\B", Look::WordAsciiNegate),
        ];
        if let Some((_, look)) = anchors
            .into_iter()
            .find(|(mark, _)| skip(&mut self.rest, mark))
        {
            return Ok(Node::Anchor(look));
        }

        let class = if skip(&mut self.rest, ".") {
            let newline =
                (!self.flags.dot_takes_newline).then(|| ClassUnicodeRange::new('\n', '\n'));
            self.with_case_and_sign(ClassUnicode::new(newline), true)
        } else if skip(&mut self.rest, "[") {
            self.bracketed_class()?
        } else if let Some(class) = self.named_class()? {
            class
        } else {
            return self.character().and_then(|code| self.literal(code));
        };
        self.set(&class)
    }

    /// `None` if it only changes the flags.
    fn group(&mut self, depth: usize) -> Read<Option<Part>> {
        let outer_flags = self.flags;
        let mut captures = true;
        if skip(&mut self.rest, "?P<") || skip(&mut self.rest, "?<") {
            let name = take_while(&mut self.rest, |c| c.is_ascii_alphanumeric() || c == '_');
            if name.is_empty() || !skip(&mut self.rest, ">") {
                return Err("invalid named capture");
            }
        } else if skip(&mut self.rest, "?") {
            self.change_flags()?;
            if self.take() == Some(')') {
                return Ok(None);
            }
            captures = false;
        }

        if depth >= MAX_HEIGHT {
            return Err(TOO_DEEP);
        }
        let inside = self.choice(depth + 1)?;
        self.flags = outer_flags;
        if !skip(&mut self.rest, ")") {
            return Err("missing closing )");
        }
        if captures {
            inside.captured().map(Some)
        } else {
            Ok(Some(inside))
        }
    }

    /// Reads up to the colon or the parenthesis that ends the flags.
    fn change_flags(&mut self) -> Read<()> {
        let is_flag = |c| "imsU".contains(c);
        let set = take_while(&mut self.rest, is_flag);
        let cleared = skip(&mut self.rest, "-").then(|| take_while(&mut self.rest, is_flag));
        if cleared == Some("") || !self.rest.starts_with([':', ')']) {
            return Err("invalid or unsupported Perl syntax");
        }

        let Flags {
            ignores_case,
            is_multiline,
            dot_takes_newline,
            is_lazy,
        } = &mut self.flags;
        for (letter, flag) in [
            ('i', ignores_case),
            ('m', is_multiline),
            ('s', dot_takes_newline),
            ('U', is_lazy),
        ] {
            *flag = (*flag || set.contains(letter))
                && !cleared.is_some_and(|cleared| cleared.contains(letter));
        }
        Ok(())
    }

    fn bracketed_class(&mut self) -> Read<ClassUnicode> {
        let is_negated = skip(&mut self.rest, "^");
        let mut ranges = Vec::new();
        // A bracket in first place is a member.
        loop {
            let member = self.class_member()?;
            ranges.extend_from_slice(member.ranges());
            if self.ranges + ranges.len() > MAX_RANGES {
                return Err(TOO_LARGE);
            }
            if skip(&mut self.rest, "]") {
                break;
            }
        }

        let mut class = ClassUnicode::new(ranges);
        if is_negated {
            class.negate();
        }
        Ok(class)
    }

    fn class_member(&mut self) -> Read<ClassUnicode> {
        if let Some((mut name, rest)) = self
            .rest
            .strip_prefix("[:")
            .and_then(|rest| rest.split_once(":]"))
        {
            self.rest = rest;
            let is_negated = skip(&mut name, "^");
            return Ok(self.with_case_and_sign(classes::posix(name).ok_or(BAD_CLASS)?, is_negated));
        }
        if let Some(class) = self.named_class()? {
            return Ok(class);
        }

        let first = self.character()?;
        let is_range = !self.rest.starts_with("-]") && skip(&mut self.rest, "-");
        let last = if is_range { self.character()? } else { first };
        if last < first {
            return Err(BAD_CLASS);
        }
        Ok(self.with_case_and_sign(classes::range(first, last), false))
    }

    /// Reads `\d`, `\pL` or the like, if that comes next.
    fn named_class(&mut self) -> Read<Option<ClassUnicode>> {
        let [b'\\', letter, ..] = *self.rest.as_bytes() else {
            return Ok(None);
        };
        let mut is_negated = letter.is_ascii_uppercase();

        let mut class = if letter.eq_ignore_ascii_case(&b'p') {
            self.rest = &self.rest[2..];
            let mut name = self.braced_or(1).ok_or(BAD_CLASS)?;
            is_negated ^= skip(&mut name, "^");
            unicode::class(name, self.flags.ignores_case).ok_or(BAD_CLASS)?
        } else {
            let Some(class) = classes::perl(letter.to_ascii_lowercase()) else {
                return Ok(None);
            };
            self.rest = &self.rest[2..];
            self.with_case_and_sign(class, false)
        };

        if is_negated {
            class.negate();
        }
        Ok(Some(class))
    }

    /// The code point of one character, plain or escaped.
    fn character(&mut self) -> Read<u32> {
        let plain = self.take().ok_or("missing closing ]")?;
        if plain != '\\' {
            return Ok(plain.into());
        }

        self.escape()
    }

    /// The code point of the escape after a backslash.
    fn escape(&mut self) -> Read<u32> {
        let escape = self.rest;
        let number = |digits: &str, radix| {
            u32::from_str_radix(digits, radix)
                .ok()
                .filter(|_| !digits.starts_with('+'))
        };

        let code = match self
            .take()
            .ok_or("trailing backslash at end of expression")?
        {
            first @ '0'..='7' => {
                let digits;
                let length = escape
                    .bytes()
                    .take(3)
                    .take_while(|byte| matches!(byte, b'0'..=b'7'))
                    .count();
                (digits, self.rest) = escape.split_at(length);
                // A lone digit would be a back reference.
                number(digits, 8).filter(|_| first == '0' || length > 1)
            }
            'x' => self
                .braced_or(2)
                .and_then(|digits| number(digits, 16))
                .filter(|code| *code <= char::MAX.into()),
            mark if mark.is_ascii() && !mark.is_ascii_alphanumeric() => Some(mark.into()),
            letter => "atnvfr"
                .find(letter)
                .map(|index| [7, 9, 10, 11, 12, 13][index]),
        };

        code.ok_or("invalid escape sequence")
    }

    /// Reads what is in braces, or else this many bytes.
    fn braced_or(&mut self, length: usize) -> Option<&'a str> {
        let braced = self
            .rest
            .strip_prefix('{')
            .and_then(|rest| rest.split_once('}'));
        let (inside, rest) = braced.or_else(|| self.rest.split_at_checked(length))?;
        self.rest = rest;
        Some(inside)
    }

    fn take(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        characters
            .next()
            .inspect(|_| self.rest = characters.as_str())
    }

    fn literal(&mut self, code: u32) -> Read<Node> {
        match u8::try_from(code) {
            Ok(byte) if byte.is_ascii() && !self.flags.ignores_case => Ok(Node::Ascii(byte)),
            _ => self.set(&self.with_case_and_sign(classes::range(code, code), false)),
        }
    }

    /// Folds case before negating, so that `(?i)[^a]` matches neither `a` nor `A`.
    fn with_case_and_sign(&self, mut class: ClassUnicode, is_negated: bool) -> ClassUnicode {
        if self.flags.ignores_case {
            unicode::add_other_cases(&mut class);
        }
        if is_negated {
            class.negate();
        }
        class
    }

    fn set(&mut self, class: &ClassUnicode) -> Read<Node> {
        self.ranges += class.ranges().len();
        if self.ranges > MAX_RANGES {
            return Err(TOO_LARGE);
        }
        let next = self.sets.len();
        Ok(Node::Set(
            *self.sets.entry(classes::to_set(class)).or_insert(next),
        ))
    }
}
