//! The operands: literals, names, calls of functions, lists, maps, messages and what stands in brackets.

use super::syntax::{Form, Parsed, Syntax, tree};
use super::{Parser, RESERVED};
use crate::error::Flaw;
use crate::lexer::{Literal, Token};

impl<'s> Parser<'s> {
    pub(super) fn primary(&mut self, is_negative: bool) -> Parsed<'s> {
        let offset = self.offset();
        if self.eat("(") {
            let inner = self.expression()?;
            self.require(")")?;
            Ok(inner)
        } else if self.eat("[") {
            self.collection(offset, Form::List, "]")
        } else if self.eat("{") {
            self.collection(offset, Form::Map, "}")
        } else if let Some(literal) = self.literal(is_negative) {
            tree(offset, Form::Literal(literal?), Vec::new())
        } else {
            self.name()
        }
    }

    fn literal(&mut self, is_negative: bool) -> Option<Result<Literal, Flaw>> {
        let lexeme = self
            .tokens
            .pop_if(|lexeme| matches!(lexeme.token, Token::Digits(_) | Token::Literal(_)))?;

        match lexeme.token {
            Token::Digits(digits) => {
                let sign = if is_negative { -1 } else { 1 };
                let number = i64::try_from(i128::from(digits) * sign).map(Literal::Int);
                Some(number.map_err(|_| Flaw::at(lexeme.offset, "invalid int literal")))
            }
            Token::Literal(literal) => Some(Ok(literal)),
            _ => None,
        }
    }

    fn name(&mut self) -> Parsed<'s> {
        let has_leading_dot = self.eat(".");
        if let Some(name) = self.message_name() {
            let offset = self.offset();
            self.require("{")?;
            return self.collection(offset, Form::Message(name), "}");
        }

        let offset = self.offset();
        let name = self.word(Self::expected_operand)?;
        if RESERVED.contains(&name) {
            return Err(Flaw::at(
                offset,
                format_args!("reserved identifier: {name}"),
            ));
        }

        if *self.peek() == Token::Symbol("(") {
            return self.call(Form::Function(name), Vec::new());
        }

        let mut variable = tree(offset, Form::Name(name), Vec::new())?;
        variable.has_leading_dot = has_leading_dot;
        Ok(variable)
    }

    /// Takes a dotted name, if a brace follows it.
    fn message_name(&mut self) -> Option<String> {
        let mut words = Vec::new();
        loop {
            let Token::Word(word) = *self.ahead(2 * words.len()) else {
                return None;
            };
            let after = self.ahead(2 * words.len() + 1);
            words.push(word);
            match after {
                Token::Symbol(".") => {}
                Token::Symbol("{") => break,
                _ => return None,
            }
        }

        // The words and the dots between them.
        self.tokens
            .truncate(self.tokens.len() + 1 - 2 * words.len());
        Some(words.join("."))
    }

    /// The rest of a list, a map or a message.
    fn collection(&mut self, offset: usize, form: Form<'s>, close: &'static str) -> Parsed<'s> {
        let mut children = Vec::new();
        while !matches!(self.peek(), Token::Symbol("," | "]" | "}")) {
            self.entry(&form, &mut children)?;
            if !self.eat(",") {
                break;
            }
        }

        // Even an empty one may end with a comma.
        if children.is_empty() {
            self.eat(",");
        }
        self.require(close)?;
        tree(offset, form, children)
    }

    /// One element of a list, one key with its value, or one field of a message.
    fn entry(&mut self, form: &Form<'s>, entries: &mut Vec<Syntax<'s>>) -> Result<(), Flaw> {
        let is_optional = self.eat("?");
        let mut field = None;
        match form {
            Form::Map => entries.push(self.expression()?),
            Form::Message(_) => field = Some(self.word(Self::expected_field)?),
            _ => {}
        }

        let colon = self.offset();
        if *form != Form::List {
            self.require(":")?;
        }

        let mut value = self.expression()?;
        if is_optional {
            value = tree(value.offset, Form::IfPresent, vec![value])?;
        }
        if let Some(field) = field {
            value = tree(colon, Form::Initializer(field), vec![value])?;
        }
        entries.push(value);
        Ok(())
    }
}
