//! A pod's effective requests: what its containers, its own `spec.resources` and its overhead come
//! to.
//!
//! Limits add up in the same way. In Kubernetes not every component counts every part:
//!
//! | Who | Pod-level resources | Overhead | A resize in progress |
//! |---|---|---|---|
//! | Validation and defaults of `spec.resources` | no | no | no |
//! | LimitRange | only `cpu` and `memory` | no | no |
//! | ResourceQuota, the scheduler | yes | yes | yes |
//! | The kubelet, which knows what it has allocated | yes | yes | no |
//! | The autoscaler, for a pod with pod-level requests | yes | yes | no |

use std::collections::BTreeMap;

use skiff_meta::BigQuantity;
use skiff_release::Release;
use skiff_value::Value;

use crate::{changes, items, quantity};

/// So much of one resource, or of each of several. The default is "not given", which differs from
/// zero.
pub trait Amount: Clone + Default {
    /// Becomes the sum of the two.
    fn add(&mut self, other: &Self);

    /// Becomes the larger of the two, resource by resource.
    fn raise_to(&mut self, other: &Self);

    /// Takes over whatever `other` gives.
    fn override_with(&mut self, other: &Self);
}

/// How long a container holds its resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// An ordinary init container, which ends before the next container starts.
    Init,
    /// A sidecar or a regular container.
    Pod,
}

impl Lifetime {
    /// Of an entry of `initContainers`. Only `Always` makes it a sidecar.
    pub fn of_init_container(restart_policy: &str) -> Self {
        if restart_policy == "Always" {
            Self::Pod
        } else {
            Self::Init
        }
    }
}

/// The most that containers need at any one time. They come in the order in which they start,
/// because an init container runs beside the sidecars before it, but not beside those after it.
pub fn peak<A: Amount>(containers: impl IntoIterator<Item = (Lifetime, A)>) -> A {
    let mut running = A::default();
    let mut init_peak = A::default();
    for (lifetime, mut amount) in containers {
        match lifetime {
            Lifetime::Pod => running.add(&amount),
            Lifetime::Init => {
                amount.add(&running);
                init_peak.raise_to(&amount);
            }
        }
    }

    running.raise_to(&init_peak);
    running
}

/// What the pod takes from its node. A pod-level request replaces the containers' total, and
/// overhead comes on top.
pub fn effective<A: Amount>(
    containers: impl IntoIterator<Item = (Lifetime, A)>,
    pod_level: &A,
    overhead: &A,
) -> A {
    let mut total = peak(containers);
    total.override_with(pod_level);
    total.add(overhead);
    total
}

/// The containers of a pod's spec, in the order in which they start.
pub fn containers_of(spec: &Value) -> impl Iterator<Item = (Lifetime, &Value)> {
    let init = items(&spec["initContainers"]).iter().map(|container| {
        let restart_policy = container["restartPolicy"].as_str().unwrap_or_default();
        (Lifetime::of_init_container(restart_policy), container)
    });
    let regular = items(&spec["containers"]).iter();
    init.chain(regular.map(|container| (Lifetime::Pod, container)))
}

/// What a LimitRange of type `Pod` holds against its bounds. `side` is `requests` or `limits`.
pub fn for_limit_range(spec: &Value, side: &str, resource: &str) -> Option<BigQuantity> {
    let own = |holder: &Value| quantity(&holder["resources"][side][resource]);
    let containers = containers_of(spec).map(|(lifetime, container)| (lifetime, own(container)));

    // A pod can give huge pages too, but Kubernetes' LimitRanger overlooks those.
    let pod_level = own(spec).filter(|_| matches!(resource, "cpu" | "memory"));
    effective(containers, &pod_level, &None)
}

/// What the kubelet reports of a container. It counts only if the status has `resources`, and only
/// for a container of [`Lifetime::Pod`], since no other can be resized.
pub struct Resize<'a, A> {
    /// The status's `resources`.
    pub actual: &'a A,
    /// The status's `allocatedResources`.
    pub allocated: &'a A,
    /// Whether [`is_infeasible_resize`] holds for one of the pod's conditions.
    pub is_infeasible: bool,
}

impl<A: Amount> Resize<'_, A> {
    /// Turns what the spec asks for into what the container holds: the larger of the old and the
    /// new, unless the node has refused the new for good.
    pub fn apply_to(&self, desired: &mut A) {
        if self.is_infeasible {
            *desired = A::default();
        }
        desired.raise_to(self.actual);
        desired.raise_to(self.allocated);
    }
}

