//! `skiff run`, with `--apply` and `skiff fault`.

use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::programs::{Kubectl, eventually, skiff, up};

const WEB: &str = concat!(
    "--apply=",
    env!("CARGO_MANIFEST_DIR"),
    "/../../examples/web.yaml"
);
const BARE: &[&str] = &["--nodes=0", "--controllers="];

/// `folder` is its home, and where temporary files go.
fn run(folder: &TempDir, flags: &[&str], script: &str) -> Command {
    let mut command = skiff(folder.path(), &["run"]);
    command
        .args(flags)
        .args(["--", "sh", "-c", script])
        .env("TMPDIR", folder.path())
        .env("SKIFF", env!("CARGO_BIN_EXE_skiff"));
    command
}

/// With the first line that it prints.
async fn started(mut command: Command) -> (Child, String) {
    let mut child = command
        .process_group(0)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap())
        .lines()
        .next_line()
        .await
        .unwrap()
        .unwrap();
    (child, line)
}

fn pid(child: &Child) -> Pid {
    Pid::from_raw(child.id().unwrap().cast_signed()).unwrap()
}

/// Files in the folder, and those of the processes that still run.
fn left(folder: &TempDir, processes: &str) -> Vec<String> {
    let files = folder
        .path()
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path().display().to_string());
    let runs = |id: &&str| Path::new(&format!("/proc/{id}/exe")).exists();
    files
        .chain(processes.split_whitespace().filter(runs).map(Into::into))
        .collect()
}

#[tokio::test]
async fn commands_side_by_side_each_get_a_cluster_and_their_own_status() {
    let folder = TempDir::new().unwrap();
    let script =
        "kubectl create namespace mine && kubectl config set-context --current --namespace=default >/dev/null &&
        kubectl rollout status deployment/web >/dev/null && read -r code && exit $code";
    let runs = [0, 3, 42].map(async |code| {
        let mut command = run(&folder, &[WEB], script);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(format!("{code}\n").as_bytes())
            .await
            .unwrap();
        let output = child.wait_with_output().await.unwrap();
        assert_eq!(
            (output.status.code(), &output.stdout[..]),
            (Some(code), &b"namespace/mine created\n"[..])
        );
    });
    futures::future::join_all(runs).await;
    assert_eq!(left(&folder, ""), [""; 0]);
}

#[tokio::test]
async fn what_cannot_run_has_a_status_and_one_line() {
    let folder = TempDir::new().unwrap();
    let cases = [
        (
            "no-such-program --nodes=x",
            127,
            "cannot run no-such-program",
        ),
        ("-- /", 126, "cannot run /"),
        (
            "--apply=absent.yaml -- true",
            125,
            "cannot apply absent.yaml",
        ),
    ];
    for (arguments, code, cause) in cases {
        let mut command = skiff(folder.path(), &["run"]);
        let output = command
            .args(BARE)
            .args(arguments.split(' '))
            .env("TMPDIR", folder.path())
            .output()
            .await
            .unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(code)
                && printed.contains(cause)
                && printed.lines().count() == 1,
            "{printed}"
        );
    }
    assert_eq!(left(&folder, ""), [""; 0]);
}

#[tokio::test]
async fn signals_reach_the_command_while_its_cluster_still_answers() {
    let folder = TempDir::new().unwrap();
    let script =
        "trap 'kubectl get namespace default >/dev/null && exit 7' INT; sleep 600 & echo $!; wait";
    for (signal, code) in [(Signal::INT, 7), (Signal::TERM, 128 + 15)] {
        // As a shell's background job, the test would hand down that Ctrl-C is ignored.
        let _caught =
            tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt()).unwrap();
        let (mut child, sleeper) = started(run(&folder, BARE, script)).await;
        kill_process(pid(&child), signal).unwrap();
        assert_eq!(child.wait().await.unwrap().code(), Some(code));
        assert_eq!(left(&folder, &sleeper), [""; 0]);
    }
}

#[tokio::test]
async fn nothing_outlives_kill_9_of_skiff_its_group_or_its_keeper() {
    // One descendant has left the session, and all ignore SIGTERM.
    let script = "trap '' TERM; setsid sleep 600 & echo $PPID $$ $!; wait";
    let kills = ["skiff", "group", "keeper"].map(async |victim| {
        let folder = TempDir::new().unwrap();
        let (mut child, processes) = started(run(&folder, BARE, script)).await;
        assert_eq!(left(&folder, &processes).len(), 4);
        let keeper = Pid::from_raw(processes.split(' ').next().unwrap().parse().unwrap()).unwrap();
        match victim {
            "skiff" => kill_process(pid(&child), Signal::KILL).unwrap(),
            "group" => kill_process_group(pid(&child), Signal::KILL).unwrap(),
            _ => kill_process(keeper, Signal::KILL).unwrap(),
        }
        assert!(!child.wait().await.unwrap().success());
        eventually(async || match left(&folder, &processes) {
            left if left.is_empty() => Ok(()),
            left => Err(format!("{victim}: {left:?}")),
        })
        .await;
    });
    futures::future::join_all(kills).await;
}

#[tokio::test]
async fn faults_are_added_listed_and_cleared_from_a_shell() {
    let folder = TempDir::new().unwrap();
    let script = r#"exec 2>&1
        "$SKIFF" fault add --conflict --verb create,patch --resource configmaps --name a --times 1
        "$SKIFF" fault add --lose-reply --user skiff-admin -n default --rate 1 --seed 4
        "$SKIFF" fault add --fail 200
        kubectl create configmap a 2>&1 | grep -o 'Operation cannot be fulfilled'
        kubectl create configmap a 2>&1 | grep -o 'stream error'
        "$SKIFF" fault list; "$SKIFF" fault clear; "$SKIFF" fault list -o json
        kubectl delete configmap a -o name"#;
    let output = run(&folder, &["--enable-faults"], script)
        .output()
        .await
        .unwrap();
    let wanted = r#"skiff: cannot add the fault: the code must be from 400 to 599
Operation cannot be fulfilled
stream error
FIRED  RULE
    1  --conflict --verb create,patch --resource configmaps --name a --times 1
    1  --lose-reply --user skiff-admin --namespace default --rate 1 --seed 4
{
  "items": []
}
configmap/a
"#;
    assert_eq!(String::from_utf8(output.stdout).unwrap(), wanted);
}

#[tokio::test]
async fn up_applies_manifests_and_takes_no_faults_unless_told_to() {
    let folder = TempDir::new().unwrap();
    let (_running, kubeconfig) = up(folder.path(), &[WEB]).await;
    let output = skiff(
        folder.path(),
        &["fault", "add", "--conflict", "--kubeconfig", &kubeconfig],
    )
    .output()
    .await
    .unwrap();
    assert!(
        !output.status.success()
            && String::from_utf8(output.stderr)
                .unwrap()
                .contains("--enable-faults")
    );
    assert_eq!(
        Kubectl(kubeconfig.into())
            .run("get deployments -o name")
            .await,
        "deployment.apps/web"
    );
}
