//! Turns tokens into a tree of bounded height, by recursive descent.
//!
//! This file has the operators, from the loosest to the tightest, and `primary.rs` what they stand between.

mod errors;
mod primary;
mod syntax;

pub(crate) use self::syntax::{Form, Syntax};
use self::syntax::{LEVELS, MAX_DEPTH, Parsed, RELATIONS, tree};
use crate::error::Flaw;
use crate::lexer::{self, Lexeme, Token};
use crate::stack;

const MAX_CHARACTERS: usize = 100_000;
#[rustfmt::skip]
pub(crate) const RESERVED: [&str; 17] = [
    "as", "break", "const", "continue", "else", "for", "function", "if", "import", "let", "loop", "package",
    "namespace", "return", "var", "void", "while",
];

pub(crate) fn parse(source: &str) -> Parsed<'_> {
    let size = source.chars().count();
    if size > MAX_CHARACTERS {
        return Err(Flaw::general(format_args!(
            "expression code point size exceeds limit: size: {size}, limit {MAX_CHARACTERS}"
        )));
    }

    let mut tokens = lexer::tokens(source)?;
    tokens.reverse();
    let mut parser = Parser {
        tokens,
        end: source.len(),
        nesting: Nesting::default(),
    };

    let tree = parser.expression()?;
    if parser.tokens.is_empty() {
        Ok(tree)
    } else {
        Err(parser.expected_end())
    }
}

struct Parser<'s> {
    /// The next one is last.
    tokens: Vec<Lexeme<'s>>,
    end: usize,
    nesting: Nesting,
}

/// How often Kubernetes' parser would have entered each of three rules of its grammar at this point.
#[derive(Clone, Copy, Default)]
struct Nesting {
    expressions: usize,
    relations: usize,
    calculations: usize,
}

impl<'s> Parser<'s> {
    fn peek(&self) -> &Token<'s> {
        self.ahead(0)
    }

    fn ahead(&self, skipped: usize) -> &Token<'s> {
        self.tokens
            .iter()
            .nth_back(skipped)
            .map_or(&Token::End, |lexeme| &lexeme.token)
    }

    fn offset(&self) -> usize {
        self.tokens.last().map_or(self.end, |lexeme| lexeme.offset)
    }

    /// Takes the next token if it is this symbol.
    fn eat(&mut self, symbol: &'static str) -> bool {
        self.tokens
            .pop_if(|lexeme| lexeme.token == Token::Symbol(symbol))
            .is_some()
    }

    fn require(&mut self, symbol: &'static str) -> Result<(), Flaw> {
        if self.eat(symbol) {
            Ok(())
        } else {
            Err(self.expected_symbol(symbol))
        }
    }

    fn word(&mut self, otherwise: fn(&Self) -> Flaw) -> Result<&'s str, Flaw> {
        let Token::Word(word) = *self.peek() else {
            return Err(otherwise(self));
        };
        self.tokens.pop();
        Ok(word)
    }

    /// Runs a rule of the grammar at a deeper nesting, unless that is more than Kubernetes allows.
    fn nested(
        &mut self,
        inner: Nesting,
        parse: impl FnOnce(&mut Self) -> Parsed<'s>,
    ) -> Parsed<'s> {
        let deepest = inner
            .expressions
            .max(inner.relations)
            .max(inner.calculations);
        if deepest > MAX_DEPTH {
            return Err(Flaw::general(format_args!(
                "expression recursion limit exceeded: {MAX_DEPTH}"
            )));
        }

        let outer = std::mem::replace(&mut self.nesting, inner);
        let result = parse(self);
        self.nesting = outer;
        result
    }

    fn expression(&mut self) -> Parsed<'s> {
        let inner = Nesting {
            expressions: self.nesting.expressions + 1,
            ..self.nesting
        };
        stack::with_room(1, || self.nested(inner, Self::conditional))
    }

    fn conditional(&mut self) -> Parsed<'s> {
        let condition = self.binary(0)?;
        let offset = self.offset();
        if !self.eat("?") {
            return Ok(condition);
        }

        let then = self.binary(0)?;
        self.require(":")?;
        let otherwise = self.expression()?;
        tree(
            offset,
            Form::Function("?:"),
            vec![condition, then, otherwise],
        )
    }

    /// Operands with the operators between them, as far as those are of the level `loosest` or tighter.
    fn binary(&mut self, loosest: usize) -> Parsed<'s> {
        // The right operand of `&&` or `||` takes the place of the left one. That of another operator is inside it.
        let mut inner = self.nesting;
        inner.relations += usize::from(loosest == 0 || loosest == RELATIONS + 1);
        inner.calculations += usize::from(loosest == 0 || loosest > RELATIONS + 1);
        self.nested(inner, |parser| parser.operators(loosest))
    }

    fn operators(&mut self, loosest: usize) -> Parsed<'s> {
        let mut left = self.unary()?;
        while let Token::Symbol(operator) = *self.peek()
            && let Some(level) = LEVELS.iter().position(|level| level.contains(&operator))
            && level >= loosest
        {
            let offset = self.offset();
            let mut operands = vec![left];

            // A run of `&&` or of `||` is one node. Other operators take two operands.
            while (operands.len() == 1 || level < RELATIONS) && self.eat(operator) {
                operands.push(self.binary(level + 1)?);
            }
            left = tree(offset, Form::Function(operator), operands)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<'s> {
        let offset = self.offset();
        let operator = if *self.peek() == Token::Symbol("!") {
            "!"
        } else {
            "-"
        };

        // Two in a row cancel out.
        let mut applies = false;
        while self.eat(operator) {
            applies = !applies;
        }

        // The least integer can be written only if its sign belongs to the literal.
        let is_sign = applies && operator == "-" && matches!(self.peek(), Token::Digits(_));
        let mut operand = self.primary(is_sign)?;
        while matches!(self.peek(), Token::Symbol("." | "[")) {
            operand = self.suffix(operand)?;
        }

        if applies && !is_sign {
            tree(offset, Form::Function(operator), vec![operand])
        } else {
            Ok(operand)
        }
    }

    /// A field, a method or an index after an operand.
    fn suffix(&mut self, operand: Syntax<'s>) -> Parsed<'s> {
        let offset = self.offset();
        let is_index = !self.eat(".") && self.eat("[");
        let is_optional = self.eat("?");

        if is_index {
            let index = self.expression()?;
            self.require("]")?;
            return tree(
                offset,
                Form::Function(if is_optional { "[?]" } else { "[]" }),
                vec![operand, index],
            );
        }

        let name = self.word(Self::expected_field)?;
        match self.peek() {
            _ if is_optional => tree(offset, Form::OptionalField(name), vec![operand]),
            Token::Symbol("(") => self.call(Form::Method(name), vec![operand]),
            _ => tree(offset, Form::Field(name), vec![operand]),
        }
    }

    /// The arguments in brackets. `arguments` has the receiver, if there is one.
    fn call(&mut self, form: Form<'s>, mut arguments: Vec<Syntax<'s>>) -> Parsed<'s> {
        let offset = self.offset();
        self.require("(")?;

        if !self.eat(")") {
            arguments.push(self.expression()?);
            while self.eat(",") {
                arguments.push(self.expression()?);
            }
            self.require(")")?;
        }
        tree(offset, form, arguments)
    }
}
