//! The list-and-watch loop: resumes where it can, lists again where it must.

use std::io::BufRead;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::value::RawValue;
use skiff_clock::Instant;

use crate::api::{Enveloped, KEYS_ONLY, METADATA, METADATA_LIST, Page};
use crate::expectations::Expectations;
use crate::informer::store::Store;
use crate::request::{Call, JSON};
use crate::{Api, ApiError, Backoff, Key, Meta, Object, View};

const PAGE_SIZE: &str = "500";
const MAX_EVENT_BYTES: usize = 64 << 20;
/// A watch that lasted this long was healthy, however it ended.
const HEALTHY: Duration = Duration::from_secs(1);
/// A starting server refuses requests for a moment, so the first refusals are not logged.
const QUIET_REFUSALS: u32 = 8;

pub(crate) enum Update<T> {
    Listed(Vec<Arc<T>>),
    Put(T),
    Removed(Key),
}

/// What a 404 of the first list means, as when `--runtime-config` has switched an API off.
pub(crate) enum IfUnserved {
    Warn,
    BeEmpty,
    End(Box<dyn Fn() + Send + Sync>),
}

pub(crate) struct Reflector<'a, T, F> {
    pub(crate) store: &'a RwLock<Store<T>>,
    pub(crate) api: &'a Api,
    pub(crate) view: View,
    pub(crate) if_unserved: &'a IfUnserved,
    pub(crate) expectations: &'a Expectations,
    pub(crate) apply: F,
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

impl<T: Object, F: Fn(Update<T>)> Reflector<'_, T, F> {
    pub(crate) async fn run(self) {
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
                match self.if_unserved {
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
            let page = decode_page(&body)?;
            objects.extend(
                page.items
                    .into_iter()
                    .flatten()
                    .map(|object| self.store.read().reuse(object)),
            );

            token = page.metadata.r#continue;
            if token.is_empty() {
                (self.apply)(Update::Listed(objects));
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

        let mut line = Vec::new();
        while let Some(chunk) = body.chunk().await? {
            let mut rest = &chunk[..];
            while rest.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
                let update;
                (*version, update) = decode_event(&std::mem::take(&mut line))?;
                update.into_iter().for_each(&self.apply);
                self.expectations.saw(version);
            }

            if line.len() > MAX_EVENT_BYTES {
                return Err(ApiError::Malformed(
                    "a watch event is larger than 64 MiB".into(),
                ));
            }
        }
        Ok(())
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
            self.api.resource.collection_path(""),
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

#[derive(Deserialize)]
struct Event<T> {
    r#type: EventType,
    object: T,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// The event's resource version, and what it changes.
fn decode_event<T: Object>(line: &[u8]) -> Result<(String, Option<Update<T>>), ApiError> {
    if let Ok(Event::<T> {
        r#type: EventType::Added | EventType::Modified,
        object,
    }) = serde_json::from_slice(line)
    {
        return Ok((
            object.meta().resource_version.to_string(),
            Some(Update::Put(object)),
        ));
    }

    let event: Event<&RawValue> = serde_json::from_slice(line)?;
    if event.r#type == EventType::Error {
        return Err(ApiError::Refused(serde_json::from_str(event.object.get())?));
    }
    let meta = serde_json::from_str::<Enveloped<Meta>>(event.object.get())?.metadata;

    let update = match event.r#type {
        EventType::Deleted => Some(Update::Removed(meta.key())),
        EventType::Added | EventType::Modified => decode_or_skip(event.object).map(Update::Put),
        EventType::Bookmark | EventType::Error => None,
    };
    Ok((meta.resource_version.into(), update))
}

fn decode_page<T: Object>(body: &[u8]) -> Result<Page<T>, ApiError> {
    serde_json::from_slice(body).or_else(|_| {
        let Page::<&RawValue> { metadata, items } = serde_json::from_slice(body)?;
        Ok(Page {
            metadata,
            items: Some(
                items
                    .into_iter()
                    .flatten()
                    .filter_map(decode_or_skip)
                    .collect(),
            ),
        })
    })
}

/// One odd object must not blind a component to all the others.
fn decode_or_skip<T: Object>(object: &RawValue) -> Option<T> {
    let report = |error: &_| {
        let key = serde_json::from_str::<Enveloped<Meta>>(object.get())
            .map(|object| object.metadata.key());
        tracing::error!(
            "skipping {}, which cannot be read: {error}",
            key.unwrap_or(Key::cluster("an object"))
        );
    };
    serde_json::from_str(object.get()).inspect_err(report).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::MetadataOnly;

    #[test]
    fn each_kind_of_event_is_understood() {
        let object = json!({"metadata": {"name": "a", "resourceVersion": "7"}});
        let too_large =
            json!({"code": 504, "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}});
        for (kind, object, expected) in [
            ("ADDED", &object, "put a at 7"),
            ("MODIFIED", &object, "put a at 7"),
            ("DELETED", &object, "remove a at 7"),
            ("BOOKMARK", &object, "move to 7"),
            (
                "ERROR",
                &json!({"metadata": {}, "status": "Failure", "code": 410}),
                "relist",
            ),
            ("ERROR", &too_large, "relist"),
            ("ERROR", &json!({"code": 500}), "fail"),
            ("OTHER", &object, "fail"),
        ] {
            let line = json!({"type": kind, "object": object}).to_string();
            let outcome = match decode_event::<MetadataOnly>(line.as_bytes()) {
                Ok((version, Some(Update::Put(object)))) => {
                    format!("put {} at {version}", object.metadata.name)
                }
                Ok((version, Some(Update::Removed(key)))) => format!("remove {key} at {version}"),
                Ok((version, _)) => format!("move to {version}"),
                Err(error) => if error.needs_relist() {
                    "relist"
                } else {
                    "fail"
                }
                .to_owned(),
            };
            assert_eq!(outcome, expected, "{line}");
        }
    }

    #[test]
    fn an_unreadable_object_does_not_spoil_its_list() {
        let page = br#"{"items": [{"metadata": {"name": 1}}, {"metadata": {"name": "b"}}]}"#;
        assert_eq!(
            decode_page::<MetadataOnly>(page)
                .unwrap()
                .items
                .unwrap()
                .len(),
            1
        );
    }
}
