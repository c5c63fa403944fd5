//! Holds pods to the Pod Security Standards that their namespace's labels name.

mod baseline;
mod finding;
mod labels;
mod restricted;

use std::collections::BTreeMap;

use skiff_auth::pod_references::CONTAINER_LISTS;
use skiff_meta::{GroupResource, Status};
use skiff_schema::Cursor;
use skiff_value::Value;

use self::finding::{Finding, Pod};
use self::labels::{Level, Policy, Standard};
use super::{NAMESPACES, PODS, Plugin, Warnings};
use crate::types::POD;
use crate::{Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    review: Some(review),
    ..Plugin::new("PodSecurity", &RESOURCES)
};

const RESOURCES: [GroupResource; 10] = [
    PODS,
    NAMESPACES,
    GroupResource("", "podtemplates"),
    GroupResource("", "replicationcontrollers"),
    GroupResource("apps", "daemonsets"),
    GroupResource("apps", "deployments"),
    GroupResource("apps", "replicasets"),
    GroupResource("apps", "statefulsets"),
    GroupResource("batch", "cronjobs"),
    GroupResource("batch", "jobs"),
];
/// A new level is tried on no more than this many existing pods.
const MAX_EXISTING: usize = 3000;

fn review(request: &Request, object: &Value) -> Warnings {
    let is_pod = request.is_for(PODS);
    let can_change_spec = match request.subresource {
        "" => true,
        "status" | "binding" | "eviction" => false,
        _ => is_pod,
    };
    if !can_change_spec || !matches!(request.operation, Operation::Create | Operation::Update) {
        return Ok(Vec::new());
    }
    if request.is_for(NAMESPACES) {
        return review_namespace(request, object);
    }

    let policy = match request
        .cluster
        .try_get("", "namespaces", "", request.namespace)?
    {
        Some(namespace) => Policy::read(&namespace),
        None if is_pod => {
            return Err(Status::internal(format!(
                "failed to lookup namespace {:?}",
                request.namespace
            )));
        }
        None => return Ok(Vec::new()),
    };
    if is_pod && request.old.is_some_and(|old| runs_the_same(old, object)) {
        return Ok(Vec::new());
    }

    apply(&policy, request, object)
}

/// A pod itself, or the template of a workload.
fn template_of<'a>(resource: &str, object: &'a Value) -> Cursor<'a> {
    match resource {
        "pods" => Cursor::of(object, POD),
        "podtemplates" => Cursor::of(object, "core.v1.PodTemplate").get("template"),
        "cronjobs" => Cursor::of(object, "batch.v1.CronJob").at("spec.jobTemplate.spec.template"),
        // Every other workload has its template where a Deployment has.
        _ => Cursor::of(object, "apps.v1.Deployment").at("spec.template"),
    }
}

/// Audits, enforces and warns. Only pods are refused; a workload is warned of, and its pods then fail.
fn apply(policy: &Policy, request: &Request, object: &Value) -> Warnings {
    let template = template_of(request.names.resource, object);
    let violations = |standard: Standard| {
        let findings = findings(standard, template, request).into_iter();
        let findings: Vec<_> = findings
            .map(|Finding { reason, detail }| format!("{reason} ({detail})"))
            .collect();
        (!findings.is_empty())
            .then(|| format!("PodSecurity \"{standard}\": {}", findings.join(", ")))
    };

    if let Some(error) = policy.errors.first() {
        (request.annotate)(
            "pod-security.kubernetes.io/error",
            format!("Failed to parse policy: {error}"),
        );
    }
    if let Some(violations) = violations(policy.audit) {
        (request.annotate)(
            "pod-security.kubernetes.io/audit-violations",
            format!("would violate {violations}"),
        );
    }

    if request.is_for(PODS) {
        (request.annotate)(
            "pod-security.kubernetes.io/enforce-policy",
            policy.enforce.to_string(),
        );
        if let Some(violations) = violations(policy.enforce) {
            return Err(request.forbidden(object, format!("violates {violations}")));
        }
    }

    Ok(violations(policy.warn)
        .map(|violations| format!("would violate {violations}"))
        .into_iter()
        .collect())
}

