//! Finds the real address behind a Service. A cluster IP is never dialled, nor a simulated pod.

use std::sync::Arc;

use skiff_callout::Address;
use skiff_schema::Cursor;
use skiff_value::Value;

use crate::reach::{StandIn, Unreachable, pod_address, target_port};
use crate::request::Cluster;
use crate::types::{POD, SERVICE};

/// A port of a Service, as webhooks and APIServices name it.
#[derive(Clone, Debug)]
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
         run the server yourself, and start skiff with --service-route {0}=HOST:PORT, \
         or have --profile charts stand in for it"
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
        let reference = Cursor::of(reference, "admissionregistration.v1.ServiceReference");
        let namespace = reference.get("namespace").str().to_owned();
        let name = reference.get("name").str().to_owned();
        Self {
            namespace,
            name,
            port: port(reference.get("port")).unwrap_or(443),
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
            let labels = Cursor::metadata(slice).get("labels");
            labels.key("kubernetes.io/service-name").opt_str() == Some(&self.name)
        });
        slices
    }

    /// A `--service-route`, an external name, an endpoint that somebody wrote down by hand, or a pod on a real node.
    pub fn resolve(&self, cluster: &dyn Cluster) -> Result<Address, Unresolved> {
        if let Some(route) = cluster.service_route(&self.namespace, &self.name) {
            return Ok(route);
        }
        let service = self.service(cluster)?;
        let service = Cursor::of(&service, SERVICE);
        if service.at("spec.type").str() == "ExternalName" {
            return Ok((service.at("spec.externalName").str().to_owned(), self.port));
        }
        self.choose(cluster, service, |_| true)
    }

    /// The Service, if it has no real server but a simulated one that is ready, and whose node asks
    /// for the stand-in. One that would not answer in Kubernetes gets none.
    pub fn stood_in(
        &self,
        cluster: &dyn Cluster,
        why: &Unresolved,
        stand_in: StandIn,
    ) -> Option<Arc<Value>> {
        // The endpoints may be a moment behind the pods.
        if !matches!(why, Unresolved::Simulated(_) | Unresolved::NoEndpoints(_)) {
            return None;
        }

        let stored = self.service(cluster).ok()?;
        let service = Cursor::of(&stored, SERVICE);
        let offered = self.offered_port(service)?;

        let serves = |pod: &Arc<Value>| {
            let pod = Cursor::of(pod, POD);
            let node = || cluster.get("", "nodes", "", pod.at("spec.nodeName").str());
            target_port(service, offered, pod).is_some()
                && (is_ready(pod) || service.at("spec.publishNotReadyAddresses").bool())
                && node().is_some_and(|node| stand_in.is_on(&node))
        };
        let is_served = cluster.list("", "pods", &self.namespace).iter().any(serves);
        is_served.then_some(stored)
    }

    /// Whether the Service's namespace is being deleted.
    pub fn is_terminating(&self, cluster: &dyn Cluster) -> bool {
        let namespace = cluster.get("", "namespaces", "", &self.namespace);
        namespace.is_some_and(|it| Cursor::metadata(&it).get("deletionTimestamp").is_set())
    }

    fn offered_port<'a>(&self, service: Cursor<'a>) -> Option<Cursor<'a>> {
        let mut ports = service.at("spec.ports").items();
        ports.find(|offered| port(offered.get("port")) == Some(self.port))
    }

    /// A pod on a real node, and nothing else: whoever may edit a Service must not steer a proxy elsewhere.
    pub fn resolve_to_pod(&self, cluster: &dyn Cluster) -> Result<Address, Unresolved> {
        let service = self.service(cluster)?;
        self.choose(cluster, Cursor::of(&service, SERVICE), |endpoint| {
            endpoint.target.is_set()
        })
    }

    fn service(&self, cluster: &dyn Cluster) -> Result<Arc<Value>, Unresolved> {
        cluster
            .get("", "services", &self.namespace, &self.name)
            .ok_or_else(|| Unresolved::NoService(self.name.clone()))
    }

    /// The first ready endpoint that `accepts` takes and that may be dialled.
    fn choose(
        &self,
        cluster: &dyn Cluster,
        service: Cursor,
        accepts: fn(&Endpoint) -> bool,
    ) -> Result<Address, Unresolved> {
        let full_name = || format!("{}/{}", self.namespace, self.name);
        let offered = self.offered_port(service);
        let offered = offered.ok_or_else(|| Unresolved::NoPort(full_name(), self.port))?;
        let port_name = offered.get("name").str();

        let slices = self.slices(cluster);
        let legacy = cluster.get("", "endpoints", &self.namespace, &self.name);
        let in_slices = slices.iter().flat_map(|slice| Endpoint::in_slice(slice));
        let in_subsets = legacy
            .iter()
            .flat_map(|legacy| Endpoint::in_subsets(legacy));

        let mut has_simulated = false;
        for endpoint in in_slices.chain(in_subsets).filter(accepts) {
            if let Err(why) = self.check_target(cluster, &endpoint) {
                has_simulated |= why == Unreachable::Simulated;
            } else if let Some(address) = endpoint.address(port_name) {
                return Ok(address);
            }
        }

        if has_simulated {
            Err(Unresolved::Simulated(full_name()))
        } else {
            Err(Unresolved::NoEndpoints(self.name.clone()))
        }
    }

    /// An endpoint that names a pod counts only if that pod is real and has this address.
    fn check_target(&self, cluster: &dyn Cluster, endpoint: &Endpoint) -> Result<(), Unreachable> {
        if !endpoint.target.is_set() {
            return Ok(());
        }

        let pod = cluster.get(
            "",
            "pods",
            &self.namespace,
            endpoint.target.get("name").str(),
        );
        let pod = pod.ok_or(Unreachable::Simulated)?;
        if endpoint.host.str().parse() != Ok(pod_address(cluster, &pod)?) {
            return Err(Unreachable::Address);
        }
        Ok(())
    }
}

