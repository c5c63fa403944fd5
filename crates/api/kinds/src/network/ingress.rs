//! Ingress.

use skiff_meta::names::{self, Flaws, Rule};
use skiff_release::{Gate, Release};

use super::service::{balancer_addresses, validate_balancer_addresses};
use super::{changes, formats};
use crate::engine::column::{join, or};
use crate::engine::strategy::ValidateIn;
use crate::{Column, Context, Cursor, Resource, Strategy};

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

pub(super) fn resource() -> Resource {
    Resource::new("networking.k8s.io/v1", "Ingress", "ingresses", Ingress)
        .short_names(&["ing"])
        .stored_under("ingress")
        .generation(&["spec"])
        .status(ValidateIn(validate_balancer_addresses), &["spec"])
        .columns([
            Column::name(),
            Column::text(
                "Class",
                "Its IngressClass.",
                "spec.ingressClassName",
                "<none>",
            ),
            Column::new("Hosts", "The hosts of its rules.", hosts),
            Column::new("Address", "Where it is served.", |ingress| {
                join(balancer_addresses(ingress), ",")
            }),
            Column::new("Ports", "The ports that it is served on.", |ingress| {
                if ingress.at("spec.tls").is_set() {
                    "80, 443"
                } else {
                    "80"
                }
            }),
            Column::age(),
        ])
}

/// Three hosts at most. Rules without a host count among those left out.
fn hosts(ingress: Cursor) -> String {
    let rules = ingress.at("spec.rules");
    let named = rules
        .items()
        .enumerate()
        .filter(|(_, rule)| rule.get("host").is_set());
    let shown = or(
        join(
            named
                .clone()
                .take(3)
                .map(|(_, rule)| rule.get("host").str()),
            ",",
        ),
        "*",
    );
    match named.map(|(index, _)| index).nth(2) {
        Some(third) if third + 1 < rules.len() => format!("{shown} + {} more...", rules.len() - 3),
        _ => shown,
    }
}

struct Ingress;

impl Strategy for Ingress {
    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let spec = new.get("spec");
        let name_rule = service_name_rule(old, context.release);

        if spec.get("defaultBackend").is_set() {
            validate_backend(spec.get("defaultBackend"), name_rule);
        } else if !spec.get("rules").is_set() {
            spec.invalid("either `defaultBackend` or `rules` must be specified");
        }

        for rule in spec.get("rules").items() {
            rule.get("host").check_if_given(|host| {
                if host.contains('*') {
                    host_pattern(host)
                } else {
                    formats::host_name(host)
                }
            });
            if rule.get("http").is_set() && rule.at("http.paths").require() {
                rule.at("http.paths")
                    .items()
                    .for_each(|route| validate_path(route, name_rule));
            }
        }

        for tls in spec.get("tls").items() {
            tls.get("hosts")
                .items()
                .for_each(|host| _ = host.check(host_pattern));
            tls.get("secretName").check_if_given(names::dns_subdomain);
        }

        let class = spec.get("ingressClassName");
        let annotated = new.at("metadata.annotations").key(CLASS_ANNOTATION);
        if class.is_set() {
            class.check(names::dns_subdomain);
            if old.is_none() && annotated.is_set() && !annotated.same(class) {
                annotated
                    .rooted("annotations")
                    .child(CLASS_ANNOTATION)
                    .invalid("must match `ingressClassName` when both are specified");
            }
        }
    }

    fn warnings(&self, new: Cursor, old: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        if old.is_none()
            && new
                .at("metadata.annotations")
                .key(CLASS_ANNOTATION)
                .is_set()
            && !new.at("spec.ingressClassName").is_set()
        {
            warnings.push(format!(
                "annotation {CLASS_ANNOTATION:?} is deprecated, please use 'spec.ingressClassName' instead"
            ));
        }
    }
}

