//! Every client honours `Retry-After`.

use super::*;

#[tokio::test]
async fn commands_wait_as_long_as_the_server_asks_and_bench_counts_each_refusal() {
    let target = Target::start().await;
    target.use_way(&target.direct(), &json!({"token": "admin"}));

    for (command, rule) in [
        (WHY, "--verb=get --resource=namespaces"),
        ("trace -f map.yaml", "--verb=patch --resource=configmaps"),
        (BENCH, "--verb=create --resource=namespaces"),
    ] {
        target
            .skiff(&format!("fault add --fail=429 --times=2 {rule}"), &[])
            .await
            .unwrap();
        let start = Instant::now();
        target
            .skiff(command, &[])
            .await
            .unwrap_or_else(|complaint| panic!("{command}: {complaint}"));
        assert!(start.elapsed() >= Duration::from_secs(2), "{command}");
    }

    // A lane that did not pause would use up all the refusals, and then succeed.
    target.skiff("fault clear", &[]).await.unwrap();
    target
        .skiff(
            "fault add --fail=429 --times=9 --verb=get --resource=configmaps",
            &[],
        )
        .await
        .unwrap();
    let bench = format!("{} --output=report.json", BENCH.replace("1ms", "1500ms"));
    assert!(
        target
            .skiff(&bench, &[])
            .await
            .unwrap_err()
            .contains("nothing succeeded")
    );

    let report: Value =
        serde_json::from_slice(&fs::read(target.folder().join("report.json")).unwrap()).unwrap();
    let faults: Value =
        serde_json::from_str(&target.skiff("fault list -o json", &[]).await.unwrap()).unwrap();
    assert_eq!(
        report["results"][0]["requests"]["errors"]["429"]["count"], faults["items"][0]["fired"],
        "{report:#}"
    );
}

#[tokio::test]
async fn the_controller_the_scheduler_and_the_kubelet_wait_as_long_as_the_server_asks() {
    let folder = tempfile::tempdir().unwrap();
    let (_process, kubeconfig) = up(folder.path(), &["--nodes=1", "--enable-faults"]).await;
    for resource in ["replicasets.apps", "pods/binding", "pods/status"] {
        let rule = [
            "fault",
            "add",
            "--fail=429",
            "--times=1",
            "--verb=create,patch",
            "--resource",
            resource,
        ];
        assert!(
            skiff(folder.path(), &rule)
                .env("KUBECONFIG", &kubeconfig)
                .status()
                .await
                .unwrap()
                .success()
        );
    }

    let kubectl = Kubectl(kubeconfig.into());
    let start = Instant::now();
    kubectl.run("create deployment web --image=web").await;
    kubectl.run("rollout status deployment/web").await;
    assert!(start.elapsed() >= Duration::from_secs(3));
}
