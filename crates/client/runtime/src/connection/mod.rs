//! Turns a kubeconfig into an authenticated, rate-limited connection to the apiserver.
//!
//! The larger functions return boxed futures, because an `async fn` is compiled anew in each crate
//! that awaits it.

#![allow(
    clippy::disallowed_methods,
    reason = "connections and credentials keep real time"
)]

mod client;
mod credential;
mod credentials;
mod dialer;
mod error;
mod http1;
mod kubeconfig;
mod oidc;
mod plugin;
mod proxy;
mod redirects;
mod restores;
mod throttle;
mod transport;
mod user_entry;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::header::{IF_NONE_MATCH, RETRY_AFTER};
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use kube::config::Kubeconfig;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use skiff_meta::Status;
use skiff_metrics::Metrics;
use skiff_serving::InMemoryServer;
use tokio::time::Instant;
use tower::ServiceExt;

use self::client::{Client, Service};
pub use self::error::ConnectError;
pub use self::kubeconfig::ClientConfig;
use self::throttle::Throttle;
pub use self::transport::Body;
use crate::ApiError;
use crate::metrics::RequestMetrics;
use crate::request::{Call, JSON};

/// The apiserver itself gives up after a minute.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
/// As many as client-go makes.
const MAX_RETRIES: u32 = 10;

/// How a component presents itself and how fast it may ask.
#[derive(Clone, Copy, Debug)]
pub struct ClientOptions {
    /// The user agent, and so the field manager.
    pub component: &'static str,
    /// Requests a second. `None`, or a rate that is not positive, is unlimited.
    pub qps: Option<f64>,
    /// Requests that may go at once under `qps`. `None` is one second's worth.
    pub burst: Option<u32>,
}

/// A way to reach one apiserver as one user. It dials on first use; clones share their sockets.
#[derive(Clone)]
pub struct Connection {
    service: Service,
    client: Arc<Client>,
    throttle: Option<Arc<Throttle>>,
    /// When the right to send ends, unless it is moved on.
    fence: Option<Arc<Mutex<Instant>>>,
    run: Option<Arc<restores::Run>>,
    measures: Arc<RequestMetrics>,
    /// These go with each request.
    headers: Vec<(HeaderName, HeaderValue)>,
    is_journaled: Arc<AtomicBool>,
    pub(crate) records_normal_events: bool,
}

impl Connection {
    /// Uses the current context of the kubeconfig at `path`, and no other source of credentials.
    pub async fn from_kubeconfig(
        path: &Path,
        options: ClientOptions,
    ) -> Result<Self, ConnectError> {
        Self::from_config(ClientConfig::from_file(path)?, options).await
    }

    /// The same for the text of a kubeconfig.
    pub async fn from_yaml(kubeconfig: &str, options: ClientOptions) -> Result<Self, ConnectError> {
        Self::in_process(kubeconfig, None, options).await
    }

    /// The same, but requests go to `server` if there is one, and no socket is opened.
    pub async fn in_process(
        kubeconfig: &str,
        server: Option<InMemoryServer>,
        options: ClientOptions,
    ) -> Result<Self, ConnectError> {
        let kubeconfig = Kubeconfig::from_yaml(kubeconfig).map_err(ConnectError::kubeconfig)?;
        let mut config = ClientConfig::current(kubeconfig)?;
        config.in_memory = server;
        Self::from_config(config, options).await
    }

    /// Uses the current context of a kubeconfig that has been read.
    pub async fn new(kubeconfig: Kubeconfig, options: ClientOptions) -> Result<Self, ConnectError> {
        Self::from_config(ClientConfig::current(kubeconfig)?, options).await
    }

