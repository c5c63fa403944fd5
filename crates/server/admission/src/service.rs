//! Finds the real address behind a Service. A cluster IP is never dialled, nor a simulated pod.

use std::sync::Arc;

use skiff_auth::json::{items, text};
use skiff_callout::Address;
use skiff_value::Value;

use crate::reach::{Unreachable, pod_address};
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
        "no endpoints available for service {0:?}; its cluster IP is never dialled, but --service-route can name an address"
    )]
    NoEndpoints(String),
}

impl ServiceReference {
    /// From an object with `namespace`, `name` and `port`.
    pub fn new(reference: &Value) -> Self {
        let namespace = text(&reference["namespace"]).to_owned();
        let name = text(&reference["name"]).to_owned();
        Self {
            namespace,
            name,
            port: port(&reference["port"]).unwrap_or(443),
        }
    }

    /// Its URL without a path. The server's certificate must name this host.
    pub fn url(&self) -> String {
        format!("https://{}.{}.svc:{}", self.name, self.namespace, self.port)
    }

    /// The Service's EndpointSlices.
    pub fn slices(&self, cluster: &dyn Cluster) -> Vec<Arc<Value>> {
        let mut slices = cluster.list("discovery.k8s.io", "endpointslices", &self.namespace);
        slices.retain(|slice| {
            slice["metadata"]["labels"]["kubernetes.io/service-name"] == *self.name
        });
        slices
    }

    /// A `--service-route`, an external name, an endpoint that somebody wrote down by hand, or a pod on a real node.
    pub fn resolve(&self, cluster: &dyn Cluster) -> Result<Address, Unresolved> {
        if let Some(route) = cluster.service_route(&self.namespace, &self.name) {
            return Ok(route);
        }
        let service = self.service(cluster)?;
        if service["spec"]["type"] == "ExternalName" {
            return Ok((text(&service["spec"]["externalName"]).to_owned(), self.port));
        }
        self.choose(cluster, &service, |_| true)
    }

    /// A pod on a real node, and nothing else: whoever may edit a Service must not steer a proxy elsewhere.
    pub fn resolve_to_pod(&self, cluster: &dyn Cluster) -> Result<Address, Unresolved> {
        self.choose(cluster, &*self.service(cluster)?, |endpoint| {
            endpoint.get("targetRef").is_some()
        })
    }

    fn service(&self, cluster: &dyn Cluster) -> Result<Arc<Value>, Unresolved> {
        cluster
            .get("", "services", &self.namespace, &self.name)
            .ok_or_else(|| Unresolved::NoService(self.name.clone()))
    }

    fn choose(
        &self,
        cluster: &dyn Cluster,
        service: &Value,
        will_do: fn(&Value) -> bool,
    ) -> Result<Address, Unresolved> {
        let Self {
            namespace,
            name,
            port: wanted,
        } = self;
        let full_name = || format!("{namespace}/{name}");
        let offered = items(&service["spec"]["ports"])
            .iter()
            .find(|offered| offered["port"] == *wanted);
        let port_name =
            text(&offered.ok_or_else(|| Unresolved::NoPort(full_name(), *wanted))?["name"]);
        let target_port = |ports: &Value| {
            port(
                &items(ports)
                    .iter()
                    .find(|target| text(&target["name"]) == port_name)?["port"],
            )
        };
        let slices = self.slices(cluster);
        let endpoints = cluster.get("", "endpoints", namespace, name);
        let in_slices = slices.iter().flat_map(|slice| {
            let ready = items(&slice["endpoints"])
                .iter()
                .filter(|endpoint| endpoint["conditions"]["ready"] != false);
            ready.map(|endpoint| (endpoint, &endpoint["addresses"][0], &slice["ports"]))
        });
        let in_subsets = endpoints
            .iter()
            .flat_map(|endpoints| items(&endpoints["subsets"]))
            .flat_map(|subset| {
                items(&subset["addresses"])
                    .iter()
                    .map(|address| (address, &address["ip"], &subset["ports"]))
            });
        let mut has_simulated = false;
        for (endpoint, host, ports) in in_slices
            .chain(in_subsets)
            .filter(|(endpoint, ..)| will_do(endpoint))
        {
            if let Some(target) = endpoint.get("targetRef") {
                let pod = cluster.get("", "pods", namespace, text(&target["name"]));
                match pod.map_or(Err(Unreachable::Simulated), |pod| {
                    pod_address(cluster, &pod)
                }) {
                    Ok(address) if text(host).parse() == Ok(address) => {}
                    other => {
                        has_simulated |= other == Err(Unreachable::Simulated);
                        continue;
                    }
                }
            }
            if let Some((host, port)) = host.as_str().zip(target_port(ports)) {
                return Ok((host.to_owned(), port));
            }
        }
        Err(if has_simulated {
            Unresolved::Simulated(full_name())
        } else {
            Unresolved::NoEndpoints(name.clone())
        })
    }
}

fn port(number: &Value) -> Option<u16> {
    number.as_u64()?.try_into().ok()
}
