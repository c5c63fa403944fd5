//! The etcd back end: one transaction a write, and one watch that feeds the cache.

mod barrier;
mod compaction;
mod connect;
mod failure;
mod follower;
mod link;
mod restore;

use std::sync::Arc;

use etcd_client::{Compare, CompareOp, GetOptions, Txn, TxnOp, TxnOpResponse};
use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::barrier::{BARRIER_QUEUE, BarrierReply, serve_barriers};
use self::follower::Follower;
use self::link::{Effect, Links, revision_of};
use crate::driver::{CacheWriter, Content, Driver, Expected, Outcome, Write};
use crate::{Error, EtcdConfig, Guard, OpenError, Revision};

pub(crate) struct Etcd {
    /// Starts and ends with a slash.
    prefix: String,
    links: Links,
    barriers: mpsc::Sender<BarrierReply>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Etcd {
    pub(crate) async fn open(
        config: EtcdConfig,
        feed: Arc<dyn CacheWriter>,
    ) -> Result<Self, OpenError> {
        let prefix = config.key_prefix();
        let (mut follower, links) = Follower::new(
            connect::endpoints(&config).await?,
            prefix.clone(),
            feed.clone(),
        );
        feed.open(
            follower
                .read_header()
                .await
                .map_err(OpenError::Unreachable)?,
        )?;

        let session = follower.connect().await.map_err(OpenError::Unreachable)?;
        let (barriers, queue) = mpsc::channel(BARRIER_QUEUE);
        let etcd = Self {
            prefix,
            links,
            barriers,
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };

        etcd.spawn(follower.run(session));
        etcd.spawn(serve_barriers(
            queue,
            etcd.links.clone(),
            etcd.prefix.clone(),
        ));

        if !config.compaction_interval.is_zero() {
            etcd.spawn(compaction::run(
                etcd.links.clone(),
                config.compaction_interval,
            ));
        }
        etcd.tasks.close();
        Ok(etcd)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks
            .spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    fn transaction(&self, write: &Write) -> Txn {
        let key = self.full_key(&write.key);
        let change = match &write.value {
            Some(value) => TxnOp::put(key.clone(), value.to_vec(), None),
            None => TxnOp::delete(key.clone(), None),
        };

        let own = match write.expected {
            // To etcd, revision 0 means absent.
            Expected::Absent => Some(Compare::mod_revision(key.clone(), CompareOp::Equal, 0)),
            Expected::At(revision) => Some(is_at(key.clone(), revision)),
            Expected::Anything => None,
        };
        let conditions: Vec<_> = own
            .into_iter()
            .chain(write.guards.iter().map(|guard| self.compare(guard)))
            .collect();

        let transaction = Txn::new().when(conditions).and_then([change]);
        match write.expected {
            Expected::At(_) => {
                transaction.or_else([TxnOp::get(key, Some(GetOptions::new().with_count_only()))])
            }
            Expected::Absent | Expected::Anything => transaction,
        }
    }

    fn compare(&self, guard: &Guard) -> Compare {
        match guard {
            Guard::At(key, revision) => is_at(self.full_key(key), *revision),
            Guard::NotWrittenSince(key, revision) => {
                let next = i64::try_from(revision.saturating_add(1)).unwrap_or(i64::MAX);
                Compare::mod_revision(self.full_key(key), CompareOp::Less, next)
            }
        }
    }

    fn full_key(&self, key: &str) -> Vec<u8> {
        [self.prefix.as_bytes(), key.as_bytes()].concat()
    }
}

fn is_at(key: Vec<u8>, revision: Revision) -> Compare {
    // No key is ever at -1.
    let revision = i64::try_from(revision)
        .ok()
        .filter(|revision| *revision > 0)
        .unwrap_or(-1);
    Compare::mod_revision(key, CompareOp::Equal, revision)
}

impl Driver for Etcd {
    fn write(&self, write: Write) -> BoxFuture<'_, Result<Outcome, Error>> {
        Box::pin(async move {
            let send = |mut kv: etcd_client::KvClient| {
                let transaction = self.transaction(&write);
                async move { kv.txn(transaction).await }
            };
            let response = self.links.call(Effect::Writes, send).await?;
            let revision = revision_of(response.header());
            if response.succeeded() {
                return Ok(Outcome::Written(revision));
            }
            let absent = matches!(response.op_responses().first(), Some(TxnOpResponse::Get(got)) if got.count() == 0);
            Ok(Outcome::Refused {
                revision,
                present: !absent,
            })
        })
    }

    fn replace(&self, content: Content, _: Revision) -> BoxFuture<'_, Result<Revision, Error>> {
        Box::pin(async move { restore::run(&self.links, &self.prefix, &content).await })
    }

    fn is_half_replaced(&self) -> BoxFuture<'_, Result<bool, Error>> {
        Box::pin(async { Ok(restore::marked_at(&self.links, &self.prefix).await? > 0) })
    }

    fn newest(&self) -> Option<BoxFuture<'_, Result<Revision, Error>>> {
        Some(Box::pin(async move {
            let (reply, revision) = oneshot::channel();
            self.barriers
                .send(reply)
                .await
                .map_err(|_| Error::closed())?;
            revision.await.map_err(|_| Error::closed())?
        }))
    }

    fn healthy(&self) -> bool {
        self.links.is_up()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.stop.cancel();
        Box::pin(self.tasks.wait())
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
