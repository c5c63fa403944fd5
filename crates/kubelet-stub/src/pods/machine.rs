//! One turn of a pod: takes every step that is due, and leaves the slow ones going in the background.

use std::cell::Cell;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use serde_json::Value;
use skiff_runtime::{Event, Time};
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio_util::task::AbortOnDropHandle;

use super::plan::{Cause, LONG_RUN, Situation, Step};
use super::progress::{PROBES, Progress, Track};
use super::reported::Reason;
use super::steps::Errand;
use super::{Container, Pod, Role, Spec, status};
use crate::clock::{Clock, Moment, seconds};
use crate::runtime::{Purpose, Run, Runtime, RuntimeError, Sandbox, Waker};
use crate::sharing::fingerprint;
use crate::sources::{Sources, Whereabouts};

/// More than a container's whole life takes; keeps a runtime whose calls have no effect from holding the loop.
const STEPS_PER_CONTAINER: usize = 32;

pub(super) type Teller = Box<dyn Fn(&Pod, Event) + Send + Sync>;

/// What all pods' steps work with.
pub(super) struct Workshop<R> {
    pub(super) runtime: Arc<R>,
    pub(super) sources: Sources,
    pub(super) record: Teller,
    pub(super) wake: Waker,
    pub(super) clock: Clock,
}

impl<R> Workshop<R> {
    pub(super) fn tell(&self, pod: &Pod, container: Option<&Container>, event: Event) {
        let path =
            container.map(|container| format!("spec.{}{{{}}}", container.list(), container.name));
        (self.record)(pod, event.at(pod.node.clone(), path.unwrap_or_default()));
    }
}

/// A pod that a node has taken.
#[derive(Clone)]
pub(super) struct Tenant {
    pub(super) pod: Arc<Pod>,
    pub(super) taken: Time,
    /// The spec whose resources the node has granted.
    pub(super) granted: Arc<Spec>,
    /// Why those are not the ones that the pod asks for.
    pub(super) resize_refusal: Option<Reason>,
    pub(super) host_address: IpAddr,
    pub(super) is_gone: bool,
}

/// A pod's state between turns. It is kept only while it matters.
#[derive(Default)]
pub(super) struct Machine {
    progress: Progress,
    background: Vec<Background>,
    /// Fingerprints of what the pod asks for, and of the objects that it refers to. A change may mend what blocks it.
    wishes: Option<u64>,
    sources: u64,
    has_warned: bool,
}

struct Background {
    step: Step,
    outcome: oneshot::Receiver<Result<(), Reason>>,
    _task: AbortOnDropHandle<()>,
}

pub(super) struct Turn {
    /// For the pod's status, unless that is up to date.
    pub(super) patch: Option<Value>,
    pub(super) rest: Option<Duration>,
    /// Nothing is left of the pod on the node.
    pub(super) is_removed: bool,
}

impl Machine {
    pub(super) fn is_at_rest(&self) -> bool {
        self.progress.is_at_rest() && !self.has_warned
    }

    /// Has the containers whose resources differ between the two specs resized, or restarted if they ask for that.
    pub(super) async fn resize(
        &mut self,
        runtime: &impl Runtime,
        pod: &Pod,
        old: &Spec,
    ) -> Result<(), RuntimeError> {
        let sandbox = runtime.inspect(pod).await?;
        self.progress
            .tracks
            .resize_with(pod.spec.containers.len(), Track::default);
        for ((new, old), track) in pod
            .spec
            .containers
            .iter()
            .zip(&old.containers)
            .zip(&mut self.progress.tracks)
        {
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
            track.follow(pod, run);
            if policies.any(|policy| {
                amounts(new, &policy.resource_name) != amounts(old, &policy.resource_name)
            }) {
                track.run.doom.get_or_insert(Cause::Resized);
            } else {
                track.run.owes_resize = true;
            }
        }
        Ok(())
    }

