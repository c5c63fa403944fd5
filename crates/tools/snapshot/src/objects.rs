//! Reads the objects that a snapshot holds.

use serde_json::Value;
use skiff_formats::{Layout, RANGES, Snapshot, Unreadable};
use skiff_release::Release;

/// Each key with its object. The bitmaps of allocated ports are no objects, and are left out.
pub fn objects(snapshot: &Snapshot) -> impl Iterator<Item = (&str, Result<Value, Unreadable>)> {
    let layout = Layout::new(Release::of(snapshot.version()));
    let records = snapshot
        .records()
        .filter(|(key, _)| !key.starts_with(RANGES));

    records.map(move |(key, value)| {
        let decoded = layout.decode(key, value);
        (
            key,
            decoded.map(|decoded| serde_json::json!(decoded.object)),
        )
    })
}
