//! Validates what steers the scheduler: selectors, affinity, spreading, tolerations and gates.

use std::collections::{HashMap, HashSet};

use skiff_meta::names;
use skiff_release::{Gate, Release};
use skiff_value::json;

use super::common::Allowances;
use crate::engine::metadata::{validate_labels, validate_selector};
use crate::{Cursor, Editor};

pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const PLAIN_OPERATORS: &[&str] = &["Equal", "Exists"];
const KEY_CLASH: &str = "exists in both matchLabelKeys and labelSelector";
const BETWEEN_PODS: [&str; 2] = ["affinity.podAffinity", "affinity.podAntiAffinity"];

pub(super) fn validate(spec: Cursor, allowances: Allowances) {
    validate_node_name(spec);
    spec.get("priorityClassName")
        .check_if_given(names::dns_subdomain);
    if spec.get("preemptionPolicy").is_set() {
        spec.get("preemptionPolicy")
            .require_one_of(&["PreemptLowerPriority", "Never"]);
    }

    validate_labels(spec.get("nodeSelector"));
    validate_pod_tolerations(spec.get("tolerations"), allowances);
    validate_topology_spread(spec.get("topologySpreadConstraints"), allowances);
    validate_group(spec);

    let mut gates = HashSet::new();
    for name in spec
        .get("schedulingGates")
        .items()
        .map(|gate| gate.get("name").placed(gate))
    {
        name.check(names::qualified_name);
        name.unique(&mut gates);
    }

    if spec.get("affinity").is_set() {
        validate_affinity(spec);
    }
}

pub(super) fn validate_node_name(spec: Cursor) {
    spec.get("nodeName").check_if_given(names::dns_subdomain);
}

/// The group of pods that it is scheduled with. `workloadRef` is the older form.
fn validate_group(spec: Cursor) {
    let group = spec.get("schedulingGroup");
    let name = group.get("podGroupName");
    if name.is_set() {
        name.check(names::dns_subdomain);
    } else if group.is_set() {
        name.invalid("must specify one of: `podGroupName`");
    }

    if let Some(workload) = spec.get("workloadRef").if_set() {
        workload.get("name").check(names::dns_subdomain);
        workload.get("podGroup").check(names::dns_label);
        workload
            .get("podGroupReplicaKey")
            .check_if_given(names::dns_label);
    }
}

fn validate_affinity(spec: Cursor) {
    let nodes = spec.at("affinity.nodeAffinity");
    if nodes.get(REQUIRED).is_set() {
        validate_node_selector(nodes.get(REQUIRED));
    }
    for preferred in nodes.get(PREFERRED).items() {
        // A preference for a value that no label can have is merely never met.
        validate_term(preferred.get("preference"), |_| names::Flaws::new());
    }

    for affinity in BETWEEN_PODS
        .map(|path| spec.at(path))
        .into_iter()
        .chain([nodes])
    {
        for weight in affinity
            .get(PREFERRED)
            .items()
            .map(|preferred| preferred.get("weight"))
        {
            if !(1..=100).contains(&weight.int()) {
                weight.invalid("must be in the range 1-100");
            }
        }
    }

    pod_terms(spec).for_each(validate_pod_term);
}

fn validate_pod_term(term: Cursor) {
    validate_selector(term.get("labelSelector"));
    validate_selector(term.get("namespaceSelector"));
    for namespace in term.get("namespaces").strings() {
        if !names::dns_label(namespace).is_empty() {
            term.child("namespace")
                .check_text(namespace, names::dns_label);
        }
    }

    validate_label_keys(term);
    validate_key_list(term, "mismatchLabelKeys");
    let mismatched: HashSet<_> = term.get("mismatchLabelKeys").strings().collect();
    for key in term
        .get("matchLabelKeys")
        .items()
        .filter(|key| mismatched.contains(key.str()))
    {
        key.invalid("exists in both matchLabelKeys and mismatchLabelKeys");
    }

    term.get("topologyKey").require_because("can not be empty");
    term.get("topologyKey").check(names::qualified_name);
}

/// Every `PodAffinityTerm`.
pub(super) fn pod_terms(spec: Cursor) -> impl Iterator<Item = Cursor> {
    BETWEEN_PODS
        .into_iter()
        .map(move |path| spec.at(path))
        .flat_map(|affinity| {
            let preferred = affinity
                .get(PREFERRED)
                .items()
                .map(|weighted| weighted.get("podAffinityTerm"));
            affinity.get(REQUIRED).items().chain(preferred)
        })
}

