//! What the controllers do differently in each release, and without some of their APIs.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{add_pod, until};
use crate::client::{Client, names};
use crate::failover::{PODS, cluster, start};
use crate::programs::skiff;

const NO_ACCOUNTS: &str = "--disable-admission-plugins=ServiceAccount";
const APPS: &str = "/apis/apps/v1/namespaces/default";

async fn create(admin: &Client, url: &str, name: &str, spec: Value) -> Value {
    let object = json!({"metadata": {"name": name}, "spec": spec});
    admin.ok(&format!("POST {url}"), object).await
}

async fn end_pod(admin: &Client, name: &str) {
    let ended = json!({"status": {"phase": "Succeeded"}});
    admin
        .ok(&format!("PATCH {PODS}/{name}/status"), ended)
        .await;
}

/// No kubelet runs, so a deleted pod stays terminating.
fn workload(app: &str) -> Value {
    let spec = json!({"nodeName": "n", "containers": [{"name": "main", "image": "app"}]});
    let template = json!({"metadata": {"labels": {"app": app}}, "spec": spec});
    json!({"selector": {"matchLabels": {"app": app}}, "template": template})
}

#[tokio::test]
async fn terminating_replicas_are_counted_where_the_release_has_them() {
    for (version, expected) in [("1.34", Value::Null), ("1.37", json!(1))] {
        let release = format!("--kubernetes-version={version}");
        let (site, apiserver) = cluster(&[NO_ACCOUNTS, &release]).await;
        let admin = &apiserver.admin;
        let _controller = start(&site, "controller", "--controllers=deployment,replicaset");
        let deployment = format!("{APPS}/deployments/web");

        create(
            admin,
            &format!("{APPS}/deployments"),
            "web",
            workload("web"),
        )
        .await;
        until(admin, &deployment, "/status/replicas", json!(1)).await;

        admin
            .ok(
                &format!("PATCH {deployment}"),
                json!({"spec": {"replicas": 0}}),
            )
            .await;
        until(admin, &deployment, "/status/replicas", Value::Null).await;
        until(admin, &deployment, "/status/terminatingReplicas", expected).await;
    }
}

#[tokio::test]
async fn an_upgrade_makes_no_new_revision() {
    let (site, mut apiserver) = cluster(&[NO_ACCOUNTS, "--kubernetes-version=1.34"]).await;
    let flags = "--controllers=deployment,replicaset,statefulset,daemonset --leader-elect=false";
    let mut controller = start(&site, "controller", flags);
    let kinds = ["deployments", "statefulsets", "daemonsets"];

    // A change outside the template shows when each controller has looked.
    let revisions_at = async |admin: &Client, generation: i64| {
        for kind in kinds {
            let url = format!("{APPS}/{kind}/{kind}");
            admin
                .ok(
                    &format!("PATCH {url}"),
                    json!({"spec": {"minReadySeconds": generation}}),
                )
                .await;
            until(admin, &url, "/status/observedGeneration", json!(generation)).await;
        }

        let sets = admin.get(&format!("{APPS}/replicasets")).await;
        let revisions = admin.get(&format!("{APPS}/controllerrevisions")).await;
        json!([names(&sets), names(&revisions)])
    };

    for kind in kinds {
        create(
            &apiserver.admin,
            &format!("{APPS}/{kind}"),
            kind,
            workload(kind),
        )
        .await;
    }
    let before = revisions_at(&apiserver.admin, 2).await;
    controller.kill().await.unwrap();
    apiserver.process.kill().await.unwrap();

    let apiserver = site
        .apiserver(&[NO_ACCOUNTS, "--kubernetes-version=1.37"])
        .await;
    site.kubeconfig(&apiserver);
    let _controller = start(&site, "controller", flags);
    assert_eq!(revisions_at(&apiserver.admin, 3).await, before);
}

#[tokio::test]
async fn a_claim_is_unused_while_no_pod_needs_it() {
    let (site, apiserver) = cluster(&[NO_ACCOUNTS]).await;
    let admin = &apiserver.admin;
    let _controller = start(&site, "controller", "--controllers=pvc-protection");
    let claims = "/api/v1/namespaces/default/persistentvolumeclaims";
    let claim = format!("{claims}/data");
    let reason = "/status/conditions/0/reason";

    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    create(admin, claims, "data", spec).await;
    admin
        .ok(
            &format!("PATCH {claim}/status"),
            json!({"status": {"phase": "Bound"}}),
        )
        .await;
    until(admin, &claim, reason, json!("NoPodsUsingPVC")).await;

    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    add_pod(admin, "a", json!({"volumes": [volume]}), "Pending").await;
    until(admin, &claim, reason, json!("PodUsingPVC")).await;

    end_pod(admin, "a").await;
    until(admin, &claim, reason, json!("NoPodsUsingPVC")).await;
}

