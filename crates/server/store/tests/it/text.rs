//! A store of text, in which each word that starts with `#` is a term, and short ways to use it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use skiff_store::{
    Backend, Codec, Entry, Event, Page, Revision, Scope, Start, Store, Watch, Within,
};

pub(crate) type TextStore = Store<TextCodec>;
pub(crate) struct TextCodec;

#[derive(Debug)]
pub(crate) struct Text {
    pub(crate) value: Bytes,
    /// Whether it came from the codec and not from a writer.
    pub(crate) decoded: bool,
    terms: Vec<u64>,
}

impl Text {
    /// Without terms, and without a copy of the bytes.
    pub(crate) fn sharing(value: &Bytes) -> Self {
        Self {
            value: value.clone(),
            decoded: false,
            terms: Vec::new(),
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        std::str::from_utf8(&self.value).unwrap()
    }
}

impl Codec for TextCodec {
    type Object = Text;

    fn collection<'k>(&self, key: &'k str) -> Option<&'k str> {
        key.get(..=key.find('/')?)
            .filter(|collection| *collection != "foreign/")
    }

    fn decode(&self, _key: &str, value: Bytes) -> Result<Text, String> {
        match std::str::from_utf8(&value) {
            Ok(value) if value != "garbage" => Ok(Text {
                decoded: true,
                ..text(value)
            }),
            _ => Err("not text".to_owned()),
        }
    }

    fn value(&self, object: &Text) -> Bytes {
        object.value.clone()
    }

    fn terms<'o>(&self, object: &'o Text) -> &'o [u64] {
        &object.terms
    }
}

pub(crate) fn text(value: &str) -> Text {
    let terms = value
        .split(' ')
        .filter(|word| word.starts_with('#'))
        .map(term)
        .collect();
    Text {
        value: Bytes::copy_from_slice(value.as_bytes()),
        decoded: false,
        terms,
    }
}

pub(crate) fn term(word: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(word)
}

pub(crate) fn embedded(directory: &Path) -> Backend {
    Backend::embedded(directory)
}

pub(crate) async fn open(backend: Backend) -> TextStore {
    Store::open(backend, TextCodec).await.unwrap()
}

/// The message with which `backend` is refused, which must be one line.
pub(crate) async fn refusal(backend: Backend) -> String {
    let message = Store::open(backend, TextCodec)
        .await
        .err()
        .expect("the store opened")
        .to_string();
    assert!(!message.contains('\n'), "{message}");
    message
}

pub(crate) fn pods(within: Within, words: &[&str]) -> Scope {
    Scope {
        collection: "pods/".to_owned(),
        within,
        terms: words.iter().copied().map(term).collect(),
    }
}

pub(crate) async fn create(store: &TextStore, key: &str, value: &str) -> Revision {
    store.create(key, text(value)).await.unwrap().revision
}

/// Creates `count` entries, many at a time.
pub(crate) async fn fill(
    store: &TextStore,
    count: usize,
    entry: impl Fn(usize) -> (String, String),
) {
    let entries: Vec<_> = (0..count).map(entry).collect();
    for some in entries.chunks(500) {
        futures::future::join_all(some.iter().map(|(key, value)| create(store, key, value))).await;
    }
}

pub(crate) fn show(entry: &Entry<Text>) -> String {
    format!("{}@{}={}", entry.key, entry.revision, entry.object.as_str())
}

pub(crate) fn show_all(entries: &[Arc<Entry<Text>>]) -> Vec<String> {
    entries.iter().map(|entry| show(entry)).collect()
}

pub(crate) fn listed(store: &TextStore) -> Vec<String> {
    show_all(
        &store
            .list(&Scope::all("pods/"), Page::default(), |_| true)
            .unwrap()
            .items,
    )
}

pub(crate) fn watch_pods(store: &TextStore, start: Start) -> Watch<Text> {
    store.watch(Scope::all("pods/"), start, |_| true).unwrap()
}

pub(crate) fn show_event(event: &Event<Text>) -> String {
    format!("{} {:?} {}", event.revision, event.kind, show(&event.entry))
}

/// Every event that the cache has for `watch`.
pub(crate) async fn drain(watch: &mut Watch<Text>) -> Vec<String> {
    let mut events = Vec::new();
    while watch.bookmark().is_none() {
        events.extend(soon(watch.next()).await.unwrap().iter().map(show_event));
    }
    events
}

/// Records the calls to an observer of pods.
pub(crate) fn observe(store: &TextStore) -> impl Fn() -> Vec<String> + use<> {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let record = calls.clone();
    store.observe("pods/", move |old, new| {
        record.lock().push(
            [old, new]
                .map(|entry| entry.map_or("none".to_owned(), |it| show(it)))
                .join(" to "),
        );
    });
    move || std::mem::take(&mut *calls.lock())
}

/// Fails the test instead of letting it hang.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future)
        .await
        .expect("waited in vain")
}

pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}
