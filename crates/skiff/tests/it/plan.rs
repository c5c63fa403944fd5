//! `skiff plan`: the verdict, the forms of the answer, and bad input.

mod events;
mod sizes;

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::programs::{PATIENCE, skiff};

const ZONE: &str = "topology.kubernetes.io/zone";

/// A folder with `app.json` and `nodes.json`.
struct Input(TempDir);

impl Input {
    fn new(objects: &[Value], profile: &Value) -> Self {
        let input = Self(tempfile::tempdir().unwrap());
        let lines: Vec<_> = objects.iter().map(Value::to_string).collect();
        input.write("app.json", &lines.join("\n"));
        input.write("nodes.json", &profile.to_string());
        input
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, file: &str, text: &str) {
        std::fs::write(self.path().join(file), text).unwrap();
    }

    /// The exit status, and all that it prints.
    async fn run(&self, arguments: &str) -> (i32, String) {
        let mut command = skiff(
            self.path(),
            &["plan", "-f=app.json", "--profile=nodes.json"],
        );
        let output = command.args(arguments.split_whitespace()).output();
        let output = tokio::time::timeout(2 * PATIENCE, output)
            .await
            .unwrap()
            .unwrap();

        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), text)
    }

    async fn plan(&self, arguments: &str) -> Value {
        let (status, text) = self.run(&format!("-o json {arguments}")).await;
        let plan: Value = serde_json::from_str(&text).unwrap_or_else(|_| panic!("{text}"));
        assert_eq!(status, i32::from(plan["fits"] != true), "{text}");
        plan
    }
}

/// Of four cores each, in the zones a, b and c.
fn nodes(count: usize) -> Value {
    json!({"nodes": [{"name": "small", "count": count, "size": {"cpu": 4, "memory": "8Gi"}, "zones": ["a", "b", "c"]}]})
}

fn with_rule(mut profile: Value, rule: Value) -> Value {
    profile["pods"] = json!([rule]);
    profile
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Of one core, with any further fields of a pod's spec.
fn template(app: &str, mut spec: Value) -> Value {
    spec["containers"] =
        json!([{"name": "main", "image": "app", "resources": {"requests": {"cpu": 1}}}]);
    json!({"metadata": {"labels": {"app": app}}, "spec": spec})
}

fn workload(kind: &str, name: &str, replicas: usize, spec: Value) -> Value {
    let mut spec =
        json!({"selector": {"matchLabels": {"app": name}}, "template": template(name, spec)});
    if kind != "DaemonSet" {
        spec["replicas"] = replicas.into();
    }
    object("apps/v1", kind, name, spec)
}

fn web(replicas: usize) -> Value {
    workload("Deployment", "web", replicas, json!({}))
}

fn pod(name: &str, spec: Value) -> Value {
    object("v1", "Pod", name, template(name, spec)["spec"].take())
}

fn job_spec(pods: usize) -> Value {
    let template = template("task", json!({"restartPolicy": "Never"}));
    json!({"parallelism": pods, "completions": pods, "template": template})
}

fn quota(hard: Value) -> Value {
    object("v1", "ResourceQuota", "quota", json!({"hard": hard}))
}

/// Pending, missing, evicted and refused.
fn counts(plan: &Value) -> [u64; 4] {
    ["pending", "missing", "evicted", "refused"].map(|key| plan[key].as_u64().unwrap())
}

fn mentions(list: &Value, words: &str) -> bool {
    list.to_string().contains(words)
}

#[tokio::test]
async fn what_fits_is_shown_with_its_headroom() {
    let plan = Input::new(&[web(9)], &nodes(3)).plan("").await;

    assert_eq!((&plan["fits"], counts(&plan)), (&json!(true), [0; 4]));
    assert_eq!(plan["placements"].as_object().unwrap().len(), 9);

    let headroom = &plan["headroom"];
    assert_eq!(headroom["pools"]["small"]["resources"]["cpu"]["free"], 3000);
    assert_eq!(
        headroom["zones"]["b"]["resources"]["cpu"]["requested"],
        3000
    );
}

#[tokio::test]
async fn what_stays_pending_is_explained_in_text_json_and_html() {
    let input = Input::new(&[web(14)], &nodes(3));
    let plan = input.plan("--html plan.html").await;
    assert_eq!(counts(&plan), [2, 0, 0, 0]);
    assert_eq!(plan["shortages"][0]["workload"], "deployment/web");

    let cause = &plan["causes"][0];
    assert_eq!(
        (&cause["phase"], &cause["count"]),
        (&json!("scheduling"), &json!(2))
    );

    let (status, text) = input.run("").await;
    assert_eq!(status, 1);
    assert!(
        text.starts_with("It does not fit: 2 pods Pending.\n"),
        "{text}"
    );
    assert!(text.contains(cause["detail"].as_str().unwrap()), "{text}");

    let page = std::fs::read_to_string(input.path().join("plan.html")).unwrap();
    assert!(page.contains("It does not fit: 2 pods Pending.") && page.contains("small-3"));
}

#[tokio::test]
async fn pods_that_never_get_to_wait_do_not_fit_either() {
    let deployment = |spec| workload("Deployment", "web", 3, spec);
    let restricted = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {
        "name": "default", "labels": {"pod-security.kubernetes.io/enforce": "restricted"},
    }});
    let urgent = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 9});
    let preemptor = workload(
        "Deployment",
        "web",
        12,
        json!({"priorityClassName": "urgent"}),
    );
    let job = object("batch/v1", "Job", "task", job_spec(2));
    let two_pods = quota(json!({"pods": 2}));
    let no_pods = quota(json!({"pods": 0}));

    for (objects, expected, cause) in [
        (
            vec![web(5), two_pods.clone()],
            [0, 3, 0, 0],
            "QuotaExceeded",
        ),
        (
            vec![workload("StatefulSet", "db", 3, json!({})), two_pods],
            [0, 1, 0, 0],
            "QuotaExceeded",
        ),
        (
            vec![workload("DaemonSet", "logs", 0, json!({})), no_pods.clone()],
            [0, 3, 0, 0],
            "QuotaExceeded",
        ),
        (vec![job, no_pods.clone()], [0, 2, 0, 0], "QuotaExceeded"),
        (
            vec![pod("alone", json!({})), no_pods],
            [0, 0, 0, 1],
            "app.json:1",
        ),
        (
            vec![deployment(json!({"serviceAccountName": "robot"}))],
            [0, 3, 0, 0],
            "robot",
        ),
        (
            vec![deployment(json!({"priorityClassName": "gold"}))],
            [0, 3, 0, 0],
            "gold",
        ),
        (vec![web(3), restricted], [0, 3, 0, 0], "PodSecurity"),
        (
            vec![pod("victim", json!({})), urgent, preemptor],
            [0, 1, 0, 0],
            "pod/victim",
        ),
    ] {
        let plan = Input::new(&objects, &nodes(3)).plan("").await;
        assert_eq!(
            (&plan["fits"], counts(&plan)),
            (&json!(false), expected),
            "{cause}"
        );
        assert!(
            mentions(&json!([plan["causes"], plan["shortages"]]), cause),
            "{plan:#}"
        );
    }
}

