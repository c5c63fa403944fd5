//! What a Lease says and what to write into it. The times in it are only ever compared with each other.

use std::time::Duration;

use serde_json::{Value, json};
use skiff_meta::time::{Timestamp, format_micro};
use tokio::time::Instant;

use super::Election;

/// Empty if the Lease is free.
pub(super) fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

/// Remembers the spec that was last read, and since when it has been so by this process's own clock.
#[derive(Default)]
pub(super) struct Observer(Option<(Value, Instant)>);

impl Observer {
    pub(super) fn may_take(&mut self, lease: &Value, identity: &str, now: Instant) -> bool {
        if self
            .0
            .as_ref()
            .is_none_or(|(spec, _)| *spec != lease["spec"])
        {
            self.0 = Some((lease["spec"].clone(), now));
        }
        ["", identity].contains(&holder(lease)) || self.has_expired(now)
    }

    /// A holder whose Lease has been deleted may still be at work, so this counts then too.
    pub(super) fn has_expired(&self, now: Instant) -> bool {
        self.0.as_ref().is_none_or(|(spec, since)| {
            now.duration_since(*since)
                >= Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or(0))
        })
    }
}

/// The Lease, taken or renewed. It keeps its version, so that only one of two candidates can write it.
pub(super) fn claimed(lease: Value, identity: &str, election: &Election, now: Timestamp) -> Value {
    let whole = |duration: Duration| duration.as_secs_f64().ceil() as u64;
    // Kubernetes' candidates overlook a renewal within the same second, so they may count from a second earlier.
    let seconds = whole(election.lease_duration).max(whole(election.renew_deadline) + 1);
    let mut fields = json!({"holderIdentity": identity, "leaseDurationSeconds": seconds, "renewTime": format_micro(now)});

    if holder(&lease) != identity {
        let earlier = lease["spec"]["leaseTransitions"].as_i64().unwrap_or(0);
        let is_new = lease["metadata"]["resourceVersion"].is_null();
        fields["leaseTransitions"] = json!(if is_new {
            0
        } else {
            earlier.saturating_add(1).min(i32::MAX.into())
        });
        fields["acquireTime"] = json!(format_micro(now));
    }
    with_spec(lease, fields)
}

pub(super) fn released(lease: Value, now: Timestamp) -> Value {
    let now = format_micro(now);
    with_spec(
        lease,
        json!({"holderIdentity": "", "leaseDurationSeconds": 1, "acquireTime": now, "renewTime": now}),
    )
}

fn with_spec(lease: Value, fields: Value) -> Value {
    let mut spec = lease["spec"].as_object().cloned().unwrap_or_default();
    spec.extend(fields.as_object().cloned().unwrap_or_default());
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": lease["metadata"], "spec": spec})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Key;

    fn lease(holder: &str, renewed: &str) -> Value {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed, "leaseTransitions": 4});
        json!({"metadata": {"resourceVersion": "1"}, "spec": spec})
    }

    fn election([lease_duration, renew_deadline, retry_period]: [u64; 3]) -> Election {
        let [lease_duration, renew_deadline, retry_period] =
            [lease_duration, renew_deadline, retry_period].map(Duration::from_millis);
        Election {
            lease: Key::new("a", "b"),
            component: "test",
            lease_duration,
            renew_deadline,
            retry_period,
        }
    }

    #[test]
    fn a_lease_expires_by_the_observers_clock_alone() {
        let mut observer = Observer::default();
        let start = Instant::now();
        for (second, holder, renewed, may_take) in [
            (0, "other", "1999-01-01T00:00:00Z", false),
            (14, "other", "1999-01-01T00:00:00Z", false),
            (16, "other", "2999-01-01T00:00:00Z", false),
            (30, "other", "2999-01-01T00:00:00Z", false),
            (31, "other", "2999-01-01T00:00:00Z", true),
            (32, "third", "2999-01-01T00:00:00Z", false),
            (33, "", "2999-01-01T00:00:00Z", true),
            (34, "me", "2999-01-01T00:00:00Z", true),
        ] {
            let now = start + Duration::from_secs(second);
            assert_eq!(
                observer.may_take(&lease(holder, renewed), "me", now),
                may_take,
                "at {second}"
            );
        }
    }

    #[test]
    fn a_claim_counts_changes_of_holder_and_outlasts_the_work() {
        for (old, times, expected) in [
            (
                json!({"metadata": {}}),
                [15_000, 10_000, 2000],
                json!([0, 15, true]),
            ),
            (lease("other", ""), [2500, 1000, 100], json!([5, 3, true])),
            (lease("me", ""), [2000, 1900, 100], json!([4, 3, false])),
        ] {
            let spec = claimed(old, "me", &election(times), Timestamp::now())["spec"].take();
            assert_eq!(
                json!([
                    spec["leaseTransitions"],
                    spec["leaseDurationSeconds"],
                    spec["acquireTime"].is_string()
                ]),
                expected
            );
        }
    }

    #[test]
    fn unsafe_settings_are_refused() {
        for (times, says) in [
            ([15, 10, 0], "retry-period must"),
            ([10, 10, 2], "lease-duration must"),
            ([15, 11, 10], "renew-deadline must"),
            ([u64::MAX, 10, 2], "more than a Lease can hold"),
        ] {
            assert!(
                election(times)
                    .check()
                    .unwrap_err()
                    .to_string()
                    .contains(says),
                "{times:?}"
            );
        }
    }
}
