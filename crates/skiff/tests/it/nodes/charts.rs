//! Small charts of our own through the real helm, and the stand-ins that a profile gives them.

use serde_json::json;
use tokio::process::Command;

use super::{READY, container};
use crate::programs::eventually;
use crate::workloads::Up;

const INGRESS: &str = "create ingress web --rule=/=web:80";

impl Up {
    /// What helm or kubectl prints on both outputs, as an error if it fails.
    async fn client(&self, program: &str, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env("KUBECONFIG", &self.kubectl.0)
            .env("HOME", self.kubectl.0.parent().unwrap())
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/charts"))
            .kill_on_drop(true);
        let output = command
            .output()
            .await
            .expect("helm must be on PATH; `make test` sees to it");

        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() {
            Ok(text)
        } else {
            Err(text)
        }
    }

    async fn helm(&self, arguments: &str) -> String {
        let words: Vec<_> = arguments.split(' ').chain(["--timeout=90s"]).collect();
        self.client("helm", &words).await.unwrap()
    }

    async fn until_events(&self, namespace: &str, reasons: &[&str]) {
        eventually(async || {
            let seen = self
                .kubectl
                .run(&format!(
                    "get events -n {namespace} -o jsonpath={{..reason}}"
                ))
                .await;
            let has = |reason: &&str| seen.split(' ').any(|it| it == *reason);
            reasons.iter().all(has).then_some(()).ok_or(seen.clone())
        })
        .await;
    }
}

#[tokio::test]
async fn an_operators_chart_goes_through_its_life_and_leaves_the_cluster_usable() {
    let up = Up::start(&["--profile=charts"]).await;
    up.helm("install one ./operator -n system --create-namespace --wait")
        .await;

    let marked = r"{..labels.skiff/stand-in}/{.data.ca\.crt}/{.data.tls\.key}";
    up.until(
        "-n system secret/serving",
        marked,
        "placeholder/cGxhY2Vob2xkZXI=/cGxhY2Vob2xkZXI=",
    )
    .await;
    up.until(
        "-n system service/operator",
        "{..ingress[0].ip}",
        "198.18.0.1",
    )
    .await;
    up.until(
        "apiservice/v1beta1.external.metrics.k8s.io",
        "{..reason}",
        "StandIn",
    )
    .await;
    up.until("apiservice/v1beta1.metrics.k8s.io", "{..reason}", "StandIn")
        .await;

    let created = up
        .client("kubectl", &INGRESS.split(' ').collect::<Vec<_>>())
        .await
        .unwrap();
    assert!(
        created.contains(r#"Warning: skiff skipped the webhook "check.example.com""#),
        "{created}"
    );

    up.apply("example.com/v2 Widget first", json!({"size": 3}))
        .await;
    up.until(
        "widgets.v1.example.com/first",
        "{.apiVersion}/{.size}",
        "example.com/v1/3",
    )
    .await;

    for arguments in [
        &["api-resources"][..],
        &["top", "nodes"],
        &["create", "namespace", "brief"],
        &["delete", "namespace", "brief"],
    ] {
        let printed = up.client("kubectl", arguments).await.unwrap();
        assert!(
            !printed.contains("couldn't get"),
            "{arguments:?}: {printed}"
        );
    }
    let complaint = up
        .kubectl
        .try_run("get --raw /apis/external.metrics.k8s.io/v1beta1/namespaces/a/b")
        .await;
    assert!(complaint.unwrap_err().contains("only simulated pods serve"));

    let kinds = [
        "Placeholder",
        "LoadBalancer",
        "Storage",
        "Webhook",
        "Conversion",
        "APIService",
    ]
    .map(|it| format!("StandIn{it}"));
    up.until_events("system", &kinds.each_ref().map(String::as_str))
        .await;

    up.helm("upgrade one ./operator -n system --set=image=operator:2 --wait")
        .await;
    up.helm("rollback one -n system --wait").await;

    // A webhook whose server is down refuses, as in Kubernetes.
    up.kubectl
        .run("annotate pods -n system --all skiff/simulate=unready")
        .await;
    eventually(async || {
        match up
            .kubectl
            .try_run(&format!("{INGRESS} -n system --dry-run=server"))
            .await
        {
            Err(complaint) if complaint.contains("failed calling webhook") => Ok(()),
            other => Err(format!("{other:?}")),
        }
    })
    .await;

    up.kubectl
        .run("annotate pods -n system --all skiff/simulate-")
        .await;
    up.until(
        "-n system deployment/operator",
        "{.status.readyReplicas}",
        "1",
    )
    .await;
    up.kubectl.run("delete widgets --all").await;
    up.helm("uninstall one -n system --wait").await;
    up.kubectl.run("delete namespace system").await;
}

#[tokio::test]
async fn without_the_profile_nothing_is_stood_in_for_and_errors_name_it() {
    let up = Up::start(&[]).await;
    up.helm("install one ./operator").await;
    up.until("pvc/data", "{.status.phase}", "Pending").await;

    up.apply(
        "storage.k8s.io/v1 StorageClass gp3",
        json!({"provisioner": "simulated.skiff"}),
    )
    .await;
    up.until_events("default", &["FailedMount"]).await;
    up.kubectl
        .run("create secret generic serving --from-literal=ca.crt=a --from-literal=tls.key=b")
        .await;

    eventually(async || match up.kubectl.try_run(INGRESS).await {
        Err(complaint) if complaint.contains("--profile charts") => Ok(()),
        other => Err(format!("{other:?}")),
    })
    .await;
    up.until("service/operator", "{.status.loadBalancer}", "{}")
        .await;
}

#[tokio::test]
async fn a_secret_that_no_pod_may_create_stays_missing() {
    let up = Up::start(&["--profile=charts"]).await;
    up.helm("install reader ./operator -n reader --create-namespace --set=hookVerb=get")
        .await;
    up.until_events("reader", &["FailedMount"]).await;
    up.helm("uninstall reader -n reader --wait").await;

    // Its hook may create Secrets, but not in the namespace of the mistyped name.
    up.helm("install writer ./operator -n writer --create-namespace --wait")
        .await;
    up.helm("install app ./app --set=secret=setings").await;
    up.until(
        "pod/app",
        "{..waiting.reason}",
        "CreateContainerConfigError",
    )
    .await;
    up.until("secrets -A -l skiff/stand-in", "{..namespace}", "writer")
        .await;

    // An operator that runs later may well be its creator.
    up.kubectl.run("create serviceaccount operator").await;
    up.kubectl
        .run("create rolebinding operator --clusterrole=edit --serviceaccount=default:operator")
        .await;
    up.pod(
        "operator",
        None,
        json!({"containers": [{}], "serviceAccountName": "operator"}),
    )
    .await;
    up.until("pod/app", READY, "Running/True").await;
    up.until_event(
        "app",
        "StandInPlaceholder",
        "pod default/operator was allowed",
    )
    .await;
}

#[tokio::test]
async fn a_test_that_plainly_fails_fails_and_any_other_says_that_it_was_not_run() {
    let up = Up::start(&[]).await;
    up.helm("install app ./app --wait").await;
    let printed = up.helm("test app --logs").await;
    assert!(
        printed.contains("the command of the test check is not run"),
        "{printed}"
    );
    up.until_event("check", "CommandNotRun", "was not run")
        .await;

    up.helm("upgrade app ./app --set=test=false").await;
    let printed = up.client("helm", &["test", "app"]).await.unwrap_err();
    assert!(printed.contains("Failed"), "{printed}");
}

#[tokio::test]
async fn a_container_creates_what_its_rule_says_if_its_account_may() {
    let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: result}, data: {a: b}}";
    let up = Up::with_profile(&format!(
        "pods: [{{match: {{image: app}}, creates: [{object}]}}]"
    ))
    .await;

    up.pod("early", None, container(json!({}))).await;
    up.until_event(
        "early",
        "StandInFailed",
        "default/default may not create configmaps",
    )
    .await;

    up.kubectl
        .run("create rolebinding edit --clusterrole=edit --serviceaccount=default:default")
        .await;
    up.kubectl.run("create job make --image=app:1").await;
    up.until("job/make", "{.status.succeeded}", "1").await;
    assert_eq!(
        up.kubectl
            .run("get configmap result -o jsonpath={.data.a}/{..labels.skiff/stand-in}")
            .await,
        "b/created"
    );
    up.until_events("default", &["StandInCreated"]).await;
}

