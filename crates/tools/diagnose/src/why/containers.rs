//! The rules for each container of a pod: its image, its exits and its probes.

use serde_json::Value;
use skiff_meta::time::human_duration;
use skiff_runtime::Time;

use super::analyzer::Analyzer;
use super::cache::{ReadCache, ReadError};
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Container, Event, Pod, State, items, number, text};
use super::references::SECRETS;
use super::refusals;
use crate::wording::{clipped, count};

/// A registry that says one of these may do better at the next attempt.
const TRANSIENT: [&str; 6] = [
    "timeout",
    "toomanyrequests",
    "429",
    "503",
    "connection re",
    "QPS",
];

/// One container, with what its rules need.
#[derive(Clone, Copy)]
struct ContainerCheck<'c> {
    cache: &'c ReadCache,
    pod: &'c Pod,
    status: &'c Container,
}

impl Analyzer<'_> {
    pub(super) fn containers(&mut self, pod: &Pod) {
        for status in pod.containers() {
            let check = ContainerCheck {
                cache: self.cache,
                pod,
                status,
            };
            let name = &status.name;

            let controller_uid = pod.controller_uid();
            let waiting = status.state.waiting.as_deref();
            match waiting.map_or("", |state| &*state.reason) {
                "ErrImagePull"
                | "ImagePullBackOff"
                | "InvalidImageName"
                | "ErrImageNeverPull"
                | "ImageInspectError"
                | "RegistryUnavailable"
                | "SignatureValidationFailed" => {
                    let image = text(&check.spec()["image"]);
                    // Otherwise the image has been changed, and the kubelet has yet to try the new one.
                    if let Some(state) = waiting
                        .filter(|state| status.image == image || state.message.contains(image))
                    {
                        self.report_shared(format!("pull {image}"), || check.pull(state));
                    }
                }
                reason @ ("CreateContainerConfigError"
                | "CreateContainerError"
                | "RunContainerError"
                | "PostStartHookError") => {
                    self.creation_error(
                        pod,
                        name,
                        reason,
                        waiting.map_or("", |state| &state.message),
                    );
                }
                _ => {
                    if let Some(end) = check.bad_end() {
                        let key = format!(
                            "exit {name} {} {} {} {controller_uid}",
                            status.image, end.exit_code, end.reason
                        );
                        self.report_shared(key, || check.exit(end));
                    } else if let Some(cause) = check.unready() {
                        self.report_shared(
                            format!("{} {name} {} {controller_uid}", cause.reason, status.image),
                            || cause,
                        );
                    }
                }
            }
        }
    }

    /// A ConfigMap or Secret that is missing is left to [`Self::references`].
    fn creation_error(&mut self, pod: &Pod, name: &str, reason: &str, message: &str) {
        if message.ends_with("\" not found") || message.contains("find key") {
            return;
        }

        let phase = if reason.starts_with("Create") {
            Phase::Kubelet
        } else {
            Phase::Runtime
        };
        let fix = if message.contains("runAsNonRoot") {
            "set securityContext.runAsUser to a number other than 0"
        } else {
            "correct the container's spec as the message says"
        };

        let key = format!("{reason} {name} {}", pod.controller_uid());
        self.report_shared(key, || {
            phase
                .cause(reason, format!("container {name}: {message}"), fix)
                .with_recovery(Recovery::Unlikely)
        });
    }
}

