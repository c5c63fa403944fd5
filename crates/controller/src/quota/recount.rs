//! Adds up what a quota's objects use, and decides what its status should say.

use std::sync::Arc;
use std::time::Duration;

use skiff_rules::quota::{Accounting, Amounts, Footprint, resource_list};
use skiff_runtime::Time;
use skiff_value::{Value, json};

use super::Quota;

/// One object, as it is counted.
#[derive(PartialEq)]
pub(super) struct Entry {
    pub(super) footprint: Footprint,
    /// A pod that is stuck in deletion holds nothing but its place in `count/pods` from this time
    /// on.
    pub(super) expires: Option<Time>,
}

pub(super) struct UsageSum {
    now: Time,
    pub(super) counted: Amounts,
    next_expiry: Option<Time>,
}

impl UsageSum {
    pub(super) fn new(now: Time) -> Self {
        Self {
            now,
            counted: Amounts::new(),
            next_expiry: None,
        }
    }

    /// Counts all the objects that one resource has in the quota's namespace.
    pub(super) fn add<'a>(
        &mut self,
        accounting: &Accounting,
        quota: &Quota,
        resource: &str,
        objects: impl Iterator<Item = &'a Arc<Entry>>,
    ) {
        let is_its = |name: &&String| {
            accounting
                .resources(name)
                .any(|counted| counted.to_string() == resource)
        };
        let mut totals: Amounts = quota
            .wanted
            .keys()
            .filter(is_its)
            .map(|name| (name.clone(), Default::default()))
            .collect();

        for object in objects.filter(|object| object.footprint.is_in(&quota.scopes)) {
            let expired = object.expires.is_some_and(|time| time <= self.now);
            self.next_expiry = self
                .next_expiry
                .into_iter()
                .chain(object.expires.filter(|_| !expired))
                .min();

            let charged = totals
                .iter_mut()
                .filter(|(name, _)| !expired || name.starts_with("count/"));
            for (name, total) in charged {
                if let Some(amount) = accounting.used(&object.footprint, name) {
                    *total += &amount;
                }
            }
        }

        // Both pods and ResourceClaims can use an extended resource.
        for (name, total) in totals {
            self.counted
                .entry(name)
                .and_modify(|sum| *sum += &total)
                .or_insert(total);
        }
    }

    pub(super) fn until_expiry(&self) -> Option<Duration> {
        self.now.until(self.next_expiry?)
    }
}

/// Usage that covers the count, and falls only by what the objects of the last count have let go:
/// they used `before`, and now use `stayed`.
pub(super) fn cautious_usage(
    quota: &Quota,
    before: &Amounts,
    stayed: &Amounts,
    counted: &Amounts,
) -> Amounts {
    let mut used = quota.used.clone();
    used.retain(|name, _| quota.wanted.contains_key(name));
    for (name, count) in counted {
        let freed = before
            .get(name)
            .zip(stayed.get(name))
            .map(|(before, stayed)| before - stayed.min(before));
        let charged = used.get(name).map(|used| used - &freed.unwrap_or_default());
        used.insert(
            name.clone(),
            charged
                .filter(|charged| charged > count)
                .unwrap_or_else(|| count.clone()),
        );
    }

    used
}

/// It holds for this version only, so that it undoes no charge. `None` if the status is right as it
/// is.
pub(super) fn status_patch(quota: &Quota, used: &Amounts) -> Option<Value> {
    let replace = |old: &Amounts, new: &Amounts| {
        let mut list = resource_list(new);
        old.keys()
            .filter(|name| !new.contains_key(*name))
            .for_each(|name| list[name] = Value::Null);
        list
    };

    (quota.hard != quota.wanted || quota.used != *used).then(|| {
        json!({
            "metadata": {"resourceVersion": quota.metadata.resource_version},
            "status": {"hard": replace(&quota.hard, &quota.wanted), "used": replace(&quota.used, used)},
        })
    })
}

#[cfg(test)]
mod tests {
    use skiff_rules::quota::{PODS, amounts};

    use super::*;
    use crate::fixture;

    fn quota(used: Value) -> Quota {
        let hard = serde_json::json!({"spec": {"hard": {"pods": "9", "count/pods": "9"}}});
        fixture(hard, serde_json::json!({"status": {"used": used}}))
    }

    #[test]
    fn a_recount_keeps_the_charges_of_writes_on_their_way() {
        let pods = |count: Option<u8>| json!({"pods": count.map(|count| count.to_string())});
        for (used, before, stayed, counted, expected) in [
            (None, None, 0, 2, 2),
            (Some(5), None, 0, 2, 5),
            (Some(5), Some(2), 2, 3, 5),
            (Some(5), Some(3), 2, 2, 4),
            (Some(5), Some(3), 1, 3, 3),
            (Some(3), Some(3), 0, 0, 0),
            (Some(1), Some(1), 1, 4, 4),
        ] {
            let [before, stayed, counted] =
                [before, Some(stayed), Some(counted)].map(|count| amounts(&pods(count)));
            let usage = cautious_usage(&quota(pods(used)), &before, &stayed, &counted);
            assert_eq!(
                resource_list(&usage),
                pods(Some(expected)),
                "{used:?} {before:?} {stayed:?} {counted:?}"
            );
        }
    }

    #[test]
    fn a_pod_stuck_in_deletion_stops_counting() {
        let pod = |expires| {
            Arc::new(Entry {
                footprint: Footprint::of(PODS, &Value::Null),
                expires,
            })
        };

        let mut usage = UsageSum::new(Time(100));
        usage.add(
            &Accounting::new(Default::default()),
            &quota(Value::Null),
            "pods",
            [None, Some(Time(100)), Some(Time(130))].map(pod).iter(),
        );

        assert_eq!(
            resource_list(&usage.counted),
            json!({"pods": "2", "count/pods": "3"})
        );
        assert_eq!(usage.until_expiry(), Some(Duration::from_secs(30)));
    }
}
