//! The resources that a kube-apiserver can serve.

use crate::gate::Stage;
use crate::generated::apis::KNOWN_VERSIONS;
use crate::version::Span;

/// One API version of one resource, over the versions of Kubernetes that treat it alike.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Api {
    pub api_version: &'static str,
    pub plural: &'static str,
    pub span: Span,
    /// The warning for every request, once it is due to go.
    pub deprecation: Option<&'static str>,
}

impl Api {
    pub(crate) const fn new(api_version: &'static str, plural: &'static str, span: Span) -> Self {
        Self {
            api_version,
            plural,
            span,
            deprecation: None,
        }
    }

    pub(crate) const fn deprecated(self, warning: &'static str) -> Self {
        Self {
            deprecation: Some(warning),
            ..self
        }
    }

    /// What its version's name says.
    pub fn stage(&self) -> Stage {
        match self.api_version.rsplit('/').next() {
            Some(version) if version.contains("alpha") => Stage::Alpha,
            Some(version) if version.contains("beta") => Stage::Beta,
            _ => Stage::Stable,
        }
    }
}

/// Whether some version of Kubernetes has this group. The core group is `""`.
pub fn is_builtin_group(group: &str) -> bool {
    let group_of = |api_version: &'static str| api_version.split_once('/').map_or("", |it| it.0);
    KNOWN_VERSIONS
        .iter()
        .any(|(known, _)| group_of(known) == group)
}