impl<'c> ContainerCheck<'c> {
    fn spec(self) -> &'c Value {
        self.pod
            .container_specs()
            .find(|spec| spec["name"] == *self.status.name)
            .unwrap_or(&Value::Null)
    }

    fn is_init(self) -> bool {
        self.pod
            .status
            .init_container_statuses
            .iter()
            .any(|other| other.name == self.status.name)
    }

    fn title(self) -> String {
        format!(
            "{}container {}",
            if self.is_init() { "init " } else { "" },
            self.status.name
        )
    }

    /// The latest warning about it that starts with one of these phrases.
    fn warning(self, phrases: &[&str], since: Option<Time>) -> Option<&'c Event> {
        self.cache
            .warnings(&self.pod.metadata)
            .iter()
            .find(|event| {
                let message = event
                    .message
                    .trim_start_matches("(combined from similar events): ");
                event.concerns(&self.status.name)
                    && event.last_seen() >= since
                    && phrases.iter().any(|it| message.starts_with(it))
            })
    }

    /// For a container that cannot get its image.
    fn pull(self, state: &State) -> Cause {
        let image = text(&self.spec()["image"]);
        let namespace = &self.pod.metadata.namespace;
        let start = format!("Failed to pull image \"{image}\": ");
        let said = self
            .warning(&[&start], None)
            .map_or(&*state.message, |event| {
                event.message.trim_start_matches(&start)
            });
        let said = said.rsplit("desc = ").next().unwrap_or(said);

        let mut secrets = items(&self.pod.spec()["imagePullSecrets"])
            .iter()
            .map(|secret| text(&secret["name"]));
        let missing = secrets.find(|name| {
            self.cache.find(&SECRETS, namespace, name).err() == Some(ReadError::NotFound)
        });

        let is_transient = TRANSIENT
            .iter()
            .any(|words| said.replace(image, "").contains(words));
        let fix = match (&*state.reason, missing) {
            ("InvalidImageName", _) => "correct the image's name".into(),
            ("ErrImageNeverPull", _) => {
                "load the image onto the node, or change imagePullPolicy from Never".into()
            }
            (_, Some(secret)) => {
                format!(
                    "create the pull Secret {secret}, which the pod names and which does not exist"
                )
            }
            _ if is_transient => {
                "check that the node can reach the registry, and the registry's rate limit".into()
            }
            _ => {
                "correct the image's name and tag, or add imagePullSecrets if it is private".into()
            }
        };

        let cause = Phase::Kubelet.cause(
            &state.reason,
            format!("{} cannot get image {image}: {said}", self.title()),
            fix,
        );

        cause.with_recovery(if is_transient {
            Recovery::Maybe
        } else {
            Recovery::Never
        })
    }

    /// The exit that it has not got over.
    fn bad_end(self) -> Option<&'c State> {
        let Container {
            state,
            last_state,
            restart_count,
            ..
        } = self.status;
        let last = last_state.terminated.as_deref();
        if let Some(end) = state.terminated.as_deref() {
            let must_stay = || !self.is_init() && self.pod.spec()["restartPolicy"] == "Always";
            // A sidecar is stopped when its pod ends, whatever it then exits with.
            let was_stopped = || {
                self.pod.has_ended() && self.is_init() && self.spec()["restartPolicy"] == "Always"
            };
            return ((end.exit_code != 0 || must_stay()) && !was_stopped()).then_some(end);
        }

        let Some(run) = &state.running else {
            return last.filter(|end| {
                end.exit_code != 0
                    || state
                        .waiting
                        .as_ref()
                        .is_some_and(|it| it.reason == "CrashLoopBackOff")
            });
        };

        // A container in a crash loop runs, and may be ready, between its crashes. It is well once it outlives its last run.
        let lasted = last.and_then(|end| Some(end.finished_at?.0 - end.started_at?.0))?;
        let has_run = self.cache.now.0 - run.started_at?.0;
        let is_young = *restart_count >= if self.status.ready { 2 } else { 1 }
            && lasted < 600
            && has_run <= lasted + 2;

        let lately = run.started_at.max(Some(self.cache.now.plus(-30)));
        last.filter(|end| {
            is_young
                || matches!(end.exit_code, 137 | 143)
                    && self.warning(&["Liveness probe"], lately).is_some()
        })
    }

    /// Explains the exit that [`Self::bad_end`] has found.
    fn exit(self, end: &State) -> Cause {
        let Self { pod, status, .. } = self;
        let log = self.log_tail();
        let restarts = if status.restart_count > 0 {
            format!(" ({})", count(status.restart_count, "restart"))
        } else {
            String::new()
        };

        let title = self.title();
        let code = end.exit_code;
        let may_be_killed = matches!(code, 0 | 2 | 137 | 143);
        let probe = may_be_killed
            .then(|| self.warning(&["Liveness probe", "Startup probe"], end.started_at))
            .flatten();
        let cause = if end.reason == "OOMKilled" {
            self.out_of_memory(code, &restarts)
        } else if let Some(event) = probe {
            self.killed_by_probe(event, &restarts)
        } else if let Some(refusal) = log.iter().rev().find_map(|line| refusals::forbidden(line)) {
            Cause {
                detail: format!(
                    "{title} exits with code {code}{restarts}: {}",
                    refusal.detail
                ),
                ..refusal
            }
        } else {
            self.crash(end, &restarts)
        };

        // A first crash may be a dependency that is still starting, and a Job retries.
        let is_final = if pod.has_ended() {
            pod.controller_uid().is_empty()
        } else {
            status.restart_count >= 2
        };

        Cause {
            log,
            ..cause.with_recovery(if is_final {
                Recovery::Never
            } else {
                Recovery::Maybe
            })
        }
    }

    fn crash(self, end: &State, restarts: &str) -> Cause {
        let Self { pod, status, .. } = self;
        let code = end.exit_code;
        let title = self.title();

        let flag = if status.state.terminated.is_some() {
            ""
        } else {
            " --previous"
        };
        let read = format!(
            "kubectl logs {} -n {} -c {}{flag}",
            pod.metadata.name, pod.metadata.namespace, status.name
        );
        let (meaning, fix) = match code {
            0 => (
                ", though it should keep running",
                "give it a command that stays in the foreground, or run it as a Job".into(),
            ),
            126..=128 => (
                ", so its command cannot be run",
                "correct the command, or the image".into(),
            ),
            137 => (", killed by SIGKILL", format!("find what kills it: {read}")),
            139 => (
                ", a segmentation fault",
                format!("mend the program: {read}"),
            ),
            _ => ("", format!("mend what its log says: {read}")),
        };

        let loops = !pod.has_ended()
            && (status.restart_count > 0 || pod.spec()["restartPolicy"] != "Never");
        let detail = format!(
            "{title} ended with exit code {code}{meaning}{restarts}: {}",
            end.message
        );

        Phase::Runtime.cause(
            if loops {
                "CrashLoopBackOff"
            } else {
                "ContainerFailed"
            },
            detail,
            fix,
        )
    }

    fn killed_by_probe(self, event: &Event, restarts: &str) -> Cause {
        let title = self.title();
        let kind = if event.message.contains("Startup probe") {
            "Startup"
        } else {
            "Liveness"
        };
        let field = format!("{}Probe", kind.to_lowercase());
        let detail = format!(
            "{title} is killed by its {field}{}{restarts}: {}",
            action(&self.spec()[&field]),
            outcome(event)
        );

        let fix = format!("correct the {field}, or give it more time with failureThreshold");
        Phase::Probes.cause(&format!("{kind}ProbeFailed"), detail, fix)
    }

    fn out_of_memory(self, code: i64, restarts: &str) -> Cause {
        let title = self.title();
        let (at, fix) = match self.spec()["resources"]["limits"]["memory"].as_str() {
            Some(limit) => (
                format!("at its limit of {limit}"),
                "raise resources.limits.memory, or make it use less",
            ),
            None => (
                "with its node".into(),
                "set resources.requests.memory to what it uses",
            ),
        };

        Phase::Runtime.cause(
            "OOMKilled",
            format!("{title} ran out of memory {at}, exit code {code}{restarts}"),
            fix,
        )
    }

    /// The last lines of the run that has ended.
    fn log_tail(self) -> Vec<String> {
        let Self { cache, pod, status } = self;
        let previous = if status.state.terminated.is_some() {
            ""
        } else {
            "true"
        };
        let log = cache.log(
            &pod.metadata,
            &[
                ("container", &status.name),
                ("previous", previous),
                ("tailLines", "5"),
                ("limitBytes", "65536"),
            ],
        );

        log.lines()
            .filter(|line| !line.trim().is_empty())
            .map(|line| clipped(line, 300))
            .collect()
    }

    /// For a container that runs and is not ready.
    fn unready(self) -> Option<Cause> {
        let run = self
            .status
            .state
            .running
            .as_ref()
            .filter(|_| !self.status.ready)?;

        let spec = self.spec();
        let title = self.title();
        let has_run = (self.cache.now.0 - run.started_at.unwrap_or(self.cache.now).0).max(0);
        let is_starting = self.status.started == Some(false) && spec.get("startupProbe").is_some();
        let (kind, field) = if is_starting {
            ("Startup", "startupProbe")
        } else {
            ("Readiness", "readinessProbe")
        };
        let probe = &spec[field];

        let failure = self.warning(&[&format!("{kind} probe")], run.started_at);
        let running = format!("{title} has run for {}", human_duration(has_run));
        if self.is_init() && spec["restartPolicy"] != "Always" {
            let fix = format!(
                "see what it waits for: kubectl logs {} -n {} -c {}",
                self.pod.metadata.name, self.pod.metadata.namespace, self.status.name
            );
            let recovery = if has_run < 120 {
                Recovery::Underway
            } else {
                Recovery::Maybe
            };

            return Some(
                Phase::Runtime
                    .cause("Initializing", format!("{running} and has not ended"), fix)
                    .with_recovery(recovery),
            );
        }

        let first_verdict =
            number(&probe["initialDelaySeconds"]) + number(&probe["periodSeconds"]) + 2;
        if failure.is_none() && has_run <= first_verdict {
            return Some(
                Phase::Probes.underway("AwaitingProbe", format!("{running} and is not ready yet")),
            );
        }

        let said = failure.map(outcome).unwrap_or_default();
        let detail = format!("{running} and fails its {field}{}: {said}", action(probe));
        let fix = format!(
            "check the {field}'s port and path, and what the program needs before it is ready"
        );

        Some(
            Phase::Probes
                .cause(&format!("{kind}ProbeFailed"), detail, fix)
                .with_recovery(Recovery::Maybe),
        )
    }
}

fn outcome(event: &Event) -> &str {
    event
        .message
        .split_once("probe failed: ")
        .map_or(&event.message, |(_, outcome)| outcome)
}

/// What a probe does, in brackets.
fn action(probe: &Value) -> String {
    let port = |kind: &str| probe[kind]["port"].to_string().replace('"', "");
    match ["httpGet", "tcpSocket", "grpc", "exec"]
        .into_iter()
        .find(|kind| probe.get(kind).is_some())
    {
        None => String::new(),
        Some("httpGet") => format!(
            " (GET :{}{})",
            port("httpGet"),
            text(&probe["httpGet"]["path"])
        ),
        Some("exec") => format!(
            " ({})",
            clipped(
                &items(&probe["exec"]["command"])
                    .iter()
                    .map(text)
                    .collect::<Vec<_>>()
                    .join(" "),
                60
            )
        ),
        Some(kind) => format!(" ({kind} :{})", port(kind)),
    }
}
