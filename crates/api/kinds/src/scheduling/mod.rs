//! Groups of pods that are scheduled together, and the workloads that hold their templates.

mod group_spec;
mod pod_group;
#[cfg(test)]
mod tests;
mod workload;

use skiff_release::Gate;

use crate::Family;
use crate::versions::in_versions;

pub(crate) const FAMILY: Family = Family {
    resources: |release| {
        [workload::resource, pod_group::resource]
            .into_iter()
            .flat_map(|resource| in_versions(&[V1BETA1, V1ALPHA3], V1BETA1, resource))
            .map(|resource| resource.served_if(release.on(Gate::GenericWorkload)))
            .collect()
    },
    defaults: &[],
    gated: &[],
};

const V1BETA1: &str = "scheduling.k8s.io/v1beta1";
const V1ALPHA3: &str = "scheduling.k8s.io/v1alpha3";
