//! Carries out one step of a pod on the runtime, and tells of it in the kubelet's Events.

mod images;
mod stand_ins;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ipnet::Ipv4Net;
use skiff_clock::{Instant, timeout};
use skiff_runtime::Event;

use super::handlers::Probe;
use super::plan::{KillReason, Step};
use super::reported::Reason;
use super::worker::Dependencies;
use super::{Container, Pod};
use crate::changes;
use crate::clock::{format_duration, seconds};
use crate::runtime::{Attempt, Purpose, Run, RunOptions, Runtime, RuntimeError};
use crate::sources::{Consumer, PodAddresses};

/// However long a `preStop` hook has taken, the container gets this long to exit.
const LEAST_GRACE: Duration = Duration::from_secs(2);
/// A `postStart` hook has no limit but the pod's life.
const NO_LIMIT: Duration = Duration::from_secs(365 * 86_400);
const LONGEST_OUTPUT: usize = 10 << 10;

/// A step with all that it needs, so that it can go on in the background.
pub(super) struct StepRunner<R> {
    pub(super) dependencies: Arc<Dependencies<R>>,
    pub(super) pod: Arc<Pod>,
    pub(super) addresses: PodAddresses,
    pub(super) pod_range: Option<Ipv4Net>,
    pub(super) has_had_sandbox: bool,
    /// The rest concerns the step's container, if it has one.
    pub(super) run: Option<Run>,
    pub(super) waiting: Option<Reason>,
    pub(super) is_stop_announced: bool,
    pub(super) grace: Duration,
}

impl<R: Runtime> StepRunner<R> {
    /// The error is what the container waits for, or why the pod fails. It has been recorded as an
    /// Event.
    pub(super) async fn execute(self, step: Step) -> Result<(), Reason> {
        let runtime = &self.dependencies.runtime;
        let pod = &*self.pod;
        let container = |index: usize| &pod.spec.containers[index];

        match (step, &self.run) {
            (Step::Expire, _) => Err(self.expire()),
            (Step::Mount, _) => self
                .mount()
                .await
                .map_err(|message| self.fail(None, "FailedMount", message)),
            (Step::CreateSandbox, _) => self.create_sandbox().await,
            (Step::StopSandbox, _) => runtime
                .stop_sandbox(pod)
                .await
                .map_err(|error| self.pod_error("FailedKillPod", "error killing pod", error)),
            (Step::Remove, _) => runtime
                .remove(pod)
                .await
                .map_err(|error| self.pod_error("FailedKillPod", "error removing pod", error)),

            (Step::Pull(index), _) => self
                .pull_all(container(index))
                .await
                .inspect_err(|failure| self.record_failure(container(index), &failure.reason)),
            (Step::BackOffPull(index), _) => Err(self.back_off_pull(container(index))),
            (Step::BackOffRestart(index, delay), _) => {
                Err(self.back_off_restart(container(index), delay))
            }
            (Step::Start(index), _) => self
                .start(container(index))
                .await
                .inspect_err(|failure| self.record_failure(container(index), &failure.message)),

            (Step::PostStart(index), Some(run)) => self
                .hook(container(index), run, Purpose::PostStart, NO_LIMIT)
                .await
                .map_err(|failure| Reason::new("PostStartHookError", failure.message)),
            (Step::Probe(index, purpose), Some(run)) => {
                self.probe(container(index), run, purpose).await
            }
            (Step::Resize(_), Some(run)) => runtime
                .resize(pod, run)
                .await
                .map_err(|error| self.pod_error("ResizeError", "Pod resize error", error)),
            (Step::Stop(index, cause), Some(run)) => self
                .stop(container(index), run, cause)
                .await
                .map_err(|error| self.pod_error("FailedKillPod", "error killing pod", error)),
            (Step::PostStart(_) | Step::Probe(..) | Step::Resize(_) | Step::Stop(..), None) => {
                Ok(())
            }
        }
    }

    fn expire(&self) -> Reason {
        let message = "Pod was active on the node longer than the specified deadline";
        let event = Event::normal("DeadlineExceeded", message);
        self.dependencies.record_event(&self.pod, None, event);
        Reason::new("DeadlineExceeded", message)
    }