    /// Runs the credential plugin, if there is one, but dials nothing yet.
    pub fn from_config(
        config: ClientConfig,
        options: ClientOptions,
    ) -> BoxFuture<'static, Result<Self, ConnectError>> {
        Box::pin(async move {
            let host = config
                .server
                .authority()
                .map(ToString::to_string)
                .unwrap_or_default();
            let client = Client::new(config, options.component).await?;

            Ok(Self {
                service: client.service().await?,
                client: client.into(),
                throttle: Throttle::new(options.qps, options.burst).map(Arc::new),
                fence: None,
                run: None,
                measures: Arc::new(RequestMetrics::new(&Metrics::default(), host)),
                headers: Vec::new(),
                is_journaled: Arc::new(true.into()),
                records_normal_events: true,
            })
        })
    }

    /// The certificates, in DER, by which it knows the apiserver.
    pub fn authorities(&self) -> &[Vec<u8>] {
        &self.client.authorities
    }

    /// The metrics of its component.
    pub fn metrics(&self) -> &Metrics {
        &self.measures.all
    }

    /// One whose component's metrics are among `metrics`.
    pub fn measured_in(self, metrics: &Metrics) -> Self {
        Self {
            measures: Arc::new(RequestMetrics::new(metrics, self.measures.host.clone())),
            ..self
        }
    }

    /// One whose component writes Events of the type `Normal` only if they are `wanted`.
    pub fn with_normal_events(self, wanted: bool) -> Self {
        Self {
            records_normal_events: wanted,
            ..self
        }
    }

    /// Succeeds if the apiserver answers, and takes the credentials.
    pub async fn ping(&self) -> Result<(), ApiError> {
        self.call(Call::get("/version", JSON)).await.map(drop)
    }

    /// Whether the apiserver answers at once, and says that its clock can be advanced.
    pub async fn has_clock(&self) -> bool {
        let ask = async { self.raw(Call::get("/version", JSON).into_request()?).await };
        let answer = within(Duration::from_secs(1), ask).await;
        answer.is_ok_and(|answer| answer.headers().contains_key("skiff-clock"))
    }

    /// Reads a JSON document that is no object of a resource, such as one of discovery or OpenAPI.
    pub async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        Ok(crate::from_json(&self.call(Call::get(path, JSON)).await?)?)
    }

    /// Reads a JSON document. The answer is an empty 304 if it still has the entity tag that is `known`.
    pub async fn get_if_changed(
        &self,
        path: &str,
        known: Option<&HeaderValue>,
    ) -> Result<Response<Vec<u8>>, ApiError> {
        if let Some(throttle) = &self.throttle {
            throttle.wait().await;
        }

        let mut request = Call::get(path, JSON).into_request()?;
        let condition = known.map(|tag| (IF_NONE_MATCH, tag.clone()));
        request.headers_mut().extend(condition);
        self.fetch(request, REQUEST_TIMEOUT).await
    }

    /// One that does not wait its turn under the rate limit.
    pub fn unthrottled(&self) -> Self {
        Self {
            throttle: None,
            ..self.clone()
        }
    }

    /// Whether the server keeps a journal, going by its last answer to a binding. Until there is one, it may.
    pub fn is_journaled(&self) -> bool {
        self.is_journaled.load(Ordering::Relaxed)
    }

    /// One whose requests carry a remark for that journal. No object holds it.
    pub fn with_remark(&self, remark: String) -> Self {
        let mut connection = self.clone();
        connection.headers.extend(
            remark
                .try_into()
                .map(|remark| (HeaderName::from_static("skiff-remark"), remark)),
        );
        connection
    }

    /// One that acts as another user, in one group.
    pub fn impersonating(&self, user: &str, group: &str) -> Result<Self, http::Error> {
        let mut connection = self.clone();
        connection.headers.push((
            HeaderName::from_static("impersonate-user"),
            user.try_into()?,
        ));
        connection.headers.push((
            HeaderName::from_static("impersonate-group"),
            group.try_into()?,
        ));
        Ok(connection)
    }

    /// One with the same credentials that shares no socket with this one.
    pub fn with_own_sockets(&self) -> BoxFuture<'_, Result<Self, ConnectError>> {
        Box::pin(async move {
            Ok(Self {
                service: self.client.service().await?,
                ..self.clone()
            })
        })
    }

    /// One that sends nothing after `fence`, not even from a process that was frozen and has yet to notice.
    pub(crate) fn fenced(&self, fence: Arc<Mutex<Instant>>) -> Self {
        Self {
            fence: Some(fence),
            ..self.clone()
        }
    }

    /// Sends a request and reads the whole of a successful answer.
    pub(crate) fn call<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<Vec<u8>, ApiError>> {
        Box::pin(async move {
            if let Some(throttle) = &self.throttle {
                throttle.wait().await;
            }

            let is_binding = call.method == Method::POST && call.path.ends_with("/binding");
            let response = self.fetch(call.into_request()?, REQUEST_TIMEOUT).await?;

            if is_binding {
                self.is_journaled.store(
                    response.headers().contains_key("skiff-journal"),
                    Ordering::Relaxed,
                );
            }
            Ok(response.into_body())
        })
    }

    /// Starts a watch. Watches are not throttled, and their loop decides how to go on after a refusal.
    pub(crate) fn stream<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<Body, ApiError>> {
        Box::pin(async move {
            let start = async { successful(self.attempt(call.into_request()?).await?).await };
            Ok(within(REQUEST_TIMEOUT, start).await?.into_body())
        })
    }

    /// As [`Self::open`], and reads the whole answer, which may take `timeout` once more.
    pub async fn fetch(
        &self,
        request: Request<Full<Bytes>>,
        timeout: Duration,
    ) -> Result<Response<Vec<u8>>, ApiError> {
        let (head, body) = self.open(request, timeout).await?.into_parts();
        Ok(Response::from_parts(
            head,
            within(timeout, body.read_all()).await?,
        ))
    }

    /// The start of a successful answer. Each attempt may take `timeout`.
    ///
    /// As in client-go, a request of any verb is sent again, up to ten times, when the server says how long to wait.
    pub fn open(
        &self,
        request: Request<Full<Bytes>>,
        timeout: Duration,
    ) -> BoxFuture<'_, Result<Response<Body>, ApiError>> {
        Box::pin(async move {
            let mut retries = 0;
            loop {
                let outcome = within(timeout, async {
                    successful(self.attempt(request.clone()).await?).await
                })
                .await;

                match outcome.as_ref().err().and_then(ApiError::retry_after) {
                    Some(pause) if retries < MAX_RETRIES => skiff_clock::sleep(pause).await,
                    _ => return outcome,
                }
                retries += 1;
            }
        })
    }

    /// Sends a request once, through any redirects, and returns the answer whatever its code, with no throttle and no timeout.
    pub async fn raw(&self, mut request: Request<Full<Bytes>>) -> Result<Response<Body>, ApiError> {
        if self
            .fence
            .as_ref()
            .is_some_and(|fence| *fence.lock() <= Instant::now())
        {
            return Err(ApiError::Unreachable("this copy no longer leads".into()));
        }

        request.headers_mut().extend(self.headers.iter().cloned());
        let outcome = self.service.clone().oneshot(request).await;
        let response = outcome.map_err(|error| match error.downcast() {
            Ok(error) => *error,
            Err(other) => ApiError::Credentials(other.to_string()),
        })?;

        if let Some(run) = &self.run {
            run.note(response.headers());
        }
        Ok(response)
    }

    async fn attempt(&self, request: Request<Full<Bytes>>) -> Result<Response<Body>, ApiError> {
        let method = request.method().clone();
        let start = Instant::now();
        let response = self.raw(request).await;
        self.measures.note(
            &method,
            response.as_ref().ok().map(Response::status),
            start.elapsed(),
        );
        response
    }
}

