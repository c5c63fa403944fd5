//! One run of the rules over what has been read: picks the rules for each object, and gathers and
//! orders what they find.

use std::collections::{HashMap, HashSet};

use skiff_runtime::{Meta, Text, Time};

use super::cache::{ReadCache, ReadError};
use super::diagnosis::{Cause, Diagnosis, Health, Phase, Recovery};
use super::model::Object;
use crate::kinds::{KNOWN, Kind, NAMESPACES, PODS, label};

/// Owners can form chains of any length.
const DEEPEST: usize = 16;
/// Written by the cluster itself and never held up by anything.
const UNINTERESTING: [&str; 5] = [
    "events",
    "leases",
    "endpoints",
    "endpointslices",
    "controllerrevisions",
];

pub(crate) struct Target {
    pub(super) kind: Kind,
    pub(super) namespace: String,
    pub(super) name: String,
    /// A Job that is asked about is healthy only once it is complete.
    pub(super) awaits_end: bool,
}

impl Target {
    pub(crate) fn awaiting(kind: Kind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
            awaits_end: true,
        }
    }
}

pub(super) struct Analyzer<'f> {
    pub(super) cache: &'f ReadCache,
    pub(super) target: &'f Target,
    /// From the top to the object at hand.
    chain: Vec<String>,
    causes: Vec<Cause>,
    by_key: HashMap<String, usize>,
    /// The objects that have been looked at, and what was found at or under each.
    seen: HashMap<Text, FindingCount>,
    finding_count: FindingCount,
    notes: Vec<String>,
    /// Something that the verdict depends on could not be read.
    is_incomplete: bool,
}

/// How many findings there are, counting each object that shares one.
#[derive(Clone, Copy, Default)]
pub(super) struct FindingCount {
    pub(super) faults: usize,
    pub(super) all: usize,
}

impl<'f> Analyzer<'f> {
    pub(super) fn answer(cache: &'f ReadCache, target: &'f Target) -> Diagnosis {
        let mut analyzer = Analyzer {
            cache,
            target,
            chain: Vec::new(),
            causes: Vec::new(),
            by_key: HashMap::new(),
            seen: HashMap::new(),
            finding_count: FindingCount::default(),
            notes: Vec::new(),
            is_incomplete: false,
        };

        let Target {
            kind: Kind { resource, .. },
            namespace,
            name,
            ..
        } = target;
        let object = label(&resource.kind, name);
        let found = if *resource == PODS {
            cache.pod(namespace, name).map(|pod| analyzer.pod(pod))
        } else if *resource == NAMESPACES {
            analyzer.namespace(name)
        } else {
            cache
                .get(resource, namespace, name)
                .map(|object| analyzer.examine(object))
        };

        let Analyzer {
            mut causes,
            mut notes,
            is_incomplete,
            ..
        } = analyzer;
        notes.extend(cache.gaps());

        order(&mut causes);
        let health = match found {
            Ok(()) if !causes.is_empty() => Health::Unhealthy,
            Ok(()) if !is_incomplete => Health::Healthy,
            _ => Health::Unknown,
        };

        let place = if namespace.is_empty() {
            String::new()
        } else {
            format!(" in namespace {namespace}")
        };
        match found {
            Err(ReadError::NotFound) => notes.push(format!(
                "{object} is not found{place}; check the name and -n. If its creation was refused, \
                 `skiff trace {object}` shows where"
            )),

            Err(ReadError::Unknown) if notes.iter().any(|gap| gap.ends_with(": forbidden")) => {
                let fix = format!(
                    "ask for a role that allows get on {}{place}",
                    resource.plural
                );
                let cause = Phase::Authorization.cause(
                    "Forbidden",
                    format!("you may not get {object}{place}"),
                    fix,
                );
                causes.push(Cause {
                    object: object.clone(),
                    ..cause
                });
            }
            _ => {}
        }

        Diagnosis {
            health,
            object,
            causes,
            notes,
            is_missing: found == Err(ReadError::NotFound),
        }
    }

    pub(super) fn examine(&mut self, object: &'f Object) {
        self.visit(
            &object.metadata,
            || object.label(),
            |analyzer| {
                if object.metadata.is_deleting() {
                    return analyzer.deletion(object);
                }

                match (object.resource.group(), &*object.resource.kind) {
                    ("apps", "Deployment") => analyzer.deployment(object),
                    ("apps", "ReplicaSet") | ("", "ReplicationController") => {
                        analyzer.replica_set(object)
                    }
                    ("apps", "StatefulSet") => analyzer.stateful_set(object),
                    ("apps", "DaemonSet") => analyzer.daemon_set(object),
                    ("batch", "Job") => analyzer.job(object),
                    ("batch", "CronJob") => analyzer.cron_job(object),
                    ("", "Service") => analyzer.service(object),
                    ("", "PersistentVolumeClaim") => analyzer.claim(object),
                    ("", "Node") => analyzer.node(object),
                    _ => analyzer.custom(object),
                }
            },
        );
    }

    /// Runs an object's rules with it at the end of the chain, unless they have run.
    pub(super) fn visit(
        &mut self,
        object: &Meta,
        label: impl FnOnce() -> String,
        rules: impl FnOnce(&mut Self),
    ) {
        if let Some(found) = self.seen.get(&object.uid) {
            self.finding_count.faults += found.faults;
            self.finding_count.all += found.all;
            return;
        }
        if self.chain.len() >= DEEPEST {
            return;
        }

        // Noted before its rules run, since they may lead back to it.
        self.seen
            .insert(object.uid.clone(), FindingCount::default());
        self.chain.push(label());
        let found = self.count_findings(rules);
        self.chain.pop();

        let once = FindingCount {
            faults: found.faults.min(1),
            all: found.all.min(1),
        };
        self.seen.insert(object.uid.clone(), once);
    }

