//! The list-and-watch loop: resumes where it can, lists again where it must.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::RwLock;
use skiff_clock::Instant;

use crate::api::{KEYS_ONLY, METADATA, METADATA_LIST};
use crate::expectations::Expectations;
use crate::informer::decoder::{Decoder, Update};
use crate::informer::store::{Change, Store};
use crate::request::{Call, JSON};
use crate::{Api, ApiError, Backoff, View};

const PAGE_SIZE: &str = "500";
const MAX_EVENT_BYTES: usize = 64 << 20;
/// In bytes of events.
const WORTH_ANOTHER_THREAD: usize = 8 << 10;
/// A watch that lasted this long was healthy, however it ended.
const HEALTHY: Duration = Duration::from_secs(1);
/// A starting server refuses requests for a moment, so the first refusals are not logged.
const QUIET_REFUSALS: u32 = 8;

/// What a 404 of the first list means, as when `--runtime-config` has switched an API off.
pub(crate) enum IfUnserved {
    Warn,
    BeEmpty,
    End(Box<dyn Fn() + Send + Sync>),
}

pub(crate) struct Reflector {
    pub(crate) store: Arc<RwLock<Store>>,
    pub(crate) api: Api,
    pub(crate) view: View,
    /// Empty for all.
    pub(crate) namespace: String,
    pub(crate) if_unserved: IfUnserved,
    pub(crate) expectations: Arc<Expectations>,
    pub(crate) decoder: Decoder,
    /// Is told of each change once the store has it.
    pub(crate) notify: Box<dyn Fn(Change) + Send + Sync>,
}

enum State {
    List,
    /// From this resource version.
    Watch(String),
}

/// Since the last healthy watch.
#[derive(Default)]
struct Failures {
    outages: u32,
    refusals: u32,
}

