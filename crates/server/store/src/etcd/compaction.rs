//! Compacts etcd's history, once an interval among all the servers that share it.
//!
//! Servers take turns through the version of one key, which kube-apiserver uses too: whoever finds it unchanged
//! since its last look raises it, and compacts to the revision that it saw then.

use std::time::Duration;

use etcd_client::{Compare, CompareOp, KeyValue, KvClient, Txn, TxnOp, TxnOpResponse};

use super::link::{Effect, Links, revision_of};
use crate::Error;

/// Outside any prefix. Its value is the compacted revision, in decimal.
const COMPACTION_KEY: &str = "compact_rev_key";

/// What this server saw an interval ago.
#[derive(Default)]
struct LastSeen {
    version: i64,
    revision: i64,
}

pub(super) async fn run(links: Links, interval: Duration) {
    let mut last = LastSeen::default();
    loop {
        tokio::time::sleep(interval).await;
        if let Err(cause) = compact_if_first(&links, &mut last).await {
            tracing::warn!(%cause, "cannot compact etcd");
        }
    }
}

async fn compact_if_first(links: &Links, last: &mut LastSeen) -> Result<(), Error> {
    let LastSeen { version, revision } = *last;
    let claim = |mut kv: KvClient| async move {
        let transaction = Txn::new()
            .when([Compare::version(COMPACTION_KEY, CompareOp::Equal, version)])
            .and_then([TxnOp::put(COMPACTION_KEY, revision.to_string(), None)])
            .or_else([TxnOp::get(COMPACTION_KEY, None)]);
        kv.txn(transaction).await
    };

    let response = links.call(Effect::Writes, claim).await?;
    last.revision = revision_of(response.header()).cast_signed();
    last.version = match response.op_responses().first() {
        Some(TxnOpResponse::Get(found)) => found.kvs().first().map_or(0, KeyValue::version),
        _ => version + 1,
    };

    if response.succeeded() && revision > 0 {
        links
            .call(Effect::Writes, |mut kv| async move {
                kv.compact(revision, None).await
            })
            .await?;
    }
    Ok(())
}
