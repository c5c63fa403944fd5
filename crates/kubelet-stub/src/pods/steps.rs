//! Carries out one step of a pod on the runtime, and tells of it in the kubelet's Events.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use skiff_runtime::Event;
use tokio::time::{Instant, timeout};

use super::handlers::Probe;
use super::machine::Workshop;
use super::plan::{Cause, Step};
use super::reported::Reason;
use super::spec::PullPolicy;
use super::{Container, Pod};
use crate::clock::seconds;
use crate::runtime::{Attempt, Launch, Purpose, Run, Runtime, RuntimeError};
use crate::sources::{Needer, Whereabouts};

/// However long a `preStop` hook has taken, the container gets this long to exit.
const LEAST_GRACE: Duration = Duration::from_secs(2);
/// A `postStart` hook has no limit but the pod's life.
const NO_LIMIT: Duration = Duration::from_secs(365 * 86_400);
const LONGEST_OUTPUT: usize = 10 << 10;

/// A step with all that it needs, so that it can go on in the background.
pub(super) struct Errand<R> {
    pub(super) workshop: Arc<Workshop<R>>,
    pub(super) pod: Arc<Pod>,
    pub(super) place: Whereabouts,
    pub(super) has_had_sandbox: bool,
    /// The rest concerns the step's container, if it has one.
    pub(super) run: Option<Run>,
    pub(super) waiting: Option<Reason>,
    pub(super) is_warned: bool,
    pub(super) grace: Duration,
}

impl<R: Runtime> Errand<R> {
    pub(super) async fn take(self, step: Step) -> Result<(), Reason> {
        let Workshop { runtime, .. } = &*self.workshop;
        let pod = &*self.pod;
        let container = |index: usize| &pod.spec.containers[index];
        let warn = |reason, lead: &str, error: RuntimeError| {
            self.fail(None, reason, format!("{lead}: {error}"))
        };
        match (step, &self.run) {
            (Step::Expire, _) => {
                let message = "Pod was active on the node longer than the specified deadline";
                self.workshop
                    .tell(pod, None, Event::normal("DeadlineExceeded", message));
                Err(Reason::new("DeadlineExceeded", message))
            }
            (Step::Mount, _) => self
                .mount()
                .await
                .map_err(|message| self.fail(None, "FailedMount", message)),
            (Step::CreateSandbox, _) => {
                if self.has_had_sandbox {
                    let message = "Pod sandbox changed, it will be killed and re-created.";
                    self.workshop
                        .tell(pod, None, Event::normal("SandboxChanged", message));
                }
                let created = runtime.create_sandbox(pod).await;
                created.map_err(|error| {
                    warn(
                        "FailedCreatePodSandBox",
                        "Failed to create pod sandbox",
                        error,
                    )
                })
            }
            (Step::StopSandbox, _) => runtime
                .stop_sandbox(pod)
                .await
                .map_err(|error| warn("FailedKillPod", "error killing pod", error)),
            (Step::Remove, _) => runtime
                .remove(pod)
                .await
                .map_err(|error| warn("FailedKillPod", "error removing pod", error)),
            (Step::Pull(index), _) => self
                .pull(container(index))
                .await
                .inspect_err(|failure| self.blame(container(index), &failure.reason)),
            (Step::BackOffPull(index), _) => {
                let message = format!("Back-off pulling image {:?}", container(index).image);
                self.note(container(index), "BackOff", message.clone());
                self.blame(container(index), "ImagePullBackOff");
                let cause = self.waiting.as_ref().map_or("", |waiting| &waiting.message);
                Err(Reason::new(
                    "ImagePullBackOff",
                    format!("{message}: ErrImagePull: {cause}"),
                ))
            }
            (Step::BackOffRestart(index, delay), _) => {
                let name = &container(index).name;
                let pod = pod.full_name();
                let message = format!("Back-off restarting failed container {name} in pod {pod}");
                self.fail(Some(container(index)), "BackOff", message);
                let message = format!(
                    "back-off {} restarting failed container={name} pod={pod}",
                    spell(delay)
                );
                Err(Reason::new("CrashLoopBackOff", message))
            }
            (Step::Start(index), _) => self
                .start(container(index))
                .await
                .inspect_err(|failure| self.blame(container(index), &failure.message)),
            (Step::PostStart(index), Some(run)) => {
                let failure = self
                    .hook(container(index), run, Purpose::PostStart, NO_LIMIT)
                    .await;
                failure.map_err(|failure| Reason::new("PostStartHookError", failure.message))
            }
            (Step::Probe(index, purpose), Some(run)) => {
                self.probe(container(index), run, purpose).await
            }
            (Step::Resize(_), Some(run)) => runtime
                .resize(pod, run)
                .await
                .map_err(|error| warn("ResizeError", "Pod resize error", error)),
            (Step::Stop(index, cause), Some(run)) => {
                let stopped = self.stop(container(index), run, cause).await;
                stopped.map_err(|error| warn("FailedKillPod", "error killing pod", error))
            }
            (Step::PostStart(_) | Step::Probe(..) | Step::Resize(_) | Step::Stop(..), None) => {
                Ok(())
            }
        }
    }

