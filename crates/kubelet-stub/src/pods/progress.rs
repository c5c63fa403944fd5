//! What the state machine remembers of a pod beyond what its runtime shows: failures, back-off and
//! probe results.

use std::time::Duration;

use skiff_runtime::{Backoff, Text};

use super::Pod;
use super::container::{Container, Role};
use super::handlers::Probe;
use super::plan::{KillReason, Step};
use super::reported::Reason;
use super::restart::RestartAction;
use crate::clock::{Moment, seconds};
use crate::runtime::{Purpose, Run, Sandbox};

pub(super) const RESTARTS: Backoff = Backoff {
    first: Duration::from_secs(10),
    limit: Duration::from_secs(300),
};
const SET_UP: Backoff = Backoff {
    first: Duration::from_millis(500),
    limit: RETRY,
};
const RETRY: Duration = Duration::from_secs(8);
/// How long `ErrImagePull` shows before `ImagePullBackOff` does.
const PULL_ERROR_SHOWN: Duration = Duration::from_secs(2);
/// How often a real node reads again what its pods' volumes hold.
const VOLUME_REFRESH: Duration = Duration::from_secs(15);

pub(super) const PROBES: [Purpose; 3] = [Purpose::Startup, Purpose::Liveness, Purpose::Readiness];

#[derive(Default)]
pub(super) struct Progress {
    /// The steps that are going on in the background.
    pub(super) busy: Vec<Step>,
    /// In the order of the spec's containers.
    pub(super) containers: Vec<ContainerProgress>,
    pub(super) is_mounted: bool,
    pub(super) mount: Retry,
    pub(super) sandbox: Retry,
    /// Whether the sandbox that is down has been cleared away.
    pub(super) is_sandbox_stopped: bool,
    pub(super) is_removed: bool,
    /// Why the pod fails, whatever its containers do.
    pub(super) pod_failure: Option<Reason>,
    /// When the grace period of a pod that is ending runs out.
    pub(super) kill_at: Option<Moment>,
}

#[derive(Default)]
pub(super) struct Retry {
    pub(super) at: Moment,
    failures: u32,
}

impl Retry {
    fn note(&mut self, has_failed: bool, backoff: Backoff, now: Moment) {
        self.failures = if has_failed {
            self.failures.saturating_add(1)
        } else {
            0
        };
        self.at = if has_failed {
            now + backoff.after(self.failures)
        } else {
            Moment::default()
        };
    }
}

#[derive(Default)]
pub(super) struct ContainerProgress {
    /// Why it has not been started, or not again.
    pub(super) waiting: Option<Reason>,
    pub(super) has_image: bool,
    pub(super) pull: Retry,
    /// When a failed pull is to be reported as a back-off.
    pub(super) pull_backs_off: Option<Moment>,
    pub(super) retry_at: Moment,
    /// The restarts that no longer count towards its back-off.
    pub(super) backoff_reset_at: u32,
    pub(super) needs_post_start: bool,
    pub(super) run: RunProgress,
}

/// Starts afresh with each run.
#[derive(Default)]
pub(super) struct RunProgress {
    id: Text,
    /// In the order of `PROBES`.
    probes: [Probing; 3],
    /// Why it must be stopped.
    pub(super) kill_reason: Option<KillReason>,
    /// Its stop has been announced, and its `preStop` hook called.
    pub(super) is_stop_announced: bool,
    pub(super) stop_at: Moment,
    pub(super) needs_resize: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Probing {
    /// `None` until a threshold has been reached.
    pub(super) passes: Option<bool>,
    /// `None` while no attempts are needed.
    pub(super) due: Option<Moment>,
    /// How often in a row `latest` has been the result.
    streak: u32,
    latest: bool,
}

impl RunProgress {
    pub(super) fn probing(&self, purpose: Purpose) -> Probing {
        self.probes[purpose as usize]
    }

    pub(super) fn passes(&self, purpose: Purpose) -> bool {
        self.probing(purpose).passes == Some(true)
    }

