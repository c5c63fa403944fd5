//! Keeps the cache in step with etcd: chooses an endpoint, loads if it must, and follows one watch.
//!
//! The watch covers every key in etcd, not only ours. So each revision arrives as an event, a barrier never waits for
//! one that will not come, a gap shows, and progress notifications, which older releases get wrong, are not needed.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use etcd_client::{
    EventType, GetOptions, KvClient, ResponseHeader, WatchOptions, WatchResponse, WatchStream,
};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::connect::Endpoint;
use super::failure::{self, Failure};
use super::link::{self, Link, Links, revision_of};
use crate::driver::{CacheWriter, Record, Writers};
use crate::{Header, Revision};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// The least time between two attempts to connect.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// etcd walks the rest of the range for every page, so pages grow until they are about this large.
const PAGE_BYTES: usize = 8 << 20;
const FIRST_PAGE_KEYS: usize = 500;
const MAX_PAGE_KEYS: usize = 10_000;
const MAX_RESPONSE_BYTES: usize = 256 << 20;

pub(super) struct Follower {
    endpoints: Vec<Endpoint>,
    prefix: String,
    feed: Arc<dyn CacheWriter>,
    link: watch::Sender<Option<Link>>,
    /// What the cache holds. `None` if it must be loaded.
    position: Option<Position>,
}

#[derive(Clone, Copy)]
struct Position {
    cluster: u64,
    revision: Revision,
}

/// A watch on one endpoint. Dropping it marks the link as broken.
pub(super) struct Session {
    stream: WatchStream,
    broken: DropGuard,
}

impl Follower {
    pub(super) fn new(
        endpoints: Vec<Endpoint>,
        prefix: String,
        feed: Arc<dyn CacheWriter>,
    ) -> (Self, Links) {
        let (link, links) = watch::channel(None);
        (
            Self {
                endpoints,
                prefix,
                feed,
                link,
                position: None,
            },
            Links(links),
        )
    }

    pub(super) async fn run(mut self, mut session: Session) {
        let mut next_attempt = Instant::now();
        loop {
            let mut cause = self.follow(session).await;
            tracing::warn!(%cause, "lost the watch on etcd");
            session = loop {
                sleep_until(next_attempt).await;
                next_attempt = Instant::now() + RETRY_INTERVAL;
                match self.connect().await {
                    Ok(session) => break session,
                    Err(same) if same == cause => {}
                    Err(other) => {
                        cause = other;
                        tracing::warn!(%cause, "cannot reach etcd; still trying");
                    }
                }
            };
            tracing::info!("following etcd again");
        }
    }

    pub(super) async fn read_header(&self) -> Result<Header, String> {
        let (endpoint, now) = self.first_to_answer().await?;
        let named = |cause| format!("{}: {cause}", endpoint.url);
        let mut kv = endpoint.client.kv_client();

        // In this order: a server writes the header before any other key, so no header is missed for a key that is seen.
        let any_key = GetOptions::new()
            .with_prefix()
            .with_keys_only()
            .with_limit(1);
        let any = answer(kv.get(self.prefix.as_str(), Some(any_key))).await;
        let is_empty = any.map_err(named)?.kvs().is_empty();

        let key = [&self.prefix, self.feed.header_key()].concat();
        let pair = answer(kv.get(key, None))
            .await
            .map_err(named)?
            .take_kvs()
            .pop();
        Ok(Header {
            entry: pair.map(|pair| {
                (
                    pair.mod_revision().unsigned_abs(),
                    pair.into_key_value().1.into(),
                )
            }),
            revision: now.revision,
            is_empty,
        })
    }

    pub(super) async fn connect(&mut self) -> Result<Session, String> {
        let (endpoint, now) = self.first_to_answer().await?;
        let url = endpoint.url.clone();
        let client = endpoint.client.clone();
        let named = |cause| format!("{url}: {cause}");
        let kv = client
            .kv_client()
            .max_decoding_message_size(MAX_RESPONSE_BYTES);

        // Another cluster, or an earlier revision, means that etcd was replaced or restored.
        let position = match self
            .position
            .filter(|position| position.cluster == now.cluster && position.revision <= now.revision)
        {
            Some(position) => position,
            None => self
                .load(kv.clone(), now.revision)
                .await
                .map(|()| now)
                .map_err(named)?,
        };
        self.position = Some(position);

        // Start one revision early: older releases drop a deletion that is at the compaction point without a word.
        let options = WatchOptions::new()
            .with_all_keys()
            .with_start_revision(position.revision.cast_signed());
        let mut watches = client
            .watch_client()
            .max_decoding_message_size(MAX_RESPONSE_BYTES);
        let stream = answer(watches.watch("", Some(options)))
            .await
            .map_err(named)?;

        let broken = CancellationToken::new();
        self.link.send_replace(Some(Link {
            kv,
            broken: broken.clone(),
        }));
        Ok(Session {
            stream,
            broken: broken.drop_guard(),
        })
    }

