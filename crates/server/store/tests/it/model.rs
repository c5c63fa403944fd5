//! Seeded writes, paged lists and watches, compared with a plain map for each revision.

use std::collections::BTreeMap;

use fastrand::Rng;
use skiff_store::{Backend, Error, Page, Revision, Start, Watch, Within};

use crate::text::*;

type State = BTreeMap<String, (Revision, String)>;

pub(crate) async fn seeded_histories_match_the_model(backend: Backend) {
    for seed in 0..4 {
        let store = open(backend.clone()).await;
        let entries = store
            .list(&pods(Within::All, &[]), Page::default(), |_| true)
            .unwrap()
            .items;
        let state = entries.iter().map(|it| {
            (
                it.key.to_string(),
                (it.revision, it.object.as_str().to_owned()),
            )
        });
        let states = BTreeMap::from([(store.revision(), state.collect())]);
        let mut run = Run {
            random: Rng::with_seed(seed),
            store,
            states,
            watches: Vec::new(),
        };
        for step in 0..400 {
            let context = format!("seed {seed}, step {step}");
            match run.random.u8(..10) {
                0 => run.start_watch(&context),
                1 | 2 => run.check_pages(&context),
                _ => run.write(&context).await,
            }
        }
        run.check_watches(seed).await;
        run.store.close().await;
        let again = open(backend.clone()).await;
        assert_eq!(listed(&again), listed(&run.store), "seed {seed}");
        again.close().await;
    }
}

struct Run {
    random: Rng,
    store: TextStore,
    states: BTreeMap<Revision, State>,
    watches: Vec<(Selector, Watch<Text>)>,
}

#[derive(Debug)]
struct Selector {
    within: Within,
    words: Vec<&'static str>,
    /// The filter drops values that have this word.
    without: &'static str,
}

impl Selector {
    /// The matching entries as they are shown, by key.
    fn select(&self, state: &State) -> BTreeMap<String, String> {
        let matches = |value: &str| {
            self.words.iter().all(|word| value.contains(word)) && !value.contains(self.without)
        };
        let selected = state
            .iter()
            .filter(|(key, (_, value))| self.covers(key) && matches(value));
        selected
            .map(|(key, (revision, value))| (key.clone(), format!("{key}@{revision}={value}")))
            .collect()
    }

    fn covers(&self, key: &str) -> bool {
        match &self.within {
            Within::All => true,
            Within::Prefix(prefix) => key.starts_with(prefix),
            Within::Key(wanted) => key == wanted,
        }
    }
}

impl Run {
    async fn write(&mut self, context: &str) {
        let (&revision, state) = self.states.last_key_value().unwrap();
        let mut state = state.clone();
        let key = self.key();
        let words = ["#common", "#common", "#rare", "plain"]
            .into_iter()
            .zip([2, 4, 9, 3]);
        let value = words
            .filter(|(_, odds)| self.random.u8(..odds) == 0)
            .map(|it| it.0)
            .collect::<Vec<_>>()
            .join(" ");
        let present = state.get(&key).map(|(revision, _)| *revision);
        let expected = present.filter(|_| self.random.u8(..8) > 0).unwrap_or(1);
        let verb = self.random.u8(..5);
        let got = match verb {
            0 | 1 => self
                .store
                .create(&key, text(&value))
                .await
                .map(|entry| entry.revision),
            2 | 3 => self
                .store
                .update(&key, expected, text(&value))
                .await
                .map(|entry| entry.revision),
            _ => self.store.delete(&key, expected).await,
        };
        let wanted = match (verb, present) {
            (0 | 1, Some(_)) => Err(Error::Exists),
            (2.., None) => Err(Error::NotFound),
            (2.., Some(present)) if present != expected => Err(Error::Conflict),
            _ => Ok(revision + 1),
        };
        assert_eq!(got, wanted, "{context}");
        if let Ok(revision) = got {
            if verb == 4 {
                state.remove(&key)
            } else {
                state.insert(key.clone(), (revision, value))
            };
            assert_eq!(
                self.store.get(&key).map(|it| it.revision),
                state.get(&key).map(|it| it.0),
                "{context}"
            );
            self.states.insert(revision, state);
        }
    }

