//! Decides a pod's next step: volumes, sandbox, init containers and sidecars, containers, probes,
//! and at the end the reverse.

use std::cell::Cell;
use std::time::Duration;

use skiff_runtime::Time;

use super::progress::{PROBES, Progress, RESTARTS};
use super::{Container, Pod, Restart, Role};
use crate::clock::{Moment, seconds};
use crate::runtime::{Purpose, Run, Sandbox};

/// A run that has lasted so many seconds wipes out its container's back-off.
pub(super) const LONG_RUN: i64 = 600;

/// A number stands for the container at that place in the spec.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    /// Fail the pod for its `activeDeadlineSeconds`.
    Expire,
    Mount,
    CreateSandbox,
    Pull(usize),
    BackOffPull(usize),
    BackOffRestart(usize, Duration),
    Start(usize),
    PostStart(usize),
    Probe(usize, Purpose),
    Resize(usize),
    Stop(usize, KillReason),
    StopSandbox,
    Remove,
}

impl Step {
    pub(super) fn container(self) -> Option<usize> {
        match self {
            Self::Pull(index)
            | Self::BackOffPull(index)
            | Self::BackOffRestart(index, _)
            | Self::Start(index) => Some(index),
            Self::PostStart(index)
            | Self::Probe(index, _)
            | Self::Resize(index)
            | Self::Stop(index, _) => Some(index),
            Self::Expire | Self::Mount | Self::CreateSandbox | Self::StopSandbox | Self::Remove => {
                None
            }
        }
    }
}

/// Why a container is stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum KillReason {
    PodEnds,
    SandboxDied,
    ImageChanged,
    Resized,
    Unhealthy(Purpose),
    HookFailed,
    /// A restart rule has the whole pod start over. Runs that had exited already get it too.
    RestartAll,
}

/// All that is known of a pod at one moment.
pub(super) struct PodState<'a> {
    pub(super) pod: &'a Pod,
    pub(super) sandbox: Option<&'a Sandbox>,
    pub(super) progress: &'a Progress,
    /// When the node admitted the pod.
    pub(super) start_time: Time,
    /// It has left the API.
    pub(super) is_gone: bool,
    /// Its volumes hold data, which must be kept fresh.
    pub(super) is_real: bool,
    pub(super) now: Moment,
    /// The earliest time to come that a decision has depended on.
    pub(super) due: Cell<Option<Moment>>,
}

impl<'a> PodState<'a> {
    /// The step that is due now, if any. It also sets `due`.
    pub(super) fn next_step(&self) -> Option<Step> {
        let is_terminated =
            self.pod.metadata.is_deleting() && self.pod.has_ended() && !self.has_running();
        if self.is_gone || is_terminated {
            let is_due = !self.progress.is_removed && self.progress.busy.is_empty();
            return (is_due && self.has_come(self.progress.sandbox.at)).then_some(Step::Remove);
        }

        let deadline = self
            .pod
            .spec
            .deadline_seconds
            .map(|limit| Moment::from(self.start_time) + seconds(limit));
        let step = if self.is_ending() {
            self.stop_containers(KillReason::PodEnds)
                .or_else(|| self.clear_sandbox(self.sandbox?.is_up))
        } else if deadline.is_some_and(|deadline| self.has_come(deadline)) {
            Some(Step::Expire)
        } else {
            self.set_up().or_else(|| {
                self.containers()
                    .find_map(|(index, _)| self.sync_container(index))
            })
        };
        step.or_else(|| self.containers().find_map(|(index, _)| self.probe(index)))
    }

    /// Volumes, then a sandbox. A sandbox that has died is cleared away first.
    fn set_up(&self) -> Option<Step> {
        let Progress {
            mount,
            sandbox: retry,
            is_mounted,
            is_sandbox_stopped,
            ..
        } = self.progress;

        let is_up = self.sandbox.is_some_and(|sandbox| sandbox.is_up);
        if (self.is_real || !is_mounted && !is_up) && self.is_idle() && self.has_come(mount.at) {
            Some(Step::Mount)
        } else if is_up {
            None
        } else if self.sandbox.is_some() && !is_sandbox_stopped {
            self.stop_containers(KillReason::SandboxDied)
                .or_else(|| self.clear_sandbox(true))
        } else {
            (*is_mounted && self.is_idle() && self.has_come(retry.at))
                .then_some(Step::CreateSandbox)
        }
    }

