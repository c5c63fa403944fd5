//! Keeps each ResourceQuota's status in step with its spec and with the objects that it counts.
//!
//! Admission adds to `status.used` before an object is stored, so a recount can miss what is on its
//! way. What the watches show to have left is given back at once; any other surplus only once the
//! quota has been quiet.

mod device_classes;
mod monitors;
mod recount;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use skiff_chance::{HashMap, HashSet};
use skiff_clock::Instant;
use skiff_release::Release;
use skiff_rules::quota::{Accounting, Amounts, DEVICE_CLAIMS, Scope, amounts};
use skiff_runtime::resources::RESOURCE_QUOTAS;
use skiff_runtime::{
    ApiError, Informer, Key, Meta, Next, NoAnnotations, Object, Queue, SharedInformer, Term, Text,
    Time, View,
};
use skiff_value::Value;

use self::device_classes::DeviceClass;
use self::monitors::{Monitor, MonitorState, Monitors, Objects};
use self::recount::UsageSum;
use crate::Manager;
use crate::manager::{DONE, Outcome, Reconcile};

/// The charges of a quota that is unchanged for this long expire. skiff's apiserver renews those of
/// slow writes.
const QUIET: Duration = Duration::from_secs(2);
/// A burst of changes shares one recount.
const BATCH_DELAY: Duration = Duration::from_millis(25);

#[derive(Deserialize)]
#[serde(from = "Wire")]
struct Quota {
    metadata: Meta,
    wanted: Amounts,
    scopes: Vec<Scope>,
    hard: Amounts,
    used: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire<A: Default = NoAnnotations> {
    metadata: Meta<A>,
    spec: Value,
    status: Value,
}

impl From<Wire> for Quota {
    fn from(
        Wire {
            metadata,
            spec,
            status,
        }: Wire,
    ) -> Self {
        let [wanted, hard, used] = [&spec["hard"], &status["hard"], &status["used"]].map(amounts);
        Self {
            metadata,
            wanted,
            scopes: Scope::all_of(&spec),
            hard,
            used,
        }
    }
}

impl Object for Quota {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn terms(&self) -> Vec<Term> {
        vec![Term::Selects(self.metadata.namespace.clone(), None)]
    }
}

impl Quota {
    /// The resources that it counts, as `plural.group`.
    fn resources(&self, release: Release) -> std::collections::BTreeSet<String> {
        let accounting = Accounting::new(release);
        self.wanted
            .keys()
            .flat_map(|name| accounting.resources(name))
            .map(|resource| resource.to_string())
            .collect()
    }
}

pub(crate) fn start(manager: &mut Manager) {
    let mut shared_informer =
        SharedInformer::<Quota>::new(&manager.connection, RESOURCE_QUOTAS, View::All);
    let queue = Queue::default();
    let quotas = shared_informer.informer();
    let release = manager.release;
    let monitors = Arc::new(Monitors::new(&manager.connection, release, &quotas, &queue));
    let device_classes = device_classes::watch(manager, &quotas, &queue);

    let handler_queue = queue.clone();
    let watched = monitors.clone();
    shared_informer.on_change(move |old, new| {
        if old.map(|quota| quota.resources(release)) != new.map(|quota| quota.resources(release)) {
            watched.resync();
        }
        let Some(quota) = new.or(old) else { return };
        let key = quota.metadata.key();
        if quota.hard == quota.wanted {
            handler_queue.add_after(key, BATCH_DELAY)
        } else {
            handler_queue.add(key)
        }
    });

    manager.tasks.spawn(shared_informer.run());
    manager.tasks.spawn(monitors.clone().run());

    let controller = Controller {
        release,
        device_classes,
        quotas,
        monitors,
        states: Mutex::default(),
    };
    manager.run_workers("usage of quota", 16, queue, controller);
}

struct Controller {
    release: Release,
    /// `None` if they do not matter to quotas.
    device_classes: Option<Informer<DeviceClass>>,
    quotas: Informer<Quota>,
    monitors: Arc<Monitors>,
    states: Mutex<HashMap<Key, QuotaState>>,
}

/// What is remembered of one quota.
struct QuotaState {
    seen: Arc<Quota>,
    /// When `seen` was first looked at.
    since: Instant,
    /// The last count that `status.used` is known to cover.
    last: Arc<Count>,
}

#[derive(Default)]
struct Count {
    amounts: Amounts,
    uids: HashSet<Text>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.quotas.caught_up().await?;
        let Some(quota) = self.quotas.get(&key) else {
            self.states.lock().remove(&key);
            return DONE;
        };
        let (until_quiet, last) = self.look_up(&quota);

