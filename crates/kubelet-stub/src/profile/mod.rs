//! Reads a simulation profile: node pools, and rules for pods.

mod devices;
mod load;
mod pools;
mod rules;
mod stand_ins;
#[cfg(test)]
mod tests;
mod values;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_saphyr::Spanned;

pub(crate) use self::devices::Devices;
pub(crate) use self::load::Load;
use self::pools::WrittenPool;
pub(crate) use self::rules::{Delays, Rule};
use self::stand_ins::StandInSettings;
use self::values::Base;
pub(crate) use self::values::{Bytes, Cores, Delay, Fault, PoolName};
use crate::nodes::Pool;

const MAX_BYTES: u64 = 1 << 20;

/// How simulated nodes and pods behave. By default there are no pools, and all is instant and
/// healthy.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub(crate) seed: u64,
    pub(crate) pools: Vec<Pool>,
    pub(crate) rules: Arc<[Rule]>,
    pub(crate) stand_ins: StandInSettings,
}

/// Why a profile cannot be used, with its file and line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ProfileError(String);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct File {
    version: Option<Spanned<u32>>,
    extends: Option<Base>,
    seed: u64,
    nodes: Option<Vec<WrittenPool>>,
    pods: Option<Vec<Rule>>,
    stand_ins: Option<StandInSettings>,
}

impl Profile {
    /// Reads a profile file, or gives the built-in profile `instant`, `realistic` or `charts`.
    pub fn load(source: impl AsRef<Path>) -> Result<Self, ProfileError> {
        let path = source.as_ref();
        let name = path.to_string_lossy();
        if name.parse::<Base>().is_ok() {
            return Self::parse(&name, &format!("extends: {name}"));
        }

        let unreadable = |error| {
            ProfileError(format!(
                "cannot read profile {name}: {error}; name a YAML file, instant, realistic or charts"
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
            stand_ins,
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

        check_extended_resources(&pools)
            .map_err(|problem| ProfileError(format!("{name}: {problem}")))?;

        let base = match extends {
            Some(Base::Realistic) => Self::parse("realistic", include_str!("realistic.yaml"))?,
            Some(Base::Charts) => Self::parse("charts", include_str!("charts.yaml"))?,
            Some(Base::Instant) | None => Self::default(),
        };

        Ok(Self {
            seed,
            pools,
            stand_ins: stand_ins.unwrap_or_default().over(base.stand_ins),
            rules: base
                .rules
                .iter()
                .cloned()
                .chain(pods.into_iter().flatten())
                .collect(),
        })
    }

    /// Whether it has skiff write objects in place of simulated programs, which takes more rights
    /// than a kubelet has.
    pub fn writes_stand_ins(&self) -> bool {
        self.stand_ins.has_placeholders()
            || self.stand_ins.has_load_balancers()
            || self.rules.iter().any(|rule| !rule.creates.is_empty())
    }

    /// The StorageClasses that are made when a claim names them.
    pub fn storage_classes(&self) -> Vec<String> {
        self.stand_ins.storage_classes().map(Into::into).collect()
    }

    /// Whether the simulated provisioner also serves the classes of other provisioners.
    pub fn stands_in_for_provisioners(&self) -> bool {
        self.stand_ins.has_provisioners()
    }

    /// The value of the node annotation `skiff/stand-ins`.
    pub(crate) fn published_stand_ins(&self) -> Option<String> {
        let answers_exec = self.rules.iter().any(|rule| !rule.exec.is_empty());
        let names: Vec<_> = self
            .stand_ins
            .published()
            .chain(answers_exec.then_some("exec"))
            .collect();
        (!names.is_empty()).then(|| names.join(","))
    }

    /// How many nodes its pools have.
    pub fn pooled_nodes(&self) -> usize {
        self.pools.iter().map(|pool| pool.count).sum()
    }

    /// Each pool's name, its count of nodes, and the count of zones that they take in turn.
    pub fn pools(&self) -> impl Iterator<Item = (&str, usize, usize)> {
        let pools = self.pools.iter();
        pools.map(|pool| (&*pool.name, pool.count, pool.zones.len()))
    }

    /// Gives the pool of that name another count of nodes.
    pub fn resize_pool(&mut self, name: &str, count: usize) {
        for pool in self.pools.iter_mut().filter(|pool| pool.name == name) {
            pool.count = count;
        }
    }

    /// Whether the load of any rule changes over the day.
    pub fn has_curves(&self) -> bool {
        let mut loads = self.rules.iter().filter_map(Rule::load);
        loads.any(Load::is_curve)
    }

    /// A clone counts the containers that share a load together with its original. This copy, which
    /// is for another cluster, counts its own.
    pub(crate) fn with_own_sharers(&self) -> Self {
        let fresh = |rule: &Rule| {
            let mut rule = rule.clone();
            rule.sharers = Arc::default();
            rule
        };
        Self {
            rules: self.rules.iter().map(fresh).collect(),
            ..self.clone()
        }
    }
}

/// A driver has one DeviceClass, and that has one such name.
fn check_extended_resources(pools: &[Pool]) -> Result<(), String> {
    let mut names = std::collections::BTreeMap::new();
    for devices in pools.iter().flat_map(|pool| &pool.devices) {
        if let Some(name) = &devices.extended_resource_name
            && *names.entry(&devices.driver).or_insert(name) != name
        {
            return Err(format!(
                "the driver {} has two values of extendedResourceName; keep one",
                devices.driver.0
            ));
        }
    }
    Ok(())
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
