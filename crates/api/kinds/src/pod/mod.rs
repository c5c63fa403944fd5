//! Pods, and the pod template that workloads embed.

mod annotations;
mod binding;
mod changes;
mod common;
mod container;
mod defaults;
mod device_status;
mod disabled;
mod environment;
mod ephemeral;
mod eviction;
mod image;
mod mount;
mod node_labels;
mod operating_system;
mod pod_level;
mod probe;
mod projection;
#[cfg(test)]
mod release_tests;
mod resize;
mod resources;
mod restart;
mod scheduling;
mod security;
mod spec;
mod status;
mod strategy;
mod table;
mod template;
#[cfg(test)]
mod tests;
mod update;
mod volume;
mod warnings;

use skiff_merge::Ownable;
use skiff_release::{Gate, Release};

use self::common::{CONTAINER_LISTS, containers, is_sidecar, is_windows};
pub(crate) use self::disabled::drop_disabled_fields;
pub(crate) use self::node_labels::{
    deprecated_node_label, node_label_warnings, node_term_warnings,
};
pub(crate) use self::resources::{
    container_resource_name, fractional_bytes_warning, is_extended, is_native, resource_name,
    round_requirements, round_resource_list, validate_overhead, validate_resource_quantity,
};
pub(crate) use self::scheduling::{validate_node_selector, validate_tolerations};
pub(crate) use self::spec::validate_template;
pub(crate) use self::warnings::template_warnings;
use crate::engine::strategy::Plain;
use crate::{Action, Backing, Family, Handler, Property, Resource, Rules, Source, Subresource};

pub(crate) const FAMILY: Family = Family {
    resources: |release| vec![pods(release), bindings(), template::resource()],
    defaults: &[defaults::DEFAULTS],
    gated: disabled::GATED,
};

const BIND: Action = Action::Amend("pods", binding::bind);

fn pods(release: Release) -> Resource {
    let connect = |name, options| Subresource::new(name, Handler::Connect).of_kind("v1", options);
    let rules = |strategy| {
        Handler::Update(Rules {
            strategy,
            ownable: Ownable::Except(&["status"]),
        })
    };
    let evict = Handler::Action(Action::Evict(eviction::plan), Box::new(Plain));

    let pods = Resource::new("v1", "Pod", "pods", strategy::Pod)
        .short_names(&["po"])
        .categories(&["all"])
        .generation(&["spec"])
        .properties(&[Property::ReturnsDeleted])
        .columns(table::columns(release))
        .indexed("spec.nodeName")
        .selectable(&[
            "spec.restartPolicy",
            "spec.schedulerName",
            "spec.serviceAccountName",
            "spec.hostNetwork",
            "status.phase",
            "status.podIP",
            "status.nominatedNodeName",
        ])
        .selectable_as("spec.host", Source::Path("spec.nodeName"))
        // Kubernetes accepts this one, and gives it no value.
        .selectable_as("status.podIPs", Source::Computed(|_| String::new()))
        .status(
            status::PodStatus,
            &[
                "spec",
                "metadata.deletionTimestamp",
                "metadata.ownerReferences",
            ],
        )
        .with(Subresource::new(
            "ephemeralcontainers",
            rules(Box::new(ephemeral::EphemeralContainers)),
        ))
        .with(
            Subresource::new("binding", Handler::Action(BIND, Box::new(Plain)))
                .of_kind("v1", "Binding"),
        )
        .with(Subresource::new("eviction", evict).of_kind("policy/v1", "Eviction"))
        .with(connect("attach", "PodAttachOptions"))
        .with(connect("exec", "PodExecOptions"))
        .with(connect("portforward", "PodPortForwardOptions"))
        .with(Subresource::new("log", Handler::Connect).verbs(&["get"]))
        .with(Subresource::proxy("PodProxyOptions"));

    if !release.on(Gate::InPlacePodVerticalScaling) {
        return pods;
    }
    pods.with(Subresource::new("resize", rules(Box::new(resize::Resize))))
}

fn bindings() -> Resource {
    Resource::new("v1", "Binding", "bindings", Plain).backed_by(Backing::Action(BIND))
}
