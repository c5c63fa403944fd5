//! Checks each extension server, learns what it serves, and keeps the `Available` condition of its APIService.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use skiff_admission::reach::StandIn;
use skiff_admission::{Cluster, Unresolved};
use skiff_auth::User;
use skiff_auth::json::{items, text};
use skiff_callout::Address;
use skiff_meta::{Status, time};
use skiff_value::Value;
use tokio::task::{AbortHandle, JoinSet};

use super::status::edit_status;
use crate::conditions::set_condition;
use crate::extensions::{ExtensionServer, RemoteDiscovery, SERVICES};
use crate::verbs::RestStorage;

pub(super) const LOCAL: (bool, &str, &str) = (true, "Local", "Served by this apiserver itself");
const STOOD_IN: (bool, &str, &str) = (
    true,
    "StandIn",
    "only simulated pods serve it, and skiff stands in for them",
);
const TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const MAX_RETRY: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_secs(30);
const MAX_DOCUMENT_BYTES: usize = 8 << 20;

/// Each server has a task of its own, so that one which hangs holds up no other.
pub(super) async fn run(rest: Arc<RestStorage>) {
    let mut tasks = JoinSet::new();
    let mut watched = Vec::<(Arc<ExtensionServer>, AbortHandle)>::new();
    loop {
        let services = rest.extensions.services();
        let mut remotes: Vec<_> = services
            .iter()
            .filter_map(|service| service.remote.clone())
            .collect();
        let is_gone = |known: &mut (Arc<ExtensionServer>, _)| {
            !remotes.iter().any(|remote| Arc::ptr_eq(remote, &known.0))
        };
        watched
            .extract_if(.., is_gone)
            .for_each(|(_, task)| task.abort());

        remotes.retain(|remote| !watched.iter().any(|known| Arc::ptr_eq(remote, &known.0)));
        watched.extend(
            remotes
                .into_iter()
                .map(|remote| (remote.clone(), tasks.spawn(follow(rest.clone(), remote)))),
        );
        while tasks.try_join_next().is_some() {}

        for service in services
            .iter()
            .filter(|service| service.remote.is_none() && !service.is_available)
        {
            if let Err(status) = report(&rest, &service.group, &service.version, LOCAL).await {
                tracing::warn!(
                    "cannot mark {}/{} as available: {status}",
                    service.group,
                    service.version
                );
            }
        }
        rest.extensions.services_changed.notified().await;
    }
}

async fn follow(rest: Arc<RestStorage>, remote: Arc<ExtensionServer>) {
    let mut retry = FIRST_RETRY;
    let group = text(&remote.spec["group"]);
    let version = text(&remote.spec["version"]);

    loop {
        let found = check(&rest, &remote).await;
        let discovery = found.as_ref().ok().cloned();
        if std::mem::replace(&mut *remote.discovery.lock(), discovery.clone()) != discovery {
            rest.extensions.invalidate_discovery();
        }

        let condition = found.as_ref().map_or_else(
            |(reason, why)| (false, *reason, &**why),
            |found| {
                if found.is_stand_in {
                    STOOD_IN
                } else {
                    (true, "Passed", "all checks passed")
                }
            },
        );
        let is_settled = report(&rest, group, version, condition).await.is_ok() && found.is_ok();
        let pause = if is_settled { INTERVAL } else { retry };
        retry = if is_settled {
            FIRST_RETRY
        } else {
            MAX_RETRY.min(retry * 2)
        };

        // However many requests fail, checks keep this far apart.
        tokio::time::sleep(FIRST_RETRY).await;
        let _ = tokio::time::timeout(pause - FIRST_RETRY, remote.recheck.notified()).await;
    }
}

async fn report(
    rest: &RestStorage,
    group: &str,
    version: &str,
    condition: (bool, &str, &str),
) -> Result<(), Status> {
    let edit = |stored: &mut Value| {
        set_condition(&mut stored["status"], "Available", condition, &time::now())
    };
    edit_status(rest, SERVICES, &format!("{version}.{group}"), &edit).await
}