#[tokio::test]
async fn a_policy_sees_pods_with_their_tokens() {
    let api = "admissionregistration.k8s.io/v1";
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let policy = json!({"matchConstraints": {"resourceRules": [pods]}, "validations": [{"expression": "!has(object.spec.volumes)"}]});
    let binding = json!({"policyName": "no-volumes", "validationActions": ["Deny"]});
    let objects = [
        object(api, "ValidatingAdmissionPolicy", "no-volumes", policy),
        object(
            api,
            "ValidatingAdmissionPolicyBinding",
            "no-volumes",
            binding,
        ),
        web(2),
    ];

    let plan = Input::new(&objects, &nodes(3)).plan("").await;
    assert_eq!(plan["fits"], false);
    assert!(plan.to_string().contains("no-volumes"), "{plan}");
}

#[tokio::test]
async fn a_pod_that_its_node_evicts_does_not_fit() {
    let profile = with_rule(nodes(1), json!({"memory": "5Gi"}));
    let pods = [pod("one", json!({})), pod("two", json!({}))];

    let plan = Input::new(&pods, &profile).plan("").await;
    assert_eq!(
        (&plan["fits"], counts(&plan)),
        (&json!(false), [0, 0, 1, 0])
    );
}

#[tokio::test]
async fn it_waits_for_pods_that_start_one_after_the_other() {
    let profile = with_rule(nodes(3), json!({"delays": {"start": "4m"}}));
    let set = |replicas| workload("StatefulSet", "db", replicas, json!({}));

    let plan = Input::new(&[set(12)], &profile).plan("").await;
    assert_eq!(counts(&plan), [0; 4]);
    assert_eq!(plan["placements"].as_object().unwrap().len(), 12);

    let plan = Input::new(&[set(15)], &profile).plan("").await;
    assert_eq!(counts(&plan), [1, 2, 0, 0]);
}

