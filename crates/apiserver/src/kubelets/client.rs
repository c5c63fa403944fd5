//! Finds a node's kubelet and calls it.

use std::time::Duration;

use bytes::Bytes;
use http::Response;
use hyper::body::Incoming;
use skiff_admission::reach::Kubelet;
use skiff_auth::json::{items, text};
use skiff_callout::{Address, Credentials, Endpoint};
use skiff_meta::Status;
use skiff_value::Value;

use crate::config::KubeletConfig;

/// The endpoints hold credentials, and are never dialled themselves.
pub(crate) struct KubeletClient {
    pub(super) checked: Endpoint,
    /// For `insecureSkipTLSVerifyBackend`.
    pub(super) unchecked: Endpoint,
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

    pub(super) async fn send_as(
        &self,
        caller: &Endpoint,
        address: Address,
        request: http::Request<Bytes>,
    ) -> Result<Response<Incoming>, Status> {
        let failed = |why| Status::unavailable(format!("error dialing backend: {why}"));
        let endpoint = caller.at(address, self.timeout).map_err(failed)?;
        endpoint
            .forward(request, endpoint.address())
            .await
            .map_err(failed)
    }
}
