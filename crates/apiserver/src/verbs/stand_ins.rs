//! Tells users where the simulation stands in for their programs.

use std::hash::BuildHasher;

use skiff_admission::Cluster;
use skiff_admission::reach::Kubelet;
use skiff_auth::json::text;
use skiff_meta::{Status, time};
use skiff_value::{Value, json};

use super::create::create_boxed;
use super::{RequestScope, RestStorage};

/// The Event's name follows from what it says, so it is written again only once it has expired.
pub(super) async fn record_event(
    rest: &RestStorage,
    subject: &Value,
    reason: &str,
    message: &str,
) -> Result<(), Status> {
    let metadata = &subject["metadata"];
    let namespace = text(&metadata["namespace"]);
    let uid = text(&metadata["uid"]);
    let name = format!(
        "stand-in.{:x}",
        foldhash::quality::FixedState::default().hash_one((uid, message))
    );

    let events = rest.cache.builtin("", "events")?;
    if rest
        .cache
        .store
        .get(&events.key(namespace, &name))
        .is_some()
    {
        return Ok(());
    }

    // This write passes no admission, and could outlast the namespace's clean-up.
    let home = rest.get("", "namespaces", "", namespace);
    if !home.is_some_and(|home| home["metadata"]["deletionTimestamp"].is_null()) {
        return Ok(());
    }

    let now = time::now();
    let mut event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": namespace},
        "involvedObject": {
            "apiVersion": subject["apiVersion"],
            "kind": subject["kind"],
            "namespace": namespace,
            "name": metadata["name"],
            "uid": uid,
        },
        "type": "Normal",
        "reason": reason,
        "message": message,
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "source": {"component": "skiff"},
    });
    events.kind.settle(&mut event).map_err(Status::internal)?;
    create_boxed(&RequestScope::internal(rest, events, namespace, ""), &event).await
}

/// A warning for one who creates a chart's test that simulated nodes may run. helm prints it.
pub(super) fn unrun_test(rest: &RestStorage, object: &Value) -> Option<String> {
    let hooks = object["metadata"]["annotations"]["helm.sh/hook"].as_str()?;
    let spec = &object["spec"];
    let has_containers = [spec, &spec["template"]["spec"]]
        .iter()
        .any(|it| it["containers"].is_array());
    if !has_containers || !hooks.contains("test") {
        return None;
    }

    let nodes = rest.list("", "nodes", "");
    let is_simulated = nodes
        .iter()
        .any(|node| matches!(Kubelet::of(node), Kubelet::Simulated(_)));
    is_simulated.then(|| {
        format!(
            "the command of the test {} is not run on skiff's simulated nodes: it passes unless it plainly fails, as `exit 1` does",
            text(&object["metadata"]["name"])
        )
    })
}
