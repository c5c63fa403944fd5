//! Finds a node's kubelet and calls it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use hyper::body::Incoming;
use parking_lot::Mutex;
use skiff_admission::reach::Kubelet;
use skiff_auth::json::{items, text};
use skiff_callout::{Address, Credentials, Endpoint};
use skiff_meta::Status;
use skiff_value::Value;

use crate::config::KubeletConfig;

/// Beyond so many kubelets, all kept connections are closed.
const MOST_POLLED: usize = 256;

/// `checked` and `unchecked` hold credentials, and are never dialled themselves.
pub(crate) struct KubeletClient {
    pub(super) checked: Endpoint,
    /// For `insecureSkipTLSVerifyBackend`.
    pub(super) unchecked: Endpoint,
    /// Each keeps its connections open.
    polled: Mutex<BTreeMap<Address, Arc<Endpoint>>>,
    address_types: Vec<String>,
    timeout: Duration,
}

impl KubeletClient {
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
            polled: Mutex::default(),
            address_types: config.address_types.clone(),
            timeout: config.timeout,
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
        request: http::Request<Bytes>,
    ) -> Result<Response<Incoming>, Status> {
        self.send_as(&self.checked, address, request).await
    }

    /// The same for a read that comes again and again, and would cost far less than a new connection does.
    pub(super) async fn poll(
        &self,
        address: Address,
        request: http::Request<Bytes>,
    ) -> Result<Response<Incoming>, Status> {
        // The kubelet may have closed a kept connection just now, so a failure on one is not its last word.
        let kept = self.polled.lock().get(&address).cloned();
        if let Some(endpoint) = kept
            && let Ok(response) = endpoint.forward(request.clone(), &address).await
        {
            return Ok(response);
        }

        let endpoint = self.checked.at(address.clone(), self.timeout);
        let endpoint = endpoint.map_err(unreachable)?;
        let response = endpoint.forward(request, &address).await;

        let mut polled = self.polled.lock();
        if polled.len() >= MOST_POLLED {
            polled.clear();
        }
        polled.insert(address, endpoint.into());
        response.map_err(unreachable)
    }

    pub(super) async fn send_as(
        &self,
        caller: &Endpoint,
        address: Address,
        request: http::Request<Bytes>,
    ) -> Result<Response<Incoming>, Status> {
        let endpoint = caller.at(address, self.timeout).map_err(unreachable)?;
        endpoint
            .forward(request, endpoint.address())
            .await
            .map_err(unreachable)
    }
}

fn unreachable(why: skiff_callout::Error) -> Status {
    Status::unavailable(format!("error dialing backend: {why}"))
}
