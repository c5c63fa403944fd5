//! Turns tokens into a tree of bounded height.

mod errors;

use crate::error::Flaw;
use crate::lexer::{self, Lexeme, Literal, Token};
use crate::stack;

const MAX_CHARACTERS: usize = 100_000;
/// Kubernetes' limit on each count of [`Nesting`], and on the operations that one path through the tree may hold.
const MAX_DEPTH: usize = 250;
/// The binary operators, from the loosest.
const LEVELS: [&[&str]; 5] = [
    &["||"],
    &["&&"],
    &["==", "!=", "<", "<=", ">", ">=", "in"],
    &["+", "-"],
    &["*", "/", "%"],
];
const RELATIONS: usize = 2;
#[rustfmt::skip]
pub(crate) const RESERVED: [&str; 17] = [
    "as", "break", "const", "continue", "else", "for", "function", "if", "import", "let", "loop", "package",
    "namespace", "return", "var", "void", "while",
];

pub(crate) struct Syntax<'s> {
    /// Where an error points: at an operator, or at the bracket after a name.
    pub(crate) offset: usize,
    pub(crate) form: Form<'s>,
    pub(crate) children: Vec<Syntax<'s>>,
    pub(crate) height: usize,
    /// The height in conditionals, comparisons, arithmetic, fields, indexes and methods alone.
    operations: usize,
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
    /// A literal of the named type. Its children are initializers.
    Message(String),
    /// A field of a message, with its value as the child.
    Initializer(&'s str),
    /// An element, or the value of an entry or a field, that is left out if it is `optional.none()`.
    IfPresent,
}

type Parsed<'s> = Result<Syntax<'s>, Flaw>;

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

fn tree<'s>(offset: usize, form: Form<'s>, children: Vec<Syntax<'s>>) -> Parsed<'s> {
    let is_operation = match form {
        Form::Field(_)
        | Form::OptionalField(_)
        | Form::Method(_)
        | Form::Function("?:" | "[]" | "[?]") => true,
        Form::Function(name) => {
            children.len() == 2
                && LEVELS[RELATIONS..]
                    .iter()
                    .any(|level| level.contains(&name))
        }
        _ => false,
    };
    let operations = children
        .iter()
        .map(|child| child.operations)
        .max()
        .unwrap_or(0)
        + usize::from(is_operation);
    if operations > MAX_DEPTH {
        return Err(Flaw::general("max recursion depth exceeded"));
    }

    let height = children.iter().map(|child| child.height).max().unwrap_or(0) + 1;
    Ok(Syntax {
        offset,
        form,
        children,
        height,
        operations,
    })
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

    fn nested(
        &mut self,
        inner: Nesting,
        parse: impl FnOnce(&mut Self) -> Parsed<'s>,
    ) -> Parsed<'s> {
        if inner
            .expressions
            .max(inner.relations)
            .max(inner.calculations)
            > MAX_DEPTH
        {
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
        tree(
            offset,
            Form::Function("?:"),
            vec![condition, then, self.expression()?],
        )
    }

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
        let mut applies = false;
        while self.eat(operator) {
            applies = !applies;
        }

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

    fn primary(&mut self, is_negative: bool) -> Parsed<'s> {
        let offset = self.offset();
        if self.eat("(") {
            self.expression()
                .and_then(|inner| self.require(")").map(|()| inner))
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
                let number = i64::try_from(i128::from(digits) * if is_negative { -1 } else { 1 });
                Some(
                    number
                        .map(Literal::Int)
                        .map_err(|_| Flaw::at(lexeme.offset, "invalid int literal")),
                )
            }
            Token::Literal(literal) => Some(Ok(literal)),
            _ => None,
        }
    }

    fn name(&mut self) -> Parsed<'s> {
        self.eat(".");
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

        match self.peek() {
            Token::Symbol("(") => self.call(Form::Function(name), Vec::new()),
            _ => tree(offset, Form::Name(name), Vec::new()),
        }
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
