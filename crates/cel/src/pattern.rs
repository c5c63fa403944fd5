//! Regular expressions in Go's dialect: checked by parsing alone, and compiled when first used.

use std::fmt::Write;
use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};

use crate::lexer::{skip, take_while};

/// Go's bound on a counted repetition, and on the product of nested ones.
const MAX_REPEAT: usize = 1000;
const MAX_NESTING: usize = 100;
const NOTHING: &str = r"[^\x00-\x{10FFFF}]";
const POSIX_CLASSES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";

/// A regular expression.
pub struct Pattern {
    source: Box<str>,
    max_compiled_bytes: usize,
    compiled: OnceLock<Result<Box<Regex>, String>>,
}

impl Pattern {
    /// One that a schema or an expression spells out. A flaw shows when it is used.
    pub fn new(source: &str) -> Pattern {
        Pattern { source: source.into(), max_compiled_bytes: 16 << 20, compiled: OnceLock::new() }
    }

    /// One that comes from an object, and so gets less room.
    pub(crate) fn computed(source: &str) -> Pattern {
        Pattern { max_compiled_bytes: 2 << 20, ..Pattern::new(source) }
    }

    /// Whether Go would compile it.
    pub fn check(source: &str) -> Result<(), String> {
        translate(source).map(drop)
    }

    /// The text as it was given.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether it matches anywhere in the text.
    pub fn is_match(&self, text: &str) -> Result<bool, &str> {
        self.compiled().map(|compiled| compiled.is_match(text))
    }

    pub(crate) fn compiled(&self) -> Result<&Regex, &str> {
        let compile = || {
            let built = RegexBuilder::new(&translate(&self.source)?).size_limit(self.max_compiled_bytes).build();
            built.map(Box::new).map_err(|_| "error parsing regexp: expression too large".to_owned())
        };
        self.compiled.get_or_init(compile).as_deref().map_err(String::as_str)
    }
}

/// The same expression for the `regex` crate, where Perl's classes are not ASCII and more marks have a meaning.
fn translate(source: &str) -> Result<String, String> {
    let mut reader = Reader { rest: source, out: String::with_capacity(source.len() * 2) };
    let read = reader.sequence(0).and(if reader.rest.is_empty() { Ok(()) } else { Err("unexpected )") });
    read.map(|()| reader.out).map_err(|why| format!("error parsing regexp: {why}: `{source:.256}`"))
}

type Read<T> = Result<T, &'static str>;

struct Reader<'a> {
    rest: &'a str,
    out: String,
}

