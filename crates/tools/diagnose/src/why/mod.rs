//! `why`: follows owners and references down to where the chain stopped.

// How the rules run.
mod advice;
mod analyzer;
mod cache;
mod diagnosis;
pub(crate) mod model;
mod ordering;
mod paths;
mod pod_list;
mod survey;
#[cfg(test)]
mod tests;

// The rules.
mod budgets;
mod components;
mod containers;
mod custom;
mod deletion;
mod devices;
mod extensions;
mod gateway;
mod jobs;
mod links;
mod nodes;
mod placement;
mod pod_groups;
mod pods;
mod references;
mod refusals;
mod routing;
mod scheduling;
mod services;
mod settings;
mod stand_ins;
mod storage;
mod workloads;

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use self::analyzer::Analyzer;
pub(crate) use self::analyzer::Target;
use self::cache::{Breadth, ReadCache};
use self::diagnosis::{Cause, Phase, Recovery};
pub use self::diagnosis::{Diagnosis, Health};
use crate::kinds::{Kind, NAMESPACES};
use crate::{Cluster, Error, Subject, plain};

/// Each round reads one step further down. The longest chain of the built-in kinds takes about ten.
const MOST_ROUNDS: usize = 32;
const LEAST_PAUSE: Duration = Duration::from_millis(250);

/// What is asked about.
#[derive(Clone, Copy)]
pub enum Scope<'s> {
    /// One object, and what it leads to.
    Object(&'s Subject),
    /// Everything in the namespace that the [`Cluster`] names.
    Namespace,
    /// Every namespace, and what lies in none.
    Cluster,
}

/// Looks once.
pub async fn why(cluster: &Cluster, scope: Scope<'_>) -> Result<Diagnosis, Error> {
    diagnose_once(cluster, &target(cluster, scope).await?).await
}

/// Looks until the object is healthy, a cause stays that will not go away by itself, or the time is
/// up. `progress` is told each new thing that is waited for.
pub async fn wait(
    cluster: &Cluster,
    scope: Scope<'_>,
    timeout: Duration,
    progress: impl FnMut(&str),
) -> Result<Diagnosis, Error> {
    let target = Target {
        awaits_end: true,
        ..target(cluster, scope).await?
    };
    await_health(cluster, &target, timeout, progress).await
}

pub(crate) async fn await_health(
    cluster: &Cluster,
    target: &Target,
    timeout: Duration,
    mut progress: impl FnMut(&str),
) -> Result<Diagnosis, Error> {
    let start = Instant::now();
    let mut since = HashMap::new();
    let mut told = String::new();
    let mut has_answered = false;

    let mut was_deleting = false;
    loop {
        let began = Instant::now();
        match diagnose_once(cluster, target).await {
            // An apiserver that restarts is worth waiting for; one that never answered is not.
            Err(Error::Api(error))
                if error.is_outage() && has_answered && start.elapsed() < timeout => {}
            Err(error) => return Err(error),

            Ok(gone) if gone.is_missing && was_deleting => {
                let notes = vec!["its deletion is complete".into()];
                return Ok(Diagnosis {
                    health: Health::Healthy,
                    causes: Vec::new(),
                    notes,
                    ..gone
                });
            }
            Ok(diagnosis) if diagnosis.health != Health::Unhealthy => return Ok(diagnosis),

            Ok(mut diagnosis) => {
                let end = match hopeless_cause(&diagnosis, &mut since, began) {
                    Some(cause) => Some(format!(
                        "gave up waiting: {} will not mend by itself",
                        cause.reason
                    )),
                    None => (start.elapsed() >= timeout)
                        .then(|| format!("gave up waiting after {timeout:?}")),
                };

                if let Some(end) = end {
                    diagnosis.notes.push(end);
                    return Ok(diagnosis);
                }

                has_answered = true;
                was_deleting = diagnosis
                    .causes
                    .iter()
                    .any(|cause| cause.phase == Phase::Deletion);

                if let Some(first) = diagnosis
                    .causes
                    .first()
                    .filter(|first| first.headline() != told)
                {
                    told = first.headline();
                    progress(&plain(&format!("{told}: {}", first.detail)));
                }
            }
        }

        // The longer it takes, and the more a look costs the server, the rarer the looks.
        let pause = (start.elapsed() / 10)
            .min(Duration::from_secs(2))
            .max(LEAST_PAUSE)
            .max(began.elapsed() * 2);
        tokio::time::sleep(pause.min(timeout.saturating_sub(start.elapsed()))).await;
    }
}

/// A cause that has stayed for too long. `since` is when each lasting cause was
/// first seen, and is brought up to date.
fn hopeless_cause<'d>(
    diagnosis: &'d Diagnosis,
    since: &mut HashMap<String, Instant>,
    now: Instant,
) -> Option<&'d Cause> {
    let lasting = diagnosis
        .causes
        .iter()
        .filter(|cause| time_to_give_up(cause.recovery).is_some());
    *since = lasting
        .map(|cause| (cause.key.clone(), *since.get(&cause.key).unwrap_or(&now)))
        .collect();

    diagnosis.causes.iter().find(|cause| {
        let limit = time_to_give_up(cause.recovery);
        limit
            .zip(since.get(&cause.key))
            .is_some_and(|(limit, since)| now - *since >= limit)
    })
}

/// How long a cause must be seen before waiting ends. Even a hopeless one may be the state just
/// before its remedy takes effect.
fn time_to_give_up(recovery: Recovery) -> Option<Duration> {
    match recovery {
        Recovery::Never => Some(Duration::from_secs(3)),
        Recovery::Unlikely => Some(Duration::from_secs(20)),
        Recovery::Maybe | Recovery::Underway => None,
    }
}

async fn target(cluster: &Cluster, scope: Scope<'_>) -> Result<Target, Error> {
    let (kind, name) = match scope {
        Scope::Object(subject) => (subject.kind(cluster).await?, subject.name.clone()),
        Scope::Namespace => (Kind::known(&NAMESPACES, "ns"), cluster.namespace.clone()),
        Scope::Cluster => (Kind::known(&NAMESPACES, "ns"), String::new()),
    };
    Ok(Target {
        namespace: kind.scope(&cluster.namespace).into(),
        kind,
        name,
        awaits_end: false,
        is_applied: false,
    })
}

/// Runs the rules again and again, until they have missed nothing in the cache.
async fn diagnose_once(cluster: &Cluster, target: &Target) -> Result<Diagnosis, Error> {
    let breadth = match target.kind.resource == NAMESPACES {
        true if target.name.is_empty() => Breadth::Cluster,
        false if !target.kind.is_custom() => Breadth::Object,
        _ => Breadth::Namespace,
    };

    let mut cache = ReadCache::new(breadth);
    for _ in 1..MOST_ROUNDS {
        let diagnosis = Analyzer::answer(&cache, target);
        if !cache.complete(cluster).await? {
            return Ok(diagnosis);
        }
    }
    Ok(Analyzer::answer(&cache, target))
}