    async fn mount(&self) -> Result<(), String> {
        let Workshop {
            runtime, sources, ..
        } = &*self.workshop;
        sources.check(&self.pod, Needer::Volumes).await?;
        let volumes = if R::REAL {
            sources.volumes(&self.pod, &self.place).await?
        } else {
            Vec::new()
        };
        runtime
            .mount(&self.pod, &volumes)
            .await
            .map_err(|error| error.to_string())
    }

    async fn pull(&self, container: &Container) -> Result<(), Reason> {
        let Workshop {
            runtime, sources, ..
        } = &*self.workshop;
        let pod = &*self.pod;
        let image = &container.image;
        let fail = |event, reason, message| {
            Reason::new(reason, self.fail(Some(container), event, message).message)
        };
        if let Some(flaw) = flaw_in_name(image) {
            let message = format!(
                "Failed to apply default image tag {image:?}: invalid reference format{flaw}"
            );
            return Err(fail("InspectFailed", "InvalidImageName", message));
        }
        if container.image_pull_policy != PullPolicy::Always {
            let unknown = |error| {
                fail(
                    "InspectFailed",
                    "ImageInspectError",
                    format!("Failed to inspect image {image:?}: {error}"),
                )
            };
            if runtime.has_image(pod, container).await.map_err(unknown)? {
                self.note(
                    container,
                    "Pulled",
                    format!("Container image {image:?} already present on machine"),
                );
                return Ok(());
            }
        }
        if container.is_never_pulled() {
            let message =
                format!("Container image {image:?} is not present with pull policy of Never");
            return Err(fail("ErrImageNeverPull", "ErrImageNeverPull", message));
        }
        let (secrets, missing) = sources.pull_secrets(pod).await;
        if !missing.is_empty() {
            let names = missing.join(", ");
            let message = format!(
                "Unable to retrieve some image pull secrets ({names}); attempting to pull the image may not succeed."
            );
            self.fail(None, "FailedToRetrieveImagePullSecret", message);
        }
        self.note(container, "Pulling", format!("Pulling image {image:?}"));
        let begun = Instant::now();
        if let Err(error) = runtime.pull(pod, container, &secrets).await {
            self.fail(
                Some(container),
                "Failed",
                format!("Failed to pull image {image:?}: {error}"),
            );
            return Err(Reason::new("ErrImagePull", error));
        }
        let took = spell(begun.elapsed());
        self.note(
            container,
            "Pulled",
            format!("Successfully pulled image {image:?} in {took} ({took} including waiting)"),
        );
        Ok(())
    }

