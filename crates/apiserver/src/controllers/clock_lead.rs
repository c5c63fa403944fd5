//! Stores how far the cluster's clock is ahead, so that its time never runs backwards.
//!
//! The lead is in an ordinary ConfigMap, which every store keeps and every snapshot carries.

use std::time::Duration;

use skiff_meta::{Status, time};
use skiff_value::json;

use super::ensure::{SystemObject, ensure_all};
use crate::verbs::RestStorage;

const NAMESPACE: &str = "kube-system";
const NAME: &str = "skiff-clock";
/// A century.
pub(crate) const MOST_LEAD: Duration = Duration::from_secs(876_000 * 3600);

/// After a start or a restore, the greater of the stored lead and the clock's counts.
pub(super) async fn resume(rest: &RestStorage) -> Result<(), Status> {
    let served = rest.cache.builtin("", "configmaps")?;
    let entry = rest.cache.store.get(&served.key(NAMESPACE, NAME));
    let stored = entry
        .and_then(|entry| time::parse_duration(served.read(&entry)["data"]["lead"].as_str()?))
        .and_then(|lead| Duration::try_from(lead).ok())
        .map_or(Duration::ZERO, |lead| lead.min(MOST_LEAD));

    if !stored.is_zero() && !skiff_clock::catch_up(stored) {
        let ahead = time::human_duration(stored.as_secs() as i64);
        tracing::warn!(
            "this cluster's clock was advanced by {ahead}, but separate components keep real time; use `skiff up`"
        );
    }

    if skiff_clock::lead() > stored {
        store(rest, skiff_clock::lead()).await?;
    }
    Ok(())
}

pub(crate) async fn store(rest: &RestStorage, lead: Duration) -> Result<(), Status> {
    let milliseconds = lead.as_nanos().div_ceil(1_000_000);
    let config_map = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": NAME, "namespace": NAMESPACE},
        "data": {"lead": format!("{}.{:03}s", milliseconds / 1000, milliseconds % 1000)},
    });
    ensure_all(rest, &[SystemObject::enforced(config_map)]).await
}