    pub(super) async fn turn<R: Runtime>(
        &mut self,
        workshop: &Arc<Workshop<R>>,
        tenant: &Tenant,
    ) -> Result<Turn, RuntimeError> {
        let pod = &*tenant.pod;
        self.progress
            .tracks
            .resize_with(pod.spec.containers.len(), Track::default);
        for _ in 0..STEPS_PER_CONTAINER * (pod.spec.containers.len() + 1) {
            self.collect(pod, (workshop.clock)());
            let sandbox = workshop.runtime.inspect(pod).await?;
            let sandbox = sandbox.as_ref();
            let now = (workshop.clock)();
            self.notice_changes(workshop, pod, sandbox);
            self.observe(workshop, pod, sandbox);
            if self.situation::<R>(tenant, sandbox, now).is_ending() {
                self.cut_short(tenant, now);
            }
            let situation = self.situation::<R>(tenant, sandbox, now);
            let Some(step) = situation.next_step() else {
                let rest = situation.due.get().map(|due| now.until(due));
                return Ok(Turn {
                    patch: status::patch(&situation, tenant),
                    rest,
                    is_removed: self.progress.is_removed,
                });
            };
            self.begin(workshop, tenant, sandbox, step, now);
        }
        Err(RuntimeError::Failed("its steps have no effect".into()))
    }