impl Reflector {
    /// Boxed, because an `async fn` is compiled anew in each crate that awaits it.
    pub(crate) fn run(self) -> BoxFuture<'static, ()> {
        Box::pin(self.list_and_watch())
    }

    async fn list_and_watch(self) {
        let mut state = State::List;
        let mut failures = Failures::default();
        let mut was_served = false;

        loop {
            let outcome = match &mut state {
                State::List => match self.list().await {
                    Ok(version) => {
                        state = State::Watch(version);
                        was_served = true;
                        continue;
                    }
                    Err(error) => Err(error),
                },
                State::Watch(version) => self.watch_until_doubted(version, &mut failures).await,
            };

            if !was_served && outcome.as_ref().is_err_and(ApiError::is_not_found) {
                match &self.if_unserved {
                    IfUnserved::Warn => {}
                    IfUnserved::End(handler) => return handler(),
                    IfUnserved::BeEmpty => {
                        self.expectations.listed(self.expectations.marks(), "");
                        skiff_clock::sleep(Backoff::REFUSAL.limit).await;
                        continue;
                    }
                }
            }

            if outcome.as_ref().is_err_and(must_list) {
                state = State::List;
            }
            skiff_clock::sleep(self.delay_after(outcome, &mut failures)).await;
        }
    }

    async fn watch_until_doubted(
        &self,
        version: &mut String,
        failures: &mut Failures,
    ) -> Result<(), ApiError> {
        let started = Instant::now();
        let outcome = tokio::select! {
            biased;
            () = self.expectations.doubted() => Err(ApiError::Stale),
            outcome = self.watch(version) => outcome,
        };

        if started.elapsed() >= HEALTHY {
            *failures = Failures::default();
        }
        outcome
    }

    fn delay_after(&self, outcome: Result<(), ApiError>, failures: &mut Failures) -> Duration {
        // A version that the server has not reached comes with a pause, which a new list need not wait for.
        let asked = outcome
            .as_ref()
            .err()
            .filter(|error| !error.needs_relist())
            .and_then(ApiError::retry_after);

        let delay = match outcome {
            Err(error) if !error.is_outage() => {
                failures.refusals += 1;
                if failures.refusals == QUIET_REFUSALS {
                    let plural = &self.api.resource.plural;
                    tracing::warn!("cannot watch {plural}: {error}; still trying");
                }
                Backoff::REFUSAL.after(failures.refusals)
            }
            _ => {
                failures.outages += 1;
                Backoff::OUTAGE.after(failures.outages)
            }
        };

        delay.max(asked.unwrap_or_default())
    }

    /// Returns the version to watch from. The read is consistent, so the cache never moves back in time.
    async fn list(&self) -> Result<String, ApiError> {
        let accept = if matches!(self.view, View::Metadata) {
            METADATA_LIST
        } else {
            JSON
        };
        let before = self.expectations.marks();
        let mut objects = Vec::new();
        let mut token = String::new();

        loop {
            let path = self.path(&[("limit", PAGE_SIZE), ("continue", &token)]);
            let body = self.api.connection.call(Call::get(&path, accept)).await?;
            let page = self.decoder.page(&body)?;
            objects.extend(
                page.items
                    .into_iter()
                    .flatten()
                    .map(|object| self.store.read().reuse(object)),
            );

            token = page.metadata.r#continue;
            if token.is_empty() {
                self.apply(Update::Listed(objects));
                self.expectations
                    .listed(before, &page.metadata.resource_version);
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// Follows one watch to its end, moving `version` along.
    async fn watch(&self, version: &mut String) -> Result<(), ApiError> {
        let accept = if matches!(self.view, View::Metadata) {
            METADATA
        } else {
            JSON
        };
        let seconds = fastrand::u32(300..600).to_string();
        let path = self.path(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &seconds),
        ]);
        let mut body = self.api.connection.stream(Call::get(&path, accept)).await?;

        // The start of an event whose end is in a later chunk.
        let mut partial = Vec::new();
        while let Some(chunk) = body.chunk().await? {
            let whole = memchr::memrchr(b'\n', &chunk).map_or(0, |end| end + 1);
            if whole > 0 {
                let lines = match partial.is_empty() {
                    true => chunk.slice(..whole),
                    false => [&std::mem::take(&mut partial), &chunk[..whole]]
                        .concat()
                        .into(),
                };
                self.apply_events(lines, version).await?;
            }

            partial.extend_from_slice(&chunk[whole..]);
            if partial.len() > MAX_EVENT_BYTES {
                return Err(ApiError::Malformed(
                    "a watch event is larger than 64 MiB".into(),
                ));
            }
        }
        Ok(())
    }

    async fn apply_events(&self, lines: Bytes, version: &mut String) -> Result<(), ApiError> {
        let decoder = self.decoder;
        let events = if lines.len() < WORTH_ANOTHER_THREAD {
            decoder.events(&lines)
        } else {
            skiff_clock::beside(move || decoder.events(&lines)).await
        };

        for event in events {
            let update;
            (*version, update) = event?;
            update.into_iter().for_each(|update| self.apply(update));
            self.expectations.saw(version);
        }
        Ok(())
    }

    fn apply(&self, update: Update) {
        let mut changes = Vec::new();
        match update {
            Update::Listed(objects) => self.store.write().replace(objects, &mut changes),
            Update::Put(object) => self.store.write().put(object, &mut changes),
            Update::Removed(key) => self.store.write().remove(&key, &mut changes),
        }
        changes.into_iter().for_each(&self.notify);
    }

    fn path(&self, parameters: &[(&str, &str)]) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
        match self.view {
            View::Fields(selector) => _ = query.append_pair("fieldSelector", selector),
            View::SecretKeys => _ = query.append_pair(KEYS_ONLY, "true"),
            View::All | View::Metadata => {}
        }
        format!(
            "{}?{}",
            self.api.resource.collection_path(&self.namespace),
            query.finish()
        )
    }
}

fn must_list(error: &ApiError) -> bool {
    // After a 404 the resource may come back with other objects.
    error.needs_relist()
        || error.is_not_found()
        || matches!(error, ApiError::Stale | ApiError::Malformed(_))
}
