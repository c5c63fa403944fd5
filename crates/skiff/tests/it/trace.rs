//! `skiff trace`: the journal's entries and what it keeps from whom, following files, and the page in Chromium.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::browser::{MARKUP, measure};
use crate::client::Client;
use crate::failover::cluster;
use crate::faults::{step, webhook};
use crate::programs::up;
use crate::why::{administrator, check, limited, run};

const WEB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/web.yaml");
const JOURNAL: &str = "/apis/journal.skiff/v1";

async fn timeline(kubeconfig: &Path, arguments: &str) -> Value {
    let printed = run(kubeconfig, &format!("trace {arguments} -o json"))
        .await
        .1;
    serde_json::from_str(&printed).expect(&printed)
}

/// The first item that has all these fields; a text may go on.
fn find(list: &Value, wanted: Value) -> &Value {
    let fits = |got: &Value, want: &Value| {
        got.as_str()
            .zip(want.as_str())
            .map_or(got == want, |(got, want)| got.starts_with(want))
    };
    let has_all = |item: &&Value| {
        wanted
            .as_object()
            .unwrap()
            .iter()
            .all(|(key, want)| fits(&item[key], want))
    };
    list.as_array()
        .unwrap()
        .iter()
        .find(has_all)
        .unwrap_or_else(|| panic!("no {wanted} in {list:#}"))
}

async fn register(admin: &Client, kind: &str, resource: &str, config: Value) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]});
    let hook = json!({"name": format!("{resource}.example.com"), "clientConfig": config, "sideEffects": "None",
        "admissionReviewVersions": ["v1"], "rules": [rule]});
    step(
        admin,
        "",
        &format!("create {kind}webhookconfiguration/{resource}"),
        json!({"webhooks": [hook]}),
    )
    .await;
}