/// Names that start with a digit need a gate, unless the stored Ingress has one.
fn service_name_rule(old: Option<Cursor>, release: Release) -> Rule {
    let has_relaxed_name = |old: Cursor| {
        let default = old.at("spec.defaultBackend");
        let rules = old.at("spec.rules").items();
        rules
            .flat_map(|rule| rule.at("http.paths").items())
            .map(|route| route.get("backend"))
            .chain(
                release
                    .has(changes::STORED_DEFAULT_BACKEND_MAY_STAY)
                    .then_some(default),
            )
            .any(|backend| {
                backend
                    .at("service.name")
                    .str()
                    .starts_with(|c: char| c.is_ascii_digit())
            })
    };

    if release.on(Gate::RelaxedServiceNameValidation) || old.is_some_and(has_relaxed_name) {
        names::dns_label
    } else {
        names::dns_1035_label
    }
}

/// A DNS name whose first label may be `*`.
fn host_pattern(host: &str) -> Flaws {
    host.strip_prefix("*.").map_or_else(
        || names::dns_subdomain(host),
        |rest| names::dns_subdomain(&format!("a.{rest}")),
    )
}

fn validate_path(route: Cursor, name_rule: Rule) {
    let path = route.get("path");
    let ty = route.get("pathType");
    if !ty.is_set() {
        return ty.required("pathType must be specified");
    }

    let is_literal = matches!(ty.str(), "Exact" | "Prefix");
    if ty.one_of(&["Exact", "ImplementationSpecific", "Prefix"])
        && (is_literal || path.is_set())
        && !path.str().starts_with('/')
    {
        path.invalid_as(path.str(), "must be an absolute path");
    }

    if is_literal {
        let inside = ["//", "/./", "/../", "%2f", "%2F"]
            .into_iter()
            .filter(|part| path.str().contains(part));
        inside.for_each(|part| path.invalid(format_args!("must not contain '{part}'")));
        let at_end = ["/..", "/."]
            .into_iter()
            .filter(|part| path.str().ends_with(part));
        at_end.for_each(|part| path.invalid(format_args!("cannot end with '{part}'")));
    }
    validate_backend(route.get("backend"), name_rule);
}

fn validate_backend(backend: Cursor, name_rule: Rule) {
    let service = backend.get("service");
    let resource = backend.get("resource");
    match (service.is_set(), resource.is_set()) {
        (true, true) => {
            return backend.invalid_as("", "cannot set both resource and service backends");
        }
        (false, false) => return backend.invalid_as("", "resource or service backend is required"),
        _ => {}
    }
    if resource.is_set() {
        return validate_reference(resource);
    }

    service.get("name").require_valid(name_rule);
    let name = service.at("port.name");
    let number = service.at("port.number");
    match (name.is_set(), number.is_set()) {
        (true, true) => backend.invalid("cannot set both port name & port number"),
        (true, false) => _ = name.check(formats::port_name),
        (false, true) => _ = number.between(1, 65535),
        (false, false) => backend.required("port name or number is required"),
    }
}

/// The `apiGroup`, `kind` and `name` of another object.
pub(super) fn validate_reference(reference: Cursor) {
    if reference.get("apiGroup").is_set() {
        reference.get("apiGroup").check(names::dns_subdomain);
    }
    reference.get("kind").require_valid(names::path_segment);
    reference.get("name").require_valid(names::path_segment);
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn hosts_paths_and_backends_are_checked() {
        let backend = json!({"service": {"name": "a", "port": {"number": 80}}});
        let route = |path, ty| json!({"spec": {"rules": [{"http": {"paths": [{"path": path, "pathType": ty, "backend": backend}]}}]}});
        Sample::new("networking.k8s.io/v1 ingresses", json!({"spec": {"defaultBackend": backend}})).check_creates(&[
            (route("/a//b", "ImplementationSpecific"), &[]),
            (route("/a//b", "Prefix"), &["spec.rules[0].http.paths[0].path: Invalid"]),
            (
                json!({"spec": {"rules": [{"host": "*.a"}, {"host": "a.*"}, {"host": "192.0.2.1"}]}}),
                &["spec.rules[1].host: Invalid", "spec.rules[2].host: Invalid"],
            ),
            (json!({"spec": {"defaultBackend": {"service": {"port": null}}}}), &["spec.defaultBackend: Required"]),
            (json!({"spec": null}), &["spec: Invalid"]),
        ]);
    }
}
