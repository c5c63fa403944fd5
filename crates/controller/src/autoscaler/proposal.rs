//! How many replicas one resource metric asks for.

use foldhash::HashMap;
use serde_json::{Value, json};
use skiff_meta::Quantity;
use skiff_meta::time::parse_duration;
use skiff_release::{Gate, Release};
use skiff_rules::requests::{self, Lifetime};
use skiff_runtime::{Condition, ConditionStatus, Time};

use super::model::{Amounts, Behavior, Container, Pod, PodMetrics, Rules, Source};
use crate::model::Phase;
use crate::{Autoscaling, changes};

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

impl ReplicaCalculator<'_> {
    /// The replicas, and the `current` value for the status.
    pub(super) fn propose(&self, source: &Source, current: i64) -> Result<(i64, Value), String> {
        let by_value = source.target.average_value.map(|value| value.0);
        let [measured, missing, unready] = self.sums(source, by_value.is_none())?;
        let level = |sum: Sum| {
            if by_value.is_some() {
                sum.usage / sum.weight
            } else {
                sum.usage * 100.0 / sum.weight
            }
            .floor()
        };

        let target = by_value
            .or(source
                .target
                .average_utilization
                .map(|percent| percent as f64))
            .filter(|target| *target > 0.0);
        let target = target
            .ok_or("the metric has neither an average value nor a utilization as its target")?;

        let mut shown = json!({
            "averageValue": Quantity::from_milli((measured.usage / measured.pods) as i64).to_string(),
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
        let replicas = (cautious * all.pods).ceil().min(i32::MAX.into()) as i64;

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

    /// Of the pods that are measured, that have no sample, and that are not ready.
    fn sums(&self, source: &Source, by_request: bool) -> Result<[Sum; 3], String> {
        if self.samples.is_empty() {
            return Err("no metrics returned from resource metrics API".into());
        }

        let samples: HashMap<_, _> = self
            .samples
            .iter()
            .map(|sample| (&sample.metadata.name, sample))
            .collect();

        let mut measured = Sum::default();
        let mut missing = Sum::default();
        let mut unready = Sum::default();

        let counted = self
            .pods
            .iter()
            .filter(|pod| !pod.metadata.is_deleting() && pod.status.phase != Phase::Failed);
        for pod in counted {
            let sample = samples
                .get(&pod.metadata.name)
                .and_then(|sample| Some((*sample, usage(sample, source)?)));
            let (group, usage) = match sample {
                _ if pod.status.phase == Phase::Pending => (&mut unready, 0.0),
                None => (&mut missing, 0.0),
                Some((sample, _)) if source.name == "cpu" && self.is_initializing(pod, sample) => {
                    (&mut unready, 0.0)
                }
                Some((_, usage)) => (&mut measured, usage),
            };

            let weight = if by_request {
                self.check_container(pod, source)?;
                request(pod, source)?
            } else {
                1.0
            };
            group.add_pod(usage, weight);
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
mod tests {
    use skiff_release::Version;

    use super::*;
    use crate::fixture;

    #[test]
    fn pod_level_requests_decide_what_usage_is_a_share_of() {
        let cpu = |amount| json!({"requests": {"cpu": amount}});
        let history = json!({"requests": {"memory": "1Gi"}});
        let spec = json!({
            "initContainers": [{"resources": cpu("500m")}],
            "containers": [{"name": "app", "resources": cpu("100m")}],
            "overhead": {"cpu": "10m"},
        });

        let bare = json!({"resources": history, "containers": [{}], "initContainers": []});
        for (changes, container, expected) in [
            (json!({}), None, Some(100.0)),
            (json!({"resources": cpu("1")}), None, Some(1010.0)),
            (json!({"resources": cpu("1")}), Some("app"), Some(100.0)),
            (json!({"resources": history}), None, Some(510.0)),
            (bare, None, Some(10.0)),
            (json!({"containers": [{}]}), None, None),
        ] {
            let pod = fixture(json!({"spec": spec}), json!({"spec": changes}));
            let source = fixture(json!({"name": "cpu"}), json!({"container": container}));
            assert_eq!(
                request(&pod, &source).ok(),
                expected,
                "{changes} {container:?}"
            );
        }
    }

    #[test]
    fn usage_against_its_target_gives_the_replicas() {
        let half = json!({"target": {"averageUtilization": 50}});
        let value = json!({"target": {"averageValue": "20m"}});

        // Millicores of a request of 100 for each pod; `-` has no sample, `p` is pending, `w` has
        // only just become ready.
        for (source, pods, expected) in [
            (&half, "100 100", Some(4)),
            (&half, "54 55", Some(2)),
            (&half, "56 56", Some(3)),
            (&half, "10 10 10 10", Some(1)),
            (&half, "10 10 10 -", Some(3)),
            (&half, "60 -", Some(2)),
            (&half, "300 p", Some(6)),
            (&half, "80 w", Some(2)),
            (&half, "10 w", Some(1)),
            (&half, "w p", None),
            (&value, "50 70", Some(6)),
            (
                &json!({"container": "other", "target": {"averageUtilization": 50}}),
                "100",
                None,
            ),
            (
                &json!({"name": "memory", "target": {"averageUtilization": 50}}),
                "100",
                None,
            ),
        ] {
            let mut scaled_pods = Vec::new();
            let mut samples = Vec::new();
            for (name, word) in pods
                .split(' ')
                .enumerate()
                .map(|(name, word)| (json!({"metadata": {"name": name.to_string()}}), word))
            {
                let since = Time(if word == "w" { 990 } else { 0 });
                let status = json!({"phase": if word == "p" { "Pending" } else { "Running" }, "startTime": since, "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": since}]});
                scaled_pods.push(fixture(
                    name.clone(),
                    json!({"spec": {"containers": [{"resources": {"requests": {"cpu": "100m"}}}]}, "status": status}),
                ));
                let usage =
                    json!({"cpu": format!("{}m", word.parse().unwrap_or(900)), "memory": "1Mi"});
                samples.extend((word != "-").then(|| {
                    fixture(name, json!({"timestamp": Time(1000), "window": "15s", "containers": [{"usage": usage}]}))
                }));
            }

            let calculator = ReplicaCalculator {
                pods: &scaled_pods,
                samples: &samples,
                settings: &Autoscaling::default(),
                behavior: None,
                release: Release::default(),
                now: Time(1000),
            };
            let proposal = calculator.propose(
                &fixture(json!({"name": "cpu"}), source.clone()),
                scaled_pods.len() as i64,
            );

            assert_eq!(
                proposal.ok().map(|(replicas, _)| replicas),
                expected,
                "{source} {pods}"
            );
        }
    }

    fn idle_calculator(settings: &Autoscaling, release: Release) -> ReplicaCalculator<'_> {
        ReplicaCalculator {
            pods: &[],
            samples: &[],
            settings,
            behavior: None,
            release,
            now: Time(0),
        }
    }

    #[test]
    fn each_direction_may_have_its_own_tolerance() {
        let settings = Autoscaling::default();
        let behavior = fixture(json!({"scaleUp": {"tolerance": "10m"}}), json!({}));

        for (is_on, ratio, expected) in
            [(true, 1.05, false), (true, 0.95, true), (false, 1.05, true)]
        {
            let release = Release::of(Version::V1_35).with(Gate::HPAConfigurableTolerance, is_on);
            let calculator = ReplicaCalculator {
                behavior: Some(&behavior),
                ..idle_calculator(&settings, release)
            };
            assert_eq!(calculator.tolerates(ratio), expected, "{is_on} {ratio}");
        }
    }

    #[test]
    fn a_missing_container_is_an_error_in_newer_releases() {
        let settings = Autoscaling::default();
        let source = fixture(json!({"container": "absent"}), json!({}));

        for (version, is_error) in [(Version::V1_34, false), (Version::V1_35, true)] {
            let outcome = idle_calculator(&settings, Release::of(version))
                .check_container(&Pod::default(), &source);
            assert_eq!(outcome.is_err(), is_error);
        }
    }
}
