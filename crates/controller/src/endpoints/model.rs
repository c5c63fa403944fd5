//! Services, Endpoints and EndpointSlices.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
pub(super) use skiff_meta::well_known::SERVICE_NAME_LABEL;
use skiff_runtime::resources::{ENDPOINT_SLICES, SERVICES};
use skiff_runtime::{Key, Labels, Meta, Resource, Selector, Term, Text};

use crate::manager::watched;
use crate::matching::Selects;
use crate::model::{Annotations, Pod};

pub(super) const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";

/// The values of [`MANAGED_BY`] by which each controller knows its own slices.
pub(super) const SLICE_CONTROLLER: &str = "endpointslice-controller.k8s.io";
pub(super) const MIRRORING_CONTROLLER: &str = "endpointslicemirroring-controller.k8s.io";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Service {
    pub(super) metadata: Meta<Routing>,
    pub(super) spec: ServiceSpec,
}

#[derive(Default, Deserialize)]
pub(super) struct Routing {
    #[serde(rename = "service.kubernetes.io/topology-mode")]
    mode: Option<Box<str>>,
    #[serde(rename = "service.kubernetes.io/topology-aware-hints")]
    older_mode: Option<Box<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ServiceSpec {
    pub(super) ports: Vec<ServicePort>,
    pub(super) publish_not_ready_addresses: bool,
    pub(super) traffic_distribution: Box<str>,
    pub(super) ip_families: Vec<Family>,
    #[serde(deserialize_with = "non_empty_selector")]
    selector: Selector,
    r#type: Box<str>,
    #[serde(rename = "clusterIP")]
    cluster_ip: Box<str>,
}

fn non_empty_selector<'de, D: Deserializer<'de>>(input: D) -> Result<Selector, D::Error> {
    let labels = Labels::deserialize(input)?;
    Ok(if labels == Labels::default() {
        Selector(None)
    } else {
        labels.to_selector()
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ServicePort {
    #[serde(flatten)]
    pub(super) port: Port,
    #[serde(default)]
    pub(super) target_port: Value,
}

watched!(Service, Routing, SERVICES, terms: service_terms);

fn service_terms(service: &Service) -> Vec<Term> {
    service
        .has_selector()
        .then(|| service.selector_term())
        .into_iter()
        .chain(service.balances_zones().then_some(Service::BALANCING))
        .collect()
}

impl Selects for Service {
    fn selector(&self) -> &Selector {
        &self.spec.selector
    }
}

impl Service {
    pub(super) const BALANCING: Term = Term::Is("balancing zones");

    pub(super) fn has_selector(&self) -> bool {
        self.spec.selector.0.is_some()
    }

    /// Whether its endpoints come from pods.
    pub(super) fn has_pods(&self) -> bool {
        self.has_selector() && &*self.spec.r#type != "ExternalName"
    }

    pub(super) fn is_headless(&self) -> bool {
        &*self.spec.cluster_ip == "None"
    }

    pub(super) fn balances_zones(&self) -> bool {
        let Routing { mode, older_mode } = &self.metadata.annotations;
        matches!(
            older_mode.as_deref().or(mode.as_deref()),
            Some("Auto" | "auto")
        )
    }

    pub(super) fn hostname_of(&self, pod: &Pod) -> Option<Text> {
        pod.host
            .as_deref()
            .filter(|(_, subdomain)| *subdomain == self.metadata.name)
            .map(|(hostname, _)| hostname.clone())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Family {
    #[default]
    IPv4,
    IPv6,
    #[serde(other)]
    Other,
}

impl Family {
    pub(super) fn of(address: &str) -> Self {
        if address.contains(':') {
            Self::IPv6
        } else {
            Self::IPv4
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Port {
    pub(super) name: Box<str>,
    pub(super) port: i32,
    pub(super) protocol: Box<str>,
    pub(super) app_protocol: Option<Box<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Target {
    kind: Option<Text>,
    namespace: Option<Text>,
    pub(super) name: Option<Text>,
    uid: Option<Text>,
    api_version: Option<Text>,
    resource_version: Option<Text>,
    field_path: Option<Text>,
}

impl Target {
    pub(super) fn pod(pod: &Pod) -> Option<Self> {
        let [namespace, name, uid] = [
            &pod.metadata.namespace,
            &pod.metadata.name,
            &pod.metadata.uid,
        ]
        .map(|text| Some(text.clone()));

        Some(Self {
            kind: Some("Pod".into()),
            namespace,
            name,
            uid,
            ..Self::default()
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Slice {
    pub(super) metadata: Meta<Annotations>,
    pub(super) address_type: Family,
    pub(super) ports: Option<Vec<Port>>,
    pub(super) endpoints: Option<Vec<Endpoint>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Endpoint {
    pub(super) addresses: Box<[Text]>,
    pub(super) conditions: Conditions,
    pub(super) hostname: Option<Text>,
    pub(super) node_name: Option<Text>,
    pub(super) zone: Option<Text>,
    pub(super) target_ref: Option<Target>,
    pub(super) hints: Option<Box<Hints>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Conditions {
    pub(super) ready: Option<bool>,
    pub(super) serving: Option<bool>,
    pub(super) terminating: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Hints {
    pub(super) for_zones: Vec<Named>,
    pub(super) for_nodes: Vec<Named>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Named {
    pub(super) name: Text,
}

impl Slice {
    /// The Service that it belongs to, if `manager` keeps it.
    pub(super) fn service(&self, manager: &str) -> Option<Key> {
        let labels = &self.metadata.labels;
        let name = labels
            .get(SERVICE_NAME_LABEL)
            .filter(|_| labels.get(MANAGED_BY) == Some(manager))?;
        Some(Key::new(self.metadata.namespace.clone(), name))
    }
}

watched!(Slice, Annotations, ENDPOINT_SLICES, terms: slice_terms);

fn slice_terms(slice: &Slice) -> Vec<Term> {
    let managers = [SLICE_CONTROLLER, MIRRORING_CONTROLLER].into_iter();
    managers
        .filter_map(|manager| Some(Term::Refers(manager, slice.service(manager)?)))
        .collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Endpoints {
    pub(super) metadata: Meta<Annotations>,
    pub(super) subsets: Vec<Subset>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Subset {
    pub(super) ports: Vec<Port>,
    pub(super) addresses: Vec<Address>,
    pub(super) not_ready_addresses: Vec<Address>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Address {
    pub(super) ip: Text,
    pub(super) hostname: Option<Text>,
    pub(super) node_name: Option<Text>,
    pub(super) target_ref: Option<Target>,
}

watched!(
    Endpoints,
    Annotations,
    Resource::new("v1", "Endpoints", "endpoints")
);
