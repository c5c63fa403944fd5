//! Runs the fixes that `why` prints, with the real kubectl.

use std::path::Path;

use futures::StreamExt;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{administrator, check, diagnose};
use crate::faults::{define_kinds, plant, table};
use crate::programs::{Kubectl, eventually, up};

/// The answer, once its first cause has this reason.
pub(super) async fn until_cause(kubeconfig: &Path, arguments: &str, reason: &str) -> Value {
    eventually(async || {
        let (status, answer) = diagnose(kubeconfig, arguments).await;
        let first = &answer["causes"][0];
        if status == 1 && first["reason"] == reason && first["mends"] != "underway" {
            return Ok(answer);
        }
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        Err(format!("{arguments}: no {reason} in {answer:#}"))
    })
    .await
}

/// A fix ends with its command.
pub(super) async fn apply(kubeconfig: &Path, cause: &Value) {
    let fix = cause["fix"].as_str().unwrap();
    let start = fix.find("echo '").or(fix.find("kubectl ")).expect(fix);

    let mut shell = tokio::process::Command::new("sh");
    shell
        .args(["-c", &fix[start..]])
        .env("KUBECONFIG", kubeconfig);
    let output = shell
        .env("HOME", kubeconfig.parent().unwrap())
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{fix}: {output:?}");
}

#[tokio::test]
async fn each_fix_changes_only_the_users_own_objects_and_works() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let kubectl = Kubectl(kubeconfig.into());
    let kubeconfig = &kubectl.0;
    let admin = &administrator(kubeconfig).await;

    define_kinds(admin).await;
    kubectl
        .run("label node node-1 node-2 pool=general zone=a")
        .await;
    kubectl.run("label node node-3 pool=gpu").await;
    kubectl
        .run("taint node node-3 dedicated=gpu:NoSchedule")
        .await;
    let describe_nodes = "get nodes -o jsonpath={..labels}{..taints}";
    let nodes = kubectl.run(describe_nodes).await;

    let mend = async |fault: &Value| {
        let text = |key: &str, default| fault[key].as_str().unwrap_or(default);
        let arguments = format!("{} -n {}", text("ask", "deploy/web"), text("name", ""));
        plant(admin, fault).await;

        let answer = until_cause(kubeconfig, &arguments, text("want", "Unschedulable")).await;
        let cause = &answer["causes"][0];
        assert!(
            cause["fix"].as_str().unwrap().contains(text("says", "")),
            "{cause:#}"
        );

        apply(kubeconfig, cause).await;
        check(
            kubeconfig,
            &format!("why {arguments} --wait --timeout 60s"),
            0,
            &[],
        )
        .await;
    };
    let faults = table(include_str!("../../data/fixes.yaml"));
    futures::stream::iter(&faults)
        .for_each_concurrent(4, mend)
        .await;

    assert_eq!(kubectl.run(describe_nodes).await, nodes);
    let pods = admin
        .get("/api/v1/pods?fieldSelector=status.phase=Pending")
        .await;
    let is_leaving = |pod: &Value| pod["metadata"]["deletionTimestamp"] != json!(null);
    assert!(
        pods["items"].as_array().unwrap().iter().all(is_leaving),
        "{pods}"
    );
}
