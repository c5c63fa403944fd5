//! Finds a node's kubelet and calls it.

mod log;
pub(crate) mod metrics;
mod proxy;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::Incoming;
pub(crate) use log::{log, log_query};
pub(crate) use proxy::{ProxyTarget, proxy};
use skiff_admission::Cluster;
use skiff_admission::reach::Kubelet;
use skiff_auth::json::{items, text};
use skiff_callout::{Address, Credentials, Endpoint};
use skiff_meta::{GroupResource, Status};
use skiff_value::Value;
pub(crate) use stream::stream;

use crate::KubeletConfig;
use crate::api::Api;

/// The endpoints hold credentials, and are never dialled themselves.
pub(crate) struct Kubelets {
    checked: Endpoint,
    /// For `insecureSkipTLSVerifyBackend`.
    unchecked: Endpoint,
    address_types: Vec<String>,
    timeout: Duration,
    reporters: metrics::Reporters,
}

impl Kubelets {
    pub(crate) fn new(config: &KubeletConfig) -> Result<Self, skiff_callout::Error> {
        let endpoint = |ca_pem: Option<Vec<u8>>| {
            let identity = config
                .client
                .clone()
                .map(|pair| (pair.certificate_pem, pair.key_pem));
            let trusts_anyone = ca_pem.is_none();
            let ca_pem = ca_pem.unwrap_or_default();
            Endpoint::new(
                "https://kubelet",
                &Credentials {
                    ca_pem,
                    trusts_anyone,
                    identity,
                    token: None,
                },
            )
        };
        Ok(Self {
            checked: endpoint(config.ca_pem.clone())?,
            unchecked: endpoint(None)?,
            address_types: config.address_types.clone(),
            timeout: config.timeout,
            reporters: metrics::Reporters::default(),
        })
    }

    /// Where a Node's kubelet listens. Simulated nodes share the address of their process.
    pub(crate) fn address(&self, node: &Value) -> Result<Address, Status> {
        let name = text(&node["metadata"]["name"]);
        match Kubelet::of(node) {
            Kubelet::Real(port) => {
                let addresses = items(&node["status"]["addresses"]);
                let best = self
                    .address_types
                    .iter()
                    .find_map(|kind| addresses.iter().find(|it| it["type"] == **kind));
                let missing =
                    || Status::internal(format!("no preferred addresses found for node {name}"));
                Ok((text(&best.ok_or_else(missing)?["address"]).into(), port))
            }
            Kubelet::Simulated(endpoint) => {
                let parts = endpoint.and_then(|endpoint| endpoint.rsplit_once(':'));
                let address = parts.and_then(|(host, port)| {
                    Some((host.trim_matches(['[', ']']).into(), port.parse().ok()?))
                });
                address.ok_or_else(|| {
                    Status::bad_request(format!(
                        "node {name} is simulated, by a kubelet that serves no port"
                    ))
                })
            }
            Kubelet::Absent => Err(Status::bad_request(format!(
                "node {name} has no kubelet: its status names no port"
            ))),
        }
    }

    /// Sends a request, whose URI is a path, as the apiserver. Any answer is returned, with its body still to come.
    pub(crate) async fn send(
        &self,
        address: Address,
        request: Request<Bytes>,
    ) -> Result<Response<Incoming>, Status> {
        self.send_as(&self.checked, address, request).await
    }

    async fn send_as(
        &self,
        caller: &Endpoint,
        address: Address,
        request: Request<Bytes>,
    ) -> Result<Response<Incoming>, Status> {
        let failed = |why| Status::unavailable(format!("error dialing backend: {why}"));
        let endpoint = caller.at(address, self.timeout).map_err(failed)?;
        endpoint
            .forward(request, endpoint.address())
            .await
            .map_err(failed)
    }
}

/// `None` while the pod is on no node.
fn node_of(api: &Api, pod: &Value) -> Result<Option<Arc<Value>>, Status> {
    let find = |name| {
        api.try_get("", "nodes", "", name)?
            .ok_or_else(|| Status::not_found(GroupResource("", "nodes"), name))
    };
    pod["spec"]["nodeName"].as_str().map(find).transpose()
}

/// `NAMESPACE/POD/CONTAINER`, as a kubelet's paths have it. A pod's only container need not be named.
fn container_path(pod: &Value, asked: &str) -> Result<String, Status> {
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

fn simulated(kind: &str, object: &Value, wish: &str) -> Status {
    let name = text(&object["metadata"]["name"]);
    Status::bad_request(format!(
        "{kind} {name} is simulated, and {wish} needs real containers; --container-runtime-endpoint gives a node those"
    ))
}
