//! The defaults of pod specs wherever they occur, and those that only a Pod gets.

use skiff_value::{Map, json};

use super::image::uses_latest_tag;
use super::resources::{is_huge_pages, is_pod_level, round_resource_list, total};
use crate::Editor;
use crate::engine::defaults::Defaulter;

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Rule("core.v1.Pod", pod),
    Defaulter::Rule("core.v1.PodTemplateSpec", drop_init_container_annotations),
    Defaulter::Rule("core.v1.PodSpec", spec),
    Defaulter::Value("core.v1.PodSpec", "dnsPolicy", r#""ClusterFirst""#),
    Defaulter::Value("core.v1.PodSpec", "restartPolicy", r#""Always""#),
    Defaulter::Value("core.v1.PodSpec", "schedulerName", r#""default-scheduler""#),
    Defaulter::Value("core.v1.PodSpec", "securityContext", "{}"),
    Defaulter::Value("core.v1.PodSpec", "terminationGracePeriodSeconds", "30"),
    Defaulter::Rule("core.v1.PodStatus", align_addresses),
    Defaulter::Rule("core.v1.Container", container),
    Defaulter::Rule("core.v1.EphemeralContainer", container),
    Defaulter::Rule("core.v1.ContainerStatus", |status| {
        round_resource_list(status, "allocatedResources")
    }),
    Defaulter::Rule("core.v1.ResourceRequirements", super::round_requirements),
    Defaulter::Value("core.v1.Probe", "timeoutSeconds", "1"),
    Defaulter::Value("core.v1.Probe", "periodSeconds", "10"),
    Defaulter::Value("core.v1.Probe", "successThreshold", "1"),
    Defaulter::Value("core.v1.Probe", "failureThreshold", "3"),
    Defaulter::Value("core.v1.HTTPGetAction", "path", r#""/""#),
    Defaulter::Value("core.v1.HTTPGetAction", "scheme", r#""HTTP""#),
    Defaulter::Value("core.v1.ObjectFieldSelector", "apiVersion", r#""v1""#),
    Defaulter::Rule("core.v1.Volume", volume),
    Defaulter::Value("core.v1.HostPathVolumeSource", "type", r#""""#),
    Defaulter::Value("core.v1.SecretVolumeSource", "defaultMode", "420"),
    Defaulter::Value("core.v1.ConfigMapVolumeSource", "defaultMode", "420"),
    Defaulter::Value("core.v1.DownwardAPIVolumeSource", "defaultMode", "420"),
    Defaulter::Value("core.v1.ProjectedVolumeSource", "defaultMode", "420"),
    Defaulter::Value(
        "core.v1.ServiceAccountTokenProjection",
        "expirationSeconds",
        "3600",
    ),
];

fn pod(pod: &mut Editor) {
    drop_init_container_annotations(pod);
    let mut spec = pod.ensure("spec");
    spec.default("enableServiceLinks", true);
    if spec.at("terminationGracePeriodSeconds").int() < 0 {
        spec.set("terminationGracePeriodSeconds", 1);
    }

    let on_host = spec.at("hostNetwork").bool();
    // On the host's network, a container's port is a port of the host.
    for list in ["containers", "initContainers"] {
        for mut container in spec.items(list) {
            request_limits(&mut container, |_| true);
            for mut port in container.items("ports").filter(|_| on_host) {
                port.default("hostPort", port.at("containerPort").int());
            }
        }
    }

    default_pod_level_resources(&mut spec);
}

/// Completes `spec.resources` from the totals of the containers.
fn default_pod_level_resources(spec: &mut Editor) {
    if spec.at("resources.limits").is_set() || spec.at("resources.requests").is_set() {
        let huge_pages = total(spec.view(), "limits")
            .into_iter()
            .filter(|(name, _)| is_huge_pages(name));
        let unrequested =
            huge_pages.filter(|(name, _)| !spec.at("resources.requests").key(name).is_set());
        let limits = unrequested
            .map(|(name, amount)| (name.into(), amount.to_string().into()))
            .collect();
        fill(spec, "resources.limits", limits);
    }

    if spec.at("resources.limits").is_set() {
        let shared = total(spec.view(), "requests")
            .into_iter()
            .filter(|(name, _)| matches!(*name, "cpu" | "memory"));
        let requests = shared
            .map(|(name, amount)| (name.into(), amount.to_string().into()))
            .collect();
        fill(spec, "resources.requests", requests);
        request_limits(spec, is_pod_level);
    }
}

/// What is limited but not requested is requested in full.
fn request_limits(owner: &mut Editor, applies: fn(&str) -> bool) {
    let limits = owner.at("resources.limits");
    let requests = owner.at("resources.requests");
    let missing = limits
        .entries()
        .filter(|(name, _)| applies(name) && !requests.key(name).is_set());
    let missing = missing
        .map(|(name, amount)| (name.into(), amount.value().clone()))
        .collect();
    fill(owner, "resources.requests", missing);
}

/// Adds the entries that a map lacks.
fn fill(owner: &mut Editor, path: &'static str, mut entries: Map) {
    if !entries.is_empty() {
        entries.extend(
            owner
                .at(path)
                .value()
                .as_object()
                .cloned()
                .unwrap_or_default(),
        );
        owner.set(path, entries);
    }
}

/// Old kubelets would run what these name, unchecked by admission.
fn drop_init_container_annotations(owner: &mut Editor) {
    if owner.at("metadata.annotations").is_set() {
        for key in [
            "pod.alpha.kubernetes.io/init-containers",
            "pod.beta.kubernetes.io/init-containers",
            "pod.alpha.kubernetes.io/init-container-statuses",
            "pod.beta.kubernetes.io/init-container-statuses",
        ] {
            owner.remove("metadata.annotations", key);
        }
    }
}

fn spec(spec: &mut Editor) {
    // Only a Windows pod is refused for an empty list here.
    if spec.at("securityContext.supplementalGroups").len() == 0
        && spec.at("os.name").str() != "windows"
    {
        spec.clear("securityContext.supplementalGroups");
    }

    round_resource_list(spec, "overhead");
    // `serviceAccount` is the deprecated name of this field. The two are kept equal, and the newer wins.
    let name = spec.at("serviceAccountName");
    let alias = spec.at("serviceAccount");
    if name.str() != alias.str() {
        let account = if name.is_set() { name } else { alias }.value().clone();
        spec.set("serviceAccountName", account.clone());
        spec.set("serviceAccount", account);
    }
}

/// `podIP` is the first of `podIPs`, and wins when they disagree.
fn align_addresses(status: &mut Editor) {
    match (
        status.at("podIP").str(),
        status.at("podIPs").index(0).get("ip").str(),
    ) {
        (single, first) if single == first => {}
        ("", first) => status.set("podIP", first.to_owned()),
        (single, _) => status.set("podIPs", json!([{"ip": single}])),
    }
}

fn container(container: &mut Editor) {
    if container.at("imagePullPolicy").is_zero() {
        container.set(
            "imagePullPolicy",
            if uses_latest_tag(container.at("image").str()) {
                "Always"
            } else {
                "IfNotPresent"
            },
        );
    }

    for (field, default) in [
        ("terminationMessagePath", "/dev/termination-log"),
        ("terminationMessagePolicy", "File"),
    ] {
        container.default(field, default);
    }
}

/// A volume without a source is an `emptyDir`.
fn volume(volume: &mut Editor) {
    if volume.view().keys().all(|field| field == "name") {
        volume.set("emptyDir", Map::new());
    }
}