    /// Takes an answer that needs no attempts. Returns whether it is news.
    pub(super) fn settle(&mut self, purpose: Purpose, passes: bool) -> bool {
        let settled = Probing {
            passes: Some(passes),
            streak: 1,
            latest: passes,
            due: None,
        };
        let before = std::mem::replace(&mut self.probes[purpose as usize], settled);
        before.streak == 0 || before.latest != passes
    }

    pub(super) fn rest(&mut self, purpose: Purpose) {
        self.probes[purpose as usize].due = None;
    }

    pub(super) fn schedule(&mut self, purpose: Purpose, probe: &Probe, run: &Run) {
        let first = Moment::from(run.started) + seconds(probe.initial_delay_seconds);
        self.probes[purpose as usize].due.get_or_insert(first);
    }

    fn note(&mut self, purpose: Purpose, probe: &Probe, passed: bool, now: Moment) {
        let probing = &mut self.probes[purpose as usize];
        probing.streak = if probing.latest == passed {
            probing.streak.saturating_add(1)
        } else {
            1
        };

        probing.latest = passed;
        probing.due = Some(now + seconds(probe.period_seconds.max(1)));

        let threshold = if passed {
            probe.success_threshold
        } else {
            probe.failure_threshold
        };
        if probing.streak >= threshold {
            probing.passes = Some(passed);
            if !passed && purpose != Purpose::Readiness {
                self.kill_reason
                    .get_or_insert(KillReason::Unhealthy(purpose));
            }
        }
    }
}

impl ContainerProgress {
    /// A run that the status already tells of keeps what its probes had found, so that a restart of
    /// the kubelet does not show.
    pub(super) fn follow(&mut self, pod: &Pod, run: &Run) {
        if self.run.id == run.id {
            return;
        }

        self.run = RunProgress {
            id: run.id.clone(),
            ..RunProgress::default()
        };
        let Some(reported) = pod
            .status
            .container(&run.name)
            .filter(|reported| reported.container_id == run.id)
        else {
            return;
        };

        self.run.probes[Purpose::Startup as usize].passes = reported.started.then_some(true);
        self.run.probes[Purpose::Readiness as usize].passes = reported.ready.then_some(true);
    }

    /// Lets it start again at once.
    pub(super) fn reset_backoff(&mut self, run: Option<&Run>) {
        self.backoff_reset_at = run.map_or(0, |run| run.restarts);
        self.pull = Retry::default();
        self.retry_at = Moment::default();
        self.pull_backs_off = None;
        self.has_image = false;
    }

    fn note_pull(&mut self, failure: Option<Reason>, now: Moment) {
        // Only a failure of the registry backs off for long. A bad name, say, is looked at again
        // soon.
        let backs_off = failure
            .as_ref()
            .is_some_and(|failure| &*failure.reason == "ErrImagePull");
        let limit = if backs_off { RESTARTS.limit } else { RETRY };
        self.pull
            .note(failure.is_some(), Backoff { limit, ..RESTARTS }, now);

        self.pull_backs_off = backs_off.then(|| now + PULL_ERROR_SHOWN);

        self.has_image = failure.is_none();
        self.waiting = failure.or(self.waiting.take());
    }

    fn note_start(&mut self, container: &Container, failure: Option<Reason>, now: Moment) {
        let hooks = container.lifecycle.as_ref();
        self.needs_post_start =
            failure.is_none() && hooks.is_some_and(|hooks| hooks.post_start.is_some());

        self.retry_at = match &failure {
            None => Moment::default(),
            // One that was created and would not start has had a run, and backs off like any other
            // that exits.
            Some(failure) if &*failure.reason == "RunContainerError" => {
                now + Duration::from_secs(1)
            }
            Some(_) => now + RETRY,
        };

        self.waiting = failure;
        self.has_image = false;
    }

