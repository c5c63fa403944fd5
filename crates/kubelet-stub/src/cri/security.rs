//! Turns security contexts into the runtime's terms.

use std::path::Path;

use super::client::wire::namespaces::Mode;
use super::client::wire::profile::Kind;
use super::client::wire::{self, Signed};
use super::spec::{Container, Manifest, Profile, SeLinuxOptions, Spec};
use crate::runtime::RuntimeError;

const MASKED: &str = "/proc/asound /proc/acpi /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats \
    /proc/timer_list /proc/timer_stats /proc/sched_debug /proc/scsi /sys/firmware /sys/devices/virtual/powercap";
const READ_ONLY: &str = "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger";

pub(super) fn of_sandbox(pod: &Manifest) -> wire::SandboxSecurity {
    let context = &pod.spec.security_context;
    wire::SandboxSecurity {
        namespaces: Some(namespaces(&pod.spec, None)),
        user: context.run_as_user.map(signed),
        // The runtime takes no group without a user.
        group: context.run_as_user.and(context.run_as_group).map(signed),
        supplemental_groups: groups(&pod.spec),
        privileged: pod
            .containers()
            .any(|container| container.security_context.privileged),
        seccomp: Some(wire::Profile::default()),
        selinux: context.se_linux_options.as_ref().map(label),
    }
}

/// `target` is the id of the container whose processes this one is to see. `profiles` holds the
/// node's seccomp profiles.
pub(super) fn of_container(
    pod: &Manifest,
    container: &Container,
    image: &wire::Image,
    target: Option<&str>,
    profiles: &Path,
) -> Result<wire::ContainerSecurity, RuntimeError> {
    let own = &container.security_context;
    let shared = &pod.spec.security_context;
    let asked = own.run_as_user.or(shared.run_as_user);

    let user = asked
        .or(image.user.map(|user| user.value))
        .or(image.user_name.is_empty().then_some(0));
    if own.run_as_non_root.or(shared.run_as_non_root) == Some(true) {
        verify_non_root(pod, container, image, asked, user)?;
    }

    let unconfined = wire::Profile {
        kind: Kind::Unconfined.into(),
        ..Default::default()
    };
    let seccomp = own
        .seccomp_profile
        .as_ref()
        .or(shared.seccomp_profile.as_ref());

    let apparmor = own
        .app_armor_profile
        .as_ref()
        .or(shared.app_armor_profile.as_ref());

    let selinux = own
        .se_linux_options
        .as_ref()
        .or(shared.se_linux_options.as_ref());

    Ok(wire::ContainerSecurity {
        capabilities: Some(wire::Capabilities {
            add: own.capabilities.add.clone(),
            drop: own.capabilities.drop.clone(),
        }),
        privileged: own.privileged,
        namespaces: Some(namespaces(&pod.spec, target)),
        user: user.map(signed),
        user_name: if user.is_none() {
            image.user_name.clone()
        } else {
            String::new()
        },
        group: own.run_as_group.or(shared.run_as_group).map(signed),
        supplemental_groups: groups(&pod.spec),
        read_only_root: own.read_only_root_filesystem,
        no_new_privileges: own.allow_privilege_escalation == Some(false),
        masked_paths: MASKED.split(' ').map(Into::into).collect(),
        read_only_paths: READ_ONLY.split(' ').map(Into::into).collect(),
        seccomp: Some(seccomp.map_or(unconfined, |asked| profile(asked, profiles))),
        apparmor: apparmor.map(|asked| profile(asked, Path::new(""))),
        selinux: selinux.map(label),
    })
}

/// `asked` is the pod's `runAsUser`, and `user` the one that the container would run as, if that is
/// a number.
fn verify_non_root(
    pod: &Manifest,
    container: &Container,
    image: &wire::Image,
    asked: Option<i64>,
    user: Option<i64>,
) -> Result<(), RuntimeError> {
    let breach = match (asked, user) {
        (Some(0), _) => "container's runAsUser breaks non-root policy".to_owned(),
        (_, Some(0)) => "container has runAsNonRoot and image will run as root".to_owned(),
        (_, None) => format!(
            "container has runAsNonRoot and image has non-numeric user ({})",
            image.user_name
        ),
        _ => return Ok(()),
    };

    let pod = &pod.metadata;
    let whose = format!(
        "(pod: \"{}_{}({})\", container: {})",
        pod.name, pod.namespace, pod.uid, container.name
    );
    Err(RuntimeError::Config(format!("{breach} {whose}")))
}

