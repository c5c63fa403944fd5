//! Sends requests to the endpoint that the cache is following, and repeats them only where that is safe.

use std::time::Duration;

use etcd_client::{GetOptions, GetResponse, KvClient, ResponseHeader};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::failure::{self, Failure};
use crate::{Error, Revision};

/// How long a request waits for a working endpoint.
const LINK_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than etcd's own limit of seven seconds, whose error says more.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// The endpoint in use.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) kv: KvClient,
    /// Cancelled by whoever sees it fail. The follower then chooses again.
    pub(super) broken: CancellationToken,
}

#[derive(Clone)]
pub(super) struct Links(pub(super) watch::Receiver<Option<Link>>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Reads,
    Writes,
}

impl Links {
    pub(super) async fn call<T, F: Future<Output = Result<T, etcd_client::Error>>>(
        &self,
        effect: Effect,
        send: impl Fn(KvClient) -> F,
    ) -> Result<T, Error> {
        let deadline = Instant::now() + LINK_TIMEOUT;
        loop {
            let link = self.working(deadline).await?;
            let (failure, cause) = match timeout(REQUEST_TIMEOUT, send(link.kv)).await {
                Ok(Ok(response)) => return Ok(response),
                Ok(Err(error)) => (failure::classify(&error), failure::describe(&error)),
                Err(_) => (
                    Failure::Interrupted,
                    "etcd did not answer in time".to_owned(),
                ),
            };

            if matches!(failure, Failure::NotDelivered | Failure::Interrupted) {
                link.broken.cancel();
            }

            match (failure, effect) {
                (Failure::TooLarge, _) => return Err(Error::TooLarge),
                (Failure::Interrupted | Failure::Unexplained, Effect::Writes) => {
                    return Err(Error::Unknown(cause));
                }
                (Failure::NotDelivered | Failure::Interrupted, _) if Instant::now() < deadline => {}
                _ => return Err(Error::Unavailable(cause)),
            }
        }
    }

    pub(super) fn is_up(&self) -> bool {
        is_working(&self.0.borrow())
    }

    async fn working(&self, deadline: Instant) -> Result<Link, Error> {
        let mut links = self.0.clone();
        match timeout_at(deadline, links.wait_for(is_working)).await {
            Ok(link) => link
                .ok()
                .and_then(|link| link.clone())
                .ok_or_else(Error::closed),
            Err(_) => Err(Error::Unavailable(
                "no etcd endpoint is reachable and has a leader".to_owned(),
            )),
        }
    }
}

fn is_working(link: &Option<Link>) -> bool {
    link.as_ref()
        .is_some_and(|link| !link.broken.is_cancelled())
}

/// The cheapest linearizable read. Its header has the cluster's revision.
pub(super) async fn probe(mut kv: KvClient, key: &str) -> Result<GetResponse, etcd_client::Error> {
    kv.get(key, Some(GetOptions::new().with_count_only())).await
}

pub(super) fn revision_of(header: Option<&ResponseHeader>) -> Revision {
    header.map_or(0, |header| header.revision().unsigned_abs())
}
