//! Where the next page of a list starts.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use skiff_meta::{Details, Status};
use skiff_store::{Listing, Revision};
use skiff_value::json;

use crate::storage::Stored;

const VERSION: &str = "meta.k8s.io/v1";
/// In place of a revision: the list goes on with whatever is stored now.
const NEWEST: i64 = -1;
/// Kubernetes' tokens end with the second compaction after them, which comes within ten minutes. Ours would last
/// for as long as their resource is quiet, and hide that a client cannot cope.
const LIFETIME_SECONDS: i64 = 450;

/// Kubernetes' format, so a token means the same on every apiserver of a store.
#[derive(Serialize, Deserialize)]
pub(super) struct ContinueToken {
    v: String,
    rv: i64,
    /// Relative to the prefix of the URL's keys.
    pub(super) start: String,
    /// When the first page was read, in Unix seconds. Kubernetes neither writes nor minds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<i64>,
}

impl ContinueToken {
    pub(super) fn read(text: &str, version: Option<Revision>) -> Result<Option<Self>, Status> {
        if text.is_empty() {
            return Ok(None);
        }

        if version.is_some_and(|version| version > 0) {
            return Err(Status::bad_request(
                "specifying resource version is not allowed when using continue",
            ));
        }

        let json = BASE64_URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
        match serde_json::from_slice::<Self>(&json) {
            Ok(token) if token.v == VERSION && token.rv != 0 && !token.start.is_empty() => {
                Ok(Some(token))
            }
            _ => Err(Status::bad_request(
                "invalid continue token: continue key is not valid",
            )),
        }
    }

    /// The text of the token for what follows this page, which `earlier` had asked for.
    pub(super) fn after(
        page: &Listing<Stored>,
        prefix: &str,
        earlier: Option<&Self>,
    ) -> Option<String> {
        let last = page.items.last().filter(|_| page.more)?;
        let since = earlier.and_then(|token| token.since);

        let token = Self {
            v: VERSION.into(),
            rv: page.revision.cast_signed(),
            // The least key that sorts after the last one.
            start: format!("{}\0", last.key.strip_prefix(prefix).unwrap_or_default()),
            since: since.or_else(|| Some(skiff_clock::real_now().as_second())),
        };
        Some(token.write())
    }

    /// The one at which the list is read, or `None` for the newest.
    pub(super) fn revision(&self) -> Result<Option<Revision>, Status> {
        let oldest = skiff_clock::real_now().as_second() - LIFETIME_SECONDS;
        if self.since.is_some_and(|since| since < oldest) {
            return Err(self.expired());
        }
        Ok(self.rv.try_into().ok())
    }

    pub(super) fn expired(&self) -> Status {
        let inconsistent = Self {
            v: VERSION.into(),
            rv: NEWEST,
            start: self.start.clone(),
            since: None,
        };

        let mut status = Status::expired(
            "The provided continue parameter is too old; start the list again, or go on with the token in this \
             answer and get the rest as it is now",
        );
        status.details = Some(Box::new(Details {
            continue_token: Some(inconsistent.write()),
            ..Details::default()
        }));
        status
    }

    fn write(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(json!(self).to_string())
    }
}