/// A container's amounts in the spec and in the status, which differ during a resize.
#[derive(Clone, PartialEq)]
pub struct Reported<A> {
    /// How long it holds them.
    pub lifetime: Lifetime,
    /// The spec's.
    pub desired: A,
    /// The status's `resources`, if it has any.
    pub actual: Option<A>,
    /// The status's `allocatedResources`, if it has any.
    pub allocated: Option<A>,
}

/// What is compared to find the larger of the old and the new. The two differ when one container
/// grows while another shrinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// Each container's amounts.
    ByContainer,
    /// The sums over all containers.
    ByTotal,
}

impl Comparison {
    /// The one that a release makes.
    pub fn of(release: Release) -> Self {
        if release.has(changes::RESIZE_BY_TOTAL) {
            Self::ByTotal
        } else {
            Self::ByContainer
        }
    }

    /// The [`peak`] that containers hold while they are resized.
    pub fn peak<A: Amount>(self, containers: &[Reported<A>], is_infeasible: bool) -> A {
        let total = |amount: &dyn Fn(&Reported<A>) -> A| {
            peak(containers.iter().map(|it| (it.lifetime, amount(it))))
        };
        if self == Self::ByContainer {
            return total(&|container| container.held(is_infeasible));
        }

        let desired = |it: &Reported<A>| {
            if is_infeasible {
                A::default()
            } else {
                it.desired.clone()
            }
        };
        let allocated = |it: &Reported<A>| it.allocated.clone().unwrap_or_else(|| desired(it));
        let actual = |it: &Reported<A>| it.actual.clone().unwrap_or_else(|| allocated(it));

        let mut held = total(&desired);
        held.raise_to(&total(&allocated));
        held.raise_to(&total(&actual));
        held
    }
}

impl<A: Amount> Reported<A> {
    /// What it holds, when it is looked at alone.
    pub fn held(&self, is_infeasible: bool) -> A {
        let mut held = self.desired.clone();
        if let (Lifetime::Pod, Some(actual)) = (self.lifetime, &self.actual) {
            let resize = Resize {
                actual,
                allocated: &self.allocated.clone().unwrap_or_default(),
                is_infeasible,
            };
            resize.apply_to(&mut held);
        }
        held
    }
}

/// Whether a pod's condition says that its node can never grant the resize. Kubernetes ignores the
/// condition's status.
pub fn is_infeasible_resize(condition_type: &str, reason: &str) -> bool {
    condition_type == "PodResizePending" && reason == "Infeasible"
}

/// A quantity that is given.
pub trait Number: Clone + Ord {
    /// The sum, which must not overflow.
    fn plus(&self, other: &Self) -> Self;
}

impl Number for i64 {
    fn plus(&self, other: &Self) -> Self {
        self.saturating_add(*other)
    }
}

impl Number for BigQuantity {
    fn plus(&self, other: &Self) -> Self {
        self + other
    }
}

/// One resource.
impl<N: Number> Amount for Option<N> {
    fn add(&mut self, other: &Self) {
        if let Some(other) = other {
            *self = Some(
                self.as_ref()
                    .map_or_else(|| other.clone(), |own| own.plus(other)),
            );
        }
    }

    fn raise_to(&mut self, other: &Self) {
        if *other > *self {
            self.clone_from(other);
        }
    }

    fn override_with(&mut self, other: &Self) {
        if other.is_some() {
            self.clone_from(other);
        }
    }
}

/// A resource list.
impl<K: Clone + Ord, N: Number> Amount for BTreeMap<K, N> {
    fn add(&mut self, other: &Self) {
        for (name, amount) in other {
            let sum = self
                .get(name)
                .map_or_else(|| amount.clone(), |own| own.plus(amount));
            self.insert(name.clone(), sum);
        }
    }

    fn raise_to(&mut self, other: &Self) {
        for (name, amount) in other {
            if self.get(name) < Some(amount) {
                self.insert(name.clone(), amount.clone());
            }
        }
    }

    fn override_with(&mut self, other: &Self) {
        self.extend(
            other
                .iter()
                .map(|(name, amount)| (name.clone(), amount.clone())),
        );
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::Lifetime::{Init, Pod};
    use super::*;
    use crate::quota::{Footprint, PODS};

    fn list(amount: Option<i64>) -> BTreeMap<&'static str, i64> {
        amount.map(|amount| ("cpu", amount)).into_iter().collect()
    }

