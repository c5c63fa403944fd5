//! `skiff why` as a command: its forms and statuses, waiting, and readers and components that lack something.

mod fixes;
mod on_call;
mod stand_ins;

use std::path::{Path, PathBuf};

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::client::Client;
use crate::failover::{cluster, start};
use crate::faults::step;
use crate::programs::{Kubectl, PATIENCE, eventually, skiff, up};

pub(crate) async fn administrator(kubeconfig: &Path) -> Client {
    let config = kube::Config::from_custom_kubeconfig(
        Kubeconfig::read_from(kubeconfig).unwrap(),
        &KubeConfigOptions::default(),
    )
    .await;
    Client(config.unwrap().try_into().unwrap())
}

/// The exit status, and what it printed: standard output, or its complaint if there is none.
pub(crate) async fn run(kubeconfig: &Path, arguments: &str) -> (i32, String) {
    let mut command = skiff(
        kubeconfig.parent().unwrap(),
        &arguments.split(' ').collect::<Vec<_>>(),
    );
    let output = tokio::time::timeout(PATIENCE, command.env("KUBECONFIG", kubeconfig).output())
        .await
        .unwrap()
        .unwrap();
    let printed = if output.stdout.is_empty() {
        output.stderr
    } else {
        output.stdout
    };
    (
        output.status.code().unwrap(),
        String::from_utf8(printed).unwrap(),
    )
}

pub(crate) async fn diagnose(kubeconfig: &Path, arguments: &str) -> (i32, Value) {
    let (status, printed) = run(kubeconfig, &format!("why {arguments} -o json")).await;
    (
        status,
        serde_json::from_str(&printed)
            .unwrap_or_else(|_| json!({"causes": [], "printed": printed})),
    )
}

/// Checks the status, and that each of `phrases` is printed.
pub(crate) async fn check(
    kubeconfig: &Path,
    arguments: &str,
    status: i32,
    phrases: &[&str],
) -> String {
    let (got, printed) = run(kubeconfig, arguments).await;
    assert!(
        got == status && phrases.iter().all(|phrase| printed.contains(phrase)),
        "{arguments} ended with {got}:\n{printed}"
    );
    printed
}

