//! What the authentication and the authorization configuration share: reading, reloading and reporting mistakes.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use skiff_cel::{Environment, Program, Type};
use skiff_meta::names;

use crate::error::ConfigError;

/// What the expressions about one token or one request may cost together.
pub(crate) const CEL_BUDGET: usize = 10_000_000;

const API_VERSIONS: [&str; 3] = [
    "apiserver.config.k8s.io/v1",
    "apiserver.config.k8s.io/v1beta1",
    "apiserver.config.k8s.io/v1alpha1",
];

/// A file, and what was made of its last good content.
pub(crate) struct ConfigFile<T> {
    kind: &'static str,
    path: PathBuf,
    /// Good or bad, so that each change is reported once.
    last_read: Mutex<Result<Vec<u8>, String>>,
    current: RwLock<Arc<T>>,
}

impl<T> ConfigFile<T> {
    pub(crate) fn open(
        kind: &'static str,
        path: &Path,
        build: impl FnOnce(&[u8]) -> Result<T, String>,
    ) -> Result<Self, ConfigError> {
        let unusable = |why| ConfigError::ConfigFile {
            kind,
            path: path.into(),
            why,
        };
        let content = read(path).map_err(unusable)?;
        let current = build(&content).map_err(unusable)?;

        Ok(Self {
            kind,
            path: path.into(),
            last_read: Mutex::new(Ok(content)),
            current: RwLock::new(Arc::new(current)),
        })
    }

    pub(crate) fn current(&self) -> Arc<T> {
        self.current.read().clone()
    }

    /// If the file has changed, `build` gets its content and what is in force.
    pub(crate) fn reload(&self, build: impl FnOnce(&[u8], &T) -> Result<T, String>) {
        let mut last_read = self.last_read.lock();
        let content = read(&self.path);
        if content == *last_read {
            return;
        }
        last_read.clone_from(&content);

        let kind = self.kind;
        let path = self.path.display();
        match content.and_then(|content| build(&content, &self.current())) {
            Ok(built) => {
                *self.current.write() = Arc::new(built);
                tracing::info!("reloaded the {kind} {path}");
            }
            Err(why) => tracing::error!("the previous {kind} stays in force: {path}: {why}"),
        }
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|why| why.to_string())
}

/// The mistakes in a file, each with the path of its field.
#[derive(Default)]
pub(crate) struct Mistakes(Vec<String>);

impl Mistakes {
    pub(crate) fn add(&mut self, path: &str, field: &str, why: impl Display) {
        let dot = if path.is_empty() || field.is_empty() {
            ""
        } else {
            "."
        };
        self.0.push(format!("{path}{dot}{field}: {why}"));
    }

    pub(crate) fn require(&mut self, holds: bool, path: &str, field: &str, why: &str) {
        if !holds {
            self.add(path, field, why);
        }
    }

    pub(crate) fn one_of(&mut self, value: &str, supported: &[&str], path: &str, field: &str) {
        if value.is_empty() {
            self.add(path, field, "Required value");
        } else if !supported.contains(&value) {
            let why = format!(
                "Unsupported value: {value:?}: supported values: {}",
                supported.join(", ")
            );
            self.add(path, field, why);
        }
    }

    pub(crate) fn check_type(&mut self, api_version: &str, kind: &str, wanted: &str) {
        self.one_of(api_version, &API_VERSIONS, "", "apiVersion");
        self.one_of(kind, &[wanted], "", "kind");
    }

    /// `values` has `field` of each item of the list at `path`. Empty ones may repeat.
    pub(crate) fn unique<'a>(
        &mut self,
        values: impl Iterator<Item = &'a String>,
        path: &str,
        field: &str,
    ) {
        let mut seen = std::collections::BTreeSet::new();
        for (index, value) in values.enumerate() {
            if !value.is_empty() && !seen.insert(value) {
                self.add(
                    &format!("{path}[{index}]"),
                    field,
                    format!("Duplicate value: {value:?}"),
                );
            }
        }
    }

    /// The result may have any type if `results` is empty.
    pub(crate) fn compile(
        &mut self,
        environment: &Environment,
        source: &str,
        results: &[Type],
        path: &str,
        field: &str,
    ) -> Option<Program> {
        if source.trim().is_empty() {
            self.add(path, field, "Required value");
            return None;
        }

        let program = environment.compile(source, results);
        program.map_err(|why| self.add(path, field, why)).ok()
    }

    pub(crate) fn into_result(self) -> Result<(), String> {
        if self.0.is_empty() {
            Ok(())
        } else {
            Err(self.0.join("; "))
        }
    }
}

/// Whether a key of a user's extra fields is a domain-prefixed path in lower case, such as `acme.io/team`.
pub(crate) fn is_extra_key(key: &str) -> bool {
    names::domain_prefixed_path(key).is_empty() && !key.contains(char::is_uppercase)
}