/// A `NodeSelector` that is set.
pub(crate) fn validate_node_selector(selector: Cursor) {
    let terms = selector.get("nodeSelectorTerms");
    if !terms.is_set() {
        terms.required("must have at least one node selector term");
    }
    terms
        .items()
        .for_each(|term| validate_term(term, names::label_value));
}

fn validate_term(term: Cursor, value_rule: names::Rule) {
    for expression in term.get("matchExpressions").items() {
        let operator = expression.get("operator");
        let values = expression.get("values");
        match (operator.str(), values.len()) {
            ("In" | "NotIn", 1..) | ("Exists" | "DoesNotExist", 0) | ("Gt" | "Lt", 1) => {}
            ("In" | "NotIn", _) => {
                values.required("must be specified when `operator` is 'In' or 'NotIn'")
            }
            ("Gt" | "Lt", _) => {
                values.required("must be specified single value when `operator` is 'Lt' or 'Gt'")
            }
            ("Exists" | "DoesNotExist", _) => values
                .forbidden("may not be specified when `operator` is 'Exists' or 'DoesNotExist'"),
            _ => operator.invalid("not a valid selector operator"),
        }
        expression.get("key").check(names::qualified_name);
        values.items().for_each(|value| _ = value.check(value_rule));
    }

    for expression in term.get("matchFields").items() {
        let key = expression.get("key");
        let operator = expression.get("operator");
        let values = expression.get("values");
        if !matches!(operator.str(), "In" | "NotIn") {
            operator.invalid("not a valid selector operator");
        } else if values.len() != 1 {
            values.required(
                "must be only one value when `operator` is 'In' or 'NotIn' for node field selector",
            );
        }

        if key.str() == "metadata.name" {
            values
                .items()
                .for_each(|value| _ = value.check(names::dns_subdomain));
        } else {
            key.invalid("not a valid field selector key");
        }
    }
}

pub(super) fn validate_pod_tolerations(tolerations: Cursor, allowances: Allowances) {
    let compares = |list: Cursor| {
        list.items()
            .any(|it| matches!(it.get("operator").str(), "Lt" | "Gt"))
    };
    let may_compare = allowances.allows(Gate::TaintTolerationComparisonOperators, |old| {
        compares(old.get("tolerations"))
    });
    let operators: &[_] = if may_compare {
        &["Equal", "Exists", "Lt", "Gt"]
    } else {
        PLAIN_OPERATORS
    };
    validate_tolerations_with(tolerations, operators);
}

/// Those of a runtime class, which never compare numbers.
pub(crate) fn validate_tolerations(tolerations: Cursor) {
    validate_tolerations_with(tolerations, PLAIN_OPERATORS);
}

fn validate_tolerations_with(tolerations: Cursor, operators: &[&str]) {
    for toleration in tolerations.items() {
        let [key, operator, value, effect] =
            ["key", "operator", "value", "effect"].map(|field| toleration.get(field));
        key.check_if_given(names::qualified_name);

        if key.is_zero() && operator.str() != "Exists" {
            operator
                .invalid("operator must be Exists when `key` is empty, which means \"match all values and all keys\"");
        }
        if toleration.get("tolerationSeconds").is_set() && effect.str() != "NoExecute" {
            effect.invalid("effect must be 'NoExecute' when `tolerationSeconds` is set");
        }

        match operator.str() {
            "" | "Equal" => _ = value.placed(operator).check(names::label_value),
            "Exists" if value.is_set() => {
                operator.invalid("value must be empty when `operator` is 'Exists'")
            }
            comparison @ ("Lt" | "Gt") if operators.contains(&comparison) => {
                if skiff_rules::taints::decimal(value.str()).is_none() {
                    value.invalid(
                        "must be a decimal integer of at most 64 bits, without leading zeros",
                    );
                }
            }
            _ => _ = operator.one_of(operators),
        }
        effect.one_of_if_set(&["NoSchedule", "PreferNoSchedule", "NoExecute"]);
    }
}

