//! Turns tokens into a tree of bounded height.

use crate::error::Flaw;
use crate::lexer::{self, Literal, Token};

const MAX_CHARACTERS: usize = 100_000;
/// Of brackets, arguments and conditionals.
const MAX_NESTING: usize = 100;
const MAX_HEIGHT: usize = 250;
/// The binary operators, from the loosest.
const LEVELS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<", "<=", ">", ">=", "in"], &["+", "-"], &["*", "/", "%"]];
#[rustfmt::skip]
pub(crate) const RESERVED: [&str; 17] = [
    "as", "break", "const", "continue", "else", "for", "function", "if", "import", "let", "loop", "package",
    "namespace", "return", "var", "void", "while",
];

pub(crate) struct Syntax<'s> {
    pub(crate) offset: usize,
    pub(crate) form: Form<'s>,
    pub(crate) children: Vec<Syntax<'s>>,
    height: usize,
}

#[derive(PartialEq)]
pub(crate) enum Form<'s> {
    Literal(Literal),
    Name(&'s str),
    Field(&'s str),
    OptionalField(&'s str),
    /// Operators too. `&&` and `||` take any number of operands.
    Function(&'s str),
    /// The receiver is the first child.
    Method(&'s str),
    List,
    /// Keys and values alternate.
    Map,
    /// An element or a map's value that is left out if it is `optional.none()`.
    IfPresent,
}

type Parsed<'s> = Result<Syntax<'s>, Flaw>;

pub(crate) fn parse(source: &str) -> Parsed<'_> {
    if source.chars().count() > MAX_CHARACTERS {
        return Err(Flaw(0, format!("expression code point size exceeds limit of {MAX_CHARACTERS}")));
    }
    let mut tokens = lexer::tokens(source)?;
    tokens.reverse();
    let mut parser = Parser { tokens, end: source.len(), nesting: 0 };
    let tree = parser.expression()?;
    if parser.tokens.is_empty() { Ok(tree) } else { Err(parser.expected("an operator")) }
}

struct Parser<'s> {
    /// The next one is last.
    tokens: Vec<(usize, Token<'s>)>,
    end: usize,
    nesting: usize,
}

fn too_deep(offset: usize) -> Flaw {
    Flaw(offset, "expression recursion limit exceeded".into())
}

fn tree<'s>(offset: usize, form: Form<'s>, children: Vec<Syntax<'s>>) -> Parsed<'s> {
    let height = children.iter().map(|child| child.height).max().unwrap_or(0) + 1;
    if height > MAX_HEIGHT { Err(too_deep(offset)) } else { Ok(Syntax { offset, form, children, height }) }
}

impl<'s> Parser<'s> {
    fn peek(&self) -> &Token<'s> {
        self.tokens.last().map_or(&Token::End, |(_, token)| token)
    }

    fn offset(&self) -> usize {
        self.tokens.last().map_or(self.end, |(offset, _)| *offset)
    }

    fn expected(&self, what: &str) -> Flaw {
        Flaw(self.offset(), format!("Syntax error: expected {what}"))
    }

    fn eat(&mut self, symbol: &'static str) -> bool {
        self.tokens.pop_if(|(_, token)| *token == Token::Symbol(symbol)).is_some()
    }

    fn require(&mut self, symbol: &'static str) -> Result<(), Flaw> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("'{symbol}'"))) }
    }

    fn word(&mut self) -> Result<&'s str, Flaw> {
        let Token::Word(word) = *self.peek() else { return Err(self.expected("a name or a value")) };
        self.tokens.pop();
        Ok(word)
    }

    fn expression(&mut self) -> Parsed<'s> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(too_deep(self.offset()));
        }
        let result = self.binary(0).and_then(|first| self.conditional(first));
        self.nesting -= 1;
        result
    }

    fn conditional(&mut self, condition: Syntax<'s>) -> Parsed<'s> {
        let offset = self.offset();
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.binary(0)?;
        self.require(":")?;
        tree(offset, Form::Function("?:"), vec![condition, then, self.expression()?])
    }

    fn binary(&mut self, loosest: usize) -> Parsed<'s> {
        let mut left = self.unary()?;
        while let Token::Symbol(operator) = *self.peek()
            && let Some(level) = LEVELS.iter().position(|level| level.contains(&operator))
            && level >= loosest
        {
            let (offset, mut operands) = (self.offset(), vec![left]);
            while (operands.len() == 1 || matches!(operator, "&&" | "||")) && self.eat(operator) {
                operands.push(self.binary(level + 1)?);
            }
            left = tree(offset, Form::Function(operator), operands)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<'s> {
        let offset = self.offset();
        let operator = if *self.peek() == Token::Symbol("!") { "!" } else { "-" };
        let mut applies = false;
        while self.eat(operator) {
            applies = !applies;
        }
        let is_sign = applies && operator == "-" && matches!(self.peek(), Token::Digits(_));
        let mut operand = self.primary(is_sign)?;
        while matches!(self.peek(), Token::Symbol("." | "[")) {
            operand = self.suffix(operand)?;
        }
        if applies && !is_sign { tree(offset, Form::Function(operator), vec![operand]) } else { Ok(operand) }
    }

    fn suffix(&mut self, operand: Syntax<'s>) -> Parsed<'s> {
        let (offset, mut children) = (self.offset(), vec![operand]);
        let is_index = !self.eat(".") && self.eat("[");
        let is_optional = self.eat("?");
        let form = if is_index {
            children.push(self.expression()?);
            self.require("]")?;
            Form::Function(if is_optional { "[?]" } else { "[]" })
        } else if is_optional {
            Form::OptionalField(self.word()?)
        } else {
            let name = self.word()?;
            if self.arguments(&mut children)? { Form::Method(name) } else { Form::Field(name) }
        };
        tree(offset, form, children)
    }

    /// Whether there is an argument list.
    fn arguments(&mut self, arguments: &mut Vec<Syntax<'s>>) -> Result<bool, Flaw> {
        let is_call = self.eat("(");
        if is_call && !self.eat(")") {
            arguments.push(self.expression()?);
            while self.eat(",") {
                arguments.push(self.expression()?);
            }
            self.require(")")?;
        }
        Ok(is_call)
    }

    fn primary(&mut self, is_negative: bool) -> Parsed<'s> {
        let (offset, mut children) = (self.offset(), Vec::new());
        let form = if self.eat("(") {
            return self.expression().and_then(|inner| self.require(")").map(|()| inner));
        } else if self.eat("[") {
            self.entries("]", &mut children).map(|()| Form::List)
        } else if self.eat("{") {
            self.entries("}", &mut children).map(|()| Form::Map)
        } else if let Some(literal) = self.literal(is_negative) {
            literal.map(Form::Literal)
        } else {
            self.name(&mut children)
        };
        tree(offset, form?, children)
    }

    fn literal(&mut self, is_negative: bool) -> Option<Result<Literal, Flaw>> {
        match self.tokens.pop_if(|(_, token)| matches!(token, Token::Digits(_) | Token::Literal(_)))? {
            (offset, Token::Digits(digits)) => {
                let number = i64::try_from(i128::from(digits) * if is_negative { -1 } else { 1 });
                Some(number.map(Literal::Int).map_err(|_| Flaw(offset, "invalid int literal".into())))
            }
            (_, Token::Literal(literal)) => Some(Ok(literal)),
            _ => None,
        }
    }

    fn name(&mut self, arguments: &mut Vec<Syntax<'s>>) -> Result<Form<'s>, Flaw> {
        self.eat(".");
        let (offset, name) = (self.offset(), self.word()?);
        if RESERVED.contains(&name) {
            return Err(Flaw(offset, format!("reserved identifier: {name}")));
        }
        Ok(if self.arguments(arguments)? { Form::Function(name) } else { Form::Name(name) })
    }

    fn entries(&mut self, close: &'static str, entries: &mut Vec<Syntax<'s>>) -> Result<(), Flaw> {
        while !self.eat(close) {
            let is_optional = self.eat("?");
            if close == "}" {
                entries.push(self.expression()?);
                self.require(":")?;
            }
            let value = self.expression()?;
            entries.push(if is_optional { tree(value.offset, Form::IfPresent, vec![value])? } else { value });
            if !self.eat(",") {
                return self.require(close);
            }
        }
        Ok(())
    }
}
