//! Injected faults, as a client meets them.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::api::{WatchEvent, WatchParams};
use kube::{Api, Client};
use serde_json::json;
use skiff_cluster::{Cluster, Effect, Fault};

use crate::{bare, config_map};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

async fn start() -> (Cluster, Api<ConfigMap>) {
    let mut options = bare();
    options.enable_faults = true;
    let cluster = Cluster::start(options).await.unwrap();
    let maps = Api::default_namespaced(cluster.client());
    (cluster, maps)
}

async fn fired(cluster: &Cluster) -> Vec<u64> {
    cluster
        .faults()
        .await
        .unwrap()
        .iter()
        .map(|fault| fault.fired)
        .collect()
}

/// `request` is a method, a path, and the name in a body if there is one.
async fn code(client: &Client, request: &str) -> u16 {
    let words: Vec<_> = request.split(' ').collect();
    let body = words
        .get(2)
        .map(|name| json!(config_map(name)).to_string().into_bytes())
        .unwrap_or_default();
    let request = http::Request::builder()
        .method(words[0])
        .uri(words[1])
        .body(body.into())
        .unwrap();
    client.send(request).await.unwrap().status().as_u16()
}

#[tokio::test]
async fn each_matcher_picks_its_requests_and_no_others() {
    let (cluster, _) = start().await;
    let admin = cluster.client();
    let bob = cluster.client_as("bob", &["system:masters"]).unwrap();
    let fail = || Fault::new(Effect::Fail(418));
    let deployment = "GET /apis/apps/v1/namespaces/a/deployments/a";
    let cases = [
        (
            fail().verb("delete").verb("list"),
            format!("GET {MAPS}"),
            format!("GET {MAPS}/a"),
        ),
        (
            fail().resource("configmaps"),
            format!("GET {MAPS}"),
            "GET /api/v1/secrets".into(),
        ),
        (
            fail().resource("events.events.k8s.io"),
            "GET /apis/events.k8s.io/v1/events".into(),
            "GET /api/v1/events".into(),
        ),
        (
            fail().resource("deployments.apps/status"),
            format!("{deployment}/status"),
            deployment.into(),
        ),
        (
            fail().resource("deployments"),
            deployment.into(),
            format!("{deployment}/status"),
        ),
        (
            fail().namespace("default"),
            format!("GET {MAPS}"),
            deployment.into(),
        ),
        (
            fail().name("a"),
            format!("POST {MAPS} a"),
            format!("POST {MAPS} b"),
        ),
        (
            fail().name("a"),
            format!("GET {MAPS}?fieldSelector=metadata.name%3Da"),
            format!("GET {MAPS}/b"),
        ),
        (fail(), format!("DELETE {MAPS}"), "GET /apis".into()),
    ];
    for (fault, hit, spared) in cases {
        cluster.add_fault(fault.clone().user("bob")).await.unwrap();
        let codes = [
            code(&bob, &hit).await,
            code(&bob, &spared).await,
            code(&admin, &hit).await,
        ];
        assert_eq!(
            (codes.map(|code| code == 418), fired(&cluster).await),
            ([true, false, false], vec![1]),
            "{fault:?}"
        );
        cluster.clear_faults().await.unwrap();
    }
}

#[tokio::test]
async fn refusals_store_nothing_and_a_lost_reply_stores_the_write() {
    let (cluster, maps) = start().await;
    for (effect, times) in [
        (Effect::Conflict, 2),
        (Effect::Fail(500), 1),
        (Effect::Fail(409), 1),
        (Effect::LoseReply, 1),
    ] {
        cluster
            .add_fault(
                Fault::new(effect)
                    .verb("create")
                    .resource("configmaps")
                    .times(times),
            )
            .await
            .unwrap();
    }
    let create = async || maps.create(&Default::default(), &config_map("a")).await;
    for reason in ["Conflict", "Conflict", "InternalError", "AlreadyExists"] {
        assert!(
            matches!(create().await, Err(kube::Error::Api(status)) if status.reason == reason),
            "{reason}"
        );
        assert_eq!(maps.get_opt("a").await.unwrap(), None);
    }
    assert!(!matches!(create().await, Ok(_) | Err(kube::Error::Api(_))));
    maps.get("a").await.unwrap();
    maps.create(&Default::default(), &config_map("b"))
        .await
        .unwrap();
    assert_eq!(fired(&cluster).await, [2, 1, 1, 1]);
}

#[tokio::test]
async fn a_seed_picks_the_same_requests_again() {
    let (cluster, maps) = start().await;
    let mut picks = Vec::new();
    for seed in [1, 1, 2] {
        cluster
            .add_fault(Fault::new(Effect::Fail(500)).name("a").rate(0.25, seed))
            .await
            .unwrap();
        let failed: Vec<_> = futures::stream::iter(0..100)
            .then(async |_| maps.get_opt("a").await.is_err())
            .collect()
            .await;
        let count = failed.iter().filter(|failed| **failed).count() as u64;
        assert!(
            (10..40).contains(&count) && fired(&cluster).await == [count],
            "{count}"
        );
        picks.push(failed);
        cluster.clear_faults().await.unwrap();
    }
    assert!(picks[0] == picks[1] && picks[1] != picks[2]);
}

