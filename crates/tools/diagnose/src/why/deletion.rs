//! The rules for objects that are being deleted: which finalizer holds them, and which objects are
//! left.

use skiff_meta::time::human_duration;
use skiff_runtime::Meta;

use super::analyzer::Analyzer;
use super::cache::ReadError;
use super::components::GRACE_SECONDS;
use super::diagnosis::{Phase, Recovery};
use super::model::{Object, Pod, items, text};
use crate::kinds::{NAMESPACES, NODES, PODS, is_events};
use crate::wording::some;

/// The conditions in which the namespace controller says what it could not do.
const FAILURES: [(&str, &str); 3] = [
    (
        "NamespaceDeletionDiscoveryFailure",
        "bring that API's server back, or delete its APIService",
    ),
    (
        "NamespaceDeletionGroupVersionParsingFailure",
        "correct or delete that APIService",
    ),
    (
        "NamespaceDeletionContentFailure",
        "remove what refuses the deletion, such as a webhook",
    ),
];

impl<'f> Analyzer<'f> {
    pub(super) fn deletion(&mut self, object: &'f Object) {
        let meta = &object.metadata;
        let found = self.count_findings(|analyzer| {
            if object.resource == NAMESPACES {
                analyzer.terminating_namespace(object);
            }
            if object.resource == NODES && analyzer.is_named() {
                analyzer.drain(object);
            }
            analyzer.finalizers(meta, &object.address());
        });
        if found.all == 0 {
            self.report(Phase::Deletion.underway("Terminating", "it is being deleted"));
        }
    }

    pub(super) fn pod_deletion(&mut self, pod: &'f Pod) {
        let meta = &pod.metadata;
        let address = format!("{} -n {}", pod.label(), meta.namespace);

        // A pod's deletionTimestamp is the end of its grace period.
        let overdue = self.age(meta.deletion_timestamp);
        let node = pod.node();
        let found = self.count_findings(|analyzer| analyzer.finalizers(meta, &address));
        if meta.deletion_grace_period_seconds == Some(0) && found.all > 0 {
            return;
        }

        let state = self.cache.get(&NODES, "", node);
        if let Some(dead) = state.ok().filter(|it| !it.is_ready() && !self.is_named()) {
            return self.report_outage(dead);
        }

        let is_dead = matches!(
            state.map(Object::is_ready),
            Ok(false) | Err(ReadError::NotFound)
        );
        if is_dead || overdue > 2 * GRACE_SECONDS {
            let detail = match is_dead {
                true => format!(
                    "node {node} is not ready, so no kubelet confirms that the pod has stopped"
                ),
                false => format!(
                    "the kubelet of node {node} has not stopped it, {} after its grace period",
                    human_duration(overdue)
                ),
            };

            let fix = format!(
                "mend the node, or once the containers are surely dead: kubectl delete {address} --force"
            );
            self.report_shared(format!("unconfirmed {node}"), || {
                Phase::Deletion
                    .cause("KubeletSilent", detail, fix)
                    .with_recovery(Recovery::Maybe)
            });
        } else if found.all == 0 {
            self.report_shared("terminating pods".into(), || {
                Phase::Deletion.underway("Terminating", "it is within its grace period")
            });
        }
    }

    fn finalizers(&mut self, meta: &Meta, address: &str) {
        for (index, finalizer) in meta.finalizers.iter().enumerate() {
            let waited = self.age(meta.deletion_timestamp);
            let held = format!(
                "finalizer {finalizer} has held it for {}",
                human_duration(waited)
            );

            let is_builtin = match &**finalizer {
                "foregroundDeletion"
                    if self.count_findings(|analyzer| _ = analyzer.owned(meta)).all > 0 =>
                {
                    continue;
                }
                "kubernetes.io/pvc-protection" if self.is_in_use(meta, &held) => continue,
                "kubernetes.io/pv-protection" => {
                    self.report(Phase::Deletion.cause(
                        "VolumeInUse",
                        held + ": a claim is bound to it",
                        "delete that claim first",
                    ));
                    continue;
                }
                "customresourcecleanup.apiextensions.k8s.io" if self.instances(meta) => continue,
                "foregroundDeletion"
                | "orphan"
                | "kubernetes.io/pvc-protection"
                | "batch.kubernetes.io/job-tracking" => true,
                _ => false,
            };

            let remove = format!(
                r#"kubectl patch {address} --type=json -p '[{{"op":"remove","path":"/metadata/finalizers/{index}"}}]'"#
            );
            let keeper = if is_builtin {
                "kube-controller-manager"
            } else {
                "the controller that owns it"
            };
            let fix = format!("check that {keeper} runs; to skip its clean-up: {remove}");

            let cause = match is_builtin && waited < GRACE_SECONDS {
                true => Phase::Deletion.underway("Terminating", held),
                false => Phase::Deletion
                    .cause("Finalizer", held, fix)
                    .with_recovery(Recovery::Unlikely),
            };
            self.report_shared(format!("finalizer {finalizer}"), || cause);
        }
    }

