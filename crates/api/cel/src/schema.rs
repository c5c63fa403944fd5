//! How the schema of a custom resource types the JSON that its rules read.

use std::borrow::Cow;
use std::fmt;

use crate::parser::RESERVED;
use crate::types::Type;

const ESCAPES: [(&str, &str); 4] = [
    ("__", "__underscores__"),
    (".", "__dot__"),
    ("-", "__dash__"),
    ("/", "__slash__"),
];
/// In a path, the step to a list's items or a map's values.
pub(crate) const ELEMENT: &str = "@element";

/// One node of a schema.
pub trait Schema: Sync {
    /// What its values are to CEL.
    fn reading(&self) -> Reading<'_>;

    /// An object's property, by its name in JSON.
    fn property(&self, name: &str) -> Option<&dyn Schema>;

    /// The most items, entries or bytes that a value can have; 0 for other types.
    fn max_size(&self) -> u64;

    /// The most bytes that a map's key can have. No keyword of OpenAPI bounds keys, so estimates take them to be empty.
    fn max_key_size(&self) -> u64 {
        0
    }

    /// Whether an estimate takes the elements of a literal for this node, as it does for the node of a schema's rule.
    fn is_start_of_any_path(&self) -> bool {
        true
    }

    /// What an estimate takes `map.name` for. Usually it knows only `map['name']`.
    fn selected_entry(&self) -> Option<&dyn Schema> {
        None
    }
}

/// What a schema's values are to CEL.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Reading<'s> {
    /// Out of an expression's reach.
    Untyped,
    Bool,
    Bytes,
    Date,
    DateTime,
    Double,
    Duration,
    Int,
    IntOrString,
    String,
    /// With the fields that identify an item, if order does not count. A set has none.
    List(&'s dyn Schema, Option<&'s [String]>),
    Map(&'s dyn Schema),
    Object,
}

impl fmt::Debug for dyn Schema + '_ {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Schema")
    }
}

impl<'s> dyn Schema + 's {
    /// Whether expressions can see its values.
    pub fn is_typed(&self) -> bool {
        !matches!(self.reading(), Reading::Untyped)
            && self.element().is_none_or(|element| element.is_typed())
    }

    pub(crate) fn element(&self) -> Option<&dyn Schema> {
        if let Reading::List(element, _) | Reading::Map(element) = self.reading() {
            Some(element)
        } else {
            None
        }
    }

    /// Where one step of a path leads. A field must be spelt with its escapes.
    pub(crate) fn follow(&self, step: &str) -> Option<&dyn Schema> {
        if step == ELEMENT {
            return self.element();
        }
        let name =
            unescape(step).filter(|name| escape(name).is_some_and(|escaped| escaped == step))?;
        self.property(&name)
            .filter(|property| matches!(self.reading(), Reading::Object) && property.is_typed())
    }

    /// An object's type is named by its path, so two objects are alike only if they are one place in the schema.
    pub(crate) fn ty(&self, path: fmt::Arguments) -> Type {
        match self.reading() {
            Reading::Untyped | Reading::IntOrString => Type::Dyn,
            Reading::Bool => Type::BOOL,
            Reading::Bytes => Type::Named("bytes"),
            Reading::Date | Reading::DateTime => Type::Named("timestamp"),
            Reading::Double => Type::Named("double"),
            Reading::Duration => Type::Named("duration"),
            Reading::Int => Type::INT,
            Reading::String => Type::STRING,
            Reading::List(item, _) => Type::list(item.ty(format_args!("{path}.{ELEMENT}"))),
            Reading::Map(value) => {
                Type::map(Type::STRING, value.ty(format_args!("{path}.{ELEMENT}")))
            }
            Reading::Object => Type::Declared(path.to_string().into()),
        }
    }

    /// The type of a field of the object at `path`. A reserved word needs no escape here.
    pub(crate) fn field_type(&self, path: &str, name: &str) -> Option<Type> {
        let name = if is_reserved(name) {
            escape(name)?
        } else {
            name.into()
        };
        let field = path
            .split('.')
            .skip(1)
            .chain([&*name])
            .try_fold(self as &dyn Schema, |at, step| at.follow(step))?;
        Some(field.ty(format_args!("{path}.{name}")))
    }
}

fn is_reserved(name: &str) -> bool {
    RESERVED.contains(&name) || matches!(name, "true" | "false" | "null" | "in")
}

/// A property's name as an identifier, if it can be one.
pub(crate) fn escape(name: &str) -> Option<Cow<'_, str>> {
    let is_spellable = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_.-/".contains(&byte));
    if !is_spellable || !name.starts_with(|c: char| !c.is_ascii_digit()) {
        return None;
    } else if is_reserved(name) {
        return Some(format!("__{name}__").into());
    }
    Some(ESCAPES.iter().fold(
        Cow::from(name),
        |name, (plain, escaped)| match name.contains(plain) {
            true => name.replace(plain, escaped).into(),
            false => name,
        },
    ))
}

pub(crate) fn unescape(name: &str) -> Option<Cow<'_, str>> {
    if !name.contains("__") {
        return Some(name.into());
    } else if let Some(word) = name
        .strip_prefix("__")
        .and_then(|it| it.strip_suffix("__"))
        .filter(|it| is_reserved(it))
    {
        return Some(word.into());
    }

    let mut plain = String::new();
    let mut rest = name;
    while !rest.is_empty() {
        let escaped = ESCAPES
            .iter()
            .find_map(|(plain, escaped)| Some((*plain, rest.strip_prefix(escaped)?)));
        let next;
        (next, rest) = escaped.or_else(|| rest.split_at_checked(1))?;
        plain += next;
    }
    Some(plain.into())
}