impl Reader<'_> {
    fn take(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        characters.next().inspect(|_| self.rest = characters.as_str())
    }

    /// Reads up to a closing parenthesis. Returns how often its most repeated part is repeated.
    fn sequence(&mut self, depth: usize) -> Read<usize> {
        let (mut most, mut operand, mut is_repeated) = (1, None::<usize>, false);
        while !self.rest.is_empty() && !self.rest.starts_with(')') {
            let Some(times) = self.repetition()? else {
                (operand, is_repeated) = (self.atom(depth)?, false);
                most = most.max(operand.unwrap_or(1));
                continue;
            };
            most = most.max(operand.ok_or("missing argument to repetition operator")? * times);
            if is_repeated {
                return Err("invalid nested repetition operator");
            } else if most > MAX_REPEAT {
                return Err("invalid repeat count");
            }
            is_repeated = true;
        }
        Ok(most)
    }

    /// A brace that opens no well-formed count is plain text.
    fn repetition(&mut self) -> Read<Option<usize>> {
        let mut rest = self.rest;
        let count = |rest: &mut &str| {
            let digits = take_while(rest, |c| c.is_ascii_digit());
            let is_plain = digits == "0" || digits.starts_with(|c| c != '0');
            is_plain.then(|| digits.parse().unwrap_or(usize::MAX))
        };
        let mut times = 1;
        if skip(&mut rest, "{") {
            let Some(least) = count(&mut rest) else { return Ok(None) };
            let most = if skip(&mut rest, ",") && !rest.starts_with('}') { count(&mut rest) } else { Some(least) };
            let Some(most) = most.filter(|_| skip(&mut rest, "}")) else { return Ok(None) };
            times = Some(most).filter(|most| (least..=MAX_REPEAT).contains(most)).ok_or("invalid repeat count")?;
        } else if !["*", "+", "?"].iter().any(|mark| skip(&mut rest, mark)) {
            return Ok(None);
        }
        skip(&mut rest, "?");
        self.out += &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        Ok(Some(times))
    }

    /// `None` for what cannot be repeated.
    fn atom(&mut self, depth: usize) -> Read<Option<usize>> {
        let anchors = [(r"\A", r"\A"), (r"\z", r"\z"), (r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)")];
        if self.rest.starts_with('\\') {
            if let Some((_, anchor)) = anchors.iter().find(|anchor| skip(&mut self.rest, anchor.0)) {
                self.out += anchor;
            } else if skip(&mut self.rest, r"\Q") {
                let plain;
                (plain, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                plain.chars().for_each(|c| self.literal(c));
                return Ok((!plain.is_empty()).then_some(1));
            } else if !self.named_class()? {
                let plain = self.character()?;
                self.literal(plain);
            }
            return Ok(Some(1));
        }
        match self.take() {
            Some('(') => return self.group(depth),
            Some('|') => {
                self.out.push('|');
                return Ok(None);
            }
            Some('[') => self.class()?,
            Some(mark @ ('^' | '$' | '.')) => self.out.push(mark),
            plain => plain.into_iter().for_each(|plain| self.literal(plain)),
        }
        Ok(Some(1))
    }

    /// No function reads what a group captured, so none captures, and names may repeat.
    fn group(&mut self, depth: usize) -> Read<Option<usize>> {
        self.out += "(?";
        if skip(&mut self.rest, "?P<") || skip(&mut self.rest, "?<") {
            let name = take_while(&mut self.rest, |c| c.is_ascii_alphanumeric() || c == '_');
            if name.is_empty() || !skip(&mut self.rest, ">") {
                return Err("invalid named capture");
            }
        } else if skip(&mut self.rest, "?") {
            let is_flag = |c| "imsU".contains(c);
            let set = take_while(&mut self.rest, is_flag);
            let cleared = skip(&mut self.rest, "-").then(|| take_while(&mut self.rest, is_flag));
            let end = self.take().filter(|end| ":)".contains(*end) && cleared != Some(""));
            let end = end.ok_or("invalid or unsupported Perl syntax")?;
            let is_cleared = |flag: &char| cleared.is_some_and(|cleared| cleared.contains(*flag));
            self.out.extend("imsU".chars().filter(|flag| set.contains(*flag) && !is_cleared(flag)));
            // Clearing `x`, which is never set, keeps the list from being empty.
            self.out += "-x";
            self.out.extend("imsU".chars().filter(is_cleared));
            if end == ')' {
                self.out.push(')');
                return Ok(None);
            }
        }
        self.out.push(':');
        let most = if depth < MAX_NESTING { self.sequence(depth + 1)? } else { Err("expression nests too deeply")? };
        self.out.push(')');
        if skip(&mut self.rest, ")") { Ok(Some(most)) } else { Err("missing closing )") }
    }

    fn class(&mut self) -> Read<()> {
        self.out += if skip(&mut self.rest, "^") { "[^" } else { "[" };
        let mut is_first = true;
        while std::mem::take(&mut is_first) || !skip(&mut self.rest, "]") {
            if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
                let known = POSIX_CLASSES.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name));
                self.out.extend(["[:", known.then_some(name).ok_or("invalid character class range")?, ":]"]);
                self.rest = rest;
            } else if !self.named_class()? {
                let low = self.character()?;
                self.literal(low);
                if !self.rest.starts_with("-]") && skip(&mut self.rest, "-") {
                    let high = Some(self.character()?).filter(|high| *high >= low);
                    self.out.push('-');
                    self.literal(high.ok_or("invalid character class range")?);
                }
            }
        }
        self.out.push(']');
        Ok(())
    }

    /// Reads `\d`, `\pL` or the like, if that comes next.
    fn named_class(&mut self) -> Read<bool> {
        let [b'\\', letter, ..] = *self.rest.as_bytes() else { return Ok(false) };
        let members = match letter.to_ascii_lowercase() {
            b'd' => "0-9",
            b'w' => "0-9A-Za-z_",
            b's' => r"\t\n\f\r ",
            b'p' => "",
            _ => return Ok(false),
        };
        self.rest = &self.rest[2..];
        let mut is_negated = letter.is_ascii_uppercase();
        if !members.is_empty() {
            self.out.extend([if is_negated { "[^" } else { "[" }, members, "]"]);
            return Ok(true);
        }
        let braced = self.rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let mut name;
        (name, self.rest) = braced.or_else(|| self.rest.split_at_checked(1)).ok_or("invalid character class range")?;
        is_negated ^= skip(&mut name, "^");
        self.out.extend([if is_negated { "[^" } else { "[" }, &unicode_class(name)?, "]"]);
        Ok(true)
    }

    /// One character, plain or escaped.
    fn character(&mut self) -> Read<char> {
        let plain = self.take().ok_or("missing closing ]")?;
        if plain != '\\' {
            return Ok(plain);
        }
        let escape = self.rest;
        let number = |digits: &str, radix| u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
        let code = match self.take().ok_or("trailing backslash at end of expression")? {
            first @ '0'..='7' => {
                let digits;
                let length = escape.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
                (digits, self.rest) = escape.split_at(length);
                // A lone digit would be a back reference.
                number(digits, 8).filter(|_| first == '0' || length > 1)
            }
            'x' => {
                let braced = self.rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
                let digits;
                (digits, self.rest) = braced.or_else(|| self.rest.split_at_checked(2)).unwrap_or(("", ""));
                number(digits, 16).filter(|code| *code <= char::MAX.into())
            }
            mark if mark.is_ascii() && !mark.is_ascii_alphanumeric() => Some(mark.into()),
            letter => "atnvfr".find(letter).map(|index| [7, 9, 10, 11, 12, 13][index]),
        };
        // No text holds a surrogate, so a neighbour may stand for it at the end of a range.
        let neighbour = |code| if code < 0xdc00 { '\u{d7ff}' } else { '\u{e000}' };
        code.map(|code| char::from_u32(code).unwrap_or_else(|| neighbour(code))).ok_or("invalid escape sequence")
    }

    fn literal(&mut self, plain: char) {
        if plain.is_ascii_alphanumeric() {
            self.out.push(plain);
        } else {
            let _ = write!(self.out, r"\x{{{:x}}}", u32::from(plain));
        }
    }
}

/// A general category or a script.
fn unicode_class(name: &str) -> Read<String> {
    if name == "Cs" {
        return Ok(NOTHING.into());
    }
    let is_word = name.chars().all(|c| c.is_ascii_alphabetic() || " _-".contains(c));
    let spellings = ["gc", "sc"].map(|property| format!(r"\p{{{property}={name}}}"));
    // Repeating a class no times has it looked up, but not compiled.
    let is_known = |class: &String| is_word && Regex::new(&format!("{class}{{0}}")).is_ok();
    spellings.into_iter().find(is_known).ok_or("invalid character class range")
}
