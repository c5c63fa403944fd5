//! The `proxy` subresource of pods, services and nodes.

use http::header::LOCATION;
use http::{HeaderValue, Method};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use skiff_admission::reach::{self, Kubelet, Unreachable};
use skiff_admission::{Cluster, ServiceReference, Unresolved};
use skiff_auth::json::{items, text};
use skiff_callout::{Address, Credentials, Endpoint};
use skiff_meta::Status;
use skiff_value::{Value, json};

use super::pods::simulated;
use super::{Kubelets, links};
use crate::web::reply::{self, Response};
use crate::web::{Request, RequestBody};

const FORWARDED_URI: http::HeaderName = http::HeaderName::from_static("x-forwarded-uri");

const PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'`');

/// What a proxy URL names.
#[derive(Debug, PartialEq)]
pub(crate) struct ProxyTarget<'a> {
    scheme: &'a str,
    pub(crate) name: &'a str,
    /// A number, the name of a Service's port, or empty.
    port: &'a str,
    /// The URL's path up to and with `/proxy`.
    prefix: &'a str,
    /// The rest of it.
    pub(crate) path: &'a str,
}

impl<'a> ProxyTarget<'a> {
    /// `id` is `NAME`, `NAME:PORT` or `SCHEME:NAME:PORT`.
    pub(crate) fn parse(
        id: &'a str,
        url_path: &'a str,
        is_namespaced: bool,
    ) -> Result<Self, Status> {
        let (scheme, name, port) = match id.split(':').collect::<Vec<_>>()[..] {
            [name] => ("", name, ""),
            [name, port] if !name.is_empty() => ("", name, port),
            [scheme @ ("" | "http" | "https"), name, port] if !name.is_empty() => {
                (scheme, name, port)
            }
            _ => return Err(Status::bad_request(format!("invalid proxy request {id:?}"))),
        };

        let start = url_path.len() - url_path.trim_start_matches('/').len();
        let end = url_path[start..]
            .match_indices('/')
            .nth(if is_namespaced { 6 } else { 4 });
        let (prefix, path) = url_path.split_at(end.map_or(url_path.len(), |(end, _)| start + end));
        Ok(Self {
            scheme,
            name,
            port,
            prefix: &prefix[start.saturating_sub(1)..],
            path,
        })
    }

    fn port_number(&self) -> Result<Option<u16>, Status> {
        let parse = |port: &str| {
            port.parse()
                .map_err(|_| Status::bad_request(format!("{port:?} is no port number")))
        };
        Some(self.port)
            .filter(|port| !port.is_empty())
            .map(parse)
            .transpose()
    }
}

/// `options` are those that admission has seen.
pub(crate) async fn proxy(
    kubelets: &Kubelets,
    cluster: &dyn Cluster,
    request: &Request<'_>,
    body: &mut RequestBody,
    object: &Value,
    target: &ProxyTarget<'_>,
    options: &Value,
) -> Result<Response, Status> {
    let (address, is_kubelet) = match text(&object["kind"]) {
        "Node" => of_node(kubelets, object, target).await?,
        "Service" => (of_service(cluster, object, target)?, false),
        _ => (of_pod(cluster, object, target)?, false),
    };
    let query = request
        .parts
        .uri
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();

    let prefix = utf8_percent_encode(target.prefix, PATH).to_string();
    if target.path.is_empty()
        && matches!(request.parts.method, Method::GET | Method::HEAD)
        && !request.parts.headers.contains_key("upgrade")
    {
        // A page's relative links need the slash.
        return redirect(reply::text(301, ""), &format!("{prefix}/{query}"));
    }

    let path = text(&options["path"]);
    let path = utf8_percent_encode(path.strip_prefix('/').unwrap_or(path), PATH);
    let mut outgoing =
        kubelets
            .relay
            .outgoing(request, &format!("/{path}{query}"), body.read().await?)?;
    outgoing.headers_mut().extend(
        HeaderValue::try_from(format!("{prefix}/{path}"))
            .ok()
            .map(|uri| (FORWARDED_URI, uri)),
    );

    let own = [
        format!("http://{}:{}", address.0, address.1),
        format!("https://{}:{}", address.0, address.1),
    ];

    let answer = if is_kubelet {
        kubelets.client.send(address, outgoing).await
    } else {
        // As in Kubernetes, a pod's certificate is not checked, and it is shown none.
        let url = if target.scheme == "https" {
            "https://pod"
        } else {
            "http://pod"
        };
        let caller = Endpoint::new(
            url,
            &Credentials {
                trusts_anyone: true,
                ..Credentials::default()
            },
        );
        kubelets
            .client
            .send_as(&caller.map_err(Status::internal)?, address, outgoing)
            .await
    };

    let response = kubelets.relay.response(request, answer?);
    let response = links::rewrite(response, |link| relocate(link, &own, &prefix)).await;
    keep_redirect_behind_proxy(response, &own, &prefix)
}

