//! Says where a simulated cluster stands in for a program, and where it could.

use super::analyzer::Analyzer;
use super::model::{Object, Pod, STAND_IN, text};
use crate::kinds::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES, label};

/// The reasons of Events about a simulation that leaves no mark on any object.
const REASONS: [&str; 6] = [
    "StandInCreated",
    "StandInExec",
    "StandInPortForward",
    "StandInFailed",
    "CommandNotRun",
    "RunsAsServer",
];

impl Analyzer<'_> {
    /// Notes it if skiff has made the object up.
    pub(super) fn note_stand_in(&mut self, object: &Object) {
        let Some(sort) = object.stand_in() else {
            return;
        };

        let words = Some(object.annotation(STAND_IN)).filter(|it| !it.is_empty());
        let note = format!("is a stand-in: {}", words.unwrap_or(sort));
        self.note_about(&object.label(), &object.metadata.namespace, note);
    }

    /// Notes the stand-ins behind the claims of a pod that runs.
    pub(super) fn simulated_volumes(&mut self, pod: &Pod) {
        if self.cache.simulation().is_some() {
            for name in pod.claims() {
                let claim =
                    self.cache
                        .get(&PERSISTENT_VOLUME_CLAIMS, &pod.metadata.namespace, &name);
                claim
                    .into_iter()
                    .for_each(|claim| self.simulated_volume(claim));
            }
        }
    }

    pub(super) fn simulated_volume(&mut self, claim: &Object) {
        if self.cache.simulation().is_some() {
            for (resource, field) in [
                (STORAGE_CLASSES, "storageClassName"),
                (PERSISTENT_VOLUMES, "volumeName"),
            ] {
                let found = self.cache.find(&resource, "", text(&claim["spec"][field]));
                found
                    .into_iter()
                    .for_each(|object| self.note_stand_in(object));
            }
        }
    }

    /// Notes what Events say about the objects that have been looked at.
    pub(super) fn simulation_events(&mut self, namespace: &str) {
        if self.cache.simulation().is_none() {
            return;
        }

        for reason in REASONS {
            for event in self.cache.events_in(namespace, &format!("reason={reason}")) {
                let about = &event.involved_object;
                if self.has_met(&about.uid) {
                    let label = label(&about.kind, &about.name);
                    let note = format!("is simulated ({reason}): {}", event.message);
                    self.note_about(&label, &about.namespace, note);
                }
            }
        }
    }

    /// Names the profile, if the cluster is simulated and does not use this setting of it.
    pub(super) fn suggest_profile(&mut self, setting: &str, missing: &str) {
        if self
            .cache
            .simulation()
            .is_some_and(|it| !it.stands_in_for(setting))
        {
            self.add_note(format!(
                "this cluster is simulated; with --profile charts, skiff stands in for {missing}"
            ));
        }
    }
}