#[tokio::test]
async fn a_change_is_traced_from_the_request_to_the_last_ready_pod() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let (kubeconfig, admin) = (
        Path::new(&kubeconfig),
        &administrator(kubeconfig.as_ref()).await,
    );
    let patch = BASE64_STANDARD.encode(
        json!([{"op": "add", "path": "/metadata/labels/team", "value": "canary"}]).to_string(),
    );
    let (_injector, config) =
        webhook(json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})).await;
    register(admin, "mutating", "pods", config).await;
    let rules = json!([{"apiGroups": ["", "apps"], "resources": ["*"], "verbs": ["*"]}]);
    let developer = limited(kubeconfig, "developer", rules).await;

    let text = check(
        &developer,
        &format!("trace -f {WEB}"),
        0,
        &["service/web", "runners-up", "3 pods Ready after"],
    )
    .await;
    assert!(!text.contains('\x1b'), "{text}");
    let whole = timeline(kubeconfig, "deploy/web").await;
    let entries = &whole["entries"];
    let steps = &entries[0]["steps"];
    let mut stages: Vec<_> = steps
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["stage"].as_str().unwrap())
        .collect();
    stages.dedup();
    assert_eq!(
        stages,
        [
            "authentication",
            "authorization",
            "decoding",
            "mutating",
            "validation",
            "validating",
            "store"
        ]
    );
    assert_eq!(
        steps[0]["detail"],
        "system:serviceaccount:default:developer"
    );
    find(
        steps,
        json!({"detail": "allowed by RoleBinding \"developer/default\" of Role \"developer\""}),
    );
    let set = find(
        entries,
        json!({"object": "replicaset/web-", "verb": "create", "actor": "kube-controller-manager"}),
    );
    let pod = find(entries, json!({"object": "pod/web-", "verb": "create"}));
    find(
        &pod["steps"],
        json!({"name": "Priority", "fields": ["+spec.priority", "+spec.preemptionPolicy"]}),
    );
    find(
        &pod["steps"],
        json!({"name": "pods.example.com", "webhook": true, "fields": ["+metadata.labels.team"]}),
    );
    let binding = find(
        entries,
        json!({"object": pod["object"], "subresource": "binding"}),
    );
    let stored = admin
        .get(&format!(
            "/api/v1/namespaces/default/{}",
            pod["object"].as_str().unwrap().replace("pod/", "pods/")
        ))
        .await;
    let ranking = binding["choice"]["ranking"].as_array().unwrap();
    assert_eq!(
        (ranking.len(), &ranking[0][0]),
        (3, &stored["spec"]["nodeName"])
    );
    let is_ready = |it: &&Value| {
        it["object"] == pod["object"]
            && it["fields"]
                .to_string()
                .contains("=status.conditions[Ready]")
    };
    let ready = entries.as_array().unwrap().iter().find(is_ready).unwrap();
    assert!(
        [&entries[0], set, pod, binding, ready]
            .map(|entry| entry["atMs"].as_f64().unwrap())
            .is_sorted(),
        "{whole:#}"
    );
    assert!(!whole.to_string().contains("canary"));

    // Only the latest change counts, and the controllers' responses are none.
    admin
        .ok(
            "PATCH /apis/apps/v1/namespaces/default/deployments/web/scale",
            json!({"spec": {"replicas": 9}}),
        )
        .await;
    check(kubeconfig, "why deploy/web --wait", 0, &[]).await;
    check(
        kubeconfig,
        "trace deploy web",
        0,
        &["spec.replicas", "6 pods Ready after", "--all shows"],
    )
    .await;
    check(
        kubeconfig,
        &format!("trace -f {WEB}"),
        1,
        &["was refused", "--force-conflicts"],
    )
    .await;
    check(
        kubeconfig,
        &format!("trace -f {WEB} --force-conflicts"),
        0,
        &["unchanged"],
    )
    .await;

    let owners = limited(
        kubeconfig,
        "owners",
        json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]}]),
    )
    .await;
    let seen = timeline(&owners, "deploy/web").await;
    assert!(
        seen["entries"]
            .as_array()
            .unwrap()
            .iter()
            .all(|entry| entry["object"] == "deployment/web"),
        "{seen:#}"
    );
    assert_eq!(
        seen["notes"],
        json!(["writes to objects that you may not get are left out"])
    );
    let question = format!("GET {JOURNAL}?resource=services&namespace=default&name=web");
    assert_eq!(
        administrator(&owners)
            .await
            .call(&question, Value::Null)
            .await
            .0,
        403
    );
    check(
        &owners,
        &format!("trace -f {WEB}"),
        1,
        &[
            "deployment/web was refused at authorization",
            "cannot patch",
        ],
    )
    .await;
    check(
        kubeconfig,
        "trace deploy/web",
        0,
        &["default:owners", "refused at authorization"],
    )
    .await;
    check(
        kubeconfig,
        "trace deploy/absent",
        1,
        &["the journal has no request for it"],
    )
    .await;
}

#[tokio::test]
async fn refusals_keep_their_stage_and_neither_values_nor_messages() {
    let (site, apiserver) = cluster(&["--journal", "--authorization-mode=RBAC"]).await;
    let admin = &apiserver.admin;
    let kubeconfig = &site.kubeconfig(&apiserver);
    let (_denier, config) =
        webhook(json!({"allowed": false, "status": {"message": "hunter2", "reason": "hunter2"}}))
            .await;
    register(admin, "validating", "configmaps", config).await;
    let [nobody, stranger] =
        ["nobody", "wrong"].map(|token| Client::new(&apiserver.url, Some(token)));
    let pod = json!({"spec": {"containers": [{"name": "a", "image": "hunter2"}]}});
    let secret = json!({"metadata": {"annotations": {"hunter2": "x"}}, "stringData": {"hunter2": "hunter2"}});
    admin
        .ok(
            "POST /api/v1/namespaces/default/secrets",
            json!({"metadata": {"name": "old", "annotations": {"a": "b"}}, "stringData": {"a": "b"}}),
        )
        .await;
    for (client, method, resource, name, mut body, says) in [
        (
            &stranger,
            "PATCH",
            "services",
            "a",
            json!({}),
            "refused at authentication",
        ),
        (
            &nobody,
            "POST",
            "endpoints",
            "b",
            json!({}),
            "refused at authorization",
        ),
        (
            admin,
            "POST",
            "pods",
            "c",
            pod,
            "refused at mutating ServiceAccount",
        ),
        (
            admin,
            "POST",
            "secrets",
            "d",
            json!({"stringData": {"hunter2!": "x"}}),
            "refused data\n",
        ),
        (
            admin,
            "POST",
            "services",
            "e",
            json!({"spec": {"type": "hunter2", "ports": [{"port": 1}]}}),
            "refused spec.type",
        ),
        (
            admin,
            "POST",
            "configmaps",
            "f",
            json!({}),
            "refused at validating webhook configmaps.example.com",
        ),
        (
            admin,
            "POST",
            "secrets",
            "old",
            json!({}),
            "refused at store",
        ),
        (
            admin,
            "PATCH",
            "secrets",
            "old",
            json!({"data": "hunter2"}),
            "refused at decoding",
        ),
        (
            admin,
            "PATCH",
            "secrets",
            "old",
            secret,
            "data, metadata.annotations\n",
        ),
    ] {
        body["metadata"]["name"] = name.into();
        client
            .call(
                &format!(
                    "{method} /api/v1/namespaces/default/{resource}/{}",
                    if method == "POST" { "" } else { name }
                ),
                body,
            )
            .await;
        check(kubeconfig, &format!("trace {resource}/{name}"), 0, &[says]).await;
        let kept = admin
            .get(&format!(
                "{JOURNAL}?resource={resource}&namespace=default&name={name}&since=0"
            ))
            .await;
        assert!(!kept.to_string().contains("hunter2"), "{kept:#}");
    }
    assert_eq!(
        Client::new(&apiserver.url, None)
            .call(&format!("GET {JOURNAL}"), Value::Null)
            .await
            .0,
        403
    );
    assert!(!admin.get("/apis").await.to_string().contains("journal"));
}

