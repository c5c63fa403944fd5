//! Flags, and the one line that a failure to start prints.

use std::net::TcpListener;

use serde_json::json;
use tempfile::TempDir;

use crate::client::Client;
use crate::programs::{Site, Store, free_port, skiff, up};

#[tokio::test]
async fn a_failure_to_start_is_one_line_that_says_what_to_do() {
    let folder = TempDir::new().unwrap();
    let (_running, _) = up(folder.path(), &["--data-dir=busy"]).await;
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    std::fs::write(folder.path().join("short.csv"), "a,b,c\nsecret-token\n").unwrap();
    let apiserver = "apiserver --bind-address=127.0.0.1 --secure-port=0 --cert-dir=certs";
    let cases = [
        ("up --node=3".into(), "did you mean --nodes"),
        ("up --nodes=many".into(), "--nodes"),
        ("up --data-dir=busy".into(), "choose another --data-dir"),
        (
            format!(
                "up --data-dir=free --port={}",
                taken.local_addr().unwrap().port()
            ),
            "choose another port",
        ),
        (format!("{apiserver} --data-dir=busy"), "--data-dir"),
        (apiserver.into(), "pass --data-dir or --etcd-servers"),
        (
            format!(
                "{apiserver} --etcd-servers=http://127.0.0.1:{}",
                free_port()
            ),
            "--etcd-servers",
        ),
        (
            format!("{apiserver} --data-dir=free --encryption-provider-config=a"),
            "--encryption-provider-config",
        ),
        (
            format!("{apiserver} --data-dir=free --authorization-mode=RBAC,Webhook"),
            "Webhook",
        ),
        (
            format!("{apiserver} --data-dir=free --enable-admission-plugins=Nonesuch"),
            "Nonesuch",
        ),
        (
            format!("{apiserver} --data-dir=free --client-ca-file=absent.crt"),
            "check --client-ca-file",
        ),
        (
            format!("{apiserver} --data-dir=free --token-auth-file=short.csv"),
            "short.csv",
        ),
        (
            format!("{apiserver} --data-dir=free --kubelet-certificate-authority=short.csv"),
            "--kubelet-",
        ),
        (
            "up --port=0 --container-runtime-endpoint=containerd.sock".into(),
            "write it like unix://",
        ),
        (
            format!(
                "up --port=0 --container-runtime-endpoint=unix://{}/absent",
                folder.path().display()
            ),
            "no CRI v1",
        ),
        (
            "up --node-ip=192.0.2.1".into(),
            "--container-runtime-endpoint",
        ),
        ("controller --kubeconfig=absent".into(), "kubeconfig"),
        (
            "scheduler --kubeconfig=busy/kubeconfig --leader-elect-lease-duration=5s".into(),
            "renew-deadline",
        ),
        (
            "scheduler --kubeconfig=busy/kubeconfig --leader-elect-resource-lock=endpoints".into(),
            "leases",
        ),
    ];
    for (arguments, advice) in cases {
        let output = skiff(folder.path(), &arguments.split(' ').collect::<Vec<_>>())
            .output()
            .await
            .unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && printed.lines().count() == 1 && printed.contains(advice),
            "{arguments}: {printed}"
        );
        assert!(!printed.contains("secret-token"), "{printed}");
    }
}

#[tokio::test]
async fn flags_take_every_form_that_go_takes() {
    let site = Site::new(Store::Embedded).await;
    let flags = "--allow-privileged --anonymous-auth=true --anonymous-auth=F --profiling --max-requests-inflight 0 \
                 --disable-admission-plugins ServiceAccount,Priority --disable-admission-plugins=DefaultTolerationSeconds";
    let apiserver = site
        .apiserver(&flags.split_whitespace().collect::<Vec<_>>())
        .await;
    let pod = json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a", "securityContext": {"privileged": true}}]}});
    let spec = apiserver
        .admin
        .ok("POST /api/v1/namespaces/default/pods", pod)
        .await["spec"]
        .take();
    assert_eq!(
        json!([
            spec["serviceAccountName"],
            spec["priority"],
            spec["tolerations"]
        ]),
        json!([null, null, null])
    );
    assert_eq!(
        Client::new(&apiserver.url, None)
            .call("GET /version", json!(null))
            .await
            .0,
        401
    );
}
