//! One sync of a pod: takes every step that is due, and leaves the slow ones going in the
//! background.

mod observe;

use std::cell::Cell;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use ipnet::Ipv4Net;
use skiff_release::Release;
use skiff_runtime::{Event, Time};
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::oneshot::{self};
use tokio_util::task::AbortOnDropHandle;

use super::plan::{KillReason, PodState, Step};
use super::progress::{ContainerProgress, Progress};
use super::reported::Reason;
use super::steps::StepRunner;
use super::{Container, Pod, Role, Spec, patch};
use crate::clock::{Clock, Moment, seconds};
use crate::runtime::{Runtime, RuntimeError, Sandbox, Waker};
use crate::sharing::fingerprint;
use crate::sources::{PodAddresses, Sources};
use crate::stand_ins::StandIns;

/// More than a container's whole life takes; keeps a runtime whose calls have no effect from
/// holding the loop.
const STEPS_PER_CONTAINER: usize = 32;

const EVICTION_GRACE_SECONDS: i64 = 1;

pub(super) type EventSink = Box<dyn Fn(&Pod, Event) + Send + Sync>;

/// What the workers of all pods share.
pub(super) struct Dependencies<R> {
    pub(super) release: Release,
    pub(super) runtime: Arc<R>,
    pub(super) sources: Sources,
    pub(super) stand_ins: Option<StandIns>,
    pub(super) record: EventSink,
    pub(super) wake: Waker,
    pub(super) clock: Clock,
}

impl<R> Dependencies<R> {
    pub(super) fn record_event(&self, pod: &Pod, container: Option<&Container>, event: Event) {
        let path =
            container.map(|container| format!("spec.{}{{{}}}", container.list(), container.name));
        (self.record)(pod, event.at(pod.node.clone(), path.unwrap_or_default()));
    }
}

/// A pod that its node has admitted.
#[derive(Clone)]
pub(super) struct AdmittedPod {
    pub(super) pod: Arc<Pod>,
    pub(super) start_time: Time,
    /// The spec whose resources the node has allocated.
    pub(super) allocated: Arc<Spec>,
    /// Why those are not the ones that the pod asks for.
    pub(super) resize_refusal: Option<Reason>,
    /// They have just changed.
    pub(super) is_resized: bool,
    pub(super) host_address: IpAddr,
    pub(super) pod_range: Option<Ipv4Net>,
    pub(super) is_gone: bool,
    /// Why its node evicts it.
    pub(super) eviction: Option<Box<Reason>>,
}

/// A pod's state between syncs. It is kept only while it matters.
#[derive(Default)]
pub(super) struct PodWorker {
    progress: Progress,
    background: Vec<Background>,
    /// Fingerprints of what the pod asks for, and of the objects that it refers to. A change may
    /// cure what blocks it.
    spec_fingerprint: Option<u64>,
    sources: u64,
    has_warned: bool,
}

struct Background {
    step: Step,
    outcome: oneshot::Receiver<Result<(), Reason>>,
    _task: AbortOnDropHandle<()>,
}

pub(super) struct SyncResult {
    /// For the pod's status, unless that is up to date.
    pub(super) patch: Option<patch::StatusPatch>,
    pub(super) resync_after: Option<Duration>,
    /// Nothing is left of the pod on the node.
    pub(super) is_removed: bool,
}

impl PodWorker {
    pub(super) fn is_at_rest(&self) -> bool {
        self.progress.is_at_rest() && !self.has_warned
    }

    /// Has the containers whose resources differ between the two specs resized, or restarted if
    /// they ask for that.
    pub(super) async fn resize(
        &mut self,
        runtime: &impl Runtime,
        pod: &Pod,
        old: &Spec,
    ) -> Result<(), RuntimeError> {
        let sandbox = runtime.inspect(pod).await?;
        self.progress
            .containers
            .resize_with(pod.spec.containers.len(), ContainerProgress::default);

        let pairs = pod
            .spec
            .containers
            .iter()
            .zip(&old.containers)
            .zip(&mut self.progress.containers);

        for ((new, old), progress) in pairs {
            let run = sandbox.as_ref().and_then(|sandbox| sandbox.run(&new.name));
            let Some(run) = run.filter(|run| run.exit.is_none() && new.resources != old.resources)
            else {
                continue;
            };

            let amounts = |of: &Container, name| {
                [&of.resources.requests, &of.resources.limits].map(|side| side.get(name).cloned())
            };
            let mut policies = new
                .resize_policy
                .iter()
                .filter(|policy| &*policy.restart_policy == "RestartContainer");

            progress.follow(pod, run);
            if policies.any(|policy| {
                amounts(new, &policy.resource_name) != amounts(old, &policy.resource_name)
            }) {
                progress.run.kill_reason.get_or_insert(KillReason::Resized);
            } else {
                progress.run.needs_resize = true;
            }
        }

        Ok(())
    }

