//! Syntax errors in the words of ANTLR, which Kubernetes parses with and tests match on.
//!
//! It calls a token extraneous if the text would go on without it, and missing if the text would go on with it.

use super::Parser;
use crate::error::Flaw;
use crate::lexer::Token;

const OPERANDS: &str = "{'[', '{', '(', '.', '-', '!', 'true', 'false', 'null', \
    NUM_FLOAT, NUM_INT, NUM_UINT, STRING, BYTES, IDENTIFIER}";

impl Parser<'_> {
    pub(super) fn expected_end(&self) -> Flaw {
        self.unexpected("<EOF>", *self.ahead(1) == Token::End)
    }

    pub(super) fn expected_operand(&self) -> Flaw {
        self.unexpected(OPERANDS, starts_operand(self.ahead(1)))
    }

    pub(super) fn expected_field(&self) -> Flaw {
        let text = self.tokens.last().map_or("", |lexeme| lexeme.text);
        Flaw::syntax(
            self.offset(),
            format_args!("no viable alternative at input '.{text}'"),
        )
    }

    pub(super) fn expected_symbol(&self, symbol: &'static str) -> Flaw {
        let is_extraneous = *self.ahead(1) == Token::Symbol(symbol);
        let could_follow = match self.peek() {
            next if symbol == ":" => starts_operand(next),
            next => *next == Token::End && self.nesting.expressions == 1,
        };

        if could_follow && !is_extraneous {
            return Flaw::syntax(
                self.offset(),
                format_args!("missing '{symbol}' at '{}'", self.text()),
            );
        }
        self.unexpected(&format!("'{symbol}'"), is_extraneous)
    }

    fn unexpected(&self, expected: &str, is_extraneous: bool) -> Flaw {
        let verdict = if is_extraneous {
            "extraneous"
        } else {
            "mismatched"
        };
        Flaw::syntax(
            self.offset(),
            format_args!("{verdict} input '{}' expecting {expected}", self.text()),
        )
    }

    fn text(&self) -> &str {
        self.tokens.last().map_or("<EOF>", |lexeme| lexeme.text)
    }
}

fn starts_operand(token: &Token) -> bool {
    match token {
        Token::Symbol(symbol) => ["[", "{", "(", ".", "-", "!"].contains(symbol),
        other => *other != Token::End,
    }
}
