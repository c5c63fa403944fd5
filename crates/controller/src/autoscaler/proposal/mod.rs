//! How many replicas one metric asks for.

use serde_json::{Value, json};
use skiff_chance::HashMap;
use skiff_meta::time::parse_duration;
use skiff_release::{Gate, Release};
use skiff_rules::requests::{self, Lifetime};
use skiff_runtime::{Condition, ConditionStatus, Text, Time};

use super::model::{Amounts, Behavior, Container, Milli, Pod, PodMetrics, Rules, Source, Target};
use crate::model::Phase;
use crate::{Autoscaling, changes};

#[derive(Clone, Copy)]
pub(super) struct ReplicaCalculator<'a> {
    pub(super) pods: &'a [Pod],
    pub(super) samples: &'a [PodMetrics],
    pub(super) settings: &'a Autoscaling,
    pub(super) behavior: Option<&'a Behavior>,
    pub(super) release: Release,
    pub(super) now: Time,
}

/// Sums over some pods. A pod's weight is its request if the target is a share of that, else 1.
#[derive(Clone, Copy, Default)]
struct Sum {
    pods: f64,
    usage: f64,
    weight: f64,
}

impl Sum {
    fn add_pod(&mut self, usage: f64, weight: f64) {
        self.pods += 1.0;
        self.usage += usage;
        self.weight += weight;
    }

    /// Adds pods without a usable sample, as if they used `each` for every unit of their weight.
    fn assume(&mut self, others: Self, each: f64) {
        self.pods += others.pods;
        self.usage += each * others.weight;
        self.weight += others.weight;
    }
}

/// What is known of one pod.
enum Reading {
    Usage(f64),
    Missing,
    Unready,
}