/// `own` are the URLs by which the target may name itself.
fn keep_redirect_behind_proxy(
    response: Response,
    own: &[String],
    prefix: &str,
) -> Result<Response, Status> {
    let Some(location) = response
        .headers()
        .get(LOCATION)
        .and_then(|location| location.to_str().ok())
    else {
        return Ok(response);
    };

    match relocate(location, own, prefix) {
        Some(location) => redirect(response, &location),
        None if !response.status().is_redirection() => Ok(response),
        // A client would follow it with its credentials.
        None => Ok(reply::text(
            502,
            "the answer is a redirect to another server, which is not passed on\n",
        )),
    }
}

fn redirect(mut response: Response, location: &str) -> Result<Response, Status> {
    response
        .headers_mut()
        .insert(LOCATION, location.try_into().map_err(Status::bad_request)?);
    Ok(response)
}

/// A location on the target, as seen through the proxy. `None` for one elsewhere.
fn relocate(location: &str, own: &[String], prefix: &str) -> Option<String> {
    let on_target = own.iter().find_map(|own| {
        location
            .strip_prefix(own)
            .filter(|path| path.starts_with('/'))
    });
    let path = on_target.unwrap_or(location);
    let names_a_server = path.starts_with("//")
        || path
            .split(['/', '?'])
            .next()
            .is_some_and(|first| first.contains([':', '\\']));

    (!names_a_server).then(|| {
        if path.starts_with('/') && !path.starts_with(prefix) {
            format!("{prefix}{path}")
        } else {
            path.into()
        }
    })
}

fn not_allowed() -> Status {
    Status::bad_request("address not allowed")
}

fn of_pod(cluster: &dyn Cluster, pod: &Value, target: &ProxyTarget) -> Result<Address, Status> {
    let address = reach::pod_address(cluster, pod).map_err(|why| match why {
        Unreachable::Simulated => simulated("pod", pod, "proxy"),
        Unreachable::Address => not_allowed(),
    })?;
    let mut declared = items(&pod["spec"]["containers"])
        .iter()
        .map(|container| &container["ports"][0]["containerPort"]);
    let first = declared.find_map(|port| port.as_u64()?.try_into().ok());
    Ok((
        address.to_string(),
        target
            .port_number()?
            .or(first)
            .unwrap_or(if target.scheme == "https" { 443 } else { 80 }),
    ))
}

fn of_service(
    cluster: &dyn Cluster,
    service: &Value,
    target: &ProxyTarget,
) -> Result<Address, Status> {
    let ProxyTarget { name, port, .. } = *target;
    let is_meant = |offered: &&Value| {
        text(&offered["name"]) == port
            || port.parse().is_ok_and(|port: u16| offered["port"] == port)
    };
    let offered = items(&service["spec"]["ports"]).iter().find(is_meant);
    let offered = offered.ok_or_else(|| {
        Status::unavailable(format!(
            "no service port {port:?} found for service {name:?}"
        ))
    })?;

    let reference = json!({
        "namespace": service["metadata"]["namespace"],
        "name": name,
        "port": offered["port"],
    });
    ServiceReference::new(&reference)
        .resolve_to_pod(cluster)
        .map_err(|why| match why {
            Unresolved::Simulated(_) => simulated("service", service, "proxy"),
            _ => Status::unavailable(format!("no endpoints available for service {name:?}")),
        })
}

/// With whether that is the kubelet's own port, the only one that is shown the apiserver's certificate.
async fn of_node(
    kubelets: &Kubelets,
    node: &Value,
    target: &ProxyTarget<'_>,
) -> Result<(Address, bool), Status> {
    if matches!(Kubelet::of(node), Kubelet::Simulated(_)) {
        return Err(simulated("node", node, "proxy"));
    }

    let (host, kubelet_port) = kubelets.client.address(node)?;
    let port = target.port_number()?.unwrap_or(kubelet_port);
    let found = tokio::net::lookup_host((host.as_str(), port)).await;
    let found: Vec<_> = found
        .map_err(|why| Status::unavailable(format!("cannot look up {host}: {why}")))?
        .collect();
    if !found.iter().all(|address| reach::is_routable(address.ip())) {
        return Err(not_allowed());
    }
    Ok(((host, port), port == kubelet_port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_scheme_a_port_and_a_path() {
        for (id, rest, want) in [
            ("proxy", "", Some(" proxy  ")),
            ("a:80", "/", Some(" a 80 /")),
            ("https:a:", "/b/proxy/c", Some("https a  /b/proxy/c")),
            ("ftp:a:1", "", None),
            (":1", "", None),
        ] {
            let url = format!("/api/v1/namespaces/proxy/pods/{id}/proxy{rest}");
            let got = ProxyTarget::parse(id, &url, true)
                .ok()
                .map(|it| [it.scheme, it.name, it.port, it.path].join(" "));
            assert_eq!(got.as_deref(), want, "{url}");
        }
    }

    #[test]
    fn a_redirect_stays_behind_the_proxy() {
        for (location, want) in [
            ("/a", Some("/proxy/a")),
            ("/proxy/a", Some("/proxy/a")),
            ("a?b=c:d", Some("a?b=c:d")),
            ("http://10.0.0.2:80/a", Some("/proxy/a")),
            ("http://10.0.0.2:8080/a", None),
            ("//example.com/a", None),
        ] {
            assert_eq!(
                relocate(location, &["http://10.0.0.2:80".into()], "/proxy").as_deref(),
                want,
                "{location}"
            );
        }
    }
}
