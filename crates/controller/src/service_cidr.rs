//! Marks ServiceCIDRs ready, and holds one back from deletion while addresses would be left without
//! a range.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;
use serde_json::json;
use skiff_runtime::{
    Condition, Informer, Key, Meta, Next, NoAnnotations, Queue, Resource, Time, View,
};

use crate::manager::{DONE, Manager, Outcome, Reconcile, keys, watched};
use crate::writes;

const FINALIZER: &str = "networking.k8s.io/service-cidr-finalizer";
/// In seconds. By then every apiserver has stopped allocating from the range.
const GRACE: i64 = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Range {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    cidrs: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

impl Range {
    fn contains(&self, address: IpAddr) -> bool {
        self.spec.cidrs.iter().any(|cidr| {
            cidr.parse::<IpNet>()
                .is_ok_and(|net| net.contains(&address))
        })
    }
}

watched!(
    Range,
    NoAnnotations,
    Resource::new("networking.k8s.io/v1", "ServiceCIDR", "servicecidrs")
);

#[derive(Deserialize)]
struct Address {
    metadata: Meta,
}

watched!(
    Address,
    NoAnnotations,
    Resource::new("networking.k8s.io/v1", "IPAddress", "ipaddresses"),
    view: View::Metadata,
);

pub(crate) fn start(manager: &mut Manager) {
    let queue = Queue::default();
    let ranges = manager.informer::<Range>();
    let lookup = ranges.clone();
    manager.watch(&queue, move |_: &Range| keys(lookup.all()));

    let lookup = ranges.clone();
    manager.watch(&queue, move |_: &Address| {
        keys(
            lookup
                .all()
                .into_iter()
                .filter(|range| range.metadata.is_deleting())
                .collect(),
        )
    });

    let controller = Controller {
        ranges,
        addresses: manager.informer(),
    };
    manager.run_workers("ServiceCIDR", 1, queue, controller);
}

struct Controller {
    ranges: Informer<Range>,
    addresses: Informer<Address>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.addresses.synced().await;
        self.ranges.caught_up().await?;
        let Some(range) = self.ranges.get(&key) else {
            return DONE;
        };

        let api = self.ranges.api();
        let now = Time::now();
        let ready = match range.metadata.deletion_timestamp {
            None if !writes::has_finalizer(&range.metadata, FINALIZER) => {
                return writes::add_finalizer(api, &range.metadata, FINALIZER)
                    .await
                    .and(DONE);
            }
            None => Condition::new("Ready", true, "", "Kubernetes Service CIDR is ready"),

            Some(_) if self.is_needed(&range) => Condition::new(
                "Ready",
                false,
                "Terminating",
                "IPAddresses still lie in this range; remove them, or add a ServiceCIDR that covers them",
            ),
            Some(deleted) => match now.until(deleted.plus(GRACE)) {
                Some(wait) => return Ok(Next::After(wait)),
                None => {
                    return writes::remove_finalizer(api, &range.metadata, FINALIZER)
                        .await
                        .and(DONE);
                }
            },
        };

        if Condition::find(&range.status.conditions, "Ready")
            .is_none_or(|old| old.status != ready.status)
        {
            api.merge_status(
                &key,
                &json!({"status": {"conditions": [ready.following(&[], now)]}}),
            )
            .await?;
        }

        DONE
    }
}

impl Controller {
    fn is_needed(&self, range: &Range) -> bool {
        let ranges = self.ranges.all();
        let addresses = self.addresses.all();
        let of_services = addresses.iter().filter(|it| {
            it.metadata.labels.get("ipaddress.kubernetes.io/managed-by")
                == Some("ipallocator.k8s.io")
        });
        let mut inside = of_services
            .filter_map(|it| it.metadata.name.parse().ok())
            .filter(|address| range.contains(*address));

        inside.any(|address| {
            !ranges
                .iter()
                .any(|other| !other.metadata.is_deleting() && other.contains(address))
        })
    }
}
