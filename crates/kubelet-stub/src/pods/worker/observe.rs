//! Takes in what the runtime shows of a pod's containers: exits, and the answers of probes.

use skiff_runtime::{Event, Time};

use super::{Dependencies, PodWorker};
use crate::pods::plan::{LONG_RUN, Step};
use crate::pods::progress::{ContainerProgress, PROBES};
use crate::pods::reported::Reason;
use crate::pods::{Container, Pod};
use crate::runtime::{Purpose, Run, Runtime, Sandbox};

impl PodWorker {
    pub(super) fn observe<R: Runtime>(
        &mut self,
        dependencies: &Dependencies<R>,
        pod: &Pod,
        sandbox: Option<&Sandbox>,
    ) {
        for (index, container) in pod.spec.containers.iter().enumerate() {
            let Some(run) = sandbox.and_then(|sandbox| sandbox.run(&container.name)) else {
                continue;
            };

            let progress = &mut self.progress.containers[index];
            progress.follow(pod, run);

            let Some(exit) = &run.exit else {
                for purpose in PROBES {
                    predict_probe(dependencies, pod, container, run, progress, purpose)
                }
                continue;
            };

            // A container that could not be started has no time of its start.
            let has_lasted = run.started > Time(0) && exit.time >= run.started.plus(LONG_RUN);
            if has_lasted || run.image != container.image {
                progress.backoff_reset_at = run.restarts;
            }

            if let Some(message) = dependencies
                .runtime
                .pod_failure(pod, run)
                .filter(|_| !pod.has_ended())
            {
                self.progress
                    .pod_failure
                    .get_or_insert_with(|| Reason::new("", message));
            }

            self.abandon(|step| matches!(step, Step::Probe(probed, _) if probed == index));
        }
    }
}

/// Settles a probe that needs no attempts, and schedules one that does.
fn predict_probe<R: Runtime>(
    dependencies: &Dependencies<R>,
    pod: &Pod,
    container: &Container,
    run: &Run,
    progress: &mut ContainerProgress,
    purpose: Purpose,
) {
    // The startup probe runs until it has passed, and the others only from then on.
    if (purpose == Purpose::Startup) == progress.run.passes(Purpose::Startup) {
        progress.run.rest(purpose);
        return;
    }

    match (
        dependencies.runtime.predict_probe(pod, run, purpose),
        container.probe(purpose),
    ) {
        (None, Some(probe)) => progress.run.schedule(purpose, probe, run),
        (None | Some(Ok(())), _) => drop(progress.run.settle(purpose, true)),
        (Some(Err(output)), _) => {
            if progress.run.settle(purpose, false) && !output.is_empty() {
                let event =
                    Event::warning("Unhealthy", format!("{purpose:?} probe failed: {output}"));
                dependencies.record_event(pod, Some(container), event);
            }
        }
    }
}
