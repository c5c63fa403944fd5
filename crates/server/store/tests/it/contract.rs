//! What every back end must do. Each case starts on an empty one.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::join_all;
use skiff_store::{Backend, Error, Guard, Page, Scope, Start, WatchEnd, Within};

use crate::model::seeded_histories_match_the_model;
use crate::text::*;

macro_rules! on_every_back_end {
    ($($case:ident),* $(,)?) => {
        mod embedded {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $case() {
                let directory = tempfile::tempdir().unwrap();
                super::$case(crate::text::embedded(directory.path())).await;
            }
        )*}
        mod memory {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $case() {
                super::$case(skiff_store::Backend::Memory(Default::default())).await;
            }
        )*}
        mod etcd {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $case() {
                let server = crate::etcd_server::EtcdServer::start().await;
                super::$case(server.backend()).await;
            }
        )*}
    };
}

on_every_back_end![
    refused_writes_change_nothing,
    a_guarded_write_happens_only_while_every_guard_holds,
    no_guarded_write_follows_the_change_of_its_guard,
    own_writes_are_cached_without_decoding,
    racing_updates_lose_nothing,
    dropped_writes_leave_the_cache_whole,
    observers_hear_before_the_writer_does,
    a_watch_may_start_ahead_of_the_cache,
    lists_and_watches_agree_during_writes,
    a_restart_keeps_entries_and_the_revision,
    an_undecodable_value_is_never_absent,
    closing_ends_everything,
    seeded_histories_match_the_model,
];

async fn refused_writes_change_nothing(backend: Backend) {
    let store = open(backend).await;
    assert_eq!(store.revision(), 1);
    assert_eq!(create(&store, "pods/a", "one").await, 2);
    let huge = |mebibytes: usize| text(&"x".repeat(mebibytes << 20));
    let cases = [
        (
            store.create("pods/a", text("two")).await.err(),
            Error::Exists,
        ),
        (
            store.update("pods/a", 1, text("two")).await.err(),
            Error::Conflict,
        ),
        (
            store.update("pods/a", u64::MAX, text("two")).await.err(),
            Error::Conflict,
        ),
        (
            store.update("pods/b", 2, text("two")).await.err(),
            Error::NotFound,
        ),
        (
            store.update("pods/b", 0, text("two")).await.err(),
            Error::NotFound,
        ),
        (store.delete("pods/a", 0).await.err(), Error::Conflict),
        (store.delete("pods/b", 0).await.err(), Error::NotFound),
        (
            store
                .create("pods/b", text(&"x".repeat(1600 << 10)))
                .await
                .err(),
            Error::TooLarge,
        ),
        (store.create("pods/b", huge(3)).await.err(), Error::TooLarge),
    ];
    for (number, (got, wanted)) in cases.into_iter().enumerate() {
        assert_eq!(got, Some(wanted), "case {number}");
    }
    store.barrier().await.unwrap();
    assert_eq!(
        (store.revision(), listed(&store)),
        (2, vec!["pods/a@2=one".to_owned()])
    );
    assert_eq!(store.create("pods/b", huge(1)).await.unwrap().revision, 3);
}

async fn a_guarded_write_happens_only_while_every_guard_holds(backend: Backend) {
    let store = open(backend.clone()).await;
    let owner = create(&store, "pods/owner", "one").await;
    let first = store.touch("fence", Vec::new()).await.unwrap();
    let touched = store
        .touch("fence", vec![Guard::At("pods/owner".into(), owner)])
        .await
        .unwrap();
    assert_eq!(
        store
            .touch("fence", vec![Guard::At("pods/owner".into(), first)])
            .await,
        Err(Error::Conflict)
    );

    // A key that no collection caches still guards after a restart.
    store.close().await;
    let store = open(backend).await;

    let at = |key: &str, revision| Guard::At(key.into(), revision);
    let since = |key: &str, revision| Guard::NotWrittenSince(key.into(), revision);
    let cases = [
        (vec![at("pods/owner", owner)], true),
        (vec![at("pods/owner", owner + 1)], false),
        (vec![at("pods/absent", 0)], false),
        (vec![since("pods/absent", 0)], true),
        (vec![since("fence", first)], false),
        (vec![since("fence", touched)], true),
        (
            vec![since("fence", u64::MAX), at("pods/owner", owner)],
            true,
        ),
        (vec![since("fence", touched), at("pods/owner", 1)], false),
    ];
    for (number, (guards, holds)) in cases.into_iter().enumerate() {
        let key = format!("pods/{number}");
        let refusal = (!holds).then_some(Error::Conflict);
        assert_eq!(
            store
                .put(&key, None, text("new"), guards.clone())
                .await
                .err(),
            refusal,
            "{guards:?}"
        );
        assert_eq!(store.get(&key).is_some(), holds, "{guards:?}");

        let key = format!("pods/old-{number}");
        let old = create(&store, &key, "old").await;
        assert_eq!(
            store
                .put(&key, Some(old), text("new"), guards.clone())
                .await
                .err(),
            refusal,
            "{guards:?}"
        );
        assert_eq!(store.get(&key).unwrap().revision > old, holds, "{guards:?}");
    }

    let taken = store
        .put(
            "pods/owner",
            None,
            text("two"),
            vec![since("fence", touched)],
        )
        .await;
    assert_eq!(taken.err(), Some(Error::Conflict));
}

