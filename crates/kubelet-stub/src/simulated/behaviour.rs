//! Decides what one run of a simulated container does, from the profile and the pod's annotation.

use std::sync::Arc;
use std::time::Duration;

use skiff_runtime::{Event, Time};

use crate::pods::{Amounts, Container, Pod, Restart, Role};
use crate::profile::{Bytes, Cores, Delay, Delays, Fault, Load, Profile, Rule};
use crate::runtime::Usage;
use crate::sharing::fingerprint;

/// A controller replaces a failed pod at once, so one that failed at once would flood the cluster.
const LEAST_LIFE_UNDER_A_CONTROLLER: Duration = Duration::from_secs(10);

pub(super) const UNRUN_TEST: &str =
    "The command of this test was not run, because its node is simulated.";

#[derive(Default)]
pub(super) struct Behaviour {
    pub(super) fault: Option<Fault>,
    pub(super) pull: Option<Duration>,
    pub(super) start: Option<Duration>,
    /// Until then its probes fail. Without it, they are not even tried.
    pub(super) ready: Option<Duration>,
    pub(super) stop: Option<Duration>,
    /// How it ends by itself, if it does.
    pub(super) end: Option<End>,
    pub(super) logs: Option<Arc<[String]>>,
    pub(super) log_every: Option<Duration>,
    pub(super) sharers: Option<Arc<()>>,
    /// It is a chart's test, and has not been seen to fail.
    pub(super) is_unrun_test: bool,
    cpu: Option<Load>,
    pub(super) memory: Option<Bytes>,
}

#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) after: Duration,
    pub(super) code: i32,
    pub(super) is_oom: bool,
}

impl Behaviour {
    /// What is left to chance depends only on the seed, the names and the count of restarts.
    pub(super) fn of(profile: &Profile, pod: &Pod, container: &Container, restarts: u32) -> Self {
        let chance = |what: (&str, usize)| {
            let key = (
                profile.seed,
                &pod.metadata.namespace,
                &pod.metadata.name,
                &container.name,
                restarts,
                what,
            );
            fastrand::Rng::with_seed(fingerprint(key)).f64()
        };

        let annotation = Rule::of_annotation(pod).and_then(Result::ok);
        let rules = profile
            .rules
            .iter()
            .chain(&annotation)
            .enumerate()
            .filter(|(_, rule)| rule.matches(pod, container));

        let mut behaviour = Self::default();
        let mut run = None;
        let mut code = None;
        for (place, rule) in rules {
            let Delays {
                pull,
                start,
                ready,
                run: runs,
                stop,
            } = rule.delays;
            let settings = [
                (&mut behaviour.pull, pull),
                (&mut behaviour.start, start),
                (&mut behaviour.ready, ready),
                (&mut run, runs),
                (&mut behaviour.stop, stop),
            ];

            let settings = settings
                .into_iter()
                .chain([(&mut behaviour.log_every, rule.log_every)])
                .enumerate();
            for (kind, (setting, delay)) in settings {
                *setting = delay
                    .map(|delay: Delay| delay.at(chance(("delay", kind))))
                    .or(*setting);
            }

            behaviour.logs = rule.logs.clone().or(behaviour.logs);
            behaviour.memory = rule.memory.or(behaviour.memory);
            if let Some(load) = rule.load() {
                behaviour.cpu = Some(load.clone());
                behaviour.sharers = rule.shared_cpu.as_ref().map(|_| rule.sharers.clone());
            }

            if rule.aims_at(container)
                && rule
                    .failure_rate
                    .is_none_or(|rate| chance(("rate", place)) < rate.0)
            {
                // A failure rate with neither a fault nor an exit code means a crash.
                let bare_rate = rule
                    .failure_rate
                    .filter(|_| rule.exit_code.is_none())
                    .map(|_| Fault::Crash);
                if let Some(fault) = rule.fault.or(bare_rate) {
                    behaviour.fault = Some(fault).filter(|fault| *fault != Fault::None);
                    code = None;
                }
                code = rule.exit_code.map(i32::from).or(code);
            }
        }

        let limit = amount::<Bytes>(&container.resources.limits, "memory");
        if behaviour
            .memory
            .zip(limit)
            .is_some_and(|(used, limit)| used.0 > limit.0 && limit.0 > 0)
        {
            behaviour.fault.get_or_insert(Fault::Oom);
        }

        behaviour.end = end(pod, container, behaviour.fault, run, code);
        behaviour.is_unrun_test =
            pod.metadata.annotations.is_test && behaviour.end.is_none_or(|end| end.code == 0);
        behaviour
    }

