//! Which objects a release counts under each name of a quota, and for how much.

use std::collections::BTreeMap;

use skiff_meta::{BigQuantity, GroupResource};
use skiff_release::{Gate, Release};

use super::Footprint;
use super::names::{
    DEVICE_CLAIMS, DEVICE_CLASS_PREFIX, OF_DEVICE_CLASS, counted_resource, is_extended,
};
use crate::changes;
use crate::requests::Comparison;

/// The rules of one release, with the device classes of one cluster.
pub struct Accounting {
    release: Release,
    /// The name of each DeviceClass that has an `extendedResourceName`, and that name.
    classes: Vec<(String, String)>,
    /// The pods that request extended resources, by uid.
    pods: BTreeMap<String, Footprint>,
}

impl Accounting {
    /// Without device classes.
    pub fn new(release: Release) -> Self {
        Self {
            release,
            classes: Vec::new(),
            pods: BTreeMap::new(),
        }
    }

    /// Whether ResourceClaims can count as extended resources, so that device classes matter.
    pub fn counts_devices_as_extended(&self) -> bool {
        self.release.on(Gate::DRAExtendedResource)
            && self.release.enables("resource.k8s.io/v1", "deviceclasses")
            && self.release.enables("resource.k8s.io/v1", "resourceclaims")
    }

    /// Takes note of a DeviceClass and its `extendedResourceName`.
    pub fn add_device_class(&mut self, name: &str, extended_resource: &str) {
        if self.counts_devices_as_extended() && !extended_resource.is_empty() {
            self.classes.push((name.into(), extended_resource.into()));
        }
    }

    /// Takes note of a pod, so that the claim which serves its extended resources is not charged
    /// for them again.
    pub fn add_pod(&mut self, pod: &Footprint) {
        if let Some(pairing) = pod.pairing.as_ref().filter(|_| !self.classes.is_empty()) {
            self.pods.insert(pairing.pod_uid.clone(), pod.clone());
        }
    }

    /// The resources whose objects could use `name`, whatever device classes there are.
    pub fn resources<'a>(
        &self,
        name: &'a str,
    ) -> impl Iterator<Item = GroupResource<'a>> + use<'a> {
        let extended = name.strip_prefix("requests.").filter(|it| is_extended(it));
        let is_known = extended.is_none_or(|it| !it.starts_with(DEVICE_CLASS_PREFIX))
            || self.release.has(changes::DEVICE_CLASS_REQUESTS);
        let has_devices = extended.is_some() && self.counts_devices_as_extended();

        let usual = counted_resource(name).filter(|_| is_known);
        usual
            .into_iter()
            .chain(has_devices.then_some(DEVICE_CLAIMS))
    }

    /// Whether objects of `resource` are charged to `name`.
    pub fn counts(&self, resource: GroupResource, name: &str) -> bool {
        let has_objects =
            counted_resource(name) == Some(resource) || self.classes_behind(name).next().is_some();
        has_objects && self.resources(name).any(|it| it == resource)
    }

    /// How much an object uses of `name`.
    pub fn used(&self, footprint: &Footprint, name: &str) -> Option<BigQuantity> {
        let by_total = footprint.usage_by_total.get(name);
        let own = by_total
            .filter(|_| Comparison::of(self.release) == Comparison::ByTotal)
            .or(footprint.usage.get(name));

        let devices = self
            .classes_behind(name)
            .filter_map(|class| footprint.usage.get(&format!("{class}{OF_DEVICE_CLASS}")));
        let devices = devices.cloned().reduce(|sum, it| &sum + &it);
        let Some(devices) = devices else {
            return own.cloned();
        };

        match self.charged_to_pod(footprint, name) {
            Some(charged) => (*charged < devices).then(|| &devices - charged),
            None => Some(devices),
        }
    }

    /// How much of `name` the pod that a claim serves has been charged already.
    fn charged_to_pod(&self, claim: &Footprint, name: &str) -> Option<&BigQuantity> {
        let pairing = claim.pairing.as_ref()?;
        let pod = self.pods.get(&pairing.pod_uid)?;
        let named = &pod.pairing.as_ref()?.claim_name;
        pod.usage
            .get(name)
            .filter(|_| named.is_none() || *named == pairing.claim_name)
    }

    /// The device classes that are requested under `name`.
    fn classes_behind<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let requested = name.strip_prefix("requests.").unwrap_or_default();
        let implicit = requested.strip_prefix(DEVICE_CLASS_PREFIX);

        self.classes
            .iter()
            .filter(move |(class, extended)| extended == requested || implicit == Some(class))
            .map(|(class, _)| class.as_str())
    }
}