    async fn create_sandbox(&self) -> Result<(), Reason> {
        if self.has_had_sandbox {
            let message = "Pod sandbox changed, it will be killed and re-created.";
            let event = Event::normal("SandboxChanged", message);
            self.dependencies.record_event(&self.pod, None, event);
        }

        if self.pod.has_devices() {
            // Boxed, so that the future of every other pod stays small.
            let checked = Box::pin(self.dependencies.sources.check_devices(&self.pod)).await;
            checked.map_err(|cause| {
                let message = format!("Failed to prepare dynamic resources: {cause}");
                self.fail(None, "FailedPrepareDynamicResources", message)
            })?;
        }

        let created = self
            .dependencies
            .runtime
            .create_sandbox(&self.pod, self.pod_range)
            .await;
        created.map_err(|error| {
            self.pod_error(
                "FailedCreatePodSandBox",
                "Failed to create pod sandbox",
                error,
            )
        })
    }

    fn back_off_restart(&self, container: &Container, delay: Duration) -> Reason {
        let name = &container.name;
        let pod = self.pod.full_name();
        let message = format!("Back-off restarting failed container {name} in pod {pod}");
        self.fail(Some(container), "BackOff", message);

        let delay = format_duration(delay);
        let message = format!("back-off {delay} restarting failed container={name} pod={pod}");
        Reason::new("CrashLoopBackOff", message)
    }

    async fn mount(&self) -> Result<(), String> {
        let Dependencies {
            runtime, sources, ..
        } = &*self.dependencies;
        self.check_sources(Consumer::Volumes).await?;
        if !self.pod.spec.certificates.is_empty() {
            // Boxed, so that the future of every other pod stays small.
            Box::pin(sources.check_certificates(&self.pod)).await?;
        }

        let volumes = if R::REAL {
            sources.volumes(&self.pod, &self.addresses).await?
        } else {
            Vec::new()
        };

        runtime
            .mount(&self.pod, &volumes)
            .await
            .map_err(|error| error.to_string())
    }

    async fn start(&self, container: &Container) -> Result<(), Reason> {
        let runtime = &self.dependencies.runtime;
        let pod = &*self.pod;
        let name = &container.name;
        let misconfigured = |message| Reason::new("CreateContainerConfigError", message);
        self.check_sources(Consumer::Container(name))
            .await
            .map_err(misconfigured)?;
        self.act_for(container).await?;

        let run_options = self.run_options(container).await;

        // The count goes on even if the runtime has lost the earlier runs.
        let reported = pod
            .status
            .container(name)
            .filter(|reported| !reported.container_id.is_empty());
        let before = self
            .run
            .as_ref()
            .map(|run| run.restarts)
            .or(reported.map(|reported| reported.restart_count));

        let restarts = before.map_or(0, |restarts| restarts.saturating_add(1));
        let started = runtime
            .start(
                pod,
                container,
                &RunOptions {
                    restarts,
                    ..run_options.map_err(misconfigured)?
                },
            )
            .await;

        let messages = if self
            .dependencies
            .release
            .has(changes::EVENTS_NAME_THE_CONTAINER)
        {
            [
                format!("Created container: {name}"),
                format!("Started container {name}"),
            ]
        } else {
            ["Container created", "Container started"].map(String::from)
        };
        let [on_creation, on_start] = messages;
        if matches!(started, Ok(()) | Err(RuntimeError::Start(_))) {
            self.note(container, "Created", on_creation);
        }

        if let Some(notice) = runtime.notice(pod, container).filter(|_| restarts == 0) {
            self.dependencies.record_event(pod, Some(container), notice);
        }

        started
            .map(|()| self.note(container, "Started", on_start))
            .map_err(|error| match error {
                RuntimeError::Config(message) => misconfigured(message),
                RuntimeError::Start(message) => Reason::new("RunContainerError", message),
                RuntimeError::Failed(message) => Reason::new("CreateContainerError", message),
            })
    }

    /// A simulated container gets none, but is refused where a real one would be.
    async fn run_options(&self, container: &Container) -> Result<RunOptions, String> {
        let sources = &self.dependencies.sources;
        if R::REAL {
            return sources
                .run_options(&self.pod, &container.name, &self.addresses)
                .await;
        }

        if container
            .volume_mounts
            .iter()
            .any(|mount| !mount.sub_path_expr.is_empty())
        {
            // Boxed, so that the future of every other pod stays small.
            Box::pin(sources.check_sub_paths(&self.pod, &container.name, &self.addresses)).await?;
        }
        Ok(RunOptions::default())
    }

