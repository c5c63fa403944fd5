//! Asks the apiserver of one release what it makes of an object.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Method, Request};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use skiff_meta::Status;
use skiff_release::Version;
use skiff_runtime::{ApiError, Connection, Described, Served, group_of};
use tokio::sync::Mutex;

use super::Input;

/// kubectl refuses unknown fields too.
const DRY_RUN: &str = "dryRun=All&fieldValidation=Strict";
const APPLY: &str = "fieldManager=skiff&force=true";
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_POLLS: usize = 5000;

pub(super) struct Server {
    pub(super) version: Version,
    connection: Connection,
    /// By API version.
    resources: Mutex<HashMap<String, Vec<Served>>>,
}

pub(super) struct Answer {
    pub(super) verdict: Verdict,
    pub(super) warnings: Vec<String>,
}

pub(super) enum Verdict {
    /// With the object as it would be stored, or null if the server has one of that name from the start.
    Accepted(Value),
    Refused(Status),
    /// The group is Kubernetes' own, and has no such kind in this version.
    NotServed,
    /// It is a custom object without its definition.
    Undefined,
}

impl Server {
    pub(super) fn new((version, connection): (Version, Connection)) -> Self {
        Self {
            version,
            connection,
            resources: Mutex::default(),
        }
    }

    pub(super) async fn dry_run(&self, input: &Input) -> Result<Answer, ApiError> {
        let api_version = input.text("/apiVersion");
        let Some(served) = self.find(api_version, input.text("/kind")).await? else {
            let verdict = match skiff_release::is_builtin_group(group_of(api_version)) {
                true => Verdict::NotServed,
                false => Verdict::Undefined,
            };
            let warnings = Vec::new();
            return Ok(Answer { verdict, warnings });
        };

        let namespace = if served.namespaced {
            input.namespace()
        } else {
            ""
        };
        let url = format!("{}?{DRY_RUN}", served.resource.collection_path(namespace));
        self.send(Method::POST, &url, &input.object).await
    }

    /// Stores the namespaces and the definitions. One that is refused has been reported, and is left out.
    pub(super) async fn store(
        &self,
        inputs: &[Input],
        namespaces: &BTreeSet<&str>,
    ) -> Result<(), ApiError> {
        for name in namespaces {
            let namespace = json!({"metadata": {"name": name}});
            self.send(Method::POST, "/api/v1/namespaces", &namespace)
                .await?;
        }

        for input in inputs.iter().filter(|input| input.is_needed_by_others()) {
            let name = utf8_percent_encode(input.name(), NON_ALPHANUMERIC);
            if input.is_definition() {
                self.define(&format!("{DEFINITIONS}/{name}"), input).await?;
            } else {
                // Only its labels matter to other objects.
                let metadata =
                    json!({"name": input.name(), "labels": input.object["metadata"]["labels"]});
                let namespace =
                    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
                let url = format!("/api/v1/namespaces/{name}?{APPLY}");
                self.send(Method::PATCH, &url, &namespace).await?;
            }
        }

        self.resources.lock().await.clear();
        Ok(())
    }

    async fn define(&self, url: &str, input: &Input) -> Result<(), ApiError> {
        // Its webhook must not be called.
        let mut definition = input.object.clone();
        if let Some(spec) = definition["spec"].as_object_mut() {
            spec.remove("conversion");
        }

        let answer = self
            .send(Method::PATCH, &format!("{url}?{APPLY}"), &definition)
            .await?;
        if !matches!(answer.verdict, Verdict::Accepted(_)) {
            return Ok(());
        }

        for _ in 0..MAX_POLLS {
            let stored: Value = self.connection.get_json(url).await?;
            let mut conditions = stored["status"]["conditions"]
                .as_array()
                .into_iter()
                .flatten();
            let is_settled = conditions.any(|it| {
                it["type"] == "Established" && it["status"] == "True"
                    || it["type"] == "NamesAccepted" && it["status"] == "False"
            });
            if is_settled {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Err(ApiError::Interrupted(format!(
            "{} was not established",
            input.name()
        )))
    }

    async fn find(&self, api_version: &str, kind: &str) -> Result<Option<Served>, ApiError> {
        let mut resources = self.resources.lock().await;
        if !resources.contains_key(api_version) {
            let found = Described::in_version(&self.connection, api_version).await;
            let found = skiff_runtime::if_found(found)?.unwrap_or_default();
            resources.insert(
                api_version.into(),
                found.into_iter().map(|it| it.served).collect(),
            );
        }

        let mut served = resources[api_version].iter();
        Ok(served.find(|it| it.resource.kind == kind).cloned())
    }

    async fn send(&self, method: Method, url: &str, body: &Value) -> Result<Answer, ApiError> {
        let media_type = match method {
            Method::PATCH => "application/apply-patch+yaml",
            _ => "application/json",
        };
        let request = Request::builder()
            .method(method)
            .uri(url)
            .header(CONTENT_TYPE, media_type)
            .body(body.to_string().into())
            .map_err(|error| ApiError::Malformed(error.to_string()))?;

        let (head, body) = self.connection.raw(request).await?.into_parts();
        let body = body.read_all().await?;
        let verdict = if head.status.is_success() {
            Verdict::Accepted(skiff_runtime::from_json(&body)?)
        } else {
            let mut status: Status = skiff_runtime::from_json(&body).unwrap_or_default();
            if status.message.is_empty() {
                status.message = head.status.to_string();
            }
            match status.reason.as_str() {
                "AlreadyExists" => Verdict::Accepted(Value::Null),
                _ => Verdict::Refused(status),
            }
        };

        let warnings = crate::wording::warnings(&head.headers);
        Ok(Answer { verdict, warnings })
    }
}