#[cfg(test)]
mod tests {
    use skiff_release::Version::{V1_34, V1_35, V1_36, V1_37};
    use skiff_value::json;

    use super::*;
    use crate::quota::PODS;

    #[test]
    fn the_claim_that_serves_a_pod_is_charged_only_for_what_the_pod_is_not() {
        let asks = json!({"resources": {"requests": {"example.com/gpu": "2"}}});
        let status = json!({"extendedResourceClaimStatus": {"resourceClaimName": "own"}});
        let pod =
            json!({"metadata": {"uid": "p"}, "spec": {"containers": [asks]}, "status": status});

        let mut accounting = Accounting::new(Release::default());
        accounting.add_device_class("gpu", "example.com/gpu");
        accounting.add_pod(&Footprint::of(PODS, &pod));

        for (name, owner, count, expected) in [
            ("own", "p", 2, None),
            ("own", "p", 3, Some("1")),
            ("own", "gone", 2, Some("2")),
            ("other", "p", 2, Some("2")),
        ] {
            let owner =
                json!({"apiVersion": "v1", "kind": "Pod", "uid": owner, "controller": true});
            let mark = json!({"resource.kubernetes.io/extended-resource-claim": "true"});
            let request = json!({"exactly": {"deviceClassName": "gpu", "count": count}});
            let claim = json!({
                "metadata": {"name": name, "annotations": mark, "ownerReferences": [owner]},
                "spec": {"devices": {"requests": [request]}},
            });

            let footprint = Footprint::of(DEVICE_CLAIMS, &claim);
            let used = accounting.used(&footprint, "requests.example.com/gpu");
            assert_eq!(
                used.map(|it| it.to_string()).as_deref(),
                expected,
                "{claim}"
            );
        }
    }

    #[test]
    fn each_release_counts_devices_and_resizes_in_its_own_way() {
        let implicit = "requests.deviceclass.resource.kubernetes.io/gpu";
        let request = json!({"exactly": {"deviceClassName": "gpu", "count": 2}});
        let claim = (
            DEVICE_CLAIMS,
            json!({"spec": {"devices": {"requests": [request]}}}),
        );

        let asks =
            json!({"resources": {"requests": {"deviceclass.resource.kubernetes.io/gpu": "3"}}});
        let pod = (PODS, json!({"spec": {"containers": [asks]}}));

        let cpu = |name, cpu| json!({"name": name, "resources": {"requests": {"cpu": cpu}}});
        let trading = json!({
            "spec": {"containers": [cpu("a", "1"), cpu("b", "3")]},
            "status": {"containerStatuses": [cpu("a", "3"), cpu("b", "1")]},
        });
        let trading = (PODS, trading);

        for (version, (resource, object), name, expected) in [
            (V1_34, &pod, implicit, None),
            (V1_35, &pod, implicit, Some("3")),
            (V1_35, &claim, implicit, None),
            (V1_36, &claim, implicit, Some("2")),
            (V1_35, &claim, "requests.example.com/gpu", None),
            (V1_37, &claim, "requests.example.com/gpu", Some("2")),
            (V1_37, &claim, "requests.example.com/other", None),
            (V1_36, &trading, "cpu", Some("6")),
            (V1_37, &trading, "cpu", Some("4")),
        ] {
            let mut accounting = Accounting::new(Release::of(version));
            accounting.add_device_class("gpu", "example.com/gpu");

            let used = accounting
                .used(&Footprint::of(*resource, object), name)
                .filter(|_| accounting.counts(*resource, name))
                .map(|used| used.to_string());
            assert_eq!(used.as_deref(), expected, "{name} in {version}");
        }
    }
}
