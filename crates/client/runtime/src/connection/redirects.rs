//! Follows redirects as kubectl does, except that no credential goes to any server but the one that was asked first.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use parking_lot::Mutex;
use skiff_callout::{MAX_REDIRECTS, Redirect};
use skiff_meta::Status;

use crate::connection::proxy::{host, origin, port};
use crate::connection::transport::{Body, Transport};
use crate::{ApiError, ClientConfig};

/// Beyond these, the connections to the server that was met first are closed.
const MAX_SERVERS: usize = 32;

/// Connections that show no client certificate, to whichever servers are asked for.
pub(crate) struct OtherServers {
    /// Says whom to trust, and which proxy to take.
    config: Arc<ClientConfig>,
    transports: Mutex<VecDeque<(Uri, Arc<Transport>)>>,
}

impl OtherServers {
    pub(crate) fn new(config: Arc<ClientConfig>) -> Self {
        Self {
            config,
            transports: Mutex::default(),
        }
    }

    /// Sends a request to its URL's server, as it is.
    pub(crate) async fn send(
        &self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Body>, ApiError> {
        self.transport(request.uri())?.send(request, &None).await
    }

    /// The answer at the end of the redirects. `send_home` takes each request for the first one's own server.
    pub(crate) async fn follow<F>(
        &self,
        mut request: Request<Full<Bytes>>,
        send_home: impl Fn(Request<Full<Bytes>>) -> F,
    ) -> Result<Response<Body>, ApiError>
    where
        F: Future<Output = Result<Response<Body>, ApiError>>,
    {
        let home = request.uri().clone();

        for _ in 0..MAX_REDIRECTS {
            let url = request.uri();
            let response = if is_same_server(url, &home) {
                send_home(request.clone()).await?
            } else {
                // Boxed, so that the many requests that stay at home do not carry its state.
                Box::pin(self.send_without_credentials(request.clone())).await?
            };

            let target = url.path_and_query().map_or("/", |target| target.as_str());
            let redirect = Redirect::of(&response, url, target)
                .map_err(|why| ApiError::Malformed(why.to_string()))?;
            let Some(Redirect { url, keeps_request }) = redirect else {
                return Ok(response);
            };

            *request.uri_mut() = url;
            if !keeps_request {
                *request.method_mut() = Method::GET;
                *request.body_mut() = Full::default();
                request.headers_mut().remove(CONTENT_TYPE);
            }
        }
        Err(ApiError::Malformed(format!(
            "stopped after {MAX_REDIRECTS} redirects"
        )))
    }

    async fn send_without_credentials(
        &self,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Response<Body>, ApiError> {
        request.headers_mut().remove(AUTHORIZATION);
        let server = origin(request.uri());
        let response = self.send(request).await?;

        // Its own words would blame the user's credentials, which it has not seen.
        if matches!(
            response.status(),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
        ) {
            let why = format!(
                "the request was redirected to {server}, which refused it; credentials go only to the server that the \
                 kubeconfig names, so name that one there if you trust it"
            );
            return Err(ApiError::Refused(Status::new(
                response.status().as_u16(),
                "",
                why,
            )));
        }
        Ok(response)
    }

    fn transport(&self, url: &Uri) -> Result<Arc<Transport>, ApiError> {
        let mut transports = self.transports.lock();
        if let Some((_, transport)) = transports
            .iter()
            .find(|(known, _)| is_same_server(known, url))
        {
            return Ok(transport.clone());
        }

        let server = origin(url);
        let transport = self
            .config
            .for_server(&server)
            .and_then(|config| Transport::new(config.into(), None));
        let transport =
            Arc::new(transport.map_err(|why| ApiError::Unreachable(format!("{server}: {why}")))?);
        if transports.len() == MAX_SERVERS {
            transports.pop_front();
        }
        transports.push_back((url.clone(), transport.clone()));
        Ok(transport)
    }
}

/// Another port, or the same one without TLS, may be somebody else's.
fn is_same_server(left: &Uri, right: &Uri) -> bool {
    left.scheme() == right.scheme()
        && host(left).eq_ignore_ascii_case(host(right))
        && port(left) == port(right)
}
