//! Validates a pod's containers of all three sorts.

use std::collections::HashSet;

use skiff_meta::Problem;
use skiff_release::Gate;

use super::common::{PodContext, forbid};
use super::{changes, environment, is_sidecar, mount, probe, resources, restart, security};
use crate::Cursor;
use crate::network::formats;

/// What only a container that runs for the life of the pod may have.
const LONG_RUNNING_FIELDS: [&str; 4] = [
    "lifecycle",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
];

pub(super) fn validate_all(pod: &PodContext) {
    let containers = pod.spec.get("containers");
    let init = pod.spec.get("initContainers");
    let mut names = HashSet::new();
    let mut host_ports = HashSet::new();

    containers.require();
    for container in containers.items() {
        validate(container, pod);
        container.get("name").unique(&mut names);
        probe::validate_all(container, pod.spec);
        restart::validate_container(container, pod.allowances);
        validate_host_ports(container, &mut host_ports);
    }

    for container in init.items() {
        validate(container, pod);
        restart::validate_init_container(container, pod.allowances);
        validate_init_resize_policies(container, pod);
        if !container.get("name").is_zero() || names.contains("") {
            container.get("name").unique(&mut names);
        }

        // Init containers run one at a time. Kubernetes reports a clash inside any of them at the first.
        validate_host_ports(container.placed(init.index(0)), &mut HashSet::new());
        if is_sidecar(container) {
            probe::validate_all(container, pod.spec);
        } else {
            forbid(
                container,
                &LONG_RUNNING_FIELDS,
                "may not be set for init containers without restartPolicy=Always",
            );
        }
    }

    if pod.spec.get("ephemeralContainers").is_set() {
        validate_ephemeral(pod, &names);
    }
}

fn validate_ephemeral<'a>(pod: &PodContext<'a>, targets: &HashSet<&'a str>) {
    const WHY: &str = "cannot be set for an Ephemeral Container";
    let mut names = targets.clone();
    for container in pod.spec.get("ephemeralContainers").items() {
        validate(container, pod);
        validate_image_is_trimmed(container);
        container.get("name").unique(&mut names);

        let target = container.get("targetContainerName");
        if target.is_set() && !targets.contains(target.str()) {
            target.not_found();
        }

        forbid(container, &LONG_RUNNING_FIELDS, WHY);
        forbid(
            container,
            &[
                "ports",
                "resizePolicy",
                "restartPolicy",
                "restartPolicyRules",
            ],
            WHY,
        );
        if container.get("resources").len() > 0 {
            container.get("resources").forbidden(WHY);
        }
        container
            .get("volumeMounts")
            .items()
            .for_each(|mount| forbid(mount, &["subPath", "subPathExpr"], WHY));
    }
}

/// Templates may hold a blank image, for something else to fill in; pods may not.
pub(super) fn validate_image_is_trimmed(container: Cursor) {
    let image = container.get("image");
    if image.str().trim() != image.str() {
        image.invalid("must not have leading or trailing whitespace");
    }
}

fn validate(container: Cursor, pod: &PodContext) {
    container
        .get("name")
        .require_valid(skiff_meta::names::dns_label);
    container.get("image").require();
    container
        .get("imagePullPolicy")
        .require_one_of(&["Always", "IfNotPresent", "Never"]);
    container
        .get("terminationMessagePolicy")
        .require_one_of(&["File", "FallbackToLogsOnError"]);

    validate_ports(container.get("ports"));
    validate_resize_policies(container.get("resizePolicy"), pod.spec);

    environment::validate(container, pod);
    mount::validate(container, &pod.volumes);
    resources::validate_container(container.get("resources"), &pod.claims);
    security::validate_container(container.get("securityContext"), pod);
}

fn validate_ports(ports: Cursor) {
    let mut names = HashSet::new();
    for port in ports.items() {
        let name = port.get("name");
        let number = port.get("containerPort");
        let host_port = port.get("hostPort");

        if name.is_set() && name.check(formats::port_name) {
            name.unique(&mut names);
        }
        if number.require() {
            number.between(1, 65535);
        }
        if host_port.is_set() {
            host_port.between(1, 65535);
        }
        port.get("protocol").require_one_of(formats::PROTOCOLS);
    }
}

fn validate_host_ports<'a>(container: Cursor<'a>, taken: &mut HashSet<(&'a str, &'a str, i64)>) {
    for port in container.get("ports").items() {
        let number = port.get("hostPort");
        let protocol = port.get("protocol").str();
        let address = port.get("hostIP").str();
        if number.is_set() && !taken.insert((protocol, address, number.int())) {
            number.report(
                || Problem::Duplicate(format!("{protocol}/{address}/{}", number.int()).into()),
                "",
            );
        }
    }
}

fn validate_resize_policies(policies: Cursor, spec: Cursor) {
    let mut seen = HashSet::new();
    for policy in policies.items() {
        let name = policy.get("resourceName");
        let restart = policy.get("restartPolicy").placed(policies);
        name.placed(policy).unique(&mut seen);
        name.placed(policies).require_one_of(&["cpu", "memory"]);
        restart.require_one_of(&["NotRequired", "RestartContainer"]);
        if spec.get("restartPolicy").str() == "Never" && restart.str() != "NotRequired" {
            restart.invalid("must be 'NotRequired' when `restartPolicy` is 'Never'");
        }
    }
}

fn validate_init_resize_policies(container: Cursor, pod: &PodContext) {
    fn restarting(container: Cursor) -> impl Iterator<Item = Cursor> {
        let policies = container.get("resizePolicy").items();
        policies
            .map(|policy| policy.get("restartPolicy"))
            .filter(move |restart| restart.str() == "RestartContainer" && !is_sidecar(container))
    }

    let policies = container.get("resizePolicy");
    if !policies.is_set() {
        return;
    }

    let allowances = pod.allowances;
    let had = |uses: fn(Cursor) -> bool| {
        allowances.was_used(|old| old.get("initContainers").items().any(uses))
    };
    if !allowances.release.on(Gate::InPlacePodVerticalScaling)
        && !had(|old| is_sidecar(old) && old.get("resizePolicy").is_set())
    {
        policies.invalid("must not be set for init containers");
    }

    if allowances.release.has(changes::INIT_RESIZE_NEVER_RESTARTS)
        && !had(|old| restarting(old).next().is_some())
    {
        for restart in restarting(container) {
            restart.invalid("must not be set to 'RestartContainer' for non-sidecar initContainers");
        }
    }
}
