//! The list of suites, `tests/suites/suites.txt`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use skiff_release::Version;

pub(super) struct Suite {
    pub(super) name: String,
    /// What both sides are.
    pub(super) release: Version,
    /// The folder whose `suite` script gets and runs it.
    pub(super) language: String,
    /// `own` or `cluster`, as the `isolated` script takes it.
    pub(super) control_plane: String,
    pub(super) arguments: Vec<String>,
}

pub(super) fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tests/suites")
}

/// The suites whose names start with one of `prefixes`, or all if there is none.
pub(super) fn select(prefixes: &[String]) -> Result<Vec<Suite>> {
    let path = folder().join("suites.txt");
    let text = std::fs::read_to_string(&path)
        .with_context(|| format!("cannot read {}", path.display()))?;
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut suites = lines.map(parse).collect::<Result<Vec<_>>>()?;

    for prefix in prefixes {
        ensure!(
            suites.iter().any(|suite| suite.name.starts_with(prefix)),
            "no suite's name starts with {prefix:?}"
        );
    }
    suites.retain(|suite| {
        prefixes.is_empty() || prefixes.iter().any(|prefix| suite.name.starts_with(prefix))
    });
    Ok(suites)
}

fn parse(line: &str) -> Result<Suite> {
    let words: Vec<_> = line.split_whitespace().collect();
    let [
        name,
        release,
        language,
        control_plane @ ("own" | "cluster"),
        arguments @ ..,
    ] = &words[..]
    else {
        bail!("suites.txt has {line:?}; write NAME RELEASE LANGUAGE own|cluster [ARGUMENTS]");
    };
    Ok(Suite {
        name: name.to_string(),
        release: release.parse()?,
        language: language.to_string(),
        control_plane: control_plane.to_string(),
        arguments: arguments.iter().map(ToString::to_string).collect(),
    })
}