impl ReplicaCalculator<'_> {
    /// The replicas, and the `current` value for the status.
    pub(super) fn propose(&self, source: &Source, current: i64) -> Result<(i64, Value), String> {
        let sums = self.resource_sums(source)?;
        self.propose_from_sums(sums, &source.target, current)
    }

    /// The same for a custom metric, with each pod's value by its name.
    pub(super) fn propose_per_pod(
        &self,
        values: &HashMap<&str, f64>,
        target: &Target,
        current: i64,
    ) -> Result<(i64, Value), String> {
        let read = |pod: &Pod| {
            let value = values.get(&*pod.metadata.name);
            Ok((
                value.map_or(Reading::Missing, |it| Reading::Usage(*it)),
                1.0,
            ))
        };
        self.propose_from_sums(self.sums(read)?, target, current)
    }

    /// The same for one value that should fall as ready pods are added.
    pub(super) fn propose_for_value(
        &self,
        value: Milli,
        target: Milli,
        current: i64,
    ) -> Result<(i64, Value), String> {
        let is_ready = |pod: &&Pod| {
            pod.status.phase == Phase::Running && Condition::holds(&pod.status.conditions, "Ready")
        };

        let ratio = value.0 / target.0;
        let replicas = match current {
            0 => round_up(ratio),
            _ if self.tolerates(ratio) => current,
            _ if self.pods.is_empty() => return Err("no pods returned by selector".into()),
            _ => round_up(ratio * self.pods.iter().filter(is_ready).count() as f64),
        };
        Ok((replicas, json!({"value": value})))
    }

    /// The same for a total that the `running` pods share.
    pub(super) fn propose_for_average(
        &self,
        total: Milli,
        target: Milli,
        running: i64,
    ) -> (i64, Value) {
        let needed = total.0 / target.0;
        let is_near = running > 0 && self.tolerates(needed / running as f64);
        let replicas = if is_near { running } else { round_up(needed) };

        let average = Milli((total.0 / running.max(1) as f64).ceil());
        (replicas, json!({"averageValue": average}))
    }

    fn propose_from_sums(
        &self,
        [measured, missing, unready]: [Sum; 3],
        target: &Target,
        current: i64,
    ) -> Result<(i64, Value), String> {
        let by_value = target.average_value.map(|value| value.0);
        let level = |sum: Sum| {
            if by_value.is_some() {
                sum.usage / sum.weight
            } else {
                sum.usage * 100.0 / sum.weight
            }
            .floor()
        };

        let target = by_value
            .or(target.average_utilization.map(|percent| percent as f64))
            .filter(|target| *target > 0.0);
        let target = target
            .ok_or("the metric has neither an average value nor a utilization as its target")?;

        let mut shown = json!({
            "averageValue": Milli(measured.usage / measured.pods),
        });
        if by_value.is_none() {
            shown["averageUtilization"] = json!(level(measured) as i32);
        }

        // Pods without a usable sample are assumed to speak against the change.
        let ratio = level(measured) / target;
        let mut all = measured;

        if ratio < 1.0 {
            all.assume(missing, by_value.unwrap_or(target.max(100.0) / 100.0));
        } else if ratio > 1.0 {
            all.assume(missing, 0.0);
            all.assume(unready, 0.0);
        }

        let cautious = level(all) / target;
        let replicas = round_up(cautious * all.pods);

        // If the assumptions reverse the direction of the change, nothing is known well enough to
        // act on.
        let is_contrary = all.pods > measured.pods
            && ((ratio < 1.0) != (cautious < 1.0) || (cautious < 1.0) != (replicas < current));
        let stays = self.tolerates(cautious) || is_contrary;
        Ok((if stays { current } else { replicas }, shown))
    }

    /// Whether the ratio of a metric to its target is too close to 1 to act on.
    fn tolerates(&self, ratio: f64) -> bool {
        let behavior = self
            .behavior
            .filter(|_| self.release.on(Gate::HPAConfigurableTolerance));
        let tolerance = |rules: Option<&Rules>| {
            let own = rules.and_then(|rules| rules.tolerance);
            own.map_or(self.settings.tolerance, |own| own.0 / 1000.0)
        };

        let down = tolerance(behavior.map(|behavior| &behavior.scale_down));
        let up = tolerance(behavior.map(|behavior| &behavior.scale_up));
        (1.0 - down..=1.0 + up).contains(&ratio)
    }

    fn check_container(&self, pod: &Pod, source: &Source) -> Result<(), String> {
        let Some(name) = &source.container else {
            return Ok(());
        };

        let is_there =
            containers(pod).any(|(lifetime, it)| lifetime == Lifetime::Pod && it.name == *name);
        if is_there || !self.release.has(changes::METRIC_NEEDS_ITS_CONTAINER) {
            return Ok(());
        }
        Err(format!(
            "container {name} not found in Pod {}",
            pod.metadata.name
        ))
    }

    /// Whether a sample that is distrusted now may count later, though nothing else changes.
    pub(super) fn has_initializing_pods(&self) -> bool {
        let samples = self.samples_by_pod();
        self.pods.iter().any(|pod| {
            let sample = samples.get(&pod.metadata.name);
            sample.is_some_and(|sample| self.is_initializing(pod, sample))
        })
    }

    fn samples_by_pod(&self) -> HashMap<&Text, &PodMetrics> {
        let samples = self.samples.iter();
        samples.map(|it| (&it.metadata.name, it)).collect()
    }

    fn resource_sums(&self, source: &Source) -> Result<[Sum; 3], String> {
        if self.samples.is_empty() {
            return Err("no metrics returned from resource metrics API".into());
        }

        let samples = self.samples_by_pod();
        self.sums(|pod| {
            let sample = samples.get(&pod.metadata.name);
            let reading = match sample.and_then(|it| Some((*it, usage(it, source)?))) {
                None => Reading::Missing,
                Some((sample, _)) if source.name == "cpu" && self.is_initializing(pod, sample) => {
                    Reading::Unready
                }
                Some((_, usage)) => Reading::Usage(usage),
            };

            if source.target.average_value.is_some() {
                return Ok((reading, 1.0));
            }
            self.check_container(pod, source)?;
            Ok((reading, request(pod, source)?))
        })
    }

    /// Of the pods that are measured, that have no sample, and that are not ready. `read` also
    /// gives a pod's weight.
    fn sums(
        &self,
        read: impl Fn(&Pod) -> Result<(Reading, f64), String>,
    ) -> Result<[Sum; 3], String> {
        let mut measured = Sum::default();
        let mut missing = Sum::default();
        let mut unready = Sum::default();

        let counted = self
            .pods
            .iter()
            .filter(|pod| !pod.metadata.is_deleting() && pod.status.phase != Phase::Failed);
        for pod in counted {
            let (reading, weight) = read(pod)?;
            match reading {
                _ if pod.status.phase == Phase::Pending => unready.add_pod(0.0, weight),
                Reading::Unready => unready.add_pod(0.0, weight),
                Reading::Missing => missing.add_pod(0.0, weight),
                Reading::Usage(usage) => measured.add_pod(usage, weight),
            }
        }

        if measured.weight > 0.0 {
            Ok([measured, missing, unready])
        } else {
            Err("did not receive metrics for targeted pods (pods might be unready)".into())
        }
    }

    /// Whether the pod's CPU sample may still show its start-up, which would call for more pods
    /// that start up.
    fn is_initializing(&self, pod: &Pod, sample: &PodMetrics) -> bool {
        let Some((ready, start)) =
            Condition::find(&pod.status.conditions, "Ready").zip(pod.status.start_time)
        else {
            return true;
        };

        let after_start = |span: std::time::Duration| {
            start.plus(i64::try_from(span.as_secs()).unwrap_or(i64::MAX))
        };
        let changed = ready.last_transition_time.unwrap_or_default();
        let is_unready = ready.status == ConditionStatus::False;
        if after_start(self.settings.cpu_initialization) > self.now {
            let window = parse_duration(&sample.window).map_or(0, |window| window.as_secs());
            return is_unready || sample.timestamp < Some(changed.plus(window));
        }

        is_unready && after_start(self.settings.initial_readiness_delay) > changed
    }
}

