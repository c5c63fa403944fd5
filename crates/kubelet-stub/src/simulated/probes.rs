//! What a simulated container answers to probes and hooks.

use std::time::Duration;

use super::Simulated;
use super::behaviour::Behaviour;
use crate::pods::{Command, Pod};
use crate::profile::Fault;
use crate::runtime::{Action, Attempt, Purpose, Run};

impl Simulated {
    pub(super) fn answer(&self, pod: &Pod, attempt: Attempt<'_>) -> Result<(), String> {
        let Attempt {
            run,
            purpose,
            action,
            ..
        } = attempt;

        if let Action::Exec(command) = action {
            evident_failure(command).map_or(Ok(()), Err)?;
        }

        let behaviour = self.behaviour(pod, attempt.run);
        match purpose {
            Purpose::PostStart | Purpose::PreStop => Ok(()),
            _ if behaviour.fault == Some(Fault::Hang) => Err(probe_output(action, "timed out")),
            _ if !self.warm_up(pod, run, &behaviour).is_zero() => {
                Err(probe_output(action, "connection refused"))
            }
            _ => {
                if let Some(process) = self.sandboxes.lock().process(pod, run) {
                    process.has_been_ready |= purpose == Purpose::Readiness;
                }
                Ok(())
            }
        }
    }

    pub(super) fn predict(
        &self,
        pod: &Pod,
        run: &Run,
        purpose: Purpose,
    ) -> Option<Result<(), String>> {
        let behaviour = self.behaviour(pod, run);
        let container = pod.spec.container(&run.name)?;
        let probe = container.probe(purpose);
        let fails = |how| {
            Some(Err(probe
                .and_then(|probe| probe.action(container).ok())
                .map_or(format!("{how} (simulated)"), |it| {
                    probe_output(&it, how)
                })))
        };

        // Any other probe that fails needs its attempts, which count towards a restart.
        if let Some(output) = probe.and_then(|probe| evident_failure(probe.command())) {
            return (purpose == Purpose::Readiness).then_some(Err(output));
        }

        match (purpose, behaviour.fault) {
            (Purpose::Readiness, Some(Fault::Unready)) => fails("not ready"),
            (Purpose::Readiness, Some(Fault::Hang)) if probe.is_some() => fails("timed out"),
            (_, Some(Fault::Hang)) => None,
            _ if behaviour.ready.is_none() => Some(Ok(())),
            (Purpose::Startup, _) => None,
            (Purpose::Readiness, _) if probe.is_some() => self
                .sandboxes
                .lock()
                .process(pod, run)?
                .has_been_ready
                .then_some(Ok(())),
            _ => match self.warm_up(pod, run, &behaviour) {
                Duration::ZERO => Some(Ok(())),
                // Without a probe it just is not ready yet, which is no news.
                left if purpose == Purpose::Readiness => {
                    self.wake(pod, left);
                    Some(Err(String::new()))
                }
                _ => None,
            },
        }
    }

    /// How long it is until the run answers its probes.
    fn warm_up(&self, pod: &Pod, run: &Run, behaviour: &Behaviour) -> Duration {
        let started = self
            .sandboxes
            .lock()
            .process(pod, run)
            .map(|process| process.started)
            .unwrap_or_default();
        (self.clock)().until(started + behaviour.ready.unwrap_or_default())
    }
}

fn probe_output(action: &Action, how: &str) -> String {
    match action {
        Action::Http { .. } if how == "not ready" => {
            "HTTP probe failed with statuscode: 503 (simulated)".into()
        }
        Action::Http { port, .. } | Action::Tcp { port, .. } | Action::Grpc { port, .. } => {
            format!("port {port}: {how} (simulated)")
        }
        Action::Exec(_) => format!("{how} (simulated)"),
    }
}

fn evident_failure(command: &[String]) -> Option<String> {
    let code = Command::read(command)
        .exit
        .filter(|exit| exit.code != 0)?
        .code;
    Some(format!("the command exits with {code} (simulated)"))
}