/// A ready address, from an EndpointSlice or from Endpoints.
struct Endpoint<'a> {
    host: Cursor<'a>,
    ports: Cursor<'a>,
    target: Cursor<'a>,
}

impl<'a> Endpoint<'a> {
    fn in_slice(slice: &'a Value) -> impl Iterator<Item = Self> {
        let slice = Cursor::of(slice, "discovery.v1.EndpointSlice");
        // An endpoint that does not say whether it is ready counts as ready.
        let is_ready =
            |endpoint: &Cursor| endpoint.at("conditions.ready").opt_bool() != Some(false);

        slice
            .get("endpoints")
            .items()
            .filter(is_ready)
            .map(move |endpoint| Endpoint {
                host: endpoint.get("addresses").index(0),
                ports: slice.get("ports"),
                target: endpoint.get("targetRef"),
            })
    }

    fn in_subsets(endpoints: &'a Value) -> impl Iterator<Item = Self> {
        let subsets = Cursor::of(endpoints, "core.v1.Endpoints").get("subsets");
        subsets.items().flat_map(|subset| {
            subset
                .get("addresses")
                .items()
                .map(move |address| Endpoint {
                    host: address.get("ip"),
                    ports: subset.get("ports"),
                    target: address.get("targetRef"),
                })
        })
    }

    fn address(&self, port_name: &str) -> Option<Address> {
        let named = self
            .ports
            .items()
            .find(|port| port.get("name").str() == port_name)?;
        Some((self.host.opt_str()?.to_owned(), port(named.get("port"))?))
    }
}

fn is_ready(pod: Cursor) -> bool {
    let mut conditions = pod.at("status.conditions").items();
    conditions.any(|it| it.get("type").str() == "Ready" && it.get("status").str() == "True")
}

fn port(number: Cursor) -> Option<u16> {
    number.opt_int()?.try_into().ok()
}
