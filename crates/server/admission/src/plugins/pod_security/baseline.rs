//! The checks of the baseline level, which keep a pod from known ways onto its host.

use skiff_auth::pod_references::containers;
use skiff_schema::Cursor;

use super::finding::{Check, Finding, Pod, fault_if, listed, plural, quoted};

/// In the order in which a refusal lists them.
pub(super) const CHECKS: [(&str, Check); 12] = [
    ("appArmor", app_armor),
    ("capabilities", |pod| {
        added_capabilities(pod, "non-default capabilities", &DEFAULT_CAPABILITIES)
    }),
    ("hostNamespaces", host_namespaces),
    ("hostPath", host_paths),
    ("hostPorts", host_ports),
    ("probeHosts", probe_hosts),
    ("privileged", privileged),
    ("procMount", |pod| {
        proc_mount(pod).filter(|_| !pod.is_relaxed())
    }),
    ("seLinux", se_linux),
    ("seccomp", |pod| {
        if pod.minor < 19 {
            seccomp_annotations(pod)
        } else {
            seccomp_fields(pod)
        }
    }),
    ("sysctls", sysctls),
    ("hostProcess", host_process),
];

const DEFAULT_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
/// Each with the minor version that first allowed it.
const SAFE_SYSCTLS: [(&str, u64); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
    ("net.ipv4.tcp_notsent_lowat", 37),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
];
const SAFE_SE_LINUX_TYPES: [(&str, u64); 5] = [
    ("", 0),
    ("container_t", 0),
    ("container_init_t", 0),
    ("container_kvm_t", 0),
    ("container_engine_t", 31),
];

fn is_safe(pod: &Pod, table: &[(&str, u64)], value: &str) -> bool {
    table
        .iter()
        .any(|(safe, since)| *safe == value && pod.minor >= *since)
}

/// The type of a seccomp or AppArmor profile, unless it confines.
fn loose_type(profile: Cursor<'_>) -> Option<&str> {
    Some(profile.get("type").str())
        .filter(|kind| profile.is_set() && !matches!(*kind, "RuntimeDefault" | "Localhost"))
}

fn names_a_profile(annotation: &str) -> bool {
    annotation == "runtime/default" || annotation.starts_with("localhost/")
}

fn app_armor(pod: &Pod) -> Option<Finding> {
    let fields = pod.contexts("appArmorProfile", loose_type);
    let annotations = pod.annotations().filter(|(key, value)| {
        key.starts_with("container.apparmor.security.beta.kubernetes.io/")
            && !value.is_empty()
            && !names_a_profile(value)
    });
    let annotations: Vec<_> = annotations
        .map(|(key, value)| format!("{key}={value:?}"))
        .collect();

    let annotated = (!annotations.is_empty()).then(|| plural("annotation", annotations.len()));
    let who = fields
        .who()
        .into_iter()
        .chain(annotated)
        .reduce(|fields, rest| format!("{fields} and {rest}"))?;

    let values: Vec<_> = fields.values.iter().chain(&annotations).collect();
    Some(Finding {
        reason: if values.len() == 1 {
            "forbidden AppArmor profile"
        } else {
            "forbidden AppArmor profiles"
        },
        detail: format!(
            "{who} must not set AppArmor profile type to {}",
            quoted(values)
        ),
    })
}

pub(super) fn added_capabilities(
    pod: &Pod,
    reason: &'static str,
    allowed: &[&str],
) -> Option<Finding> {
    let culprits = pod.containers(|container| {
        let added = container.at("securityContext.capabilities.add").strings();
        added.filter(|capability| !allowed.contains(capability))
    });
    culprits.finding(
        reason,
        format!(
            "must not include {} in securityContext.capabilities.add",
            culprits.quoted_values()
        ),
    )
}

fn host_namespaces(pod: &Pod) -> Option<Finding> {
    let shared = ["hostNetwork", "hostPID", "hostIPC"]
        .into_iter()
        .filter(|field| pod.spec().get(field).bool());
    let detail = listed(shared.map(|field| format!("{field}=true")));
    (!detail.is_empty()).then_some(Finding {
        reason: "host namespaces",
        detail,
    })
}

fn host_paths(pod: &Pod) -> Option<Finding> {
    let detail = pod
        .volumes(|volume| fault_if(volume.get("hostPath").is_set()))
        .who()?;
    Some(Finding {
        reason: "hostPath volumes",
        detail,
    })
}

fn host_ports(pod: &Pod) -> Option<Finding> {
    let culprits = pod.containers(|container| {
        container
            .get("ports")
            .items()
            .filter_map(|port| port.get("hostPort").opt_int())
            .filter(|port| *port != 0)
    });
    culprits.finding(
        "hostPort",
        format!(
            "{} {}",
            culprits.use_of("hostPort"),
            listed(&culprits.values)
        ),
    )
}

