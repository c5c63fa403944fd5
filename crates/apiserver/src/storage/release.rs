//! Decides which release a store is opened as, and records that in it.

use std::sync::OnceLock;

use bytes::Bytes;
use skiff_formats::{Layout, RELEASE_KEY, release_value, stored_version};
use skiff_release::{Release, Settings, Version};
use skiff_store::{Guard, Header, Revision};

/// Which release is wanted.
pub(crate) enum Wanted {
    /// That of the settings, given what the store holds. An empty one is about to get a snapshot of this version.
    Resolved(Settings, Option<Version>),
    /// This one, since all that the store holds is about to be replaced.
    Exactly(Version),
}

/// What is known once the store's header has been read.
pub(super) struct Opened {
    pub(super) layout: Layout,
    /// Values that were written after this revision have the fields and the defaults of this release.
    pub(super) current_after: Revision,
    /// What the header must become, and the condition for writing it.
    pub(super) new_header: Option<(Bytes, Guard)>,
    /// The first value that was met with a field of a later release.
    pub(super) later_value: OnceLock<String>,
}

impl Wanted {
    pub(super) fn open(&self, header: Header) -> Result<Opened, String> {
        let (written, value) = header.entry.unzip();
        let release = self.resolve(value.as_deref(), header.is_empty)?;

        let written = written.unwrap_or_default();
        let text = Bytes::from(release.to_string());
        let is_current = match value {
            Some(value) => value == text,
            None => release_value(release).is_none(),
        };
        let new_header = (text, Guard::NotWrittenSince(RELEASE_KEY.into(), written));

        Ok(Opened {
            layout: Layout::new(release),
            current_after: if is_current { written } else { header.revision },
            new_header: (!is_current).then_some(new_header),
            later_value: OnceLock::new(),
        })
    }

    fn resolve(&self, header: Option<&[u8]>, is_empty: bool) -> Result<Release, String> {
        let (settings, stored) = match self {
            Self::Exactly(version) => return Ok(Release::of(*version)),
            Self::Resolved(settings, snapshot) if is_empty && header.is_none() => {
                (settings, *snapshot)
            }
            Self::Resolved(settings, _) => {
                let stored = stored_version(header)
                    .map_err(|unknown| format!("the store is of a later skiff: {unknown}"))?;
                (settings, Some(stored))
            }
        };
        settings.resolve(stored).map_err(|error| error.to_string())
    }
}
