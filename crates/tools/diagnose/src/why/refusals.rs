//! Reads the apiserver's refusal of a controller's write, and checks whether its ground is still
//! there.

use serde_json::Value;
use skiff_meta::Quantity;
use skiff_runtime::Resource;
use skiff_runtime::resources::RESOURCE_QUOTAS;

use super::cache::{Read, ReadCache, ReadError};
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Object, items, quantity, text};
use crate::kinds::{
    ADMISSION, NAMESPACES, PRIORITY_CLASSES, RUNTIME_CLASSES, SERVICE_ACCOUNTS,
    WEBHOOK_CONFIGURATIONS,
};
use crate::wording::between;

const LIMIT_RANGES: Resource = Resource::new("v1", "LimitRange", "limitranges");
const POLICIES: Resource = Resource::new(
    ADMISSION,
    "ValidatingAdmissionPolicy",
    "validatingadmissionpolicies",
);
const BINDINGS: Resource = Resource::new(
    ADMISSION,
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
);
/// What a pod may name, and the words around the name when it is missing.
static NAMED: [(Resource, &str, &str); 3] = [
    (SERVICE_ACCOUNTS, "serviceaccount \"", "\" not found"),
    (
        PRIORITY_CLASSES,
        "no PriorityClass with name ",
        " was found",
    ),
    (RUNTIME_CLASSES, "RuntimeClass \"", "\" not found"),
];

struct Refusal<'r> {
    cache: &'r ReadCache,
    namespace: &'r str,
    message: &'r str,
}

/// `None` if the message is no refusal that is known here.
pub(super) fn explain(cache: &ReadCache, namespace: &str, message: &str) -> Option<Cause> {
    let refusal = Refusal {
        cache,
        namespace,
        message,
    };

    // Webhooks and policies come first, since they can say anything.
    let rules = [
        Refusal::webhook,
        Refusal::policy,
        Refusal::mutating_policy,
        Refusal::quota,
        Refusal::limit_range,
        Refusal::pod_security,
        Refusal::named,
    ];

    rules
        .iter()
        .find_map(|rule| rule(&refusal))
        .or_else(|| forbidden(message))
}

pub(super) fn unexplained(message: &str) -> Cause {
    match message
        .split_once(" is invalid: ")
        .or(message.split_once(" is forbidden: "))
    {
        Some((_, why)) => Phase::Admission.cause(
            "Refused",
            why,
            "change the template so that the apiserver takes it",
        ),
        None => Phase::Controller
            .cause("FailedCreate", message, "read the controller's log")
            .with_recovery(Recovery::Maybe),
    }
}

/// A refusal by an authorizer, wherever it is quoted.
pub(super) fn forbidden(message: &str) -> Option<Cause> {
    let message = message.replace("\\\"", "\"");
    let user = between(&message, "User \"", "\"")?;
    let rest = message.split_once("\" cannot ")?.1;
    let verb = rest.split(' ').next()?;
    let resource = between(rest, "resource \"", "\"")?;
    let group = between(rest, "API group \"", "\"").filter(|group| !group.is_empty());
    let resource = group.map_or(resource.into(), |group| format!("{resource}.{group}"));

    let (place, binding) = match between(rest, "in the namespace \"", "\"") {
        Some(namespace) => (format!("in namespace {namespace}"), "RoleBinding"),
        None => ("at the cluster scope".into(), "ClusterRoleBinding"),
    };
    let fix = format!("give {user} a {binding} to a role that allows {verb} on {resource}");

    Some(Phase::Authorization.cause(
        "Forbidden",
        format!("{user} may not {verb} {resource} {place}"),
        fix,
    ))
}

/// The configuration of the webhook that the message says cannot be called.
pub(super) fn unreachable_webhook<'c>(cache: &'c ReadCache, message: &str) -> Option<&'c Object> {
    let name = between(message, "failed calling webhook \"", "\"")?;
    find_webhook(cache, name)
        .ok()
        .map(|(configuration, _)| configuration)
}

/// With its configuration.
fn find_webhook<'c>(cache: &'c ReadCache, name: &str) -> Read<(&'c Object, &'c Value)> {
    let lists = WEBHOOK_CONFIGURATIONS
        .each_ref()
        .map(|it| cache.list(it, ""));
    let found = lists
        .iter()
        .flatten()
        .copied()
        .flatten()
        .find_map(|configuration| {
            let mut hooks = items(&configuration["webhooks"]).iter();
            Some((configuration, hooks.find(|hook| hook["name"] == name)?))
        });

    let is_whole = lists.iter().all(Result::is_ok);
    found.ok_or(if is_whole {
        ReadError::NotFound
    } else {
        ReadError::Unknown
    })
}

fn resolved() -> Cause {
    Phase::Controller.underway(
        "Retrying",
        "what refused the last attempt has changed since; the controller will try again",
    )
}

