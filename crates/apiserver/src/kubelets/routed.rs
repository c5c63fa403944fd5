//! `port-forward` to a simulated pod, which reaches the server that `--service-route` gives for a
//! Service of that pod.

use hyper::upgrade::OnUpgrade;
use skiff_admission::Cluster;
use skiff_admission::reach::target_port;
use skiff_auth::json::items;
use skiff_meta::Status;
use skiff_schema::Cursor;
use skiff_streams::{Accepted, Targets};
use skiff_value::Value;

use super::Kubelets;
use super::pods::simulated;
use crate::web::Request;
use crate::web::reply::{self, Response};

pub(super) async fn port_forward(
    kubelets: &Kubelets,
    cluster: &dyn Cluster,
    request: &Request<'_>,
    pod: &Value,
    options: &Value,
) -> Result<Response, Status> {
    let targets = targets(cluster, Cursor::of(pod, "core.v1.Pod"));
    if targets.is_empty() {
        return Err(simulated("pod", pod, "portforward"));
    }

    let upgrade = request.parts.extensions.get::<OnUpgrade>().cloned();
    let upgrade = upgrade.ok_or_else(|| Status::bad_request("Upgrade request required"))?;

    let routes = targets
        .iter()
        .map(|(port, (host, to))| format!("port {port} to {host}:{to}"));
    let message = format!(
        "port-forward leads {}, as --service-route says",
        routes.collect::<Vec<_>>().join(", ")
    );
    cluster
        .note_stand_in(pod, "StandInPortForward", &message)
        .await;

    let ports = items(&options["ports"]).iter();
    let ports = ports
        .filter_map(|port| port.as_i64()?.try_into().ok())
        .collect();
    let accepted = skiff_streams::port_forward(&request.parts.headers, upgrade, ports, targets);
    let Accepted { response, session } = accepted.map_err(Status::bad_request)?;

    tokio::spawn(
        kubelets
            .relay
            .stopping
            .clone()
            .run_until_cancelled_owned(session),
    );
    Ok(response.map(|()| reply::text(101, "").into_body()))
}

fn targets(cluster: &dyn Cluster, pod: Cursor) -> Targets {
    let namespace = pod.at("metadata.namespace").str();

    let mut targets = Targets::new();
    for service in cluster.list("", "services", namespace) {
        let service = Cursor::of(&service, "core.v1.Service");
        let Some(route) = cluster.service_route(namespace, service.at("metadata.name").str())
        else {
            continue;
        };

        let ports = service.at("spec.ports").items();
        let ports = ports.filter_map(|port| target_port(service, port, pod));
        targets.extend(ports.map(|port| (port, route.clone())));
    }
    targets
}
