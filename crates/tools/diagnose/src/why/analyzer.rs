//! One run of the rules over what has been read: picks the rules for each object, and gathers and
//! orders what they find.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::rc::Rc;

use skiff_runtime::{Meta, Text, Time};

use super::cache::{Read, ReadCache, ReadError};
use super::diagnosis::{Cause, Diagnosis, Health, Phase, Recovery, Unjudged};
use super::model::{Amounts, Object};
use super::ordering::order;
use crate::kinds::{DEFINITIONS, GATEWAY_GROUP, Kind, NAMESPACES, PODS, is_built_in, label};

/// Owners can form chains of any length.
const DEEPEST: usize = 16;

pub(crate) struct Target {
    pub(super) kind: Kind,
    pub(super) namespace: String,
    /// A Namespace without a name stands for the whole cluster.
    pub(super) name: String,
    /// A Job that is asked about is healthy only once it is complete.
    pub(super) awaits_end: bool,
    /// It is one of a manifest's objects, and nobody has singled it out.
    pub(super) is_applied: bool,
}

impl Target {
    pub(crate) fn awaiting(kind: Kind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
            awaits_end: true,
            is_applied: true,
        }
    }

    /// The namespace that was asked about, if any.
    fn home(&self) -> &str {
        match self.kind.resource == NAMESPACES {
            true => &self.name,
            false => &self.namespace,
        }
    }

    fn label(&self) -> String {
        match &*self.name {
            "" => "cluster".into(),
            name => label(&self.kind.resource.kind, name),
        }
    }
}

pub(super) struct Analyzer<'f> {
    pub(super) cache: &'f ReadCache,
    pub(super) target: &'f Target,
    /// From the top to the object at hand: each one's label and namespace.
    chain: Vec<(String, Text)>,
    causes: Vec<Cause>,
    /// Each cause's index, and the object that reported it last.
    by_key: HashMap<String, (usize, String)>,
    /// The objects that have been looked at, and what was found at or under each.
    seen: HashMap<Text, FindingCount>,
    /// Those that were too plainly healthy for that.
    passed: HashSet<Text>,
    finding_count: FindingCount,
    pub(super) unjudged: Vec<Unjudged>,
    notes: Vec<String>,
    /// Something that the verdict depends on could not be read.
    pub(super) is_incomplete: bool,
    pub(super) memo: Memo<'f>,
}