    /// What `rules` find.
    pub(super) fn count_findings(&mut self, rules: impl FnOnce(&mut Self)) -> FindingCount {
        let before = self.finding_count;
        rules(self);
        FindingCount {
            faults: self.finding_count.faults - before.faults,
            all: self.finding_count.all - before.all,
        }
    }

    /// A cause at the object at hand, which no other object shares.
    pub(super) fn report(&mut self, cause: Cause) {
        let key = format!(
            "{} {}",
            cause.reason,
            self.chain.last().map_or("", String::as_str)
        );
        self.report_shared(key, || cause);
    }

    /// Objects with the same key have one cause, which is worked out for the first.
    pub(super) fn report_shared(&mut self, key: String, cause: impl FnOnce() -> Cause) {
        let (object, chain) = self
            .chain
            .split_last()
            .map_or(("", &[][..]), |(last, rest)| (&**last, rest));
        let index = *self.by_key.entry(key).or_insert_with_key(|key| {
            self.causes.push(Cause {
                object: object.into(),
                chain: chain.into(),
                key: key.clone(),
                count: 0,
                ..cause()
            });
            self.causes.len() - 1
        });

        let cause = &mut self.causes[index];
        cause.count += 1;
        cause.tops.extend(
            chain
                .first()
                .filter(|top| !cause.tops.contains(*top))
                .cloned(),
        );

        self.finding_count.all += 1;
        self.finding_count.faults += usize::from(cause.recovery != Recovery::Underway);
    }

    /// Runs `rules`, and marks the causes that they add as consequences.
    pub(super) fn consequences(&mut self, rules: impl FnOnce(&mut Self)) -> FindingCount {
        let before = self.causes.len();
        let found = self.count_findings(rules);
        self.causes[before..]
            .iter_mut()
            .for_each(|cause| cause.symptom = true);
        found
    }

    pub(super) fn note(&mut self, note: impl std::fmt::Display) {
        self.notes.push(format!(
            "{} {note}",
            self.chain.last().map_or("", String::as_str)
        ));
    }

    /// Whether the object at hand is the one that the user named.
    pub(super) fn is_named(&self) -> bool {
        self.chain.len() == 1 && self.target.kind.resource != NAMESPACES
    }

    /// In seconds; 0 for no time.
    pub(super) fn age(&self, time: Option<Time>) -> i64 {
        time.map_or(0, |time| (self.cache.now.0 - time.0).max(0))
    }

    fn namespace(&mut self, name: &str) -> Result<(), ReadError> {
        match self.cache.get(&NAMESPACES, "", name) {
            Err(ReadError::NotFound) => return Err(ReadError::NotFound),
            Ok(namespace) if namespace.metadata.is_deleting() => self.examine(namespace),
            _ => self.contents(name),
        }
        Ok(())
    }

    /// Everything in a namespace, from the top of each chain. An owner's rules say which of its
    /// objects count.
    fn contents(&mut self, namespace: &str) {
        let cache = self.cache;
        let has_rules = |meta: &Meta| {
            let Some(owner) = meta.controller() else {
                return false;
            };
            let group = skiff_runtime::group_of(&owner.api_version);
            KNOWN
                .iter()
                .any(|(known, _)| known.group() == group && *known.kind == *owner.kind)
        };

        let counts =
            |meta: &Meta| !has_rules(meta) || meta.is_deleting() && !meta.finalizers.is_empty();
        let listed = || {
            cache
                .kinds()
                .iter()
                .filter(|kind| kind.namespaced && kind.is_listed)
        };

        for kind in listed().filter(|kind| kind.is_custom()) {
            let objects = cache.list(&kind.resource, namespace).unwrap_or_default();
            objects
                .iter()
                .filter(|it| it.metadata.controller().is_none())
                .for_each(|it| self.examine(it));
            for object in objects.iter() {
                self.examine(object);
            }
        }

        for (resource, _) in &KNOWN {
            let read = if *resource == PODS {
                let pods = cache.pods(namespace, "");
                pods.map(|pods| {
                    pods.all
                        .iter()
                        .filter(|pod| counts(&pod.metadata))
                        .for_each(|pod| self.pod(pod))
                })
            } else {
                let objects = cache.list(resource, namespace);
                objects.map(|all| {
                    all.iter()
                        .filter(|it| counts(&it.metadata))
                        .for_each(|it| self.examine(it))
                })
            };
            self.is_incomplete |= read == Err(ReadError::Unknown);
        }

        let is_known = |kind: &Kind| KNOWN.iter().any(|(known, _)| *known == kind.resource);
        for kind in listed().filter(|it| {
            !it.is_custom() && !is_known(it) && !UNINTERESTING.contains(&&*it.resource.plural)
        }) {
            let objects = cache
                .list_metadata(&kind.resource, namespace)
                .unwrap_or_default();
            objects
                .iter()
                .filter(|object| object.metadata.is_deleting())
                .for_each(|object| self.examine(object));
        }
    }
}

/// Causes before their consequences, and the earlier phase first. Progress beside a fault is noise.
fn order(causes: &mut Vec<Cause>) {
    let top = |cause: &Cause| cause.chain.first().unwrap_or(&cause.object).clone();
    let faults = causes
        .iter()
        .filter(|cause| cause.recovery != Recovery::Underway);
    let faulty: HashSet<_> = faults
        .flat_map(|cause| cause.tops.iter().cloned().chain([top(cause)]))
        .collect();
    causes.retain(|cause| cause.recovery != Recovery::Underway || !faulty.contains(&top(cause)));

    causes.sort_by_key(|it| {
        (
            it.recovery == Recovery::Underway,
            it.symptom,
            it.phase,
            std::cmp::Reverse(it.count),
        )
    });
}