fn validate_topology_spread(constraints: Cursor, allowances: Allowances) {
    fn identity(constraint: Cursor<'_>) -> (&str, &str) {
        (
            constraint.get("topologyKey").str(),
            constraint.get("whenUnsatisfiable").str(),
        )
    }

    // A stored spec that breaks the rule in force is held to the other one.
    let merges = merges_spread_keys(allowances.release);
    let old_breaks_rule = allowances
        .release
        .on(Gate::MatchLabelKeysInPodTopologySpread)
        && allowances.was_used(|old| {
            let mut constraints = old.get("topologySpreadConstraints").items();
            constraints.any(|it| clashing_keys(it, merges).next().is_some())
        });

    let last: HashMap<_, _> = constraints.items().map(identity).zip(0..).collect();
    for (index, constraint) in constraints.items().enumerate() {
        let action = constraint.get("whenUnsatisfiable");
        let domains = constraint.get("minDomains");

        for count in [constraint.get("maxSkew"), domains]
            .into_iter()
            .filter(|count| count.is_set() && count.int() <= 0)
        {
            count.invalid("must be greater than zero");
        }
        constraint
            .get("topologyKey")
            .require_because("can not be empty");
        action.one_of(&["DoNotSchedule", "ScheduleAnyway"]);

        if last.get(&identity(constraint)) != Some(&index) {
            constraint
                .child("{topologyKey, whenUnsatisfiable}")
                .duplicate();
        }
        if domains.is_set() && action.str() != "DoNotSchedule" {
            domains.invalid("can only use minDomains if whenUnsatisfiable=DoNotSchedule");
        }

        constraint
            .get("nodeAffinityPolicy")
            .one_of_if_set(&["Honor", "Ignore"]);
        constraint
            .get("nodeTaintsPolicy")
            .one_of_if_set(&["Honor", "Ignore"]);
        validate_selector(constraint.get("labelSelector"));
        if merges != old_breaks_rule {
            validate_label_keys(constraint);
        } else {
            validate_key_list(constraint, "matchLabelKeys");
            clashing_keys(constraint, false).for_each(|key| key.invalid(KEY_CLASH));
        }
    }
}

fn validate_key_list(term: Cursor, field: &'static str) {
    let keys = term.get(field);
    if keys.is_set() && !term.get("labelSelector").is_set() {
        return keys.forbidden("must not be specified when labelSelector is not set");
    }
    keys.items()
        .for_each(|key| _ = key.check(names::qualified_name));
}

fn merges_spread_keys(release: Release) -> bool {
    release.on(Gate::MatchLabelKeysInPodTopologySpread)
        && release.on(Gate::MatchLabelKeysInPodTopologySpreadSelectorMerge)
}

fn validate_label_keys(term: Cursor) {
    validate_key_list(term, "matchLabelKeys");
    if !term.get("matchLabelKeys").is_set() {
        return;
    }

    let positions: HashMap<_, usize> = term.get("matchLabelKeys").strings().zip(0..).collect();
    for key in clashing_keys(term, true) {
        let position = positions[key.str()];
        key.rooted(&format!("{}[{position}]", term.path()))
            .invalid(KEY_CLASH);
    }
}

/// The `matchLabelKeys` that the selector names too. One that they were merged into names each once already.
fn clashing_keys(term: Cursor, is_merged: bool) -> impl Iterator<Item = Cursor> {
    let mut mentions = HashMap::<_, usize>::new();
    let expressions = term.at("labelSelector.matchExpressions").items();
    let selected = expressions.map(|expression| expression.get("key").str());
    for key in selected.chain(term.at("labelSelector.matchLabels").keys()) {
        *mentions.entry(key).or_default() += 1;
    }

    let keys = term.get("matchLabelKeys").items();
    keys.filter(move |key| mentions.get(key.str()) > Some(&is_merged.into()))
}

/// Writes the new pod's own values for `matchLabelKeys` and `mismatchLabelKeys` into the selectors beside them.
pub(super) fn merge_label_keys(pod: &mut Editor, release: Release) {
    if !pod.at("spec.affinity").is_set() && !pod.at("spec.topologySpreadConstraints").is_set() {
        return;
    }

    let labels = pod.at("metadata.labels").value().clone();
    let merge = |mut term: Editor, lists: &[(&'static str, &str)]| {
        let wanted = lists
            .iter()
            .flat_map(|(list, operator)| term.at(list).strings().map(move |key| (key, operator)));
        let added: Vec<_> = wanted
            .filter_map(|(key, operator)| {
                Some(json!({"key": key, "operator": operator, "values": [labels.get(key)?]}))
            })
            .collect();
        if let Some(mut selector) = term.edit("labelSelector").filter(|_| !added.is_empty()) {
            let present = selector
                .at("matchExpressions")
                .items()
                .map(|expression| expression.value().clone());
            selector.set("matchExpressions", present.chain(added).collect::<Vec<_>>());
        }
    };

    let both = [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")];
    let mut spec = pod.ensure("spec");
    if merges_spread_keys(release) {
        spec.items("topologySpreadConstraints")
            .for_each(|constraint| merge(constraint, &both[..1]));
    }

    for path in BETWEEN_PODS {
        let Some(mut affinity) = spec.edit(path) else {
            continue;
        };
        affinity.items(REQUIRED).for_each(|term| merge(term, &both));
        affinity
            .items(PREFERRED)
            .for_each(|mut weighted| merge(weighted.ensure("podAffinityTerm"), &both));
    }
}