    fn is_at_rest(&self) -> bool {
        let RunProgress {
            probes,
            kill_reason,
            needs_resize,
            ..
        } = &self.run;

        (self.waiting.is_none()
            && self.backoff_reset_at == 0
            && !self.needs_post_start
            && kill_reason.is_none()
            && !needs_resize)
            && probes
                .iter()
                .all(|probing| probing.due.is_none() && probing.passes != Some(false))
    }
}

impl Progress {
    /// Whether starting from nothing would come to the same.
    pub(super) fn is_at_rest(&self) -> bool {
        self.busy.is_empty()
            && (self.mount.failures, self.sandbox.failures) == (0, 0)
            && self.pod_failure.is_none()
            && self.containers.iter().all(ContainerProgress::is_at_rest)
    }

    /// Has every container start over if one has exited with a code for which a rule asks that.
    pub(super) fn follow_restart_rules(&mut self, pod: &Pod, sandbox: &Sandbox) {
        let asks_for_it = |(container, progress): (&Container, &ContainerProgress)| {
            let exit = sandbox
                .run(&container.name)
                .and_then(|run| run.exit.as_ref());
            let action = exit.and_then(|exit| container.action_on(exit.code));
            action == Some(RestartAction::RestartAllContainers)
                && progress.run.kill_reason != Some(KillReason::RestartAll)
        };
        if !pod
            .spec
            .containers
            .iter()
            .zip(&self.containers)
            .any(asks_for_it)
        {
            return;
        }

        for (container, progress) in pod.spec.containers.iter().zip(&mut self.containers) {
            let Some(run) = sandbox.run(&container.name) else {
                continue;
            };
            progress.run.kill_reason = Some(KillReason::RestartAll);
            if container.role != Role::Ephemeral {
                progress.waiting = Some(Reason::new("RestartingAllContainers", ""));
            }

            // Those that can cause it keep their back-off, or the pod could restart without pause.
            if !container.can_restart_all() {
                progress.reset_backoff(Some(run));
            }
        }
    }

    /// Takes in how a step went.
    pub(super) fn note(&mut self, pod: &Pod, step: Step, outcome: Result<(), Reason>, now: Moment) {
        let failure = outcome.err();
        let has_failed = failure.is_some();
        let again = if failure.is_some() {
            now + RETRY
        } else {
            Moment::default()
        };
        match step {
            Step::Expire => self.pod_failure = failure,
            Step::Mount => {
                self.mount.note(has_failed, SET_UP, now);
                if !has_failed {
                    self.is_mounted = true;
                    self.mount.at = now + VOLUME_REFRESH;
                }
            }

            Step::CreateSandbox | Step::StopSandbox | Step::Remove => {
                self.sandbox.note(has_failed, SET_UP, now);
                self.is_sandbox_stopped = step != Step::CreateSandbox && !has_failed;
                self.is_removed = step == Step::Remove && !has_failed;
            }

            Step::Pull(index) => self.containers[index].note_pull(failure, now),
            Step::BackOffPull(index) | Step::BackOffRestart(index, _) => {
                self.containers[index].waiting = failure;
                self.containers[index].pull_backs_off = None;
            }
            Step::Start(index) => {
                self.containers[index].note_start(&pod.spec.containers[index], failure, now)
            }

            Step::PostStart(index) => {
                let progress = &mut self.containers[index];
                progress.needs_post_start = false;
                progress.run.kill_reason = progress
                    .run
                    .kill_reason
                    .or(has_failed.then_some(KillReason::HookFailed));
                progress.waiting = failure;
            }
            Step::Resize(index) => {
                self.containers[index].run.needs_resize = has_failed;
                self.containers[index].retry_at = again;
            }
            Step::Stop(index, _) => self.containers[index].run.stop_at = again,

            Step::Probe(index, purpose) => {
                if let Some(probe) = pod.spec.containers[index].probe(purpose) {
                    self.containers[index]
                        .run
                        .note(purpose, probe, !has_failed, now);
                }
            }
        }
    }
}