    /// By default a tenth of the processor and half of the memory that it asks for.
    pub(super) fn usage(&self, container: &Container, now: Time) -> Usage {
        let resources = &container.resources;
        let idle = amount::<Cores>(&resources.requests, "cpu")
            .map_or(0, |asked| asked.0 / 10)
            .max(1_000_000);

        // The rule and this behaviour hold one each.
        let sharers = self.sharers.as_ref().map_or(1, |sharers| {
            Arc::strong_count(sharers).saturating_sub(2).max(1)
        });
        let limit = amount::<Cores>(&resources.limits, "cpu")
            .map(|limit| limit.0)
            .filter(|limit| *limit > 0);

        let usual =
            || amount::<Bytes>(&resources.requests, "memory").map_or(16 << 20, |asked| asked.0 / 2);
        Usage {
            cpu: self
                .cpu
                .as_ref()
                .map_or(idle, |load| load.at(now).0 / sharers as u64)
                .min(limit.unwrap_or(u64::MAX)),
            memory: self.memory.map_or_else(usual, |memory| memory.0),
        }
    }
}

fn amount<T: std::str::FromStr>(amounts: &Amounts, resource: &str) -> Option<T> {
    amounts.get(resource)?.parse().ok()
}

/// Whether it is a task that comes to an end, and not a server.
fn is_finite(pod: &Pod, container: &Container) -> bool {
    let is_task = &*pod.owner_kind == "Job"
        || pod.spec.restart_of(container) != Restart::Always && container.has_brief_command();
    let ends = container.role == Role::Init
        || container.role == Role::Regular && is_task && !container.has_probe();
    ends && !container.program.never_ends
}

/// The exit that its command makes evident, and how long it sleeps before.
fn evident_exit(pod: &Pod, container: &Container) -> Option<(i32, Duration)> {
    let exit = container.program.exit?;
    let is_one_off = match container.role {
        Role::Init => true,
        Role::Regular => pod.spec.restart_of(container) != Restart::Always,
        Role::Sidecar | Role::Ephemeral => false,
    };

    let is_job_task =
        &*pod.owner_kind == "Job" && container.role == Role::Regular && !container.has_probe();

    let is_evident = match exit.code {
        0 if is_job_task => true,
        // A server's manifest often has such a command only so as to have one.
        0 => is_one_off && exit.after.is_zero(),
        // What it runs first may be a server, which never returns.
        _ if exit.runs_others => is_one_off && !container.has_probe(),
        _ => true,
    };
    is_evident.then_some((exit.code.into(), exit.after))
}

/// An Event for a container whose simulation could mislead.
pub(super) fn notice(profile: &Profile, pod: &Pod, container: &Container) -> Option<Event> {
    let is_probed_task =
        &*pod.owner_kind == "Job" && container.role == Role::Regular && container.has_probe();
    if !is_probed_task && !pod.metadata.annotations.is_test {
        return None;
    }

    let behaviour = Behaviour::of(profile, pod, container, 0);
    if is_probed_task && behaviour.end.is_none() && behaviour.fault.is_none() {
        let message = "The container has a probe, so it is simulated as a server and never exits. A profile's rule can give it an exitCode.";
        return Some(Event::normal("RunsAsServer", message));
    }
    behaviour
        .is_unrun_test
        .then(|| Event::warning("CommandNotRun", UNRUN_TEST))
}

/// How a run ends by itself, if it does. `run` and `code` are what the rules have set.
fn end(
    pod: &Pod,
    container: &Container,
    fault: Option<Fault>,
    run: Option<Duration>,
    code: Option<i32>,
) -> Option<End> {
    let end = |code| End {
        after: run.unwrap_or_default(),
        code,
        is_oom: false,
    };

    match fault {
        Some(Fault::Fail)
            if pod.spec.restart_of(container) == Restart::Always && !pod.owner_kind.is_empty() =>
        {
            Some(End {
                after: run.unwrap_or_default().max(LEAST_LIFE_UNDER_A_CONTROLLER),
                ..end(code.unwrap_or(1))
            })
        }
        Some(Fault::Crash | Fault::Fail) => Some(end(code.unwrap_or(1))),
        Some(Fault::Oom) => Some(End {
            is_oom: true,
            ..end(137)
        }),
        // Planted in a pod that runs, it needs a restart to show.
        Some(Fault::ImagePull) => Some(End {
            after: Duration::ZERO,
            ..end(137)
        }),
        Some(Fault::Hang | Fault::Unready) => None,
        Some(Fault::None) | None => match (code, evident_exit(pod, container)) {
            (None, Some((0, sleeps))) => Some(End {
                after: run.unwrap_or(sleeps),
                ..end(0)
            }),
            (None, Some((code, sleeps))) => Some(End {
                after: run.unwrap_or_default().max(sleeps),
                ..end(code)
            }),
            _ => code.or(is_finite(pod, container).then_some(0)).map(end),
        },
    }
}
