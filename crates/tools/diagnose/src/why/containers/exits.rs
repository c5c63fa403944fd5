//! The rules for a container that has exited or keeps crashing.

use super::check::{ContainerCheck, action, outcome};
use crate::why::diagnosis::{Cause, Phase, Recovery};
use crate::why::model::{Container, Event, State};
use crate::why::refusals;
use crate::wording::{clipped, count};

impl<'c> ContainerCheck<'c> {
    /// The exit that it has not got over.
    pub(super) fn bad_end(self) -> Option<&'c State> {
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

        // A container in a crash loop runs, and may be ready, between its crashes. It is well once
        // it outlives its last run.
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
    pub(super) fn exit(self, end: &State) -> Cause {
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
}
