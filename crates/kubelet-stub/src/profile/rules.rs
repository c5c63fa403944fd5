//! How simulated containers behave: the rules of a profile, and the `skiff/simulate` annotation.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::load::Load;
use super::stand_ins::{ExecAnswer, Manifest};
use super::values::{Bytes, Cores, Delay, Fault, LabelKey, LabelValue, Rate};
use crate::image::repository;
use crate::pods::{Container, Pod, Role};

/// All rules that match a container apply, and of each setting the last one counts.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Rule {
    r#match: Match,
    pub(crate) delays: Delays,
    pub(crate) fault: Option<Fault>,
    pub(crate) failure_rate: Option<Rate>,
    pub(crate) exit_code: Option<u8>,
    pub(crate) logs: Option<Arc<[String]>>,
    pub(crate) log_every: Option<Delay>,
    pub(crate) cpu: Option<Load>,
    pub(crate) shared_cpu: Option<Load>,
    pub(crate) memory: Option<Bytes>,
    pub(crate) creates: Vec<Manifest>,
    pub(super) exec: Vec<ExecAnswer>,
    /// Each running container that shares its `shared_cpu` holds a clone, so that they can be
    /// counted.
    #[serde(skip)]
    pub(crate) sharers: Arc<()>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Match {
    image: Option<String>,
    namespace: Option<String>,
    container: Option<String>,
    labels: BTreeMap<LabelKey, LabelValue>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Delays {
    pub(crate) pull: Option<Delay>,
    pub(crate) start: Option<Delay>,
    pub(crate) ready: Option<Delay>,
    pub(crate) run: Option<Delay>,
    pub(crate) stop: Option<Delay>,
}

impl Rule {
    pub(crate) fn matches(&self, pod: &Pod, container: &Container) -> bool {
        let Match {
            image,
            namespace,
            container: name,
            labels,
        } = &self.r#match;

        let fits = |pattern: &Option<String>, text: &str| {
            pattern.as_ref().is_none_or(|pattern| fits(pattern, text))
        };
        (fits(image, &container.image) || fits(image, repository(&container.image)))
            && fits(namespace, &pod.metadata.namespace)
            && fits(name, &container.name)
            && labels
                .iter()
                .all(|(key, value)| pod.metadata.labels.get(&key.0) == Some(&value.0))
    }

    /// The use of CPU that it sets, for each container or for all together.
    pub(crate) fn load(&self) -> Option<&Load> {
        self.shared_cpu.as_ref().or(self.cpu.as_ref())
    }

    /// The first of its answers that fits the command.
    pub(crate) fn answer(&self, command: &str) -> Option<&ExecAnswer> {
        self.exec
            .iter()
            .find(|answer| fits(&answer.command, command))
    }

    /// Whether its fault, exit code or objects are meant for the container: only a name or an image singles
    /// out any but a regular one.
    pub(crate) fn aims_at(&self, container: &Container) -> bool {
        container.role == Role::Regular
            || self.r#match.container.is_some()
            || self.r#match.image.is_some()
    }

    /// The rule that the pod's annotation amounts to, such as `crash` or `oom,container=cache` or
    /// `cpu=500m`.
    pub(crate) fn of_annotation(pod: &Pod) -> Option<Result<Self, String>> {
        let Some(annotation) = &pod.metadata.annotations.simulate else {
            let key = pod
                .metadata
                .annotations
                .misspelt
                .as_ref()
                .map(|key| format!("its key is spelt {key:?}"));
            let label = || {
                pod.metadata
                    .labels
                    .get("skiff/simulate")
                    .map(|_| "it is given as a label".into())
            };
            return key.or_else(label).map(Err);
        };

        let mut words = annotation.split(',').map(str::trim);
        Some(words.try_fold(Self::default(), |mut rule, word| {
            match word
                .split_once('=')
                .map(|(key, value)| (key.trim(), value.trim()))
            {
                None if rule.fault.replace(word.parse()?).is_some() => {
                    return Err("it names two faults; keep one".into());
                }
                None => {}

                Some(("container", name)) => {
                    pod.spec
                        .container(name)
                        .ok_or_else(|| format!("the pod has no container {name:?}"))?;
                    rule.r#match.container = Some(name.into());
                }
                Some(("cpu", amount)) => rule.cpu = Some(amount.parse::<Cores>()?.into()),
                Some(("memory", amount)) => rule.memory = Some(amount.parse()?),
                Some((key, _)) => {
                    return Err(format!(
                        "{key:?} is not a setting; use container, cpu or memory"
                    ));
                }
            }

            Ok(rule)
        }))
    }
}

/// In a pattern, `*` stands for any text.
fn fits(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == text;
    };

    let (middle, tail) = tail.rsplit_once('*').unwrap_or(("", tail));
    let inner = text
        .strip_prefix(head)
        .and_then(|rest| rest.strip_suffix(tail));

    inner
        .and_then(|inner| {
            middle
                .split('*')
                .try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}
