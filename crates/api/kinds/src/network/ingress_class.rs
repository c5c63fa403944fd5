//! IngressClass.

use skiff_meta::names;
use skiff_release::Release;

use super::changes;
use super::ingress::validate_reference;
use crate::engine::defaults::Defaulter;
use crate::engine::strategy::Validate;
use crate::{Column, Cursor, Property, Resource};

pub(super) const DEFAULTS: &[Defaulter] = &[Defaulter::Value(
    "networking.v1.IngressClassParametersReference",
    "scope",
    r#""Cluster""#,
)];

pub(super) fn resource(release: Release) -> Resource {
    let name = if release.has(changes::DEFAULT_INGRESS_CLASS_MARKED) {
        Column::name_marked_by(&["ingressclass.kubernetes.io/is-default-class"])
    } else {
        Column::name()
    };

    Resource::new(
        "networking.k8s.io/v1",
        "IngressClass",
        "ingressclasses",
        Validate(validate),
    )
    .cluster_scoped()
    .generation(&["spec"])
    .properties(&[Property::KeptParsed])
    .columns([
        name,
        Column::text(
            "Controller",
            "What serves its Ingresses.",
            "spec.controller",
            "",
        ),
        Column::new(
            "Parameters",
            "The object that configures the controller.",
            parameters,
        ),
        Column::age(),
    ])
}

fn parameters(class: Cursor) -> String {
    match ["kind", "apiGroup", "name"].map(|field| class.at("spec.parameters").get(field).str()) {
        ["", ..] => "<none>".into(),
        [kind, "", name] => format!("{kind}/{name}"),
        [kind, group, name] => format!("{kind}.{group}/{name}"),
    }
}

fn validate(new: Cursor, old: Option<Cursor>) {
    let controller = new.at("spec.controller");
    let parameters = new.at("spec.parameters");
    controller.at_most(250);
    controller.require_valid(names::domain_prefixed_path);
    if let Some(old) = old {
        controller.immutable(old.at("spec.controller"));
    }

    if parameters.is_set() {
        validate_reference(parameters);
        let scope = parameters.get("scope");
        let namespace = parameters.get("namespace");
        match (scope.str(), namespace.is_set()) {
            ("Namespace", true) => _ = namespace.check(names::dns_label),
            ("Namespace", false) => namespace.required("`parameters.scope` is set to 'Namespace'"),
            ("Cluster", true) => namespace.forbidden("`parameters.scope` is set to 'Cluster'"),
            _ => _ = scope.one_of(&["Cluster", "Namespace"]),
        }
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn the_controller_stays_and_parameters_fit_their_scope() {
        let class = json!({"spec": {"controller": "example.com/a", "parameters": {"kind": "A", "name": "b"}}});
        Sample::new("networking.k8s.io/v1 ingressclasses", class).check_updates(&[
            (
                json!({"spec": {"controller": "example.com/b"}}),
                &["spec.controller: Invalid"],
            ),
            (
                json!({"spec": {"parameters": {"namespace": "a"}}}),
                &["spec.parameters.namespace: Forbidden"],
            ),
            (
                json!({"spec": {"parameters": {"scope": "Namespace"}}}),
                &["spec.parameters.namespace: Required"],
            ),
        ]);
    }
}