async fn no_guarded_write_follows_the_change_of_its_guard(backend: Backend) {
    let store = open(backend).await;
    let owner = create(&store, "pods/owner", "one").await;

    let write_until_refused = async |writer: usize| {
        let mut last = 0;
        for number in 0.. {
            let guards = vec![Guard::At("pods/owner".into(), owner)];
            match store
                .put(
                    &format!("pods/{writer}-{number}"),
                    None,
                    text("new"),
                    guards,
                )
                .await
            {
                Ok(entry) => last = entry.revision,
                Err(error) => {
                    assert_eq!(error, Error::Conflict);
                    break;
                }
            }
        }
        last
    };
    let remove = async {
        store.wait_for(owner + 40).await.unwrap();
        store.delete("pods/owner", owner).await.unwrap()
    };

    let (written, removed) = tokio::join!(join_all((0..8).map(write_until_refused)), remove);
    assert_eq!(written.into_iter().max(), Some(removed - 1));
}

async fn own_writes_are_cached_without_decoding(backend: Backend) {
    let store = open(backend).await;
    let write = async |number| {
        let key = format!("pods/{number}");
        let written = store.create(&key, text("same")).await.unwrap();
        assert!(!written.object.decoded && Arc::ptr_eq(&written, &store.get(&key).unwrap()));
    };
    join_all((0..100).map(write)).await;
}

async fn racing_updates_lose_nothing(backend: Backend) {
    let store = open(backend).await;
    create(&store, "pods/counter", "0").await;
    let count_to_ten = async |store: TextStore| {
        for _ in 0..10 {
            loop {
                let old = store.get("pods/counter").unwrap();
                let next = (old.object.as_str().parse::<u32>().unwrap() + 1).to_string();
                match store.update(&old.key, old.revision, text(&next)).await {
                    Ok(new) => {
                        break assert_eq!(
                            (new.revision, new.object.as_str()),
                            (old.revision + 1, &*next)
                        );
                    }
                    Err(error) => assert_eq!(error, Error::Conflict),
                }
                assert!(
                    store.get(&old.key).unwrap().revision > old.revision,
                    "the cause of a conflict is cached"
                );
            }
        }
    };
    let tasks = join_all((0..8).map(|_| tokio::spawn(count_to_ten(store.clone())))).await;
    assert!(tasks.iter().all(Result::is_ok));
    assert_eq!(listed(&store), ["pods/counter@82=80"]);
}

async fn dropped_writes_leave_the_cache_whole(backend: Backend) {
    let store = open(backend.clone()).await;
    for number in 0..50 {
        let key = format!("pods/{number}");
        let mut write = Box::pin(store.create(&key, text("dropped")));
        if (&mut write).now_or_never().is_none() {
            tokio::task::yield_now().await;
        }
        drop(write);
        assert!(matches!(
            store.create(&key, text("kept")).await,
            Ok(_) | Err(Error::Exists)
        ));
    }
    store.close().await;
    assert_eq!(listed(&store).len(), 50);
    assert_eq!(listed(&open(backend).await), listed(&store));
}

async fn observers_hear_before_the_writer_does(backend: Backend) {
    let store = open(backend).await;
    create(&store, "pods/a", "one").await;
    let calls = observe(&store);
    assert_eq!(calls(), ["none to pods/a@2=one"]);
    store.update("pods/a", 2, text("two")).await.unwrap();
    assert_eq!(calls(), ["pods/a@2=one to pods/a@3=two"]);
    create(&store, "nodes/a", "other").await;
    store.delete("pods/a", 3).await.unwrap();
    assert_eq!(calls(), ["pods/a@3=two to none"]);
}

