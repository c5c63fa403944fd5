//! The rules on what real kubelets write and simulated ones do not, and on states that last only a
//! moment.

use serde_json::{Value, json};
use skiff_meta::Status;
use skiff_runtime::{ApiError, Time};

use super::analyzer::{Analyzer, Target};
use super::cache::{Breadth, Form, ReadCache};
use super::diagnosis::Diagnosis;
use crate::kinds::{Kind, PODS};

const NOW: i64 = 1_000_000;

fn ago(seconds: i64) -> Time {
    Time(NOW - seconds)
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason, "message": message}}})
}

/// A container that has restarted thrice, ran for ten seconds until 40 seconds ago, and is now in
/// `state`.
fn after_exit(code: i64, state: Value) -> Value {
    let last = json!({"terminated": {"exitCode": code, "reason": "Error", "startedAt": ago(50), "finishedAt": ago(40)}});
    json!({"restartCount": 3, "ready": state.get("running").is_some(), "lastState": last, "state": state})
}

fn warning(uid: &str, seconds: i64, reason: &str, message: &str) -> Value {
    json!({"involvedObject": {"uid": uid}, "lastTimestamp": ago(seconds), "reason": reason, "message": message})
}

/// The first cause for a pod that uses the Secret `db`, which may not be read.
fn first_cause(mut container: Value, event: &Value, log: &str) -> String {
    (container["name"], container["image"]) = (
        json!("app"),
        container.get("image").cloned().unwrap_or(json!("app:2")),
    );

    let spec = json!({"name": "app", "image": "app:2", "envFrom": [{"secretRef": {"name": "db"}}], "livenessProbe": {"tcpSocket": {"port": 80}}});
    let ready = json!({"type": "Ready", "status": if container["ready"] == true { "True" } else { "False" }});
    let pod = json!({"metadata": {"name": "p", "namespace": "n", "uid": "u", "creationTimestamp": ago(60)},
        "spec": {"nodeName": "a", "restartPolicy": "Always", "containers": [spec]},
        "status": {"phase": "Running", "conditions": [ready], "containerStatuses": [container]}});

    let diagnosis = diagnose_pod(|form| match form {
        Form::Pod => Some(pod.to_string()),
        Form::Events => Some(json!({"items": event.as_object().map(|event| [event])}).to_string()),
        Form::Log => Some(log.into()),
        _ => None,
    });
    diagnosis.causes.first().map_or("healthy".into(), |it| {
        format!(
            "{} {:?} {} {:?}",
            it.headline(),
            it.recovery,
            it.detail,
            it.log
        )
    })
}

/// Of the pod `n/p`. What `serve` has no answer for is forbidden.
fn diagnose_pod(serve: impl Fn(Form) -> Option<String>) -> Diagnosis {
    let target = Target::awaiting(Kind::known(&PODS, "po"), "n", "p");
    let forbidden = || ApiError::Refused(Status::new(403, "Forbidden", ""));

    let mut cache = ReadCache::new(Breadth::Object);
    cache.now = Time(NOW);
    loop {
        let diagnosis = Analyzer::answer(&cache, &target);
        if !cache.complete_with(|form, _, _| serve(form).ok_or_else(forbidden)) {
            return diagnosis;
        }
    }
}

