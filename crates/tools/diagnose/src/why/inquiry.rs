//! One run of the rules over the facts: picks the rules for each object, and gathers and orders what they find.

use std::collections::{HashMap, HashSet};

use skiff_runtime::{Meta, Text, Time};

use super::diagnosis::{Cause, Diagnosis, Health, Mends, Phase};
use super::facts::{Facts, Lack};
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

pub(crate) struct Question {
    pub(super) kind: Kind,
    pub(super) namespace: String,
    pub(super) name: String,
    /// A Job that is asked about is healthy only once it is complete.
    pub(super) awaits_end: bool,
}

impl Question {
    pub(crate) fn awaiting(kind: Kind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
            awaits_end: true,
        }
    }
}

pub(super) struct Inquiry<'f> {
    pub(super) facts: &'f Facts,
    pub(super) question: &'f Question,
    /// From the top to the object at hand.
    chain: Vec<String>,
    causes: Vec<Cause>,
    by_key: HashMap<String, usize>,
    /// The objects that have been looked at, and what was found at or under each.
    seen: HashMap<Text, Tally>,
    tally: Tally,
    notes: Vec<String>,
    /// Something that the verdict depends on could not be read.
    is_blind: bool,
}

/// How many findings there are, counting each object that shares one.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) faults: usize,
    pub(super) all: usize,
}

