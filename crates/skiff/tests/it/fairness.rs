//! API Priority and Fairness, and the plain limits without it.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc};

use crate::client::{Client, JSON};
use crate::peers::Peer;
use crate::programs::{Apiserver, Site, Store, eventually};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const FLOW: &str = "/apis/flowcontrol.apiserver.k8s.io/v1";

/// A webhook that keeps each new ConfigMap in its seat until it is let go.
struct Gate {
    arrivals: mpsc::UnboundedReceiver<()>,
    exits: Arc<Semaphore>,
    _peer: Peer,
}

async fn gate(apiserver: &Apiserver) -> Gate {
    let (arrive, arrivals) = mpsc::unbounded_channel();
    let exits = Arc::new(Semaphore::new(0));
    let held = exits.clone();
    let peer = Peer::start("127.0.0.1", move |request| {
let review = serde_json::from_slice::<Value>(request.body()).unwrap();
let held = held.clone();
        arrive.send(()).unwrap();
        async move {
            held.acquire().await.unwrap().forget();
            let response = json!({"uid": review["request"]["uid"], "allowed": true});
            let answer = json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response});
            http::Response::builder().header("content-type", JSON).body(answer.to_string()).unwrap()
        }
    })
    .await;
    let hook = json!({"name": "gate.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://127.0.0.1:{}", peer.port), "caBundle": peer.ca_bundle}, "timeoutSeconds": 30,
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}]});
    let hooks = json!({"metadata": {"name": "gate"}, "webhooks": [hook]});
    apiserver
        .admin
        .ok(
            "POST /apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
            hooks,
        )
        .await;
    Gate {
        arrivals,
        exits,
        _peer: peer,
    }
}

async fn create(client: Client) -> http::Response<Vec<u8>> {
    client
        .raw(
            &format!("POST {MAPS}"),
            JSON,
            JSON,
            br#"{"metadata": {"generateName": "a-"}}"#.into(),
        )
        .await
}

#[tokio::test]
async fn a_full_level_queues_then_refuses_and_holds_up_no_other() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&["--authorization-mode=AlwaysAllow"]).await;
    let admin = &apiserver.admin;
    let user = Client::new(&apiserver.url, Some("nobody"));
    let mut gate = gate(&apiserver).await;
    let queuing =
        json!({"type": "Queue", "queuing": {"queues": 1, "handSize": 1, "queueLengthLimit": 1}});
    let limited = json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": queuing});
    let level =
        json!({"metadata": {"name": "tight"}, "spec": {"type": "Limited", "limited": limited}});
    let level = admin
        .ok(&format!("POST {FLOW}/prioritylevelconfigurations"), level)
        .await;
    let rule = json!({"subjects": [{"kind": "User", "user": {"name": "nobody"}}], "resourceRules": [
        {"verbs": ["create"], "apiGroups": [""], "resources": ["configmaps"], "namespaces": ["default"]}]});
    let spec = json!({"priorityLevelConfiguration": {"name": "tight"}, "rules": [rule]});
    let schema = admin
        .ok(
            &format!("POST {FLOW}/flowschemas"),
            json!({"metadata": {"name": "maps"}, "spec": spec}),
        )
        .await;

    let running = tokio::spawn(create(user.clone()));
    gate.arrivals.recv().await;
    let queued = tokio::spawn(create(user.clone()));
    eventually(async || {
        let metrics = String::from_utf8(
            admin
                .raw("GET /metrics", JSON, "*/*", Vec::new())
                .await
                .into_body(),
        )
        .unwrap();
        let line = r#"apiserver_flowcontrol_current_inqueue_requests{priority_level="tight"} 1"#;
        metrics.contains(line).then_some(()).ok_or(metrics)
    })
    .await;
    let refused = create(user.clone()).await;
    let header = |name| refused.headers()[name].to_str().unwrap();
    assert_eq!(
        (refused.status().as_u16(), header("retry-after")),
        (429, "1")
    );
    assert_eq!(
        schema["metadata"]["uid"],
        header("x-kubernetes-pf-flowschema-uid")
    );
    assert_eq!(
        level["metadata"]["uid"],
        header("x-kubernetes-pf-prioritylevel-uid")
    );
    user.get(MAPS).await;
    assert!(
        gate.arrivals.is_empty(),
        "the second create must still wait"
    );

    gate.exits.add_permits(2);
    assert_eq!(
        [
            running.await.unwrap().status(),
            queued.await.unwrap().status()
        ],
        [201; 2]
    );

    let dangles = async |wanted: &str| {
        let status = admin.get(&format!("{FLOW}/flowschemas/maps")).await["status"].take();
        (status["conditions"][0]["status"] == wanted)
            .then_some(())
            .ok_or(status.to_string())
    };
    eventually(async || dangles("False").await).await;
    admin
        .ok(
            &format!("DELETE {FLOW}/prioritylevelconfigurations/tight"),
            Value::Null,
        )
        .await;
    eventually(async || dangles("True").await).await;
}

#[tokio::test]
async fn without_fairness_writes_have_a_limit_of_their_own_which_administrators_pass() {
    let site = Site::new(Store::Embedded).await;
    let flags = [
        "--authorization-mode=AlwaysAllow",
        "--enable-priority-and-fairness=false",
        "--max-mutating-requests-inflight=1",
    ];
    let apiserver = site.apiserver(&flags).await;
    let user = Client::new(&apiserver.url, Some("nobody"));
    let mut gate = gate(&apiserver).await;
    let running = [&user, &apiserver.admin].map(|client| tokio::spawn(create(client.clone())));
    for _ in &running {
        gate.arrivals.recv().await;
    }
    assert_eq!(create(user.clone()).await.status(), 429);
    user.get(MAPS).await;
    gate.exits.add_permits(3);
    for request in running {
        assert_eq!(request.await.unwrap().status(), 201);
    }
    assert_eq!(create(user).await.status(), 201);
}