#[tokio::test]
async fn the_class_of_another_provisioner_provisions() {
    let up = Up::with_profile("standIns: {provisioners: true}").await;
    up.apply(
        "storage.k8s.io/v1 StorageClass cloud",
        json!({"provisioner": "disk.example.com"}),
    )
    .await;
    let spec = json!({"storageClassName": "cloud", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    up.apply("v1 PersistentVolumeClaim data", json!({"spec": spec}))
        .await;

    up.until("pvc/data", "{.status.phase}", "Bound").await;
    up.until_event("data", "StandInStorage", "disk.example.com")
        .await;
}

#[tokio::test]
async fn a_sub_path_that_a_kubelet_refuses_is_refused() {
    let up = Up::start(&["--nodes=1"]).await;
    for (name, value, expected) in [
        ("fine", "a/b", ""),
        ("absolute", "/a", "CreateContainerConfigError"),
        ("empty", "", "CreateContainerConfigError"),
    ] {
        let mount = json!({"name": "data", "mountPath": "/data", "subPathExpr": "$(PART)"});
        let mut spec =
            container(json!({"env": [{"name": "PART", "value": value}], "volumeMounts": [mount]}));
        spec["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
        up.pod(name, None, spec).await;

        let phase = if expected.is_empty() {
            "Running"
        } else {
            "Pending"
        };
        up.until(
            &format!("pod/{name}"),
            "{.status.phase}{..waiting.reason}",
            &format!("{phase}{expected}"),
        )
        .await;
    }
}
