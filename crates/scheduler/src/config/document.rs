//! A YAML or JSON file as a tree that knows its lines, so that each complaint can name one.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::Spanned;

pub(super) const API_VERSION: &str = "kubescheduler.config.k8s.io/v1";
pub(super) const MAX_INT32: i64 = i32::MAX as i64;

#[derive(Clone, Debug, Default)]
pub(super) enum Tree {
    #[default]
    Null,
    Scalar(Value),
    /// Each with its line.
    List(Vec<(u64, Tree)>),
    Map(Vec<(String, u64, Tree)>),
}

/// What is wrong with one field.
#[derive(Debug)]
pub(super) struct Flaw {
    pub(super) line: u64,
    pub(super) why: String,
}

/// A place in the tree. One that is absent has the line of its parent.
#[derive(Clone)]
pub(super) struct Field<'a> {
    tree: &'a Tree,
    path: String,
    line: u64,
}

impl<'a> Field<'a> {
    pub(super) fn root(tree: &'a Tree) -> Self {
        Self {
            tree,
            path: String::new(),
            line: 1,
        }
    }

    pub(super) fn path(&self) -> &str {
        &self.path
    }

    pub(super) fn is_set(&self) -> bool {
        !matches!(self.tree, Tree::Null)
    }

    pub(super) fn flaw(&self, why: impl Display) -> Flaw {
        let colon = if self.path.is_empty() { "" } else { ": " };
        Flaw {
            line: self.line,
            why: format!("{}{colon}{why}", self.path),
        }
    }

    /// Complains unless `holds`.
    pub(super) fn require(&self, holds: bool, why: impl Display) -> Result<(), Flaw> {
        if holds { Ok(()) } else { Err(self.flaw(why)) }
    }

    pub(super) fn get(&self, name: &str) -> Self {
        static ABSENT: Tree = Tree::Null;

        let found = match self.tree {
            Tree::Map(entries) => entries.iter().find(|(key, ..)| key == name),
            _ => None,
        };
        let dot = if self.path.is_empty() { "" } else { "." };
        Self {
            tree: found.map_or(&ABSENT, |(_, _, tree)| tree),
            path: format!("{}{dot}{name}", self.path),
            line: found.map_or(self.line, |(_, line, _)| *line),
        }
    }

    /// Complains unless it is absent, or a map without other keys than these.
    pub(super) fn allow(&self, keys: &[&str]) -> Result<(), Flaw> {
        let Tree::Map(entries) = self.tree else {
            return self.require(!self.is_set(), "must be a map");
        };

        match entries
            .iter()
            .find(|(key, ..)| !keys.contains(&key.as_str()))
        {
            Some((key, ..)) => Err(self.get(key).flaw(format!(
                "unknown field; here there can be {}",
                keys.join(", ")
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn items(&self) -> Result<Vec<Self>, Flaw> {
        let Tree::List(items) = self.tree else {
            return self
                .require(!self.is_set(), "must be a list")
                .map(|()| Vec::new());
        };

        let item = |(index, (line, tree)): (usize, &'a (u64, Tree))| Self {
            tree,
            path: format!("{}[{index}]", self.path),
            line: *line,
        };
        Ok(items.iter().enumerate().map(item).collect())
    }

    fn scalar<T>(
        &self,
        what: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, Flaw> {
        let value = match self.tree {
            Tree::Null => return Ok(None),
            Tree::Scalar(value) => read(value),
            _ => None,
        };
        value
            .map(Some)
            .ok_or_else(|| self.flaw(format!("must be {what}")))
    }

    /// Empty if it is absent.
    pub(super) fn text(&self) -> Result<&'a str, Flaw> {
        Ok(self.scalar("a string", Value::as_str)?.unwrap_or_default())
    }

    pub(super) fn flag(&self) -> Result<Option<bool>, Flaw> {
        self.scalar("true or false", Value::as_bool)
    }

    pub(super) fn number(&self) -> Result<Option<f64>, Flaw> {
        self.scalar("a number", Value::as_f64)
    }

    pub(super) fn integer(&self, range: RangeInclusive<i64>) -> Result<Option<i64>, Flaw> {
        let what = format!("a whole number from {} to {}", range.start(), range.end());
        let whole = |value: &Value| {
            value
                .as_f64()
                .filter(|it| it.fract() == 0.0)
                .map(|it| it as i64)
        };
        self.scalar(&what, |value| whole(value).filter(|it| range.contains(it)))
    }

    pub(super) fn duration(&self) -> Result<Option<Duration>, Flaw> {
        self.scalar("a duration that is not negative, such as 30s", |value| {
            skiff_meta::time::parse_duration(value.as_str()?)?
                .try_into()
                .ok()
        })
    }

    /// One of `choices`, where an empty one stands for absence.
    pub(super) fn one_of(&self, choices: &[&str]) -> Result<&'a str, Flaw> {
        let text = self.text()?;
        let named: Vec<_> = choices
            .iter()
            .copied()
            .filter(|it| !it.is_empty())
            .collect();
        self.require(
            choices.contains(&text),
            format!("must be {}, not {text:?}", named.join(" or ")),
        )?;
        Ok(text)
    }

    /// Reads it as a part of an API object, once its keys and values have been checked.
    pub(super) fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T, Flaw> {
        serde_json::from_value(self.tree.to_json()).map_err(|error| self.flaw(error))
    }
}

impl Tree {
    fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Scalar(value) => value.clone(),
            Self::List(items) => items.iter().map(|(_, item)| item.to_json()).collect(),
            Self::Map(entries) => entries
                .iter()
                .filter(|(_, _, value)| !matches!(value, Self::Null))
                .map(|(key, _, value)| (key.clone(), value.to_json()))
                .collect(),
        }
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Tree, E> {
            Ok(Tree::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Null)
    }

    fn visit_none<E>(self) -> Result<Tree, E> {
        Ok(Tree::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Tree, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = input.next_element::<Spanned<Tree>>()? {
            items.push((item.referenced.line(), item.value));
        }
        Ok(Tree::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Tree, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = input.next_entry::<Spanned<String>, Tree>()? {
            entries.push((key.value, key.referenced.line(), value));
        }
        Ok(Tree::Map(entries))
    }
}