    async fn first_to_answer(&self) -> Result<(&Endpoint, Position), String> {
        let mut probes = FuturesUnordered::new();
        for endpoint in &self.endpoints {
            probes.push(async move {
                (
                    endpoint,
                    answer(link::probe(endpoint.client.kv_client(), &self.prefix)).await,
                )
            });
        }

        let mut causes = Vec::new();
        while let Some((endpoint, result)) = probes.next().await {
            match result {
                Ok(response) => {
                    let cluster = response.header().map_or(0, ResponseHeader::cluster_id);
                    return Ok((
                        endpoint,
                        Position {
                            cluster,
                            revision: revision_of(response.header()),
                        },
                    ));
                }
                Err(cause) => causes.push(format!("{}: {cause}", endpoint.url)),
            }
        }

        causes.sort();
        Err(causes.join("; "))
    }

    async fn load(&self, mut kv: KvClient, revision: Revision) -> Result<(), String> {
        let mut load = self.feed.load(Writers::Any);
        let mut from = self.prefix.clone().into_bytes();
        // The prefix ends in '/', and '0' is the next byte.
        let end = format!("{}0", self.prefix.strip_suffix('/').unwrap_or_default());
        let mut keys = FIRST_PAGE_KEYS;

        loop {
            let options = GetOptions::new()
                .with_range(end.as_str())
                .with_revision(revision.cast_signed());
            let request = kv.get(from.clone(), Some(options.with_limit(keys as i64)));
            let mut page = match timeout(PAGE_TIMEOUT, request)
                .await
                .map_err(|_| "the load timed out")?
            {
                Ok(page) => page,
                Err(error) if keys > 1 && failure::classify(&error) == Failure::TooLarge => {
                    keys = keys.div_ceil(8);
                    continue;
                }
                Err(error) => return Err(failure::describe(&error)),
            };

            let mut bytes = 1;
            for pair in page.take_kvs() {
                let modified = pair.mod_revision().unsigned_abs();
                let (key, value) = pair.into_key_value();
                bytes += value.len();
                if let Some(key) = self.relative(&key) {
                    load.add(key, modified, value.into());
                }
                from = key;
            }

            if !page.more() {
                load.finish(revision);
                return Ok(());
            }
            from.push(0);
            keys = (keys * PAGE_BYTES / bytes).clamp(1, MAX_PAGE_KEYS);
        }
    }

    /// Applies changes until the session fails, and returns why it did.
    async fn follow(&mut self, mut session: Session) -> String {
        let broken = session.broken.token().clone();
        loop {
            let result = match broken.run_until_cancelled(session.stream.message()).await {
                Some(Ok(Some(response))) => self.apply(&response),
                Some(Ok(None)) => Err("etcd ended it".to_owned()),
                Some(Err(error)) => {
                    // Resuming would only bring the same backlog again.
                    self.position
                        .take_if(|_| failure::classify(&error) == Failure::TooLarge);
                    Err(failure::describe(&error))
                }
                None => Err("a request to the endpoint failed".to_owned()),
            };
            if let Err(cause) = result {
                return cause;
            }
        }
    }

    /// etcd never splits a revision between responses unless it is asked to.
    fn apply(&mut self, response: &WatchResponse) -> Result<(), String> {
        let mut position = self.position.take().ok_or("the cache is not loaded")?;
        if response.compact_revision() != 0 {
            return Err(format!(
                "etcd has compacted revision {}; reloading",
                position.revision
            ));
        }

        let applied = position.revision;
        let mut records = Vec::with_capacity(response.events().len());
        for event in response.events() {
            let Some(pair) = event.kv() else { continue };
            let revision = pair.mod_revision().unsigned_abs();
            if revision <= applied {
                continue;
            }

            if revision > position.revision + 1 {
                return Err(format!(
                    "etcd skipped revision {}; reloading",
                    position.revision + 1
                ));
            }

            position.revision = revision;
            if let Some(key) = self.relative(pair.key()) {
                let value = (event.event_type() == EventType::Put)
                    .then(|| Bytes::copy_from_slice(pair.value()));
                records.push(Record {
                    key,
                    revision,
                    value,
                });
            }
        }

        self.feed.apply(records, position.revision);
        self.position = Some(position);
        if response.canceled() {
            Err(format!("etcd cancelled it: {}", response.cancel_reason()))
        } else {
            Ok(())
        }
    }

    /// The store's name for one of etcd's keys, if it is ours.
    fn relative(&self, key: &[u8]) -> Option<Arc<str>> {
        std::str::from_utf8(key.strip_prefix(self.prefix.as_bytes())?)
            .ok()
            .map(Arc::from)
    }
}

async fn answer<T>(
    request: impl Future<Output = Result<T, etcd_client::Error>>,
) -> Result<T, String> {
    let result = timeout(ANSWER_TIMEOUT, request)
        .await
        .map_err(|_| "no answer")?;
    result.map_err(|error| failure::describe(&error))
}
