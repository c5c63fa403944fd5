//! Plain HTTPS calls, with nothing between the test and the wire.

use futures::AsyncBufReadExt;
use futures::stream::{BoxStream, StreamExt};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::programs::{PATIENCE, eventually};

pub(crate) const JSON: &str = "application/json";
pub(crate) const MERGE: &str = "application/merge-patch+json";

#[derive(Clone)]
pub(crate) struct Client(pub(crate) kube::Client);

pub(crate) struct Watch(BoxStream<'static, std::io::Result<String>>);

impl Client {
    pub(crate) fn new(url: &str, token: Option<&str>) -> Self {
        let mut config = kube::Config::new(url.parse().unwrap());
        config.accept_invalid_certs = true;
        config.auth_info.token = token.map(Into::into);
        config.default_retry = false;
        Self(config.try_into().unwrap())
    }

    /// `request` is a method and a URL, such as `GET /version`.
    pub(crate) async fn raw(
        &self,
        request: &str,
        content_type: &str,
        accept: &str,
        body: Vec<u8>,
    ) -> http::Response<Vec<u8>> {
        let (method, url) = request.split_once(' ').unwrap();
        let request = http::Request::builder()
            .method(method)
            .uri(url)
            .header("content-type", content_type)
            .header("accept", accept);
        self.send(request, body).await
    }

    pub(crate) async fn send(
        &self,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> http::Response<Vec<u8>> {
        let (head, body) = self
            .0
            .send(request.body(body.into()).unwrap())
            .await
            .unwrap()
            .into_parts();
        http::Response::from_parts(head, body.collect().await.unwrap().to_bytes().into())
    }

    /// Sends JSON, as a merge patch if the method is PATCH.
    pub(crate) async fn call(&self, request: &str, body: Value) -> (u16, Value) {
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into()
        };
        let response = self
            .raw(
                request,
                if request.starts_with("PATCH") {
                    MERGE
                } else {
                    JSON
                },
                JSON,
                body,
            )
            .await;
        (
            response.status().as_u16(),
            serde_json::from_slice(response.body()).unwrap_or_default(),
        )
    }

    /// A call that must succeed.
    pub(crate) async fn ok(&self, request: &str, body: Value) -> Value {
        let (code, answer) = self.call(request, body).await;
        assert!(code < 300, "{request}: {answer}");
        answer
    }

    pub(crate) async fn get(&self, url: &str) -> Value {
        self.ok(&format!("GET {url}"), Value::Null).await
    }

    pub(crate) async fn text(&self, url: &str) -> String {
        String::from_utf8(
            self.send(http::Request::get(url), Vec::new())
                .await
                .into_body(),
        )
        .unwrap()
    }

    /// Creates a CustomResourceDefinition with this spec, and waits until it is served.
    pub(crate) async fn define(&self, spec: Value) {
        let [group, version, plural] = [
            &spec["group"],
            &spec["versions"][0]["name"],
            &spec["names"]["plural"],
        ]
        .map(|it| it.as_str().unwrap());
        let definition = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
        self.ok(
            "POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            definition,
        )
        .await;

        eventually(async || {
            match self
                .call(
                    &format!("GET /apis/{group}/{version}/{plural}"),
                    Value::Null,
                )
                .await
            {
                (200, _) => Ok(()),
                (_, refusal) => Err(refusal.to_string()),
            }
        })
        .await;
    }

    pub(crate) async fn watch(&self, url: &str) -> Watch {
        Watch(
            self.0
                .request_stream(http::Request::get(url).body(Vec::new()).unwrap())
                .await
                .unwrap()
                .lines()
                .boxed(),
        )
    }
}

impl Watch {
    /// Reads on until the server ends the watch in good order.
    pub(crate) async fn end(mut self) {
        while let Some(line) = tokio::time::timeout(PATIENCE, self.0.next()).await.unwrap() {
            line.unwrap();
        }
    }

    pub(crate) async fn next(&mut self) -> Value {
        serde_json::from_str(
            &tokio::time::timeout(PATIENCE, self.0.next())
                .await
                .unwrap()
                .expect("the watch ended")
                .unwrap(),
        )
        .unwrap()
    }
}

pub(crate) fn names(list: &Value) -> Vec<&str> {
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["metadata"]["name"].as_str().unwrap())
        .collect()
}

pub(crate) fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}
