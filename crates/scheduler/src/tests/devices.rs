//! Devices between the decision and the watch that shows it.

use super::*;
use crate::model::ResourceClaim;
use crate::snapshot::Reservation;

const NONE_LEFT: &str = "0/1 nodes are available: 1 cannot allocate all claims.";

fn claim(name: &str, version: &str, status: Value) -> Arc<ResourceClaim> {
    let request = json!({"name": "r", "exactly": {"deviceClassName": "gpu", "count": 1}});
    let metadata = json!({"namespace": "n", "name": name, "uid": name, "resourceVersion": version});
    read(
        json!({"metadata": metadata, "spec": {"devices": {"requests": [request]}}, "status": status}),
    )
}

fn user(name: &str, claim: &str) -> Arc<Pod> {
    pod(
        name,
        json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}),
    )
}

/// One node with one device, which the pod `x` is assumed to get through the claim `first`.
fn one_device() -> (Scheduler, Reservation) {
    let mut scheduler = cluster_of(
        Release::default(),
        &[node("a", "a", "4", json!({}))],
        &[user("x", "first")],
    );
    let pool = json!({"name": "a", "resourceSliceCount": 1});
    let slice =
        json!({"driver": "d.io", "nodeName": "a", "pool": pool, "devices": [{"name": "g"}]});
    scheduler.slice_changed(
        None,
        Some(&read(json!({"metadata": {"name": "a"}, "spec": slice}))),
    );
    scheduler.device_class_changed(
        None,
        Some(&read(json!({"metadata": {"name": "gpu"}, "spec": {}}))),
    );
    assert_eq!(outcome(&mut scheduler, "x"), "pending");

    for name in ["first", "second"] {
        scheduler.resource_claim_changed(None, Some(&claim(name, "1", json!({}))));
    }
    assert_eq!(outcome(&mut scheduler, "x"), "a");

    scheduler.pod_changed(None, Some(&user("y", "second")));
    assert_eq!(outcome(&mut scheduler, "y"), NONE_LEFT);

    let reservation = scheduler.reservations_of(&user("x", "first")).remove(0);
    (scheduler, reservation)
}

#[test]
fn a_device_that_was_only_assumed_is_free_once_all_of_its_pods_have_gone() {
    let (mut scheduler, _) = one_device();
    scheduler.pod_changed(None, Some(&user("z", "first")));
    assert_eq!(outcome(&mut scheduler, "z"), "a");

    scheduler.pod_changed(Some(&user("x", "first")), None);
    assert_eq!(outcome(&mut scheduler, "y"), NONE_LEFT);

    scheduler.pod_changed(Some(&user("z", "first")), None);
    assert_eq!(outcome(&mut scheduler, "y"), "a");
}

#[test]
fn a_device_that_is_being_written_stays_taken_until_the_watch_has_passed_the_write() {
    let (mut scheduler, planned) = one_device();
    let reservation = scheduler
        .begin_reserving(&user("x", "first"), &planned)
        .unwrap();
    scheduler.pod_changed(Some(&user("x", "first")), None);
    assert_eq!(outcome(&mut scheduler, "y"), NONE_LEFT);

    scheduler.end_reserving(&reservation, Some("3"));
    scheduler.resource_claim_changed(None, Some(&claim("first", "2", json!({}))));
    assert_eq!(outcome(&mut scheduler, "y"), NONE_LEFT);

    // After a new list, the claim may never have been seen with its allocation.
    scheduler.resource_claim_changed(None, Some(&claim("first", "4", json!({}))));
    assert_eq!(outcome(&mut scheduler, "y"), "a");
}

#[test]
fn a_pod_whose_search_was_long_rests_before_the_next() {
    let (mut scheduler, _) = one_device();
    let devices: Vec<_> = (0..24)
        .map(|index| json!({"name": format!("g{index}"), "attributes": {"numa": {"int": index % 11}}}))
        .collect();
    let slice = |devices: &[Value]| {
        let pool = json!({"name": "many", "resourceSliceCount": 1});
        let spec = json!({"driver": "d.io", "nodeName": "a", "pool": pool, "devices": devices});
        read(json!({"metadata": {"name": "many"}, "spec": spec}))
    };
    scheduler.pod_changed(Some(&user("y", "second")), None);
    scheduler.slice_changed(None, Some(&slice(&devices)));

    let request = json!({"name": "r", "exactly": {"deviceClassName": "gpu", "count": 12}});
    let spec = json!({"devices": {"requests": [request], "constraints": [{"distinctAttribute": "d.io/numa"}]}});
    let hard = read(json!({"metadata": {"namespace": "n", "name": "hard"}, "spec": spec}));
    scheduler.resource_claim_changed(None, Some(&hard));
    scheduler.pod_changed(None, Some(&user("h", "hard")));
    assert_eq!(outcome(&mut scheduler, "h"), NONE_LEFT);

    let twelfth = json!({"name": "new", "attributes": {"numa": {"int": 11}}});
    scheduler.slice_changed(None, Some(&slice(&[&[twelfth], &devices[..]].concat())));
    scheduler.review();
    assert!(!scheduler.has_work());

    scheduler.end_rest(&user("h", "hard"));
    assert_eq!(outcome(&mut scheduler, "h"), "a");
}