    async fn stop(
        &self,
        container: &Container,
        run: &Run,
        cause: KillReason,
    ) -> Result<(), RuntimeError> {
        let name = &container.name;
        let begun = Instant::now();
        if !self.is_stop_announced {
            let message = match cause {
                KillReason::PodEnds | KillReason::SandboxDied | KillReason::RestartAll => {
                    format!("Stopping container {name}")
                }
                KillReason::ImageChanged => {
                    format!("Container {name} definition changed, will be restarted")
                }
                KillReason::Resized => format!("Container {name} resize requires restart"),
                KillReason::Unhealthy(Purpose::Startup) => {
                    format!("Container {name} failed startup probe, will be restarted")
                }
                KillReason::Unhealthy(_) => {
                    format!("Container {name} failed liveness probe, will be restarted")
                }
                KillReason::HookFailed => "FailedPostStartHook".into(),
            };

            self.note(container, "Killing", message);
            if !self.grace.is_zero() {
                // Its failure has been recorded, and changes nothing.
                drop(
                    self.hook(container, run, Purpose::PreStop, self.grace)
                        .await,
                );
            }
        }

        self.dependencies
            .runtime
            .stop(
                &self.pod,
                run,
                self.grace.saturating_sub(begun.elapsed()).max(LEAST_GRACE),
            )
            .await
    }

    async fn hook(
        &self,
        container: &Container,
        run: &Run,
        purpose: Purpose,
        limit: Duration,
    ) -> Result<(), Reason> {
        let Some(hooks) = &container.lifecycle else {
            return Ok(());
        };

        let (hook, reason) = match purpose {
            Purpose::PostStart => (&hooks.post_start, "FailedPostStartHook"),
            _ => (&hooks.pre_stop, "FailedPreStopHook"),
        };
        let Some(hook) = hook else { return Ok(()) };
        let outcome = self.perform(container, run, purpose, hook, limit).await;

        outcome.map_err(|output| {
            self.fail(
                Some(container),
                reason,
                format!("{purpose:?}Hook failed: {output}"),
            )
        })
    }

    async fn probe(
        &self,
        container: &Container,
        run: &Run,
        purpose: Purpose,
    ) -> Result<(), Reason> {
        let Some(probe) = container.probe(purpose) else {
            return Ok(());
        };

        let outcome = self
            .perform(
                container,
                run,
                purpose,
                probe,
                seconds(probe.timeout_seconds.max(1)),
            )
            .await;

        outcome.map_err(|output| {
            self.fail(
                Some(container),
                "Unhealthy",
                format!("{purpose:?} probe failed: {output}"),
            )
        })
    }

    async fn perform(
        &self,
        container: &Container,
        run: &Run,
        purpose: Purpose,
        probe: &Probe,
        limit: Duration,
    ) -> Result<(), String> {
        if let Some(sleep) = &probe.sleep {
            skiff_clock::sleep(seconds(sleep.seconds).min(limit)).await;
            return Ok(());
        }

        let address: IpAddr = self
            .addresses
            .pod_address
            .unwrap_or(self.addresses.host_address);
        let attempt = Attempt {
            run,
            purpose,
            action: &probe.action(container)?,
            address,
            timeout: limit,
        };

        // The runtime's own word on a timeout says more, so it gets a moment to give it.
        let outcome = timeout(
            limit + Duration::from_millis(200),
            self.dependencies.runtime.perform(&self.pod, attempt),
        )
        .await;

        outcome
            .unwrap_or_else(|| Err(format!("timed out after {}", format_duration(limit))))
            .map_err(|mut output| {
                output.truncate(output.floor_char_boundary(LONGEST_OUTPUT));
                output
            })
    }

    /// Records a normal Event.
    fn note(&self, container: &Container, reason: &'static str, message: String) {
        self.dependencies
            .record_event(&self.pod, Some(container), Event::normal(reason, message));
    }

    fn pod_error(&self, reason: &'static str, lead: &str, error: RuntimeError) -> Reason {
        self.fail(None, reason, format!("{lead}: {error}"))
    }

    fn record_failure(&self, container: &Container, error: &str) {
        self.fail(Some(container), "Failed", format!("Error: {error}"));
    }

    /// Records a warning, and returns the same as a reason.
    fn fail(&self, container: Option<&Container>, reason: &'static str, message: String) -> Reason {
        let failure = Reason::new(reason, &message);
        self.dependencies
            .record_event(&self.pod, container, Event::warning(reason, message));
        failure
    }
}
