//! `/exec`, `/attach` and `/portForward`: joins the caller to the runtime's streaming server, or
//! answers for a simulated container.

use bytes::Bytes;
use http::header::{CONNECTION, ORIGIN, UPGRADE};
use http::{HeaderName, Request, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use skiff_callout::{Credentials, Endpoint};
use skiff_runtime::port::{Response, document};
use skiff_runtime::{Event, Key};
use skiff_streams::Accepted;

use super::{Query, Routes, invalid};
use crate::pods::{HttpError, Pod};
use crate::runtime::{Pipes, Run, Runtime, RuntimeError, Stream};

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

        if !R::REAL && verb == "exec" {
            let command: Vec<_> = query.all("command").collect();
            return self.answer_exec(request, &pod, &run, &command.join(" "), pipes);
        }

        let stream = match verb {
            "exec" => Stream::Exec(&run, query.all("command").map(Into::into).collect(), pipes),
            _ => Stream::Attach(&run, pipes),
        };
        self.join(request, &self.pods.runtime().stream(&pod, stream).await?)
            .await
    }

    /// Answers for a simulated container, by the profile's rules.
    fn answer_exec(
        &self,
        request: &mut Request<Incoming>,
        pod: &Pod,
        run: &Run,
        command: &str,
        pipes: Pipes,
    ) -> Result<Response, HttpError> {
        let output = self.pods.runtime().exec_output(pod, run, command);
        let output = output.ok_or_else(|| HttpError {
            code: 501,
            message: "the pod is simulated, and no rule answers this command".into(),
        })?;

        let upgrade = hyper::upgrade::on(&mut *request);
        let accepted = skiff_streams::exec(request.headers(), upgrade, pipes, output);
        let Accepted { response, session } = accepted.map_err(|why| HttpError {
            code: 400,
            message: why.to_string(),
        })?;

        // The rest of a command may hold a password, and more people can read Events than exec.
        let program = command.split(' ').next().unwrap_or_default();
        let message = format!(
            "{program} was not run in {}; a rule of the profile gave the answer",
            run.name
        );
        self.pods
            .record_event(pod, Event::normal("StandInExec", message));

        tokio::spawn(self.stop.clone().run_until_cancelled_owned(session));
        Ok(response.map(|()| document("text/plain", "").into_body()))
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
