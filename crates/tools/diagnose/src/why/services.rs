//! The rules for Services: why there is no endpoint.

use serde::Deserialize;
use serde_json::Value;
use skiff_meta::well_known::SERVICE_NAME_LABEL;
use skiff_runtime::resources::ENDPOINT_SLICES;
use skiff_runtime::{Labels, Meta};

use super::analyzer::Analyzer;
use super::cache::ReadError;
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Object, Pod, items};
use super::workloads::selector;
use crate::kinds::{DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS};
use crate::wording::{count, some};

impl<'f> Analyzer<'f> {
    pub(super) fn service(&mut self, service: &'f Object) {
        let spec = &service["spec"];
        let meta = &service.metadata;
        if spec["type"] == "ExternalName" {
            return;
        }

        if spec["type"] == "LoadBalancer"
            && items(&service["status"]["loadBalancer"]["ingress"]).is_empty()
        {
            self.note("has no address from a load balancer");
        }

        let has_endpoint = self.has_ready_endpoint(meta);
        let wanted = Labels::deserialize(&spec["selector"]).unwrap_or_default();
        if wanted.iter().next().is_none() {
            // An apiserver on loopback, or behind a tunnel, publishes no address of its own.
            if has_endpoint == Ok(false)
                && (&*meta.namespace, &*meta.name) != ("default", "kubernetes")
            {
                self.report(no_selector(&meta.name));
            }
            return;
        }

        let Ok(pods) = self.cache.pods(&meta.namespace, &selector(service)) else {
            if has_endpoint == Ok(false) {
                let detail = "it has no ready endpoint; the pods would say why";
                let fix = "ask for a role that allows list on pods";
                self.report(
                    Phase::Controller
                        .cause("NoEndpoints", detail, fix)
                        .with_recovery(Recovery::Maybe),
                );
            }
            return;
        };

        let chosen: Vec<_> = pods
            .all
            .iter()
            .filter(|pod| pod.is_active() && pod.metadata.labels.contains_all(&wanted))
            .collect();
        if chosen.is_empty() {
            return self.unmatched_service(service, &wanted);
        }

        if let Some(cause) = missing_target_port(spec, &chosen) {
            self.report(cause);
        } else if !chosen.iter().any(|pod| pod.is_ready())
            && spec["publishNotReadyAddresses"] != true
        {
            let found =
                self.count_findings(|analyzer| chosen.iter().for_each(|pod| analyzer.pod(pod)));
            self.unserved(
                found.faults,
                format!("none of its {} is ready", count(chosen.len(), "pod")),
            );
        } else if has_endpoint == Ok(false) {
            let ready = chosen
                .iter()
                .flat_map(|pod| &pod.status.conditions)
                .filter_map(|it| it.last_transition_time)
                .max();
            self.idle_controller(
                ready.max(service.changed()),
                "listed its ready pods as endpoints",
            );
        }
    }

    fn has_ready_endpoint(&self, service: &Meta) -> Result<bool, ReadError> {
        let selector = format!("{SERVICE_NAME_LABEL}={}", service.name);
        let slices = self
            .cache
            .list_labelled(&ENDPOINT_SLICES, &service.namespace, &selector)?;

        let is_own =
            |slice: &&Object| slice.metadata.labels.get(SERVICE_NAME_LABEL) == Some(&*service.name);
        let mut endpoints = slices
            .iter()
            .filter(is_own)
            .flat_map(|slice| items(&slice["endpoints"]));
        Ok(endpoints.any(|endpoint| endpoint["conditions"]["ready"] != false))
    }

    fn unserved(&mut self, faults: usize, detail: String) {
        self.report(match faults {
            0 => Phase::Controller.underway("NoEndpoints", detail),
            _ => Phase::Controller
                .cause("NoEndpoints", detail, "mend its pods")
                .with_recovery(Recovery::Maybe)
                .symptom(true),
        });
    }

