//! What one sync of an autoscaler leaves for the next.
//!
//! An autoscaler is synced every 15 seconds, and mostly finds that nothing has changed. A memo spares it the reading. It
//! is dropped as soon as an informer sees the target or one of its pods change.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use skiff_meta::LabelSelector;
use skiff_runtime::{Key, Meta, Text, group_of};

use super::client::Usage;
use super::model::{Autoscaler, Pod, Reference};
use crate::manager::Manager;
use crate::model::{self, Deployment, StatefulSet};

#[derive(Default)]
pub(super) struct Memo {
    /// As the target's scale gives it. The next two are of the pods that it picks.
    pub(super) selector: String,
    pub(super) pods: Option<Arc<[Pod]>>,
    pub(super) usage: Option<Usage>,
    /// Set if the same usage would lead to the same proposal again.
    pub(super) proposal: Option<LastProposal>,
    /// Of the autoscaler, as the sync left it.
    pub(super) resource_version: String,
}

#[derive(Clone, Copy)]
pub(super) struct LastProposal {
    pub(super) current: i64,
    pub(super) proposed: i64,
}

/// By the keys of autoscalers.
#[derive(Default)]
pub(super) struct Memos(Mutex<BTreeMap<Key, Entry>>);

/// It stays while a sync has the memo, so that a change meanwhile is not missed.
#[derive(Default)]
struct Entry {
    target: Text,
    selector: Option<LabelSelector>,
    memo: Memo,
}

impl Memos {
    pub(super) fn start(manager: &mut Manager) -> Arc<Self> {
        let memos = Arc::<Self>::default();

        let of_pods = memos.clone();
        manager
            .shared_informer::<model::Pod>()
            .on_touch(move |pod| {
                let labels = &pod.metadata.labels;
                of_pods.drop_if(&pod.metadata.namespace, |entry| {
                    let selector = entry.selector.as_ref();
                    selector.is_some_and(|selector| selector.matches(|key| labels.get(key)))
                });
            });

        let of_deployments = memos.clone();
        manager
            .shared_informer::<Deployment>()
            .on_touch(move |it| of_deployments.note_target(&it.metadata));
        let of_sets = memos.clone();
        manager
            .shared_informer::<StatefulSet>()
            .on_touch(move |it| of_sets.note_target(&it.metadata));

        memos
    }

    /// Whether a change to such a target is seen. Any other's scale must be read at each sync.
    pub(super) fn follows(target: &Reference) -> bool {
        group_of(&target.api_version) == "apps"
            && matches!(&*target.kind, "Deployment" | "StatefulSet")
    }

    /// An empty one, if there is none.
    pub(super) fn take(&self, autoscaler: &Autoscaler) -> Memo {
        let mut entries = self.0.lock();
        let entry = entries.entry(autoscaler.metadata.key()).or_default();
        entry.target = autoscaler.spec.scale_target_ref.name.clone();
        std::mem::take(&mut entry.memo)
    }

    /// Makes `memo` one about the pods of this selector. It must be called before they are read.
    pub(super) fn select(&self, key: &Key, memo: &mut Memo, selector: &str) {
        if memo.selector == selector {
            return;
        }

        *memo = Memo {
            selector: selector.into(),
            ..Memo::default()
        };
        if let Some(entry) = self.0.lock().get_mut(key) {
            entry.selector = LabelSelector::parse(selector).ok();
        }
    }

    /// Unless something has changed since it was taken.
    pub(super) fn put_back(&self, key: &Key, memo: Memo) {
        if let Some(entry) = self.0.lock().get_mut(key) {
            entry.memo = memo;
        }
    }

    pub(super) fn remove(&self, key: &Key) {
        self.0.lock().remove(key);
    }

    fn note_target<A>(&self, target: &Meta<A>) {
        self.drop_if(&target.namespace, |entry| entry.target == target.name);
    }

    fn drop_if(&self, namespace: &Text, is_affected: impl Fn(&Entry) -> bool) {
        let mut entries = self.0.lock();
        let affected: Vec<_> = entries
            .range(Key::new(namespace.clone(), Text::default())..)
            .take_while(|(key, _)| key.namespace == *namespace)
            .filter(|(_, entry)| is_affected(entry))
            .map(|(key, _)| key.clone())
            .collect();

        for key in affected {
            entries.remove(&key);
        }
    }
}
