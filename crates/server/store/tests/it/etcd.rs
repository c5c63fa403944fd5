//! What only etcd can do to a store: other writers, foreign keys, compaction and failing members.

use std::time::Duration;

use etcd_client::{GetOptions, Txn, TxnOp};
use skiff_store::{Backend, Error, EtcdConfig, Start, WatchEnd};

use crate::etcd_server::{EtcdServer, config, free_address};
use crate::relay::{Passage, Relay};
use crate::text::*;

/// A store that reaches `server` through a relay.
async fn relayed(server: &EtcdServer) -> (Relay, TextStore) {
    let relay = Relay::to(&server.address).await;
    let store = open(Backend::Etcd(config(&[&relay.address]))).await;
    (relay, store)
}

#[tokio::test]
async fn two_stores_see_each_other_behind_the_barrier() {
    let server = EtcdServer::start().await;
    let first = open(server.backend()).await;
    let second = open(server.backend()).await;
    let write_then_read = async |number| {
        let key = format!("pods/{number}");
        let revision = create(&first, &key, "one").await;
        second.barrier().await.unwrap();
        assert_eq!(second.get(&key).unwrap().revision, revision);
        let newer = second
            .update(&key, revision, text("two"))
            .await
            .unwrap()
            .revision;
        assert_eq!(first.delete(&key, revision).await, Err(Error::Conflict));
        assert_eq!(first.get(&key).unwrap().revision, newer);
    };
    futures::future::join_all((0..200).map(write_then_read)).await;
    assert_eq!(listed(&first), listed(&second));
}

#[tokio::test]
async fn foreign_keys_move_the_revision_and_nothing_else() {
    let server = EtcdServer::start().await;
    let mut etcd = server.client().await;
    let foreign: [&[u8]; 5] = [
        b"\0",
        b"/registry0pods/a",
        b"/registry-b/pods/a",
        b"/registry/foreign/a",
        b"/registry/pods/\xff",
    ];
    let store = open(server.backend()).await;
    let mut watch = watch_pods(&store, Start::Now);
    for (revision, key) in (2..).zip(foreign) {
        etcd.put(key, "theirs", None).await.unwrap();
        store.barrier().await.unwrap();
        assert_eq!(
            (store.revision(), watch.bookmark()),
            (revision, Some(revision))
        );
    }
    assert!(listed(&open(server.backend()).await).is_empty());
}

#[tokio::test]
async fn keys_go_under_the_prefix() {
    let server = EtcdServer::start().await;
    for (prefix, key) in [
        ("/registry", "/registry/pods/a"),
        ("a/b/", "/a/b/pods/a"),
        ("/", "/pods/a"),
    ] {
        let backend = Backend::Etcd(EtcdConfig {
            prefix: prefix.to_owned(),
            ..config(&[&server.address])
        });
        create(&open(backend.clone()).await, "pods/a", prefix).await;
        assert_eq!(
            server.client().await.get(key, None).await.unwrap().kvs()[0].value(),
            prefix.as_bytes()
        );
        assert_eq!(listed(&open(backend).await).len(), 1);
    }
}

#[tokio::test]
async fn a_revision_with_several_keys_arrives_whole() {
    let server = EtcdServer::start().await;
    let store = open(server.backend()).await;
    create(&store, "pods/a", "one").await;
    create(&store, "pods/b", "one").await;
    let mut watch = watch_pods(&store, Start::Now);
    let changes = [
        TxnOp::delete("/registry/pods/a", None),
        TxnOp::put("/registry/nodes/a", "two", None),
        TxnOp::delete("/registry/pods/b", None),
        TxnOp::put("/registry/pods/c", "two", None),
    ];
    server
        .client()
        .await
        .txn(Txn::new().and_then(changes))
        .await
        .unwrap();
    let batch: Vec<_> = soon(watch.next())
        .await
        .unwrap()
        .iter()
        .map(show_event)
        .collect();
    assert_eq!(
        batch,
        [
            "4 Deleted pods/a@2=one",
            "4 Deleted pods/b@3=one",
            "4 Added pods/c@4=two"
        ]
    );
    assert!(store.get("nodes/a").is_some());
}

#[tokio::test]
async fn a_lost_watch_resumes_or_reloads_after_compaction() {
    let server = EtcdServer::start().await;
    let mut etcd = server.client().await;
    let (relay, store) = relayed(&server).await;
    create(&store, "pods/kept", "one").await;
    create(&store, "pods/gone", "one").await;
    let mut watch = watch_pods(&store, Start::Now);

    relay.set(Passage::Cut);
    until(async || !store.healthy()).await;
    etcd.put("/registry/pods/new", "one", None).await.unwrap();
    relay.set(Passage::Open);
    store.barrier().await.unwrap();
    assert_eq!(drain(&mut watch).await, ["4 Added pods/new@4=one"]);

    let calls = observe(&store);
    calls();
    relay.set(Passage::Cut);
    until(async || !store.healthy()).await;
    // A deletion right at the compaction point is the change that etcd is most apt to forget.
    etcd.delete("/registry/pods/gone", None).await.unwrap();
    etcd.compact(
        5,
        Some(etcd_client::CompactionOptions::new().with_physical()),
    )
    .await
    .unwrap();
    relay.set(Passage::Open);
    store.barrier().await.unwrap();
    assert_eq!(soon(watch.next()).await.err(), Some(WatchEnd::Expired));
    assert_eq!(calls(), ["pods/gone@3=one to none"]);
    assert_eq!(listed(&store), ["pods/kept@2=one", "pods/new@4=one"]);
}

