//! The filter that depends on where other pods run: required pod affinity, anti-affinity and `DoNotSchedule` spread.

use foldhash::{HashMap, HashSet};
use skiff_runtime::Labels;

use super::Misfit;
use super::filters::barring_taint;
use crate::model::{Node, Pod, PodTerm, Spread};
use crate::snapshot::{Candidate, Cohort, Snapshot};

/// What one pod's rules come to, domain by domain. A domain is a value of a topology key.
pub(crate) struct Topology<'a> {
    /// For each constraint, its key and the domains that one more pod would skew too far.
    overfull: Vec<(&'a str, HashSet<&'a str>)>,
    /// For each term, its key and the domains that have a partner; `None` if any domain will do.
    wanted: Vec<(&'a str, Option<HashSet<&'a str>>)>,
    shunned: Vec<(&'a str, HashSet<&'a str>)>,
    /// By key, the domains of pods whose own anti-affinity names this one.
    repelling: HashMap<&'a str, HashSet<&'a str>>,
}

impl<'a> Topology<'a> {
    pub(crate) fn survey(pod: &'a Pod, snapshot: &'a Snapshot) -> Self {
        let rules = pod.needs.rules();
        let picks = |term: &PodTerm, owner: &Pod, namespace: &str, labels: &Labels| {
            term.covers(&owner.metadata.namespace, namespace, snapshot.namespaces.get(namespace))
                && term.label_selector.matches(labels)
        };
        let domains = |key: &'a str, terms: &[PodTerm]| -> HashSet<&'a str> {
            let cohorts = snapshot.cohorts.iter().flat_map(|(name, cohorts)| cohorts.iter().map(move |it| (name, it)));
            let picked = cohorts.filter(|(namespace, (cohort, _))| {
                terms.iter().all(|term| picks(term, pod, namespace, &cohort.labels))
            });
            let sites = picked.flat_map(|(_, (_, slots))| slots.keys()).filter_map(|slot| snapshot.candidate(*slot));
            sites.filter_map(|at| at.node.metadata.labels.get(key)).collect()
        };
        let picks_pod = |term: &PodTerm, owner: &Pod| picks(term, owner, &pod.metadata.namespace, &pod.metadata.labels);

        // A partner has to match all the terms at once.
        let partners =
            |term: &'a PodTerm| (&*term.topology_key, Some(domains(&term.topology_key, &rules.pod_affinity)));
        let mut wanted: Vec<_> = rules.pod_affinity.iter().map(partners).collect();
        let has_no_partner = wanted.iter().flat_map(|(_, domains)| domains).all(HashSet::is_empty);
        if has_no_partner && rules.pod_affinity.iter().all(|term| picks_pod(term, pod)) {
            // The first of a group that wants to be together may start anywhere.
            wanted.iter_mut().for_each(|(_, domains)| *domains = None);
        }
        let mut repelling = HashMap::<_, HashSet<_>>::default();
        for (other, slot) in snapshot.repellers.values() {
            for term in other.needs.rules().pod_anti_affinity.iter().filter(|term| picks_pod(term, other)) {
                let domain = snapshot.candidate(*slot).and_then(|at| at.node.metadata.labels.get(&term.topology_key));
                repelling.entry(&*term.topology_key).or_default().extend(domain);
            }
        }
        let rivals = |term: &'a PodTerm| (&*term.topology_key, domains(&term.topology_key, std::slice::from_ref(term)));
        Self {
            overfull: rules.spread.iter().map(|rule| (&*rule.topology_key, overfull(rule, pod, snapshot))).collect(),
            shunned: rules.pod_anti_affinity.iter().map(rivals).collect(),
            wanted,
            repelling,
        }
    }

    pub(super) fn objection(&self, node: &Node) -> Option<Misfit<'static>> {
        let domain = |key: &str| node.metadata.labels.get(key);
        let is_in = |key: &str, domains: &HashSet<&str>| domain(key).is_some_and(|domain| domains.contains(domain));
        let is_wanted = |(key, domains): &(&str, Option<HashSet<&str>>)| {
            domains.as_ref().map_or(domain(key).is_some(), |domains| is_in(key, domains))
        };
        if self.overfull.iter().any(|(key, _)| domain(key).is_none()) {
            Some(Misfit::SpreadLabel)
        } else if self.overfull.iter().any(|(key, domains)| is_in(key, domains)) {
            Some(Misfit::Spread)
        } else if !self.wanted.iter().all(is_wanted) {
            Some(Misfit::PodAffinity)
        } else if self.shunned.iter().any(|(key, domains)| is_in(key, domains)) {
            Some(Misfit::PodAntiAffinity)
        } else {
            self.repelling.iter().any(|(key, domains)| is_in(key, domains)).then_some(Misfit::Repelled)
        }
    }
}

fn overfull<'a>(rule: &Spread, pod: &Pod, snapshot: &'a Snapshot) -> HashSet<&'a str> {
    let rules = pod.needs.rules();
    let domain = |at: Candidate<'a>| {
        let labels = &at.node.metadata.labels;
        let takes_part = rules.spread.iter().all(|rule| labels.get(&rule.topology_key).is_some())
            && (&*rule.node_affinity_policy == "Ignore" || rules.accepts(at.node))
            && (&*rule.node_taints_policy != "Honor" || barring_taint(pod, at.node).is_none());
        labels.get(&rule.topology_key).filter(|_| takes_part)
    };
    let own = &pod.metadata.labels;
    let is_counted = |cohort: &Cohort| {
        let same = |key: &str| own.get(key).is_none_or(|value| cohort.labels.get(key) == Some(value));
        !cohort.terminating && rule.picks(&cohort.labels) && rule.match_label_keys.iter().all(|key| same(key))
    };
    let mut counts: HashMap<&str, i64> = snapshot.candidates(0).filter_map(domain).map(|domain| (domain, 0)).collect();
    let cohorts = snapshot.cohorts.get(&pod.metadata.namespace).into_iter().flatten();
    for (slot, pods) in cohorts.filter(|(cohort, _)| is_counted(cohort)).flat_map(|(_, slots)| slots) {
        if let Some(domain) = snapshot.candidate(*slot).and_then(domain) {
            *counts.entry(domain).or_default() += pods;
        }
    }
    let least = if counts.len() < rule.min_domains { 0 } else { counts.values().copied().min().unwrap_or(0) };
    let most = least + i64::from(rule.max_skew) - i64::from(rule.picks(own));
    counts.into_iter().filter(|(_, count)| *count > most).map(|(domain, _)| domain).collect()
}
