//! What an expression may refer to.

use std::collections::HashMap;

use crate::dialect::{Dialect, Library};
use crate::types::Type;

/// The type of a policy's `variables`. Each of its fields is declared apart, as `variables.NAME`.
pub(crate) const VARIABLES_TYPE: &str = "kubernetes.variables";

/// The variables and the libraries that expressions may use.
#[derive(Clone, Default)]
pub struct Environment {
    pub(crate) dialect: Dialect,
    pub(crate) variables: HashMap<String, Type>,
    /// One that only this kind of expression has.
    pub(crate) own_library: Option<Library>,
}

impl Environment {
    /// One without variables.
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            variables: HashMap::new(),
            own_library: None,
        }
    }

    /// Adds a variable. Its name may contain one dot.
    pub fn declare(&mut self, name: &str, ty: Type) {
        self.variables.insert(name.to_owned(), ty);
    }

    pub(crate) fn has(&self, library: Library) -> bool {
        match library {
            Library::Base => true,
            Library::Added(span) => self.dialect.has_library(span),
            Library::Bindings | Library::Patches => self.own_library == Some(library),
        }
    }

    /// The object type of this name, if a variable has it or contains it.
    pub(crate) fn object_type(&self, name: &str) -> Option<&Type> {
        self.variables.values().find_map(|ty| ty.find_object(name))
    }
}
