//! The feature gates of each release, and which of them need others.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context, Result};
use serde::Deserialize;
use skiff_release::Version;
use skiff_schema::Findings;

use super::go::Declarations;
use super::{Modules, NOTICE, span_expression, union};

const LIST: &str = "kubernetes/test/compatibility_lifecycle/reference/versioned_feature_list.yaml";
const DECLARATIONS: &str = "kubernetes/pkg/features/kube_features.go";
/// Every component takes these too.
const CLIENT_DECLARATIONS: &str = "client-go/features/known_features.go";

/// By version.
pub(super) struct Gates {
    histories: Vec<BTreeMap<String, Vec<Spec>>>,
    dependencies: Vec<Vec<(String, String)>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    name: String,
    versioned_specs: Vec<Spec>,
}

/// How a gate is from one version on.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    version: String,
    default: bool,
    lock_to_default: bool,
    pre_release: String,
}

impl Gates {
    pub(super) fn read(releases: &[Modules]) -> Result<Self> {
        let mut gates = Self {
            histories: Vec::new(),
            dependencies: Vec::new(),
        };

        for modules in releases {
            let source = modules.read(DECLARATIONS)?;
            let mut go = Declarations::default();
            go.read("features", &source);
            // Older lists have the Go constant's name, which is not always the gate's.
            let spelt = |name: String| match go.constants.get(&format!("features.{name}")) {
                Some((_, value)) => value.clone(),
                None => name,
            };

            let list = modules.read(LIST)?;
            let list = skiff_schema::yaml::parse(list.as_bytes(), &mut Findings::default())?;
            let list: Vec<Listed> = serde_json::from_str(&list.to_string()).context(LIST)?;

            let mut histories = client_gates(&modules.read(CLIENT_DECLARATIONS)?);
            histories.extend(
                list.into_iter()
                    .map(|gate| (spelt(gate.name), gate.versioned_specs)),
            );
            gates.histories.push(histories);
            gates.dependencies.push(dependencies(&source));
        }
        Ok(gates)
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.histories.iter().any(|gates| gates.contains_key(name))
    }

    pub(super) fn states(&self) -> String {
        let mut names: Vec<_> = self.histories.iter().flat_map(BTreeMap::keys).collect();
        names.sort();
        names.dedup();

        let mut out = format!("//! Each feature gate, in each version. {NOTICE}\n\n");
        out.push_str("crate::gate::gates! {\n");
        for name in names {
            let states: Vec<_> = Version::ALL
                .iter()
                .map(|version| self.state(name, *version))
                .collect();
            let _ = writeln!(out, "    {name}: [{}],", states.join(", "));
        }
        out + "}\n"
    }

    /// A version that lacks the gate behaves as the nearest one with the gate says of it.
    fn state(&self, name: &str, version: Version) -> String {
        let (earlier, later) = self.histories.split_at(version.index() + 1);
        let mut nearest_first = earlier.iter().rev().chain(later);
        let history = nearest_first.find_map(|gates| gates.get(name));

        let has_begun = |spec: &&Spec| {
            let minor = spec.version.split('.').nth(1).and_then(|n| n.parse().ok());
            minor.is_some_and(|minor: u32| minor <= version.minor())
        };
        let spec = history.into_iter().flatten().rfind(has_begun);

        let is_on = spec.is_some_and(|spec| spec.default);
        let default = if is_on { "on" } else { "off" };
        match spec.filter(|_| self.histories[version.index()].contains_key(name)) {
            None => format!("{default}(Absent)"),
            Some(spec) => {
                let stage = spec.pre_release.replace("GA", "Stable");
                let lock = if spec.lock_to_default { " locked" } else { "" };
                format!("{default}({stage}){lock}")
            }
        }
    }

    pub(super) fn dependencies(&self) -> String {
        let mut out = format!("//! Each gate with one that it needs. {NOTICE}\n\n");
        out.push_str("use crate::Gate::{self, *};\nuse crate::{Span, Version::*};\n\n");
        out.push_str("pub(crate) const DEPENDENCIES: &[(Gate, Gate, Span)] = &[\n");
        for ((gate, needed), span) in union(self.dependencies.clone()) {
            let _ = writeln!(out, "    ({gate}, {needed}, {}),", span_expression(span));
        }
        out + "];\n"
    }
}

/// The lines of the map that is declared with this text in its first line.
fn map_lines<'s>(source: &'s str, name: &'s str) -> impl Iterator<Item = &'s str> {
    let lines = source.lines();
    let body = lines.skip_while(move |line| !(line.starts_with("var ") && line.contains(name)));
    body.skip(1)
        .take_while(|line| *line != "}")
        .map(|line| line.split("//").next().unwrap_or_default().trim())
}

/// A gate's name and a colon open its specs, on the same line or on the next ones.
fn client_gates(source: &str) -> BTreeMap<String, Vec<Spec>> {
    let mut gates = BTreeMap::<String, Vec<Spec>>::new();
    let mut name = "";
    for line in map_lines(source, "KubernetesFeatureGates") {
        if let Some((key, _)) = line.split_once(':').filter(|_| !line.starts_with('{')) {
            name = key;
        }
        let Some((_, stage)) = line.split_once("PreRelease: ") else {
            continue;
        };

        gates.entry(name.into()).or_default().push(Spec {
            version: line.split('"').nth(1).unwrap_or("1.0").into(),
            default: line.contains(" Default: true") || line.contains("{Default: true"),
            lock_to_default: line.contains("LockToDefault: true"),
            pre_release: stage
                .chars()
                .take_while(char::is_ascii_alphabetic)
                .collect(),
        });
    }
    gates
}

fn dependencies(source: &str) -> Vec<(String, String)> {
    let bare = |name: &str| {
        let name = name.rsplit('.').next().unwrap_or_default();
        name.trim_matches(|letter: char| !letter.is_alphanumeric())
            .to_owned()
    };

    let mut pairs = Vec::new();
    for line in map_lines(source, "FeatureGateDependencies") {
        let Some((gate, needed)) = line.split_once(':') else {
            continue;
        };
        let needed = needed.split(',').map(bare).filter(|name| !name.is_empty());
        pairs.extend(needed.map(|needed| (bare(gate), needed)));
    }
    pairs.sort();
    pairs
}
