//! What a kubelet's port serves about its pods, under Kubernetes' own paths.

mod logs;
mod streams;
mod usage;

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use serde_json::json;
use skiff_runtime::port::{Response, document, not_found, text};
use skiff_runtime::{Key, Text};
use tokio_util::sync::CancellationToken;

use crate::pods::{HttpError, Pods};
use crate::runtime::{Runtime, RuntimeError};

pub(crate) struct Routes<R: Runtime> {
    pub(crate) pods: Pods<R>,
    /// Empty if the process serves several nodes.
    pub(crate) node: Text,
    /// Ends the streams that are open.
    pub(crate) stop: CancellationToken,
}

/// A request's query, decoded.
struct Query(Vec<(String, String)>);

impl<R: Runtime> skiff_runtime::port::Routes for Routes<R> {
    fn guarded_as(&self, path: &str) -> Option<(&str, &'static str)> {
        match path.split('/').nth(1)? {
            "containerLogs" | "exec" | "attach" | "portForward" | "pods" => {
                Some((&self.node, "proxy"))
            }
            "usage" => Some((&self.node, "stats")),
            _ => None,
        }
    }

    async fn serve(&self, mut request: Request<Incoming>) -> Response {
        let uri = request.uri().clone();
        let query = Query(
            form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
                .into_owned()
                .collect(),
        );

        let segments: Vec<_> = uri.path().trim_matches('/').split('/').collect();
        let answer = match (request.method().clone(), &segments[..]) {
            (Method::GET, &["containerLogs", namespace, pod, container]) => {
                logs::serve(&self.pods, &Key::new(namespace, pod), container, &query).await
            }
            (Method::GET, ["usage", "nodes"]) => usage::of_nodes(&self.pods, &query).await,
            (Method::GET, ["usage", "pods"]) => {
                usage::of_pods(&self.pods, &query, request.headers()).await
            }

            (Method::GET, ["pods"]) if R::REAL => {
                let pods = self.pods.picked(|_| true);
                let items: Vec<_> = pods.iter().map(|pod| pod.manifest()).collect();
                let list =
                    json!({"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": items});
                Ok(document("application/json", list.to_string()))
            }

            (
                Method::GET | Method::POST,
                &[verb @ ("exec" | "attach"), namespace, pod, container],
            ) => {
                self.run_stream(
                    &mut request,
                    verb,
                    &Key::new(namespace, pod),
                    container,
                    &query,
                )
                .await
            }
            (Method::GET | Method::POST, &["portForward", namespace, pod]) => {
                self.forward_ports(&mut request, &Key::new(namespace, pod), &query)
                    .await
            }
            _ => Ok(not_found()),
        };

        answer.unwrap_or_else(|HttpError { code, message }| {
            text(
                StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
                message,
            )
        })
    }
}

impl Query {
    fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(move |pair| pair.0 == name)
            .map(|pair| pair.1.as_str())
    }

    fn flag(&self, name: &'static str) -> bool {
        self.all(name)
            .next()
            .is_some_and(|value| matches!(value, "1" | "true"))
    }

    fn parsed<T: std::str::FromStr>(&self, name: &'static str) -> Result<Option<T>, HttpError> {
        self.all(name)
            .next()
            .map(|value| value.parse().map_err(|_| invalid(name, value)))
            .transpose()
    }
}

fn invalid(name: &str, value: &str) -> HttpError {
    HttpError {
        code: 400,
        message: format!("{name} cannot be {value:?}"),
    }
}

impl From<RuntimeError> for HttpError {
    fn from(error: RuntimeError) -> Self {
        HttpError {
            code: 500,
            message: error.to_string(),
        }
    }
}
