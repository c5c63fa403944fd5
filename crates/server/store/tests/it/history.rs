//! How much history is kept, and for how long.

use std::time::Duration;

use skiff_store::{Backend, Error, Memory, Page, PageTurn, Revision, Scope, Start, Usage};

use crate::text::*;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

async fn empty() -> TextStore {
    open(Backend::Memory(Memory::default())).await
}

/// Creates one key and replaces its value `count` times. Returns the revision from before.
async fn churn(store: &TextStore, key: &str, count: usize, bytes: usize) -> Revision {
    let before = store.revision();
    let value = text(&"x".repeat(bytes)).value;
    let same = || Text::sharing(&value);

    let mut revision = store.create(key, same()).await.unwrap().revision;
    for _ in 0..count {
        revision = store.update(key, revision, same()).await.unwrap().revision;
        assert!(store.history_bytes() <= store.history_budget());
    }
    before
}

async fn tidy_after(store: &TextStore, seconds: u64) {
    tokio::time::advance(Duration::from_secs(seconds)).await;
    store.tidy(|_| true);
}

fn reaches(store: &TextStore, collection: &str, revision: Revision) -> bool {
    store
        .list(
            &Scope::all(collection),
            Page {
                at: Some(revision),
                ..Page::default()
            },
            |_| true,
        )
        .is_ok()
}

#[tokio::test(start_paused = true)]
async fn all_histories_share_one_budget_and_what_is_stale_makes_room() {
    let store = empty().await;
    create(&store, "quiet/a", "").await;
    for number in 0..40 {
        churn(&store, &format!("kind{number}/a"), 100, 100 * KIB).await;
        tokio::time::advance(Duration::from_secs(1)).await;
    }

    let before_burst = churn(&store, "pods/a", 200, 100 * KIB).await;
    assert_eq!(store.history_budget(), 64 * MIB + 42 * KIB);
    assert!(store.history_bytes() > 63 * MIB);
    assert!(reaches(&store, "pods/", before_burst));
    assert!(reaches(&store, "quiet/", 1));
    assert!(!reaches(&store, "kind0/", 2));
}

#[tokio::test(start_paused = true)]
async fn floods_do_not_take_the_history_of_ordinary_collections() {
    let store = empty().await;
    let before = churn(&store, "pods/a", 1000, 4 * KIB).await;
    for key in ["secrets/a", "configmaps/a", "widgets/a"] {
        churn(&store, key, 100, MIB).await;
        tokio::time::advance(Duration::from_secs(1)).await;
    }
    assert!(reaches(&store, "pods/", before));
}

#[tokio::test(start_paused = true)]
async fn old_history_goes_without_a_new_change_except_for_a_short_tail() {
    let store = empty().await;
    let before = churn(&store, "pods/a", 500, 10).await;
    let last_pod = store.revision();
    churn(&store, "secrets/a", 3, MIB).await;

    tidy_after(&store, 299).await;
    assert!(reaches(&store, "pods/", before) && reaches(&store, "secrets/", before));

    tidy_after(&store, 2).await;
    let too_old = store.watch(Scope::all("pods/"), Start::After(before), |_| true);
    assert_eq!(
        too_old.err(),
        Some(Error::Expired {
            floor: last_pod - 100
        })
    );
    assert_eq!(
        store.usage("secrets/"),
        Usage {
            entries: 1,
            history_bytes: 0
        }
    );
    assert!(reaches(&store, "secrets/", store.revision()));
}

#[tokio::test(start_paused = true)]
async fn a_large_history_goes_when_it_is_idle_but_not_from_under_a_reader() {
    let store = empty().await;
    let mut slow = watch_pods(&store, Start::Now);
    let before = churn(&store, "pods/a", 2000, 4 * KIB).await;

    tidy_after(&store, 60).await;
    assert_eq!(drain(&mut slow).await.len(), 2001);

    for turn in [
        PageTurn::First,
        PageTurn::First,
        PageTurn::Middle,
        PageTurn::Last,
    ] {
        store.note_page("pods/", turn);
        tidy_after(&store, 30).await;
        assert!(reaches(&store, "pods/", before), "{turn:?}");
    }

    store.note_page("pods/", PageTurn::Last);
    tidy_after(&store, 0).await;
    assert_eq!(store.history_bytes(), 0);

    create(&store, "pods/b", "").await;
    assert_eq!(drain(&mut slow).await, ["2003 Added pods/b@2003="]);
}

#[tokio::test(start_paused = true)]
async fn a_collection_is_forgotten_once_it_is_unwanted_empty_and_unwatched() {
    let store = empty().await;
    store.track("nodes/");
    let forget = || store.tidy(|name| name == "nodes/");
    let before = churn(&store, "pods/a", 10, KIB).await;
    assert_eq!(forget(), 0, "it has an entry");

    let mut watch = watch_pods(&store, Start::Now);
    let deleted = store.delete("pods/a", store.revision()).await.unwrap();
    assert_eq!(forget(), 0, "it has a watcher");
    assert_eq!(drain(&mut watch).await.len(), 1);

    drop(watch);
    assert_eq!(forget(), 1);
    assert_eq!(store.history_bytes(), 0);

    // Its changes are gone, and nobody is told that there were none.
    let resumed = store.watch(Scope::all("pods/"), Start::After(before), |_| true);
    assert_eq!(resumed.err(), Some(Error::Expired { floor: deleted }));
    assert!(reaches(&store, "nodes/", before));
}