    #[test]
    fn a_pod_requests_the_most_that_it_needs_at_one_time() {
        let cases: [(_, &[_], _, _, _); 10] = [
            ("nothing given", &[], None, None, None),
            ("zero is given", &[(Pod, 0)], None, None, Some(0)),
            (
                "containers add up",
                &[(Pod, 1), (Pod, 2)],
                None,
                None,
                Some(3),
            ),
            (
                "init containers take turns",
                &[(Init, 4), (Init, 5), (Pod, 1)],
                None,
                None,
                Some(5),
            ),
            (
                "a sidecar before an init container",
                &[(Pod, 2), (Init, 4), (Pod, 1)],
                None,
                None,
                Some(6),
            ),
            (
                "a sidecar after it",
                &[(Init, 4), (Pod, 2), (Pod, 1)],
                None,
                None,
                Some(4),
            ),
            (
                "the pod level replaces",
                &[(Pod, 1)],
                Some(7),
                None,
                Some(7),
            ),
            ("even a larger total", &[(Pod, 9)], Some(7), None, Some(7)),
            (
                "overhead comes on top",
                &[(Pod, 1)],
                Some(7),
                Some(2),
                Some(9),
            ),
            ("overhead alone", &[], None, Some(2), Some(2)),
        ];

        for (case, containers, pod_level, overhead, expected) in cases {
            let single = containers
                .iter()
                .map(|&(lifetime, cpu)| (lifetime, Some(cpu)));
            assert_eq!(
                effective(single.clone(), &pod_level, &overhead),
                expected,
                "{case}"
            );

            let lists = single.map(|(lifetime, cpu)| (lifetime, list(cpu)));
            assert_eq!(
                effective(lists, &list(pod_level), &list(overhead)),
                list(expected),
                "{case}"
            );
        }
    }

    /// The figures are those in the refusals of kube-apiserver 1.34.3.
    #[test]
    fn a_limit_range_and_a_quota_count_one_pod_differently() {
        let limits = |cpu, pages| json!({"limits": {"cpu": cpu, "hugepages-2Mi": pages}});
        let container = |cpu| json!({"resources": limits(cpu, "2Mi")});
        let mut sidecar = container("2");
        sidecar["restartPolicy"] = json!("Always");

        let overhead = json!({"cpu": "500m"});

        for (mut spec, expected) in [
            (
                json!({"initContainers": [sidecar, container("4")]}),
                ["6", "4Mi", "6"],
            ),
            (
                json!({"initContainers": [container("4"), sidecar]}),
                ["4", "4Mi", "4"],
            ),
            (json!({"overhead": overhead}), ["1", "2Mi", "1500m"]),
            (
                json!({"overhead": overhead, "resources": limits("7", "8Mi")}),
                ["7", "2Mi", "7500m"],
            ),
        ] {
            spec["containers"] = json!([container("1")]);
            let limited = |resource| {
                for_limit_range(&spec, "limits", resource)
                    .unwrap()
                    .to_string()
            };

            let usage = Footprint::of(PODS, &json!({"spec": spec})).usage;

            let found = [
                limited("cpu"),
                limited("hugepages-2Mi"),
                usage["limits.cpu"].to_string(),
            ];
            assert_eq!(found, expected, "{spec}");
        }
    }

    #[test]
    fn containers_that_trade_places_count_twice_only_by_container() {
        let containers = [(1, 3), (3, 1)].map(|(desired, old)| Reported {
            lifetime: Pod,
            desired: Some(desired),
            actual: Some(Some(old)),
            allocated: Some(Some(old)),
        });

        assert_eq!(Comparison::ByContainer.peak(&containers, false), Some(6));
        assert_eq!(Comparison::ByTotal.peak(&containers, false), Some(4));
    }

    #[test]
    fn only_always_makes_a_sidecar() {
        let lifetimes = ["Always", "OnFailure", "Never", ""].map(Lifetime::of_init_container);
        assert_eq!(lifetimes, [Pod, Init, Init, Init]);
    }

    #[test]
    fn a_resize_holds_the_larger_amount_unless_it_is_infeasible() {
        for (desired, actual, allocated, is_infeasible, expected) in [
            (4, 1, 1, false, 4),
            (1, 4, 1, false, 4),
            (1, 2, 4, false, 4),
            (9, 1, 2, true, 2),
        ] {
            let mut held = Some(desired);
            Resize {
                actual: &Some(actual),
                allocated: &Some(allocated),
                is_infeasible,
            }
            .apply_to(&mut held);
            assert_eq!(held, Some(expected), "{desired} {actual} {allocated}");
        }
    }
}