    fn check_pages(&mut self, context: &str) {
        let selector = self.selector();
        let at = self.revision();
        let limit = self.random.usize(1..12);
        let scope = pods(selector.within.clone(), &selector.words);
        let state = &self.states[&at];
        let mut got = Vec::new();
        let mut from = None::<String>;
        loop {
            let page = Page {
                at: Some(at),
                from: from.as_deref(),
                limit: Some(limit),
                count_remaining: true,
                ..Page::default()
            };
            let page = self
                .store
                .list(&scope, page, |it| {
                    !it.object.as_str().contains(selector.without)
                })
                .unwrap();
            got.extend(show_all(&page.items));
            assert!(
                page.revision == at && (from.is_none() || !page.items.is_empty()),
                "{context}"
            );
            if !page.more {
                break;
            }
            let last = &*page.items.last().unwrap().key;
            let remaining = state
                .keys()
                .filter(|key| key.as_str() > last && selector.covers(key))
                .count();
            assert_eq!(
                (page.items.len(), page.remaining),
                (limit, Some(remaining)),
                "{context}"
            );
            from = Some(format!("{last}\0"));
        }
        assert_eq!(
            got,
            Vec::from_iter(selector.select(state).into_values()),
            "{context}: {selector:?}"
        );
    }

    fn start_watch(&mut self, context: &str) {
        let selector = self.selector();
        let start =
            [Start::Now, Start::WithState, Start::After(self.revision())][self.random.usize(..3)];
        let scope = pods(selector.within.clone(), &selector.words);
        let without = selector.without;
        let mut watch = self
            .store
            .watch(scope, start, move |it| {
                !it.object.as_str().contains(without)
            })
            .unwrap();
        let revision = if let Start::After(revision) = start {
            revision
        } else {
            self.store.revision()
        };
        let mut state = Vec::from_iter(selector.select(&self.states[&revision]).into_values());
        state.retain(|_| matches!(start, Start::WithState));
        assert_eq!(
            (watch.start_revision(), show_all(&watch.take_state())),
            (revision, state),
            "{context}"
        );
        self.watches.push((selector, watch));
    }

    async fn check_watches(&mut self, seed: u64) {
        for (selector, watch) in &mut self.watches {
            let mut wanted = Vec::new();
            let mut before = selector.select(&self.states[&watch.start_revision()]);
            for (revision, state) in self.states.range(watch.start_revision()..) {
                let after = selector.select(state);
                for (key, new) in after
                    .iter()
                    .filter(|(key, new)| before.get(*key) != Some(new))
                {
                    let kind = if before.contains_key(key) {
                        "Modified"
                    } else {
                        "Added"
                    };
                    wanted.push(format!("{revision} {kind} {new}"));
                }
                let gone = before.iter().filter(|(key, _)| !after.contains_key(*key));
                wanted.extend(gone.map(|(_, old)| format!("{revision} Deleted {old}")));
                before = after;
            }
            assert_eq!(drain(watch).await, wanted, "seed {seed}: {selector:?}");
            assert_eq!(watch.bookmark(), Some(self.store.revision()));
        }
    }

    fn key(&mut self) -> String {
        format!(
            "pods/{}/{}",
            self.random.choice(["a", "a-b", "ab"]).unwrap(),
            self.random.u8(..15)
        )
    }

    fn revision(&mut self) -> Revision {
        *self.random.choice(self.states.keys()).unwrap()
    }

    fn selector(&mut self) -> Selector {
        let within = match self.random.u8(..4) {
            0 => Within::Key(self.key()),
            1 => Within::Prefix(
                self.random
                    .choice(["pods/a/", "pods/a", "pods/ab/1", "pods/z/"])
                    .unwrap()
                    .to_owned(),
            ),
            _ => Within::All,
        };
        let words = ["#common", "#rare"]
            .into_iter()
            .filter(|_| self.random.u8(..3) == 0)
            .collect();
        Selector {
            within,
            words,
            without: self.random.choice(["plain", "nothing"]).unwrap(),
        }
    }
}
