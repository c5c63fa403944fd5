//! Makes one attempt of a probe or a hook.

use bytes::Bytes;
use http::header::{ACCEPT, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use skiff_callout::{Credentials, Endpoint};
use skiff_release::Version;

use super::client::{Client, TIMEOUT, answer_within, id, wire};
use crate::runtime::{Action, Attempt, Purpose};

#[allow(unreachable_pub, clippy::all, reason = "generated")]
mod health {
    include!(concat!(env!("OUT_DIR"), "/grpc.health.v1.rs"));
}

const MAX_OUTPUT_BYTES: usize = 10 << 10;
const MAX_REDIRECTS: usize = 10;

pub(super) async fn perform(
    client: &Client,
    attempt: Attempt<'_>,
    version: Version,
) -> Result<(), String> {
    let is_hook = matches!(attempt.purpose, Purpose::PostStart | Purpose::PreStop);
    let authority = |host: &str, port: u16| match host
        .parse()
        .ok()
        .or(host.is_empty().then_some(attempt.address))
    {
        Some(address) => std::net::SocketAddr::new(address, port).to_string(),
        None => format!("{host}:{port}"),
    };

    match attempt.action {
        Action::Exec(words) => exec(client, &attempt, words, is_hook).await,
        Action::Tcp { host, port } => {
            let address = authority(host, *port);
            tokio::net::TcpStream::connect(&address)
                .await
                .map(drop)
                .map_err(|why| format!("dial tcp {address}: {why}"))
        }
        Action::Http {
            https,
            host,
            port,
            path,
            headers,
        } => {
            let origin = format!(
                "{}://{}",
                if *https { "https" } else { "http" },
                authority(host, *port)
            );
            match get(&origin, path, request_headers(headers, is_hook, version)?).await? {
                // A hook has been delivered, whatever the answer.
                code if is_hook || (200..400).contains(&code) => Ok(()),
                code => Err(format!("HTTP probe failed with statuscode: {code}")),
            }
        }
        Action::Grpc { port, service } => check_health(&authority("", *port), service).await,
    }
}

async fn exec(
    client: &Client,
    attempt: &Attempt<'_>,
    words: &[String],
    is_hook: bool,
) -> Result<(), String> {
    // The runtime ends the command after this, even if nobody waits for it any more.
    let timeout_seconds = attempt.timeout.as_secs().clamp(1, i32::MAX as u64) as i64;
    let command = wire::Command {
        id: id(&attempt.run.id).id,
        words: words.to_vec(),
        timeout_seconds,
    };

    let timeout = attempt.timeout.saturating_add(TIMEOUT);
    let outcome = answer_within(timeout, client.runtime().exec_sync(command))
        .await
        .map_err(|why| why.to_string())?;
    let output: Vec<_> = outcome
        .stdout
        .into_iter()
        .chain(outcome.stderr)
        .take(MAX_OUTPUT_BYTES)
        .collect();

    match (outcome.exit_code, String::from_utf8_lossy(&output)) {
        (0, _) => Ok(()),
        (code, output) if is_hook => Err(format!(
            "command '{}' exited with {code}: {output}",
            words.join(" ")
        )),
        (_, output) => Err(output.into()),
    }
}

/// The pod's own replace the usual ones.
fn request_headers(
    given: &[(String, String)],
    is_hook: bool,
    version: Version,
) -> Result<HeaderMap, String> {
    let parse = |(name, value): &(String, String)| {
        let header = HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::try_from(value).ok());
        header.ok_or_else(|| format!("the header {name:?} cannot be sent"))
    };
    let mut headers = given.iter().map(parse).collect::<Result<HeaderMap, _>>()?;

    let program = if is_hook {
        "kube-lifecycle"
    } else {
        "kube-probe"
    };
    let agent = format!("{program}/{version}");
    for (name, usual) in [(USER_AGENT, &*agent), (ACCEPT, "*/*")] {
        let usual = HeaderValue::try_from(usual).map_err(|why| why.to_string())?;
        headers.entry(name).or_insert(usual);
    }

    Ok(headers)
}

/// The status of the answer, after redirects that stay on the server.
async fn get(origin: &str, path: &str, headers: HeaderMap) -> Result<u16, String> {
    let server = Endpoint::new(
        origin,
        &Credentials {
            trusts_anyone: true,
            ..Credentials::default()
        },
    );
    let server = server.map_err(|why| why.to_string())?;

    let mut path = format!(
        "/{}",
        path.strip_prefix('/').unwrap_or(path).replace(' ', "%20")
    );
    for _ in 0..=MAX_REDIRECTS {
        let mut request = Request::get(&path)
            .body(Bytes::new())
            .map_err(|why| format!("{path:?}: {why}"))?;
        *request.headers_mut() = headers.clone();

        let response = server
            .forward(request, server.address())
            .await
            .map_err(|why| format!("Get {why}"))?;
        let location = response
            .headers()
            .get(LOCATION)
            .and_then(|location| location.to_str().ok());

        let onward = location.map(|location| location.strip_prefix(origin).unwrap_or(location));
        match onward.filter(|path| {
            response.status().is_redirection() && path.starts_with('/') && !path.starts_with("//")
        }) {
            Some(onward) => path = onward.into(),
            None => return Ok(response.status().as_u16()),
        }
    }

    Err(format!("stopped after {MAX_REDIRECTS} redirects"))
}

async fn check_health(address: &str, service: &str) -> Result<(), String> {
    let connected = health::health_client::HealthClient::connect(format!("http://{address}")).await;
    let mut client = connected.map_err(|_| format!("failed to connect service {address:?}"))?;
    let answer = client
        .check(health::HealthCheckRequest {
            service: service.into(),
        })
        .await;
    match answer
        .map_err(|status| {
            format!(
                "health rpc probe failed: {:?}: {}",
                status.code(),
                status.message()
            )
        })?
        .get_ref()
        .status()
    {
        health::health_check_response::Status::Serving => Ok(()),
        other => Err(format!(
            "service unhealthy (responded with {:?})",
            other.as_str_name()
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_user_agent_names_the_release() {
        let agent =
            |is_hook| request_headers(&[], is_hook, Version::V1_36).unwrap()[USER_AGENT].clone();
        assert_eq!(
            [agent(false), agent(true)],
            ["kube-probe/1.36", "kube-lifecycle/1.36"]
        );
    }
}