#[tokio::test]
async fn what_a_plan_assumes_or_cannot_see_is_said() {
    let mut app = workload(
        "Deployment",
        "web",
        2,
        json!({"volumes": [{"name": "key", "secret": {"secretName": "key"}}]}),
    );
    app["metadata"]["namespace"] = "shop".into();
    app["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "key", "mountPath": "/key"}]);
    let nightly = json!({"schedule": "0 3 * * *", "jobTemplate": {"spec": job_spec(1)}});
    let webhook = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": "mesh"}});

    let objects = [
        app,
        object("batch/v1", "CronJob", "nightly", nightly),
        webhook,
    ];
    let plan = Input::new(&objects, &nodes(3)).plan("").await;

    assert_eq!(plan["fits"], true);
    assert!(mentions(&plan["causes"], "SecretMissing"), "{plan:#}");
    for note in [
        "limits: shop",
        "not counted: mesh",
        "1 CronJob did not run",
        "2 pods got a node",
    ] {
        assert!(mentions(&plan["notes"], note), "{note}: {}", plan["notes"]);
    }
}

#[tokio::test]
async fn schedulers_are_compared_side_by_side() {
    let pack = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/plan/pack.yaml");
    let input = Input::new(&[web(4)], &nodes(3));
    input.write("pack.yaml", &std::fs::read_to_string(pack).unwrap());
    let both = "--scheduler-config default --scheduler-config pack.yaml";

    let report = input.plan(both).await;
    assert_eq!(
        (&report["fits"], &report["pending"]),
        (&json!(true), &json!(0))
    );
    assert_eq!(report["plans"][1]["schedulerConfig"], "pack.yaml");

    let (_, text) = input.run(both).await;
    let row = text
        .lines()
        .find_map(|line| line.strip_prefix("nodes with pods"));
    assert_eq!(
        Vec::from_iter(row.unwrap().split_whitespace()),
        ["3", "1"],
        "{text}"
    );
}

#[tokio::test]
async fn a_snapshot_is_the_start_for_further_manifests() {
    let input = Input::new(&[web(10)], &nodes(3));
    let save = format!(
        "{} why deploy/web --wait && {0} snapshot save twin",
        env!("CARGO_BIN_EXE_skiff")
    );
    let arguments = [
        "run",
        "--profile=nodes.json",
        "--apply=app.json",
        "--",
        "sh",
        "-c",
        &save,
    ];
    assert!(
        skiff(input.path(), &arguments)
            .output()
            .await
            .unwrap()
            .status
            .success()
    );

    input.write(
        "app.json",
        &workload("Deployment", "more", 3, json!({})).to_string(),
    );
    let plan = input.plan("--snapshot twin").await;
    assert_eq!(counts(&plan), [1, 0, 0, 0]);
    assert_eq!(plan["shortages"][0]["workload"], "deployment/more");
    assert_eq!(plan, input.plan("--snapshot twin").await);
}

#[tokio::test]
async fn bad_input_is_named_with_its_file_and_line() {
    let mut misspelt = web(1);
    misspelt["spec"]["replica"] = 2.into();
    let mut invalid = web(1);
    invalid["spec"]["replicas"] = (-1).into();
    let unknown = object("example.com/v1", "Widget", "a", json!({}));
    let no_count = json!({"nodes": [{"name": "small"}]});

    for (second, profile, arguments, expected) in [
        (misspelt, nodes(3), "", ["app.json:2", "replica"]),
        (invalid, nodes(3), "", ["app.json:2", "spec.replicas"]),
        (unknown, nodes(3), "", ["app.json:2", "no kind Widget"]),
        (
            json!({"kind": "Pod"}),
            nodes(3),
            "",
            ["app.json:2", "apiVersion"],
        ),
        (web(1), no_count, "", ["nodes.json:1", "count"]),
        (
            web(1),
            nodes(3),
            "--scheduler-config nodes.json",
            ["nodes.json", ":1"],
        ),
        (
            web(1),
            nodes(3),
            "--snapshot none",
            ["none", "No such file"],
        ),
        (
            web(1),
            nodes(3),
            "--lose zone=a",
            [
                "no node has the label zone=a",
                "topology.kubernetes.io/zone=a",
            ],
        ),
        (
            web(1),
            nodes(3),
            "--lose zone=a --size small",
            ["no node has", "zone=a"],
        ),
        (web(1), nodes(3), "--lose a", ["--lose", "one label"]),
        (
            web(1),
            nodes(3),
            "--size big",
            ["no pool \"big\"", "has small"],
        ),
        (web(1), nodes(3), "--for 99999h", ["--for", "a year"]),
        (
            web(1),
            nodes(3),
            "--html none/plan.html",
            ["no folder none", "--html"],
        ),
    ] {
        let (status, text) = Input::new(&[web(1), second], &profile).run(arguments).await;
        assert_eq!((status, text.lines().count()), (2, 1), "{text}");
        assert!(expected.iter().all(|words| text.contains(words)), "{text}");
    }
}