impl<'f> Inquiry<'f> {
    pub(super) fn answer(facts: &'f Facts, question: &'f Question) -> Diagnosis {
        let mut inquiry = Inquiry {
            facts,
            question,
            chain: Vec::new(),
            causes: Vec::new(),
            by_key: HashMap::new(),
            seen: HashMap::new(),
            tally: Tally::default(),
            notes: Vec::new(),
            is_blind: false,
        };
        let Question {
            kind: Kind { resource, .. },
            namespace,
            name,
            ..
        } = question;
        let object = label(&resource.kind, name);
        let found = if *resource == PODS {
            facts.pod(namespace, name).map(|pod| inquiry.pod(pod))
        } else if *resource == NAMESPACES {
            inquiry.namespace(name)
        } else {
            facts
                .get(resource, namespace, name)
                .map(|object| inquiry.examine(object))
        };
        let Inquiry {
            mut causes,
            mut notes,
            is_blind,
            ..
        } = inquiry;
        notes.extend(facts.gaps());
        order(&mut causes);
        let health = match found {
            Ok(()) if !causes.is_empty() => Health::Unhealthy,
            Ok(()) if !is_blind => Health::Healthy,
            _ => Health::Unknown,
        };
        let place = if namespace.is_empty() {
            String::new()
        } else {
            format!(" in namespace {namespace}")
        };
        match found {
            Err(Lack::Missing) => notes.push(format!(
                "{object} is not found{place}; check the name and -n. If its creation was refused, \
                 `skiff trace {object}` shows where"
            )),
            Err(Lack::Unknown) if notes.iter().any(|gap| gap.ends_with(": forbidden")) => {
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
            is_missing: found == Err(Lack::Missing),
        }
    }

    pub(super) fn examine(&mut self, object: &'f Object) {
        self.visit(
            &object.metadata,
            || object.label(),
            |inquiry| {
                if object.metadata.is_deleting() {
                    return inquiry.deletion(object);
                }
                match (object.resource.group(), &*object.resource.kind) {
                    ("apps", "Deployment") => inquiry.deployment(object),
                    ("apps", "ReplicaSet") | ("", "ReplicationController") => {
                        inquiry.replica_set(object)
                    }
                    ("apps", "StatefulSet") => inquiry.stateful_set(object),
                    ("apps", "DaemonSet") => inquiry.daemon_set(object),
                    ("batch", "Job") => inquiry.job(object),
                    ("batch", "CronJob") => inquiry.cron_job(object),
                    ("", "Service") => inquiry.service(object),
                    ("", "PersistentVolumeClaim") => inquiry.claim(object),
                    ("", "Node") => inquiry.node(object),
                    _ => inquiry.custom(object),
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
            self.tally = Tally {
                faults: self.tally.faults + found.faults,
                all: self.tally.all + found.all,
            };
        } else if self.chain.len() < DEEPEST {
            self.seen.insert(object.uid.clone(), Tally::default());
            self.chain.push(label());
            let found = self.finding(rules);
            self.chain.pop();
            self.seen.insert(
                object.uid.clone(),
                Tally {
                    faults: found.faults.min(1),
                    all: found.all.min(1),
                },
            );
        }
    }

    /// What `rules` find.
    pub(super) fn finding(&mut self, rules: impl FnOnce(&mut Self)) -> Tally {
        let before = self.tally;
        rules(self);
        Tally {
            faults: self.tally.faults - before.faults,
            all: self.tally.all - before.all,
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
        self.tally.all += 1;
        self.tally.faults += usize::from(cause.mends != Mends::Underway);
    }

    /// Runs `rules`, and marks the causes that they add as consequences.
    pub(super) fn consequences(&mut self, rules: impl FnOnce(&mut Self)) -> Tally {
        let before = self.causes.len();
        let found = self.finding(rules);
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
        self.chain.len() == 1 && self.question.kind.resource != NAMESPACES
    }

    /// In seconds; 0 for no time.
    pub(super) fn age(&self, time: Option<Time>) -> i64 {
        time.map_or(0, |time| (self.facts.now.0 - time.0).max(0))
    }

    fn namespace(&mut self, name: &str) -> Result<(), Lack> {
        match self.facts.get(&NAMESPACES, "", name) {
            Err(Lack::Missing) => return Err(Lack::Missing),
            Ok(namespace) if namespace.metadata.is_deleting() => self.examine(namespace),
            _ => self.contents(name),
        }
        Ok(())
    }

    /// Everything in a namespace, from the top of each chain. An owner's rules say which of its objects count.
    fn contents(&mut self, namespace: &str) {
        let facts = self.facts;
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
            facts
                .kinds()
                .iter()
                .filter(|kind| kind.namespaced && kind.is_listed)
        };
        for kind in listed().filter(|kind| kind.is_custom()) {
            let objects = facts.list(&kind.resource, namespace).unwrap_or_default();
            objects
                .iter()
                .filter(|it| it.metadata.controller().is_none())
                .for_each(|it| self.examine(it));
            objects.iter().for_each(|object| self.examine(object));
        }
        for (resource, _) in &KNOWN {
            let read = if *resource == PODS {
                let pods = facts.pods(namespace, "");
                pods.map(|pods| {
                    pods.all
                        .iter()
                        .filter(|pod| counts(&pod.metadata))
                        .for_each(|pod| self.pod(pod))
                })
            } else {
                let objects = facts.list(resource, namespace);
                objects.map(|all| {
                    all.iter()
                        .filter(|it| counts(&it.metadata))
                        .for_each(|it| self.examine(it))
                })
            };
            self.is_blind |= read == Err(Lack::Unknown);
        }
        let is_known = |kind: &Kind| KNOWN.iter().any(|(known, _)| *known == kind.resource);
        for kind in listed().filter(|it| {
            !it.is_custom() && !is_known(it) && !UNINTERESTING.contains(&&*it.resource.plural)
        }) {
            let objects = facts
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
    let faults = causes.iter().filter(|cause| cause.mends != Mends::Underway);
    let faulty: HashSet<_> = faults
        .flat_map(|cause| cause.tops.iter().cloned().chain([top(cause)]))
        .collect();
    causes.retain(|cause| cause.mends != Mends::Underway || !faulty.contains(&top(cause)));
    causes.sort_by_key(|it| {
        (
            it.mends == Mends::Underway,
            it.symptom,
            it.phase,
            std::cmp::Reverse(it.count),
        )
    });
}
