//! Lets a deleted PodGroup go once all of its pods have ended.

use serde::Deserialize;
use skiff_release::Gate;
use skiff_runtime::resources::PODS;
use skiff_runtime::{Informer, Key, Meta, NoAnnotations, Resource, Term, Text, View};

use crate::manager::{DONE, Manager, Outcome, Reconcile, watched};
use crate::writes;

/// Admission puts it on every new group.
const FINALIZER: &str = "scheduling.k8s.io/podgroup-protection";

#[derive(Deserialize)]
struct PodGroup {
    metadata: Meta,
}

watched!(
    PodGroup,
    NoAnnotations,
    Resource::new("scheduling.k8s.io/v1beta1", "PodGroup", "podgroups"),
    view: View::Metadata,
);

/// A pod that has not ended. It has its own cache, so that clusters without groups pay nothing.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Member {
    metadata: Meta,
    spec: MemberSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MemberSpec {
    scheduling_group: SchedulingGroup,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SchedulingGroup {
    pod_group_name: Option<Text>,
}

impl Member {
    fn group(&self) -> Option<Key> {
        let name = self.spec.scheduling_group.pod_group_name.clone()?;
        Some(Key::new(self.metadata.namespace.clone(), name))
    }
}

watched!(
    Member,
    NoAnnotations,
    PODS,
    view: View::Fields("status.phase!=Succeeded,status.phase!=Failed"),
    terms: |pod: &Member| Vec::from_iter(pod.group().map(members_of)),
);

fn members_of(group: Key) -> Term {
    Term::Refers("group", group)
}

pub(crate) fn start(manager: &mut Manager) {
    if !manager.release.on(Gate::GenericWorkload) {
        return;
    }

    manager.fall_back_to::<PodGroup>("scheduling.k8s.io/v1alpha2");
    let queue = manager.queue_for::<PodGroup>();
    manager.watch_existence(&queue, Member::group);

    let controller = Controller {
        groups: manager.informer(),
        members: manager.informer(),
    };
    manager.run_workers(FINALIZER, 4, queue, controller);
}

struct Controller {
    groups: Informer<PodGroup>,
    members: Informer<Member>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.members.synced().await;
        let Some(group) = self.groups.get(&key) else {
            return DONE;
        };

        if group.metadata.is_deleting() && self.members.count(&members_of(key)) == 0 {
            writes::remove_finalizer(self.groups.api(), &group.metadata, FINALIZER).await?;
        }
        DONE
    }
}
