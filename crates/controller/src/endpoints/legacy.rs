//! Keeps the Endpoints object of each Service that has a selector.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use skiff_runtime::{Api, Informer, Key, Recent, Text, if_found};

use super::model::{Address, Endpoints, Family, Port, Service, Subset, Target};
use crate::manager::{DONE, Manager, Outcome, Reconcile};
use crate::model::Pod;
use crate::{matching, pod_control, writes};

const MANAGED_BY: &str = "endpoints.kubernetes.io/managed-by";
const MANAGER: &str = "endpoint-controller";
const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";
const CAPACITY: usize = 1000;

pub(crate) fn start(manager: &mut Manager) {
    let queue = super::queue_of_services(manager);
    manager.watch(&queue, |endpoints: &Endpoints| {
        Some(endpoints.metadata.key())
    });

    let removed = Mutex::new(Recent::new(8192));
    let controller = Arc::new(Controller {
        services: manager.informer(),
        pods: manager.informer(),
        endpoints: manager.informer(),
        removed,
    });

    let handler_queue = queue.clone();
    let observer = controller.clone();
    manager
        .shared_informer::<Service>()
        .on_change(move |old, new| {
            if let Some(left) = old
                .filter(|_| new.is_none())
                .and_then(|service| observer.endpoints.get(&service.metadata.key()))
            {
                observer
                    .removed
                    .lock()
                    .entry(left.metadata.uid.clone(), || ());
                handler_queue.add(left.metadata.key());
            }
        });

    manager.run_workers("Endpoints", 8, queue, controller);
}

struct Controller {
    services: Informer<Service>,
    pods: Informer<Pod>,
    endpoints: Informer<Endpoints>,
    /// The uids of Endpoints whose Service has been deleted. Written by hand, they may also come
    /// before their Service.
    removed: Mutex<Recent<Text, ()>>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.services.synced().await;
        self.pods.synced().await;
        self.endpoints.caught_up().await?;

        let api = self.endpoints.api();
        let old = self.endpoints.get(&key);
        match (self.services.get(&key), old) {
            (Some(service), old) if service.has_pods() => {
                self.write(api, &service, old.as_deref()).await
            }
            (None, Some(old))
                if old.metadata.labels.get(MANAGED_BY) == Some(MANAGER)
                    || self.removed.lock().contains(&old.metadata.uid) =>
            {
                if if_found(self.services.api().get_metadata(&key).await)?.is_none() {
                    writes::delete(api, &old.metadata).await?;
                }
                DONE
            }
            _ => DONE,
        }
    }
}

impl Controller {
    async fn write(&self, api: &Api, service: &Service, old: Option<&Endpoints>) -> Outcome {
        let pods = matching::selected(&self.pods, service);
        let (subsets, truncated) = subsets(service, &pods, CAPACITY);
        let mut labels = super::labels(service);
        let mut annotations = super::trigger_time(service, &pods);
        labels.insert(MANAGED_BY.into(), MANAGER.into());

        if truncated || old.is_some() {
            annotations[OVER_CAPACITY] = json!(truncated.then_some("truncated"));
        }

        let patch = writes::replacing(&old.map(|old| &old.metadata.labels), &labels);
        let wanted = json!({
            "metadata": {"name": service.metadata.name, "labels": patch, "annotations": annotations},
            "subsets": subsets,
        });
        match old {
            None => writes::ensure(api, &service.metadata.namespace, &wanted).await?,
            Some(Endpoints {
                metadata,
                subsets: had,
            }) => {
                let is_marked = metadata.annotations.contains_key(OVER_CAPACITY);
                if *had != subsets
                    || json!(metadata.labels) != json!(labels)
                    || is_marked != truncated
                {
                    writes::patch(api, metadata, wanted).await?;
                }
            }
        }

        pod_control::throttle(pods.len()).await;
        DONE
    }
}