#[test]
fn a_real_kubelets_words_lead_to_the_cause_and_stale_ones_do_not() {
    let none = Value::Null;
    let creating = waiting("ContainerCreating", "");
    let looping = |code| after_exit(code, json!({"waiting": {"reason": "CrashLoopBackOff"}}));
    let running = |seconds| after_exit(1, json!({"running": {"startedAt": ago(seconds)}}));
    let liveness = |uid, seconds| {
        warning(
            uid,
            seconds,
            "Unhealthy",
            "Liveness probe failed: connection refused",
        )
    };

    let pull = |why| {
        warning(
            "u",
            5,
            "Failed",
            &format!("Failed to pull image \"app:2\": rpc error: code = Unknown desc = {why}"),
        )
    };

    let backing_off = waiting("ImagePullBackOff", "Back-off pulling image \"app:2\"");
    let mut of_old_image = waiting("ImagePullBackOff", "Back-off pulling image \"app:1\"");
    of_old_image["image"] = json!("app:1");

    let forbidden = r#"E: pods is forbidden: User \"robot\" cannot list resource \"pods\" in API group \"\" at the cluster scope"#;
    for (container, event, log, want) in [
        (
            backing_off.clone(),
            pull("manifest unknown"),
            "",
            "ImagePullBackOff Never container app cannot get image app:2: manifest unknown",
        ),
        (
            backing_off,
            pull("i/o timeout"),
            "",
            "kubelet: ImagePullBackOff Maybe",
        ),
        (of_old_image, none.clone(), "", "Starting Underway"),
        (
            waiting("CreateContainerConfigError", "secret \"db\" not found"),
            none.clone(),
            "",
            "kubelet: SecretMissing",
        ),
        (
            waiting(
                "CreateContainerConfigError",
                "container has runAsNonRoot and image will run as root",
            ),
            none.clone(),
            "",
            "will run as root",
        ),
        (
            creating.clone(),
            warning("u", 5, "FailedAttachVolume", "Multi-Attach error"),
            "",
            "kubelet: FailedAttachVolume Maybe Multi-Attach",
        ),
        (
            creating.clone(),
            warning("u", 5, "FailedCreatePodSandBox", "no IP addresses"),
            "",
            "kubelet: FailedCreatePodSandBox",
        ),
        (
            creating,
            warning("earlier", 5, "FailedMount", "timed out"),
            "",
            "ContainerCreating Underway",
        ),
        (
            looping(1),
            none.clone(),
            "a\n\npanic: b\n",
            r#"runtime: CrashLoopBackOff Never container app ended with exit code 1 (3 restarts) ["a", "panic: b"]"#,
        ),
        (
            looping(0),
            none.clone(),
            "",
            "though it should keep running",
        ),
        (
            looping(1),
            none.clone(),
            forbidden,
            "authorization: Forbidden Never container app exits with code 1 (3 restarts): robot may not list pods",
        ),
        (
            looping(137),
            liveness("u", 42),
            "",
            "probes: LivenessProbeFailed Never container app is killed by its livenessProbe (tcpSocket :80)",
        ),
        (
            looping(137),
            liveness("u", 500),
            "",
            "runtime: CrashLoopBackOff",
        ),
        (
            looping(137),
            liveness("earlier", 42),
            "",
            "runtime: CrashLoopBackOff",
        ),
        (running(3), none.clone(), "", "runtime: CrashLoopBackOff"),
        (running(30), liveness("u", 42), "", "healthy"),
    ] {
        let got = first_cause(container, &event, log);
        assert!(got.contains(want), "{got}\nlacks {want}");
    }
}

#[test]
fn a_comparing_toleration_counts_unless_the_scheduler_ignores_it() {
    let taint = json!({"key": "sla", "value": "900", "effect": "NoSchedule"});
    let node = json!({
        "metadata": {"name": "a"},
        "spec": {"taints": [taint]},
        "status": {"allocatable": {"pods": "9"}},
    });

    for (bound, said, want) in [
        ("800", "1 node(s) were unschedulable", "node a fits now"),
        (
            "950",
            "1 node(s) had untolerated taint(s)",
            "taint(s); nearest miss: a has the taint sla=900",
        ),
        (
            "800",
            "1 node(s) had untolerated taint(s)",
            "Gt and Lt tolerate nothing without the gate",
        ),
    ] {
        let message = format!("0/1 nodes are available: {said}.");
        let pod = json!({
            "metadata": {"name": "p", "namespace": "n", "uid": "u"},
            "spec": {"tolerations": [{"key": "sla", "operator": "Gt", "value": bound}]},
            "status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]},
        });

        let diagnosis = diagnose_pod(|form| match form {
            Form::Pod => Some(pod.to_string()),
            Form::Objects => Some(json!({"items": [node]}).to_string()),
            _ => None,
        });
        let detail = &diagnosis.causes[0].detail;
        assert!(detail.contains(want), "{detail}");
    }
}