    /// Reports the pods that hold a claim.
    fn is_in_use(&mut self, claim: &Meta, held: &str) -> bool {
        let pods = self
            .cache
            .pods(&claim.namespace, "")
            .map_or(&[][..], |pods| &pods.all)
            .iter();
        let mounts =
            |pod: &&Pod| !pod.node().is_empty() && pod.claims().any(|name| *name == *claim.name);
        let (leaving, staying): (Vec<_>, Vec<_>) = pods
            .filter(mounts)
            .partition(|pod| pod.metadata.is_deleting());

        for pod in leaving.iter() {
            self.pod(pod);
        }

        if !staying.is_empty() {
            let names = some(staying.iter().map(|pod| pod.label()), 3);
            self.report(Phase::Deletion.cause(
                "ClaimInUse",
                format!("{held}: it is mounted by {names}"),
                format!("delete {names}"),
            ));
        }

        leaving.len() + staying.len() > 0
    }

    /// Looks at the objects that keep a definition from going, and says whether there are any.
    fn instances(&mut self, definition: &Meta) -> bool {
        let mut kinds = self.cache.kinds().iter().map(|kind| &kind.resource);
        let resource =
            kinds.find(|it| *format!("{}.{}", it.plural, it.group()) == *definition.name);
        let objects = resource
            .and_then(|resource| self.cache.list_metadata(resource, "").ok())
            .unwrap_or_default();

        self.count_findings(|analyzer| {
            objects
                .iter()
                .filter(|it| it.metadata.is_deleting())
                .for_each(|it| analyzer.examine(it))
        })
        .all > 0
    }

    fn terminating_namespace(&mut self, namespace: &Object) {
        let cache = self.cache;
        let name = &*namespace.metadata.name;

        let mut left = Vec::new();
        let found = self.count_findings(|analyzer| {
            analyzer.deletion_failures(namespace);
            left = analyzer.content(name);
        });

        let mut finalizers = items(&namespace["spec"]["finalizers"]).iter().map(text);
        if let Some(finalizer) = finalizers.clone().find(|name| *name != "kubernetes") {
            let fix = format!(
                "check the controller that owns it, or remove it through /api/v1/namespaces/{name}/finalize"
            );
            self.report(
                Phase::Deletion
                    .cause(
                        "Finalizer",
                        format!("spec.finalizers still has {finalizer}"),
                        fix,
                    )
                    .with_recovery(Recovery::Unlikely),
            );
        }

        let remaining = namespace.condition("NamespaceFinalizersRemaining");
        let waited = self.age(namespace.metadata.deletion_timestamp);

        if found.faults > 0 && !left.is_empty() {
            let cause = Phase::Deletion.cause(
                "ContentRemaining",
                format!("it still holds {}", some(left, 5)),
                "release those objects",
            );
            self.report(cause.with_recovery(Recovery::Maybe).symptom(true));
        } else if found.all == 0 && remaining["status"] == "True" && !cache.gaps().is_empty() {
            let fix = "check the controllers that own these finalizers";
            self.report(
                Phase::Deletion
                    .cause("Finalizer", text(&remaining["message"]), fix)
                    .with_recovery(Recovery::Unlikely),
            );
        } else if found.all == 0
            && remaining.is_null()
            && waited > 3 * GRACE_SECONDS
            && finalizers.any(|it| it == "kubernetes")
        {
            self.idle_controller(namespace.metadata.deletion_timestamp, "emptied it");
        }
    }

    /// Names all that a namespace still holds, and examines what is being deleted.
    fn content(&mut self, namespace: &str) -> Vec<String> {
        let cache = self.cache;
        let mut left = Vec::new();
        for pod in cache.pods(namespace, "").map_or(&[][..], |pods| &pods.all) {
            left.push(pod.label());
            if pod.metadata.is_deleting() {
                self.pod(pod);
            }
        }

        let kinds = cache.kinds().iter().filter(|it| {
            it.namespaced
                && it.is_listed
                && it.resource != PODS
                && !is_events(it.resource.group(), &it.resource.plural)
        });
        for kind in kinds {
            for object in cache
                .list_metadata(&kind.resource, namespace)
                .unwrap_or_default()
            {
                left.push(object.label());
                if object.metadata.is_deleting() {
                    self.examine(object);
                }
            }
        }
        left
    }

    fn deletion_failures(&mut self, namespace: &Object) {
        let failures = FAILURES
            .iter()
            .filter(|(kind, _)| namespace.condition(kind)["status"] == "True");
        for (kind, fix) in failures {
            let condition = namespace.condition(kind);
            // It also says so while it merely waits for pods to end.
            if !text(&condition["message"]).contains("unexpected items still remain") {
                let cause = Phase::Deletion.cause(
                    text(&condition["reason"]),
                    text(&condition["message"]),
                    fix,
                );
                let found = self.api_services(|group| {
                    !group.is_empty() && cause.detail.contains(&format!("{group}/"))
                });
                self.report(
                    cause
                        .with_recovery(Recovery::Unlikely)
                        .symptom(found.faults > 0),
                );
            }
        }
    }
}
