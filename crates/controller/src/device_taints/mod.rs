//! Evicts the pods whose devices have a `NoExecute` taint that their claims do not tolerate.

mod model;
mod status;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use skiff_chance::HashMap;
use skiff_release::Gate;
use skiff_runtime::resources::PODS;
use skiff_runtime::{Condition, Event, Key, Next, Queue, Recorder, Text, Time, if_found};

use self::model::{Caches, Rule, Slice};
use crate::manager::{DONE, Manager, Outcome, Reconcile, keys};
use crate::model::{DISRUPTION_TARGET, Pod, ResourceClaim};
use crate::{changes, nodes, writes};

/// A burst of evictions shares one update of a rule's status.
const STATUS_DELAY: Duration = Duration::from_secs(1);

pub(crate) fn start(manager: &mut Manager) {
    let release = manager.release;
    if !release.on(Gate::DynamicResourceAllocation) || !release.on(Gate::DRADeviceTaints) {
        return;
    }

    let rules = skiff_devices::taint_rules_version(release).map(|version| {
        manager.fall_back_to::<Rule>(version);
        manager.informer()
    });
    let has_status = rules.is_some() && release.has(changes::TAINT_RULE_STATUS);
    let controller = Arc::new(Controller {
        caches: Caches {
            pods: manager.informer(),
            claims: manager.informer(),
            slices: manager.informer(),
            rules,
        },
        recorder: manager.recorder.named("device-taint-eviction-controller"),
        rule_queue: has_status.then(|| manager.queue_for::<Rule>()),
        pending: Mutex::default(),
        evicted: Mutex::default(),
    });

    if let Some(queue) = controller.rule_queue.clone() {
        manager.run_workers(
            "status of DeviceTaintRule",
            2,
            queue,
            RuleReconciler(controller.clone()),
        );
    }
    let queue = watch(manager, &controller.caches);
    manager.run_workers(
        "device taint eviction of",
        32,
        queue,
        PodReconciler(controller),
    );
}

/// While no taint evicts, no pod is looked at.
fn watch(manager: &mut Manager, all: &Caches) -> Queue {
    let queue = Queue::default();

    let caches = all.clone();
    manager.watch(&queue, move |pod: &Pod| {
        let may_go = !pod.devices.is_empty() && pod.node.is_some() && caches.has_evicting_taints();
        may_go.then(|| pod.metadata.key())
    });

    let caches = all.clone();
    manager.watch(&queue, move |claim: &ResourceClaim| {
        match caches.has_evicting_taints() {
            true => keys(caches.users_of(claim)),
            false => Vec::new(),
        }
    });

    let caches = all.clone();
    manager.watch(&queue, move |slice: &Slice| {
        let (driver, pool) = slice.spec.pool();
        match slice.evicts() {
            true => keys(caches.users_of_any(|it| it.driver == *driver && it.pool == *pool)),
            false => Vec::new(),
        }
    });

    let caches = all.clone();
    if caches.rules.is_some() {
        manager.watch_if(
            &queue,
            |old: &Rule, new| old.spec != new.spec,
            move |rule| {
                keys(caches.users_of_any(|it| rule.spec.taint.evicts() && rule.selects(it)))
            },
        );
    }
    queue
}

struct Controller {
    caches: Caches,
    recorder: Recorder,
    /// If rules have a status.
    rule_queue: Option<Queue>,
    /// The pods that wait for their toleration to end, with the rules that they wait under.
    pending: Mutex<HashMap<Key, Vec<Key>>>,
    /// By rule, its uid and how many pods it has evicted.
    evicted: Mutex<HashMap<Key, (Text, usize)>>,
}

struct PodReconciler(Arc<Controller>);
struct RuleReconciler(Arc<Controller>);