#[tokio::test]
async fn a_delay_lasts_its_time_or_until_it_is_cleared() {
    let (cluster, maps) = start().await;
    let start = Instant::now();
    let short = Duration::from_millis(300);
    cluster
        .add_fault(Fault::new(Effect::Delay(short)).name("a").times(1))
        .await
        .unwrap();
    maps.create(&Default::default(), &config_map("a"))
        .await
        .unwrap();
    assert!(start.elapsed() >= short);

    cluster
        .add_fault(Fault::new(Effect::Delay(Duration::from_hours(1))).name("a"))
        .await
        .unwrap();
    let held = tokio::spawn(async move { maps.get("a").await });
    while fired(&cluster).await != [1, 1] {}
    assert!(!held.is_finished());
    cluster.clear_faults().await.unwrap();
    held.await.unwrap().unwrap();
}

#[tokio::test]
async fn watches_end_whether_they_are_open_or_come_later() {
    let (cluster, maps) = start().await;
    let watch = async || {
        maps.watch(&WatchParams::default().disable_bookmarks(), "0")
            .await
            .unwrap()
            .boxed()
    };
    let mut first = watch().await;
    let mut second = watch().await;
    let fault = |effect| {
        Fault::new(effect)
            .resource("configmaps")
            .namespace("default")
    };
    cluster
        .add_fault(fault(Effect::DropWatch).times(1))
        .await
        .unwrap();
    assert!(first.next().await.is_none());
    cluster
        .add_fault(fault(Effect::ExpireWatch).times(2))
        .await
        .unwrap();
    for watch in [&mut second, &mut watch().await] {
        assert!(
            matches!(watch.try_next().await.unwrap(), Some(WatchEvent::Error(status)) if status.code == 410)
        );
        assert!(watch.next().await.is_none());
    }
    let mut spared = watch().await;
    maps.create(&Default::default(), &config_map("a"))
        .await
        .unwrap();
    assert!(matches!(
        spared.try_next().await.unwrap(),
        Some(WatchEvent::Added(_))
    ));
    assert_eq!(fired(&cluster).await, [1, 2]);
}

#[tokio::test]
async fn only_administrators_manage_faults_and_no_rule_locks_them_out() {
    let (cluster, _) = start().await;
    let binding = json!({"metadata": {"name": "carol"}, "subjects": [{"kind": "User", "name": "carol"}],
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}});
    let binding: ClusterRoleBinding = serde_json::from_value(binding).unwrap();
    Api::all(cluster.client())
        .create(&Default::default(), &binding)
        .await
        .unwrap();
    cluster
        .add_fault(Fault::new(Effect::Fail(401)))
        .await
        .unwrap();
    let [alice, carol] = ["alice", "carol"].map(|user| cluster.client_as(user, &[]).unwrap());
    for method in ["GET", "POST", "DELETE"] {
        assert_eq!(
            code(&alice, &format!("{method} {}", Fault::PATH)).await,
            403
        );
    }
    assert_eq!(
        code(&alice, &format!("GET {MAPS}")).await,
        403,
        "what is not authorized uses up no fault"
    );
    assert_eq!(code(&carol, &format!("GET {MAPS}")).await, 401);
    assert!(
        cluster
            .client()
            .list_api_groups()
            .await
            .unwrap()
            .groups
            .iter()
            .all(|group| !group.name.contains("fault"))
    );
    assert_eq!(code(&carol, &format!("DELETE {}", Fault::PATH)).await, 200);
    Api::<Secret>::all(carol)
        .list(&Default::default())
        .await
        .unwrap();
}

#[tokio::test]
async fn a_rule_that_cannot_work_is_refused_with_the_cause() {
    let (cluster, _) = start().await;
    let conflict = || Fault::new(Effect::Conflict);
    for (fault, cause) in [
        (Fault::new(Effect::Fail(200)), "400 to 599"),
        (Fault::new(Effect::Delay(Duration::MAX)), "an hour"),
        (conflict().verb("get"), "not to the verb \"get\""),
        (
            conflict().resource("deployment"),
            "no resource has the plural",
        ),
        (conflict().user(&"a".repeat(513)), "512 bytes"),
        (conflict().times(0), "at least 1"),
        (conflict().rate(1.5, 0), "at most 1"),
    ] {
        let message = cluster.add_fault(fault).await.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    for _ in 0..256 {
        cluster
            .add_fault(conflict().resource("boats.example.com"))
            .await
            .unwrap();
    }
    assert!(
        cluster
            .add_fault(conflict())
            .await
            .unwrap_err()
            .to_string()
            .contains("256 rules")
    );
    let plain = Cluster::start(bare()).await.unwrap();
    assert!(
        plain
            .add_fault(conflict())
            .await
            .unwrap_err()
            .to_string()
            .contains("faults are off")
    );
}
