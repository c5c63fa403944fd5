//! Gives each ClusterRole that has an `aggregationRule` the rules of the roles that it selects.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use skiff_meta::LabelSelector;
use skiff_runtime::{
    ApiError, Informer, Key, Meta, Next, NoAnnotations, Object, Queue, Resource, SharedInformer,
    View,
};

use crate::Manager;

const CLUSTER_ROLES: Resource = Resource::new(
    "rbac.authorization.k8s.io/v1",
    "ClusterRole",
    "clusterroles",
);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Role {
    metadata: Meta,
    rules: Option<Vec<Value>>,
    aggregation_rule: Option<Value>,
}

impl Object for Role {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

pub(crate) fn start(manager: &mut Manager) {
    let mut shared_informer =
        SharedInformer::<Role>::new(&manager.connection, CLUSTER_ROLES, View::All);
    let queue = Queue::default();
    let roles = shared_informer.informer();
    let handler_queue = queue.clone();
    // Any role may be a part of any other, so they share one key.
    shared_informer.on_change(move |_, _| handler_queue.add("ClusterRoles"));
    manager.tasks.spawn(shared_informer.run());
    manager.measure(&queue, "aggregation of");
    manager
        .tasks
        .spawn(async move { queue.work("aggregation of", 1, |_| reconcile(&roles)).await });
}

async fn reconcile(roles: &Informer<Role>) -> Result<Next, ApiError> {
    let mut outcome = Ok(Next::OnChange);
    let all = roles.all();
    for role in all.iter().filter(|role| role.aggregation_rule.is_some()) {
        outcome = fill(&role.metadata.key(), roles).await.and(outcome);
    }
    outcome
}

async fn fill(key: &Key, roles: &Informer<Role>) -> Result<(), ApiError> {
    // Roles that select each other settle only if each sees the write before it.
    roles.caught_up().await?;
    if let Some(role) = roles.get(key)
        && let Some(rules) = corrected_rules(&role, roles.all())
    {
        let metadata = json!({"resourceVersion": role.metadata.resource_version});
        roles
            .api()
            .patch(key, &json!({"metadata": metadata, "rules": rules}))
            .await?;
    }

    Ok(())
}

/// By selector, then by the name of the part, each rule once. `None` if they are right as they are.
fn corrected_rules(whole: &Role, mut roles: Vec<Arc<Role>>) -> Option<Vec<Value>> {
    let selectors = whole.aggregation_rule.as_ref()?["clusterRoleSelectors"]
        .as_array()
        .into_iter()
        .flatten();
    roles.retain(|role| role.metadata.name != whole.metadata.name);
    roles.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));

    let mut rules = Vec::new();
    for selector in
        selectors.filter_map(|selector| LabelSelector::from_value(&selector.clone().into()).ok())
    {
        let parts = roles
            .iter()
            .filter(|role| selector.matches(|key| role.metadata.labels.get(key)));
        for rule in parts.flat_map(|part| part.rules.iter().flatten()) {
            if !rules.contains(rule) {
                rules.push(rule.clone());
            }
        }
    }

    (rules != whole.rules.as_deref().unwrap_or_default()).then_some(rules)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn a_whole_has_the_rules_of_its_parts_and_no_others() {
        let role = |name, label: &str, rules| json!({"metadata": {"name": name, "labels": {label: "y"}}, "rules": rules});
        let parts = [
            role("c", "x", json!([3, 1])),
            role("b", "x", json!([1, 2])),
            role("a", "z", json!([4])),
        ];
        for (labels, rules, expected) in [
            (vec!["x"], json!(null), Some(json!([1, 2, 3]))),
            (vec!["x", "z"], json!([9]), Some(json!([1, 2, 3, 4]))),
            (vec!["x"], json!([1, 2, 3]), None),
            (vec!["none"], json!([9]), Some(json!([]))),
        ] {
            let selectors: Vec<_> = labels
                .iter()
                .map(|&label| json!({"matchLabels": {label: "y"}}))
                .collect();
            let aggregates = json!({"aggregationRule": {"clusterRoleSelectors": selectors}});
            let whole: Arc<Role> = fixture(role("whole", "x", rules), aggregates);
            let all = parts
                .iter()
                .map(|part| fixture(part.clone(), json!({})))
                .chain([whole.clone()])
                .collect();

            assert_eq!(
                corrected_rules(&whole, all).map(Value::from),
                expected,
                "{labels:?}"
            );
        }
    }
}
