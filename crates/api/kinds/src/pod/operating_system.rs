//! Validates `spec.os`, the fields that each system lacks, and Windows' own options.

use skiff_meta::names::{self, Flaws};

use super::common::forbid;
use super::containers;
use crate::engine::flaws::flaws_of;
use crate::{Context, Cursor};

const LINUX_ONLY: &[&str] = &[
    "appArmorProfile",
    "seLinuxOptions",
    "seccompProfile",
    "runAsUser",
    "runAsGroup",
];
const LINUX_ONLY_IN_POD: &[&str] = &[
    "fsGroup",
    "fsGroupChangePolicy",
    "sysctls",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "seLinuxChangePolicy",
];
const LINUX_ONLY_IN_CONTAINER: &[&str] = &[
    "capabilities",
    "readOnlyRootFilesystem",
    "privileged",
    "allowPrivilegeEscalation",
    "procMount",
];

pub(super) fn validate(spec: Cursor, context: &Context) {
    validate_host_processes(spec, context);

    let os = spec.get("os");
    let pod_context = spec.get("securityContext");
    if !os.is_set() || !os.get("name").require() {
        return;
    }

    let container_contexts = containers(spec).map(|container| container.get("securityContext"));
    let all_contexts = container_contexts.clone().chain([pod_context]);

    match os.get("name").str() {
        "linux" => all_contexts.for_each(|context| {
            forbid(
                context,
                &["windowsOptions"],
                "cannot be set for a linux pod",
            )
        }),
        "windows" => {
            const WHY: &str = "cannot be set for a windows pod";
            forbid(
                spec,
                &["hostUsers", "hostPID", "hostIPC", "shareProcessNamespace"],
                WHY,
            );
            forbid(pod_context, LINUX_ONLY_IN_POD, WHY);
            container_contexts.for_each(|context| forbid(context, LINUX_ONLY_IN_CONTAINER, WHY));
            all_contexts.for_each(|context| forbid(context, LINUX_ONLY, WHY));
        }
        _ => os.get("name").placed(os).unsupported(&["linux", "windows"]),
    }
}

fn validate_host_processes(spec: Cursor, context: &Context) {
    const PATH: &str = "securityContext.windowsOptions.hostProcess";
    let for_pod = spec.at(PATH);
    let mut any = false;
    let mut all = true;
    for own in containers(spec).map(|container| container.at(PATH)) {
        if own.is_set() && for_pod.is_set() && own.bool() != for_pod.bool() {
            own.invalid("must be the same as the pod's hostProcess value if both are specified");
        }
        let is_host_process = if own.is_set() {
            own.bool()
        } else {
            for_pod.bool()
        };
        any |= is_host_process;
        all &= is_host_process;
    }

    if any && !all {
        spec.invalid_as(
            "",
            "if one container is a hostProcess container, all must be",
        );
    }
    if any && !spec.get("hostNetwork").bool() {
        spec.get("hostNetwork").invalid_as(
            false,
            "hostNetwork must be true if pod contains any hostProcess containers",
        );
    }
    if any && !context.allow_privileged {
        spec.forbidden("hostProcess containers are disallowed by cluster policy");
    }
}

pub(super) fn validate_windows_options(options: Cursor) {
    if !options.is_set() {
        return;
    }
    let name = options.get("gmsaCredentialSpecName");
    let credentials = options.get("gmsaCredentialSpec");
    let user = options.get("runAsUserName");

    if name.is_set() {
        name.check(names::dns_subdomain);
    }
    if credentials.is_set() && !(1..=64 * 1024).contains(&credentials.len()) {
        credentials.invalid("must not be empty or larger than 64 KiB");
    }
    if user.is_set() {
        user.check(windows_user);
    }
}

/// `USER` or `DOMAIN\USER`.
fn windows_user(text: &str) -> Flaws {
    let (domain, user) = text
        .split_once('\\')
        .map_or((None, text), |(domain, user)| (Some(domain), user));
    let is_net_bios = |domain: &str| {
        (1..=15).contains(&domain.chars().count())
            && !domain.starts_with('.')
            && !domain.contains(|c| r#"\/:*?"<>|"#.contains(c))
    };
    let is_dns = |domain: &str| {
        domain.len() < 256
            && domain
                .split('.')
                .all(|label| names::dns_label(&label.to_ascii_lowercase()).is_empty())
    };

    let flaws = [
        (
            text.contains(|c: char| c.is_ascii_control()),
            "must not contain control characters",
        ),
        (
            domain.is_some_and(|domain| !is_net_bios(domain) && !is_dns(domain)),
            "the domain must be a NetBIOS or DNS name",
        ),
        (
            user.len() > 104,
            "the user must be no more than 104 characters",
        ),
        (
            user.chars().all(|c| c == '.' || c == ' '),
            "the user must hold more than periods and spaces",
        ),
        (
            user.contains(|c| r#""/\:;|=,+*?<>@[]"#.contains(c)),
            r#"the user must not contain any of "/\:;|=,+*?<>@[]"#,
        ),
    ];
    flaws_of(flaws)
}
