//! Tables of claims, tried on one node.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use skiff_release::{Release, Version};

use crate::{ClaimSpec, ContainerRequests, Demand, ExtendedClaim, Freed, Inventory, Obstacle};

struct Node;

impl skiff_rules::node_affinity::Node for Node {
    fn name(&self) -> &str {
        "a"
    }

    fn label(&self, _: &str) -> Option<&str> {
        None
    }
}

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn with(mut value: Value, more: Value) -> Value {
    value
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    value
}

/// The class `any`, and one pool of node `a`. Its devices are `g0`, `g1` and so on.
fn inventory(version: Version, devices: &[Value], slice: Value) -> Inventory {
    let name = |(index, device): (usize, &Value)| {
        with(json!({"name": format!("g{index}")}), device.clone())
    };
    let devices: Vec<_> = devices.iter().enumerate().map(name).collect();
    let usual = json!({"driver": "d.io", "nodeName": "a", "pool": {"name": "p", "resourceSliceCount": 1}, "devices": devices});

    let mut inventory = Inventory::new(Release::of(version));
    inventory.set_class(
        &"any".into(),
        Some((0, read(json!({"extendedResourceName": "d.io/gpu"})))),
    );
    inventory.set_slice(&"s".into(), Some(read(with(usual, slice))));
    inventory
}

fn exact(count: usize, more: Value) -> Value {
    with(json!({"deviceClassName": "any", "count": count}), more)
}

fn claim(requests: &[Value], more: Value) -> ClaimSpec {
    let request = |(index, it): (usize, &Value)| {
        let key = if it.is_array() {
            "firstAvailable"
        } else {
            "exactly"
        };
        json!({"name": format!("r{index}"), key: it})
    };
    let requests: Vec<_> = requests.iter().enumerate().map(request).collect();
    read(json!({"devices": with(json!({"requests": requests}), more)}))
}

fn numa(node: i64) -> Value {
    json!({"attributes": {"numa": {"int": node}}})
}

fn selecting(expression: &str) -> Value {
    json!({"selectors": [{"cel": {"expression": expression}}]})
}

/// Allocates the claim under `name`, and lists its devices with their shares.
fn allocate(inventory: &mut Inventory, name: &str, claim: &ClaimSpec) -> String {
    let outcome = Demand::new(inventory, [(name.into(), claim)]).and_then(|demand| {
        let choice = demand.choose(&Node, &mut 10_000)?;
        Ok(choice.map(|it| it.allocations("a", &mut || "id".into()).remove(0)))
    });
    let allocation = match outcome {
        Ok(Some(allocation)) => allocation,
        Ok(None) => return "none".into(),
        Err(error) => return error.to_string(),
    };

    let shown = allocation.devices.results.iter().map(|it| {
        let shares: String = it
            .consumed_capacity
            .values()
            .map(|amount| format!("={}", amount.0))
            .collect();
        format!("{}{shares}", it.device)
    });
    let shown = shown.collect::<Vec<_>>().join(" ");
    inventory.set_allocation(&name.into(), Some(allocation.into()));
    shown
}