    /// Observes, decides and acts until no step is due. A step that is not done at once goes on in
    /// the background.
    pub(super) async fn sync<R: Runtime>(
        &mut self,
        dependencies: &Arc<Dependencies<R>>,
        admitted: &AdmittedPod,
    ) -> Result<SyncResult, RuntimeError> {
        let pod = &*admitted.pod;
        self.progress
            .containers
            .resize_with(pod.spec.containers.len(), ContainerProgress::default);

        if let Some(reason) = admitted.eviction.as_deref().filter(|_| !pod.has_ended()) {
            self.progress
                .pod_failure
                .get_or_insert_with(|| reason.clone());
        }

        for _ in 0..STEPS_PER_CONTAINER * (pod.spec.containers.len() + 1) {
            self.collect(pod, (dependencies.clock)());
            let sandbox = dependencies.runtime.inspect(pod).await?;
            let sandbox = sandbox.as_ref();
            let now = (dependencies.clock)();
            self.notice_changes(dependencies, pod, sandbox);
            self.observe(dependencies, pod, sandbox);

            if self.state::<R>(admitted, sandbox, now).is_ending() {
                self.begin_termination(admitted, now);
            } else if let Some(sandbox) = sandbox {
                self.progress.follow_restart_rules(pod, sandbox);
            }

            let state = self.state::<R>(admitted, sandbox, now);
            let Some(step) = state.next_step() else {
                let resync_after = state.due.get().map(|due| now.until(due));
                return Ok(SyncResult {
                    patch: patch::of_state(&state, admitted, dependencies.release),
                    resync_after,
                    is_removed: self.progress.is_removed,
                });
            };
            self.begin(dependencies, admitted, sandbox, step, now);
        }

        Err(RuntimeError::Failed("its steps have no effect".into()))
    }

