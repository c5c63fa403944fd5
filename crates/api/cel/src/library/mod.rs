//! The functions: each library is a table of signatures with their code.

pub(crate) mod authorizer;
mod formats;
mod lists;
mod network;
pub(crate) mod ordered;
mod patterns;
pub(crate) mod printf;
pub(crate) mod standard;
mod strings;
pub(crate) mod time;
pub(crate) mod url;

use std::collections::HashMap;
use std::sync::LazyLock;

use self::authorizer::Authorizer;
pub(crate) use self::patterns::Patterns;
use crate::Pattern;
use crate::error::{Outcome, no_overload};
use crate::meter::Meter;
use crate::types::Type;
use crate::value::{Data, Opaque, Value};

/// Reading fewer bytes than this is part of the step that makes the call.
const SHORT_TEXT: usize = 32;

type Code = for<'a> fn(&Call<'a, '_>) -> Outcome<Value<'a>>;

/// A signature reads `RECEIVER::NAME|NAME(PARAMETERS) RESULT for TYPES`; the receiver and the last part may be left out.
/// It stands for one overload for each name, and for each of the types in the place of `T`. `A` and `B` are any types.
type Table = &'static [(&'static str, Code)];

const LIBRARIES: [Table; 11] = [
    standard::TABLE,
    time::TABLE,
    strings::TABLE,
    printf::TABLE,
    patterns::TABLE,
    lists::TABLE,
    ordered::TABLE,
    network::TABLE,
    url::TABLE,
    formats::TABLE,
    authorizer::TABLE,
];

pub(crate) struct Overload {
    pub(crate) name: &'static str,
    pub(crate) is_method: bool,
    pub(crate) parameters: Vec<Type>,
    pub(crate) result: Type,
    code: Code,
}

pub(crate) fn overloads(name: &str) -> &'static [Overload] {
    static ALL: LazyLock<HashMap<&str, Vec<Overload>>> = LazyLock::new(|| {
        let mut all = HashMap::<_, Vec<_>>::new();
        for overload in LIBRARIES
            .into_iter()
            .flatten()
            .flat_map(|(signature, code)| read(signature, *code))
        {
            all.entry(overload.name).or_default().push(overload);
        }
        all
    });
    ALL.get(name).map_or(&[], Vec::as_slice)
}

fn read(signature: &'static str, code: Code) -> impl Iterator<Item = Overload> {
    let (signature, variants) = signature.split_once(" for ").unwrap_or((signature, "dyn"));
    let (receiver, signature) = signature.split_once("::").unwrap_or(("", signature));
    let (names, types) = signature.split_once('(').unwrap_or((signature, ""));
    let overload = move |name, variant| {
        let words = [receiver, types]
            .into_iter()
            .flat_map(|text| text.split([' ', ',', '<', '>', ')']));
        let mut words = words
            .filter(|word| !word.is_empty())
            .map(|word| if word == "T" { variant } else { word });
        let mut parameters: Vec<_> = std::iter::from_fn(|| read_type(&mut words)).collect();
        let result = parameters.pop().unwrap_or(Type::Dyn);
        Overload {
            name,
            is_method: !receiver.is_empty(),
            parameters,
            result,
            code,
        }
    };
    names.split('|').flat_map(move |name| {
        variants
            .split(' ')
            .map(move |variant| overload(name, variant))
    })
}

fn read_type(words: &mut dyn Iterator<Item = &'static str>) -> Option<Type> {
    Some(match words.next()? {
        "dyn" => Type::Dyn,
        "A" => Type::Parameter(0),
        "B" => Type::Parameter(1),
        "map" => Type::map(read_type(words)?, read_type(words)?),
        name @ ("list" | "optional" | "type") => Type::container(name, &[read_type(words)?]),
        name => Type::Named(name),
    })
}

impl Overload {
    pub(crate) fn takes(&self, values: &[Value]) -> bool {
        // An index may be any whole number, which the function sees to.
        let values = if self.name.starts_with('[') {
            &values[..1]
        } else {
            values
        };
        self.parameters
            .iter()
            .zip(values)
            .all(|(parameter, value)| ["dyn", value.kind()].contains(&parameter.parts().0))
    }
}

/// One call. Its values have the kinds of the overload's parameters.
pub(crate) struct Call<'a, 'c> {
    pub(crate) overload: &'c Overload,
    pub(crate) values: &'c [Value<'a>],
    pub(crate) meter: &'c Meter,
    pub(crate) pattern: Option<&'c Pattern>,
    pub(crate) patterns: &'c Patterns,
    pub(crate) authorizer: Option<&'c dyn Authorizer>,
}

impl<'a> Call<'a, '_> {
    /// Counts the work of going through the text of the operands. A function that does more counts that itself.
    pub(crate) fn run(&self) -> Outcome<Value<'a>> {
        let length = |index: usize| {
            self.values
                .get(index)
                .map_or(0, |value| value.bytes().len())
        };
        let total = (0..self.values.len()).map(length).sum();

        match self.name() {
            "matches" | "find" | "findAll" => self
                .meter
                .read(length(0).saturating_mul(length(1) / 4 + 1))?,
            _ if total < SHORT_TEXT => {}
            "size" => self.meter.read(total / 20)?,
            "==" | "!=" | "<" | "<=" | ">" | ">=" | "startsWith" | "endsWith" => {
                self.meter.read(length(0).min(length(1)))?;
            }
            _ if matches!(self.overload.result.parts().0, "string" | "bytes") => {
                self.meter.build_text(total)?
            }
            _ => self.meter.read(total)?,
        }
        (self.overload.code)(self)
    }

    fn name(&self) -> &'static str {
        self.overload.name
    }

    fn at(&self, index: usize) -> &Value<'a> {
        &self.values[index]
    }

    fn text(&self, index: usize) -> &str {
        self.values
            .get(index)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    /// Nothing if this overload has no such argument.
    fn int(&self, index: usize) -> Option<i64> {
        if let Data::Int(number) = self.values.get(index)?.0 {
            Some(number)
        } else {
            None
        }
    }

    fn opaque(&self, index: usize) -> Outcome<&Opaque> {
        if let Data::Library(opaque) = &self.at(index).0 {
            Ok(opaque)
        } else {
            Err(no_overload())
        }
    }

    /// A list of strings, counted as it grows.
    fn texts<'t>(&self, texts: impl Iterator<Item = &'t str>) -> Outcome<Value<'a>> {
        Value::list(
            texts
                .map(|text| self.meter.build_items(1).map(|()| text))
                .collect::<Outcome<Vec<_>>>()?,
        )
    }
}

fn ok<'a>(value: impl Into<Value<'a>>) -> Outcome<Value<'a>> {
    Ok(value.into())
}