        let resources = quota.resources(self.release);
        let accounting = self.accounting(&key.namespace, &resources).await;
        let now = Time::now();
        let mut watched = Vec::new();

        // `stayed` counts only the objects that the last count had too.
        let mut usage = UsageSum::new(now);
        let mut stayed = UsageSum::new(now);
        for resource in resources {
            match self.monitors.state_of(&resource) {
                MonitorState::Watched(monitor) => {
                    let objects = monitor.objects_in(&key.namespace);
                    usage.add(&accounting, &quota, &resource, objects.values());
                    let known = objects.iter().filter(|(uid, _)| last.uids.contains(*uid));
                    stayed.add(
                        &accounting,
                        &quota,
                        &resource,
                        known.map(|(_, object)| object),
                    );
                    watched.push((monitor, objects));
                }
                // Limits without their usage refuse every write, so it is worth a short wait for
                // the first list.
                MonitorState::Awaited if !until_quiet.is_zero() => {
                    return Ok(Next::After(until_quiet));
                }
                MonitorState::Awaited | MonitorState::NotServed => {}
            }
        }

        let mut used =
            recount::cautious_usage(&quota, &last.amounts, &stayed.counted, &usage.counted);
        let has_surplus = usage
            .counted
            .iter()
            .any(|(name, count)| used.get(name) != Some(count));
        if has_surplus && until_quiet.is_zero() {
            self.confirm_count(&quota, &watched).await?;
            used.extend(usage.counted.clone());
        }

        if let Some(patch) = recount::status_patch(&quota, &used) {
            self.quotas.api().patch_status(&key, &patch).await?;
        }

        let again = usage
            .until_expiry()
            .into_iter()
            .chain(has_surplus.then_some(until_quiet))
            .min();

        let uids = watched
            .into_iter()
            .flat_map(|(_, objects)| objects.into_keys())
            .collect();
        let count = Arc::new(Count {
            amounts: usage.counted,
            uids,
        });

        self.states
            .lock()
            .entry(key)
            .and_modify(|state| state.last = count);
        Ok(again.into())
    }
}

impl Controller {
    /// The rules for a quota that counts `resources`.
    async fn accounting(
        &self,
        namespace: &Text,
        resources: &std::collections::BTreeSet<String>,
    ) -> Accounting {
        let mut accounting = Accounting::new(self.release);
        if let Some(classes) = &self.device_classes
            && resources.contains(&DEVICE_CLAIMS.to_string())
        {
            classes.synced().await;
            for class in classes.all() {
                accounting.add_device_class(&class.metadata.name, class.extended_resource());
            }
            if let MonitorState::Watched(pods) = self.monitors.state_of("pods") {
                for pod in pods.objects_in(namespace).values() {
                    accounting.add_pod(&pod.footprint);
                }
            }
        }
        accounting
    }

    /// How much longer the quota must stay as it is to count as quiet, and its last count.
    fn look_up(&self, quota: &Arc<Quota>) -> (Duration, Arc<Count>) {
        let fresh = |last| QuotaState {
            seen: quota.clone(),
            since: Instant::now(),
            last,
        };
        let mut states = self.states.lock();

        let state = states
            .entry(quota.metadata.key())
            .or_insert_with(|| fresh(Arc::default()));
        if state.seen.metadata.uid != quota.metadata.uid {
            *state = fresh(Arc::default());
        } else if state.seen.metadata.resource_version != quota.metadata.resource_version {
            *state = fresh(state.last.clone());
        }

        (
            QUIET.saturating_sub(state.since.elapsed()),
            state.last.clone(),
        )
    }

    /// Makes sure that nothing beyond the `watched` objects is stored or can still be stored on an
    /// old charge.
    async fn confirm_count(
        &self,
        quota: &Quota,
        watched: &[(Arc<Monitor>, Objects)],
    ) -> Result<(), ApiError> {
        // In this order, a write on an old charge is either refused or among what is stored.
        self.quotas.api().expire_charges(&quota.metadata).await?;
        for (monitor, objects) in watched {
            if !monitor
                .covers_what_is_stored(&quota.metadata.namespace, objects)
                .await?
            {
                return Err(ApiError::Stale);
            }
        }
        Ok(())
    }
}
