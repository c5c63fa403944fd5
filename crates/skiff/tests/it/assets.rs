//! The entries of `skiff assets`, started, probed and stopped as test frameworks do it.

use std::fs;

use http::Response;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::process::Child;

use crate::launchers::*;
use crate::peers::Peer;
use crate::programs::{Kubectl, Site, Store, skiff};

const HEALTH: &str = "http://127.0.0.1:$A/health";

async fn terminate(mut child: Child) {
    kill_process(
        Pid::from_raw(child.id().unwrap().cast_signed()).unwrap(),
        Signal::TERM,
    )
    .unwrap();
    assert!(child.wait().await.unwrap().success());
}

async fn create(kubectl: &Kubectl, object: Value) -> Result<String, String> {
    let path = kubectl.0.with_file_name("object.json");
    fs::write(&path, object.to_string()).unwrap();
    kubectl
        .try_run(&format!("create -f {}", path.display()))
        .await
}

/// A token that it signs with the launcher's key authenticates.
async fn check_tokens(kubectl: &Kubectl) {
    kubectl.run("create serviceaccount robot").await;
    let token = kubectl.run("create token robot").await;
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
    let path = kubectl.0.with_file_name("review.json");
    fs::write(&path, review.to_string()).unwrap();
    let user = kubectl
        .run(&format!(
            "create -f {} -o jsonpath={{.status.user.username}}",
            path.display()
        ))
        .await;
    assert_eq!(user, "system:serviceaccount:default:robot");
}

#[tokio::test]
async fn envtest_starts_it_installs_its_things_and_starts_it_again() {
    let launcher = Launcher::envtest().await;
    let lists = |help: &str, flag| help.lines().any(|line| line.trim_start().starts_with(flag));
    let help = launcher.ask("etcd", "--help").await;
    assert!(
        help.contains("not etcd") && lists(&help, "--unsafe-no-fsync"),
        "{help}"
    );
    let etcd = launcher.start("etcd", &[ENVTEST_ETCD, "--unsafe-no-fsync=true"], &[]);
    launcher.poll(HEALTH).await;
    assert!(!lists(
        &launcher.ask("kube-apiserver", "--help").await,
        "--insecure-port"
    ));
    let mut apiserver = launcher.start("kube-apiserver", &[ENVTEST_APISERVER], &[]);
    launcher.poll(HEALTHZ).await;

    let admin = launcher.kubectl("admin", "ca");
    let alice = launcher.kubectl("alice", "ca");
    launcher
        .ask(
            "kubectl",
            "--kubeconfig=$D/admin.kubeconfig get namespace default",
        )
        .await;
    assert!(
        alice
            .try_run("get pods")
            .await
            .unwrap_err()
            .contains("forbidden")
    );
    admin
        .run("create rolebinding testers --clusterrole=system:aggregate-to-view --group=testers")
        .await;
    alice.run("get pods").await;
    check_tokens(&admin).await;
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "boats.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"plural": "boats", "kind": "Boat"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}});
    create(&admin, definition).await.unwrap();
    admin
        .until(
            "api-resources --api-group=example.com -o name",
            "boats.example.com",
        )
        .await;
    let webhook = Peer::start("127.0.0.1", async |request| {
        let uid = serde_json::from_slice::<Value>(request.body()).unwrap()["request"]["uid"].take();
        let refusal = json!({"uid": uid, "allowed": false, "status": {"message": "no boats today"}});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": refusal});
        Response::new(review.to_string())
    })
    .await;
    let hook = json!({"name": "boats.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://127.0.0.1:{}/boats", webhook.port), "caBundle": webhook.ca_bundle},
        "rules": [{"apiGroups": ["example.com"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["boats"]}]});
    let hooks = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "boats"}, "webhooks": [hook]});
    create(&admin, hooks).await.unwrap();
    assert_eq!(
        admin.run("get serviceaccounts,nodes -o name").await,
        "serviceaccount/robot",
        "no controller runs"
    );
    assert!(
        admin
            .try_run("get --raw /apis/faults.skiff/v1")
            .await
            .is_err()
    );

    // What was written without an fsync survives a kill.
    assert!(launcher.log("kube-apiserver").contains("--unsafe-no-fsync"));
    apiserver.kill().await.unwrap();
    terminate(etcd).await;

    // With older releases' flags, and those that suites often add.
    let _etcd = launcher.start(
        "etcd",
        &[ENVTEST_ETCD, "--listen-peer-urls=http://localhost:0"],
        &[],
    );
    let more = "--advertise-address=127.0.0.1 --feature-gates=ImageVolume=true,AllAlpha=false --runtime-config=api/all=true
        --enable-admission-plugins=MutatingAdmissionWebhook --enable-admission-plugins=ValidatingAdmissionWebhook --profiling
        --audit-log-format=json --vmodule=httplog=3";
    let _apiserver = launcher.start("kube-apiserver", &[ENVTEST_APISERVER, more], &[]);
    launcher.poll(HEALTHZ).await;
    let boat = json!({"apiVersion": "example.com/v1", "kind": "Boat", "metadata": {"name": "a"}});
    assert!(
        create(&admin, boat)
            .await
            .unwrap_err()
            .contains("no boats today")
    );
    let log = launcher.log("kube-apiserver");
    assert!(
        log.contains("--profiling") && !log.contains("--unsafe-no-fsync"),
        "{log}"
    );
}

