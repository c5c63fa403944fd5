//! When a container is restarted: its own policy and rules, and the states that its status may then take.

use std::collections::{HashMap, HashSet};

use skiff_meta::Problem;
use skiff_release::Gate;

use super::changes;
use super::common::{Allowances, CONTAINER_LISTS, containers, is_sidecar};
use crate::Cursor;

const RESTART_ALL: &str = "RestartAllContainers";

/// Whether a container has rules, or any policy but the one that makes a sidecar.
pub(super) fn uses_own_policy(spec: Cursor) -> bool {
    CONTAINER_LISTS.into_iter().any(|list| {
        spec.get(list).items().any(|container| {
            let is_sidecar = list == "initContainers" && is_sidecar(container);
            container.get("restartPolicyRules").is_set()
                || container.get("restartPolicy").is_set() && !is_sidecar
        })
    })
}

fn may_restart_all(spec: Cursor) -> bool {
    containers(spec)
        .flat_map(|container| container.get("restartPolicyRules").items())
        .any(|rule| rule.get("action").str() == RESTART_ALL)
}

/// The gate for restarting all containers also lets sidecars have rules.
fn allows_restarting_all(allowances: Allowances) -> bool {
    allowances.allows(Gate::RestartAllContainersOnContainerExits, |old| {
        let mut init = old.get("initContainers").items();
        may_restart_all(old)
            || init.any(|it| is_sidecar(it) && it.get("restartPolicyRules").is_set())
    })
}

pub(super) fn validate_init_container(container: Cursor, allowances: Allowances) {
    let rules = container.get("restartPolicyRules");

    if !container.get("restartPolicy").is_set() {
        if allowances.release.has(changes::INIT_RESTART_RULES_CHECKED) {
            require_policy_for_rules(container);
        }
    } else if is_sidecar(container) && rules.is_set() && !allows_restarting_all(allowances) {
        rules.forbidden(
            "restartPolicyRules are not allowed for init containers with restart policy Always",
        );
    } else {
        validate_container(container, allowances);
    }
}

fn require_policy_for_rules(container: Cursor) {
    let policy = container.get("restartPolicy");
    if !policy.is_set() && container.get("restartPolicyRules").is_set() {
        policy.required("must specify restartPolicy when restart rules are used");
    }
}

pub(super) fn validate_container(container: Cursor, allowances: Allowances) {
    require_policy_for_rules(container);
    container
        .get("restartPolicy")
        .one_of_if_set(&["Always", "Never", "OnFailure"]);

    let rules = container.get("restartPolicyRules");
    if !rules.is_set() {
        return;
    }

    let limit = |list: Cursor, most: usize| {
        if allowances.release.has(changes::RESTART_RULES_TOO_MANY) {
            list.at_most(most);
        } else if list.len() > most {
            list.report(
                || Problem::TooLong,
                format_args!("may not have more than {most} items"),
            );
        }
    };
    let actions: &[_] = if allows_restarting_all(allowances) {
        &["Restart", RESTART_ALL]
    } else {
        &["Restart"]
    };

    limit(rules, 20);
    for rule in rules.items() {
        rule.get("action").one_of(actions);

        let codes = rule.get("exitCodes");
        if codes.require_because("must be specified") {
            codes.get("operator").one_of(&["In", "NotIn"]);
            limit(codes.get("values"), 255);
        }
    }
}

/// A container that has ended for good stays ended. `list` names one of the lists of statuses.
pub(super) fn validate_transitions(
    list: &'static str,
    pod: Cursor,
    old: Cursor,
    allowances: Allowances,
) {
    let has_ended = |status: &Cursor| status.at("state.terminated").is_set();
    let before = old.get("status").get(list);
    if !before.items().any(|status| has_ended(&status)) {
        return;
    }

    let statuses = pod.get("status").get(list);
    let alive: HashSet<_> = statuses
        .items()
        .filter(|status| !has_ended(status))
        .map(|status| status.get("name").str())
        .collect();
    let restarts = Restarts::of(list, old.get("spec"), allowances);

    // Kubernetes reports the index that the container had in the old status.
    for (index, status) in before.items().enumerate().filter(|(_, it)| has_ended(it)) {
        let name = status.get("name").str();
        if alive.contains(name)
            && !restarts.follow(name, status.at("state.terminated.exitCode").int())
        {
            statuses
                .index(index)
                .get("state")
                .forbidden("may not be transitioned to non-terminated state");
        }
    }
}

/// What decides whether the containers of one list start again.
enum Restarts<'a> {
    Never,
    Always,
    /// The pod's policy, except for these sidecars.
    ByPod(&'a str, HashSet<&'a str>),
    /// The pod's policy, unless the container of that name has its own.
    ByContainer(&'a str, HashMap<&'a str, Cursor<'a>>),
}

impl<'a> Restarts<'a> {
    fn of(list: &str, spec: Cursor<'a>, allowances: Allowances) -> Self {
        let is_init = match list {
            "ephemeralContainerStatuses" => return Self::Never,
            _ => list == "initContainerStatuses",
        };
        let policy = spec.get("restartPolicy").str();
        let containers = spec
            .get(if is_init {
                "initContainers"
            } else {
                "containers"
            })
            .items();
        let name = |container: Cursor<'a>| container.get("name").str();

        let has_rules = allowances.allows(Gate::ContainerRestartRules, uses_own_policy)
            && (!is_init || allowances.release.has(changes::INIT_RESTART_RULES_CHECKED));
        if !has_rules {
            let sidecars = containers.filter(|container| is_init && is_sidecar(*container));
            Self::ByPod(policy, sidecars.map(name).collect())
        } else if may_restart_all(spec) {
            Self::Always
        } else {
            Self::ByContainer(policy, containers.map(|it| (name(it), it)).collect())
        }
    }

    fn follow(&self, name: &str, exit_code: i64) -> bool {
        let restarts = |policy| policy == "Always" || policy == "OnFailure" && exit_code != 0;
        match self {
            Self::Never => false,
            Self::Always => true,
            Self::ByPod(policy, sidecars) => restarts(*policy) || sidecars.contains(name),
            Self::ByContainer(policy, containers) => {
                containers.get(name).is_some_and(|container| {
                    let mut rules = container.get("restartPolicyRules").items();
                    rules.any(|rule| matches_exit_code(rule, exit_code))
                        || restarts(container.get("restartPolicy").opt_str().unwrap_or(policy))
                })
            }
        }
    }
}

fn matches_exit_code(rule: Cursor, exit_code: i64) -> bool {
    let is_listed = rule
        .at("exitCodes.values")
        .items()
        .any(|code| code.int() == exit_code);
    is_listed == (rule.at("exitCodes.operator").str() == "In")
}
