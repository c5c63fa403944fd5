//! Turns a kubeconfig into an authenticated, rate-limited connection to the apiserver.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request, Response};
use http_body_util::Full;
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use parking_lot::Mutex;
use skiff_meta::Status;
use skiff_metrics::Metrics;
use tokio::time::Instant;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::ApiError;
use crate::measures::RequestMeasures;
use crate::throttle::Throttle;
use crate::transport::{Body, Transport};

pub(crate) const JSON: &str = "application/json";
/// The apiserver itself gives up after a minute.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);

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

/// Why a kubeconfig cannot be used, in one line.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The file is missing, malformed or incomplete.
    #[error("cannot use the kubeconfig: {0}; pass one that works with `kubectl --kubeconfig`")]
    Kubeconfig(String),
    /// The server is not given as an `https://` address.
    #[error("the kubeconfig's server is {0}; change it to the apiserver's https:// address")]
    Server(String),
    /// The cluster has a `proxy-url`.
    #[error("the kubeconfig sets proxy-url, which is not supported; remove it and connect directly")]
    Proxy,
}

/// Reads the kubeconfig at `path`, or without one where kubectl looks.
pub fn read_kubeconfig(path: Option<&Path>) -> Result<Kubeconfig, ConnectError> {
    path.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(|error| match error {
        KubeconfigError::Parse(_) => {
            let place = path.map_or("$KUBECONFIG or ~/.kube/config".into(), Path::to_string_lossy);
            ConnectError::kubeconfig(format!("{place}: {error}"))
        }
        _ => ConnectError::kubeconfig(error),
    })
}

impl ConnectError {
    /// Only the first line is kept: the rest may quote the file, and so a credential.
    pub fn kubeconfig(cause: impl ToString) -> Self {
        Self::Kubeconfig(cause.to_string().lines().next().unwrap_or_default().to_owned())
    }
}

/// A way to reach one apiserver as one user. It dials on first use; clones share their sockets.
#[derive(Clone)]
pub struct Connection {
    service: BoxCloneSyncService<Request<Full<Bytes>>, Response<Body>, BoxError>,
    throttle: Option<Arc<Throttle>>,
    /// When the right to send ends, unless it is moved on.
    fence: Option<Arc<Mutex<Instant>>>,
    measures: Arc<RequestMeasures>,
    authorities: Arc<[Vec<u8>]>,
    /// Goes with each request, for the journal of skiff's apiserver.
    remark: Option<HeaderValue>,
    is_journaled: Arc<AtomicBool>,
}

impl Connection {
    /// Uses the current context of the kubeconfig at `path`, and no other source of credentials.
    pub async fn from_kubeconfig(path: &Path, options: ClientOptions) -> Result<Self, ConnectError> {
        Self::new(read_kubeconfig(Some(path))?, options).await
    }

    /// The same for the text of a kubeconfig.
    pub async fn from_yaml(kubeconfig: &str, options: ClientOptions) -> Result<Self, ConnectError> {
        Self::new(Kubeconfig::from_yaml(kubeconfig).map_err(ConnectError::kubeconfig)?, options).await
    }

