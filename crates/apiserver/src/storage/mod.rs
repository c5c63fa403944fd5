//! Objects as the store and its cache hold them.

mod backlog;
mod codec;
mod forms;
mod legacy;
mod object;
mod unreadable;

pub(crate) use backlog::{Backlog, Overtaken};
pub(crate) use codec::{ObjectCodec, RANGES, range_kind};
pub(crate) use forms::{Form, FormId};
pub(crate) use object::{Stored, field_term, label_term, parse, parse_shared};
use skiff_meta::Status;
use skiff_store::Error;
pub(crate) use unreadable::{
    any_unreadable, unreadable, unreadable_configuration, why_all_is_unreadable,
};

pub(crate) type Store = skiff_store::Store<ObjectCodec>;
pub(crate) type Entry = skiff_store::Entry<Stored>;

/// The reply for a failure of the store that the caller has no better words for.
pub(crate) fn store_failure(error: Error) -> Status {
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
