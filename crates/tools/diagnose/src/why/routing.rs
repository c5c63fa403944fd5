//! The rules for Ingresses, and for a Service that another object sends traffic to.

use serde_json::{Value, json};

use super::advice::{meant, set_field};
use super::analyzer::Analyzer;
use super::diagnosis::Phase;
use super::links::Reference;
use super::model::{Object, items, text};
use crate::wording::some;

/// A controller may first have to set up a cloud's load balancer.
pub(super) const CONTROLLER_SECONDS: i64 = 180;

impl<'f> Analyzer<'f> {
    pub(super) fn ingress(&mut self, ingress: &'f Object) {
        let has_address = !items(&ingress["status"]["loadBalancer"]["ingress"]).is_empty();
        let found = self.count_findings(|analyzer| {
            for path in [
                "spec.defaultBackend.service",
                "spec.rules[].http.paths[].backend.service",
            ] {
                for service in Reference::within(ingress, path, "Service") {
                    let field = if service.value["port"]["name"].is_string() {
                        "name"
                    } else {
                        "number"
                    };
                    analyzer.backend(ingress, &service, &format!("port/{field}"));
                }
            }
        });
        if has_address || found.faults > 0 {
            return;
        }

        // Some controllers serve a class for which there is no object, so it is only looked for now.
        // A simulated cluster is seldom given one at all.
        let class = "IngressClass.networking.k8s.io";
        let classes = Reference::within(ingress, "spec.ingressClassName", class);
        let is_simulated = self.cache.simulation().is_some();
        if is_simulated || classes.iter().all(|class| self.require(ingress, class)) {
            self.unconfirmed(ingress, "no controller has given it an address");
        }
    }

    /// Nothing is wrong with the object, but nothing shows that it is served. Only one who waits for
    /// this very object waits for its controller.
    pub(super) fn unconfirmed(&mut self, object: &Object, why: &str) {
        let is_awaited = self.is_named() && self.target.awaits_end && !self.target.is_applied;
        if is_awaited && self.age(object.changed()) < CONTROLLER_SECONDS {
            self.report(Phase::Controller.underway("AwaitingController", why));
        } else {
            self.cannot_judge(format!("{why}, so it may not be served"));
        }
    }

    /// Checks a Service and the port at `port_field` in the reference, and then the Service's pods.
    pub(super) fn backend(&mut self, user: &Object, reference: &Reference, port_field: &str) {
        if !self.require(user, reference) || (reference.group, reference.kind) != ("", "Service") {
            return;
        }
        let Ok(service) = self.fetch(reference) else {
            return;
        };

        let port = reference.value.pointer(&format!("/{port_field}"));
        if let Some(port) = port.filter(|port| !offers(service, port)) {
            let holder = reference.pointer.trim_end_matches("name");
            let fix = match meant_port(service, port) {
                Some(right) => {
                    let words = format!("correct the port to {right}");
                    set_field(user, &words, &format!("{holder}{port_field}"), right)
                }
                None => "name one of the Service's ports".into(),
            };

            let detail = format!(
                "its {} names {}",
                reference.field(),
                lacking_port(service, port)
            );
            self.report(Phase::Controller.cause("ServicePortMissing", detail, fix));
        }
        self.examine(service);
    }
}

/// `port` is a number or a name.
pub(super) fn offers(service: &Object, port: &Value) -> bool {
    let mut ports = items(&service["spec"]["ports"]).iter();
    service["spec"]["type"] == "ExternalName"
        || ports.any(|it| it["port"] == *port || it["name"] == *port)
}

pub(super) fn lacking_port(service: &Object, port: &Value) -> String {
    let ports = items(&service["spec"]["ports"])
        .iter()
        .map(|it| match it["name"].as_str() {
            Some(name) => format!("{} ({name})", it["port"]),
            None => it["port"].to_string(),
        });
    format!(
        "port {port} of {}, which has only {}",
        service.label(),
        some(ports, 5)
    )
}

/// The port whose target was named in its place, one with a like name, or the only one.
fn meant_port(service: &Object, written: &Value) -> Option<Value> {
    let ports = items(&service["spec"]["ports"]);
    let field = if written.is_string() { "name" } else { "port" };

    let by_target = ports.iter().find(|it| it["targetPort"] == *written);
    let by_name = meant(
        text(written),
        ports.iter().filter_map(|it| it["name"].as_str()),
    );
    let only = ports.first().filter(|_| ports.len() == 1);
    let by_name = by_name.map(|name| json!(name));
    by_name.or_else(|| by_target.or(only)?.get(field).cloned())
}
