//! Looks at everything in a namespace, or in the whole cluster.

use skiff_runtime::{Meta, Resource};

use super::analyzer::Analyzer;
use super::cache::ReadError;
use super::links;
use super::model::Object;
use crate::kinds::{KNOWN, Kind, NAMESPACES, PODS};

/// Written by the cluster itself and never held up by anything.
const UNINTERESTING: [&str; 7] = [
    "events",
    "leases",
    "endpoints",
    "endpointslices",
    "controllerrevisions",
    "ipaddresses",
    "resourceslices",
];
/// Besides the workloads and the kinds with references, these have rules that read whole objects.
const JUDGED: &str = "APIService CustomResourceDefinition MutatingWebhookConfiguration Namespace \
                      NetworkPolicy Node PodDisruptionBudget ResourceQuota ValidatingAdmissionPolicy \
                      MutatingAdmissionPolicy ValidatingWebhookConfiguration";

fn is_workload_or_service(resource: &Resource) -> bool {
    KNOWN.iter().any(|(known, _)| known == resource)
}

/// An owner's rules say which of its objects count.
fn stands_alone(meta: &Meta) -> bool {
    let has_rules = meta.controller().is_some_and(|owner| {
        let group = skiff_runtime::group_of(&owner.api_version);
        let mut known = KNOWN.iter();
        known.any(|(known, _)| known.group() == group && *known.kind == *owner.kind)
    });
    !has_rules || meta.is_deleting() && !meta.finalizers.is_empty()
}

impl<'f> Analyzer<'f> {
    /// An empty name stands for the whole cluster.
    pub(super) fn survey(&mut self, namespace: &str) -> Result<(), ReadError> {
        match self.cache.get(&NAMESPACES, "", namespace) {
            Err(ReadError::NotFound) => return Err(ReadError::NotFound),
            Ok(found) if found.metadata.is_deleting() => self.examine(found),
            _ => self.contents(namespace),
        }
        Ok(())
    }

    /// From the top of each chain.
    fn contents(&mut self, namespace: &str) {
        let cache = self.cache;
        let is_surveyed = |kind: &&Kind| {
            kind.is_listed
                && (kind.namespaced || namespace.is_empty())
                && !is_workload_or_service(&kind.resource)
                && (kind.is_custom() || !UNINTERESTING.contains(&&*kind.resource.plural))
        };

        let mut custom = Vec::new();
        let mut others = Vec::new();
        for kind in cache.kinds().iter().filter(is_surveyed) {
            let objects = self.read_all(kind, namespace);
            if kind.is_custom() {
                &mut custom
            } else {
                &mut others
            }
            .extend(objects);
        }

        let pods = cache.every_pod(namespace);
        let known = KNOWN
            .each_ref()
            .map(|(resource, _)| (*resource != PODS).then(|| cache.list(resource, namespace)));

        // Once the lists are there, the rules find most objects in them and need not ask for each.
        if cache.is_waiting() {
            return;
        }
        self.is_incomplete |= pods.is_err()
            || known
                .iter()
                .any(|it| matches!(it, Some(Err(ReadError::Unknown))));

        custom.sort_by_key(|object| object.metadata.controller().is_some());
        custom.into_iter().for_each(|object| self.examine(object));
        for objects in known {
            match objects {
                Some(objects) => {
                    let tops = objects
                        .into_iter()
                        .flatten()
                        .filter(|it| stands_alone(&it.metadata));
                    tops.for_each(|object| self.examine(object));
                }
                None => {
                    let tops = pods
                        .iter()
                        .flatten()
                        .filter(|pod| stands_alone(&pod.metadata));
                    tops.for_each(|pod| self.pod(pod));
                }
            }
        }
        others.into_iter().for_each(|object| self.examine(object));

        if !namespace.is_empty() {
            self.extensions_served_from(namespace);
        }
    }

    /// The objects of a kind that are worth a look.
    fn read_all(&mut self, kind: &Kind, namespace: &str) -> Vec<&'f Object> {
        let resource = &kind.resource;
        let has_rules = kind.is_custom()
            || links::has_any(resource)
            || JUDGED.split(' ').any(|judged| judged == resource.kind);
        let objects = match has_rules {
            true => self.cache.list(resource, namespace),
            false => self.cache.list_metadata(resource, namespace),
        };

        if has_rules && matches!(objects, Err(ReadError::Unknown)) {
            self.cannot_judge_all(&resource.plural, "they cannot be read");
        }
        let matters =
            |it: &&Object| has_rules || it.metadata.is_deleting() || it.stand_in().is_some();
        objects.into_iter().flatten().filter(matters).collect()
    }
}
