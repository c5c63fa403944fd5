//! The cache at size: what it keeps, what it visits, and what happens at its limits.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::future::join_all;
use skiff_store::{Codec, Error, Page, Scope, Start, Store, WatchEnd, Within};
use tempfile::{TempDir, tempdir};

use crate::text::*;

async fn empty() -> (TempDir, TextStore) {
    let directory = tempdir().unwrap();
    let store = open(embedded(directory.path())).await;
    (directory, store)
}

fn numbered(number: usize) -> (String, String) {
    (
        format!("pods/{:05}", number * 7919 % 100_000),
        String::new(),
    )
}

#[tokio::test]
async fn a_stalled_watcher_recovers_from_a_burst_without_a_gap() {
    let (_directory, store) = empty().await;
    let mut stalled = watch_pods(&store, Start::Now);
    fill(&store, 5000, numbered).await;
    for watch in [&mut stalled, &mut watch_pods(&store, Start::After(1))] {
        let mut revisions = Vec::new();
        while watch.bookmark().is_none() {
            let batch = watch.next().await.unwrap();
            assert!((1..=512).contains(&batch.len()));
            revisions.extend(batch.iter().map(|event| event.revision));
        }
        assert_eq!(revisions, Vec::from_iter(2..=5001));
    }
}

#[tokio::test]
async fn a_busy_collection_expires_its_own_history_only() {
    let (_directory, store) = empty().await;
    create(&store, "nodes/a", "quiet").await;
    let mut stalled = watch_pods(&store, Start::Now);
    fill(&store, 16_384 + 10, numbered).await;
    assert_eq!(stalled.next().await.err(), Some(WatchEnd::Lagged));
    let at = |at| {
        store.list(
            &Scope::all("pods/"),
            Page {
                at: Some(at),
                ..Page::default()
            },
            |_| true,
        )
    };
    assert_eq!(at(11).err(), Some(Error::Expired { floor: 12 }));
    assert_eq!(at(12).unwrap().items.len(), 10);
    let mut quiet = store
        .watch(Scope::all("nodes/"), Start::After(1), |_| true)
        .unwrap();
    assert_eq!(drain(&mut quiet).await, ["2 Added nodes/a@2=quiet"]);
}

#[tokio::test]
async fn neither_history_nor_a_stalled_watcher_keeps_large_values_for_ever() {
    let (_directory, store) = empty().await;
    let mut stalled = watch_pods(&store, Start::Now);
    let large = "x".repeat(1 << 20);
    let first = Arc::downgrade(&store.create("pods/a", text(&large)).await.unwrap());
    for revision in 2..36 {
        store
            .update("pods/a", revision, text(&large))
            .await
            .unwrap();
    }
    assert!(first.upgrade().is_none());
    assert_eq!(stalled.next().await.err(), Some(WatchEnd::Lagged));
}

#[tokio::test]
async fn a_long_list_shows_one_revision_while_writes_go_on() {
    let (_directory, store) = empty().await;
    fill(&store, 3000, numbered).await;
    let before = store
        .list(&Scope::all("pods/"), Page::default(), |_| true)
        .unwrap()
        .items;
    assert!(before.len() == 3000 && before.is_sorted_by_key(|entry| &entry.key));
    let reader = store.clone();
    let runtime = tokio::runtime::Handle::current();
    let doomed = before[900..2100].to_vec();
    let list = tokio::task::spawn_blocking(move || {
        let started = Cell::new(false);
        reader.list(&Scope::all("pods/"), Page::default(), |_| {
            if !started.replace(true) {
                runtime.block_on(join_all(
                    doomed
                        .iter()
                        .map(|entry| reader.delete(&entry.key, entry.revision)),
                ));
                runtime.block_on(fill(&reader, 1500, |number| {
                    (format!("pods/5{number}x"), String::new())
                }));
            }
            true
        })
    });
    assert_eq!(
        show_all(&soon(list).await.unwrap().unwrap().items),
        show_all(&before)
    );
    assert_eq!(listed(&store).len(), 3000 - 1200 + 1500);
}

/// Counts how often the store looks at an object's terms, which it does whenever it considers the object.
struct Counting(Arc<AtomicUsize>);

impl Codec for Counting {
    type Object = Text;

    fn collection<'k>(&self, key: &'k str) -> Option<&'k str> {
        TextCodec.collection(key)
    }

    fn decode(&self, key: &str, value: Bytes) -> Result<Text, String> {
        TextCodec.decode(key, value)
    }

    fn value(&self, object: &Text) -> Bytes {
        TextCodec.value(object)
    }

    fn terms<'o>(&self, object: &'o Text) -> &'o [u64] {
        self.0.fetch_add(1, Ordering::Relaxed);
        TextCodec.terms(object)
    }
}

#[tokio::test]
async fn work_follows_what_is_wanted_and_not_what_exists() {
    let (directory, store) = empty().await;
    fill(&store, 3000, |number| {
        (numbered(number).0, format!("#all #group{}", number % 250))
    })
    .await;
    store.close().await;
    let looks = Arc::new(AtomicUsize::new(0));
    let store = Store::open(embedded(directory.path()), Counting(looks.clone()))
        .await
        .unwrap();
    let at_most = |most: usize, what: &str| {
        let looks = looks.swap(0, Ordering::Relaxed);
        assert!(looks <= most, "{what} looked {looks} times");
    };
    at_most(3000, "loading");

    let by_term = store
        .list(
            &pods(Within::All, &["#all", "#group7"]),
            Page::default(),
            |_| true,
        )
        .unwrap();
    assert_eq!(by_term.items.len(), 12);
    at_most(24, "a list by term");

    let page = Page {
        from: Some("pods/5"),
        limit: Some(10),
        ..Page::default()
    };
    assert_eq!(
        store
            .list(&pods(Within::All, &["#all"]), page, |_| true)
            .unwrap()
            .items
            .len(),
        10
    );
    at_most(11, "a page");

    let scopes = (0..1000).flat_map(|number| {
        [
            pods(Within::All, &["#new", &format!("#node{number}")]),
            pods(Within::Prefix(format!("pods/{number}/")), &["#new"]),
            pods(Within::Key(format!("pods/{number}/a")), &["#new"]),
        ]
    });
    let mut watches: Vec<_> = scopes
        .map(|scope| store.watch(scope, Start::Now, |_| true).unwrap())
        .collect();
    store.create("pods/7/a", text("#new #node7")).await.unwrap();
    at_most(12, "a write");
    assert_eq!(
        watches
            .iter_mut()
            .filter_map(|watch| watch.bookmark().is_none().then_some(()))
            .count(),
        3
    );
}
