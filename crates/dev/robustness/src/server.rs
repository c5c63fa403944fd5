//! The history's requests and answers in the terms of the API.
//!
//! The objects are ServiceAccounts, because they have a plain list for the trail and their delete returns them.

use std::time::Duration;

use futures::stream::{LocalBoxStream, StreamExt};
use serde_json::{Value, json};
use skiff_runtime::ApiError;

use crate::client::Client;
use crate::history::{Answer, CallId, Event, KEYS, Key, Page, Request, Revision, Version};

const PATH: &str = "/api/v1/namespaces/default/serviceaccounts";
/// The server sends a bookmark two seconds before the end.
const WATCH: &str = "watch=true&allowWatchBookmarks=true&timeoutSeconds=3";
const PAGE_SIZE: usize = 2;

/// Why a list or a watch stopped short.
#[derive(Clone, Debug)]
pub(crate) enum Stop {
    Expired,
    Outage,
    Wrong(String),
}

pub(crate) type Events = LocalBoxStream<'static, Result<Event, Stop>>;

/// One apiserver, or in tests one with a planted bug.
pub(crate) trait Server {
    /// The server is told to give up after `time_limit`.
    async fn call(&self, id: CallId, key: Key, request: &Request, time_limit: Duration) -> Answer;

    /// The first page for an empty token. Returns the next token too, which is empty after the last page.
    async fn page(&self, token: &str) -> Result<(Page, String), Stop>;

    /// Without a revision, it starts with the present objects and a bookmark.
    async fn watch(&self, after: Option<Revision>) -> Result<Events, Stop>;
}

impl Server for Client {
    async fn call(&self, id: CallId, key: Key, request: &Request, time_limit: Duration) -> Answer {
        let name = format!("k{key}");
        let query = format!("timeout={}ms", time_limit.as_millis());
        let line = |method| format!("{method} {PATH}/{name}?{query}");
        let entry = |id: &CallId| json!({"name": id.to_string()});

        let (line, body) = match request {
            Request::Get => (line("GET"), Value::Null),
            Request::Create => (
                format!("POST {PATH}?{query}"),
                json!({"metadata": {"name": name}, "imagePullSecrets": [entry(&id)]}),
            ),
            Request::Update(Version { revision, trail }) => {
                let metadata = json!({"name": name, "resourceVersion": revision.to_string()});
                let trail: Vec<_> = trail.iter().chain([&id]).map(entry).collect();
                (
                    line("PUT"),
                    json!({"metadata": metadata, "imagePullSecrets": trail}),
                )
            }
            Request::Patch => (
                line("PATCH"),
                json!([{"op": "add", "path": "/imagePullSecrets/-", "value": entry(&id)}]),
            ),
            Request::Delete(version) => (
                line("DELETE"),
                json!({"preconditions": {"resourceVersion": version.revision.to_string()}}),
            ),
        };

        let (code, body) = match Client::call(self, &line, &body).await {
            Ok(answer) => answer,
            Err(ApiError::Unreachable(_)) => return Answer::Unavailable,
            Err(ApiError::Interrupted(_)) => return Answer::Unknown,
            Err(other) => return Answer::Wrong(other.to_string()),
        };

        match (code, body["reason"].as_str(), object(&body)) {
            (200 | 201, _, Some((found, version))) if found == key => Answer::Done(version),
            (404, ..) => Answer::NotFound,
            (409, Some("AlreadyExists"), _) => Answer::Exists,
            (409, Some("Conflict"), _) => Answer::Conflict,
            (429 | 503, ..) => Answer::Unavailable,
            (504, ..) => Answer::Unknown,
            _ => Answer::Wrong(format!("{code} {body}")),
        }
    }

    async fn page(&self, token: &str) -> Result<(Page, String), Stop> {
        let line = format!("GET {PATH}?timeout=1s&limit={PAGE_SIZE}&continue={token}");
        let (code, list) = Client::call(self, &line, &Value::Null)
            .await
            .map_err(|_| Stop::Outage)?;
        let items: Option<Vec<_>> = list["items"]
            .as_array()
            .and_then(|items| items.iter().map(object).collect());
        match (code, revision(&list), items) {
            (200, Some(revision), Some(items)) if items.len() <= PAGE_SIZE => Ok((
                Page { revision, items },
                list["metadata"]["continue"]
                    .as_str()
                    .unwrap_or_default()
                    .to_owned(),
            )),
            _ => Err(stop(code.into(), &list)),
        }
    }

    async fn watch(&self, after: Option<Revision>) -> Result<Events, Stop> {
        let start = match after {
            Some(revision) => format!("resourceVersion={revision}"),
            None => "sendInitialEvents=true&resourceVersionMatch=NotOlderThan".to_owned(),
        };
        match self
            .lines(&format!("{PATH}?{WATCH}&{start}"))
            .await
            .map_err(|_| Stop::Outage)?
        {
            (200, lines) => Ok(lines.map(|line| event(&line)).boxed_local()),
            (code, _) => Err(stop(code.into(), &"a watch".into())),
        }
    }
}

fn event(line: &Value) -> Result<Event, Stop> {
    let content = &line["object"];
    match (line["type"].as_str(), object(content), revision(content)) {
        (Some("ADDED"), Some((key, version)), _) => Ok(Event::Added(key, version)),
        (Some("MODIFIED"), Some((key, version)), _) => Ok(Event::Modified(key, version)),
        (Some("DELETED"), Some((key, version)), _) => Ok(Event::Deleted(key, version)),
        (Some("BOOKMARK"), _, Some(revision)) => Ok(Event::Bookmark(revision)),
        _ => Err(stop(content["code"].as_u64().unwrap_or(200), line)),
    }
}

fn stop(code: u64, body: &Value) -> Stop {
    match code {
        410 => Stop::Expired,
        429 | 503 | 504 => Stop::Outage,
        _ => Stop::Wrong(format!("{code} {body}")),
    }
}

fn object(object: &Value) -> Option<(Key, Version)> {
    let key = object["metadata"]["name"]
        .as_str()?
        .strip_prefix('k')?
        .parse()
        .ok()?;
    let entries = object["imagePullSecrets"].as_array()?;
    let trail: Vec<_> = entries
        .iter()
        .map(|entry| entry["name"].as_str()?.parse().ok())
        .collect::<Option<_>>()?;
    (key < KEYS && !trail.is_empty()).then_some((
        key,
        Version {
            revision: revision(object)?,
            trail,
        },
    ))
}

fn revision(object: &Value) -> Option<Revision> {
    object["metadata"]["resourceVersion"].as_str()?.parse().ok()
}