#[tokio::test]
async fn kwokctl_starts_all_four_with_and_without_its_options() {
    let launcher = Launcher::kwokctl().await;
    for entry in [
        "etcd",
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
    ] {
        let start = if entry == "etcd" {
            "etcd Version: 3.6.0\n"
        } else {
            "Kubernetes v1.37.2\n"
        };
        for probe in ["--version", "version"] {
            assert!(
                launcher
                    .ask(entry, probe)
                    .await
                    .strip_prefix(start)
                    .unwrap()
                    .contains("skiff")
            );
        }
    }
    let admin = launcher.kubectl("admin", "ca");
    fs::write(
        launcher.path("audit.yaml"),
        "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]",
    )
    .unwrap();
    let options = [
        "--log-level=debug --experimental-enable-distributed-tracing=true
         --experimental-distributed-tracing-address=127.0.0.1:$B --experimental-distributed-tracing-sampling-rate=1000000",
        "--authorization-mode=Node,RBAC --admission-control= --runtime-config=api/alpha=false --feature-gates=AllAlpha=false
         --audit-policy-file=$D/audit.yaml --audit-log-path=$D/audit.log --tracing-config-file=$D/tracing.yaml --v=4",
        "--feature-gates=AllAlpha=false --v=4",
    ];
    for (name, [for_etcd, for_apiserver, for_clients]) in [("plain", [""; 3]), ("full", options)] {
        let controlling =
            "--secure-port=$M --node-monitor-period=25s --node-monitor-grace-period=3m20s
            --root-ca-file=$D/ca.crt --service-account-private-key-file=$D/admin.key";
        let all = [
            launcher.start(
                "kube-scheduler",
                &[KWOK_CLIENT, "--secure-port=$S", for_clients],
                &[],
            ),
            launcher.start(
                "kube-controller-manager",
                &[KWOK_CLIENT, controlling, for_clients],
                &[],
            ),
            launcher.start("kube-apiserver", &[KWOK_APISERVER, for_apiserver], &[]),
            launcher.start("etcd", &[KWOK_ETCD, for_etcd], &[]),
        ];
        for port in ["$P", "$M", "$S"] {
            assert_eq!(
                launcher
                    .poll(&format!("https://127.0.0.1:{port}/healthz"))
                    .await,
                "ok"
            );
        }
        admin.run("get --raw /version").await;
        admin
            .run(&format!("create deployment {name} --image=a"))
            .await;
        let facts =
            "jsonpath={.items[*].spec.serviceAccountName}/{.items[*].status.conditions[0].reason}";
        let account = if name == "plain" { "default" } else { "" };
        admin
            .until(
                &format!("get pods -l app={name} -o {facts}"),
                &format!("{account}/Unschedulable"),
            )
            .await;
        if name == "full" {
            check_tokens(&admin).await;
        }
        for process in all {
            terminate(process).await;
        }
    }
    assert!(launcher.log("audit").contains("kwok-admin"));
}

#[tokio::test]
async fn fabric8_starts_it_and_stops_it_by_force() {
    let launcher = Launcher::fabric8().await;
    let admin = launcher.kubectl("client", "apiserver");
    for round in 0..2 {
        let mut etcd = launcher.start("etcd", &[FABRIC8_ETCD], &[]);
        let mut apiserver = launcher.start("kube-apiserver", &[FABRIC8_APISERVER], &[]);
        launcher.poll("https://127.0.0.1:$P/readyz").await;
        let flags =
            "--client-certificate=$D/client.crt --client-key=$D/client.key --certificate-authority=$D/apiserver.crt
            --server=https://127.0.0.1:$P --request-timeout=5s get ns default";
        launcher.ask("kubectl", flags).await;
        match round {
            0 => check_tokens(&admin).await,
            _ => drop(admin.run("get serviceaccount robot").await),
        }
        apiserver.kill().await.unwrap();
        etcd.kill().await.unwrap();
    }
}

