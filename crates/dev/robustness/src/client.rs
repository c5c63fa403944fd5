//! HTTPS calls that are sent once, whatever comes of them.

use anyhow::{Result, ensure};
use futures::stream::{LocalBoxStream, StreamExt};
use serde_json::Value;
use skiff_runtime::{ApiError, Body, ClientOptions, Connection};

use crate::site::TIMEOUT;

#[derive(Clone)]
pub(crate) struct Client(Connection);

impl Client {
    /// It has sockets of its own, which close with its last clone.
    pub(crate) async fn new(kubeconfig: &str) -> Result<Self> {
        let options = ClientOptions {
            component: "robustness",
            qps: None,
            burst: None,
        };
        Ok(Self(Connection::from_yaml(kubeconfig, options).await?))
    }

    /// The code, and the body if it is JSON. `line` is a method and a path; a patch is a JSON patch.
    pub(crate) async fn call(&self, line: &str, body: &Value) -> Result<(u16, Value), ApiError> {
        let whole = async {
            let (code, body) = self.send(line, body).await?;
            Ok((
                code,
                serde_json::from_slice(&body.read_all().await?).unwrap_or_default(),
            ))
        };
        tokio::time::timeout(TIMEOUT, whole)
            .await
            .map_err(|late| ApiError::Interrupted(late.to_string()))?
    }

    /// A call that must succeed.
    pub(crate) async fn ok(&self, line: &str, body: &Value) -> Result<Value> {
        let (code, answer) = self.call(line, body).await?;
        ensure!(code < 300, "{line}: {code} {answer}");
        Ok(answer)
    }

    /// The code, and each whole line of the answer until it ends or breaks. A line that is not JSON is null.
    pub(crate) async fn lines(
        &self,
        path: &str,
    ) -> Result<(u16, LocalBoxStream<'static, Value>), ApiError> {
        let (code, body) = self.send(&format!("GET {path}"), &Value::Null).await?;
        let lines = futures::stream::unfold((body, Vec::new()), async |(mut body, mut buffer)| {
            loop {
                if let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
                    let line: Vec<u8> = buffer.drain(..=end).collect();
                    return Some((
                        serde_json::from_slice(&line).unwrap_or_default(),
                        (body, buffer),
                    ));
                }
                buffer.extend_from_slice(&body.chunk().await.ok()??);
            }
        });

        Ok((code, lines.boxed_local()))
    }

    /// A call that must succeed, and whose bodies are no JSON.
    pub(crate) async fn exchange_bytes(&self, line: &str, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let (code, body) = self.send_bytes(line, bytes).await?;
        ensure!(code < 300, "{line}: {code}");
        Ok(body.read_all().await?.to_vec())
    }

    async fn send(&self, line: &str, body: &Value) -> Result<(u16, Body), ApiError> {
        self.send_bytes(
            line,
            if body.is_null() {
                Vec::new()
            } else {
                serde_json::to_vec(body)?
            },
        )
        .await
    }

    async fn send_bytes(&self, line: &str, bytes: Vec<u8>) -> Result<(u16, Body), ApiError> {
        let (method, path) = line.split_once(' ').unwrap_or_default();
        let media = if method == "PATCH" {
            "application/json-patch+json"
        } else {
            "application/json"
        };

        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", media);
        let request = request
            .body(bytes.into())
            .map_err(|error| ApiError::Malformed(error.to_string()))?;

        let response = self.0.raw(request).await?;
        Ok((response.status().as_u16(), response.into_body()))
    }
}
