//! The minor versions of Kubernetes that skiff plays, and runs of them.

use std::fmt;
use std::str::FromStr;

/// A minor version of Kubernetes, such as 1.37.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Version {
    V1_34,
    V1_35,
    V1_36,
    V1_37,
}

impl Version {
    /// The oldest first.
    pub const ALL: &[Self] = &[Self::V1_34, Self::V1_35, Self::V1_36, Self::V1_37];
    /// The first that skiff plays.
    pub const OLDEST: Self = Self::ALL[0];
    /// That of a new cluster, unless another is asked for.
    pub const NEWEST: Self = Self::ALL[Self::ALL.len() - 1];

    /// The patch release that skiff was compared with, and that it reports.
    pub const fn git_version(self) -> &'static str {
        match self {
            Self::V1_34 => "v1.34.3",
            Self::V1_35 => "v1.35.4",
            Self::V1_36 => "v1.36.3",
            Self::V1_37 => "v1.37.2",
        }
    }

    /// 37 for 1.37.
    pub const fn minor(self) -> u32 {
        34 + self as u32
    }

    /// Its place in [`Self::ALL`].
    pub const fn index(self) -> usize {
        self as usize
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "1.{}", self.minor())
    }
}

/// A text that names none of [`Version::ALL`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("skiff does not play Kubernetes {0:?}; it plays {all}", all = all_versions())]
pub struct UnknownVersion(String);

fn all_versions() -> String {
    let names: Vec<_> = Version::ALL.iter().map(Version::to_string).collect();
    names.join(", ")
}

/// Reads `1.37`, and also `v1.37.2` and `1.37.x`, as other tools write it.
impl FromStr for Version {
    type Err = UnknownVersion;

    fn from_str(text: &str) -> Result<Self, UnknownVersion> {
        let number = text.trim().trim_start_matches('v');
        let is_patch = |patch: &str| patch == "x" || patch.parse::<u32>().is_ok();
        let is_named = |version: &&Self| {
            let rest = number.strip_prefix(&version.to_string());
            rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('.').is_some_and(is_patch))
        };

        let found = Self::ALL.iter().find(is_named);
        found.copied().ok_or_else(|| UnknownVersion(text.into()))
    }
}

/// The versions that have something, from the first to the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Span {
    pub since: Version,
    pub until: Version,
}

impl Span {
    /// Every version.
    pub const ALL: Self = Self::since(Version::OLDEST);

    /// `since` and all later ones.
    pub const fn since(since: Version) -> Self {
        Self::new(since, Version::NEWEST)
    }

    /// `until` and all earlier ones.
    pub const fn until(until: Version) -> Self {
        Self::new(Version::OLDEST, until)
    }

    /// Both ends count.
    pub const fn new(since: Version, until: Version) -> Self {
        Self { since, until }
    }

    /// Reads the words `since=1.35` and `until=1.36` of a line in a table, and passes over all others.
    pub fn from_words<'a>(words: impl Iterator<Item = &'a str>) -> Result<Self, UnknownVersion> {
        let mut span = Self::ALL;
        for word in words {
            if let Some(version) = word.strip_prefix("since=") {
                span.since = version.parse()?;
            } else if let Some(version) = word.strip_prefix("until=") {
                span.until = version.parse()?;
            }
        }
        Ok(span)
    }

    /// Whether `version` is one of them.
    #[inline]
    pub fn contains(self, version: Version) -> bool {
        (self.since..=self.until).contains(&version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_as_tools_write_them() {
        for text in ["1.36", "v1.36", "1.36.0", "v1.36.12", "1.36.x", " 1.36\n"] {
            assert_eq!(text.parse(), Ok(Version::V1_36), "{text}");
        }
        for text in ["1.33", "1.360", "1.36.", "36", "latest", ""] {
            let error = text.parse::<Version>().unwrap_err().to_string();
            assert!(error.ends_with("1.34, 1.35, 1.36, 1.37"), "{error}");
        }
    }

    #[test]
    fn each_reports_a_patch_release_of_its_own() {
        for version in Version::ALL {
            assert_eq!(version.git_version().parse(), Ok(*version));
        }
    }
}
