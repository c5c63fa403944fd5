//! The rules for Services: why there is no endpoint.

use serde_json::{Value, json};
use skiff_meta::well_known::SERVICE_NAME_LABEL;
use skiff_runtime::resources::ENDPOINT_SLICES;
use skiff_runtime::{Labels, Meta};

use super::advice::{meant, set_field};
use super::analyzer::Analyzer;
use super::cache::Read;
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Object, Pod, items};
use super::paths::walk;
use super::routing::CONTROLLER_SECONDS;
use super::workloads::selector;
use crate::kinds::{DAEMON_SETS, DEPLOYMENTS, STATEFUL_SETS};
use crate::wording::{count, some};

impl<'f> Analyzer<'f> {
    pub(super) fn service(&mut self, service: &'f Object) {
        let spec = &service["spec"];
        let meta = &service.metadata;
        if spec["type"] == "ExternalName" {
            return self.cannot_judge("it is another name for a host outside the cluster");
        }

        if spec["type"] == "LoadBalancer" {
            self.load_balancer(service);
        }

        let has_endpoint = self.ready_endpoints(meta).map(|ready| !ready.is_empty());
        let wanted = skiff_runtime::from_serde::<Labels>(&spec["selector"]).unwrap_or_default();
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

        let mut chosen = pods.matching(&wanted.to_selector());
        chosen.retain(|pod| pod.is_active());
        if chosen.is_empty() {
            return self.unmatched_service(service, &wanted);
        }

        if let Some(cause) = missing_target_port(service, &chosen) {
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
        } else if let Some(doubt) = undeclared_port(spec, chosen[0]) {
            self.cannot_judge(doubt);
        }
    }

    fn load_balancer(&mut self, service: &Object) {
        let simulation = self.cache.simulation();
        if !items(&service["status"]["loadBalancer"]["ingress"]).is_empty() {
            if simulation.is_some_and(|it| it.stands_in_for("loadBalancers")) {
                self.note("has a stand-in: its load balancer's address leads nowhere");
            }
            return;
        }

        let detail = "it has no address from a load balancer";
        let cause = |fix: &str| Phase::Controller.cause("NoLoadBalancer", detail, fix);
        if simulation.is_some_and(|it| !it.stands_in_for("loadBalancers")) {
            self.suggest_profile("loadBalancers", "a load balancer");
            return match self.is_named() && !self.target.is_applied {
                true => self.report(cause(
                    "start skiff with --profile charts, or use another type",
                )),
                false => self.cannot_judge("it has no address, since no load balancer runs here"),
            };
        }

        let recovery = if self.age(service.changed()) < CONTROLLER_SECONDS {
            Recovery::Underway
        } else {
            Recovery::Maybe
        };
        let warning = self.cache.warnings(&service.metadata).first();
        let mut cause =
            cause("check the cluster's load-balancer controller").with_recovery(recovery);
        cause
            .detail
            .extend(warning.map(|it| format!(": {}", it.message)));
        self.report(cause);
    }

    pub(super) fn ready_endpoints(&self, service: &Meta) -> Read<Vec<&'f Value>> {
        let selector = format!("{SERVICE_NAME_LABEL}={}", service.name);
        let slices = self
            .cache
            .list_labelled(&ENDPOINT_SLICES, &service.namespace, &selector)?;

        let is_own =
            |slice: &&Object| slice.metadata.labels.get(SERVICE_NAME_LABEL) == Some(&*service.name);
        let endpoints = slices
            .iter()
            .filter(is_own)
            .flat_map(|slice| items(&slice["endpoints"]));
        Ok(endpoints
            .filter(|it| it["conditions"]["ready"] != false)
            .collect())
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
                skiff_runtime::from_serde::<Labels>(&it["spec"]["template"]["metadata"]["labels"])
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
            } else if !self.is_survey() {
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
        let corrected = nearest
            .as_ref()
            .and_then(|(_, labels)| corrected(wanted, labels));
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
        let fix = match corrected {
            Some(right) => set_field(service, "correct the selector", "/spec/selector", right),
            None => format!(
                "correct the selector, or start its pods: kubectl edit {}",
                service.address()
            ),
        };

        self.report(
            Phase::Controller
                .cause("NoMatchingPods", detail, fix)
                .with_recovery(Recovery::Unlikely),
        );
    }
}

/// The selector that picks these labels, if the given one misses them only by slips of the pen.
fn corrected(wanted: &Labels, labels: &Labels) -> Option<Value> {
    let mut right = json!({});
    for (key, value) in wanted.iter() {
        let keys = labels.iter().map(|(key, _)| key);
        let key = labels.get(key).map(|_| key).or_else(|| meant(key, keys))?;
        let own = labels.get(key)?;
        right[key] = json!((own == value).then_some(own).or(meant(value, [own]))?);
    }
    Some(right)
}

fn missing_target_port(service: &Object, pods: &[&Pod]) -> Option<Cause> {
    let is_offered = |port: &str| {
        pods.iter()
            .any(|pod| port_names(pod).any(|name| name == port))
    };
    let named = walk(&service.value, "spec.ports[].targetPort");
    let mut named = named
        .iter()
        .filter_map(|(pointer, port)| Some((pointer, port.as_str()?)));
    let (pointer, port) = named.find(|(_, port)| !is_offered(port))?;

    let offered: Vec<_> = port_names(pods[0]).collect();
    let only = offered.first().filter(|_| offered.len() == 1).copied();
    let fix = match meant(port, offered.iter().copied()).or(only) {
        Some(right) => set_field(
            service,
            &format!("correct targetPort to {right}"),
            pointer,
            json!(right),
        ),
        None => "correct targetPort, or name the container's port".into(),
    };

    let offered = if offered.is_empty() {
        "none".into()
    } else {
        some(offered, 5)
    };
    let detail = format!("its targetPort {port} is no port of its pods, which name {offered}");
    Some(Phase::Controller.cause("TargetPortMissing", detail, fix))
}

/// A program may listen on a port that it does not declare, but seldom while it declares others.
fn undeclared_port(spec: &Value, pod: &Pod) -> Option<String> {
    let declared = pod.container_specs().flat_map(|it| items(&it["ports"]));
    let declared: Vec<_> = declared.map(|port| &port["containerPort"]).collect();

    let mut targets = items(&spec["ports"]).iter().map(|port| &port["targetPort"]);
    let target =
        targets.find(|it| it.is_number() && !declared.is_empty() && !declared.contains(it))?;
    Some(format!(
        "its targetPort is {target}, and its pods declare only {}",
        some(declared, 5)
    ))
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
