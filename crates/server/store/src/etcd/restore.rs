//! Writes a whole content under an empty prefix.
//!
//! That takes many transactions. Each writes a marker too, and the last removes it. So a prefix with the marker is
//! known to be incomplete, and while no key is newer than the marker, nobody else has written there.

use etcd_client::{Compare, CompareOp, DeleteOptions, KeyValue, KvClient, Txn, TxnOp};

use super::link::{Effect, Links, revision_of};
use crate::driver::Content;
use crate::{Error, Revision};

const MARKER: &str = "skiff-unfinished-restore";
/// Within etcd's default limits of 128 operations and 1.5 MiB.
const BATCH_KEYS: usize = 120;
const BATCH_BYTES: usize = 1 << 20;

pub(super) async fn run(links: &Links, prefix: &str, content: &Content) -> Result<Revision, Error> {
    let marker = [prefix, MARKER].concat();
    let mark = || TxnOp::put(marker.as_str(), "", None);
    // All that this can remove is what an interrupted attempt wrote.
    let clear = TxnOp::delete(prefix, Some(DeleteOptions::new().with_prefix()));
    step(links, prefix, marked_at(links, prefix).await?, vec![clear]).await?;
    let mut marked = 0;
    let mut batch = vec![mark()];
    let mut bytes = 0;

    for (key, value) in content {
        let size = prefix.len() + key.len() + value.len();
        if batch.len() > BATCH_KEYS || bytes + size > BATCH_BYTES {
            marked = step(
                links,
                prefix,
                marked,
                std::mem::replace(&mut batch, vec![mark()]),
            )
            .await?;
            bytes = 0;
        }

        batch.push(TxnOp::put([prefix, key].concat(), value.to_vec(), None));
        bytes += size;
    }

    marked = step(links, prefix, marked, batch).await?;
    Ok(step(
        links,
        prefix,
        marked,
        vec![TxnOp::delete(marker.as_str(), None)],
    )
    .await?
    .unsigned_abs())
}

/// Makes the changes if the marker is still at `marked` and no key is newer. With 0, that means an empty prefix.
async fn step(links: &Links, prefix: &str, marked: i64, changes: Vec<TxnOp>) -> Result<i64, Error> {
    let is_marked = Compare::mod_revision([prefix, MARKER].concat(), CompareOp::Equal, marked);
    let is_untouched = Compare::mod_revision(prefix, CompareOp::Less, marked + 1).with_prefix();
    let transaction = Txn::new().when([is_marked, is_untouched]).and_then(changes);
    let send = |mut kv: KvClient| {
        let transaction = transaction.clone();
        async move { kv.txn(transaction).await }
    };
    let response = links.call(Effect::Writes, send).await?;
    if response.succeeded() {
        Ok(revision_of(response.header()).cast_signed())
    } else {
        Err(Error::Exists)
    }
}

/// The revision of the marker, or 0 if there is none.
pub(super) async fn marked_at(links: &Links, prefix: &str) -> Result<i64, Error> {
    let get = |mut kv: KvClient| async move { kv.get([prefix, MARKER].concat(), None).await };
    Ok(links
        .call(Effect::Reads, get)
        .await?
        .kvs()
        .first()
        .map_or(0, KeyValue::mod_revision))
}