fn findings(standard: Standard, template: Cursor, request: &Request) -> Vec<Finding> {
    if standard.level == Level::Privileged || !template.is_set() {
        return Vec::new();
    }

    // A release knows no standard after its own, which is what `latest` means to it.
    let latest = request.release.version().minor().into();
    let pod = Pod {
        template,
        minor: standard.minor.map_or(latest, |minor| minor.min(latest)),
    };
    let stricter = if standard.level == Level::Restricted {
        restricted::checks_for(&pod)
    } else {
        Vec::new()
    };

    let basic = baseline::CHECKS
        .iter()
        .filter(|(name, _)| !stricter.iter().any(|check| check.replaces == *name));
    basic
        .map(|(_, run)| run)
        .chain(stricter.iter().map(|check| &check.run))
        .filter_map(|run| run(&pod))
        .collect()
}

/// A pod that was there before the policy can still be labelled, resized and released.
fn runs_the_same(old: &Value, new: &Value) -> bool {
    CONTAINER_LISTS.into_iter().all(|list| {
        let [old, new] = [old, new].map(|pod| {
            let containers = Cursor::of(pod, POD).get("spec").get(list).items();
            containers.map(|container| container.get("image").value())
        });
        old.eq(new)
    })
}

fn review_namespace(request: &Request, namespace: &Value) -> Warnings {
    let old = Policy::read(request.old());
    let new = Policy::read(namespace);
    if !new.errors.is_empty() && new.errors != old.errors {
        return Err(Status::invalid(
            GroupResource("", "Namespace"),
            request.name,
            &new.errors,
        ));
    }

    let old = old.enforce;
    let new = new.enforce;
    let may_be_stricter =
        new.level != Level::Privileged && (new.level > old.level || new.minor != old.minor);
    Ok(if request.old.is_some() && may_be_stricter {
        existing_violations(request, new)
    } else {
        Vec::new()
    })
}

/// One warning for each distinct set of reasons.
fn existing_violations(request: &Request, standard: Standard) -> Vec<String> {
    let Ok(pods) = request.cluster.try_list("", "pods", request.name) else {
        return vec!["failed to list pods while checking new PodSecurity enforce level".to_owned()];
    };

    let mut warnings = Vec::new();
    if pods.len() > MAX_EXISTING {
        let total = pods.len();
        warnings.push(format!(
            "new PodSecurity enforce level only checked against the first {MAX_EXISTING} of {total} existing pods"
        ));
    }

    let mut offenders = BTreeMap::<String, Vec<&str>>::new();
    for pod in pods.iter().take(MAX_EXISTING) {
        let reasons: Vec<_> = findings(standard, Cursor::of(pod, POD), request)
            .into_iter()
            .map(|finding| finding.reason)
            .collect();
        if !reasons.is_empty() {
            offenders
                .entry(reasons.join(", "))
                .or_default()
                .push(Cursor::metadata(pod).get("name").str());
        }
    }

    if !offenders.is_empty() {
        let name = request.name;
        warnings.push(format!(
            "existing pods in namespace {name:?} violate the new PodSecurity enforce level \"{standard}\""
        ));
    }

    let describe = |(reasons, names): (String, Vec<&str>)| {
        let first = names.iter().min().copied().unwrap_or_default();
        match names.len() {
            0 | 1 => format!("{first}: {reasons}"),
            2 => format!("{first} (and 1 other pod): {reasons}"),
            count => format!("{first} (and {} other pods): {reasons}", count - 1),
        }
    };
    let mut lines: Vec<_> = offenders.into_iter().map(describe).collect();
    lines.sort();
    warnings.extend(lines);
    warnings
}
