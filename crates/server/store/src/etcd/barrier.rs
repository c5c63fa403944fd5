//! Learns etcd's newest revision for the read barrier, with one request for all the reads that are waiting.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::link::{self, Effect, Links, revision_of};
use crate::{Error, Revision};

/// The most reads that share one barrier. Further ones wait for the next.
pub(super) const BARRIER_QUEUE: usize = 4096;

/// A fetch costs as much CPU as a dozen reads. So after one that several shared, the next waits up to this long for
/// as many again. A lone reader never waits.
const BARRIER_GATHER_TIME: Duration = Duration::from_millis(1);

pub(super) type BarrierReply = oneshot::Sender<Result<Revision, Error>>;

/// Answers all the reads that are waiting with one fetch, which starts after each of them arrived.
pub(super) async fn serve_barriers(
    mut queue: mpsc::Receiver<BarrierReply>,
    links: Links,
    key: String,
) {
    let mut waiting = Vec::new();
    let mut expected = 0;
    let mut until = Instant::now();

    while queue.recv_many(&mut waiting, BARRIER_QUEUE).await > 0 {
        let gather = async {
            while waiting.len() < expected && queue.recv_many(&mut waiting, BARRIER_QUEUE).await > 0
            {
            }
        };
        let _ = tokio::time::timeout_at(until, gather).await;
        let newest = links.call(Effect::Reads, |kv| link::probe(kv, &key)).await;
        let newest = newest.map(|response| revision_of(response.header()));
        expected = (waiting.len() + queue.len()).min(BARRIER_QUEUE);

        until = Instant::now() + BARRIER_GATHER_TIME;
        for reply in waiting.drain(..) {
            let _ = reply.send(newest.clone());
        }
    }
}
