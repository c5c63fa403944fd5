//! Finds the real address behind a Service. A cluster IP is never dialled, nor a pod.

use skiff_auth::json::{items, text};
use skiff_callout::Address;
use skiff_value::Value;

use crate::request::Cluster;

/// A port of a Service, as webhooks and APIServices name it.
pub struct ServiceReference {
    namespace: String,
    name: String,
    port: u16,
}

/// Why a Service has no address to dial.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Unresolved {
    #[error("service {0:?} not found")]
    NoService(String),
    #[error("service {0:?} is not listening on port {1}")]
    NoPort(String, u16),
    #[error(
        "it is behind the Service {0}, whose addresses are simulated and never dialled; \
         run the server yourself, and start skiff with --service-route {0}=HOST:PORT"
    )]
    Simulated(String),
    #[error(
        "no endpoints available for service {0:?}; its cluster IP is simulated and never dialled, but --service-route can name an address"
    )]
    NoEndpoints(String),
}

impl ServiceReference {
    /// From an object with `namespace`, `name` and `port`.
    pub fn new(reference: &Value) -> Self {
        let (namespace, name) = (text(&reference["namespace"]).to_owned(), text(&reference["name"]).to_owned());
        Self { namespace, name, port: port(&reference["port"]).unwrap_or(443) }
    }

    /// Its URL without a path. The server's certificate must name this host.
    pub fn url(&self) -> String {
        format!("https://{}.{}.svc:{}", self.name, self.namespace, self.port)
    }

    /// The Service's EndpointSlices.
    pub fn slices(&self, cluster: &dyn Cluster) -> Vec<std::sync::Arc<Value>> {
        let mut slices = cluster.list("discovery.k8s.io", "endpointslices", &self.namespace);
        slices.retain(|slice| slice["metadata"]["labels"]["kubernetes.io/service-name"] == *self.name);
        slices
    }

    /// A `--service-route`, an external name, or an endpoint that somebody wrote down by hand.
    pub fn resolve(&self, cluster: &dyn Cluster) -> Result<Address, Unresolved> {
        let Self { namespace, name, port: wanted } = self;
        if let Some(route) = cluster.service_route(namespace, name) {
            return Ok(route);
        }
        let full_name = || format!("{namespace}/{name}");
        let service =
            cluster.get("", "services", namespace, name).ok_or_else(|| Unresolved::NoService(name.clone()))?;
        let spec = &service["spec"];
        if spec["type"] == "ExternalName" {
            return Ok((text(&spec["externalName"]).to_owned(), *wanted));
        }
        let offered = items(&spec["ports"]).iter().find(|offered| offered["port"] == *wanted);
        let port_name = text(&offered.ok_or_else(|| Unresolved::NoPort(full_name(), *wanted))?["name"]);
        let target_port =
            |ports: &Value| port(&items(ports).iter().find(|target| text(&target["name"]) == port_name)?["port"]);
        let mut has_pods = spec.get("selector").is_some();
        let mut real = None;
        let mut consider = |endpoint: &Value, host: &Value, ports: &Value| match endpoint.get("targetRef") {
            Some(_) => has_pods = true,
            None => real = real.take().or_else(|| Some((host.as_str()?.to_owned(), target_port(ports)?))),
        };
        for slice in self.slices(cluster) {
            let ready = items(&slice["endpoints"]).iter().filter(|endpoint| endpoint["conditions"]["ready"] != false);
            ready.for_each(|endpoint| consider(endpoint, &endpoint["addresses"][0], &slice["ports"]));
        }
        for subset in
            cluster.get("", "endpoints", namespace, name).iter().flat_map(|endpoints| items(&endpoints["subsets"]))
        {
            items(&subset["addresses"]).iter().for_each(|address| consider(address, &address["ip"], &subset["ports"]));
        }
        real.ok_or_else(|| {
            if has_pods { Unresolved::Simulated(full_name()) } else { Unresolved::NoEndpoints(name.clone()) }
        })
    }
}

fn port(number: &Value) -> Option<u16> {
    number.as_u64()?.try_into().ok()
}