#[tokio::test]
async fn an_autoscaler_tells_its_generation_and_that_it_did_not_scale_to_zero() {
    let (site, apiserver) = cluster(&[]).await;
    let admin = &apiserver.admin;
    let _controller = start(
        &site,
        "controller",
        "--controllers=horizontalpodautoscaling",
    );
    let autoscalers = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers";
    let autoscaler = format!("{autoscalers}/web");

    create(
        admin,
        &format!("{APPS}/deployments"),
        "web",
        workload("web"),
    )
    .await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    create(
        admin,
        autoscalers,
        "web",
        json!({"minReplicas": 2, "maxReplicas": 3, "scaleTargetRef": target}),
    )
    .await;

    until(admin, &autoscaler, "/status/observedGeneration", json!(1)).await;
    until(
        admin,
        &autoscaler,
        "/status/conditions/1/reason",
        json!("NotScaledToZero"),
    )
    .await;
}

#[tokio::test]
async fn a_migration_rewrites_custom_resources_and_trims_their_stored_versions() {
    let (site, apiserver) = cluster(&[]).await;
    let admin = &apiserver.admin;
    let _controller = start(
        &site,
        "controller",
        "--controllers=storage-version-migrator-controller",
    );
    let definition = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com";
    let migrations = "/apis/storagemigration.k8s.io/v1/storageversionmigrations";
    let widgets = "/apis/example.com/v1/widgets";

    let version = |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"plural": "widgets", "kind": "Widget"});
    admin.define(json!({"group": "example.com", "scope": "Cluster", "names": names, "versions": [version("v1", true)]})).await;
    let widget =
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}});
    let before = admin.ok(&format!("POST {widgets}"), widget).await;

    let versions = [version("v1", false), version("v2", true)];
    admin
        .ok(
            &format!("PATCH {definition}"),
            json!({"spec": {"versions": versions}}),
        )
        .await;
    until(
        admin,
        "/apis/example.com/v2/widgets/a",
        "/kind",
        json!("Widget"),
    )
    .await;

    create(
        admin,
        migrations,
        "a",
        json!({"resource": {"group": "example.com", "resource": "widgets"}}),
    )
    .await;
    until(
        admin,
        &format!("{migrations}/a"),
        "/status/conditions/1/type",
        json!("Succeeded"),
    )
    .await;

    let after = admin.get(&format!("{widgets}/a")).await;
    assert_ne!(
        crate::client::version(&after),
        crate::client::version(&before)
    );
    assert_eq!(
        admin.get(definition).await["status"]["storedVersions"],
        json!(["v2"])
    );
}

#[tokio::test]
async fn a_pod_group_stays_until_its_pods_have_ended() {
    let gate = "--feature-gates=GenericWorkload=true";
    let api = "--runtime-config=scheduling.k8s.io/v1beta1=true";
    let (site, apiserver) = cluster(&[NO_ACCOUNTS, gate, api]).await;
    let admin = &apiserver.admin;
    let groups = "/apis/scheduling.k8s.io/v1beta1/namespaces/default/podgroups";

    for name in ["busy", "idle"] {
        create(
            admin,
            groups,
            name,
            json!({"schedulingPolicy": {"gang": {"minCount": 1}}}),
        )
        .await;
    }
    add_pod(
        admin,
        "a",
        json!({"schedulingGroup": {"podGroupName": "busy"}}),
        "Pending",
    )
    .await;
    admin.ok(&format!("DELETE {groups}"), Value::Null).await;

    let _controller = start(
        &site,
        "controller",
        &format!("--controllers=podgroup-protection-controller {gate}"),
    );
    until(admin, groups, "/items/1", Value::Null).await;
    assert_eq!(names(&admin.get(groups).await), ["busy"]);

    end_pod(admin, "a").await;
    until(admin, groups, "/items", json!([])).await;
}

/// The output and the log of a cluster in which kubectl runs once.
async fn run(flags: &[&str], kubectl: &str) -> (String, String) {
    let folder = TempDir::new().unwrap();
    let mut command = skiff(folder.path(), &["run"]);
    let output = command
        .args(flags)
        .args(["--", "sh", "-c", kubectl])
        .output()
        .await
        .unwrap();

    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{log}");
    (String::from_utf8(output.stdout).unwrap(), log)
}

#[tokio::test]
async fn the_serving_authority_is_published_as_a_trust_bundle() {
    let wait = "for _ in $(seq 200); do kubectl get clustertrustbundles -o name | grep . && break; sleep 0.1; done";
    let (names, _) = run(&[], wait).await;
    assert!(
        names.contains("/kubernetes.io:kube-apiserver-serving:"),
        "{names}"
    );
}

#[tokio::test]
async fn a_controller_without_its_api_is_left_out() {
    let off = "--runtime-config=autoscaling/v2=false,batch/v1=false";
    let script = "kubectl create deployment web --image=app && kubectl rollout status deployment/web --timeout=60s";
    let (_, log) = run(&[off], script).await;

    for name in ["horizontal-pod-autoscaler", "job", "cronjob"] {
        assert!(
            log.contains(&format!(" {name}-controller is left out")),
            "{log}"
        );
    }
    assert!(!log.contains("deployment-controller is left out"), "{log}");
}
