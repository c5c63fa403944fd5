//! Passes an authorized request on to an extension server, naming the user in headers.

use http::header::LOCATION;
use skiff_admission::Cluster;
use skiff_auth::User;
use skiff_meta::Status;

use super::ExtensionServer;
use crate::web::relay::Relay;
use crate::web::reply::{self, Response};
use crate::web::{Request, RequestBody};

pub(crate) async fn proxy(
    relay: &Relay,
    cluster: &dyn Cluster,
    remote: &ExtensionServer,
    user: &User,
    request: &Request<'_>,
    body: &mut RequestBody,
) -> Result<Response, Status> {
    let unavailable =
        |why: &dyn std::fmt::Display| reply::text(503, format!("service unavailable: {why}\n"));
    if remote.is_stood_in() {
        return Err(Status::unavailable(format!(
            "only simulated pods serve /{}, so it has no resources; --service-route can send its requests to a real server",
            remote.root()
        )));
    }

    let (endpoint, address) = match (&remote.endpoint, remote.service.resolve(cluster)) {
        (Err(why), _) => return Ok(unavailable(why)),
        (_, Err(why)) => return Ok(unavailable(&why)),
        _ if !remote.is_available() => return Ok(unavailable(&"its APIService is not Available")),
        (Ok(endpoint), Ok(address)) => (endpoint, address),
    };

    let target = request
        .parts
        .uri
        .path_and_query()
        .map_or("/", |target| target.as_str());
    let mut outgoing = relay.outgoing(request, target, body.read().await?)?;
    let mut identity = skiff_auth::identity_headers(user)
        .ok_or_else(|| Status::bad_request("the user does not fit in headers"))?;
    if !relay.sends_uid {
        identity.remove("x-remote-uid");
    }
    outgoing.headers_mut().extend(identity);

    let response = match endpoint.forward(outgoing, &address).await {
        Ok(response) => response,
        Err(why) => {
            remote.recheck.notify_one();
            return Ok(unavailable(&why));
        }
    };

    if response.status().is_redirection() && response.headers().contains_key(LOCATION) {
        // A client would follow it with its credentials.
        return Ok(reply::text(
            502,
            "the extension server answered with a redirect, which is not passed on\n",
        ));
    }
    Ok(relay.response(request, response))
}
