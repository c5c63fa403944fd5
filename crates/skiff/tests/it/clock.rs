//! The cluster's clock through `skiff clock` and kubectl. Where a test does not wait, the clock has had to.

use std::time::Duration;

use serde_json::{Value, json};
use skiff_meta::time::{self, Timestamp};
use tempfile::TempDir;

use crate::launchers::{ENVTEST_APISERVER, ENVTEST_ETCD, HEALTHZ, Launcher};
use crate::programs::{Kubectl, skiff, up};
use crate::workloads::Up;

const ZONES: &str = "nodes: [{name: pool, count: 4, zones: [a, b]}]";

fn template(app: &str, command: &str, restart: &str) -> Value {
    let container = json!({"name": "main", "image": "app:1", "command": ["sh", "-c", command]});
    json!({
        "metadata": {"labels": {"app": app}},
        "spec": {"restartPolicy": restart, "containers": [container]},
    })
}

fn deployment(replicas: u32) -> Value {
    json!({"spec": {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": "web"}},
        "template": template("web", "serve", "Always"),
    }})
}

fn cron_job(schedule: &str) -> Value {
    json!({"spec": {
        "schedule": schedule,
        "successfulJobsHistoryLimit": 100,
        "jobTemplate": {"spec": {"template": template("report", "sleep 5", "Never")}},
    }})
}

fn seconds(times: &str) -> Vec<i64> {
    let read = |text| time::parse(text).unwrap().as_second();
    times.split_whitespace().map(read).collect()
}

async fn now(kubectl: &Kubectl) -> i64 {
    let reading = kubectl.skiff("clock -o json").await.unwrap();
    let reading: Value = serde_json::from_str(&reading).unwrap();
    seconds(reading["now"].as_str().unwrap())[0]
}

