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

/// A token, where it starts and how it is written.
pub(crate) struct Lexeme<'s> {
    pub(crate) token: Token<'s>,
    pub(crate) offset: usize,
    pub(crate) text: &'s str,
}

enum Malformed {
    /// What has been read begins no token, together with the next character.
    Token,
    /// A literal of this type is out of range.
    Literal(&'static str),
    Backquote,
}

pub(crate) fn tokens(source: &str) -> Result<Vec<Lexeme<'_>>, Flaw> {
    let mut tokens = Vec::new();
    let mut rest = source;
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\n', '\r', '\x0c']);
        if rest.is_empty() {
            return Ok(tokens);
        } else if rest.starts_with("//") {
            take_while(&mut rest, |c| c != '\n');
            continue;
        }

        let offset = source.len() - rest.len();
        let token = token(&mut rest);
        let text = &source[offset..source.len() - rest.len()];
        let token = token.map_err(|malformed| describe(malformed, offset, text, rest))?;

        tokens.push(Lexeme {
            token,
            offset,
            text,
        });
    }
}

/// The error for the malformed `text` at `offset`, which `rest` follows.
fn describe(malformed: Malformed, offset: usize, text: &str, rest: &str) -> Flaw {
    match malformed {
        Malformed::Token => {
            let next = &rest[..rest.ceil_char_boundary(1)];
            Flaw::syntax(
                offset,
                format_args!(
                    "token recognition error at: '{text}{}'",
                    next.replace('\n', "\\n")
                ),
            )
        }
        Malformed::Literal(ty) => Flaw::at(offset, format_args!("invalid {ty} literal")),
        Malformed::Backquote => Flaw::at(offset, "unsupported syntax: '`'"),
    }
}

pub(crate) fn take_while<'s>(rest: &mut &'s str, wanted: impl Fn(char) -> bool) -> &'s str {
    let (taken, after) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
    *rest = after;
    taken
}

pub(crate) fn skip(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix)
        .map(|after| *rest = after)
        .is_some()
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

fn token<'s>(rest: &mut &'s str) -> Result<Token<'s>, Malformed> {
    if starts_with_digit(rest.strip_prefix('.').unwrap_or(rest)) {
        return number(rest);
    }
    let word = take_while(rest, |c| c.is_ascii_alphanumeric() || c == '_');
    if rest.starts_with(['"', '\''])
        && ["", "r", "b", "br"]
            .iter()
            .any(|prefix| word.eq_ignore_ascii_case(prefix))
    {
        return quoted(rest, word).map(Token::Literal);
    }
    Ok(match word {
        "" => Token::Symbol(symbol(rest)?),
        "in" => Token::Symbol("in"),
        "null" => Token::Literal(Literal::Null),
        "true" | "false" => Token::Literal(Literal::Bool(word == "true")),
        _ => Token::Word(word),
    })
}

fn symbol(rest: &mut &str) -> Result<&'static str, Malformed> {
    if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| skip(rest, symbol)) {
        return Ok(symbol);
    }

    // Half of an operator is wrong only at the character after it.
    *rest = rest.strip_prefix(['=', '&', '|']).unwrap_or(rest);
    Err(if rest.starts_with('`') {
        Malformed::Backquote
    } else {
        Malformed::Token
    })
}

fn number<'s>(rest: &mut &'s str) -> Result<Token<'s>, Malformed> {
    let start = *rest;
    let radix = if skip(rest, "0x") { 16 } else { 10 };
    let digits = take_while(rest, |c| c.is_digit(radix));
    for mark in [".", "e", "E", "e+", "e-", "E+", "E-"]
        .into_iter()
        .filter(|_| radix == 10)
    {
        if let Some(after) = rest
            .strip_prefix(mark)
            .filter(|after| starts_with_digit(after))
        {
            *rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
        }
    }

    let written = &start[..start.len() - rest.len()];
    if radix == 10 && written != digits {
        let number = written
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite());
        return number
            .map(Literal::Double)
            .map(Token::Literal)
            .ok_or(Malformed::Literal("double"));
    }

    let number = u64::from_str_radix(digits, radix);
    if skip(rest, "u") || skip(rest, "U") {
        return number
            .map(Literal::Uint)
            .map(Token::Literal)
            .map_err(|_| Malformed::Literal("uint"));
    }
    number
        .map(Token::Digits)
        .map_err(|_| Malformed::Literal("int"))
}

fn quoted(rest: &mut &str, prefix: &str) -> Result<Literal, Malformed> {
    let is_raw = prefix.contains(['r', 'R']);
    let is_bytes = prefix.contains(['b', 'B']);
    let quote = ["\"\"\"", "'''", "\"", "'"]
        .into_iter()
        .find(|quote| skip(rest, quote))
        .ok_or(Malformed::Token)?;

    let mut bytes = Vec::new();
    while !skip(rest, quote) {
        let mut characters = rest.chars();
        let mut next = characters
            .next()
            .filter(|c| quote.len() == 3 || !matches!(c, '\n' | '\r'))
            .ok_or(Malformed::Token)?;
        *rest = characters.as_str();

        if next == '\\' && !is_raw {
            next = escape(rest, is_bytes).ok_or(Malformed::Token)?;
            if let (true, Ok(byte)) = (is_bytes, u8::try_from(next)) {
                bytes.push(byte);
                continue;
            }
        }
        bytes.extend(next.encode_utf8(&mut [0; 4]).bytes());
    }

    Ok(if is_bytes {
        Literal::Bytes(bytes)
    } else {
        Literal::String(String::from_utf8_lossy(&bytes).into_owned())
    })
}

fn escape(rest: &mut &str, is_bytes: bool) -> Option<char> {
    let (mark, after) = rest.split_at_checked(1)?;
    let (digits, radix, length) = match mark {
        "x" | "X" => (after, 16, 2),
        "u" if !is_bytes => (after, 16, 4),
        "U" if !is_bytes => (after, 16, 8),
        "0" | "1" | "2" | "3" => (*rest, 8, 3),
        _ => {
            let position = "abfnrtv\\'\"`?".find(mark)?;
            *rest = after;
            return "\x07\x08\x0c\n\r\t\x0b\\'\"`?".chars().nth(position);
        }
    };
    let (digits, after) = digits
        .split_at_checked(length)
        .filter(|(digits, _)| !digits.starts_with('+'))?;
    *rest = after;
    char::from_u32(u32::from_str_radix(digits, radix).ok()?)
}
