//! Keeps the EndpointSlices of each Service that has a selector.

use std::sync::Arc;

use skiff_release::Release;
use skiff_runtime::{Informer, Key, Term, Text};

use super::hints;
use super::model::{Conditions, Endpoint, Family, SLICE_CONTROLLER, Service, Slice, Target};
use super::reconciler::{Groups, SliceMetadata, SliceReconciler};
use crate::manager::{DONE, Manager, Outcome, Reconcile, Watched, keys};
use crate::model::{Node, Pod, ZONE_LABEL};
use crate::{matching, pod_control};

const CAPACITY: usize = 100;

pub(crate) fn start(manager: &mut Manager) {
    let queue = super::queue_of_services(manager);
    manager.watch(&queue, |slice: &Slice| slice.service(SLICE_CONTROLLER));

    let reconciler = SliceReconciler {
        slices: manager.informer(),
        manager: SLICE_CONTROLLER,
        capacity: CAPACITY,
    };
    let controller = Controller {
        services: manager.informer(),
        pods: manager.informer(),
        release: manager.release,
        nodes: manager.informer(),
        reconciler,
    };

    let services = controller.services.clone();
    let pods = controller.pods.clone();
    let moved = |old: &Node, new: &Node| {
        old.metadata.labels.get(ZONE_LABEL) != new.metadata.labels.get(ZONE_LABEL)
    };
    manager.watch_if(&queue, moved, move |node| {
        let pods_on_node = pods.find(&Term::Node(node.metadata.name.clone()));
        pods_on_node
            .iter()
            .flat_map(|pod| matching::selecting(&services, &pod.metadata))
            .collect::<Vec<_>>()
    });

    let services = controller.services.clone();
    let shifts_load = |old: &Node, new: &Node| {
        old.metadata.labels != new.metadata.labels || old.is_ready() != new.is_ready()
    };
    manager.watch_if(&queue, shifts_load, move |_| {
        keys(services.find(&Service::BALANCING))
    });

    manager.run_workers("EndpointSlices of", 8, queue, controller);
}

struct Controller {
    release: Release,
    services: Informer<Service>,
    pods: Informer<Pod>,
    nodes: Informer<Node>,
    reconciler: SliceReconciler,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.pods.synced().await;
        self.nodes.synced().await;
        self.reconciler.slices.caught_up().await?;
        let Some(service) = self.services.get(&key).filter(|service| service.has_pods()) else {
            return DONE;
        };

        let pods = matching::selected(&self.pods, &*service);
        let zone_of = |name: &Text| {
            let node = self.nodes.get(&Key::cluster(name.clone()))?;
            Some(node.metadata.labels.get(ZONE_LABEL).map(Text::from))
        };
        let mut groups = groups(&service, &pods, zone_of);
        self.add_hints(&service, &mut groups);

        let wanted_meta = SliceMetadata {
            owner: service.metadata.as_controller(&Service::RESOURCE),
            may_grow: !service.metadata.is_deleting(),
            labels: super::labels(&service),
            annotations: None,
            trigger_time: super::trigger_time(&service, &pods),
        };
        self.reconciler.write(&key, wanted_meta, groups).await?;

        pod_control::throttle(pods.len()).await;
        DONE
    }
}

impl Controller {
    /// Only ready endpoints get hints, and each family is balanced by itself.
    fn add_hints(&self, service: &Service, groups: &mut Groups) {
        for family in &service.spec.ip_families {
            let members = groups
                .iter_mut()
                .filter(|((own, _), _)| own == family)
                .flat_map(|(_, endpoints)| endpoints);
            let ready = members
                .filter(|endpoint| endpoint.conditions.ready == Some(true))
                .collect();
            match service.balances_zones() {
                true => hints::balance(&hints::cpu_by_zone(&self.nodes.all()), ready),
                false => hints::prefer(&service.spec.traffic_distribution, self.release, ready),
            }
        }
    }
}

