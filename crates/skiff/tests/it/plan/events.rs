//! `--lose` and `--for`.

use serde_json::{Value, json};
use skiff_meta::time::Timestamp;

use super::{
    Input, ZONE, counts, job_spec, mentions, nodes, object, pod, quota, web, with_rule, workload,
};
use crate::workloads::Up;

/// Keeps each of `web`'s pods at the one core that it requests.
pub(super) fn autoscaler() -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": 100});
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 20,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    });
    object("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec)
}

/// Two cores, but so many from 00:10 to 00:20.
pub(super) fn rush_hour(profile: Value, cores: usize) -> Value {
    let curve = json!({"00:09": 2, "00:10": cores, "00:19": cores, "00:20": 2});
    with_rule(
        profile,
        json!({"match": {"labels": {"app": "web"}}, "sharedCpu": curve}),
    )
}

fn hourly(job: Value) -> Value {
    let spec = json!({"schedule": "30 * * * *", "jobTemplate": {"spec": job}});
    object("batch/v1", "CronJob", "hourly", spec)
}

fn time_of_day(time: &Value) -> &str {
    &time.as_str().unwrap()[11..16]
}

#[tokio::test]
async fn the_pods_of_a_lost_zone_are_replaced_where_there_is_room() {
    let spread = json!({"topologySpreadConstraints": [{
        "maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }]});
    let mut with_volumes = workload("StatefulSet", "db", 3, json!({}));
    with_volumes["spec"]["volumeClaimTemplates"] = json!([{
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }]);
    let tolerant = json!({"tolerations": [{"operator": "Exists"}]});

    for (case, workload, expected) in [
        ("room", web(8), [0; 4]),
        ("no room", web(11), [3, 0, 0, 0]),
        (
            "daemons",
            workload("DaemonSet", "logs", 0, json!({})),
            [0; 4],
        ),
        (
            "strict spread",
            workload("Deployment", "web", 6, spread),
            [2, 0, 0, 0],
        ),
        (
            "no volumes",
            workload("StatefulSet", "db", 3, json!({})),
            [0; 4],
        ),
        ("zonal volumes", with_volumes, [1, 0, 0, 0]),
        (
            "never evicted",
            workload("Deployment", "web", 3, tolerant),
            [0, 1, 0, 0],
        ),
        (
            "never replaced",
            pod("alone", json!({"nodeSelector": {ZONE: "b"}})),
            [0, 1, 0, 0],
        ),
    ] {
        let input = Input::new(&[workload], &nodes(3));
        let plan = input.plan(&format!("--lose {ZONE}=b")).await;

        assert_eq!(counts(&plan), expected, "{case}: {plan:#}");
        assert_eq!(plan["lostNodes"], json!(["small-2"]), "{case}");
        assert_eq!(plan["headroom"]["zones"]["b"]["readyNodes"], 0, "{case}");
    }
}

/// Kubernetes then suspects the network, and evicts nothing.
#[tokio::test]
async fn losing_every_node_leaves_every_pod_pending() {
    let input = Input::new(&[web(5)], &nodes(3));
    let plan = input.plan("--lose kubernetes.io/os=linux").await;

    assert_eq!(counts(&plan), [5, 0, 0, 0]);
    assert!(
        mentions(&plan["notes"], "5 pods would not leave"),
        "{plan:#}"
    );
}

#[tokio::test]
async fn a_shortage_counts_though_it_is_over_at_the_end() {
    let input = Input::new(&[web(2), autoscaler()], &rush_hour(nodes(3), 15));
    let plan = input.plan("").await;
    assert_eq!(plan["fits"], true);
    assert!(mentions(&plan["notes"], "add --for 24h"));

    let plan = input.plan("--for 30m").await;
    assert_eq!(plan["fits"], false);
    assert_eq!(plan["pending"], plan["peaks"]["pending"]["amount"]);
    assert_eq!(plan["peaks"]["requested"]["cpu"]["amount"], 12_000);
    assert_eq!(plan["peaks"]["used"]["cpu"]["amount"], 15_000);
    assert_eq!(plan["causes"][0]["phase"], "scheduling");

    // The autoscaler lets go five minutes after the load has.
    let shortage = &plan["shortages"][0];
    assert!(
        ("00:11".."00:13").contains(&time_of_day(&shortage["from"])),
        "{shortage}"
    );
    assert!(
        ("00:24".."00:26").contains(&time_of_day(&shortage["until"])),
        "{shortage}"
    );

    let last = plan["samples"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["pending"], &last["pods"]), (&json!(0), &json!(2)));
}

#[tokio::test]
async fn a_wait_fails_the_plan_only_if_it_is_too_long() {
    let profile = with_rule(nodes(1), json!({"delays": {"run": "10m"}}));
    let input = Input::new(&[hourly(job_spec(6))], &profile);
    assert_eq!(counts(&input.plan("--for 2h").await), [2, 0, 0, 0]);

    let plan = input.plan("--for 2h --max-wait 11m").await;
    assert_eq!(
        (&plan["fits"], &plan["waits"]["count"]),
        (&json!(true), &json!(4))
    );
    assert_eq!(plan["waits"]["longest"][0]["seconds"], 600);
    assert_eq!(time_of_day(&plan["peaks"]["pending"]["time"]), "00:30");
}

#[tokio::test]
async fn a_run_that_never_starts_does_not_fit() {
    let mut impatient = job_spec(1);
    impatient["activeDeadlineSeconds"] = 20.into();
    let no_jobs = quota(json!({"count/jobs.batch": 0}));

    for (objects, cause) in [
        ([hourly(impatient), web(4)], "Unschedulable"),
        ([hourly(job_spec(1)), no_jobs], "QuotaExceeded"),
    ] {
        let plan = Input::new(&objects, &nodes(1)).plan("--for 1h").await;
        assert_eq!(counts(&plan), [0, 1, 0, 0], "{cause}");
        assert_eq!(plan["shortages"][0]["workload"], "cronjob/hourly");
        assert!(mentions(&plan["causes"], cause), "{plan:#}");
    }
}

#[tokio::test]
async fn the_same_input_and_seed_give_the_same_bytes() {
    let mut profile = rush_hour(nodes(6), 18);
    profile["extends"] = "realistic".into();
    let objects = [
        web(2),
        autoscaler(),
        hourly(job_spec(3)),
        workload("DaemonSet", "logs", 0, json!({})),
    ];
    let input = Input::new(&objects, &profile);

    let answer = async |seed: u64| {
        let arguments = format!("--lose {ZONE}=a --for 30m -o json --html plan.html --seed {seed}");
        let (status, json) = input.run(&arguments).await;
        assert_eq!(status, 1, "{json}");
        (
            json,
            std::fs::read_to_string(input.path().join("plan.html")).unwrap(),
        )
    };

    let first = answer(1).await;
    for _ in 0..2 {
        assert_eq!(answer(1).await, first);
    }
    assert_ne!(answer(2).await.0, first.0);
}

#[tokio::test]
async fn a_running_cluster_follows_the_curve_too() {
    let this_hour = Timestamp::now().as_second() / 3600;
    let hour = |later: i64| format!("{}:00", (this_hour + later) % 24);
    let curve = json!({hour(0): "100m", hour(2): "100m", hour(3): "700m", hour(6): "700m"});
    let input = Input::new(&[pod("web", json!({}))], &json!({"pods": [{"cpu": curve}]}));

    let flag = |name, file| format!("--{name}={}", input.path().join(file).display());
    let profile = flag("profile", "nodes.json");
    let up = Up::start(&["--enable-clock", &profile, &flag("apply", "app.json")]).await;

    up.until("podmetrics web", "{..usage.cpu}", "100m").await;
    up.clock("advance 4h").await;
    assert_eq!(up.get("podmetrics", "{..usage.cpu}").await, "700m");
}
