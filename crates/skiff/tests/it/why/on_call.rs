//! Troubles that reach beyond one workload: a held drain, a lost zone, a server that is not there.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::fixes::{apply, until_cause};
use super::{administrator, check, diagnose, run};
use crate::faults::{define_kinds, step};
use crate::programs::{Kubectl, eventually, up};

fn roots(answer: &Value) -> Vec<&Value> {
    let causes = answer["causes"].as_array().unwrap().iter();
    causes.filter(|cause| cause["symptom"] == false).collect()
}

#[tokio::test]
async fn a_held_drain_shows_from_every_side_and_its_fix_lets_it_end() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let kubectl = Kubectl(kubeconfig.into());
    let kubeconfig = &kubectl.0;
    check(kubeconfig, "why -A --wait", 0, &["cluster is healthy"]).await;

    kubectl.run("create deployment web --image=app").await;
    kubectl
        .run("create pdb web --selector=app=web --min-available=1")
        .await;
    check(kubeconfig, "why --wait", 0, &["never allows an eviction"]).await;
    let node = kubectl.run("get pods -o jsonpath={..nodeName}").await;
    let drain = format!("drain {node} --timeout=1s");
    assert!(kubectl.try_run(&drain).await.is_err());

    let mut cause = Value::Null;
    for side in [&format!("node/{node}"), "pdb/web", "-n default", "-A"] {
        let answer = until_cause(kubeconfig, side, "DrainBlocked").await;
        assert_eq!(answer["causes"].as_array().unwrap().len(), 1, "{answer:#}");
        cause = answer["causes"][0].clone();
    }

    let pod = kubectl.run("get pods -o name").await;
    check(
        kubeconfig,
        &format!("trace {pod}"),
        0,
        &["refused at disruption budget"],
    )
    .await;

    apply(kubeconfig, &cause).await;
    kubectl
        .until("get pdb web -o jsonpath={.status.disruptionsAllowed}", "1")
        .await;
    kubectl.run(&format!("drain {node}")).await;
    check(kubeconfig, "why -A --wait", 0, &["is cordoned"]).await;
}

#[tokio::test]
async fn a_lost_zone_is_one_finding_and_no_reason_to_open_the_gpu_nodes() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(
        folder.path(),
        &["--nodes=1", "--controllers=*,-nodelifecycle"],
    )
    .await;
    let kubectl = Kubectl(kubeconfig.into());
    let kubeconfig = &kubectl.0;
    let admin = &administrator(kubeconfig).await;

    kubectl.run("taint node node-1 gpu=true:NoSchedule").await;
    for name in ["lost-1", "lost-2", "lost-3"] {
        let node = json!({
            "metadata": {"labels": {"topology.kubernetes.io/zone": "b"}},
            "spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]},
            "status": {"capacity": {"pods": "9"}, "conditions": [{"type": "Ready", "status": "Unknown"}]},
        });
        step(admin, "", &format!("create node/{name}"), node).await;
        let on_it = json!({"pod": {"nodeName": name}});
        step(
            admin,
            "default",
            &format!("create deployment/{name}"),
            on_it,
        )
        .await;
    }
    step(admin, "default", "create deployment/web", json!({})).await;
    let service = json!({"spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}});
    step(admin, "default", "create service/web", service).await;

    for side in ["deploy/web", "-n default", "-A"] {
        let answer = eventually(async || {
            let answer = until_cause(kubeconfig, side, "NodeNotReady").await;
            (roots(&answer).len() == 1)
                .then_some(answer.clone())
                .ok_or(format!("{answer:#}"))
        })
        .await;
        let said = answer["causes"][0].to_string();
        assert!(
            said.contains("zone b is down: none of its 3 nodes") && !said.contains("gpu"),
            "{said}"
        );
    }
}

#[tokio::test]
async fn what_only_simulated_pods_serve_is_one_finding_that_names_the_profile() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let kubeconfig = kubeconfig.as_ref();
    let admin = &administrator(kubeconfig).await;
    let service = json!({"namespace": "default", "name": "hooks"});

    let webhook = json!({
        "name": "hats.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": service},
        "rules": [{"apiGroups": ["example.com"], "apiVersions": ["*"], "operations": ["*"], "resources": ["hats"]}],
    });
    let configuration = json!({"webhooks": [webhook]});
    step(
        admin,
        "",
        "create validatingwebhookconfiguration/hats",
        configuration,
    )
    .await;
    let spec = json!({
        "group": "caps.example.com", "version": "v1", "service": service,
        "groupPriorityMinimum": 1, "versionPriority": 1, "insecureSkipTLSVerify": true,
    });
    step(
        admin,
        "",
        "create apiservice/v1.caps.example.com",
        json!({"spec": spec}),
    )
    .await;
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let versions = ["v1", "v2"].map(
        |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema}),
    );
    let conversion =
        json!({"clientConfig": {"service": service}, "conversionReviewVersions": ["v1"]});
    admin
        .define(json!({
            "group": "example.com", "scope": "Cluster", "names": {"kind": "Hat", "plural": "hats"},
            "versions": versions, "conversion": {"strategy": "Webhook", "webhook": conversion},
        }))
        .await;

    let objects = [
        "validatingwebhookconfiguration/hats",
        "apiservice/v1.caps.example.com",
        "crd/hats.example.com",
    ];
    for object in objects {
        check(
            kubeconfig,
            &format!("why {object}"),
            1,
            &["Service default/hooks does not exist"],
        )
        .await;
    }

    step(admin, "default", "create deployment/hooks", json!({})).await;
    let spec = json!({"selector": {"app": "hooks"}, "ports": [{"port": 443}]});
    step(
        admin,
        "default",
        "create service/hooks",
        json!({"spec": spec}),
    )
    .await;
    check(kubeconfig, "why svc/hooks --wait", 0, &[]).await;
    for object in objects {
        check(
            kubeconfig,
            &format!("why {object}"),
            1,
            &["only simulated pods", "--profile charts"],
        )
        .await;
    }
    for side in ["-n default", "-A"] {
        let (_, answer) = diagnose(kubeconfig, side).await;
        let counts: Vec<_> = roots(&answer).iter().map(|it| &it["count"]).collect();
        assert_eq!(counts, [3], "{answer:#}");
    }
    let elsewhere = ["requests for hats are refused", "see skiff why validating"];
    check(kubeconfig, "why -n kube-public", 0, &elsewhere).await;
}