#[test]
fn claims_get_the_first_devices_that_leave_a_way_to_meet_all_requests() {
    let none = || json!({});
    let one = || exact(1, none());
    let constraint = |kind: &str| json!({"constraints": [{kind: "d.io/numa"}]});
    let on_zero = || selecting("device.attributes['d.io'].numa == 0");
    let sub = |name, count| exact(count, json!({"name": name}));

    let taint = json!({"taints": [{"key": "k", "effect": "NoSchedule"}]});
    let tolerant = json!({"tolerations": [{"key": "k", "operator": "Exists"}]});
    let draws = |amount: &str| json!({"consumesCounters": [{"counterSet": "c", "counters": {"m": {"value": amount}}}]});
    let counters = json!({"sharedCounters": [{"name": "c", "counters": {"m": {"value": "4"}}}]});

    let policy = json!({"default": "1Gi", "validRange": {"min": "1Gi", "step": "2Gi"}});
    let shared = json!({"allowMultipleAllocations": true, "capacity": {"m": {"value": "7Gi", "requestPolicy": policy}}});
    let share = |amount: &str| {
        claim(
            &[exact(1, json!({"capacity": {"requests": {"m": amount}}}))],
            none(),
        )
    };
    let plain = |request| claim(&[request], none());

    // The devices, more of their slice, and claims in turn with what each gets.
    let cases = [
        (
            vec![none(); 3],
            none(),
            vec![
                (plain(exact(2, none())), "g0 g1"),
                (plain(exact(2, none())), "none"),
                (plain(one()), "g2"),
            ],
        ),
        (
            vec![numa(0), numa(1)],
            none(),
            vec![(claim(&[one(), exact(1, on_zero())], none()), "g1 g0")],
        ),
        (
            vec![numa(0), numa(1), numa(1)],
            none(),
            vec![(
                claim(&[exact(2, none())], constraint("matchAttribute")),
                "g1 g2",
            )],
        ),
        (
            vec![numa(0), numa(0), numa(1)],
            none(),
            vec![(
                claim(&[one(), one()], constraint("distinctAttribute")),
                "g0 g2",
            )],
        ),
        (
            vec![none(); 2],
            none(),
            vec![(plain(json!([sub("many", 3), sub("few", 1)])), "g0")],
        ),
        (
            vec![none(); 2],
            none(),
            vec![
                (plain(exact(1, json!({"adminAccess": true}))), "g0"),
                (plain(one()), "g0"),
                (plain(exact(0, json!({"allocationMode": "All"}))), "none"),
                (
                    plain(exact(
                        0,
                        json!({"allocationMode": "All", "adminAccess": true}),
                    )),
                    "g0 g1",
                ),
            ],
        ),
        (
            vec![taint],
            none(),
            vec![(plain(one()), "none"), (plain(exact(1, tolerant)), "g0")],
        ),
        (
            vec![draws("3"), draws("2"), draws("2")],
            counters,
            vec![(plain(exact(2, none())), "g1 g2"), (plain(one()), "none")],
        ),
        (
            vec![shared],
            none(),
            vec![
                (share("1500Mi"), "g0=3Gi"),
                (share("4Gi"), "none"),
                (plain(one()), "g0=1Gi"),
            ],
        ),
        (
            vec![none()],
            json!({"nodeName": "b"}),
            vec![(plain(one()), "none")],
        ),
        (
            vec![none()],
            none(),
            vec![(
                plain(exact(1, selecting("!has(device.attributes['x.io'].y)"))),
                "g0",
            )],
        ),
        (
            vec![none()],
            none(),
            vec![(
                plain(exact(1, json!({"deviceClassName": "x"}))),
                "request r0: device class x does not exist",
            )],
        ),
        // Counting settles these, which a search would take years for.
        (
            vec![none(); 31],
            none(),
            vec![(
                claim(&[exact(16, none()), exact(16, none())], none()),
                "none",
            )],
        ),
        (
            (0..40).map(|index| numa(index % 19)).collect(),
            none(),
            vec![(
                claim(&[exact(20, none())], constraint("distinctAttribute")),
                "timed out trying to allocate devices",
            )],
        ),
    ];

    for (case, (devices, slice, claims)) in cases.into_iter().enumerate() {
        let mut inventory = inventory(Version::V1_37, &devices, slice);
        for (turn, (claim, expected)) in claims.iter().enumerate() {
            assert_eq!(
                allocate(&mut inventory, &format!("n/{turn}"), claim),
                *expected,
                "case {case}, claim {turn}"
            );
        }
    }
}

