//! The defaults of pod specs wherever they occur, and those that only a Pod gets.

use skiff_release::{Gate, Release};
use skiff_value::{Map, json};

use super::image::uses_latest_tag;
use super::pod_level;
use super::resources::{request_limits, round_resource_list};
use crate::Editor;
use crate::engine::defaults::Defaulter;

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::ByRelease("core.v1.Pod", pod),
    Defaulter::Rule("core.v1.PodTemplateSpec", drop_init_container_annotations),
    Defaulter::Rule("core.v1.PodSpec", spec),
    Defaulter::Value("core.v1.PodSpec", "dnsPolicy", r#""ClusterFirst""#),
    Defaulter::Value("core.v1.PodSpec", "restartPolicy", r#""Always""#),
    Defaulter::Value("core.v1.PodSpec", "schedulerName", r#""default-scheduler""#),
    Defaulter::Value("core.v1.PodSpec", "securityContext", "{}"),
    Defaulter::Value("core.v1.PodSpec", "terminationGracePeriodSeconds", "30"),
    Defaulter::Rule("core.v1.PodStatus", align_addresses),
    Defaulter::Rule("core.v1.PodStatus", |status| {
        round_resource_list(status, "allocatedResources")
    }),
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
    Defaulter::ByRelease("core.v1.Volume", volume),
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

fn pod(pod: &mut Editor, release: Release) {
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

    pod_level::default_early(&mut spec, release);
}

/// Old kubelets would run what these name, unchecked by admission.
pub(super) fn drop_init_container_annotations(owner: &mut Editor) {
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
        container.set("imagePullPolicy", pull_policy(container.at("image").str()));
    }

    for (field, default) in [
        ("terminationMessagePath", "/dev/termination-log"),
        ("terminationMessagePolicy", "File"),
    ] {
        container.default(field, default);
    }
}

fn pull_policy(reference: &str) -> &'static str {
    if uses_latest_tag(reference) {
        "Always"
    } else {
        "IfNotPresent"
    }
}

/// A volume without a source is an `emptyDir`.
fn volume(volume: &mut Editor, release: Release) {
    if volume.view().keys().all(|field| field == "name") {
        volume.set("emptyDir", Map::new());
    }

    if let Some(mut image) = volume
        .edit("image")
        .filter(|_| release.on(Gate::ImageVolume))
    {
        image.default("pullPolicy", pull_policy(image.at("reference").str()));
    }
}
