//! Gives each LoadBalancer Service an address, as a cloud would. Nothing answers there.

use std::net::Ipv4Addr;

use serde::Deserialize;
use serde_json::json;
use skiff_runtime::resources::SERVICES;
use skiff_runtime::{
    ApiError, Connection, Event, Informer, Key, Meta, Next, NoAnnotations, Object, Queue, Recorder,
    SharedInformer, Tasks, Term, Text, View,
};

/// 198.18.0.0/15 is set aside for tests.
const FIRST: u32 = Ipv4Addr::new(198, 18, 0, 1).to_bits();
const LAST: u32 = Ipv4Addr::new(198, 19, 255, 254).to_bits();

#[derive(Default, Deserialize)]
#[serde(default)]
struct Service {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "type")]
    kind: Box<str>,
    #[serde(rename = "loadBalancerIP")]
    wanted_address: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    load_balancer: LoadBalancer,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LoadBalancer {
    ingress: Vec<Ingress>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ingress {
    ip: Text,
}

impl Service {
    fn needs_address(&self) -> bool {
        &*self.spec.kind == "LoadBalancer" && self.status.load_balancer.ingress.is_empty()
    }

    fn with_address(address: impl Into<Text>) -> Term {
        Term::Refers("address", Key::cluster(address))
    }
}

impl Object for Service {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn terms(&self) -> Vec<Term> {
        let ingress = self.status.load_balancer.ingress.iter();
        ingress
            .map(|it| Self::with_address(it.ip.clone()))
            .collect()
    }
}

pub(crate) fn start(connection: &Connection, recorder: Recorder, tasks: &mut Tasks) {
    let mut shared_informer = SharedInformer::<Service>::new(connection, SERVICES, View::All);
    let services = shared_informer.informer();

    let queue = Queue::default();
    let wake = queue.clone();
    shared_informer.on_touch(move |service| {
        if service.needs_address() {
            wake.add(service.metadata.key());
        }
    });

    tasks.spawn(shared_informer.run());
    // One at a time, so that no two get the same address.
    tasks.spawn(async move {
        queue
            .work("load balancer", 1, |key| assign(&services, &recorder, key))
            .await
    });
}

async fn assign(
    services: &Informer<Service>,
    recorder: &Recorder,
    key: Key,
) -> Result<Next, ApiError> {
    services.caught_up().await?;
    let Some(service) = services.get(&key).filter(|service| service.needs_address()) else {
        return Ok(Next::OnChange);
    };

    let mut all = (FIRST..=LAST).map(|bits| Ipv4Addr::from_bits(bits).to_string());
    let free = || all.find(|address| services.count(&Service::with_address(&**address)) == 0);
    let Some(address) = service.spec.wanted_address.clone().or_else(free) else {
        return Ok(Next::OnChange);
    };

    let patch = json!({
        "metadata": {"resourceVersion": service.metadata.resource_version},
        "status": {"loadBalancer": {"ingress": [{"ip": address}]}},
    });
    services.api().patch_status(&key, &patch).await?;

    let message =
        format!("skiff stands in for a load balancer at {address}, where nothing answers");
    recorder.record(
        &SERVICES,
        &service.metadata,
        Event::normal("StandInLoadBalancer", message),
    );
    Ok(Next::OnChange)
}