async fn a_watch_may_start_ahead_of_the_cache(backend: Backend) {
    let store = open(backend).await;
    let mut watch = watch_pods(&store, Start::After(3));
    let mut reached = Box::pin(store.wait_for(3));
    create(&store, "pods/a", "early").await;
    assert_eq!((&mut reached).now_or_never(), None);
    let ahead = store.list(
        &Scope::all("pods/"),
        Page {
            at: Some(3),
            ..Page::default()
        },
        |_| true,
    );
    assert!(matches!(ahead, Err(Error::Unavailable(_))));
    create(&store, "pods/b", "early").await;
    assert_eq!(soon(reached).await, Ok(()));
    create(&store, "pods/c", "wanted").await;
    create(&store, "nodes/a", "other").await;
    assert_eq!(watch.bookmark(), None);
    assert_eq!(drain(&mut watch).await, ["4 Added pods/c@4=wanted"]);
    assert_eq!(watch.bookmark(), Some(5));
}

async fn lists_and_watches_agree_during_writes(backend: Backend) {
    const COUNT: usize = 3000;
    let store = open(backend).await;
    let writer = store.clone();
    let writes = tokio::spawn(async move {
        fill(&writer, COUNT, |n| (format!("pods/{n}"), String::new())).await
    });
    let mut readers = Vec::new();
    while !writes.is_finished() {
        let mut watch = watch_pods(&store, Start::WithState);
        let mut newest = watch.start_revision();
        assert_eq!(watch.take_state().len() as u64 + 1, newest);
        readers.push(tokio::spawn(async move {
            while newest <= COUNT as u64 {
                for event in watch.next().await.unwrap() {
                    newest += 1;
                    assert_eq!(event.revision, newest);
                }
                assert_eq!(watch.bookmark().unwrap_or(newest), newest);
            }
        }));
        soon(store.wait_for((newest + 100).min(COUNT as u64)))
            .await
            .unwrap();
        tokio::task::yield_now().await;
    }
    assert!(soon(join_all(readers)).await.iter().all(Result::is_ok));
}

async fn a_restart_keeps_entries_and_the_revision(backend: Backend) {
    let store = open(backend.clone()).await;
    fill(&store, 1200, |number| {
        (format!("pods/{number}"), format!("#n{number}"))
    })
    .await;
    let doomed = create(&store, "pods/doomed", "").await;
    let revision = store.delete("pods/doomed", doomed).await.unwrap();
    store.close().await;

    let again = open(backend).await;
    assert_eq!(
        (again.revision(), listed(&again)),
        (revision, listed(&store))
    );
    assert_eq!(
        again
            .list(&pods(Within::All, &["#n7"]), Page::default(), |_| true)
            .unwrap()
            .items
            .len(),
        1
    );
    for collection in ["pods/", "unused/"] {
        let too_old = again.watch(Scope::all(collection), Start::After(doomed), |_| true);
        assert_eq!(too_old.err(), Some(Error::Expired { floor: revision }));
    }
    let mut resumed = watch_pods(&again, Start::After(revision));
    create(&again, "pods/doomed", "back").await;
    assert_eq!(
        drain(&mut resumed).await,
        ["1204 Added pods/doomed@1204=back"]
    );
}

async fn an_undecodable_value_is_never_absent(backend: Backend) {
    let store = open(backend.clone()).await;
    for (key, value) in [
        ("pods/a", "garbage"),
        ("pods/b", "fine"),
        ("foreign/a", "not ours"),
    ] {
        create(&store, key, value).await;
    }
    store.close().await;
    let store = open(backend).await;
    let unreadable = store.try_get("pods/a").unwrap_err();
    assert_eq!(
        store
            .list(&Scope::all("pods/"), Page::default(), |_| false)
            .err(),
        Some(Error::Unreadable(unreadable))
    );
    assert!(store.get("pods/b").is_some());
    assert!(store.get("foreign/a").is_none());
    assert_eq!(
        store.create("pods/a", text("new")).await.err(),
        Some(Error::Exists)
    );
}

async fn closing_ends_everything(backend: Backend) {
    let store = open(backend).await;
    let mut watch = watch_pods(&store, Start::Now);
    assert!(store.healthy());
    let (event, reached, ()) =
        soon(async { tokio::join!(watch.next(), store.wait_for(9), store.close()) }).await;
    assert_eq!(event.err(), Some(WatchEnd::Closed));
    assert!(!store.healthy());
    let watch = store.watch(Scope::all("nodes/"), Start::Now, |_| true);
    for error in [
        reached.err(),
        watch.err(),
        store.create("pods/a", text("")).await.err(),
    ] {
        assert_eq!(
            error,
            Some(Error::Unavailable("the store is closed".to_owned()))
        );
    }
}