    /// The same for a kubeconfig that has been read.
    pub async fn new(kubeconfig: Kubeconfig, options: ClientOptions) -> Result<Self, ConnectError> {
        if names_a_proxy(&kubeconfig) {
            return Err(ConnectError::Proxy);
        }
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
        let mut config = config.map_err(ConnectError::kubeconfig)?;
        let agent = format!("{}/v{} skiff", options.component, env!("CARGO_PKG_VERSION"));
        config.headers.push((USER_AGENT, HeaderValue::try_from(agent).map_err(ConnectError::kubeconfig)?));
        let tls = config.rustls_client_config().map_err(ConnectError::kubeconfig)?;
        let transport = Transport::new(&config.cluster_url, config.tls_server_name.as_deref(), tls);
        let transport = Arc::new(transport.ok_or_else(|| ConnectError::Server(config.cluster_url.to_string()))?);
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer().map_err(ConnectError::kubeconfig)?)
            .layer(config.extra_headers_layer().map_err(ConnectError::kubeconfig)?)
            .service_fn(move |request| {
                let transport = transport.clone();
                async move { transport.send(request).await.map_err(BoxError::from) }
            });
        let throttle = Throttle::new(options.qps, options.burst).map(Arc::new);
        let host = config.cluster_url.authority().map(ToString::to_string).unwrap_or_default();
        let measures = Arc::new(RequestMeasures::new(&Metrics::default(), host));
        Ok(Self {
            service: BoxCloneSyncService::new(service),
            throttle,
            fence: None,
            measures,
            authorities: config.root_cert.unwrap_or_default().into(),
            remark: None,
            is_journaled: Arc::new(true.into()),
        })
    }

    /// The certificates, in DER, by which it knows the apiserver.
    pub fn authorities(&self) -> &[Vec<u8>] {
        &self.authorities
    }

    /// The metrics of its component.
    pub fn metrics(&self) -> &Metrics {
        &self.measures.all
    }

    /// One whose component's metrics are among `metrics`.
    pub fn measured_in(self, metrics: &Metrics) -> Self {
        Self { measures: Arc::new(RequestMeasures::new(metrics, self.measures.host.clone())), ..self }
    }

    /// Succeeds if the apiserver answers, and takes the credentials.
    pub async fn ping(&self) -> Result<(), ApiError> {
        self.call(Call::get("/version", JSON)).await.map(drop)
    }

    /// One that does not wait its turn under the rate limit.
    pub fn unthrottled(&self) -> Self {
        Self { throttle: None, ..self.clone() }
    }

    /// Whether the server keeps a journal, going by its last answer to a binding. Until there is one, it may.
    pub fn is_journaled(&self) -> bool {
        self.is_journaled.load(Ordering::Relaxed)
    }

    /// One whose requests carry a remark for that journal. No object holds it.
    pub fn remarking(&self, remark: String) -> Self {
        Self { remark: remark.try_into().ok(), ..self.clone() }
    }

    /// One that sends nothing after `fence`, not even from a process that was frozen and has yet to notice.
    pub(crate) fn fenced(&self, fence: Arc<Mutex<Instant>>) -> Self {
        Self { fence: Some(fence), ..self.clone() }
    }

    /// Sends a request and reads the whole of a successful answer.
    pub(crate) async fn call(&self, call: Call<'_>) -> Result<Vec<u8>, ApiError> {
        if let Some(throttle) = &self.throttle {
            throttle.wait().await;
        }
        within_timeout(async { self.send(call).await?.read_all().await }).await
    }

    /// Starts a watch. Watches are not throttled.
    pub(crate) async fn stream(&self, call: Call<'_>) -> Result<Body, ApiError> {
        within_timeout(self.send(call)).await
    }

    /// Sends a request once and returns the answer whatever its code, with no throttle and no timeout.
    pub async fn raw(&self, request: Request<Full<Bytes>>) -> Result<Response<Body>, ApiError> {
        if self.fence.as_ref().is_some_and(|fence| *fence.lock() <= Instant::now()) {
            return Err(ApiError::Unreachable("this copy no longer leads".into()));
        }
        self.service.clone().oneshot(request).await.map_err(|error| match error.downcast() {
            Ok(error) => *error,
            Err(other) => ApiError::Credentials(other.to_string()),
        })
    }

    async fn send(&self, call: Call<'_>) -> Result<Body, ApiError> {
        let is_binding = call.method == Method::POST && call.path.ends_with("/binding");
        let request = Request::builder().method(&call.method).uri(call.path).header(ACCEPT, call.accept);
        let request = self.remark.iter().fold(request, |request, remark| request.header("skiff-remark", remark));
        let request = match call.body {
            Some((content_type, body)) => request.header(CONTENT_TYPE, content_type).body(body.into()),
            None => request.body(Full::default()),
        };
        let request = request.map_err(|error| ApiError::Malformed(error.to_string()))?;
        let (start, response) = (Instant::now(), self.raw(request).await);
        self.measures.note(&call.method, response.as_ref().ok().map(Response::status), start.elapsed());
        let response = response?;
        let code = response.status();
        if code.is_success() {
            if is_binding {
                self.is_journaled.store(response.headers().contains_key("skiff-journal"), Ordering::Relaxed);
            }
            return Ok(response.into_body());
        }
        let body = response.into_body().read_all().await?;
        let status = serde_json::from_slice(&body).unwrap_or(Status { message: code.to_string(), ..Status::default() });
        Err(ApiError::Refused(Status { code: code.as_u16(), ..status }))
    }
}

/// One request; the body comes with its content type.
pub(crate) struct Call<'a> {
    pub(crate) method: Method,
    pub(crate) path: &'a str,
    pub(crate) accept: &'static str,
    pub(crate) body: Option<(&'static str, Vec<u8>)>,
}

impl<'a> Call<'a> {
    pub(crate) fn get(path: &'a str, accept: &'static str) -> Self {
        Self { method: Method::GET, path, accept, body: None }
    }
}

async fn within_timeout<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let timed_out = |_| ApiError::Interrupted("no answer in time".into());
    tokio::time::timeout(REQUEST_TIMEOUT, request).await.map_err(timed_out)?
}

fn names_a_proxy(kubeconfig: &Kubeconfig) -> bool {
    let proxy = || {
        let current = kubeconfig.current_context.as_ref()?;
        let context = kubeconfig.contexts.iter().find(|context| context.name == *current)?.context.as_ref()?;
        kubeconfig.clusters.iter().find(|cluster| cluster.name == context.cluster)?.cluster.as_ref()?.proxy_url.as_ref()
    };
    proxy().is_some_and(|url| !url.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPTIONS: ClientOptions = ClientOptions { component: "test", qps: None, burst: None };

    fn kubeconfig(cluster: &str) -> String {
        format!(
            "current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
             users: [{{name: u, user: {{token: t}}}}]\nclusters: [{{name: c, cluster: {{{cluster}}}}}]"
        )
    }

    fn check(result: Result<Connection, ConnectError>, says: &str) {
        let message = result.err().expect(says).to_string();
        assert!(message.contains(says) && !message.contains('\n'), "{message}");
    }

    #[tokio::test]
    async fn an_unusable_kubeconfig_is_refused_in_one_line() {
        for (text, says) in [
            ("clusters: [".to_owned(), "failed to parse"),
            ("{}".to_owned(), "current context"),
            (kubeconfig("insecure-skip-tls-verify: true"), "cluster url is missing"),
            (kubeconfig("server: 'http://127.0.0.1:1', insecure-skip-tls-verify: true"), "https://"),
            (kubeconfig("server: 'https://127.0.0.1:1', proxy-url: 'http://127.0.0.1:2'"), "proxy-url"),
        ] {
            check(Connection::from_yaml(&text, OPTIONS).await, says);
        }
        check(Connection::from_kubeconfig(Path::new("no/such/file"), OPTIONS).await, "no/such/file");
    }
}
