//! Says what a plan has assumed or could not see, so that "everything fits" is not taken for more than it is.

use std::collections::BTreeSet;

use skiff_diagnose::picture::Pod;
use skiff_diagnose::wording::{count, some};
use skiff_files::Manifest;

use crate::apply::needs_a_server;
use crate::census::Census;
use crate::{Plan, Scenario};

/// What a run has met with on its way.
#[derive(Default)]
pub(crate) struct Circumstances {
    pub(crate) created_namespaces: Vec<String>,
    /// Those of a snapshot that were not Ready of themselves.
    pub(crate) dead_nodes: usize,
    /// Those for which lost nodes were put out of service.
    pub(crate) stuck_pods: usize,
    /// It gave up waiting for the cluster to settle.
    pub(crate) is_restless: bool,
}

impl Circumstances {
    pub(crate) fn notes(&self, scenario: &Scenario, census: &Census, plan: &Plan) -> Vec<String> {
        let mut notes = self.of_run();
        notes.extend(of_manifests(&scenario.manifests));
        notes.extend(of_pods(census, plan));

        if scenario.has_curves && scenario.duration.is_none() {
            notes.push("the profile's load changes over the day, and only that of this moment was tried; add --for 24h".into());
        }
        for scaling in &plan.autoscalers {
            let name = &scaling.name;
            notes.extend(
                scaling
                    .failure
                    .iter()
                    .map(|why| format!("{name} does not scale: {why}")),
            );
        }
        notes
    }

    fn of_run(&self) -> Vec<String> {
        let namespaces = some(&self.created_namespaces, 4);
        let notes = [
            counted(self.stuck_pods, "pod", "would not leave the lost nodes until those are deleted or tainted node.kubernetes.io/out-of-service, so the plan tainted them"),
            counted(self.dead_nodes, "node", "of the snapshot turned out not to be Ready; a simulated pool needs its --profile"),
            self.is_restless.then(|| "pods were still coming and going after two hours, when the plan stopped waiting for them to settle".into()),
            (!namespaces.is_empty()).then(|| format!("these namespaces were created, without quotas or limits: {namespaces}")),
        ];
        notes.into_iter().flatten().collect()
    }
}

fn of_manifests(manifests: &[Manifest]) -> impl Iterator<Item = String> {
    let left_out: Vec<_> = manifests.iter().filter(|it| needs_a_server(it)).collect();
    let names = some(left_out.iter().map(|it| it.text("/metadata/name")), 4);

    let custom = manifests.iter().filter(|manifest| {
        let group = skiff_runtime::group_of(manifest.text("/apiVersion"));
        group.contains('.') && !group.ends_with(".k8s.io")
    });
    let kinds: BTreeSet<_> = custom.map(|manifest| manifest.text("/kind")).collect();
    let kinds = some(kinds, 4);

    let notes = [
        (!names.is_empty()).then(|| format!("webhooks and APIServices were left out, so sidecars that they inject are not counted: {names}")),
        (!kinds.is_empty()).then(|| format!("no operator runs, so pods that one would make for these are not counted: {kinds}")),
    ];
    notes.into_iter().flatten()
}

fn of_pods(census: &Census, plan: &Plan) -> impl Iterator<Item = String> {
    let requests_nothing = |pod: &&Pod| {
        let amount = |resource| pod.requests.get(resource).copied().unwrap_or_default();
        amount("cpu") == 0 && amount("memory") == 0
    };
    let without_requests = plan.picture.pods().filter(requests_nothing).count();

    let notes = [
        counted(census.unready_pods(), "pod", "got a node, and so fit, but did not become Ready"),
        counted(census.idle_cron_jobs(), "CronJob", "did not run; --for runs those that are due in that time"),
        census.has_instant_jobs().then(|| "Jobs' pods ended at once, and so never competed for room; give them delays.run in the profile".into()),
        counted(without_requests, "pod", "requested neither CPU nor memory, and so fit anywhere"),
    ];
    notes.into_iter().flatten()
}

/// A note about so many things, if there are any.
fn counted(number: usize, noun: &str, rest: &str) -> Option<String> {
    (number > 0).then(|| format!("{} {rest}", count(number, noun)))
}