fn round_up(replicas: f64) -> i64 {
    replicas.ceil().clamp(0.0, i32::MAX.into()) as i64
}

fn usage(sample: &PodMetrics, source: &Source) -> Option<f64> {
    let mut counted = sample
        .containers
        .iter()
        .flatten()
        .filter(|it| {
            source
                .container
                .as_ref()
                .is_none_or(|name| *name == it.name)
        })
        .peekable();

    counted.peek()?;
    counted
        .map(|container| Some(container.usage.get(&source.name)?.0))
        .sum()
}

/// What the pod's usage is a share of, in thousandths.
fn request(pod: &Pod, source: &Source) -> Result<f64, String> {
    if source.container.is_none() && !pod.spec.resources.requests.is_empty() {
        return pod_level_request(pod, &source.name);
    }

    // Without pod-level requests, Kubernetes leaves out init containers and overhead, and each
    // container needs a request.
    let counted = containers(pod)
        .filter(|(lifetime, _)| *lifetime == Lifetime::Pod)
        .map(|(_, container)| container)
        .filter(|container| {
            source
                .container
                .as_ref()
                .is_none_or(|name| *name == container.name)
        });

    let request = |container: &Container| match container.resources.requests.get(&source.name) {
        Some(amount) => Ok(amount.0),
        None => Err(format!(
            "missing request for {} in container {} of Pod {}",
            source.name, container.name, pod.metadata.name
        )),
    };
    counted.map(request).sum()
}

/// A pod-level request for any resource makes Kubernetes take the pod's effective requests for all
/// of them.
fn pod_level_request(pod: &Pod, resource: &str) -> Result<f64, String> {
    let milli = |amounts: &Amounts| amounts.get(resource).map(|amount| amount.0 as i64);
    let containers = containers(pod)
        .map(|(lifetime, container)| (lifetime, milli(&container.resources.requests)));
    let total = requests::effective(
        containers,
        &milli(&pod.spec.resources.requests),
        &milli(&pod.spec.overhead),
    );

    let missing = || {
        format!(
            "missing pod-level request for {resource} in Pod {}",
            pod.metadata.name
        )
    };
    total.map(|milli| milli as f64).ok_or_else(missing)
}

fn containers(pod: &Pod) -> impl Iterator<Item = (Lifetime, &Container)> {
    let init = pod.spec.init_containers.iter().map(|container| {
        (
            Lifetime::of_init_container(&container.restart_policy),
            container,
        )
    });

    init.chain(
        pod.spec
            .containers
            .iter()
            .map(|container| (Lifetime::Pod, container)),
    )
}

#[cfg(test)]
mod tests;
