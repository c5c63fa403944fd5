//! `skiff up --detach`, `skiff down`, `skiff version`, and the data folder in git.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::programs::{Kubectl, PATIENCE, skiff, up};

/// The exit status, standard output and standard error. It returns only once nothing holds those two open.
async fn outcome(folder: &Path, line: &str) -> (i32, String, String) {
    let words: Vec<_> = line.split(' ').collect();
    let output = tokio::time::timeout(PATIENCE, skiff(folder, &words).output());
    let output = output.await.unwrap().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let code = output.status.code().unwrap();
    (code, text(output.stdout), text(output.stderr))
}

/// A folder whose detached cluster ends with the test.
struct Project(TempDir);

impl Drop for Project {
    fn drop(&mut self) {
        let mut down = Command::new(env!("CARGO_BIN_EXE_skiff"));
        let _ = down.arg("down").current_dir(&self.0).output();
    }
}

#[tokio::test]
async fn a_detached_cluster_serves_until_down_and_then_resumes() {
    let project = Project(TempDir::new().unwrap());
    let folder = &project.0.path().canonicalize().unwrap();
    let kubectl = Kubectl(folder.join(".skiff/up/kubeconfig"));

    let (code, output, said) = outcome(folder, "up --detach --port=0 --nodes=2").await;
    assert_eq!(code, 0, "{said}");
    assert_eq!(
        output,
        format!("export KUBECONFIG={}\n", kubectl.0.display())
    );
    assert!(
        said.contains("with 2 simulated nodes") && said.contains("`skiff down`"),
        "{said}"
    );
    kubectl.run("create configmap kept").await;

    let (code, output, said) = outcome(folder, "up --detach --port=0").await;
    assert_eq!((code, &*output, said.lines().count()), (1, "", 1), "{said}");
    assert!(said.contains("in use by another skiff"), "{said}");

    let server = kubectl
        .run("config view -o jsonpath={.clusters[0].cluster.server}")
        .await;
    assert_eq!(outcome(folder, "down").await.0, 0);
    drop(TcpListener::bind(server.trim_start_matches("https://")).unwrap());

    assert_eq!(outcome(folder, "up -d --port=0").await.0, 0);
    kubectl.run("get configmap kept").await;

    // A restore is logged.
    for verb in ["save", "restore"] {
        let line = format!("snapshot {verb} saved --kubeconfig=.skiff/up/kubeconfig");
        assert_eq!(outcome(folder, &line).await.0, 0);
    }
    let log = std::fs::read_to_string(folder.join(".skiff/up/skiff.log")).unwrap();
    assert!(log.contains("restored a snapshot"), "{log}");
}

#[tokio::test]
async fn down_stops_a_cluster_in_the_foreground_and_trusts_no_stale_pid() {
    let folder = TempDir::new().unwrap();
    let (mut running, _) = up(folder.path(), &["--data-dir=running"]).await;

    std::fs::create_dir(folder.path().join("stale")).unwrap();
    let pid = std::fs::read_to_string(folder.path().join("running/skiff.pid")).unwrap();
    assert_eq!(pid.trim().parse().ok(), running.id());
    std::fs::write(folder.path().join("stale/skiff.pid"), pid).unwrap();
    for line in ["down --data-dir=stale", "down --data-dir=absent"] {
        let (code, _, said) = outcome(folder.path(), line).await;
        assert!(code == 0 && said.starts_with("No cluster runs"), "{said}");
    }
    let kubectl = Kubectl(folder.path().join("running/kubeconfig"));
    kubectl.run("get nodes").await;

    assert_eq!(outcome(folder.path(), "down --data-dir=running").await.0, 0);
    assert!(running.wait().await.unwrap().success());
}

#[tokio::test]
async fn git_sees_no_data_folder_but_still_sees_other_files_in_one() {
    let folder = TempDir::new().unwrap();
    let git = |line: &str| {
        let mut git = Command::new("git");
        let output = git.args(line.split(' ')).current_dir(&folder).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    git("init");
    std::fs::create_dir(folder.path().join("shared")).unwrap();
    std::fs::write(folder.path().join("shared/notes.txt"), "").unwrap();

    let _own = up(folder.path(), &[]).await;
    let _shared = up(folder.path(), &["--data-dir=shared"]).await;
    assert_eq!(
        git("ls-files --others --exclude-standard"),
        "shared/notes.txt\n"
    );
}

#[tokio::test]
async fn version_names_the_release_that_a_new_cluster_plays() {
    let folder = TempDir::new().unwrap();
    let (_, json, _) = outcome(folder.path(), "version -o json").await;
    let facts: Value = serde_json::from_str(&json).unwrap();

    let (_, served, _) = outcome(folder.path(), "run -- kubectl get --raw /version").await;
    let served: Value = serde_json::from_str(&served).unwrap();
    let newest = facts["defaultKubernetesVersion"].as_str().unwrap();
    assert!(
        served["gitVersion"].as_str().unwrap().starts_with(newest),
        "{served}"
    );

    let (_, text, _) = outcome(folder.path(), "version").await;
    assert!(
        text.starts_with(concat!("skiff ", env!("CARGO_PKG_VERSION"))),
        "{text}"
    );
    assert!(text.contains("v1.34.3"), "{text}");
}
