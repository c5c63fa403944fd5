//! Where a pod's containers are, as its kubelet's URLs name them.

use std::sync::Arc;

use skiff_admission::Cluster;
use skiff_auth::json::{items, text};
use skiff_meta::{GroupResource, Status};
use skiff_value::Value;

/// `None` while the pod is on no node.
pub(super) fn node_of(cluster: &dyn Cluster, pod: &Value) -> Result<Option<Arc<Value>>, Status> {
    let find = |name| {
        cluster
            .try_get("", "nodes", "", name)?
            .ok_or_else(|| Status::not_found(GroupResource("", "nodes"), name))
    };
    pod["spec"]["nodeName"].as_str().map(find).transpose()
}

/// `NAMESPACE/POD/CONTAINER`, as a kubelet's paths have it. A pod's only container need not be named.
pub(super) fn container_path(pod: &Value, asked: &str) -> Result<String, Status> {
    let namespace = text(&pod["metadata"]["namespace"]);
    let name = text(&pod["metadata"]["name"]);
    let lists = ["initContainers", "containers", "ephemeralContainers"]
        .map(|list| items(&pod["spec"][list]));
    let all: Vec<_> = lists
        .into_iter()
        .flatten()
        .map(|container| text(&container["name"]))
        .collect();

    match (asked, lists[1]) {
        ("", [only]) => Ok(format!("{namespace}/{name}/{}", text(&only["name"]))),
        ("", _) => Err(Status::bad_request(format!(
            "a container name must be specified for pod {name}, choose one of: [{}]",
            all.join(" ")
        ))),
        _ if all.contains(&asked) => Ok(format!("{namespace}/{name}/{asked}")),
        _ => Err(Status::bad_request(format!(
            "container {asked} is not valid for pod {name}"
        ))),
    }
}

pub(super) fn simulated(kind: &str, object: &Value, action: &str) -> Status {
    let name = text(&object["metadata"]["name"]);
    let alternative = match action {
        "exec" => ", or a rule in the --profile can say under `exec` what this command answers",
        "portforward" => ", or --service-route can lead the pod's Service to a server of yours",
        _ => "",
    };

    Status::bad_request(format!(
        "{kind} {name} is simulated, and {action} needs real containers; --container-runtime-endpoint gives a node those{alternative}"
    ))
}