#[tokio::test]
async fn a_write_whose_answer_is_lost_is_unknown_and_happens_once() {
    let server = EtcdServer::start().await;
    let (relay, store) = relayed(&server).await;
    create(&store, "pods/a", "one").await;
    relay.set(Passage::OneWay);
    let cut_once_stored = async {
        until(async || {
            server
                .client()
                .await
                .get("/registry/pods/b", None)
                .await
                .unwrap()
                .count()
                == 1
        })
        .await;
        relay.set(Passage::Cut);
    };
    let (result, ()) = tokio::join!(store.create("pods/b", text("one")), cut_once_stored);
    assert!(matches!(result, Err(Error::Unknown(_))), "{result:?}");
    relay.set(Passage::Open);
    store.barrier().await.unwrap();
    assert_eq!(listed(&store), ["pods/a@2=one", "pods/b@3=one"]);
}

#[tokio::test]
async fn a_replaced_etcd_is_loaded_afresh() {
    let mut server = EtcdServer::start().await;
    let store = open(server.backend()).await;
    fill(&store, 3, |number| {
        (format!("pods/{number}"), String::new())
    })
    .await;
    let mut watch = watch_pods(&store, Start::Now);
    server.wipe();
    server.resume().await;
    assert_eq!(soon(watch.next()).await.err(), Some(WatchEnd::Expired));
    create(&store, "pods/a", "one").await;
    assert_eq!(listed(&store), ["pods/a@2=one"]);
}

#[tokio::test]
async fn a_store_outlives_any_one_member_and_notices_a_lost_quorum() {
    let mut members = EtcdServer::cluster(3).await;
    let dead = free_address();
    let endpoints: Vec<&str> = [&dead]
        .into_iter()
        .chain(members.iter().map(|it| &it.address))
        .map(|it| &**it)
        .collect();
    let store = open(Backend::Etcd(config(&endpoints))).await;
    let mut watch = watch_pods(&store, Start::Now);
    for (number, member) in members.iter_mut().enumerate() {
        member.kill();
        until(async || store.barrier().await.is_ok()).await;
        let key = format!("pods/{number}");
        until(async || {
            matches!(
                store.create(&key, text("")).await,
                Ok(_) | Err(Error::Exists)
            )
        })
        .await;
        member.resume().await;
    }
    assert_eq!(
        drain(&mut watch).await,
        [
            "2 Added pods/0@2=",
            "3 Added pods/1@3=",
            "4 Added pods/2@4="
        ]
    );

    members.truncate(1);
    until(async || !store.healthy()).await;
    let (read, write) = tokio::join!(store.barrier(), store.create("pods/late", text("")));
    assert!(
        matches!(
            (&read, &write),
            (Err(Error::Unavailable(_)), Err(Error::Unavailable(_)))
        ),
        "{read:?} {write:?}"
    );
}

#[tokio::test]
async fn servers_take_turns_to_compact() {
    let server = EtcdServer::start().await;
    let mut etcd = server.client().await;
    let compaction_interval = Duration::from_millis(100);
    let backend = Backend::Etcd(EtcdConfig {
        compaction_interval,
        ..config(&[&server.address])
    });
    let stores = [open(backend.clone()).await, open(backend).await];
    for (number, store) in stores.iter().enumerate() {
        let mut watch = watch_pods(store, Start::Now);
        let revision = create(store, &format!("pods/{number}"), "")
            .await
            .cast_signed();
        let old = GetOptions::new().with_revision(revision);
        until(async || {
            etcd.get("any", Some(old.clone()))
                .await
                .is_err_and(|it| it.to_string().contains("compacted"))
        })
        .await;
        let turn = etcd.get("compact_rev_key", None).await.unwrap();
        assert!(turn.kvs()[0].value_str().unwrap().parse::<i64>().unwrap() > revision);
        assert!(!drain(&mut watch).await.is_empty());
        store.close().await;
    }
}

#[tokio::test]
async fn etcd_stops_growing_under_churn() {
    let server = EtcdServer::start().await;
    let mut etcd = server.client().await;
    let compaction_interval = Duration::from_millis(50);
    let store = open(Backend::Etcd(EtcdConfig {
        compaction_interval,
        ..config(&[&server.address])
    }))
    .await;
    let padding = "x".repeat(50_000);
    for round in 0..20 {
        let churn = async |number| {
            let key = format!("pods/{round}-{number}");
            store
                .delete(&key, create(&store, &key, &padding).await)
                .await
                .unwrap();
        };
        futures::future::join_all((0..20).map(churn)).await;
        let old = GetOptions::new().with_revision(store.revision().cast_signed());
        until(async || etcd.get("any", Some(old.clone())).await.is_err()).await;
    }
    let size = etcd.status().await.unwrap().db_size();
    assert!(
        size < 10 << 20,
        "{size} bytes after 20 MB have come and gone, one at a time"
    );
}

#[tokio::test]
async fn bad_endpoints_are_named() {
    let dead = free_address();
    let cases = [
        (vec![], "--etcd-servers is empty".to_owned()),
        (vec![&*dead], format!("{dead}: Connection refused")),
        (vec!["unix://socket"], "start it with http://".to_owned()),
        (
            vec!["http://not a host"],
            "\"http://not a host\"".to_owned(),
        ),
    ];
    for (endpoints, phrase) in cases {
        let message = refusal(Backend::Etcd(config(&endpoints))).await;
        assert!(message.contains(&phrase), "{message}");
    }
}
