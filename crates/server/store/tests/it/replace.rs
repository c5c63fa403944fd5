//! Reading all of a store at one revision, and putting another content in its place.

use std::sync::Arc;

use bytes::Bytes;
use etcd_client::GetOptions;
use skiff_store::{Backend, Error, Scope, Start, WatchEnd};

use crate::etcd_server::EtcdServer;
use crate::text::*;

fn content(count: usize, value: &str) -> Vec<(Arc<str>, Bytes)> {
    (0..count)
        .map(|number| {
            (
                format!("pods/{number}").into(),
                Bytes::copy_from_slice(value.as_bytes()),
            )
        })
        .collect()
}

#[tokio::test]
async fn a_replacement_lasts_ends_watches_and_lets_revisions_rise() {
    let directory = tempfile::tempdir().unwrap();
    for backend in [
        embedded(directory.path()),
        Backend::Memory(Default::default()),
    ] {
        let mut store = open(backend.clone()).await;
        let old = create(&store, "pods/0", "old").await;
        create(&store, "nodes/gone", "old").await;
        let mut watch = watch_pods(&store, Start::Now);
        let calls = observe(&store);
        calls();
        store.replace(content(2, "new"), 0).await.unwrap();
        assert_eq!(
            calls(),
            ["pods/0@2=old to pods/0@4=new", "none to pods/1@5=new"]
        );
        assert_eq!(soon(watch.next()).await.err(), Some(WatchEnd::Expired));
        assert!(matches!(
            store.watch(Scope::all("nodes/"), Start::After(3), |_| true),
            Err(Error::Expired { .. })
        ));
        assert_eq!(store.delete("pods/0", old).await, Err(Error::Conflict));
        assert_eq!(store.delete("pods/1", 5).await, Ok(7));
        assert_eq!(
            store.replace(content(1, &"x".repeat(2 << 20)), 0).await,
            Err(Error::TooLarge)
        );

        store.close().await;
        store = open(backend.clone()).await;
        assert_eq!(
            show_all(&store.list_everything().unwrap().items),
            ["pods/0@4=new"]
        );
        store.replace(Vec::new(), 100).await.unwrap();
        store.close().await;
        assert_eq!(create(&open(backend).await, "pods/0", "").await, 102);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn everything_is_listed_at_one_revision_while_writes_go_on() {
    let store = open(Backend::Memory(Default::default())).await;
    let writer = store.clone();
    let writes = tokio::spawn(async move {
        for number in 0..3000 {
            create(&writer, &format!("kind-{}/{number}", number % 30), "").await;
        }
    });
    loop {
        let is_last = writes.is_finished();
        let all = store.list_everything().unwrap();
        assert_eq!(
            all.items.len() as u64 + 1,
            all.revision,
            "every revision is one create"
        );
        if is_last {
            return assert_eq!(all.items.len(), 3000);
        }
    }
}

#[tokio::test]
async fn etcd_is_filled_only_if_it_is_empty_or_was_left_half_filled() {
    let server = EtcdServer::start().await;
    let mut etcd = server.client().await;
    let store = open(server.backend()).await;
    let keys = async || {
        let everything = GetOptions::new().with_prefix().with_count_only();
        server
            .client()
            .await
            .get("/registry/", Some(everything))
            .await
            .unwrap()
            .count()
    };
    let interrupt = async || {
        tokio::select! {
            _ = store.replace(content(200_000, "first"), 0) => panic!("it was not interrupted"),
            () = until(async || keys().await > 200) => {}
        }
        // A request may have been on its way.
        until(async || {
            let before = keys().await;
            server
                .client()
                .await
                .put("/elsewhere", "", None)
                .await
                .unwrap();
            keys().await == before
        })
        .await;
        assert_eq!(store.is_half_replaced().await, Ok(true));
    };
    interrupt().await;
    // Somebody else has used the prefix since.
    etcd.put("/registry/foreign/a", "", None).await.unwrap();
    assert_eq!(
        store.replace(content(1, "second"), 0).await,
        Err(Error::Exists)
    );
    etcd.delete("/registry/foreign/a", None).await.unwrap();

    store
        .replace(content(150, &"x".repeat(20_000)), 0)
        .await
        .unwrap();
    assert_eq!(
        (
            store.is_half_replaced().await,
            keys().await,
            listed(&store).len()
        ),
        (Ok(false), 150, 150)
    );
    assert_eq!(
        store.replace(content(1, "third"), 0).await,
        Err(Error::Exists)
    );
    assert_eq!(keys().await, 150);
}