/// What is too costly to work out for each object anew.
#[derive(Default)]
pub(super) struct Memo<'f> {
    /// The requests on each node, and whether any pod is leaving.
    pub(super) usage: Option<Rc<(HashMap<&'f str, Amounts>, bool)>>,
    /// Why the pods with the same constraints fit nowhere.
    pub(super) unschedulable: HashMap<String, Cause>,
    /// By namespace and whether every kind counts, and then by the owner's uid.
    pub(super) dependents: HashMap<(Text, bool), HashMap<&'f str, Vec<&'f Object>>>,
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
            passed: HashSet::new(),
            finding_count: FindingCount::default(),
            unjudged: Vec::new(),
            notes: Vec::new(),
            is_incomplete: false,
            memo: Memo::default(),
        };

        let found = analyzer.examine_target();
        analyzer.simulation_events(target.home());
        analyzer.conclude(found)
    }

    fn examine_target(&mut self) -> Read<()> {
        let Target {
            kind,
            namespace,
            name,
            ..
        } = self.target;
        let resource = &kind.resource;
        if *resource == PODS {
            return self.cache.pod(namespace, name).map(|pod| self.pod(pod));
        }
        if *resource == NAMESPACES {
            return self.survey(name);
        }

        let found = self.cache.get(resource, namespace, name);
        if found.is_err() && kind.is_custom() && self.cache.is_closed(resource) {
            // A conversion webhook that is down makes an object unreadable.
            let name = format!("{}.{}", resource.plural, resource.group());
            let definition = self.cache.get(&DEFINITIONS, "", &name);
            definition.into_iter().for_each(|it| self.examine(it));
        }
        found.map(|object| self.examine(object))
    }

    fn conclude(mut self, found: Read<()>) -> Diagnosis {
        let object = self.target.label();
        let is_unjudged = self.unjudged.iter().any(|it| it.place == object);
        let health = match found {
            _ if !self.causes.is_empty() => Health::Unhealthy,
            Ok(()) if !self.is_incomplete && !is_unjudged && !self.cache.is_waiting() => {
                Health::Healthy
            }
            _ => Health::Unknown,
        };
        order(&mut self.causes);

        let mut said = HashSet::new();
        let mut notes = self.cache.gaps();
        notes.extend(
            self.notes
                .into_iter()
                .filter(|note| said.insert(note.clone())),
        );

        let place = match &*self.target.namespace {
            "" => String::new(),
            namespace => format!(" in namespace {namespace}"),
        };
        match found {
            Err(ReadError::NotFound) => notes.push(format!(
                "{object} is not found{place}; check the name and -n. If its creation was refused, \
                 `skiff trace {object}` shows where"
            )),

            Err(ReadError::Unknown) if notes.iter().any(|gap| gap.ends_with(": forbidden")) => {
                let plural = &self.target.kind.resource.plural;
                let detail = format!("you may not get {object}{place}");
                let fix = format!("ask for a role that allows get on {plural}{place}");
                self.causes.push(Cause {
                    object: object.clone(),
                    place: object.clone(),
                    ..Phase::Authorization.cause("Forbidden", detail, fix)
                });
            }
            _ => {}
        }

        Diagnosis {
            health,
            object,
            causes: self.causes,
            unjudged: self.unjudged,
            notes,
            is_missing: found == Err(ReadError::NotFound),
        }
    }

    pub(super) fn examine(&mut self, object: &'f Object) {
        let rules = |analyzer: &mut Self| {
            analyzer.note_stand_in(object);
            if object.metadata.is_deleting() {
                return analyzer.deletion(object);
            }

            let linked = analyzer.count_findings(|analyzer| analyzer.links(object));
            match object.resource.group() {
                GATEWAY_GROUP => analyzer.gateway_object(object, linked.faults > 0),
                group if is_built_in(group) => analyzer.built_in(object, linked),
                _ => analyzer.custom(object),
            }
        };
        self.visit(&object.metadata, || object.label(), rules);
    }

    /// `linked` counts the findings about the objects that it names.
    fn built_in(&mut self, object: &'f Object, linked: FindingCount) {
        match &*object.resource.kind {
            "Deployment" => self.workload(object, Self::deployment),
            "ReplicaSet" | "ReplicationController" => self.workload(object, Self::replica_set),
            "StatefulSet" => self.workload(object, Self::stateful_set),
            "DaemonSet" => self.workload(object, Self::daemon_set),
            "CronJob" => self.workload(object, Self::cron_job),
            "Job" => self.job(object),
            "Service" => self.service(object),
            "Ingress" => self.ingress(object),
            "NetworkPolicy" => self.network_policy(object),
            "PersistentVolumeClaim" => self.claim(object),
            "PersistentVolume" => self.volume(object),
            "VolumeAttachment" => self.attachment(object),
            "ResourceClaim" if linked.faults == 0 => self.resource_claim(object),
            "Node" => self.node(object),
            "PodDisruptionBudget" => self.budget(object),
            "HorizontalPodAutoscaler" => self.autoscaler(object, linked),
            "ResourceQuota" => self.quota(object),
            "APIService" => self.api_service(object),
            "CustomResourceDefinition" => self.definition(object),
            kind if kind.ends_with("WebhookConfiguration") => self.webhooks(object),
            kind if kind.ends_with("AdmissionPolicy") => self.policy(object),
            kind if kind.ends_with("AdmissionPolicyBinding") => self.policy_binding(object),
            _ if linked.faults > 0 => {}
            _ => self.plain_object(object),
        }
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
        self.chain.push((label(), object.namespace.clone()));
        let found = self.count_findings(rules);
        self.chain.pop();

        let once = FindingCount {
            faults: found.faults.min(1),
            all: found.all.min(1),
        };
        self.seen.insert(object.uid.clone(), once);
    }

    /// For an object that needs no visit.
    pub(super) fn pass(&mut self, object: &Meta) {
        self.passed.insert(object.uid.clone());
    }

    pub(super) fn has_met(&self, uid: &str) -> bool {
        self.is_survey() || self.seen.contains_key(uid) || self.passed.contains(uid)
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

    /// A cause at the object at hand. No other object shares it, unless it has a key.
    pub(super) fn report(&mut self, cause: Cause) {
        let key = match &*cause.key {
            "" => format!("{} {}", cause.reason, self.place_of(self.chain.last())),
            key => key.into(),
        };
        self.report_shared(key, || cause);
    }

    /// For what may well be meant: a cause only for one who asks about this very object.
    pub(super) fn report_if_named(&mut self, cause: Cause) {
        if self.is_named() && !self.target.is_applied {
            return self.report(cause);
        }

        let place = self.place_of(self.chain.last());
        self.add_note(match cause.detail.starts_with(&place) {
            true => cause.detail,
            false => format!("{place}: {}", cause.detail),
        });
    }

    /// Objects with the same key have one cause, which is worked out for the first.
    pub(super) fn report_shared(&mut self, key: String, cause: impl FnOnce() -> Cause) {
        let place = self.place_of(self.chain.last());
        let top = self.place_of(self.chain.first());

        let (index, last) = self.by_key.entry(key).or_insert_with_key(|key| {
            let mut chain = self.chain.clone();
            let (object, namespace) = chain.pop().unwrap_or_default();
            self.causes.push(Cause {
                object,
                namespace: namespace.to_string(),
                place: place.clone(),
                chain: chain.into_iter().map(|(label, _)| label).collect(),
                key: key.clone(),
                count: 0,
                ..cause()
            });
            (self.causes.len() - 1, String::new())
        });

        let cause = &mut self.causes[*index];
        cause.count += usize::from(*last != place);
        cause.tops.insert(top);
        *last = place;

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

    /// Runs `rules`, and returns the causes that they find in place of reporting anything.
    pub(super) fn aside(&mut self, rules: impl FnOnce(&mut Self)) -> Vec<Cause> {
        let causes = std::mem::take(&mut self.causes);
        let by_key = std::mem::take(&mut self.by_key);
        let unjudged = self.unjudged.len();
        let notes = self.notes.len();

        rules(self);
        self.by_key = by_key;
        self.unjudged.truncate(unjudged);
        self.notes.truncate(notes);
        std::mem::replace(&mut self.causes, causes)
    }

    /// No rule can say whether the object at hand works.
    pub(super) fn cannot_judge(&mut self, why: impl Display) {
        let (object, namespace) = self.chain.last().cloned().unwrap_or_default();
        self.unjudged.push(Unjudged {
            object,
            namespace: namespace.to_string(),
            why: why.to_string(),
            place: self.place_of(self.chain.last()),
        });
    }

    pub(super) fn cannot_judge_all(&mut self, resource: &str, why: &str) {
        self.chain.push((resource.into(), Text::default()));
        self.cannot_judge(why);
        self.chain.pop();
    }

    /// `note` follows the name of the object at hand.
    pub(super) fn note(&mut self, note: impl Display) {
        self.add_note(format!("{} {note}", self.place_of(self.chain.last())));
    }

    pub(super) fn note_about(&mut self, label: &str, namespace: &str, note: impl Display) {
        let place = self.place_of(Some(&(label.into(), namespace.into())));
        self.add_note(format!("{place} {note}"));
    }

    pub(super) fn add_note(&mut self, note: String) {
        self.notes.push(note);
    }

    /// As kubectl takes it, without the namespace that was asked about.
    fn place_of(&self, object: Option<&(String, Text)>) -> String {
        match object {
            None => String::new(),
            Some((label, namespace)) if ["", self.target.home()].contains(&&**namespace) => {
                label.clone()
            }
            Some((label, namespace)) => format!("{label} -n {namespace}"),
        }
    }

    /// Whether the object at hand is the one that the user named.
    pub(super) fn is_named(&self) -> bool {
        self.chain.len() == 1 && !self.is_survey()
    }

    /// Whether the user asks about a namespace or the cluster.
    pub(super) fn is_survey(&self) -> bool {
        self.target.kind.resource == NAMESPACES
    }

    /// In seconds; 0 for no time.
    pub(super) fn age(&self, time: Option<Time>) -> i64 {
        time.map_or(0, |time| (self.cache.now.0 - time.0).max(0))
    }
}