impl Refusal<'_> {
    fn quota(&self) -> Option<Cause> {
        let Self {
            cache,
            namespace,
            message,
        } = *self;
        if message.contains("status unknown for quota") {
            return Some(Phase::Admission.underway(
                "QuotaNotCounted",
                "a new ResourceQuota has not been counted yet",
            ));
        }

        if let Some(name) = between(message, "failed quota: ", ":") {
            return self.unspecified_resources(name);
        }

        let name = between(message, "exceeded quota: ", ",")?;
        let requested = between(message, "requested: ", ", used")?
            .split(',')
            .filter_map(|pair| pair.split_once('='));
        let over = match cache.get(&RESOURCE_QUOTAS, namespace, name) {
            Err(ReadError::NotFound) => Vec::new(),
            Err(ReadError::Unknown) => vec![message[message.find("requested: ")?..].to_owned()],
            Ok(quota) => {
                let excess = |(resource, amount): (&str, &str)| {
                    let hard = quantity(&quota["spec"]["hard"][resource])?;
                    let more = amount.parse::<Quantity>().ok()?;
                    let used = quantity(&quota["status"]["used"][resource])
                        .unwrap_or(Quantity::from_whole(0));
                    (used + more > hard).then(|| {
                        format!("{resource}: {used} of {hard} used, and the next needs {more}")
                    })
                };
                requested.filter_map(excess).collect()
            }
        };

        if over.is_empty() {
            return Some(resolved());
        }

        let is_freeing = cache
            .pods(namespace, "")
            .is_ok_and(|pods| pods.all.iter().any(|pod| pod.metadata.is_deleting()));
        let fix = format!(
            "ask for less, or raise the quota: kubectl edit resourcequota/{name} -n {namespace}"
        );
        let cause = Phase::Admission
            .cause(
                "QuotaExceeded",
                format!("exceeded quota {name}: {}", over.join("; ")),
                fix,
            )
            .shared_as(format!("{namespace}/{name}"));

        Some(cause.with_recovery(if is_freeing {
            Recovery::Maybe
        } else {
            Recovery::Never
        }))
    }

    /// The quota of this name limits a resource that the pods leave open.
    fn unspecified_resources(&self, name: &str) -> Option<Cause> {
        let Self {
            cache,
            namespace,
            message,
        } = *self;
        let lacking = message.split_once("must specify ")?.1;
        let is_demanded = |hard: &Value| {
            lacking
                .split([' ', ','])
                .any(|word| hard.get(word).is_some())
        };

        let quota = cache.get(&RESOURCE_QUOTAS, namespace, name);
        if quota.map_or_else(
            |error| error == ReadError::NotFound,
            |quota| !is_demanded(&quota["spec"]["hard"]),
        ) {
            return Some(resolved());
        }

        let detail = format!("resourcequota/{name} demands that pods specify {lacking}");
        let fix = "set these in the containers' resources, or add a LimitRange with defaults";
        Some(Phase::Admission.cause("QuotaNeedsResources", detail, fix))
    }

    fn limit_range(&self) -> Option<Cause> {
        let why = self.message.split_once("forbidden: ")?.1;
        let words: Vec<_> = why
            .split([' ', '[', ']', ','])
            .filter(|word| !word.is_empty())
            .collect();
        let bounds: Vec<_> = (0..words.len())
            .filter_map(|at| match words[at..] {
                ["maximum", resource, "usage", "per", kind, "is", bound, ..] => {
                    Some(("max", resource, kind, bound))
                }
                ["minimum", resource, "usage", "per", kind, "is", bound, ..] => {
                    Some(("min", resource, kind, bound))
                }
                [
                    resource,
                    "max",
                    "limit",
                    "to",
                    "request",
                    "ratio",
                    "per",
                    kind,
                    "is",
                    bound,
                    ..,
                ] => Some(("maxLimitRequestRatio", resource, kind, bound)),
                _ => None,
            })
            .collect();

        bounds.first()?;
        let is_broken = |limit: &Value| {
            bounds.iter().any(|(field, resource, kind, bound)| {
                limit["type"] == *kind
                    && quantity(&limit[field][resource]) == bound.trim_end_matches('.').parse().ok()
            })
        };
        let range = match self.cache.list(&LIMIT_RANGES, self.namespace) {
            Ok(ranges) => match ranges
                .iter()
                .find(|range| items(&range["spec"]["limits"]).iter().any(is_broken))
            {
                Some(range) => range.label(),
                None => return Some(resolved()),
            },
            Err(_) => "a LimitRange".into(),
        };

        let fix = format!("bring the resources within the range, or widen {range}");
        Some(Phase::Admission.cause("LimitRange", format!("{range} refuses it: {why}"), fix))
    }

    fn pod_security(&self) -> Option<Cause> {
        const LABEL: &str = "pod-security.kubernetes.io/enforce";
        let level = between(self.message, "violates PodSecurity \"", ":")?;
        let enforced = self
            .cache
            .get(&NAMESPACES, "", self.namespace)
            .map(|it| it.metadata.labels.get(LABEL));
        match enforced {
            Ok(Some(now)) if now != level => return Some(resolved()),
            Ok(None) => {
                let detail = format!(
                    "the namespace has no label {LABEL} now; the controller will try again. If this stays, \
                     the apiserver enforces {level} by default"
                );
                return Some(Phase::Controller.underway("Retrying", detail));
            }
            _ => {}
        }

        let detail = format!(
            "the pods {}",
            &self.message[self.message.find("violates")?..].replacen("violates", "violate", 1)
        );
        let fix = format!(
            "change the pod template as it says, or lower the label {LABEL} of namespace {}",
            self.namespace
        );
        Some(Phase::Admission.cause("PodSecurity", detail, fix))
    }

    fn webhook(&self) -> Option<Cause> {
        let denier = between(self.message, "admission webhook \"", "\"");
        let name = denier.or(between(self.message, "failed calling webhook \"", "\""))?;
        let found = find_webhook(self.cache, name);
        let is_gone = found.is_err_and(|error| error == ReadError::NotFound);
        let found = found.ok();

        let is_ignored =
            found.is_some_and(|(_, hook)| denier.is_none() && hook["failurePolicy"] == "Ignore");
        if is_ignored || is_gone {
            return Some(resolved());
        }

        let home = found.map_or("its configuration".into(), |(configuration, _)| {
            configuration.label()
        });

        let said = self
            .message
            .split_once(&format!("{name}\""))?
            .1
            .trim_start_matches([':', ' ']);
        if denier.is_some() {
            let fix = format!("change the template to suit it, or exempt the pods in {home}");
            return Some(Phase::Admission.cause(
                "WebhookDenied",
                format!("webhook {name} {said}"),
                fix,
            ));
        }

        let service = found.and_then(|(_, hook)| hook["clientConfig"].get("service"));
        let look = service.map(|it| {
            format!(
                " (skiff why service/{} -n {})",
                text(&it["name"]),
                text(&it["namespace"])
            )
        });
        let fix = format!(
            "bring its server back{}, or remove it from {home}",
            look.unwrap_or_default()
        );

        let detail = format!("webhook {name} cannot be called: {said}");
        Some(
            Phase::Admission
                .cause("WebhookUnreachable", detail, fix)
                .with_recovery(Recovery::Unlikely),
        )
    }

    fn policy(&self) -> Option<Cause> {
        let name = between(self.message, "ValidatingAdmissionPolicy '", "'")?;
        let binding = between(self.message, "with binding '", "'").unwrap_or_default();
        let denies = self
            .cache
            .get(&BINDINGS, "", binding)
            .map(|it| items(&it["spec"]["validationActions"]).contains(&"Deny".into()));
        if matches!(denies, Ok(false) | Err(ReadError::NotFound))
            || self.cache.get(&POLICIES, "", name).err() == Some(ReadError::NotFound)
        {
            return Some(resolved());
        }

        let detail = format!(
            "ValidatingAdmissionPolicy {name} denies it: {}",
            self.message.split_once("denied request: ")?.1
        );

        Some(Phase::Admission.cause(
            "PolicyDenied",
            detail,
            format!("change the template to suit it, or narrow its binding {binding}"),
        ))
    }

    /// A mutating policy has no opinion: it refuses only when it fails.
    fn mutating_policy(&self) -> Option<Cause> {
        let (start, why) = self.message.split_once(" denied request: ")?;
        let name = between(start, "policy '", "'").or(between(start, "policy \"", "\""))?;
        let binding = between(start, "with binding '", "'").unwrap_or_default();

        let get = |kind, name| {
            let kind = self.cache.kind("admissionregistration.k8s.io", kind)?;
            self.cache.get(&kind.resource, "", name)
        };
        let refuses =
            get("MutatingAdmissionPolicy", name).map(|it| it["spec"]["failurePolicy"] != "Ignore");
        if matches!(refuses, Ok(false) | Err(ReadError::NotFound))
            || get("MutatingAdmissionPolicyBinding", binding).err() == Some(ReadError::NotFound)
        {
            return Some(resolved());
        }

        let detail = format!("MutatingAdmissionPolicy {name} fails on it: {why}");
        let fix = format!(
            "give the template what the policy reads, or mend the policy: kubectl edit mutatingadmissionpolicy/{name}"
        );
        Some(
            Phase::Admission
                .cause("PolicyFailed", detail, fix)
                .shared_as(name),
        )
    }

    fn named(&self) -> Option<Cause> {
        let (resource, name) = NAMED.iter().find_map(|(resource, before, after)| {
            Some((
                resource,
                between(self.message, before, after).filter(|_| self.message.contains(after))?,
            ))
        })?;
        let namespace = if *resource == SERVICE_ACCOUNTS {
            self.namespace
        } else {
            ""
        };

        let kind = &resource.kind;
        if self.cache.find(resource, namespace, name).is_ok() {
            return Some(resolved());
        }

        let fix = match namespace {
            "" => format!(
                "create it, or name one that `kubectl get {}` lists",
                resource.plural
            ),
            _ => format!("kubectl create serviceaccount {name} -n {namespace}"),
        };

        Some(Phase::Admission.cause(
            &format!("{kind}Missing"),
            format!("the pods need {kind} {name}, which does not exist"),
            fix,
        ))
    }
}