/// `zone_of` is `None` for a node that does not exist.
fn groups(
    service: &Service,
    pods: &[Arc<Pod>],
    zone_of: impl Fn(&Text) -> Option<Option<Text>>,
) -> Groups {
    let mut groups = Groups::new();
    let always = service.spec.publish_not_ready_addresses;
    for &family in &service.spec.ip_families {
        for pod in pods.iter().filter(|pod| !pod.has_ended()) {
            let addresses: Box<[_]> = pod
                .addresses
                .iter()
                .filter(|address| Family::of(address) == family)
                .cloned()
                .collect();

            let zone = pod.node.as_ref().and_then(&zone_of);
            if addresses.is_empty() || zone.is_none() && !always {
                continue;
            }

            let serving = pod.is_ready();
            let terminating = pod.metadata.is_deleting();
            groups
                .entry((family, super::ports(service, pod)))
                .or_default()
                .push(Endpoint {
                    addresses,
                    conditions: Conditions {
                        ready: Some(always || serving && !terminating),
                        serving: Some(serving),
                        terminating: Some(terminating),
                    },
                    hostname: service.hostname_of(pod),
                    node_name: pod.node.clone(),
                    zone: zone.flatten(),
                    target_ref: Target::pod(pod),
                    hints: None,
                });
        }

        // A family without endpoints gets an empty slice, so that watchers can tell "none" from
        // "not yet".
        if groups.keys().all(|(own, _)| *own != family) {
            groups.insert((family, Vec::new()), Vec::new());
        }
    }

    groups
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    #[test]
    fn pods_become_endpoints() {
        let deleted = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}});
        let none = || json!({});
        let always = json!({"publishNotReadyAddresses": true});
        for (spec, pod, expected) in [
            (none(), none(), "IPv4 [8080] 10.0.0.1 ready serving"),
            (
                json!({"ipFamilies": ["IPv6", "IPv4"]}),
                none(),
                "IPv4 [8080] 10.0.0.1 ready serving; IPv6 [8080] fd00::1 ready serving",
            ),
            (
                none(),
                deleted.clone(),
                "IPv4 [8080] 10.0.0.1 serving terminating",
            ),
            (
                always.clone(),
                deleted,
                "IPv4 [8080] 10.0.0.1 ready serving terminating",
            ),
            (none(), json!({"status": {"phase": "Failed"}}), "IPv4 []"),
            (none(), json!({"spec": {"nodeName": "gone"}}), "IPv4 []"),
            (
                always,
                json!({"spec": {"nodeName": "gone", "containers": []}}),
                "IPv4 [] 10.0.0.1 ready serving",
            ),
        ] {
            let service = fixture(
                json!({"spec": {"ipFamilies": ["IPv4"], "ports": [{"port": 80, "targetPort": "web"}]}}),
                json!({"spec": spec}),
            );
            let base = json!({
                "spec": {"nodeName": "n", "containers": [{"ports": [{"name": "web", "containerPort": 8080}]}]},
                "status": {"podIPs": [{"ip": "10.0.0.1"}, {"ip": "fd00::1"}], "conditions": [{"type": "Ready", "status": "True"}]},
            });
            let groups = groups(&service, &[fixture(base, pod.clone())], |node| {
                (**node == *"n").then_some(None)
            });

            let lines = groups.iter().map(|((family, ports), endpoints)| {
                let mut line = format!(
                    "{family:?} {:?}",
                    ports.iter().map(|it| it.port).collect::<Vec<_>>()
                );
                for Endpoint {
                    addresses,
                    conditions,
                    ..
                } in endpoints
                {
                    let annotations = [
                        (conditions.ready, " ready"),
                        (conditions.serving, " serving"),
                        (conditions.terminating, " terminating"),
                    ];
                    line.extend(
                        [" ", &addresses[0]].into_iter().chain(
                            annotations
                                .iter()
                                .filter(|it| it.0 == Some(true))
                                .map(|it| it.1),
                        ),
                    );
                }

                line
            });

            assert_eq!(
                lines.collect::<Vec<_>>().join("; "),
                expected,
                "{spec} {pod}"
            );
        }
    }
}