fn probe_hosts(pod: &Pod) -> Option<Finding> {
    const REASON: &str = "probe or lifecycle host";
    let mut culprits = pod.containers(|container| {
        let probes =
            ["livenessProbe", "readinessProbe", "startupProbe"].map(|probe| container.get(probe));
        let handlers = probes
            .into_iter()
            .chain(["postStart", "preStop"].map(|hook| container.get("lifecycle").get(hook)));
        let hosts = handlers.flat_map(|handler| {
            ["httpGet", "tcpSocket"].map(|action| handler.get(action).get("host").str())
        });
        hosts.filter(|host| !host.is_empty() && pod.minor >= 34)
    });

    culprits.names.sort_unstable();
    culprits.finding(
        REASON,
        format!("{} {}", culprits.use_of(REASON), culprits.quoted_values()),
    )
}

fn privileged(pod: &Pod) -> Option<Finding> {
    pod.containers(|container| fault_if(container.at("securityContext.privileged").bool()))
        .finding("privileged", "must not set securityContext.privileged=true")
}

pub(super) fn proc_mount(pod: &Pod) -> Option<Finding> {
    let culprits = pod.containers(|container| {
        container
            .at("securityContext.procMount")
            .opt_str()
            .filter(|value| *value != "Default")
    });
    culprits.finding(
        "procMount",
        format!(
            "must not set securityContext.procMount to {}",
            culprits.quoted_values()
        ),
    )
}

fn se_linux(pod: &Pod) -> Option<Finding> {
    let is_unsafe = |options: Cursor, field: &'static str| match options.get(field).str() {
        kind if field == "type" => !is_safe(pod, &SAFE_SE_LINUX_TYPES, kind),
        other => !other.is_empty(),
    };
    let setting = |field: &'static str| {
        pod.contexts("seLinuxOptions", |options| {
            is_unsafe(options, field).then(|| options.get(field).str())
        })
    };
    let culprits = pod.contexts("seLinuxOptions", |options| {
        ["type", "user", "role"]
            .into_iter()
            .filter(move |field| is_unsafe(options, field))
    });

    let faults = ["type", "user", "role"]
        .into_iter()
        .filter(|field| culprits.values.contains(*field));
    let faults = faults.map(|field| match setting(field) {
        types if field == "type" => format!(
            "{} {}",
            plural(field, types.values.len()),
            types.quoted_values()
        ),
        _ => format!("{field} may not be set"),
    });
    let faults = faults.collect::<Vec<_>>().join("; ");
    culprits.finding(
        "seLinuxOptions",
        format!("set forbidden securityContext.seLinuxOptions: {faults}"),
    )
}

fn seccomp_annotations(pod: &Pod) -> Option<Finding> {
    let applies =
        |key: &str| match key.strip_prefix("container.seccomp.security.alpha.kubernetes.io/") {
            Some(name) => containers(pod.template)
                .any(|container| container.get("name").opt_str() == Some(name)),
            None => key == "seccomp.security.alpha.kubernetes.io/pod",
        };
    let loose = pod.annotations().filter(|(key, value)| {
        applies(key) && *value != "docker/default" && !names_a_profile(value)
    });
    let loose: Vec<_> = loose
        .map(|(key, value)| format!("{key}={value:?}"))
        .collect();

    let detail = format!(
        "forbidden {} {}",
        plural("annotation", loose.len()),
        listed(&loose)
    );
    (!loose.is_empty()).then_some(Finding {
        reason: "seccompProfile",
        detail,
    })
}

pub(super) fn seccomp_fields(pod: &Pod) -> Option<Finding> {
    let culprits = pod.contexts("seccompProfile", loose_type);
    let complaint = format!(
        "must not set securityContext.seccompProfile.type to {}",
        culprits.quoted_values()
    );
    culprits.finding("seccompProfile", complaint)
}

fn sysctls(pod: &Pod) -> Option<Finding> {
    let names = pod
        .spec()
        .at("securityContext.sysctls")
        .items()
        .map(|sysctl| sysctl.get("name").str());
    let detail = listed(names.filter(|name| !is_safe(pod, &SAFE_SYSCTLS, name)));
    (!detail.is_empty()).then_some(Finding {
        reason: "forbidden sysctls",
        detail,
    })
}

fn host_process(pod: &Pod) -> Option<Finding> {
    pod.contexts("windowsOptions", |options| {
        fault_if(options.get("hostProcess").bool())
    })
    .finding(
        "hostProcess",
        "must not set securityContext.windowsOptions.hostProcess=true",
    )
}
