//! Advice about deprecated node labels, which pods, volumes and storage classes can select by.

use super::common::warn;
use crate::Cursor;

/// What to say about a node label that is no longer set.
pub(crate) fn deprecated_node_label(key: &str) -> Option<&'static str> {
    Some(match key {
        "beta.kubernetes.io/arch" => "deprecated since v1.14; use \"kubernetes.io/arch\" instead",
        "beta.kubernetes.io/os" => "deprecated since v1.14; use \"kubernetes.io/os\" instead",
        "beta.kubernetes.io/instance-type" => {
            "deprecated since v1.17; use \"node.kubernetes.io/instance-type\" instead"
        }
        "failure-domain.beta.kubernetes.io/region" => {
            "deprecated since v1.17; use \"topology.kubernetes.io/region\" instead"
        }
        "failure-domain.beta.kubernetes.io/zone" => {
            "deprecated since v1.17; use \"topology.kubernetes.io/zone\" instead"
        }
        "node-role.kubernetes.io/master" => "use \"node-role.kubernetes.io/control-plane\" instead",
        _ => return None,
    })
}

/// For a field that holds the key of a node label.
pub(crate) fn node_label_warnings(key: Cursor, warnings: &mut Vec<String>) {
    if let Some(advice) = deprecated_node_label(key.str()) {
        warn(warnings, key, format_args!("{} is {advice}", key.str()));
    }
}

pub(crate) fn node_term_warnings(term: Cursor, warnings: &mut Vec<String>) {
    for expression in term.get("matchExpressions").items() {
        node_label_warnings(expression.get("key"), warnings);
        for value in expression.get("values").items() {
            for flaw in skiff_meta::names::label_value(value.str()) {
                warn(
                    warnings,
                    value,
                    format_args!("{} is invalid, {flaw}", value.str()),
                );
            }
        }
    }
}
