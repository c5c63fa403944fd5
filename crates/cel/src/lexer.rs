//! Splits source text into tokens.

use crate::error::Flaw;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
    Type(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token<'s> {
    /// Its range depends on a sign before it.
    Digits(u64),
    Literal(Literal),
    Word(&'s str),
    Symbol(&'static str),
    End,
}

#[rustfmt::skip]
const SYMBOLS: [&str; 24] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "+", "-", "*", "/", "%", "!", "?", ":", ".", ",", "(", ")", "[", "]", "{", "}",
];

/// Each token with its offset.
pub(crate) fn tokens(source: &str) -> Result<Vec<(usize, Token<'_>)>, Flaw> {
    let (mut tokens, mut rest) = (Vec::new(), source);
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\n', '\r', '\x0c']);
        let offset = source.len() - rest.len();
        if rest.is_empty() {
            return Ok(tokens);
        } else if rest.starts_with("//") {
            take_while(&mut rest, |c| c != '\n');
        } else {
            tokens.push((offset, token(&mut rest).map_err(|why| Flaw(offset, format!("Syntax error: {why}")))?));
        }
    }
}

pub(crate) fn take_while<'s>(rest: &mut &'s str, wanted: impl Fn(char) -> bool) -> &'s str {
    let (taken, after) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
    *rest = after;
    taken
}

pub(crate) fn skip(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

fn token<'s>(rest: &mut &'s str) -> Result<Token<'s>, &'static str> {
    if starts_with_digit(rest.strip_prefix('.').unwrap_or(rest)) {
        return number(rest).ok_or("invalid number");
    }
    let word = take_while(rest, |c| c.is_ascii_alphanumeric() || c == '_');
    if rest.starts_with(['"', '\'']) && ["", "r", "b", "br"].iter().any(|prefix| word.eq_ignore_ascii_case(prefix)) {
        return quoted(rest, word).map(Token::Literal);
    }
    Ok(match word {
        "" => Token::Symbol(SYMBOLS.into_iter().find(|symbol| skip(rest, symbol)).ok_or("token recognition error")?),
        "in" => Token::Symbol("in"),
        "null" => Token::Literal(Literal::Null),
        "true" | "false" => Token::Literal(Literal::Bool(word == "true")),
        _ => Token::Word(word),
    })
}

fn number<'s>(rest: &mut &'s str) -> Option<Token<'s>> {
    let start = *rest;
    let radix = if skip(rest, "0x") { 16 } else { 10 };
    let digits = take_while(rest, |c| c.is_digit(radix));
    for mark in [".", "e", "E", "e+", "e-", "E+", "E-"].into_iter().filter(|_| radix == 10) {
        if let Some(after) = rest.strip_prefix(mark).filter(|after| starts_with_digit(after)) {
            *rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
        }
    }
    let written = start.strip_suffix(*rest)?;
    if radix == 10 && written != digits {
        return written.parse().ok().filter(|n: &f64| n.is_finite()).map(Literal::Double).map(Token::Literal);
    }
    let number = u64::from_str_radix(digits, radix).ok()?;
    Some(if skip(rest, "u") || skip(rest, "U") { Token::Literal(Literal::Uint(number)) } else { Token::Digits(number) })
}

fn quoted(rest: &mut &str, prefix: &str) -> Result<Literal, &'static str> {
    const OPEN: &str = "the string is not closed";
    let (is_raw, is_bytes) = (prefix.contains(['r', 'R']), prefix.contains(['b', 'B']));
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| skip(rest, quote)).ok_or(OPEN)?;
    let mut bytes = Vec::new();
    while !skip(rest, quote) {
        let mut characters = rest.chars();
        let mut next = characters.next().filter(|c| quote.len() == 3 || !matches!(c, '\n' | '\r')).ok_or(OPEN)?;
        *rest = characters.as_str();
        if next == '\\' && !is_raw {
            next = escape(rest, is_bytes).ok_or("invalid escape sequence")?;
            if let (true, Ok(byte)) = (is_bytes, u8::try_from(next)) {
                bytes.push(byte);
                continue;
            }
        }
        bytes.extend(next.encode_utf8(&mut [0; 4]).bytes());
    }
    Ok(if is_bytes { Literal::Bytes(bytes) } else { Literal::String(String::from_utf8_lossy(&bytes).into_owned()) })
}

fn escape(rest: &mut &str, is_bytes: bool) -> Option<char> {
    let (mark, after) = rest.split_at_checked(1)?;
    let (digits, radix, length) = match mark {
        "x" | "X" => (after, 16, 2),
        "u" if !is_bytes => (after, 16, 4),
        "U" if !is_bytes => (after, 16, 8),
        "0" | "1" | "2" | "3" => (*rest, 8, 3),
        _ => {
            *rest = after;
            return "\x07\x08\x0c\n\r\t\x0b\\'\"`?".chars().nth("abfnrtv\\'\"`?".find(mark)?);
        }
    };
    let (digits, after) = digits.split_at_checked(length).filter(|(digits, _)| !digits.starts_with('+'))?;
    *rest = after;
    char::from_u32(u32::from_str_radix(digits, radix).ok()?)
}
