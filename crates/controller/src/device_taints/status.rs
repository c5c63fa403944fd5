//! The condition that says how far a DeviceTaintRule's evictions have come.

use std::collections::BTreeSet;

use skiff_runtime::{Condition, Key};

use super::model::{Caches, Rule, devices_of};

pub(super) const EVICTION_IN_PROGRESS: &str = "EvictionInProgress";

/// `evicted` is how many pods the rule has cost so far.
pub(super) fn condition(rule: &Rule, caches: &Caches, evicted: usize) -> Condition {
    let claims = caches.claims.all();
    let doomed = claims
        .iter()
        .filter(|claim| rule.eviction_time(claim).is_some());
    let pods: BTreeSet<Key> = doomed
        .flat_map(|claim| caches.users_of(claim))
        .map(|pod| pod.metadata.key())
        .collect();

    let namespaces: BTreeSet<_> = pods.iter().map(|pod| &pod.namespace).collect();
    let namespaces = counted(namespaces.len(), "namespace", "different namespaces");

    let (reason, mut sentences) = match &*rule.spec.taint.effect {
        "NoExecute" if !pods.is_empty() => {
            let pods = counted(pods.len(), "pod needs", "pods need");
            (
                "PodsPendingEviction",
                vec![format!("{pods} to be evicted in {namespaces}.")],
            )
        }
        "NoExecute" if evicted > 0 => ("Completed", Vec::new()),
        "NoExecute" => ("NotStarted", Vec::new()),
        "None" => {
            let allocated = claims
                .iter()
                .flat_map(|it| devices_of(it))
                .filter(|it| rule.selects(it));
            let pods = counted(pods.len(), "pod", "pods");
            let sentences = vec![
                counted(published(rule, caches), "published device selected.", "published devices selected."),
                counted(allocated.count(), "allocated device selected.", "allocated devices selected."),
                format!("{pods} would be evicted in {namespaces} if the effect was NoExecute."),
                "This information will not be updated again. Recreate the DeviceTaintRule to trigger an update.".into(),
            ];
            ("NoEffect", sentences)
        }
        _ => (
            "OtherEffect",
            vec!["Eviction only happens for the NoExecute effect.".into()],
        ),
    };

    if evicted > 0 {
        sentences.push(format!(
            "{} evicted since starting the controller.",
            counted(evicted, "pod", "pods")
        ));
    }
    Condition {
        observed_generation: Some(rule.metadata.generation),
        ..Condition::new(
            EVICTION_IN_PROGRESS,
            reason == "PodsPendingEviction",
            reason,
            &sentences.join(" "),
        )
    }
}

fn published(rule: &Rule, caches: &Caches) -> usize {
    let pools: BTreeSet<_> = caches
        .slices
        .all()
        .iter()
        .map(|slice| slice.pool())
        .collect();

    let mut count = 0;
    for slice in pools
        .into_iter()
        .flat_map(|pool| caches.current_slices(pool))
    {
        let (driver, pool) = slice.spec.pool();
        let devices = slice.spec.device_taints();
        count += devices
            .filter(|(name, _)| rule.spec.selects(driver, pool, name))
            .count();
    }
    count
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
