//! The checks that the restricted level adds to the baseline, or puts in place of a baseline one.

use super::baseline::{added_capabilities, proc_mount, seccomp_fields};
use super::finding::{Check, Finding, Pod, fault_if};

pub(super) struct Stricter {
    /// The baseline check that it makes needless, if any.
    pub(super) replaces: &'static str,
    pub(super) run: Check,
}

const SAFE_VOLUMES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

/// Those that the pod's version has, in the order in which a refusal lists them.
pub(super) fn checks_for(pod: &Pod) -> Vec<Stricter> {
    let is_windows = pod.minor >= 25 && pod.spec().at("os.name").str() == "windows";
    let on_linux = |check: Check| -> Check { if is_windows { |_| None } else { check } };
    let checks: [(u64, &str, Check); 7] = [
        (8, "", on_linux(escalation)),
        (22, "capabilities", on_linux(capabilities)),
        (35, "procMount", proc_mount),
        (0, "hostPath", volumes),
        (0, "", |pod| non_root(pod).filter(|_| !pod.is_relaxed())),
        (23, "", |pod| root_user(pod).filter(|_| !pod.is_relaxed())),
        (19, "seccomp", on_linux(seccomp)),
    ];

    let known = checks.into_iter().filter(|(since, ..)| pod.minor >= *since);
    known
        .map(|(_, replaces, run)| Stricter { replaces, run })
        .collect()
}

fn escalation(pod: &Pod) -> Option<Finding> {
    pod.containers(|container| {
        fault_if(
            container
                .at("securityContext.allowPrivilegeEscalation")
                .opt_bool()
                != Some(false),
        )
    })
    .finding(
        "allowPrivilegeEscalation != false",
        "must set securityContext.allowPrivilegeEscalation=false",
    )
}

fn capabilities(pod: &Pod) -> Option<Finding> {
    const REASON: &str = "unrestricted capabilities";
    let keeping = pod.containers(|container| {
        fault_if(
            !container
                .at("securityContext.capabilities.drop")
                .items()
                .any(|dropped| dropped.str() == "ALL"),
        )
    });
    let kept = keeping.finding(
        REASON,
        r#"must set securityContext.capabilities.drop=["ALL"]"#,
    );

    let both = kept
        .into_iter()
        .chain(added_capabilities(pod, REASON, &["NET_BIND_SERVICE"]));
    both.reduce(|kept, added| Finding {
        reason: REASON,
        detail: format!("{}; {}", kept.detail, added.detail),
    })
}

fn volumes(pod: &Pod) -> Option<Finding> {
    let culprits = pod.volumes(|volume| {
        let source = volume.keys().find(|field| *field != "name");
        Some(source.unwrap_or("unknown")).filter(|source| !SAFE_VOLUMES.contains(source))
    });
    let complaint = format!(
        "{} {}",
        culprits.use_of("restricted volume type"),
        culprits.quoted_values()
    );
    culprits.finding("restricted volume types", complaint)
}

fn non_root(pod: &Pod) -> Option<Finding> {
    const REASON: &str = "runAsNonRoot != true";
    pod.contexts("runAsNonRoot", |value| {
        fault_if(value.opt_bool() == Some(false))
    })
    .finding(REASON, "must not set securityContext.runAsNonRoot=false")
    .or_else(|| left_open(pod, "runAsNonRoot", REASON, "=true"))
}

fn root_user(pod: &Pod) -> Option<Finding> {
    pod.contexts("runAsUser", |user| fault_if(user.opt_int() == Some(0)))
        .finding("runAsUser=0", "must not set runAsUser=0")
}

fn seccomp(pod: &Pod) -> Option<Finding> {
    let wanted = r#".type to "RuntimeDefault" or "Localhost""#;
    seccomp_fields(pod).or_else(|| left_open(pod, "seccompProfile", "seccompProfile", wanted))
}

fn left_open(
    pod: &Pod,
    field: &'static str,
    reason: &'static str,
    wanted: &str,
) -> Option<Finding> {
    let who = pod.leaving_open(field).who()?;
    Some(Finding {
        reason,
        detail: format!("pod or {who} must set securityContext.{field}{wanted}"),
    })
}