    fn situation<'a, R: Runtime>(
        &'a self,
        tenant: &'a Tenant,
        sandbox: Option<&'a Sandbox>,
        now: Moment,
    ) -> Situation<'a> {
        let Tenant {
            pod,
            taken,
            is_gone,
            ..
        } = tenant;
        let progress = &self.progress;
        let due = Cell::new(None);
        Situation {
            pod,
            sandbox,
            progress,
            taken: *taken,
            is_gone: *is_gone,
            is_real: R::REAL,
            now,
            due,
        }
    }

    fn begin<R: Runtime>(
        &mut self,
        workshop: &Arc<Workshop<R>>,
        tenant: &Tenant,
        sandbox: Option<&Sandbox>,
        step: Step,
        now: Moment,
    ) {
        let pod = &tenant.pod;
        let mut errand = Errand {
            workshop: workshop.clone(),
            pod: pod.clone(),
            place: Whereabouts {
                host_address: tenant.host_address,
                pod_address: sandbox.and_then(|it| it.address),
            },
            has_had_sandbox: sandbox.is_some(),
            run: None,
            waiting: None,
            is_warned: false,
            grace: self
                .progress
                .kill_at
                .map_or(seconds(pod.spec.grace_seconds), |at| now.until(at)),
        };
        if let Some(index) = step.container() {
            let container = &pod.spec.containers[index];
            let track = &mut self.progress.tracks[index];
            errand.run = sandbox
                .and_then(|sandbox| sandbox.run(&container.name))
                .cloned();
            errand.waiting = track.waiting.clone();
            if let Step::Stop(_, cause) = step {
                errand.is_warned = std::mem::replace(&mut track.run.is_warned, true);
                track.run.doom.get_or_insert(cause);
                if let Cause::Unhealthy(purpose) = cause {
                    let own = container
                        .probe(purpose)
                        .and_then(|probe| probe.termination_grace_period_seconds);
                    errand.grace = own.map_or(errand.grace, seconds);
                }
            }
        }
        let mut errand = errand.take(step).boxed();
        if let Some(outcome) = (&mut errand).now_or_never() {
            return self.progress.note(pod, step, outcome, now);
        }
        let (sender, outcome) = oneshot::channel();
        let wake = workshop.wake.clone();
        let uid = pod.metadata.uid.clone();
        let task = tokio::spawn(async move {
            drop(sender.send(errand.await));
            wake(&uid, Duration::ZERO);
        });
        self.progress.busy.push(step);
        self.background.push(Background {
            step,
            outcome,
            _task: AbortOnDropHandle::new(task),
        });
    }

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

    fn abandon(&mut self, is_moot: impl Fn(Step) -> bool) {
        self.background
            .retain(|background| !is_moot(background.step));
        self.progress.busy.retain(|step| !is_moot(*step));
    }

    /// Nothing that only serves a start holds up an end, and a grace period can only shrink.
    fn cut_short(&mut self, tenant: &Tenant, now: Moment) {
        let grace = tenant
            .pod
            .metadata
            .deletion_grace_period_seconds
            .unwrap_or(tenant.pod.spec.grace_seconds);
        let kill_at = now + seconds(grace);
        let is_sooner = self.progress.kill_at.is_none_or(|known| kill_at < known);
        let is_shortened = is_sooner && self.progress.kill_at.is_some();
        if is_sooner {
            self.progress.kill_at = Some(kill_at);
        }
        self.abandon(|step| match step {
            Step::Pull(_) | Step::PostStart(_) => true,
            Step::Stop(_, cause) => tenant.is_gone || is_shortened || cause != Cause::PodEnds,
            Step::Probe(..) => tenant.is_gone,
            _ => false,
        });
    }

    fn notice_changes<R: Runtime>(
        &mut self,
        workshop: &Workshop<R>,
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
        let wishes = fingerprint((
            images,
            &pod.metadata.annotations.simulate,
            &pod.metadata.annotations.misspelt,
        ));
        let before = self.wishes.replace(wishes);
        if before != Some(wishes) {
            let warning = workshop.runtime.warning(pod);
            self.has_warned = warning.is_some();
            warning.into_iter().for_each(|message| {
                workshop.tell(pod, None, Event::warning("InvalidSimulation", message))
            });
        }
        if before.is_some_and(|before| before != wishes) {
            self.abandon(|step| {
                matches!(step, Step::Pull(_)) || !R::REAL && matches!(step, Step::Stop(..))
            });
            for (container, track) in pod.spec.containers.iter().zip(&mut self.progress.tracks) {
                track.forgive(sandbox.and_then(|sandbox| sandbox.run(&container.name)));
            }
        }
        // A step that is under way may have read the old state, so the change waits for its end.
        let sources = workshop.sources.fingerprint(pod);
        if !self
            .progress
            .busy
            .iter()
            .any(|step| matches!(step, Step::Mount | Step::Start(_)))
            && std::mem::replace(&mut self.sources, sources) != sources
        {
            self.progress.mount.at = Moment::default();
            self.progress
                .tracks
                .iter_mut()
                .for_each(|track| track.retry_at = Moment::default());
        }
    }

    fn observe<R: Runtime>(
        &mut self,
        workshop: &Workshop<R>,
        pod: &Pod,
        sandbox: Option<&Sandbox>,
    ) {
        for (index, container) in pod.spec.containers.iter().enumerate() {
            let Some(run) = sandbox.and_then(|sandbox| sandbox.run(&container.name)) else {
                continue;
            };
            let track = &mut self.progress.tracks[index];
            track.follow(pod, run);
            let Some(exit) = &run.exit else {
                PROBES
                    .into_iter()
                    .for_each(|purpose| foresee(workshop, pod, container, run, track, purpose));
                continue;
            };
            // A container that could not be started has no time of its start.
            let has_lasted = run.started > Time(0) && exit.time >= run.started.plus(LONG_RUN);
            if has_lasted || run.image != container.image {
                track.forgiven = run.restarts;
            }
            if let Some(message) = workshop
                .runtime
                .fatality(pod, run)
                .filter(|_| !pod.has_ended())
            {
                self.progress
                    .verdict
                    .get_or_insert_with(|| Reason::new("", message));
            }
            self.abandon(|step| matches!(step, Step::Probe(probed, _) if probed == index));
        }
    }
}

/// Settles a probe that needs no attempts, and schedules one that does.
fn foresee<R: Runtime>(
    workshop: &Workshop<R>,
    pod: &Pod,
    container: &Container,
    run: &Run,
    track: &mut Track,
    purpose: Purpose,
) {
    if (purpose == Purpose::Startup) == track.run.passes(Purpose::Startup) {
        track.run.rest(purpose);
        return;
    }
    match (
        workshop.runtime.foresee(pod, run, purpose),
        container.probe(purpose),
    ) {
        (None, Some(probe)) => track.run.schedule(purpose, probe, run),
        (None | Some(Ok(())), _) => drop(track.run.settle(purpose, true)),
        (Some(Err(output)), _) => {
            if track.run.settle(purpose, false) && !output.is_empty() {
                let event =
                    Event::warning("Unhealthy", format!("{purpose:?} probe failed: {output}"));
                workshop.tell(pod, Some(container), event);
            }
        }
    }
}
