//! Lists as much of a resource as the user may. It sends nothing but GET.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use serde::Deserialize;
use serde_json::Value;
use skiff_runtime::{ApiError, Backoff, Connection, Served};

const PAGE_SIZE: &str = "500";
const RETRIES: u32 = 5;
const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(250),
    limit: Duration::from_secs(4),
};

pub(crate) struct Source<'c> {
    pub(crate) connection: &'c Connection,
    /// Tried one by one if a resource may not be listed as a whole.
    pub(crate) namespaces: Vec<String>,
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    metadata: Value,
    items: Option<Vec<Value>>,
}

impl Source<'_> {
    /// Hands each object to `take`, and returns what is missing and why. It fails only if the cluster is lost.
    pub(crate) async fn read(
        &self,
        served: &Served,
        mut take: impl FnMut(Value),
    ) -> Result<Option<String>, ApiError> {
        let Some(refusal) = self.list(served, "", &mut take).await? else {
            return Ok(None);
        };
        if !served.namespaced || refusal.code() != Some(403) {
            return Ok(Some(reason(&refusal)));
        }

        let mut listed = Vec::new();
        for namespace in &self.namespaces {
            if self.list(served, namespace, &mut take).await?.is_none() {
                listed.push(namespace.as_str());
            }
        }

        let but = if listed.is_empty() {
            String::new()
        } else {
            format!(", except in {}", listed.join(", "))
        };
        Ok(Some(reason(&refusal) + &but))
    }

    /// Returns the refusal that ended it early.
    async fn list(
        &self,
        served: &Served,
        namespace: &str,
        take: &mut impl FnMut(Value),
    ) -> Result<Option<ApiError>, ApiError> {
        let resource = &served.resource;
        let mut token = String::new();
        let mut failures = 0;

        loop {
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("limit", PAGE_SIZE), ("continue", token.as_str())])
                .finish();
            let url = format!("{}?{query}", resource.collection_path(namespace));

            let page: Page = match crate::request::send(
                self.connection,
                Method::GET,
                &url,
                Bytes::new(),
            )
            .await
            {
                Ok(body) => skiff_runtime::from_json(&body)?,
                // With a pause to keep to, it has been sent again already.
                Err(error)
                    if error.is_outage() && error.retry_after().is_none() && failures < RETRIES =>
                {
                    failures += 1;
                    tokio::time::sleep(BACKOFF.after(failures)).await;
                    continue;
                }
                Err(error) if error.code().is_some_and(|code| code != 401) => {
                    return Ok(Some(error));
                }
                Err(error) => return Err(error),
            };

            for mut object in page
                .items
                .into_iter()
                .flatten()
                .filter(|object| object["metadata"].is_object())
            {
                object["apiVersion"] = resource.api_version.clone().into();
                object["kind"] = resource.kind.clone().into();
                take(object);
            }

            token = page.metadata["continue"]
                .as_str()
                .unwrap_or_default()
                .into();
            failures = 0;
            if token.is_empty() {
                return Ok(None);
            }
        }
    }
}

/// Common ones are worded alike for every resource, so that they can be told together.
fn reason(refusal: &ApiError) -> String {
    match refusal.code() {
        Some(403) => "forbidden".into(),
        Some(404) => "not served in the version that skiff stores".into(),
        _ => refusal.to_string(),
    }
}
