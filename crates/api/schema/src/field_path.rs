//! The path to the value being visited, kept on the stack and spelt out only for an error.

use std::fmt;

/// A path, from its last step back to the root.
#[derive(Clone, Copy)]
pub enum FieldPath<'a> {
    /// The empty path.
    Root,
    /// `parent.key`
    Key(&'a FieldPath<'a>, &'a str),
    /// `parent[key]`
    Entry(&'a FieldPath<'a>, &'a str),
    /// `parent[0]`
    Index(&'a FieldPath<'a>, usize),
}

impl FieldPath<'_> {
    pub(crate) fn depth(&self) -> usize {
        match self {
            FieldPath::Root => 0,
            FieldPath::Key(parent, _)
            | FieldPath::Entry(parent, _)
            | FieldPath::Index(parent, _) => 1 + parent.depth(),
        }
    }
}

impl fmt::Display for FieldPath<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            FieldPath::Root => Ok(()),
            FieldPath::Key(FieldPath::Root, key) => out.write_str(key),
            FieldPath::Key(parent, key) => write!(out, "{parent}.{key}"),
            FieldPath::Entry(parent, key) => write!(out, "{parent}[{key}]"),
            FieldPath::Index(parent, index) => write!(out, "{parent}[{index}]"),
        }
    }
}
