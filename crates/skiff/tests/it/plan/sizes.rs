//! `--size`.

use serde_json::{Value, json};

use super::events::{autoscaler, rush_hour};
use super::{Input, ZONE, nodes, web, workload};

#[tokio::test]
async fn the_fewest_nodes_of_a_pool_are_found() {
    let lose = format!("--lose {ZONE}=a");
    let daemons = workload("DaemonSet", "logs", 0, json!({}));
    let mut two_pools = nodes(3);
    let big = json!({"name": "big", "count": 1});
    two_pools["nodes"].as_array_mut().unwrap().push(big);

    for (objects, profile, arguments, expected) in [
        (vec![web(17)], nodes(1), "", 5),
        (vec![web(17)], nodes(12), "", 5),
        (vec![web(17)], nodes(0), "", 5),
        (vec![web(17), daemons], nodes(3), "", 6),
        (vec![web(17)], two_pools, "", 0),
        // Three of eight nodes are in that zone.
        (vec![web(17)], nodes(3), &*lose, 8),
        (
            vec![web(2), autoscaler()],
            rush_hour(nodes(3), 15),
            "--for 15m",
            4,
        ),
    ] {
        let input = Input::new(&objects, &profile);
        let plan = input.plan(&format!("--size small {arguments}")).await;

        assert_eq!(
            plan["size"]["nodes"], expected,
            "{arguments}: {}",
            plan["size"]
        );
        assert_eq!(plan["fits"], true);
    }
}

#[tokio::test]
async fn it_says_so_if_no_count_suffices() {
    let picky = workload(
        "Deployment",
        "picky",
        1,
        json!({"nodeSelector": {"disk": "ssd"}}),
    );
    let input = Input::new(&[web(5), picky], &nodes(1));

    let plan = input.plan("--size small").await;
    assert_eq!(
        (&plan["size"]["nodes"], &plan["pending"]),
        (&Value::Null, &json!(1))
    );

    let (status, text) = input.run("--size small").await;
    assert!(
        text.starts_with("No count of nodes in pool small suffices."),
        "{text}"
    );
    assert_eq!((status, text.contains("disk=ssd")), (1, true), "{text}");
}