    async fn start(&self, container: &Container) -> Result<(), Reason> {
        let Workshop {
            runtime, sources, ..
        } = &*self.workshop;
        let pod = &*self.pod;
        let name = &container.name;
        let misconfigured = |message| Reason::new("CreateContainerConfigError", message);
        sources
            .check(pod, Needer::Container(name))
            .await
            .map_err(misconfigured)?;
        let launch = if R::REAL {
            sources.launch(pod, name, &self.place).await
        } else {
            Ok(Launch::default())
        };
        // The count goes on even if the runtime has lost the earlier runs.
        let told = pod
            .status
            .container(name)
            .filter(|told| !told.container_id.is_empty());
        let before = self
            .run
            .as_ref()
            .map(|run| run.restarts)
            .or(told.map(|told| told.restart_count));
        let restarts = before.map_or(0, |restarts| restarts.saturating_add(1));
        let started = runtime
            .start(
                pod,
                container,
                &Launch {
                    restarts,
                    ..launch.map_err(misconfigured)?
                },
            )
            .await;
        if matches!(started, Ok(()) | Err(RuntimeError::Start(_))) {
            self.note(container, "Created", format!("Created container: {name}"));
        }
        started
            .map(|()| self.note(container, "Started", format!("Started container {name}")))
            .map_err(|error| match error {
                RuntimeError::Config(message) => misconfigured(message),
                RuntimeError::Start(message) => Reason::new("RunContainerError", message),
                RuntimeError::Failed(message) => Reason::new("CreateContainerError", message),
            })
    }

    async fn stop(
        &self,
        container: &Container,
        run: &Run,
        cause: Cause,
    ) -> Result<(), RuntimeError> {
        let name = &container.name;
        let begun = Instant::now();
        if !self.is_warned {
            let message = match cause {
                Cause::PodEnds | Cause::SandboxDied => format!("Stopping container {name}"),
                Cause::ImageChanged => {
                    format!("Container {name} definition changed, will be restarted")
                }
                Cause::Resized => format!("Container {name} resize requires restart"),
                Cause::Unhealthy(Purpose::Startup) => {
                    format!("Container {name} failed startup probe, will be restarted")
                }
                Cause::Unhealthy(_) => {
                    format!("Container {name} failed liveness probe, will be restarted")
                }
                Cause::HookFailed => "FailedPostStartHook".into(),
            };
            self.note(container, "Killing", message);
            if !self.grace.is_zero() {
                // Its failure has been told of, and changes nothing.
                drop(
                    self.hook(container, run, Purpose::PreStop, self.grace)
                        .await,
                );
            }
        }
        self.workshop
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
            tokio::time::sleep(seconds(sleep.seconds).min(limit)).await;
            return Ok(());
        }
        let address: IpAddr = self.place.pod_address.unwrap_or(self.place.host_address);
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
            self.workshop.runtime.perform(&self.pod, attempt),
        )
        .await;
        outcome
            .unwrap_or_else(|_| Err(format!("timed out after {}", spell(limit))))
            .map_err(|mut output| {
                output.truncate(output.floor_char_boundary(LONGEST_OUTPUT));
                output
            })
    }

    fn note(&self, container: &Container, reason: &'static str, message: String) {
        self.workshop
            .tell(&self.pod, Some(container), Event::normal(reason, message));
    }

    fn blame(&self, container: &Container, error: &str) {
        self.fail(Some(container), "Failed", format!("Error: {error}"));
    }

    fn fail(&self, container: Option<&Container>, reason: &'static str, message: String) -> Reason {
        let failure = Reason::new(reason, &message);
        self.workshop
            .tell(&self.pod, container, Event::warning(reason, message));
        failure
    }
}

/// What follows "invalid reference format", if the name is no image's.
fn flaw_in_name(image: &str) -> Option<&'static str> {
    let name = image.split('@').next().unwrap_or(image);
    let (path, tag) = name
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .unwrap_or((name, "latest"));
    let is_registry = |first: &str| first.contains(['.', ':']) || first == "localhost";
    let repository = path
        .split_once('/')
        .filter(|(first, _)| is_registry(first))
        .map_or(path, |(_, rest)| rest);
    let is_word = |word: &str| {
        !word.is_empty()
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    if !repository.split('/').chain([tag]).all(is_word) {
        return Some("");
    }
    repository
        .contains(char::is_uppercase)
        .then_some(": repository name must be lowercase")
}

/// As Go writes a duration, to the millisecond.
fn spell(span: Duration) -> String {
    match (span.as_secs(), span.subsec_millis()) {
        (0, millis @ 1..) => format!("{millis}ms"),
        (whole @ 60.., _) => format!("{}m{}s", whole / 60, whole % 60),
        _ => format!("{}s", span.as_millis() as f64 / 1000.0),
    }
}
