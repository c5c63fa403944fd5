//! `skiff pki` and `skiff probe`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use tempfile::TempDir;

use crate::programs::{Kubectl, eventually, free_port, skiff};

/// The one line of its complaint, if it fails.
async fn run(folder: &Path, arguments: &str) -> Result<(), String> {
    let output = skiff(folder, &arguments.split(' ').collect::<Vec<_>>())
        .output()
        .await
        .unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        complaint.lines().count(),
        usize::from(!output.status.success()),
        "{arguments}: {complaint}"
    );
    if output.status.success() {
        Ok(())
    } else {
        Err(complaint)
    }
}

/// The text of each file in the components' folders, all of which must be private.
fn files(root: &Path) -> BTreeMap<String, String> {
    let folders = root
        .read_dir()
        .unwrap()
        .filter_map(|entry| entry.unwrap().path().read_dir().ok());
    let read = |path: &Path| {
        assert_eq!(
            path.metadata().unwrap().permissions().mode() & 0o777,
            0o600,
            "{}",
            path.display()
        );
        (
            path.strip_prefix(root).unwrap().display().to_string(),
            fs::read_to_string(path).unwrap(),
        )
    };
    folders
        .flatten()
        .map(|entry| read(&entry.unwrap().path()))
        .collect()
}

#[tokio::test]
async fn a_second_run_changes_only_what_is_due() {
    let issued = "apiserver/etcd-client.crt apiserver/front-proxy-client.crt apiserver/kubelet-client.crt \
                  apiserver/serving.crt authorities/admin.crt \
                  controller/client.crt controller/kubeconfig controller/serving.crt etcd/peer.crt etcd/serving.crt \
                  kubelet/client.crt kubelet/kubeconfig kubelet/serving.crt prometheus/client.crt \
                  scheduler/client.crt scheduler/kubeconfig scheduler/serving.crt";
    let etcd = "apiserver/etcd-ca.crt apiserver/etcd-client.crt authorities/etcd-ca.crt authorities/etcd-ca.key \
                etcd/ca.crt etcd/peer.crt etcd/serving.crt";
    // The first run's flags, the files removed after it, the second run's flags, and the files that differ then.
    let cases = [
        ("", "", "", ""),
        (
            " --apiserver-hosts=b.test,0::1,*.a.test",
            "",
            " --apiserver-hosts=*.a.test,::1,b.test",
            "",
        ),
        (
            "",
            "",
            " --apiserver-hosts=example.test",
            "apiserver/serving.crt",
        ),
        (
            " --etcd-hosts=192.0.2.1",
            "",
            "",
            "etcd/peer.crt etcd/serving.crt",
        ),
        (" --lifetime=24h", "", "", issued),
        (" --lifetime=24h", "", " --renew-before=23h", ""),
        (
            "",
            "kubelet/serving.key",
            "",
            "kubelet/serving.crt kubelet/serving.key",
        ),
        (
            "",
            "authorities/etcd-ca.crt authorities/etcd-ca.key",
            "",
            etcd,
        ),
    ];
    for (first, removed, second, expected) in cases {
        let folder = TempDir::new().unwrap();
        run(folder.path(), &format!("pki --dir=.{first}"))
            .await
            .unwrap();
        let before = files(folder.path());
        removed
            .split_whitespace()
            .for_each(|name| fs::remove_file(folder.path().join(name)).unwrap());
        run(folder.path(), &format!("pki --dir=.{second}"))
            .await
            .unwrap();
        let changed = files(folder.path())
            .into_iter()
            .filter(|(name, text)| before[name] != *text);
        assert_eq!(
            changed.map(|(name, _)| name).collect::<Vec<_>>().join(" "),
            expected,
            "{first}, then{second}"
        );
    }
}

#[tokio::test]
async fn only_the_signing_keys_are_in_two_places() {
    let folder = TempDir::new().unwrap();
    run(folder.path(), "pki --dir=.").await.unwrap();
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for (name, text) in files(folder.path())
        .into_iter()
        .filter(|(_, text)| text.contains("PRIVATE KEY"))
    {
        places.entry(text).or_default().push(name);
    }
    let mut shared: Vec<_> = places
        .values()
        .filter(|names| names.len() > 1)
        .map(|names| names.join(" "))
        .collect();
    shared.sort();
    let tokens = "apiserver/service-account.key authorities/service-account.key controller/service-account.key";
    assert_eq!(shared, [tokens, "authorities/ca.key controller/ca.key"]);
}