    /// Sidecars go last, one by one and in reverse.
    fn stop_containers(&self, cause: KillReason) -> Option<Step> {
        // A pod that has ended must not wait for the end of its grace period, again and again.
        if !self.has_running() {
            return None;
        }

        let running = || {
            self.containers()
                .filter(|(index, _)| self.running(*index).is_some())
        };
        let mut main = running()
            .filter(|(_, container)| container.role != Role::Sidecar)
            .peekable();

        let has_time = || self.progress.kill_at.is_none_or(|at| !self.has_come(at));
        if main.peek().is_none() && has_time() {
            return self.stop(running().next_back()?.0, cause);
        }

        main.find_map(|(index, _)| self.stop(index, cause))
            .or_else(|| {
                running()
                    .filter(|_| !has_time())
                    .find_map(|(index, _)| self.stop(index, cause))
            })
    }

    fn clear_sandbox(&self, is_needed: bool) -> Option<Step> {
        let is_due = is_needed
            && !self.has_running()
            && self.is_idle()
            && self.has_come(self.progress.sandbox.at);
        is_due.then_some(Step::StopSandbox)
    }

    fn stop(&self, index: usize, cause: KillReason) -> Option<Step> {
        let allows = |step: &Step| match step {
            Step::Stop(other, _) => *other != index,
            _ => matches!(step, Step::Pull(_) | Step::PostStart(_) | Step::Probe(..)),
        };
        let is_due = self.progress.busy.iter().all(allows)
            && self.has_come(self.progress.containers[index].run.stop_at);
        is_due.then_some(Step::Stop(index, cause))
    }

    /// Keeps one container of a live pod as its spec wants it.
    fn sync_container(&self, index: usize) -> Option<Step> {
        self.sandbox.filter(|sandbox| sandbox.is_up)?;
        let container = &self.pod.spec.containers[index];
        let progress = &self.progress.containers[index];
        if let Some(run) = self.running(index) {
            let change = (run.image != container.image).then_some(KillReason::ImageChanged);
            return match progress.run.kill_reason.or(change) {
                Some(cause) => self.stop(index, cause),
                None if !self.is_idle() => None,
                None if progress.needs_post_start => Some(Step::PostStart(index)),
                None => (progress.run.needs_resize && self.has_come(progress.retry_at))
                    .then_some(Step::Resize(index)),
            };
        }

        if !self.may_start_in_order(index) || !self.will_start(index) {
            return None;
        }
        if progress.pull_backs_off.is_some_and(|at| self.has_come(at)) {
            return Some(Step::BackOffPull(index));
        }
        if !self.is_idle() || !self.has_come(progress.retry_at) {
            return None;
        }

        if let Some((delay, _)) = self
            .restart_delay(index)
            .filter(|(_, end)| !self.has_come(*end))
        {
            let is_told = progress
                .waiting
                .as_ref()
                .is_some_and(|waiting| &*waiting.reason == "CrashLoopBackOff");
            return (!is_told).then_some(Step::BackOffRestart(index, delay));
        }

        if progress.has_image {
            Some(Step::Start(index))
        } else {
            self.has_come(progress.pull.at).then_some(Step::Pull(index))
        }
    }

    /// How long it backs off after its last exit, and until when. The first restart of a streak
    /// comes at once.
    fn restart_delay(&self, index: usize) -> Option<(Duration, Moment)> {
        let run = self.run(index)?;
        let crashes = run
            .restarts
            .checked_sub(self.progress.containers[index].backoff_reset_at)
            .filter(|count| *count > 0)?;
        Some((
            RESTARTS.after(crashes),
            Moment::from(run.exit.as_ref()?.time) + RESTARTS.after(crashes),
        ))
    }

    fn probe(&self, index: usize) -> Option<Step> {
        self.running(index).filter(|_| !self.is_starting(index))?;
        let run = &self.progress.containers[index].run;
        let is_wanted = |purpose: &Purpose| {
            (*purpose == Purpose::Startup) != run.passes(Purpose::Startup)
                && (*purpose == Purpose::Readiness
                    || run.kill_reason.is_none() && !self.is_ending())
                && !self.progress.busy.contains(&Step::Probe(index, *purpose))
                && run
                    .probing(*purpose)
                    .due
                    .is_some_and(|due| self.has_come(due))
        };

        PROBES
            .into_iter()
            .find(is_wanted)
            .map(|purpose| Step::Probe(index, purpose))
    }

    /// Whether all that must come before the container has.
    fn may_start_in_order(&self, index: usize) -> bool {
        if self.is_stopping_all() {
            return false;
        }

        match self.pod.spec.containers[index].role {
            Role::Init => self.awaited() == Some(index),
            Role::Sidecar => self.awaited().is_none_or(|awaited| index <= awaited),
            Role::Regular => self.awaited().is_none(),
            Role::Ephemeral => true,
        }
    }