#[tokio::test]
async fn the_environment_turns_on_just_what_it_names() {
    let launcher = Launcher::envtest().await;
    let _etcd = launcher.start("etcd", &[ENVTEST_ETCD], &[]);
    let admin = launcher.kubectl("admin", "ca");
    let variables = [
        ("SKIFF_COMPONENTS", "garbagecollector, namespace"),
        ("SKIFF_ENABLE_FAULTS", "true"),
    ];
    let apiserver = launcher.start("kube-apiserver", &[ENVTEST_APISERVER], &variables);
    launcher.poll(HEALTHZ).await;
    admin.run("create deployment web --image=a").await;
    let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": "gone", "uid": "1"});
    let orphan = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "ownerReferences": [owner]}});
    create(&admin, orphan).await.unwrap();
    admin.run("create namespace brief").await;
    admin.run("delete namespace brief").await;
    admin
        .until("get configmaps,replicasets,nodes -o name", "")
        .await;
    assert_eq!(
        admin.run("get --raw /apis/faults.skiff/v1").await,
        r#"{"items":[]}"#
    );
    terminate(apiserver).await;

    let variables = [(
        "SKIFF_COMPONENTS",
        "deployment,replicaset,scheduler,nodes=1",
    )];
    let apiserver = launcher.start("kube-apiserver", &[ENVTEST_APISERVER], &variables);
    launcher.poll(HEALTHZ).await;
    admin
        .until(
            "get pods -o jsonpath={.items[*].spec.nodeName}/{.items[*].status.phase}",
            "node-1/Running",
        )
        .await;
    admin.run("logs deployment/web").await;
    terminate(apiserver).await;
}

#[tokio::test]
async fn the_apiserver_entry_takes_a_real_etcd_too() {
    let launcher = Launcher::envtest().await;
    let site = Site::new(Store::Etcd).await;
    let flags = ENVTEST_APISERVER.replace("--etcd-servers=http://127.0.0.1:$A", &site.store_flag);
    let _apiserver = launcher.start("kube-apiserver", &[&flags], &[]);
    launcher.poll(HEALTHZ).await;
    launcher
        .kubectl("admin", "ca")
        .run("create namespace shared")
        .await;
    site.apiserver(&[])
        .await
        .admin
        .get("/api/v1/namespaces/shared")
        .await;
}

#[tokio::test]
async fn what_would_not_work_as_asked_stops_the_start() {
    let launcher = Launcher::envtest().await;
    fs::create_dir_all(launcher.path("real/member")).unwrap();
    let cases = [
        ("etcd", "--client-cert-auth", "", "--client-cert-auth"),
        (
            "etcd",
            "--listen-client-urls=https://127.0.0.1:$A",
            "",
            "no TLS",
        ),
        ("etcd", "--data-dir=$D/real", "", "a real etcd's data"),
        (
            "kube-apiserver",
            "--feature-gates=CBORServingAndStorage=true",
            "",
            "lacks the behaviour of CBORServingAndStorage=true",
        ),
        (
            "kube-apiserver",
            "--feature-gates=Nonesuch=true",
            "",
            "unrecognized feature gate: Nonesuch",
        ),
        (
            "kube-apiserver",
            "--emulated-version=1.33",
            "",
            "1.34, 1.35, 1.36, 1.37",
        ),
        (
            "kube-apiserver",
            "--runtime-config=batch/v2alpha1",
            "",
            "names batch/v2alpha1",
        ),
        (
            "kube-apiserver",
            "--admission-control=Priority",
            "",
            "--disable-admission-plugins",
        ),
        (
            "kube-apiserver",
            "--enable-admission-plugins=AlwaysDeny",
            "",
            "not implemented",
        ),
        ("kube-apiserver", "", "garbage", "check SKIFF_COMPONENTS"),
    ];
    for (entry, flag, components, cause) in cases {
        let mut command = launcher.command(
            entry,
            &[
                if entry == "etcd" {
                    ENVTEST_ETCD
                } else {
                    ENVTEST_APISERVER
                },
                flag,
            ],
        );
        let output = command
            .env("SKIFF_COMPONENTS", components)
            .output()
            .await
            .unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && printed.contains(cause) && printed.lines().count() == 1,
            "{flag}: {printed}"
        );
    }

    let again = async |folder| {
        skiff(&launcher.path(""), &["assets", folder])
            .output()
            .await
            .unwrap()
            .status
            .success()
    };
    fs::write(launcher.path("real/kube-scheduler"), "precious").unwrap();
    assert!(again("bin").await && !again("real").await && !launcher.path("real/etcd").exists());
    assert_eq!(
        fs::read_to_string(launcher.path("real/kube-scheduler")).unwrap(),
        "precious"
    );
}

#[test]
fn the_feature_gates_are_those_of_kubernetes() {
    let print = |flag| {
        let output = std::process::Command::new("kube-apiserver")
            .arg(flag)
            .output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    let version = print("--version")
        .replace("Kubernetes ", "")
        .parse()
        .unwrap();

    let help = print("--help");
    let gates: Vec<_> = help
        .lines()
        .filter_map(|line| line.trim().strip_prefix("kube:")?.split_once("=true|false"))
        .filter(|(name, _)| !["AllAlpha", "AllBeta"].contains(name))
        .collect();
    assert!(gates.len() > 100);

    for (name, rest) in gates {
        let state = skiff_release::Gate::named(name).expect(name).state(version);
        let stage = format!("{:?}", state.stage).to_uppercase();
        assert_eq!(
            rest.trim(),
            format!("({stage} - default={})", state.default),
            "{name}"
        );
    }
}
