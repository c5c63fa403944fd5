//! Table columns, and the cells that many kinds share.

use std::borrow::Cow;

use skiff_meta::time::{self, Timestamp};
use skiff_schema::Cursor;
use skiff_value::{Value, json};

type Text = Cow<'static, str>;

/// What a column shows of an object. It does not depend on the time, so that it can be kept.
pub enum Cell {
    /// Always the same.
    Fixed(Value),
    /// The time since then, between two texts.
    Age(String, Timestamp, &'static str),
}

impl Cell {
    pub(crate) fn age(since: Timestamp) -> Self {
        Self::Age(String::new(), since, "")
    }

    /// As it reads at `now`.
    pub fn at(&self, now: Timestamp) -> Value {
        match self {
            Self::Fixed(value) => value.clone(),
            Self::Age(before, since, after) => {
                let age = time::human_duration(now.duration_since(*since).as_secs());
                [before, &age, *after].concat().into()
            }
        }
    }
}

impl<T: Into<Value>> From<T> for Cell {
    fn from(value: T) -> Self {
        Self::Fixed(value.into())
    }
}

/// One column of `kubectl get`.
pub struct Column {
    name: Text,
    description: Text,
    ty: Text,
    format: Text,
    priority: i64,
    declared: bool,
    cell: Box<dyn Fn(Cursor) -> Cell + Send + Sync>,
}

impl Column {
    /// The `columnDefinitions` entry.
    pub fn definition(&self) -> Value {
        let Self {
            name,
            description,
            ty,
            format,
            priority,
            ..
        } = self;
        json!({"name": name, "type": ty, "format": format, "description": description, "priority": priority})
    }

    /// Whether tables list its definition.
    pub fn is_declared(&self) -> bool {
        self.declared
    }

    /// The cell for one object.
    pub fn cell(&self, object: Cursor) -> Cell {
        (self.cell)(object)
    }

    /// A column of type `string`.
    pub(crate) fn new<T: Into<Value> + 'static>(
        name: &'static str,
        description: &'static str,
        cell: fn(Cursor) -> T,
    ) -> Self {
        Self::computed(name, description, cell)
    }

    /// The same for a closure, or for cells that show an age.
    pub(crate) fn computed<T: Into<Cell>>(
        name: impl Into<Text>,
        description: impl Into<Text>,
        cell: impl Fn(Cursor) -> T + Send + Sync + 'static,
    ) -> Self {
        let cell = Box::new(move |object: Cursor| cell(object).into());
        let name = name.into();
        let description = description.into();
        Self {
            name,
            description,
            ty: "string".into(),
            format: "".into(),
            priority: 0,
            declared: true,
            cell,
        }
    }

    /// The text at `path`, or `fallback` if it is empty.
    pub(crate) fn text(
        name: &'static str,
        description: &'static str,
        path: &'static str,
        fallback: &'static str,
    ) -> Self {
        Self::computed(name, description, move |object| {
            or(object.at(path).str(), fallback)
        })
    }

    /// The integer at `path`, with type `integer`.
    pub(crate) fn integer(
        name: &'static str,
        description: &'static str,
        path: &'static str,
    ) -> Self {
        Self::computed(name, description, move |object| object.at(path).int()).typed("integer")
    }

    pub(crate) fn name() -> Self {
        Self::text("Name", "The name of the object.", "metadata.name", "").formatted("name")
    }

    /// The name of a class, marked as the default if one of these annotations is `true`.
    pub(crate) fn name_marked_by(keys: &'static [&'static str]) -> Self {
        let description = "The name of the class, and whether it is the default.";
        let column = Self::computed("Name", description, move |class| {
            let annotations = class.at("metadata.annotations");
            let is_default = keys.iter().any(|key| annotations.key(key).str() == "true");
            let mark = if is_default { " (default)" } else { "" };
            format!("{}{mark}", class.at("metadata.name").str())
        });
        column.formatted("name")
    }

    pub(crate) fn age() -> Self {
        Self::computed("Age", "The time since the object was created.", |object| {
            age(object.at("metadata.creationTimestamp"))
        })
    }

    /// What kinds without columns of their own show beside the name.
    pub(crate) fn created_at() -> Self {
        Self::text(
            "Created At",
            "When the object was created.",
            "metadata.creationTimestamp",
            "",
        )
        .typed("date")
    }

    pub(crate) fn typed(self, ty: impl Into<Text>) -> Self {
        Self {
            ty: ty.into(),
            ..self
        }
    }

    pub(crate) fn formatted(self, format: impl Into<Text>) -> Self {
        Self {
            format: format.into(),
            ..self
        }
    }

    /// A last cell that Kubernetes sends without defining a column for it.
    pub(crate) fn undeclared(self) -> Self {
        Self {
            declared: false,
            ..self
        }
    }

    /// Shown only with `-o wide`.
    pub(crate) fn wide(self) -> Self {
        self.with_priority(1)
    }

    pub(crate) fn with_priority(self, priority: i64) -> Self {
        Self { priority, ..self }
    }
}

/// The time since a timestamp field.
pub(crate) fn age(since: Cursor) -> Cell {
    since.time().map_or("<unknown>".into(), Cell::age)
}

/// `text`, or `fallback` if it is empty.
pub(crate) fn or(text: impl Into<String>, fallback: &str) -> String {
    Some(text.into())
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| fallback.into())
}

pub(crate) fn join(parts: impl IntoIterator<Item = impl AsRef<str>>, separator: &str) -> String {
    parts
        .into_iter()
        .map(|part| part.as_ref().to_owned())
        .collect::<Vec<_>>()
        .join(separator)
}

/// A map of labels as `a=b,c=d`.
pub(crate) fn labels(labels: Cursor) -> String {
    or(
        join(
            labels
                .entries()
                .map(|(key, value)| format!("{key}={}", value.str())),
            ",",
        ),
        "<none>",
    )
}

/// A `LabelSelector` in query syntax.
pub(crate) fn selector(selector: Cursor) -> String {
    match selector.selector() {
        None if selector.is_set() => "<error>".into(),
        parsed => or(parsed.unwrap_or_default().to_string(), "<none>"),
    }
}
