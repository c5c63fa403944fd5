//! Finds what answers an authorized request, and has it do so.

use std::sync::Arc;

use http::Method;
use skiff_auth::User;
use skiff_meta::Status;

use crate::clock::{CLOCK_PATH, ClockRoute};
use crate::extensions::{self, ExtensionServer, Location};
use crate::faults::{Fault, FaultRoute};
use crate::journal::JournalRoute;
use crate::kubelets::metrics;
use crate::observers::{Checkpoint, RequestRecord};
use crate::paths::{self, Paths};
use crate::registry::ServedResource;
use crate::snapshots::{Snapshot, SnapshotRoute};
use crate::verbs::ResourceHandler;
use crate::web::relay::Relay;
use crate::web::reply::{self, Response};
use crate::web::{Request, RequestBody};

pub(crate) struct Routes {
    pub(crate) resources: ResourceHandler,
    pub(crate) paths: Paths,
    pub(crate) snapshots: Arc<SnapshotRoute>,
    pub(crate) journal: Option<JournalRoute>,
    pub(crate) faults: Option<FaultRoute>,
    pub(crate) clock: Option<ClockRoute>,
    /// For extension servers.
    pub(crate) relay: Relay,
}

enum Route<'a> {
    Builtin(&'a Arc<ServedResource>),
    Custom(Arc<ServedResource>),
    /// An aggregated API.
    Remote(Arc<ExtensionServer>),
    Snapshots,
    Journal(&'a JournalRoute),
    Faults(&'a FaultRoute),
    Clock(&'a ClockRoute),
    /// Discovery, health and the other non-resource URLs, `metrics.k8s.io`, and what is not served at all.
    Other,
}

impl Routes {
    /// The rarer routes are boxed, so that a request for a resource does not carry their state.
    pub(crate) async fn serve(
        &self,
        user: &User,
        request: &Request<'_>,
        body: &mut RequestBody,
        record: &RequestRecord<'_>,
    ) -> Result<Response, Status> {
        let route = self.find(request).await;
        let is_proxied = matches!(route, Route::Remote(_));
        record
            .checkpoint(user, Checkpoint::Routed { is_proxied })
            .await?;

        let served = match &route {
            Route::Builtin(served) => *served,
            Route::Custom(served) => served,
            Route::Remote(server) => {
                let cluster = &*self.resources.rest;
                return Box::pin(extensions::proxy(
                    &self.relay,
                    cluster,
                    server,
                    user,
                    request,
                    body,
                ))
                .await;
            }
            Route::Snapshots => return Box::pin(self.snapshots.serve(user, request, body)).await,
            Route::Journal(journal) => return Box::pin(journal.serve(user, request)).await,
            Route::Faults(faults) => return Box::pin(faults.serve(user, request, body)).await,
            Route::Clock(clock) => return Box::pin(clock.serve(user, request)).await,
            Route::Other => return Box::pin(self.serve_other(request)).await,
        };
        self.resources
            .serve(served, user, request, body, record)
            .await
    }

    async fn find(&self, request: &Request<'_>) -> Route<'_> {
        let rest = &self.resources.rest;
        if let Some(info) = &request.info
            && let Some(served) = rest
                .cache
                .registry
                .find(info.group, info.version, info.resource)
        {
            return Route::Builtin(served);
        }

        match (request.path, &self.journal, &self.faults, &self.clock) {
            (Snapshot::PATH, ..) => Route::Snapshots,
            (JournalRoute::PATH, Some(journal), ..) => Route::Journal(journal),
            (Fault::PATH, _, Some(faults), _) => Route::Faults(faults),
            (CLOCK_PATH, .., Some(clock)) => Route::Clock(clock),
            _ => match Box::pin(rest.extensions.locate(&rest.cache, request)).await {
                Some(Location::Custom(served)) => Route::Custom(served),
                Some(Location::Remote(server)) => Route::Remote(server),
                None => Route::Other,
            },
        }
    }

    async fn serve_other(&self, request: &Request<'_>) -> Result<Response, Status> {
        let Some(info) = &request.info else {
            return self.paths.serve(request).await;
        };

        let kubelets = &self.resources.kubelets;
        if request.parts.method == Method::HEAD && info.subresource != "proxy" {
            Err(reply::method_not_allowed())
        } else if info.group == metrics::GROUP && kubelets.serves_metrics() {
            metrics::serve(kubelets, request, info).await
        } else {
            paths::unknown_version(&self.resources.rest.cache.registry, info.group)
        }
    }
}
