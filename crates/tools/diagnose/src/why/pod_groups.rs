//! The rule for a pod that waits for its PodGroup, of which the scheduler says nothing.

use skiff_runtime::Resource;

use super::analyzer::Analyzer;
use super::cache::ReadError;
use super::diagnosis::Phase;
use super::model::{Pod, number};
use crate::wording::count;

const POD_GROUPS: Resource = Resource::new("scheduling.k8s.io/v1beta1", "PodGroup", "podgroups");

impl<'f> Analyzer<'f> {
    pub(super) fn group_of(&mut self, pod: &'f Pod) {
        let group_name = |pod: &Pod| {
            pod.spec()["schedulingGroup"]["podGroupName"]
                .as_str()
                .map(str::to_owned)
        };
        let Some(name) = group_name(pod) else {
            return;
        };
        let namespace = &pod.metadata.namespace;

        let cause = match self.cache.get(&POD_GROUPS, namespace, &name) {
            Err(ReadError::NotFound) => Phase::Scheduling.cause(
                "PodGroupMissing",
                format!("its PodGroup {name} does not exist"),
                "create it, or correct spec.schedulingGroup",
            ),
            Err(_) => return,
            Ok(group) => {
                let Ok(pods) = self.cache.pods(namespace, "") else {
                    return;
                };
                let members = pods
                    .all
                    .iter()
                    .filter(|it| group_name(it).as_ref() == Some(&name))
                    .count();
                let needed = number(&group["spec"]["schedulingPolicy"]["gang"]["minCount"]);
                if members as i64 >= needed {
                    return;
                }

                Phase::Scheduling.cause(
                    "PodGroupIncomplete",
                    format!(
                        "its PodGroup {name} has {} and needs {needed}",
                        count(members, "pod")
                    ),
                    "create the other pods, or lower the group's minCount",
                )
            }
        };
        self.report_shared(cause.detail.clone(), || cause);
    }
}