/// Ports that have the same addresses share a subset. Also says whether some addresses were left
/// out, unready ones first.
fn subsets(service: &Service, pods: &[Arc<Pod>], capacity: usize) -> (Vec<Subset>, bool) {
    let members = addresses(service, pods);

    let mut by_port = BTreeMap::<Option<Port>, [Vec<Address>; 2]>::new();
    for (is_unready, address, pod) in members.iter().take(capacity) {
        let portless = (service.spec.ports.is_empty() && service.is_headless()).then_some(None);
        let ports = super::ports(service, pod)
            .into_iter()
            .map(Some)
            .chain(portless);
        for port in ports {
            by_port.entry(port).or_default()[usize::from(*is_unready)].push(address.clone());
        }
    }

    let mut by_addresses = BTreeMap::<_, Vec<_>>::new();
    for (port, addresses) in by_port {
        by_addresses.entry(addresses).or_default().extend(port);
    }

    let subset = |([addresses, not_ready_addresses], mut ports): ([Vec<Address>; 2], Vec<Port>)| {
        ports.sort_by_key(|port| {
            service
                .spec
                .ports
                .iter()
                .position(|wanted| wanted.port.name == port.name)
        });
        Subset {
            ports,
            addresses,
            not_ready_addresses,
        }
    };

    (
        by_addresses.into_iter().map(subset).collect(),
        members.len() > capacity,
    )
}

/// The address of each pod that belongs in the Endpoints, with whether it is unready. The ready
/// ones come first.
fn addresses<'a>(service: &Service, pods: &'a [Arc<Pod>]) -> Vec<(bool, Address, &'a Arc<Pod>)> {
    let always = service.spec.publish_not_ready_addresses;

    // Unlike EndpointSlices, Endpoints have only the first family of a dual-stack Service.
    let family = service
        .spec
        .ip_families
        .first()
        .copied()
        .unwrap_or_default();

    let mut members: Vec<_> = pods
        .iter()
        .filter(|pod| pod.is_active() || always && !pod.has_ended())
        .filter_map(|pod| {
            let ip = pod
                .addresses
                .iter()
                .find(|address| Family::of(address) == family)?
                .clone();

            let address = Address {
                ip,
                hostname: service.hostname_of(pod),
                node_name: pod.node.clone(),
                target_ref: Target::pod(pod),
            };
            Some((!always && !pod.is_ready(), address, pod))
        })
        .collect();

    members.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    members
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn ports_with_the_same_addresses_share_a_subset() {
        let pod = |ip, ready, named: &[&str]| {
            let ports: Vec<_> = named
                .iter()
                .map(|name| json!({"name": name, "containerPort": 9}))
                .collect();
            fixture(
                json!({"spec": {"containers": [{"ports": ports}]}}),
                json!({"status": {"podIPs": [{"ip": ip}], "conditions": [{"type": "Ready", "status": ready}]}}),
            )
        };

        let pods = [
            pod("a", "False", &[]),
            pod("b", "True", &["web"]),
            pod("c", "True", &[]),
        ];
        for (spec, capacity, expected) in [
            (
                json!({"ports": [{"targetPort": 1}, {"targetPort": 2}, {"targetPort": "web"}]}),
                3,
                "9:b/ 12:bc/a",
            ),
            (
                json!({"ports": [{"targetPort": 1}], "publishNotReadyAddresses": true}),
                3,
                "1:abc/",
            ),
            (json!({"ports": [{"targetPort": 1}]}), 2, "1:bc/"),
            (json!({"clusterIP": "None"}), 3, ":bc/a"),
        ] {
            let (subsets, truncated) =
                subsets(&fixture(json!({}), json!({"spec": spec})), &pods, capacity);
            let ips = |addresses: &[Address]| {
                addresses
                    .iter()
                    .map(|address| &*address.ip)
                    .collect::<String>()
            };
            let word = |it: &Subset| {
                format!(
                    "{}:{}/{}",
                    String::from_iter(it.ports.iter().map(|it| it.port.to_string())),
                    ips(&it.addresses),
                    ips(&it.not_ready_addresses)
                )
            };

            assert_eq!(
                (
                    subsets
                        .iter()
                        .map(word)
                        .collect::<Vec<_>>()
                        .join(" ")
                        .as_str(),
                    truncated
                ),
                (expected, capacity < 3)
            );
        }
    }
}