#[tokio::test]
async fn what_no_rule_can_judge_is_not_called_healthy() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let kubeconfig = kubeconfig.as_ref();
    let admin = &administrator(kubeconfig).await;
    define_kinds(admin).await;

    let external = json!({"spec": {"type": "ExternalName", "externalName": "db.example.com"}});
    step(admin, "default", "create service/db", external).await;
    step(admin, "default", "create configmap/settings", json!({})).await;
    step(admin, "default", "create widget/odd", json!({})).await;
    step(
        admin,
        "default",
        "status widget/odd",
        json!({"status": {"mood": "fine"}}),
    )
    .await;

    for object in ["service/db", "configmap/settings", "widget/odd"] {
        check(
            kubeconfig,
            &format!("why {object}"),
            2,
            &["cannot tell", "cannot judge"],
        )
        .await;
        let (_, answer) = diagnose(kubeconfig, object).await;
        assert!(
            answer["healthy"].is_null() && answer["unjudged"][0]["object"] == object,
            "{answer}"
        );
    }

    let phrases = [
        "no fault found",
        "cannot judge service/db",
        "cannot judge widget/odd",
    ];
    let printed = check(kubeconfig, "why", 0, &phrases).await;
    assert!(!printed.contains("is healthy"), "{printed}");
}

#[tokio::test]
async fn a_trace_ends_with_its_change_and_tells_a_refusal_once() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let kubectl = Kubectl(kubeconfig.into());
    let kubeconfig = &kubectl.0;
    let summary = async || {
        let traced = run(kubeconfig, "trace deploy/web -o json").await.1;
        serde_json::from_str::<Value>(&traced).unwrap()["summary"].to_string()
    };

    kubectl
        .run("create deployment web --image=app --replicas=3")
        .await;
    kubectl.run("rollout status deploy/web").await;
    kubectl.run("set image deploy/web app=app:2").await;
    kubectl.run("rollout status deploy/web").await;
    kubectl
        .until("get pods -o jsonpath={..spec..image}", "app:2 app:2 app:2")
        .await;
    let rolled_out = summary().await;
    assert!(
        rolled_out.contains("3 pods Ready") && !rolled_out.contains("not Ready"),
        "{rolled_out}"
    );

    let node = kubectl
        .run("get pods -o jsonpath={.items[0].spec.nodeName}")
        .await;
    kubectl.run(&format!("drain {node}")).await;
    kubectl.run("rollout status deploy/web").await;
    assert_eq!(summary().await, rolled_out);
    check(
        kubeconfig,
        "trace deploy/web",
        0,
        &["the change was over", "kubectl disturbed pod/"],
    )
    .await;

    kubectl.run("create quota small --hard=pods=3").await;
    kubectl
        .until("get quota small -o jsonpath={.status.used.pods}", "3")
        .await;
    kubectl.run("scale deploy/web --replicas=4").await;
    eventually(async || {
        let summary = summary().await;
        summary.contains("attempts").then_some(()).ok_or(summary)
    })
    .await;
    let traced = run(kubeconfig, "trace deploy/web").await.1;
    let refusals = traced
        .lines()
        .filter(|it| it.contains("create") && it.contains("refused with"));
    assert_eq!(refusals.count(), 1, "{traced}");
}