/// A kubeconfig for a new ServiceAccount in `default` that may do what `rules` say there.
pub(crate) async fn limited(kubeconfig: &Path, name: &str, rules: Value) -> PathBuf {
    let admin = administrator(kubeconfig).await;
    let rbac = "POST /apis/rbac.authorization.k8s.io/v1/namespaces/default";
    step(
        &admin,
        "default",
        &format!("create serviceaccount/{name}"),
        json!({}),
    )
    .await;
    admin
        .ok(
            &format!("{rbac}/roles"),
            json!({"metadata": {"name": name}, "rules": rules}),
        )
        .await;
    let binding = json!({"metadata": {"name": name}, "roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "ServiceAccount", "name": name}]});
    admin.ok(&format!("{rbac}/rolebindings"), binding).await;
    let token = admin
        .ok(
            &format!("POST /api/v1/namespaces/default/serviceaccounts/{name}/token"),
            json!({"spec": {}}),
        )
        .await;
    let mut config = serde_json::to_value(Kubeconfig::read_from(kubeconfig).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"token": token["status"]["token"]});
    let path = kubeconfig.with_file_name(name);
    std::fs::write(&path, config.to_string()).unwrap();
    path
}

#[tokio::test]
async fn healthy_and_mended_workloads_report_nothing_and_waiting_ends_when_it_should() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let (kubeconfig, admin) = (
        Path::new(&kubeconfig),
        &administrator(kubeconfig.as_ref()).await,
    );
    Kubectl(kubeconfig.into())
        .run("apply -f examples/web.yaml")
        .await;
    for object in [
        "statefulset/db",
        "daemonset/agent",
        "job/once",
        "cronjob/yearly",
        "pod/bare",
    ] {
        step(admin, "default", &format!("create {object}"), json!({})).await;
    }
    check(
        kubeconfig,
        "why --wait",
        0,
        &["namespace/default is healthy"],
    )
    .await;
    for object in [
        "deploy/web",
        "Deployment web",
        "deployments.v1.apps/web",
        "svc/web",
        "sts/db",
        "ds/agent",
        "job/once",
        "cj/yearly",
        "po/bare",
        "no/node-1",
    ] {
        let (status, answer) = diagnose(kubeconfig, object).await;
        assert_eq!(
            (status, &answer["healthy"], &answer["causes"]),
            (0, &json!(true), &json!([])),
            "{object}"
        );
    }

    let plugins = TempDir::new().unwrap();
    std::os::unix::fs::symlink(
        env!("CARGO_BIN_EXE_skiff"),
        plugins.path().join("kubectl-why"),
    )
    .unwrap();
    let path = format!(
        "{}:{}",
        plugins.path().display(),
        std::env::var("PATH").unwrap()
    );
    let plugin = tokio::process::Command::new("kubectl")
        .args(["why", "deploy/web", "--kubeconfig"])
        .arg(kubeconfig)
        .env("PATH", path)
        .output()
        .await;
    assert_eq!(
        String::from_utf8(plugin.unwrap().stdout).unwrap(),
        "deployment/web is healthy\n"
    );

    for (arguments, says) in [
        ("why deploy/absent", "deployment/absent does not exist"),
        ("why -n absent", "namespace/absent does not exist"),
        ("why gizmo/web", "no kind \"gizmo\""),
        ("why deploy", "write it like deployment/web"),
        ("why --context absent", "cannot use the kubeconfig"),
    ] {
        check(kubeconfig, arguments, 2, &[says]).await;
    }

    step(
        admin,
        "default",
        "create deployment/slow",
        json!({"spec": {"minReadySeconds": 500}}),
    )
    .await;
    step(
        admin,
        "default",
        "create deployment/app",
        json!({"pod": {"serviceAccountName": "x"}}),
    )
    .await;
    tokio::join!(
        check(
            kubeconfig,
            "why deploy/slow --wait --timeout 4s",
            1,
            &["is not healthy yet", "gave up waiting after 4s"]
        ),
        check(
            kubeconfig,
            "why deploy/app --wait",
            1,
            &[
                "fix: kubectl create serviceaccount x -n default",
                "will not mend by itself"
            ]
        ),
    );
    let whole = diagnose(kubeconfig, "-n default").await.1;
    assert_eq!(
        [&whole["causes"][0]["reason"], &whole["causes"][1]["reason"]],
        ["ServiceAccountMissing", "RollingOut"]
    );

    let owners = limited(
        kubeconfig,
        "owners",
        json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]}]),
    )
    .await;
    check(
        &owners,
        "why deploy/app",
        1,
        &[
            "ServiceAccountMissing",
            "note: cannot read replicasets, serviceaccounts: forbidden",
        ],
    )
    .await;
    check(
        &owners,
        "why deploy/web",
        0,
        &["is healthy", "cannot read replicasets"],
    )
    .await;
    check(
        &owners,
        "why deploy/slow",
        1,
        &["PodsUnavailable", "cannot read pods, replicasets"],
    )
    .await;
    check(
        &owners,
        "why sts/db",
        2,
        &["cannot tell", "authorization: Forbidden"],
    )
    .await;
    assert_eq!(
        diagnose(&owners, "-n default").await.1["healthy"],
        Value::Null
    );

    // The old ReplicaSet keeps its condition, and its Events stay.
    step(
        admin,
        "default",
        "patch deployment/app",
        json!({"spec": {"template": {"spec": {"serviceAccountName": "default"}}}}),
    )
    .await;
    assert_eq!(
        check(kubeconfig, "why deploy/app --wait", 0, &[]).await,
        "deployment/app is healthy\n"
    );
}

#[tokio::test]
async fn a_component_that_is_absent_or_forbidden_is_named() {
    let (site, apiserver) = cluster(&[
        "--authorization-mode=RBAC",
        "--disable-admission-plugins=ServiceAccount",
    ])
    .await;
    let admin = &apiserver.admin;
    let kubeconfig = &site.kubeconfig(&apiserver);
    let until = async |object: &str, phrase: &str| {
        eventually(async || {
            Some(run(kubeconfig, &format!("why {object}")).await.1)
                .filter(|it| it.contains(phrase))
                .ok_or(format!("{object}: {phrase}"))
        })
        .await
    };
    step(admin, "default", "create deployment/web", json!({})).await;
    step(admin, "default", "create pod/bare", json!({})).await;
    check(
        kubeconfig,
        "why deploy/web --wait --timeout 7s",
        1,
        &["controller: NoController", "start kube-controller-manager"],
    )
    .await;
    until("pod/bare", "scheduling: NoScheduler").await;

    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch", "patch", "update"]},
        {"apiGroups": ["apps"], "resources": ["*"], "verbs": ["create"]}]);
    let binding = json!({"metadata": {"name": "few"}, "roleRef": {"kind": "ClusterRole", "name": "few"}, "subjects": [{"kind": "User", "name": "nobody"}]});
    admin
        .ok(
            "POST /apis/rbac.authorization.k8s.io/v1/clusterroles",
            json!({"metadata": {"name": "few"}, "rules": rules}),
        )
        .await;
    admin
        .ok(
            "POST /apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
            binding,
        )
        .await;
    let text = std::fs::read_to_string(kubeconfig)
        .unwrap()
        .replace(r#""token":"admin""#, r#""token":"nobody""#);
    std::fs::write(kubeconfig.with_file_name("nobody"), text).unwrap();
    let _controller = start(
        &site,
        "controller",
        "--leader-elect=false --kubeconfig=nobody --controllers=deployment,replicaset",
    );
    assert!(
        until("deploy/web", "authorization: Forbidden")
            .await
            .contains("nobody may not create pods in namespace default")
    );
}