    fn state<'a, R: Runtime>(
        &'a self,
        admitted: &'a AdmittedPod,
        sandbox: Option<&'a Sandbox>,
        now: Moment,
    ) -> PodState<'a> {
        let AdmittedPod {
            pod,
            start_time,
            is_gone,
            ..
        } = admitted;

        let progress = &self.progress;
        let due = Cell::new(None);
        PodState {
            pod,
            sandbox,
            progress,
            start_time: *start_time,
            is_gone: *is_gone,
            is_real: R::REAL,
            now,
            due,
        }
    }

    fn begin<R: Runtime>(
        &mut self,
        dependencies: &Arc<Dependencies<R>>,
        admitted: &AdmittedPod,
        sandbox: Option<&Sandbox>,
        step: Step,
        now: Moment,
    ) {
        let pod = &admitted.pod;
        let runner = self.runner_for(dependencies, admitted, sandbox, step, now);

        // Most steps of a simulated pod are done at once, and need no task.
        let mut running = runner.execute(step).boxed();
        if let Some(outcome) = (&mut running).now_or_never() {
            return self.progress.note(pod, step, outcome, now);
        }

        let (sender, outcome) = oneshot::channel();
        let wake = dependencies.wake.clone();
        let uid = pod.metadata.uid.clone();
        let task = tokio::spawn(async move {
            drop(sender.send(running.await));
            wake(&uid, Duration::ZERO);
        });

        self.progress.busy.push(step);
        self.background.push(Background {
            step,
            outcome,
            _task: AbortOnDropHandle::new(task),
        });
    }

    /// Gathers what the step needs, and notes that a container is being stopped.
    fn runner_for<R: Runtime>(
        &mut self,
        dependencies: &Arc<Dependencies<R>>,
        admitted: &AdmittedPod,
        sandbox: Option<&Sandbox>,
        step: Step,
        now: Moment,
    ) -> StepRunner<R> {
        let pod = &admitted.pod;
        let mut runner = StepRunner {
            dependencies: dependencies.clone(),
            pod: pod.clone(),
            addresses: PodAddresses {
                host_address: admitted.host_address,
                pod_address: sandbox.and_then(|it| it.address),
            },
            pod_range: admitted.pod_range,
            has_had_sandbox: sandbox.is_some(),
            run: None,
            waiting: None,
            is_stop_announced: false,
            grace: self
                .progress
                .kill_at
                .map_or(seconds(pod.spec.grace_seconds), |at| now.until(at)),
        };

        if let Some(index) = step.container() {
            let container = &pod.spec.containers[index];
            let progress = &mut self.progress.containers[index];
            runner.run = sandbox
                .and_then(|sandbox| sandbox.run(&container.name))
                .cloned();
            runner.waiting = progress.waiting.clone();

            if let Step::Stop(_, cause) = step {
                runner.is_stop_announced =
                    std::mem::replace(&mut progress.run.is_stop_announced, true);
                progress.run.kill_reason.get_or_insert(cause);
                if cause == KillReason::RestartAll {
                    runner.grace = Duration::ZERO;
                } else if let KillReason::Unhealthy(purpose) = cause {
                    let own = container
                        .probe(purpose)
                        .and_then(|probe| probe.termination_grace_period_seconds);
                    runner.grace = own.map_or(runner.grace, seconds);
                }
            }
        }

        runner
    }

    /// Takes in the outcomes of the background steps that have ended.
    fn collect(&mut self, pod: &Pod, now: Moment) {
        self.background
            .retain_mut(|Background { step, outcome, .. }| {
                let outcome = match outcome.try_recv() {
                    Ok(outcome) => outcome,
                    Err(TryRecvError::Empty) => return true,
                    Err(TryRecvError::Closed) => Err(Reason::new(
                        "InternalError",
                        "a step has crashed; please report it",
                    )),
                };
                self.progress.busy.retain(|busy| busy != step);
                self.progress.note(pod, *step, outcome, now);
                false
            });
    }

    /// Cancels the background steps that no longer serve a purpose.
    fn abandon(&mut self, is_obsolete: impl Fn(Step) -> bool) {
        self.background
            .retain(|background| !is_obsolete(background.step));
        self.progress.busy.retain(|step| !is_obsolete(*step));
    }

    /// Nothing that only serves a start holds up an end, and a grace period can only shrink.
    fn begin_termination(&mut self, admitted: &AdmittedPod, now: Moment) {
        let grace = admitted
            .pod
            .metadata
            .deletion_grace_period_seconds
            .unwrap_or(admitted.pod.spec.grace_seconds);
        let grace = if admitted.eviction.is_some() {
            grace.min(EVICTION_GRACE_SECONDS)
        } else {
            grace
        };

        let kill_at = now + seconds(grace);
        let is_sooner = self.progress.kill_at.is_none_or(|known| kill_at < known);
        let is_shortened = is_sooner && self.progress.kill_at.is_some();

        if is_sooner {
            self.progress.kill_at = Some(kill_at);
        }

        self.abandon(|step| match step {
            Step::Pull(_) | Step::PostStart(_) => true,
            Step::Stop(_, cause) => {
                admitted.is_gone || is_shortened || cause != KillReason::PodEnds
            }
            Step::Probe(..) => admitted.is_gone,
            _ => false,
        });
    }

    /// A new image or annotation, or a change to an object that the pod needs, ends the back-offs
    /// that it may cure.
    fn notice_changes<R: Runtime>(
        &mut self,
        dependencies: &Dependencies<R>,
        pod: &Pod,
        sandbox: Option<&Sandbox>,
    ) {
        let images: Vec<_> = pod
            .spec
            .containers
            .iter()
            .filter(|it| it.role != Role::Ephemeral)
            .map(|it| &it.image)
            .collect();
        let spec_fingerprint = fingerprint((
            images,
            &pod.metadata.annotations.simulate,
            &pod.metadata.annotations.misspelt,
        ));

        let before = self.spec_fingerprint.replace(spec_fingerprint);
        if before != Some(spec_fingerprint) {
            let warning = dependencies.runtime.warning(pod);
            self.has_warned = warning.is_some();
            if let Some(message) = warning {
                dependencies.record_event(pod, None, Event::warning("InvalidSimulation", message));
            }
        }

        if before.is_some_and(|before| before != spec_fingerprint) {
            self.abandon(|step| {
                matches!(step, Step::Pull(_)) || !R::REAL && matches!(step, Step::Stop(..))
            });
            let containers = pod
                .spec
                .containers
                .iter()
                .zip(&mut self.progress.containers);
            for (container, progress) in containers {
                progress.reset_backoff(sandbox.and_then(|sandbox| sandbox.run(&container.name)));
            }
        }

        // A step that is under way may have read the old state, so the change waits for its end.
        let epoch = dependencies.stand_ins.as_ref().map_or(0, StandIns::epoch);
        let sources = dependencies.sources.fingerprint(pod).wrapping_add(epoch);
        let is_reading = self
            .progress
            .busy
            .iter()
            .any(|step| matches!(step, Step::Mount | Step::Start(_)));
        if !is_reading && std::mem::replace(&mut self.sources, sources) != sources {
            self.progress.mount.at = Moment::default();
            for progress in &mut self.progress.containers {
                progress.retry_at = Moment::default();
            }
        }
    }
}
