//! `pods/log`.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, Limited};
use skiff_admission::Cluster;
use skiff_auth::json::text;
use skiff_meta::{FieldError, GroupResource, Problem, Status, time};
use skiff_value::Value;

use super::Kubelets;
use super::pods::{container_path, node_of};
use crate::web::Request;
use crate::web::reply::{self, Response};
use crate::web::websocket::Handshake;

const MAX_ERROR_BYTES: usize = 50_000;

/// Checks the options, and writes those that the kubelet needs.
pub(crate) fn log_query(request: &Request, pod: &str) -> Result<String, Status> {
    let mut query = form_urlencoded::Serializer::new(String::new());
    let mut errors = Vec::new();
    for flag in ["follow", "previous", "timestamps"]
        .into_iter()
        .filter(|flag| request.query.flag(flag) == Some(true))
    {
        query.append_pair(flag, "true");
    }

    let positive = "must be greater than 0";
    let numbers = [
        ("tailLines", 0, "must be greater than or equal to 0"),
        ("limitBytes", 1, positive),
        ("sinceSeconds", 1, positive),
    ];

    for (name, least, rule) in numbers {
        let Some(number) = request.query.integer(name)? else {
            continue;
        };
        errors.extend(
            (number < least).then(|| FieldError::new(name, Problem::Invalid(number.into()), rule)),
        );
        query.append_pair(name, &number.to_string());
    }

    let since = request.query.text("sinceTime");
    if !since.is_empty() {
        let parsed = time::parse(since)
            .ok_or_else(|| Status::bad_request(format!("sinceTime: {since:?} is no time")))?;
        query.append_pair("sinceTime", &time::format(parsed));
        if request.query.all("sinceSeconds").next().is_some() {
            let rule = "at most one of `sinceTime` or `sinceSeconds` may be specified";
            errors.push(FieldError::new("[]", Problem::Forbidden, rule));
        }
    }

    if errors.is_empty() {
        Ok(query.finish())
    } else {
        Err(Status::invalid(
            GroupResource("", "PodLogOptions"),
            pod,
            &errors,
        ))
    }
}

pub(crate) async fn log(
    kubelets: &Kubelets,
    cluster: &dyn Cluster,
    request: &Request<'_>,
    pod: &Value,
    query: &str,
) -> Result<Response, Status> {
    let path = container_path(pod, request.query.text("container"))?;
    let handshake = Handshake::for_log(request)?;
    let client = &kubelets.client;
    let Some(node) = node_of(cluster, pod)? else {
        return Ok(reply::text(204, ""));
    };

    let outgoing = http::Request::get(format!("/containerLogs/{path}?{query}"))
        .body(Bytes::new())
        .map_err(Status::bad_request)?;
    let is_checked = request.query.flag("insecureSkipTLSVerifyBackend") != Some(true);
    let caller = if is_checked {
        &client.checked
    } else {
        &client.unchecked
    };

    let mut response = client
        .send_as(caller, client.address(&node)?, outgoing)
        .await?;
    let code = response.status();

    if code.is_success() {
        response.headers_mut().clear();
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));

        let mut response = kubelets.relay.response(request, response);
        if let Some(handshake) = handshake {
            response.extensions_mut().insert(handshake);
        }
        return Ok(response);
    }

    let body = Limited::new(response.into_body(), MAX_ERROR_BYTES)
        .collect()
        .await
        .map(|body| body.to_bytes());
    let message = String::from_utf8_lossy(&body.unwrap_or_default())
        .trim_end()
        .to_owned();
    Err(match code {
        StatusCode::BAD_REQUEST => Status::bad_request(message),
        StatusCode::NOT_FOUND => Status::new(404, "NotFound", message).about(
            GroupResource("", "pods/log"),
            text(&pod["metadata"]["name"]),
        ),
        // Passed on, these would read as if the caller's own credentials were at fault.
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Status::internal(format!(
            "the kubelet refused the apiserver ({message}); check --kubelet-client-certificate and the kubelet's --client-ca-file"
        )),
        _ => Status::internal(message),
    })
}