impl Reconcile for PodReconciler {
    async fn reconcile(&self, key: Key) -> Outcome {
        let controller = &*self.0;
        let Controller {
            caches, pending, ..
        } = controller;
        caches.synced().await;
        caches.pods.caught_up().await?;

        let waited_under = pending.lock().remove(&key);
        controller.update_later(waited_under.iter().flatten());
        let Some(pod) = caches
            .pods
            .get(&key)
            .filter(|it| !it.metadata.is_deleting())
        else {
            return DONE;
        };

        let claims = caches.claims_of(&pod);
        let mut rules = caches.evicting_rules();
        let by_rule = |rule: &Rule| {
            claims
                .iter()
                .filter_map(|claim| rule.eviction_time(claim))
                .min()
        };
        rules.retain(|rule| by_rule(rule).is_some());

        let by_slices = claims
            .iter()
            .filter_map(|claim| caches.eviction_time(claim));
        let Some(due) = by_slices
            .chain(rules.iter().filter_map(|rule| by_rule(rule)))
            .min()
        else {
            if waited_under.is_some() {
                controller.record(&pod, "Cancelling deletion");
            }
            return DONE;
        };

        let rule_keys = keys(rules.clone());
        controller.update_later(&rule_keys);
        if let Some(wait) = Time::now().until(due) {
            pending.lock().insert(key, rule_keys);
            return Ok(Next::After(wait));
        }

        controller.evict(&pod, &rules).await?;
        controller.update_later(&rule_keys);
        DONE
    }
}

impl Reconcile for RuleReconciler {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Controller {
            caches, evicted, ..
        } = &*self.0;
        let Some(rules) = &caches.rules else {
            return DONE;
        };
        caches.synced().await;
        caches.pods.caught_up().await?;
        rules.caught_up().await?;

        let Some(rule) = rules.get(&key) else {
            evicted.lock().remove(&key);
            return DONE;
        };

        // A rule without an effect is a dry run, which is reported once.
        let old = Condition::find(&rule.status.conditions, status::EVICTION_IN_PROGRESS);
        let old = old.filter(|it| it.observed_generation == Some(rule.metadata.generation));
        if old.is_some() && !rule.spec.taint.evicts() {
            return DONE;
        }

        let count = evicted
            .lock()
            .get(&key)
            .filter(|(uid, _)| *uid == rule.metadata.uid)
            .map_or(0, |it| it.1);
        let mut new = status::condition(&rule, caches, count);
        if old.is_none_or(|old| old.reason != new.reason || old.message != new.message) {
            new.last_transition_time = Some(Time::now());
            let patch = writes::guarded(&rule.metadata, json!({"status": {"conditions": [new]}}));
            if_found(rules.api().merge_status(&key, &patch).await)?;
        }
        DONE
    }
}

impl Controller {
    async fn evict(&self, pod: &Pod, rules: &[Arc<Rule>]) -> Result<(), skiff_runtime::ApiError> {
        let api = self.caches.pods.api();
        let condition = Condition::new(
            DISRUPTION_TARGET,
            true,
            "DeletionByDeviceTaintManager",
            "Device Taint manager: deleting due to NoExecute taint",
        );
        nodes::set_pod_condition(api, pod, condition, Value::Null).await?;
        if_found(api.delete(&pod.metadata, json!({})).await)?;
        self.record(pod, "Marking for deletion");

        let mut evicted = self.evicted.lock();
        for Rule { metadata, .. } in rules
            .iter()
            .map(Arc::as_ref)
            .filter(|_| self.rule_queue.is_some())
        {
            let before = evicted
                .get(&metadata.key())
                .filter(|(uid, _)| *uid == metadata.uid);
            let count = before.map_or(0, |(_, count)| *count) + 1;
            evicted.insert(metadata.key(), (metadata.uid.clone(), count));
        }
        Ok(())
    }

    fn update_later<'a>(&self, rules: impl IntoIterator<Item = &'a Key>) {
        if let Some(queue) = &self.rule_queue {
            rules
                .into_iter()
                .for_each(|rule| queue.add_after(rule.clone(), STATUS_DELAY));
        }
    }

    fn record(&self, pod: &Pod, message: &str) {
        let event = Event::normal("DeviceTaintManagerEviction", message);
        self.recorder.record(&PODS, &pod.metadata, event);
    }
}
