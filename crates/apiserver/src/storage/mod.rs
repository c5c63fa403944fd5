//! Objects as the store and its cache hold them.

mod backlog;
mod codec;
mod converted;
mod error;
mod object;
mod release;
mod row;
mod unreadable;

pub(crate) use backlog::{Backlog, Evicted};
pub(crate) use codec::{ObjectCodec, Store};
pub(crate) use converted::{ConversionKey, Converted};
pub(crate) use error::{MODIFIED, TOO_LARGE, WriteError, store_error_to_status};
pub(crate) use object::{Entry, Stored, field_term, label_term, parse, parse_shared};
pub(crate) use release::Wanted;
pub(crate) use row::Row;
pub(crate) use unreadable::{any_unreadable, unreadable, why_all_is_unreadable};
