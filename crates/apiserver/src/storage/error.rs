//! What a failure of the store means to a write, and to its client.

use skiff_meta::Status;
use skiff_store::Error;

pub(crate) const MODIFIED: &str =
    "the object has been modified; please apply your changes to the latest version and try again";

/// etcd's words, which clients match on. They are used for every store.
pub(crate) const TOO_LARGE: &str = "etcdserver: request is too large";

/// Why an attempt at a write did not succeed.
pub(crate) enum WriteError {
    /// The answer, if the cached object was current.
    Refused(Status),
    /// The object changed meanwhile. The cache has caught up, so the attempt can be made again.
    Stale,
    /// The answer in any case.
    Final(Status),
    /// The store did not say whether it wrote.
    Unknown(Status),
}

impl From<Status> for WriteError {
    fn from(status: Status) -> Self {
        WriteError::Refused(status)
    }
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        match error {
            Error::Exists | Error::NotFound | Error::Conflict => WriteError::Stale,
            Error::Unknown(_) => WriteError::Unknown(store_error_to_status(error)),
            Error::TooLarge => WriteError::Final(Status::new(500, "", TOO_LARGE)),
            _ => WriteError::Final(store_error_to_status(error)),
        }
    }
}

/// The reply for a failure of the store that the caller has no better words for.
pub(crate) fn store_error_to_status(error: Error) -> Status {
    match error {
        Error::Expired { floor } => Status::expired(format!(
            "too old resource version: the oldest kept is {floor}"
        )),
        Error::TooLarge => Status::too_large("the object is too large to store"),
        Error::Unavailable(why) => Status::unavailable(format!("the store is unavailable: {why}")),
        Error::Unknown(why) => {
            Status::timeout(format!("the write may or may not have been stored: {why}"))
        }
        other => Status::internal(other),
    }
}