    /// The init container or sidecar that the pod waits for. One that has been passed does not hold
    /// it up again.
    pub(super) fn awaited(&self) -> Option<usize> {
        let has_run = |(index, container): &(usize, &Container)| {
            container.role != Role::Ephemeral
                && self.run(*index).is_some_and(|run| run.is_in_sandbox)
                && !self.starts_over(*index)
        };
        let next = self
            .containers()
            .rfind(has_run)
            .map_or(0, |(index, container)| match container.role {
                Role::Init if !self.has_succeeded(index) => index,
                Role::Sidecar if !self.is_started(index) => index,
                _ => index + 1,
            });

        matches!(
            self.pod.spec.containers.get(next)?.role,
            Role::Init | Role::Sidecar
        )
        .then_some(next)
    }

    /// Whether its latest run is from before a restart of all containers.
    pub(super) fn starts_over(&self, index: usize) -> bool {
        self.progress.containers[index].run.kill_reason == Some(KillReason::RestartAll)
    }

    /// Whether a restart of all containers still waits for one of them to stop.
    pub(super) fn is_stopping_all(&self) -> bool {
        self.containers()
            .any(|(index, _)| self.starts_over(index) && self.running(index).is_some())
    }

    /// Whether a run of it is still to come, unless the pod ends first.
    pub(super) fn will_start(&self, index: usize) -> bool {
        let Some(run) = self.run(index) else {
            return true;
        };

        let Some(exit) = &run.exit else { return false };
        let is_replaced = matches!(
            self.progress.containers[index].run.kill_reason,
            Some(KillReason::ImageChanged | KillReason::Resized | KillReason::RestartAll)
        );

        let container = &self.pod.spec.containers[index];
        match (container.role, self.pod.spec.restart_of(container)) {
            (Role::Ephemeral, _) => false,
            (Role::Sidecar, _) | (Role::Regular, Restart::Always) => true,
            _ if is_replaced => true,
            (Role::Init, _) if exit.code == 0 => !run.is_in_sandbox,
            _ if container.action_on(exit.code).is_some() => true,
            (_, restart) => restart != Restart::Never && exit.code != 0,
        }
    }

    /// Whether nothing of the pod is to start any more.
    pub(super) fn is_ending(&self) -> bool {
        let is_over = |index| self.running(index).is_none() && !self.will_start(index);
        let has_failed = |index| is_over(index) && !self.has_succeeded(index);
        (self.is_gone
            || self.pod.metadata.is_deleting()
            || self.pod.has_ended()
            || self.progress.pod_failure.is_some())
            || self.with_role(Role::Init).any(has_failed)
            || self.with_role(Role::Regular).all(is_over)
    }

    /// It has passed its `postStart` hook and its startup probe.
    pub(super) fn is_started(&self, index: usize) -> bool {
        self.running(index).is_some()
            && !self.is_starting(index)
            && self.progress.containers[index].run.passes(Purpose::Startup)
    }

    fn is_starting(&self, index: usize) -> bool {
        let progress = &self.progress.containers[index];
        progress.needs_post_start
            || progress.run.kill_reason == Some(KillReason::HookFailed)
            || self.progress.busy.contains(&Step::Start(index))
    }

    pub(super) fn has_succeeded(&self, index: usize) -> bool {
        self.run(index)
            .and_then(|run| run.exit.as_ref())
            .is_some_and(|exit| exit.code == 0)
    }

    pub(super) fn has_running(&self) -> bool {
        self.containers()
            .any(|(index, _)| self.running(index).is_some())
    }

    pub(super) fn run(&self, index: usize) -> Option<&'a Run> {
        self.sandbox?.run(&self.pod.spec.containers[index].name)
    }

    fn running(&self, index: usize) -> Option<&'a Run> {
        self.run(index).filter(|run| run.exit.is_none())
    }

    pub(super) fn containers(
        &self,
    ) -> impl DoubleEndedIterator<Item = (usize, &'a Container)> + use<'a> {
        self.pod.spec.containers.iter().enumerate()
    }

    pub(super) fn with_role(&self, role: Role) -> impl Iterator<Item = usize> + use<'a> {
        self.containers()
            .filter(move |(_, container)| container.role == role)
            .map(|(index, _)| index)
    }

    /// Nothing but probes is going on.
    pub(super) fn is_idle(&self) -> bool {
        self.progress
            .busy
            .iter()
            .all(|step| matches!(step, Step::Probe(..)))
    }

    /// Notes a time that has not come in `due`, so that the pod is synced again then.
    fn has_come(&self, time: Moment) -> bool {
        if time > self.now {
            self.due
                .set(Some(self.due.get().map_or(time, |due| due.min(time))));
        }
        time <= self.now
    }
}
