//! A value that another writer makes unreadable while the store is open.

use skiff_store::{Error, Page, Scope, Start, WatchEnd, Within};

use crate::etcd_server::EtcdServer;
use crate::text::*;

#[tokio::test]
async fn an_unreadable_value_fails_what_covers_it_and_is_never_announced_as_deleted() {
    let server = EtcdServer::start().await;
    let mut etcd = server.client().await;
    let store = open(server.backend()).await;
    for key in ["pods/x/a", "pods/x/b", "pods/x/c", "pods/y/a"] {
        create(&store, key, "one").await;
    }
    let before = store.revision();
    let mut watch = watch_pods(&store, Start::Now);
    let calls = observe(&store);
    calls();

    etcd.put("/registry/pods/x/b", "garbage", None)
        .await
        .unwrap();
    assert_eq!(soon(watch.next()).await.err(), Some(WatchEnd::Unreadable));
    let failure = Some(Error::Unreadable(store.try_get("pods/x/b").unwrap_err()));
    assert!(calls().is_empty());

    let list = |scope: &Scope, page| {
        store
            .list(scope, page, |_| true)
            .map(|listing| listing.items.len())
    };
    let all = Scope::all("pods/");
    let limited = |limit| Page {
        limit: Some(limit),
        ..Page::default()
    };
    assert_eq!(list(&all, Page::default()).err(), failure);
    assert_eq!(list(&all, limited(1)), Ok(1));
    assert_eq!(list(&all, limited(2)).err(), failure);
    assert_eq!(
        list(
            &all,
            Page {
                skip_unreadable: true,
                ..Page::default()
            }
        ),
        Ok(3)
    );
    for start in [Start::Now, Start::WithState, Start::After(before)] {
        assert_eq!(store.watch(all.clone(), start, |_| true).err(), failure);
    }

    let elsewhere = pods(Within::Prefix("pods/y/".into()), &[]);
    assert_eq!(list(&elsewhere, Page::default()), Ok(1));
    assert!(
        store
            .watch(elsewhere, Start::After(before), |_| true)
            .is_ok()
    );

    etcd.delete("/registry/pods/x/b", None).await.unwrap();
    store.barrier().await.unwrap();
    assert_eq!(calls(), ["pods/x/b@3=one to none"]);
    assert_eq!(list(&all, Page::default()), Ok(3));
    let resumed = store.watch(all, Start::After(before), |_| true);
    assert_eq!(
        resumed.err(),
        Some(Error::Expired {
            floor: store.revision()
        })
    );
}
