//! `/exec`, `/attach` and `/portForward`: joins the caller to the runtime's streaming server.

use bytes::Bytes;
use http::header::{CONNECTION, ORIGIN, UPGRADE};
use http::{HeaderName, Request, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use skiff_callout::{Credentials, Endpoint};
use skiff_runtime::Key;
use skiff_runtime::port::Response;

use super::{Query, Routes, invalid};
use crate::pods::HttpError;
use crate::runtime::{Pipes, Runtime, RuntimeError, Stream};

impl<R: Runtime> Routes<R> {
    pub(super) async fn run_stream(
        &self,
        request: &mut Request<Incoming>,
        verb: &str,
        pod: &Key,
        container: &str,
        query: &Query,
    ) -> Result<Response, HttpError> {
        let stdin = query.flag("input");
        let stdout = query.flag("output");
        let tty = query.flag("tty");

        // A terminal has one output.
        let pipes = Pipes {
            stdin,
            stdout,
            stderr: query.flag("error") && !tty,
            tty,
        };

        if !(stdin || stdout || pipes.stderr) {
            return Err(HttpError {
                code: 400,
                message: "you must specify at least 1 of stdin, stdout, stderr".into(),
            });
        }

        let running = self
            .pods
            .run(pod, container, false)
            .await
            .ok()
            .filter(|(_, run)| run.exit.is_none());
        let (pod, run) = running.ok_or_else(|| HttpError {
            code: 500,
            message: format!("container not found ({container:?})"),
        })?;

        let stream = match verb {
            "exec" => Stream::Exec(&run, query.all("command").map(Into::into).collect(), pipes),
            _ => Stream::Attach(&run, pipes),
        };
        self.join(request, &self.pods.runtime().stream(&pod, stream).await?)
            .await
    }

    pub(super) async fn forward_ports(
        &self,
        request: &mut Request<Incoming>,
        pod: &Key,
        query: &Query,
    ) -> Result<Response, HttpError> {
        let ports = query.all("port").flat_map(|list| list.split(','));
        let ports = ports
            .map(|port| port.parse().map_err(|_| invalid("port", port)))
            .collect::<Result<_, _>>()?;
        let pod = self.pods.get(pod).ok_or_else(|| HttpError {
            code: 404,
            message: "pod does not exist".into(),
        })?;

        self.join(
            request,
            &self
                .pods
                .runtime()
                .stream(&pod, Stream::PortForward(ports))
                .await?,
        )
        .await
    }

    async fn join(
        &self,
        request: &mut Request<Incoming>,
        url: &str,
    ) -> Result<Response, HttpError> {
        let failed = |why: &dyn std::fmt::Display| {
            RuntimeError::Failed(format!("the runtime's streaming server: {why}"))
        };

        // The runtime has named this server itself, and signs its certificate itself.
        let server = Endpoint::new(
            url,
            &Credentials {
                trusts_anyone: true,
                ..Credentials::default()
            },
        );
        let server = server.map_err(|why| failed(&why))?;

        let mut onward = Request::new(Bytes::new());
        let target = url
            .parse::<Uri>()
            .ok()
            .and_then(|url| url.path_and_query().cloned());
        *onward.method_mut() = request.method().clone();

        *onward.uri_mut() = target.map(Uri::from).unwrap_or_default();
        let handshake = request
            .headers()
            .iter()
            .filter(|(name, _)| is_of_handshake(name));
        onward
            .headers_mut()
            .extend(handshake.map(|(name, value)| (name.clone(), value.clone())));

        let mut response = server
            .forward(onward, server.address())
            .await
            .map_err(|why| failed(&why))?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let tunnel = skiff_callout::tunnel(
                hyper::upgrade::on(request),
                hyper::upgrade::on(&mut response),
            );
            tokio::spawn(self.stop.clone().run_until_cancelled_owned(tunnel));
        }

        Ok(response.map(|body| body.map_err(std::io::Error::other).boxed_unsync()))
    }
}

fn is_of_handshake(name: &HeaderName) -> bool {
    [CONNECTION, UPGRADE, ORIGIN].contains(name)
        || name == "x-stream-protocol-version"
        || name.as_str().starts_with("sec-websocket-")
}