/// Fails with the condition's reason and message.
async fn check(
    rest: &RestStorage,
    remote: &ExtensionServer,
) -> Result<RemoteDiscovery, (&'static str, String)> {
    let address = remote.service.resolve(rest);
    if let Err(why) = &address
        && stands_in(rest, remote, why).await
    {
        return Ok(RemoteDiscovery {
            resources: Some(Vec::new()),
            openapi_url: None,
            is_stand_in: true,
        });
    }

    let address = address.map_err(|why| {
        let reason = match why {
            Unresolved::NoService(_) => "ServiceNotFound",
            Unresolved::NoPort(..) => "ServicePortError",
            _ if remote.service.slices(rest).is_empty() => "EndpointsNotFound",
            _ => "MissingEndpoints",
        };
        (reason, why.to_string())
    })?;

    let root = remote.root();
    let failed = |why: String| {
        (
            "FailedDiscoveryCheck",
            format!("failing or missing response from /{root}: {why}"),
        )
    };
    let list = fetch(remote, &address, &format!("/{root}"))
        .await
        .map_err(failed)?;

    // A server that answers is available, even if it does not say what it serves, or publishes no schemas.
    let list = skiff_callout::decode_reply(&list, "meta.v1.APIResourceList")
        .inspect_err(|why| {
            tracing::warn!("/{root} of an extension server is no APIResourceList: {why}")
        })
        .ok();

    let index = fetch(remote, &address, "/openapi/v3")
        .await
        .unwrap_or_default();
    let index: Value = serde_json::from_slice(&index).unwrap_or_default();
    let openapi_url = index["paths"][&root]["serverRelativeURL"]
        .as_str()
        .map(|url| {
            format!(
                "/openapi/v3/{root}{}",
                url.find('?').map_or("", |query| &url[query..])
            )
        });

    Ok(RemoteDiscovery {
        resources: list.map(|list| items(&list["resources"]).to_vec()),
        openapi_url,
        is_stand_in: false,
    })
}

async fn stands_in(rest: &RestStorage, remote: &ExtensionServer, why: &Unresolved) -> bool {
    let Some(service) = remote.service.stood_in(rest, why, StandIn::ApiServices) else {
        // The deletion of its own namespace takes its pods first, and must not then wait for them.
        return remote.is_stood_in() && remote.service.is_terminating(rest);
    };

    let message = format!(
        "only simulated pods serve /{}, so skiff stands in for it",
        remote.root()
    );
    rest.note_stand_in(&service, "StandInAPIService", &message)
        .await;
    true
}

async fn fetch(remote: &ExtensionServer, address: &Address, path: &str) -> Result<Bytes, String> {
    let user = User {
        name: "system:kube-aggregator".into(),
        groups: vec!["system:masters".into()],
        ..User::default()
    };
    let exchange = async {
        let request = http::Request::get(path)
            .header(http::header::ACCEPT, "application/json")
            .body(Bytes::new());
        let mut request = request.map_err(|why| why.to_string())?;
        request
            .headers_mut()
            .extend(skiff_auth::identity_headers(&user).unwrap_or_default());

        let endpoint = remote.endpoint.as_ref().map_err(ToString::to_string)?;
        let response = endpoint
            .forward(request, address)
            .await
            .map_err(|why| why.to_string())?;
        if !response.status().is_success() {
            return Err(format!("bad status {}", response.status()));
        }

        let body = Limited::new(response.into_body(), MAX_DOCUMENT_BYTES)
            .collect()
            .await
            .map_err(|why| why.to_string())?;
        Ok(body.to_bytes())
    };
    tokio::time::timeout(TIMEOUT, exchange)
        .await
        .map_err(|_| format!("no answer within {TIMEOUT:?}"))?
}
