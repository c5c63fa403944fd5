//! The record that says which release of Kubernetes a store or a snapshot belongs to.

use bytes::Bytes;
use skiff_release::{Release, UnknownVersion, Version};

/// Its value is a version, then any gates that are switched, such as `1.36 ImageVolume=false`.
pub const RELEASE_KEY: &str = "skiff/kubernetes-version";

/// What a store or a snapshot without the record is.
const UNMARKED: Version = Version::V1_34;

/// `None` for the one release that needs no record.
pub fn release_value(release: Release) -> Option<Bytes> {
    Some(release.to_string())
        .filter(|text| *text != UNMARKED.to_string())
        .map(Bytes::from)
}

/// The version that the record names, or that goes without one.
pub fn stored_version(value: Option<&[u8]>) -> Result<Version, UnknownVersion> {
    let Some(value) = value else {
        return Ok(UNMARKED);
    };
    let text = String::from_utf8_lossy(value);
    text.split(' ').next().unwrap_or_default().parse()
}