#[test]
fn each_release_treats_a_faulty_pool_in_its_own_way() {
    let incomplete = || json!({"pool": {"name": "p", "resourceSliceCount": 2}});
    let twins = || json!({"devices": [{"name": "g"}, {"name": "g"}]});

    for (version, slice, expected) in [
        (Version::V1_34, incomplete(), "g0"),
        (Version::V1_35, incomplete(), "none"),
        (
            Version::V1_34,
            twins(),
            "pool p is invalid: duplicate device name g",
        ),
        (
            Version::V1_35,
            twins(),
            "invalid resource pools were encountered",
        ),
    ] {
        let mut inventory = inventory(version, &[json!({})], slice);
        let claim = claim(&[exact(1, json!({}))], json!({}));
        assert_eq!(
            allocate(&mut inventory, "n/c", &claim),
            expected,
            "{version}"
        );
    }
}

#[test]
fn a_device_stays_held_while_its_slice_is_away_and_nothing_is_kept_after() {
    let slice = || {
        read(
            json!({"driver": "d.io", "nodeName": "a", "pool": {"name": "p", "resourceSliceCount": 1}, "devices": [{"name": "g0"}]}),
        )
    };
    let claim = claim(&[exact(1, json!({}))], json!({}));
    let mut inventory = inventory(Version::V1_37, &[json!({})], json!({}));
    assert_eq!(allocate(&mut inventory, "n/first", &claim), "g0");

    inventory.set_slice(&"s".into(), None);
    inventory.set_slice(&"s".into(), Some(slice()));
    assert_eq!(allocate(&mut inventory, "n/second", &claim), "none");

    assert_eq!(
        inventory.set_allocation(&"n/first".into(), None),
        Freed::OnNodes(["a".into()].into())
    );
    inventory.set_slice(&"s".into(), None);
    assert!(inventory.is_empty());
}

#[test]
fn a_shortfall_names_the_request_and_what_keeps_each_device_from_it() {
    let mut inventory = inventory(
        Version::V1_37,
        &[numa(0), numa(0), numa(0), numa(0), numa(1)],
        json!({}),
    );
    allocate(
        &mut inventory,
        "n/holder",
        &claim(&[exact(1, json!({}))], json!({})),
    );

    let expression = "device.attributes['d.io'].numa == 0";
    let claim = claim(
        &[
            exact(1, selecting(expression)),
            exact(3, selecting(expression)),
        ],
        json!({}),
    );
    let (met, shortfall) = Demand::new(&inventory, [("n/c".into(), &claim)])
        .unwrap()
        .shortfall(&Node)
        .unwrap();

    let selector = Obstacle::Selector {
        expression: expression.into(),
        values: vec!["numa=1".into()],
    };
    let obstacles = [
        (Obstacle::Held, "g0"),
        (Obstacle::Picked, "g1"),
        (selector, "g4"),
    ];
    assert_eq!(
        (met, &*shortfall.request, shortfall.needed, shortfall.usable),
        (1, "r1", 3, 2)
    );
    assert_eq!(
        shortfall.obstacles,
        obstacles
            .map(|(it, device)| (it, vec![device.into()]))
            .into()
    );
    assert_eq!(shortfall.holders, ["n/holder".into()]);
}

#[test]
fn init_containers_borrow_the_devices_of_those_that_start_after_them() {
    let container = |name: &str, is_brief, count| ContainerRequests {
        name: name.into(),
        is_brief,
        amounts: vec![("cpu".into(), 1), ("d.io/gpu".into(), count)],
    };
    let containers = [
        container("small", true, 1),
        container("large", true, 5),
        container("main", false, 2),
    ];
    let claim = ExtendedClaim::new(
        &containers,
        &inventory(Version::V1_37, &[], json!({})),
        |_| true,
    );

    let requests = claim.spec.devices.requests.iter();
    let requests: Vec<_> = requests
        .map(|it| (&*it.name, it.exactly.as_ref().unwrap().count))
        .collect();
    assert_eq!(
        requests,
        [("container-1-request-1", 3), ("container-2-request-1", 2)]
    );

    let users: Vec<_> = claim
        .mappings
        .iter()
        .map(|it| json!(it)["containerName"].clone())
        .collect();
    assert_eq!(users, ["main", "small", "large", "large"]);
}
