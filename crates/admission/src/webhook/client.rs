//! Finds where a webhook is, and posts to it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::Value;
use skiff_auth::json::{items, text};
use skiff_callout::{Address, Credentials, Endpoint};

use crate::request::Cluster;

/// Why a webhook gave no usable answer. Its failure policy decides what follows.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum CallError {
    #[error("its configuration is unusable: {0}")]
    Configuration(String),
    #[error("service {0:?} not found")]
    NoService(String),
    #[error(
        "it is behind the Service {0}, whose addresses are simulated and never dialled; \
         run the webhook yourself, and start skiff with --service-route {0}=HOST:PORT"
    )]
    SimulatedService(String),
    #[error(
        "no endpoints available for service {0:?}; its cluster IP is simulated and never dialled, but --service-route can name an address"
    )]
    NoEndpoints(String),
    #[error("failed to call webhook: {0}")]
    Call(#[from] skiff_callout::Error),
    #[error("received invalid webhook response: {0}")]
    Invalid(String),
}

pub(super) struct Client {
    endpoint: Endpoint,
    service: Option<ServiceReference>,
}

struct ServiceReference {
    namespace: String,
    name: String,
    port: u16,
}

impl Client {
    pub(super) fn new(config: &Value) -> Result<Client, CallError> {
        let service = config.get("service").map(|service| ServiceReference {
            namespace: text(&service["namespace"]).to_owned(),
            name: text(&service["name"]).to_owned(),
            port: port(&service["port"]).unwrap_or(443),
        });
        let url = match &service {
            Some(ServiceReference { namespace, name, port }) => {
                format!("https://{name}.{namespace}.svc:{port}{}", text(&config["service"]["path"]))
            }
            None => text(&config["url"]).to_owned(),
        };
        let ca_pem = BASE64_STANDARD.decode(text(&config["caBundle"])).unwrap_or_default();
        let endpoint = Endpoint::new(&url, &Credentials { ca_pem, ..Credentials::default() });
        Ok(Client { endpoint: endpoint.map_err(|why| CallError::Configuration(why.to_string()))?, service })
    }

    /// The body of a successful reply.
    pub(super) async fn post(&self, body: Bytes, timeout: Duration, cluster: &dyn Cluster) -> Result<Bytes, CallError> {
        let address = self.service.as_ref().map(|service| service.resolve(cluster)).transpose()?;
        Ok(self.endpoint.post(body, address.as_ref(), timeout).await?)
    }
}

impl ServiceReference {
    /// A cluster IP is never dialled, nor a pod. What is left are endpoints that somebody wrote down by hand.
    fn resolve(&self, cluster: &dyn Cluster) -> Result<Address, CallError> {
        let Self { namespace, name, port: wanted } = self;
        if let Some(route) = cluster.service_route(namespace, name) {
            return Ok(route);
        }
        let service = cluster.get("", "services", namespace, name).ok_or_else(|| CallError::NoService(name.clone()))?;
        let (spec, simulated) = (&service["spec"], || CallError::SimulatedService(format!("{namespace}/{name}")));
        if spec["type"] == "ExternalName" {
            return Ok((text(&spec["externalName"]).to_owned(), *wanted));
        }
        if spec.get("selector").is_some() {
            return Err(simulated());
        }
        let port_name = items(&spec["ports"])
            .iter()
            .find(|offered| offered["port"] == *wanted)
            .map(|offered| text(&offered["name"]));
        let target_port =
            |ports: &Value| port(&items(ports).iter().find(|target| Some(text(&target["name"])) == port_name)?["port"]);
        let mut found = Vec::new();
        for slice in cluster.list("discovery.k8s.io", "endpointslices", namespace) {
            let is_ours = slice["metadata"]["labels"]["kubernetes.io/service-name"] == **name;
            let ready = items(&slice["endpoints"])
                .iter()
                .filter(|endpoint| is_ours && endpoint["conditions"]["ready"] != false);
            found.extend(ready.map(|endpoint| {
                (endpoint["addresses"][0].clone(), target_port(&slice["ports"]), endpoint.get("targetRef").is_some())
            }));
        }
        for subset in
            cluster.get("", "endpoints", namespace, name).iter().flat_map(|endpoints| items(&endpoints["subsets"]))
        {
            let ready = items(&subset["addresses"]).iter();
            found.extend(ready.map(|address| {
                (address["ip"].clone(), target_port(&subset["ports"]), address.get("targetRef").is_some())
            }));
        }
        let real = found
            .iter()
            .filter(|(.., is_pod)| !is_pod)
            .find_map(|(host, port, _)| Some((host.as_str()?.to_owned(), (*port)?)));
        real.ok_or_else(|| {
            if found.iter().any(|(.., is_pod)| *is_pod) { simulated() } else { CallError::NoEndpoints(name.clone()) }
        })
    }
}

fn port(number: &Value) -> Option<u16> {
    number.as_u64()?.try_into().ok()
}