fn profile(asked: &Profile, folder: &Path) -> wire::Profile {
    let (kind, localhost_ref) = match &*asked.r#type {
        "Unconfined" => (Kind::Unconfined, String::new()),
        "Localhost" => (
            Kind::Localhost,
            folder
                .join(&asked.localhost_profile)
                .to_string_lossy()
                .into(),
        ),
        _ => (Kind::RuntimeDefault, String::new()),
    };

    wire::Profile {
        kind: kind.into(),
        localhost_ref,
    }
}

/// The runtime applies it where SELinux is on.
fn label(asked: &SeLinuxOptions) -> wire::SeLinuxLabel {
    wire::SeLinuxLabel {
        user: asked.user.clone(),
        role: asked.role.clone(),
        r#type: asked.r#type.clone(),
        level: asked.level.clone(),
    }
}

fn namespaces(spec: &Spec, target: Option<&str>) -> wire::Namespaces {
    let shared = |with_host| if with_host { Mode::Node } else { Mode::Pod };
    let pid = match target {
        _ if spec.host_pid || spec.share_process_namespace => shared(spec.host_pid),
        Some(_) => Mode::Target,
        None => Mode::Container,
    };

    let network = shared(spec.host_network).into();
    let ipc = shared(spec.host_ipc).into();
    wire::Namespaces {
        network,
        pid: pid.into(),
        ipc,
        target_id: target.unwrap_or_default().into(),
    }
}

fn groups(spec: &Spec) -> Vec<i64> {
    let context = &spec.security_context;
    context
        .fs_group
        .map(i64::from)
        .into_iter()
        .chain(context.supplemental_groups.iter().copied())
        .collect()
}

fn signed(value: i64) -> Signed {
    Signed { value }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_containers_selinux_label_replaces_its_pods() {
        let labelled = |level| json!({"seLinuxOptions": {"level": level}});
        let containers = json!([{}, {"securityContext": labelled("s1")}]);
        let spec = json!({"securityContext": labelled("s0"), "containers": containers});
        let pod = Manifest::read(&json!({"spec": spec})).unwrap();

        assert_eq!(of_sandbox(&pod).selinux.unwrap().level, "s0");
        for (container, level) in pod.spec.containers.iter().zip(["s0", "s1"]) {
            let security = of_container(&pod, container, &Default::default(), None, Path::new("/"));
            assert_eq!(security.unwrap().selinux.unwrap().level, level);
        }
    }

    #[test]
    fn run_as_non_root_admits_only_a_number_above_zero() {
        // The container's user, the image's, the image's by name, and the outcome.
        let cases = [
            (None, None, "", Err("will run as root")),
            (None, Some(0), "", Err("will run as root")),
            (None, None, "web", Err("non-numeric user (web)")),
            (Some(0), Some(7), "", Err("breaks non-root policy")),
            (None, Some(7), "", Ok(7)),
            (Some(8), None, "web", Ok(8)),
        ];

        for (asked, number, name, want) in cases {
            let spec = json!({"securityContext": {"runAsNonRoot": true}, "containers": [{"securityContext": {"runAsUser": asked}}]});
            let pod = Manifest::read(&json!({"spec": spec})).unwrap();
            let image = wire::Image {
                id: String::new(),
                user: number.map(signed),
                user_name: name.into(),
            };
            match (
                of_container(&pod, &pod.spec.containers[0], &image, None, Path::new("/")),
                want,
            ) {
                (Ok(security), Ok(user)) => assert_eq!(
                    (security.user, &*security.user_name),
                    (Some(signed(user)), "")
                ),
                (Err(error), Err(says)) => assert!(error.to_string().contains(says), "{error}"),
                (got, _) => panic!("{got:?} is not {want:?}"),
            }
        }
    }
}
