//! `pods/exec`, `attach` and `portforward`. The client and the container runtime agree on the protocol between them.

use bytes::Bytes;
use http::StatusCode;
use http::header::UPGRADE;
use skiff_admission::Cluster;
use skiff_admission::reach::{Kubelet, StandIn};
use skiff_auth::json::{items, text};
use skiff_meta::Status;
use skiff_value::Value;

use super::pods::{container_path, node_of, simulated};
use super::{Kubelets, routed};
use crate::web::Request;
use crate::web::reply::Response;

/// `options` are those that admission has seen.
pub(crate) async fn stream(
    kubelets: &Kubelets,
    cluster: &dyn Cluster,
    request: &Request<'_>,
    pod: &Value,
    subresource: &str,
    options: &Value,
) -> Result<Response, Status> {
    let name = text(&pod["metadata"]["name"]);
    let path = match subresource {
        "portforward" => format!(
            "/portForward/{}/{name}",
            text(&pod["metadata"]["namespace"])
        ),
        _ => format!(
            "/{subresource}/{}",
            container_path(pod, text(&options["container"]))?
        ),
    };

    let node = node_of(cluster, pod)?
        .ok_or_else(|| Status::bad_request(format!("pod {name} does not have a host assigned")))?;

    let is_simulated = matches!(Kubelet::of(&node), Kubelet::Simulated(_));
    match subresource {
        _ if !is_simulated => {}
        "portforward" => {
            return routed::port_forward(kubelets, cluster, request, pod, options).await;
        }
        "exec" if StandIn::Exec.is_on(&node) => {}
        _ => return Err(simulated("pod", pod, subresource)),
    }
    if !request.parts.headers.contains_key(UPGRADE) {
        return Err(Status::bad_request("Upgrade request required"));
    }

    let outgoing =
        kubelets
            .relay
            .outgoing(request, &format!("{path}?{}", query(options)), Bytes::new())?;
    let response = kubelets
        .client
        .send(kubelets.client.address(&node)?, outgoing)
        .await?;

    // None of the profile's rules answers this command.
    if is_simulated && response.status() == StatusCode::NOT_IMPLEMENTED {
        return Err(simulated("pod", pod, subresource));
    }
    Ok(kubelets.relay.response(request, response))
}

fn query(options: &Value) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    for (option, parameter) in [
        ("stdin", "input"),
        ("stdout", "output"),
        ("stderr", "error"),
        ("tty", "tty"),
    ] {
        query.extend_pairs((options[option] == true).then_some((parameter, "1")));
    }

    query.extend_pairs(
        items(&options["command"])
            .iter()
            .map(|word| ("command", text(word))),
    );
    query.extend_pairs(
        items(&options["ports"])
            .iter()
            .map(|port| ("port", port.to_string())),
    );
    query.finish()
}
