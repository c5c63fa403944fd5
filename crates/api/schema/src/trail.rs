//! The path to the value being visited, kept on the stack and spelt out only for an error.

use std::fmt;

/// A path, from its last step back to the root.
#[derive(Clone, Copy)]
pub enum Trail<'a> {
    /// The empty path.
    Root,
    /// `parent.key`
    Key(&'a Trail<'a>, &'a str),
    /// `parent[key]`
    Entry(&'a Trail<'a>, &'a str),
    /// `parent[0]`
    Index(&'a Trail<'a>, usize),
}

impl Trail<'_> {
    pub(crate) fn depth(&self) -> usize {
        match self {
            Trail::Root => 0,
            Trail::Key(parent, _) | Trail::Entry(parent, _) | Trail::Index(parent, _) => {
                1 + parent.depth()
            }
        }
    }
}

impl fmt::Display for Trail<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Trail::Root => Ok(()),
            Trail::Key(Trail::Root, key) => out.write_str(key),
            Trail::Key(parent, key) => write!(out, "{parent}.{key}"),
            Trail::Entry(parent, key) => write!(out, "{parent}[{key}]"),
            Trail::Index(parent, index) => write!(out, "{parent}[{index}]"),
        }
    }
}