#[tokio::test]
async fn a_day_runs_each_hour_of_a_cron_job_and_no_node_looks_late() {
    let up = Up::start(&["--enable-clock"]).await;
    up.apply("batch/v1 CronJob report", cron_job("0 * * * *"))
        .await;
    let created = seconds(
        &up.get("cronjob/report", "{.metadata.creationTimestamp}")
            .await,
    )[0];

    assert!(seconds(&up.clock("advance 24h").await)[0] >= created + 86_400);
    up.clock("advance 10s").await;

    // Each Job was made in the first seconds of its hour, and its pod slept.
    let made = seconds(
        &up.get("jobs", "{.items[*].metadata.creationTimestamp}")
            .await,
    );
    let done = seconds(&up.get("jobs", "{.items[*].status.completionTime}").await);
    for place in 0..24 {
        let hour = (created / 3600 + 1 + place as i64) * 3600;
        assert!((hour..hour + 5).contains(&made[place]), "{made:?}");
        assert!((5..15).contains(&(done[place] - made[place])), "{done:?}");
    }

    let ready = r#"{.items[*].status.conditions[?(@.type=="Ready")].lastTransitionTime}"#;
    let since = seconds(&up.get("nodes", ready).await);
    assert!(since.len() == 3 && since.iter().all(|&time| time <= created));

    let leases = "leases -n kube-node-lease";
    let renewed = seconds(&up.get(leases, "{.items[*].spec.renewTime}").await);
    assert!(renewed.iter().all(|&time| time > created + 86_400 - 40));
    assert_eq!(up.get(leases, "{..leaseDurationSeconds}").await, "40 40 40");

    // A pod that has ended is left alone.
    let metrics = up.kubectl.run("get --raw /metrics").await;
    let syncs = metrics
        .lines()
        .find_map(|line| line.strip_prefix(r#"workqueue_adds_total{name="pod_worker"} "#));
    assert!(syncs.unwrap().parse::<u32>().unwrap() < 1000, "{syncs:?}");

    // Events have expired on the way, and ages are by cluster time.
    let events = seconds(
        &up.get("events", "{.items[*].metadata.creationTimestamp}")
            .await,
    );
    assert!(events.iter().all(|&time| time > created + 22 * 3600));
    assert!(up.kubectl.run("get cronjob/report").await.ends_with(" 24h"));
}

#[tokio::test]
async fn a_lost_zone_is_noticed_and_emptied_at_kubernetes_times() {
    let up = Up::with_clock(ZONES).await;
    let ready = async || up.get("deployment/web", "{.status.readyReplicas}").await;

    up.apply("apps/v1 Deployment web", deployment(8)).await;
    up.clock("settle").await;
    assert_eq!(ready().await, "8");

    // The nodes have been through an advance, whose long Lease must not linger.
    up.clock("advance 2h").await;
    let zone = "nodes -l topology.kubernetes.io/zone=a";
    up.kubectl
        .run(&format!("annotate {zone} skiff/simulate=silent"))
        .await;
    let lost = now(&up.kubectl).await;

    up.clock("advance 2m").await;
    let condition = r#"{.items[*].status.conditions[?(@.type=="Ready")]"#;
    assert_eq!(
        up.get(zone, &format!("{condition}.status}}")).await,
        "Unknown Unknown"
    );
    for noticed in seconds(
        &up.get(zone, &format!("{condition}.lastTransitionTime}}"))
            .await,
    ) {
        assert!(
            (30..=60).contains(&(noticed - lost)),
            "after {} s",
            noticed - lost
        );
    }
    assert_eq!(ready().await, "4");

    up.clock("advance 6m").await;
    assert_eq!(ready().await, "8");
    let made = seconds(
        &up.get("pods", "{.items[*].metadata.creationTimestamp}")
            .await,
    );
    let waits: Vec<_> = made
        .iter()
        .map(|time| time - lost)
        .filter(|wait| *wait > 0)
        .collect();
    assert!(
        waits.len() == 4 && waits.iter().all(|wait| (330..=380).contains(wait)),
        "{waits:?}"
    );
}

#[tokio::test]
async fn deadlines_back_offs_ttls_and_grace_periods_pass_in_order() {
    let up = Up::start(&["--enable-clock", "--nodes=1"]).await;
    let slow = template("slow", "sleep 1000", "Never");
    let slow =
        json!({"activeDeadlineSeconds": 600, "ttlSecondsAfterFinished": 3600, "template": slow});
    up.apply("batch/v1 Job slow", json!({"spec": slow})).await;
    up.apply("v1 Pod crash", template("crash", "exit 1", "Always"))
        .await;
    up.kubectl.run("create namespace brief").await;
    up.kubectl.run("delete namespace brief --wait=false").await;

    up.clock("settle").await;
    assert!(up.kubectl.try_run("get namespace brief").await.is_err());

    let failure = r#"{.status.conditions[?(@.type=="Failed")].reason}"#;
    up.clock("advance 8m").await;
    assert_eq!(up.get("job/slow", failure).await, "");
    up.clock("advance 2m").await;
    assert_eq!(up.get("job/slow", failure).await, "DeadlineExceeded");
    // At once, and then after 10, 20, 40, 80 and 160 seconds; the next comes after 610.
    let restarts = up.get("pod/crash", "{..restartCount}").await;
    assert!(["6", "7"].contains(&&*restarts), "{restarts}");

    up.clock("advance 1h").await;
    assert_eq!(up.kubectl.run("get jobs -o name").await, "");
}

#[tokio::test]
async fn credentials_keep_real_time_and_only_an_administrator_may_advance() {
    let up = Up::start(&["--enable-clock", "--nodes=0"]).await;
    let token = up.kubectl.run("create token default --duration=10m").await;
    let mut config: Value =
        serde_json::from_str(&up.kubectl.run("config view --raw -o json").await).unwrap();
    config["users"][0]["user"] = json!({"token": token});
    let account = Kubectl(up.kubectl.0.with_file_name("account"));
    std::fs::write(&account.0, config.to_string()).unwrap();

    up.clock("advance 720h").await;
    assert!(
        account
            .run("auth whoami")
            .await
            .contains("system:serviceaccount:default:default")
    );

    up.kubectl
        .run("create clusterrole urls --verb=* --non-resource-url=*")
        .await;
    up.kubectl
        .run("create clusterrolebinding urls --clusterrole=urls --serviceaccount=default:default")
        .await;
    let refusal = account.skiff("clock advance 1h").await.unwrap_err();
    assert!(refusal.contains("cannot use the clock"), "{refusal}");

    for (span, says) in [("7d", "write a duration"), ("9000h", "at most a year")] {
        let refusal = up
            .kubectl
            .skiff(&format!("clock advance {span}"))
            .await
            .unwrap_err();
        assert!(refusal.contains(says), "{refusal}");
    }
}

#[tokio::test]
async fn time_never_runs_backwards_over_a_restore_a_crash_or_a_new_cluster() {
    let folder = TempDir::new().unwrap();
    let (mut process, kubeconfig) = up(folder.path(), &["--enable-clock"]).await;
    let kubectl = Kubectl(kubeconfig.into());
    let file = |name: &str| folder.path().join(name).display().to_string();

    kubectl
        .skiff(&format!("snapshot save {}", file("early")))
        .await
        .unwrap();
    kubectl.skiff("clock advance 48h").await.unwrap();
    kubectl
        .skiff(&format!("snapshot save {}", file("late")))
        .await
        .unwrap();
    let reached = now(&kubectl).await;

    kubectl
        .skiff(&format!("snapshot restore {}", file("early")))
        .await
        .unwrap();
    assert!(now(&kubectl).await >= reached);

    // Neither of the later clusters has the flag.
    process.kill().await.unwrap();
    let from_snapshot = ["--data-dir=other", "--snapshot=late"];
    for flags in [&[][..], &from_snapshot] {
        let (_process, kubeconfig) = up(folder.path(), flags).await;
        let kubectl = Kubectl(kubeconfig.into());
        let created = kubectl
            .run("create configmap new -o jsonpath={.metadata.creationTimestamp}")
            .await;
        assert!(
            (reached..reached + 600).contains(&seconds(&created)[0]),
            "{created}"
        );

        let refusal = kubectl.skiff("clock").await.unwrap_err();
        assert!(refusal.contains("--enable-clock"), "{refusal}");
    }
}

#[tokio::test]
async fn components_in_separate_processes_are_refused() {
    let up = Up::start(&["--enable-clock"]).await;
    let folder = TempDir::new().unwrap();
    let kubeconfig = format!("--kubeconfig={}", up.kubectl.0.display());

    for command in [
        ["apiserver", "--enable-clock"],
        ["controller", "--enable-clock=true"],
        ["scheduler", &kubeconfig],
        ["kubelet", &kubeconfig],
    ] {
        let output = skiff(folder.path(), &command).output().await.unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && said.contains("in one process"),
            "{command:?}: {said}"
        );
    }
}

#[tokio::test]
async fn a_variable_enables_it_under_envtest() {
    let launcher = Launcher::envtest().await;
    let _etcd = launcher.start("etcd", &[ENVTEST_ETCD], &[]);
    let variables = [
        ("SKIFF_COMPONENTS", "*,scheduler,nodes=1"),
        ("SKIFF_ENABLE_CLOCK", "true"),
    ];
    let _apiserver = launcher.start("kube-apiserver", &[ENVTEST_APISERVER], &variables);
    launcher.poll(HEALTHZ).await;
    let admin = launcher.kubectl("admin", "ca");

    admin
        .run("create cronjob report --image=a --schedule=@hourly")
        .await;
    admin.skiff("clock advance 5h").await.unwrap();
    assert_eq!(
        admin.run("get jobs -o jsonpath={..succeeded}").await,
        "1 1 1"
    );
    assert!(now(&admin).await >= (Timestamp::now() + Duration::from_hours(4)).as_second());
}

#[tokio::test]
async fn a_rollout_is_traced_on_a_cluster_whose_clock_is_ahead() {
    let up = Up::start(&["--enable-clock"]).await;
    up.clock("advance 48h").await;

    let mut manifest = deployment(1);
    manifest["apiVersion"] = "apps/v1".into();
    manifest["kind"] = "Deployment".into();
    manifest["metadata"] = json!({"name": "web"});
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("web.json");
    std::fs::write(&file, manifest.to_string()).unwrap();

    let trace = format!("trace -f {}", file.display());
    let timeline = up.kubectl.skiff(&trace).await.unwrap();
    assert!(timeline.contains("1 pod Ready after"), "{timeline}");
}

#[tokio::test]
async fn a_table_shows_the_present_age_each_time() {
    let up = Up::start(&["--enable-clock"]).await;
    up.kubectl.run("create configmap settings").await;

    for (span, age) in [("10h", " 10h"), ("20h", " 30h")] {
        up.clock(&format!("advance {span}")).await;
        let table = up.kubectl.run("get configmaps").await;
        assert!(table.ends_with(age), "{table}");
    }
}