/// How long an answer tells its client to wait. client-go heeds whole seconds, on 429 and on a server's error.
pub fn retry_after<B>(response: &Response<B>) -> Option<Duration> {
    let code = response.status();
    let is_passing = code == StatusCode::TOO_MANY_REQUESTS || code.is_server_error();
    let seconds: u32 = response
        .headers()
        .get(RETRY_AFTER)
        .filter(|_| is_passing)?
        .to_str()
        .ok()?
        .parse()
        .ok()?;
    Some(Duration::from_secs(seconds.into()))
}

/// Turns any other answer into the error that it stands for.
async fn successful(response: Response<Body>) -> Result<Response<Body>, ApiError> {
    let code = response.status();
    if code.is_success() || code == StatusCode::NOT_MODIFIED {
        return Ok(response);
    }

    let pause = retry_after(&response);
    let body = response.into_body().read_all().await?;

    // A proxy answers in its own words.
    let mut status = crate::from_json::<Status>(&body).unwrap_or_default();
    status.code = code.as_u16();
    if status.message.is_empty() {
        status.message = code.to_string();
    }

    // It is the header that counts.
    if pause.is_some() || status.details.is_some() {
        status.details.get_or_insert_default().retry_after_seconds =
            pause.map(|pause| pause.as_secs() as u32);
    }
    Err(ApiError::Refused(status))
}

async fn within<T>(
    timeout: Duration,
    request: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    // The answer may wait for a webhook or an injected delay.
    let _hold = skiff_clock::hold();
    let late = |_| ApiError::Interrupted(format!("no answer in {timeout:?}"));
    tokio::time::timeout(timeout, request).await.map_err(late)?
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPTIONS: ClientOptions = ClientOptions {
        component: "test",
        qps: None,
        burst: None,
    };

    fn kubeconfig(cluster: &str) -> String {
        format!(
            "current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
             users: [{{name: u, user: {{token: t}}}}]\nclusters: [{{name: c, cluster: {{{cluster}}}}}]"
        )
    }

    fn check(result: Result<Connection, ConnectError>, says: &str) {
        let message = result.err().expect(says).to_string();
        assert!(
            message.contains(says) && !message.contains('\n'),
            "{message}"
        );
    }

    #[tokio::test]
    async fn an_unusable_kubeconfig_is_refused_in_one_line() {
        for (text, says) in [
            ("clusters: [".to_owned(), "failed to parse"),
            ("{}".to_owned(), "current context"),
            (
                kubeconfig("insecure-skip-tls-verify: true"),
                "has no server",
            ),
            (
                kubeconfig("server: 'ftp://127.0.0.1:1', insecure-skip-tls-verify: true"),
                "https://",
            ),
            (
                kubeconfig("server: 'https://127.0.0.1:1', proxy-url: 'ftp://127.0.0.1:2'"),
                "proxy-url",
            ),
        ] {
            check(Connection::from_yaml(&text, OPTIONS).await, says);
        }
        check(
            Connection::from_kubeconfig(Path::new("no/such/file"), OPTIONS).await,
            "no/such/file",
        );
    }
}