#[tokio::test]
async fn bad_input_is_named_and_no_authority_is_replaced() {
    let folder = TempDir::new().unwrap();
    for name in ["lost", "damaged", "swapped"] {
        run(folder.path(), &format!("pki --dir={name}"))
            .await
            .unwrap();
    }
    fs::rename(
        folder.path().join("lost/authorities/ca.key"),
        folder.path().join("swapped/authorities/ca.key"),
    )
    .unwrap();
    fs::write(folder.path().join("damaged/authorities/ca.key"), "nonsense").unwrap();
    let cases = [
        ("pki --dir=lost", "ca.crt: its key is missing"),
        ("pki --dir=damaged", "ca.key: it is not a PKCS #8 key"),
        ("pki --dir=swapped", "not a certificate for the key"),
        ("pki --dir=lost/kubeconfig", "lost/kubeconfig"),
        ("pki --server=http://apiserver:6443", "--server"),
        ("pki --etcd-hosts=a/b", "a DNS name or an IP address"),
        ("pki --node=../a", "a node's name"),
        ("pki --owner=root", "--owner"),
        ("pki --lifetime=0", "--lifetime"),
        (
            "pki --kubeconfig-owner-of=lost/kubeconfig",
            "--kubeconfig must be under",
        ),
        ("probe localhost", "not an http:// or https:// URL"),
    ];
    for (arguments, cause) in cases {
        let complaint = run(folder.path(), arguments).await.unwrap_err();
        assert!(complaint.contains(cause), "{arguments}: {complaint}");
    }
}

#[tokio::test]
async fn an_apiserver_knows_each_identity_and_answers_a_probe() {
    let folder = TempDir::new().unwrap();
    let port = free_port();
    let folder = folder.path();
    let url = format!("https://127.0.0.1:{port}");
    run(
        folder,
        &format!("pki --dir=. --server={url} --admin-server={url} --node=worker=192.0.2.1"),
    )
    .await
    .unwrap();
    let flags = format!(
        "apiserver --data-dir=data --bind-address=127.0.0.1 --secure-port={port} --client-ca-file=apiserver/ca.crt \
         --tls-cert-file=apiserver/serving.crt --tls-private-key-file=apiserver/serving.key"
    );
    let mut apiserver = skiff(folder, &flags.split(' ').collect::<Vec<_>>())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually(async || run(folder, &format!("probe {url}/readyz")).await).await;
    assert!(
        run(folder, &format!("probe {url}/api/v1/secrets"))
            .await
            .unwrap_err()
            .contains("secrets is forbidden")
    );

    let whoami = "auth whoami -o jsonpath={.status.userInfo.username},{.status.userInfo.groups[0]}";
    for (kubeconfig, user) in [
        ("kubeconfig", "skiff-admin,system:masters"),
        (
            "controller/kubeconfig",
            "system:kube-controller-manager,system:authenticated",
        ),
        (
            "scheduler/kubeconfig",
            "system:kube-scheduler,system:authenticated",
        ),
        ("kubelet/kubeconfig", "skiff:kubelet,system:authenticated"),
        ("node-worker/kubeconfig", "system:node:worker,system:nodes"),
    ] {
        assert_eq!(Kubectl(folder.join(kubeconfig)).run(whoami).await, user);
    }
    for (stem, user) in [
        (
            "prometheus/client",
            Some("skiff:prometheus,system:monitoring"),
        ),
        (
            "apiserver/kubelet-client",
            Some("skiff:apiserver,system:authenticated"),
        ),
        ("apiserver/etcd-client", None),
        ("apiserver/front-proxy-client", None),
        ("scheduler/serving", None),
    ] {
        let stem = folder.join(stem).display().to_string();
        let kubectl = Kubectl(folder.join("kubeconfig"));
        let set = "config set-credentials skiff-admin";
        kubectl
            .run(&format!(
                "{set} --client-certificate={stem}.crt --client-key={stem}.key"
            ))
            .await;
        assert_eq!(
            kubectl.try_run(whoami).await.ok().as_deref(),
            user,
            "{stem}"
        );
    }

    apiserver.kill().await.unwrap();
    assert!(
        run(folder, &format!("probe {url}/readyz"))
            .await
            .unwrap_err()
            .contains("refused")
    );
}
