//! The resources that each release can serve, from the discovery document of a server that has everything on.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;
use serde_json::Value;

use super::{Modules, NOTICE, modules, span_expression, union};

/// The groups that are not in `k8s.io/api`.
const EXTENSION_VERSIONS: [&str; 4] = [
    "apiextensions.k8s.io/v1",
    "apiextensions.k8s.io/v1beta1",
    "apiregistration.k8s.io/v1",
    "apiregistration.k8s.io/v1beta1",
];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    api_version: String,
    plural: String,
    kind: String,
    deprecation: Option<String>,
}

pub(super) fn table(releases: &[Modules]) -> Result<String> {
    let rows: Vec<_> = releases.iter().map(rows).collect::<Result<_>>()?;
    let versions: Vec<_> = releases.iter().map(versions).collect::<Result<_>>()?;

    let mut out = format!("//! The resources and API versions of each version. {NOTICE}\n\n");
    out.push_str("use crate::{Api, Span, Version::*};\n\npub(crate) const APIS: &[Api] = &[\n");
    for (row, span) in union(rows) {
        let span = span_expression(span);
        let _ = write!(
            out,
            "    Api::new({:?}, {:?}, {span})",
            row.api_version, row.plural
        );
        if let Some(warning) = row.deprecation {
            let _ = write!(out, ".deprecated({warning:?})");
        }
        out.push_str(",\n");
    }

    out.push_str("];\n\n/// Also those that have no resource left.\n");
    out.push_str("pub(crate) const KNOWN_VERSIONS: &[(&str, Span)] = &[\n");
    for (api_version, span) in union(versions) {
        let _ = writeln!(out, "    ({api_version:?}, {}),", span_expression(span));
    }
    Ok(out + "];\n")
}

/// The served kinds, named as in the facts table.
pub(super) fn kinds(modules: &Modules) -> Result<BTreeSet<String>> {
    let name = |row: Row| {
        let (group, version) = row.api_version.split_once('/')?;
        Some(format!(
            "{}.{version}.{}",
            group.split('.').next()?,
            row.kind
        ))
    };
    Ok(rows(modules)?.into_iter().filter_map(name).collect())
}

fn rows(modules: &Modules) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for path in modules::entries(&modules.path("kubernetes/api/discovery")?) {
        let list: Value = serde_json::from_str(&modules::read(&path)?)?;
        let Some(api_version) = list["groupVersion"].as_str() else {
            continue;
        };

        for resource in list["resources"].as_array().into_iter().flatten() {
            let plural = resource["name"].as_str().unwrap_or_default();
            let kind = resource["kind"].as_str().unwrap_or_default();
            if !plural.contains('/') {
                rows.push(Row {
                    api_version: api_version.into(),
                    plural: plural.into(),
                    kind: kind.into(),
                    deprecation: deprecation(modules, api_version, kind),
                });
            }
        }
    }
    rows.sort();
    Ok(rows)
}

/// A prerelease type says in generated methods when it is deprecated, when it goes, and what replaces it.
fn deprecation(modules: &Modules, api_version: &str, kind: &str) -> Option<String> {
    let (group, version) = api_version.split_once('/')?;
    let folder = group.split('.').next()?;
    let path = format!("api/{folder}/{version}/zz_generated.prerelease-lifecycle.go");
    let source = modules.read(&path).ok()?;

    let returned = |method: &str| {
        let (_, rest) = source.split_once(&format!("(in *{kind}) APILifecycle{method}("))?;
        rest.split_once("return ")?.1.lines().next()
    };
    let minor = |method| returned(method)?.strip_prefix("1, ")?.parse::<u32>().ok();

    let since = minor("Deprecated").filter(|since| *since <= modules.version.minor())?;
    let mut warning = format!("{api_version} {kind} is deprecated in v1.{since}+");
    if let Some(gone) = minor("Removed") {
        let _ = write!(warning, ", unavailable in v1.{gone}+");
    }
    if let Some(replacement) = returned("Replacement")
        && let [_, group, _, version, _, kind, _] = replacement.split('"').collect::<Vec<_>>()[..]
    {
        let _ = write!(warning, "; use {group}/{version} {kind}");
    }
    Some(warning)
}

fn versions(modules: &Modules) -> Result<Vec<String>> {
    let mut versions = Vec::from(EXTENSION_VERSIONS.map(String::from));
    let groups = modules::entries(&modules.path("api")?);
    for package in groups.iter().flat_map(|group| modules::entries(group)) {
        let source = modules::read(&package.join("register.go")).unwrap_or_default();
        let group = source
            .split_once("GroupName = \"")
            .and_then(|(_, rest)| rest.split('"').next());

        if let Some((group, version)) = group.zip(package.file_name()) {
            let api_version = format!("{group}/{}", version.display());
            versions.push(api_version.trim_start_matches('/').into());
        }
    }
    versions.sort();
    Ok(versions)
}