    /// No pod has the labels: either the workload that would make them has not, or the selector is
    /// wrong.
    fn unmatched_service(&mut self, service: &Object, wanted: &Labels) {
        let cache = self.cache;
        let namespace = &service.metadata.namespace;
        let lists = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS]
            .map(|resource| cache.list(&resource, namespace));
        let template = |it: &'f Object| {
            (
                it,
                Labels::deserialize(&it["spec"]["template"]["metadata"]["labels"])
                    .unwrap_or_default(),
            )
        };

        let workloads: Vec<_> = lists
            .into_iter()
            .flatten()
            .flatten()
            .map(template)
            .collect();

        if let Some((workload, _)) = workloads
            .iter()
            .find(|(_, labels)| labels.contains_all(wanted))
        {
            let found = self.count_findings(|analyzer| analyzer.examine(workload));
            if workload["spec"]["replicas"] != 0 {
                self.unserved(found.faults, format!("{} has no pods", workload.label()));
            } else if self.is_named() {
                let fix = format!("kubectl scale {} --replicas=1", workload.address());
                self.report(Phase::Controller.cause(
                    "NoEndpoints",
                    format!("{} is scaled to 0", workload.label()),
                    fix,
                ));
            } else {
                self.note(format!(
                    "has no endpoints, because {} is scaled to 0",
                    workload.label()
                ));
            }

            return;
        }

        let pods = cache
            .pods(namespace, "")
            .map_or(&[][..], |pods| &pods.all)
            .iter()
            .filter(|pod| pod.is_active());
        let candidates = pods
            .map(|pod| (pod.label(), &pod.metadata.labels))
            .chain(workloads.iter().map(|(it, labels)| (it.label(), labels)));

        let nearest = candidates
            .max_by_key(|(_, labels)| likeness(wanted, labels))
            .filter(|(_, labels)| likeness(wanted, labels) > 0);
        let miss = nearest.map(|(name, labels)| {
            let differing = wanted
                .iter()
                .filter(|(key, value)| labels.get(key) != Some(value));
            let words = differing.map(|(key, _)| {
                labels
                    .get(key)
                    .map_or(format!("no {key}"), |value| format!("{key}={value}"))
            });
            format!("; nearest miss: {name} has {}", some(words, 3))
        });

        let detail = format!(
            "no pod has the labels {}{}",
            selector(service),
            miss.unwrap_or_default()
        );
        let fix = format!(
            "correct the selector, or start its pods: kubectl edit {}",
            service.address()
        );

        self.report(
            Phase::Controller
                .cause("NoMatchingPods", detail, fix)
                .with_recovery(Recovery::Unlikely),
        );
    }
}

fn missing_target_port(spec: &Value, pods: &[&Pod]) -> Option<Cause> {
    let is_offered = |port: &str| {
        pods.iter()
            .any(|pod| port_names(pod).any(|name| name == port))
    };
    let mut named = items(&spec["ports"])
        .iter()
        .filter_map(|port| port["targetPort"].as_str());
    let port = named.find(|port| !is_offered(port))?;

    let offered = Some(some(port_names(pods[0]), 5))
        .filter(|it| !it.is_empty())
        .unwrap_or("none".into());
    let detail = format!("its targetPort {port} is no port of its pods, which name {offered}");
    let fix = "correct targetPort, or name the container's port";
    Some(Phase::Controller.cause("TargetPortMissing", detail, fix))
}

fn port_names(pod: &Pod) -> impl Iterator<Item = &str> {
    let ports = pod.container_specs().flat_map(|it| items(&it["ports"]));
    ports.filter_map(|port| port["name"].as_str())
}

fn no_selector(service: &str) -> Cause {
    let fix = format!(
        "add a selector, or an EndpointSlice with the label {SERVICE_NAME_LABEL}={service}"
    );
    let cause = Phase::Controller.cause(
        "NoEndpoints",
        "it has neither a selector nor a ready endpoint",
        fix,
    );
    cause.with_recovery(Recovery::Unlikely)
}

/// How near `labels` come to `wanted`. A right value counts most, then the length of a common
/// prefix.
fn likeness(wanted: &Labels, labels: &Labels) -> usize {
    let score = |(key, value): (&str, &str)| match labels.get(key) {
        None => 0,
        Some(own) if own == value => 100,
        Some(own) => {
            1 + own
                .bytes()
                .zip(value.bytes())
                .take_while(|(a, b)| a == b)
                .count()
        }
    };
    wanted.iter().map(score).sum()
}