/// On a cluster with a node and a scheduler, but without a journal or a kubelet.
pub(crate) async fn follows_through_watches(kubeconfig: &Path) {
    check(
        kubeconfig,
        "trace ns/default",
        1,
        &["keeps no journal", "-f"],
    )
    .await;
    let phrases = [
        "apply",
        "replicaset/web-",
        "to node-1",
        "Missing: who wrote",
        "3 new pods not Ready",
        "gave up waiting",
    ];
    check(
        kubeconfig,
        &format!("trace -f {WEB} --timeout 3s"),
        1,
        &phrases,
    )
    .await;
}

#[tokio::test]
async fn the_page_draws_a_waterfall_and_what_the_cluster_says_stays_text() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let (kubeconfig, admin) = (
        Path::new(&kubeconfig),
        &administrator(kubeconfig.as_ref()).await,
    );
    let (_denier, config) = webhook(json!({"allowed": false, "status": {"message": MARKUP}})).await;
    register(admin, "validating", "services", config).await;
    let page = kubeconfig.with_file_name("page.html");
    let text = check(
        kubeconfig,
        &format!("trace -f {WEB} --html {}", page.display()),
        1,
        &["<img src=x", r"\u{1b}[2J"],
    )
    .await;
    assert!(!text.contains('\x1b'), "{text}");

    let probe = "{
        title: page.title, active: all('script, img, link, [src], [href], [onerror]').length, refusal: all('.note.fault')[0].textContent,
        strays: all('summary .bar').map(bar => [box(bar), box(bar.parentNode)])
            .filter(([bar, lane]) => !(bar.width > 0 && bar.left >= lane.left && bar.right <= lane.right + 3)).length,
        overflows: page.documentElement.scrollWidth > 1300,
        lefts: ['.client', '.controller', '.scheduler', '.ready'].map(sort => box(all(sort + ' > summary .bar')[0]).left),
        ready: all('details.ready').length}";
    let seen = measure(&std::fs::read_to_string(&page).unwrap(), probe).await;
    assert_eq!(seen["title"], "Trace of deployment/web, service/web");
    assert_eq!(
        [
            &seen["active"],
            &seen["strays"],
            &seen["ready"],
            &seen["overflows"]
        ],
        [&json!(0), &json!(0), &json!(3), &json!(false)]
    );
    assert!(
        seen["refusal"]
            .as_str()
            .unwrap()
            .ends_with(&MARKUP.replace('\x1b', r"\u{1b}")),
        "{seen}"
    );
    assert!(
        seen["lefts"]
            .as_array()
            .unwrap()
            .iter()
            .map(Value::as_f64)
            .is_sorted_by(|a, b| a < b),
        "{seen}"
    );
}
