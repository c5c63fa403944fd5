//! One container as its rules see it, and the rules for its image and its readiness.

use serde_json::Value;
use skiff_meta::time::human_duration;
use skiff_runtime::Time;

use crate::kinds::SECRETS;
use crate::why::cache::{ReadCache, ReadError};
use crate::why::diagnosis::{Cause, Phase, Recovery};
use crate::why::model::{Container, Event, Pod, State, items, number, text};
use crate::wording::clipped;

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
pub(super) struct ContainerCheck<'c> {
    pub(super) cache: &'c ReadCache,
    pub(super) pod: &'c Pod,
    pub(super) status: &'c Container,
}

impl<'c> ContainerCheck<'c> {
    pub(super) fn spec(self) -> &'c Value {
        self.pod
            .container_specs()
            .find(|spec| spec["name"] == *self.status.name)
            .unwrap_or(&Value::Null)
    }

    pub(super) fn is_init(self) -> bool {
        self.pod
            .status
            .init_container_statuses
            .iter()
            .any(|other| other.name == self.status.name)
    }

    pub(super) fn title(self) -> String {
        format!(
            "{}container {}",
            if self.is_init() { "init " } else { "" },
            self.status.name
        )
    }

    /// The latest warning about it that starts with one of these phrases.
    pub(super) fn warning(self, phrases: &[&str], since: Option<Time>) -> Option<&'c Event> {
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
    pub(super) fn pull(self, state: &State) -> Cause {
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

    /// For a container that runs and is not ready.
    pub(super) fn unready(self) -> Option<Cause> {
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

pub(super) fn outcome(event: &Event) -> &str {
    event
        .message
        .split_once("probe failed: ")
        .map_or(&event.message, |(_, outcome)| outcome)
}

/// What a probe does, in brackets.
pub(super) fn action(probe: &Value) -> String {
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
