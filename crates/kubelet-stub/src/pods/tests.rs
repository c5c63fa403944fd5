//! Takes pods through their lives on the simulated runtime.

use std::net::Ipv4Addr;

use parking_lot::Mutex;
use serde_json::{Value, json};
use skiff_runtime::{Condition, Time};

use super::{Pod, lifecycle, status};
use crate::runtime::Runtime;
use crate::simulated::Simulated;

const HOST: Ipv4Addr = Ipv4Addr::new(172, 30, 0, 1);

fn manifest(uid: &str) -> Value {
    let init = json!([{"name": "setup", "image": "a"}, {"name": "proxy", "image": "b", "restartPolicy": "Always"}]);
    json!({"metadata": {"uid": uid}, "spec": {"initContainers": init, "containers": [{"name": "web", "image": "c"}]}})
}

fn decode(pod: &Value) -> Pod {
    serde_json::from_value(pod.clone()).unwrap()
}

/// One turn of the kubelet, with `pod` standing in for the server. Returns what happened, or "" if nothing did.
async fn turn(runtime: &Simulated, pod: &mut Value) -> String {
    let (seen, events) = (decode(pod), Mutex::new(Vec::new()));
    let sandbox = lifecycle::advance(&seen, runtime, Time(5), |event| events.lock().push(event)).await.unwrap();
    let events = events.into_inner().into_iter().filter(|event| matches!(event.reason, "Started" | "Killing"));
    let mut story: Vec<_> = events.map(|event| event.message).collect();
    if let Some(status) = status::update(&seen, sandbox.as_ref(), HOST, Time(5)) {
        let ready = Condition::find(&status.conditions, "Ready").unwrap();
        story.push(format!("{:?} {:?} {}", status.phase, ready.status, ready.reason).trim().to_owned());
        pod["status"] = json!(status);
    }
    story.join("; ")
}

#[tokio::test]
async fn a_pod_starts_in_order_follows_its_spec_and_stops_in_reverse() {
    type Change = fn(&mut Value);
    let steps: [(Change, &str); 6] = [
        (|_| {}, "Started container setup; Started container proxy; Started container web; Running True"),
        (|_| {}, ""),
        (
            |pod| pod["spec"]["containers"][0]["image"] = json!("d"),
            "Container web definition changed, will be restarted; Started container web; Running True",
        ),
        (
            |pod| pod["spec"]["readinessGates"] = json!([{"conditionType": "lb"}]),
            "Running False ReadinessGatesNotReady",
        ),
        (
            |pod| pod["metadata"]["deletionTimestamp"] = json!(Time(9)),
            "Stopping container web; Stopping container proxy; Succeeded False PodCompleted",
        ),
        (|_| {}, ""),
    ];
    let (runtime, mut pod) = (Simulated::default(), manifest("a"));
    for (change, expected) in steps {
        change(&mut pod);
        assert_eq!(turn(&runtime, &mut pod).await, expected);
    }
    assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 1);
}

#[tokio::test]
async fn a_pod_deleted_before_it_started_fails_without_starting() {
    let mut pod = manifest("a");
    pod["metadata"]["deletionTimestamp"] = json!(Time(9));
    assert_eq!(turn(&Simulated::default(), &mut pod).await, "Failed False PodFailed");
}

#[tokio::test]
async fn a_restart_changes_no_pod_and_doubles_no_address() {
    let (before, after) = (Simulated::default(), Simulated::default());
    let mut pods: Vec<_> = (0..600).map(|number| manifest(&number.to_string())).collect();
    for pod in pods.iter_mut().step_by(2) {
        turn(&before, pod).await;
    }
    pods.iter().for_each(|pod| after.adopt(&decode(pod)));
    for (number, pod) in pods.iter_mut().enumerate() {
        assert_eq!(turn(&after, pod).await.is_empty(), number % 2 == 0);
    }
    let addresses: foldhash::HashSet<_> = pods.iter().map(|pod| pod["status"]["podIP"].as_str().unwrap()).collect();
    assert_eq!(addresses.len(), pods.len());
}
