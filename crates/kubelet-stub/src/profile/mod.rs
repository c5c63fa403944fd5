//! Reads a simulation profile: node pools, and rules for pods.

mod rules;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_saphyr::Spanned;
use skiff_rules::taints::Taint;

pub(crate) use self::rules::{Delays, Rule};
use self::values::{Amount, Base, Effect, LabelKey, LabelValue};
pub(crate) use self::values::{Bytes, Cores, Delay, Fault, PoolName};
use crate::nodes::{NodeTemplate, Pool};

const MAX_BYTES: u64 = 1 << 20;

/// How simulated nodes and pods behave. By default there are no pools, and all is instant and
/// healthy.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub(crate) seed: u64,
    pub(crate) pools: Vec<Pool>,
    pub(crate) rules: Arc<[Rule]>,
}

/// Why a profile cannot be used, with its file and line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ProfileError(String);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    version: Option<Spanned<u32>>,
    extends: Option<Base>,
    seed: u64,
    nodes: Option<Vec<WrittenPool>>,
    pods: Option<Vec<Rule>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenPool {
    name: Spanned<PoolName>,
    count: u16,
    #[serde(default)]
    size: BTreeMap<LabelKey, Amount>,
    #[serde(default)]
    labels: BTreeMap<LabelKey, LabelValue>,
    #[serde(default)]
    zones: Vec<LabelValue>,
    #[serde(default)]
    taints: Vec<WrittenTaint>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenTaint {
    key: LabelKey,
    value: Option<LabelValue>,
    effect: Effect,
}

impl Profile {
    /// Reads a profile file, or gives the built-in profile `instant` or `realistic`.
    pub fn load(source: impl AsRef<Path>) -> Result<Self, ProfileError> {
        let path = source.as_ref();
        let name = path.to_string_lossy();
        if name.parse::<Base>().is_ok() {
            return Self::parse(&name, &format!("extends: {name}"));
        }

        let unreadable = |error| {
            ProfileError(format!(
                "cannot read profile {name}: {error}; name a YAML file, instant or realistic"
            ))
        };
        let mut bytes = Vec::new();

        let file = std::fs::File::open(path).map_err(unreadable)?;
        if file
            .take(MAX_BYTES + 1)
            .read_to_end(&mut bytes)
            .map_err(unreadable)? as u64
            > MAX_BYTES
        {
            return Err(ProfileError(format!("profile {name} is larger than 1 MiB")));
        }

        Self::parse(
            &name,
            &skiff_files::decode_text(&bytes).map_err(unreadable)?,
        )
    }

    /// Reads a profile's YAML. `name` stands for it in messages.
    pub fn parse(name: &str, yaml: &str) -> Result<Self, ProfileError> {
        let at = |line: u64, problem: &str| {
            ProfileError(format!(
                "{name}:{line}: {}",
                problem.replace(char::is_control, " ")
            ))
        };
        let mut files = serde_saphyr::from_multiple::<File>(yaml).map_err(|error| {
            let line = error.location().map_or(1, |location| location.line());
            let problem = error
                .without_snippet()
                .render_with_formatter(&serde_saphyr::UserMessageFormatter);
            at(
                line,
                plainly(
                    problem
                        .rsplit_once(" at line ")
                        .map_or(&problem, |(problem, _)| problem),
                ),
            )
        })?;

        if files.len() > 1 {
            return Err(ProfileError(format!(
                "{name} has {} YAML documents, and a profile is one",
                files.len()
            )));
        }

        let File {
            version,
            extends,
            seed,
            nodes,
            pods,
        } = files.pop().unwrap_or_default();

        if let Some(version) = version.filter(|version| version.value != 1) {
            return Err(at(
                version.referenced.line(),
                "this skiff reads profiles of version 1",
            ));
        }

        let mut pools = Vec::<Pool>::new();
        for written in nodes.into_iter().flatten() {
            let line = written.name.referenced.line();
            let pool = Pool::try_from(written).map_err(|problem| at(line, &problem))?;
            if pools.iter().any(|earlier| earlier.name == pool.name) {
                return Err(at(
                    line,
                    &format!("there is a pool {:?} already", pool.name),
                ));
            }
            pools.push(pool);
        }

        let base = match extends {
            Some(Base::Realistic) => Self::parse("realistic", include_str!("realistic.yaml"))?,
            Some(Base::Instant) | None => Self::default(),
        };

        Ok(Self {
            seed,
            pools,
            rules: base
                .rules
                .iter()
                .cloned()
                .chain(pods.into_iter().flatten())
                .collect(),
        })
    }

    /// How many nodes its pools have.
    pub fn pooled_nodes(&self) -> usize {
        self.pools.iter().map(|pool| pool.count).sum()
    }
}

/// The reader's complaints in the words of someone who writes YAML.
fn plainly(problem: &str) -> &str {
    match problem {
        "invalid u8" => "expected a whole number from 0 to 255",
        "invalid u16" => "expected a whole number from 0 to 65535",
        "invalid u32" | "invalid u64" => "expected a whole number",
        "expected sequence start" => {
            "expected a list, as in [a, b] or with a dash before each item"
        }
        "expected mapping start" => "expected keys with values, as in {key: value}",
        other => other,
    }
}

impl TryFrom<WrittenPool> for Pool {
    type Error = String;

    fn try_from(
        WrittenPool {
            name,
            count,
            size,
            labels,
            zones,
            taints,
        }: WrittenPool,
    ) -> Result<Self, String> {
        let is_resource = |name: &str| {
            ["cpu", "memory", "pods", "ephemeral-storage"].contains(&name)
                || name.contains('/')
                || name.starts_with("hugepages-")
        };
        if let Some(odd) = size.keys().find(|resource| !is_resource(&resource.0)) {
            return Err(format!(
                "the size has {:?}; use cpu, memory, pods, ephemeral-storage, or a name such as example.com/gpu",
                odd.0
            ));
        }

        let taint = |WrittenTaint { key, value, effect }| Taint {
            key: key.0.into(),
            value: value.map(|value| value.0.into()).unwrap_or_default(),
            effect: effect.0.into(),
            time_added: None,
        };
        let template = NodeTemplate {
            labels: labels
                .into_iter()
                .map(|(key, value)| (key.0, value.0))
                .collect(),
            taints: taints.into_iter().map(taint).collect(),
            size: size
                .into_iter()
                .map(|(resource, amount)| (resource.0, amount.0))
                .collect(),
        };

        if template.labels.contains_key("skiff/simulated") {
            return Err("the label skiff/simulated is set by skiff; remove it".into());
        }

        let kinds: std::collections::BTreeSet<_> = template
            .taints
            .iter()
            .map(|taint| (&taint.key, &taint.effect))
            .collect();
        if kinds.len() < template.taints.len() {
            return Err("two taints have the same key and effect; keep one".into());
        }

        Ok(Self {
            name: name.value.0,
            count: count.into(),
            zones: zones.into_iter().map(|zone| zone.0).collect(),
            template,
        })
    }
}
