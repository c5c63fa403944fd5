//! The replicas that samples and values ask for.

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

    for (is_on, ratio, expected) in [(true, 1.05, false), (true, 0.95, true), (false, 1.05, true)] {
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
