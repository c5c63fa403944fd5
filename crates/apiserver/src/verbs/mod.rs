//! The verbs, each written once for every resource.
//!
//! `handler.rs` picks the verb of a client's request; the server's own controllers call the writing verbs directly.
//! Each gets a [`RequestScope`]. Start with `create.rs` and `update.rs`, whose first functions list the steps of a write.

mod action;
mod admission;
mod charges;
mod commit;
mod connect;
mod create;
mod decode;
mod delete;
mod deletion;
mod evict;
mod handler;
mod lookups;
mod options;
mod patch;
mod permissions;
mod read;
mod rest;
mod scope;
mod selection;
mod stand_ins;
mod unsafe_delete;
mod update;
mod validation;
mod versions;
mod watch;

pub(crate) use action::Identities;
pub(crate) use create::create_boxed;
pub(crate) use delete::{delete, delete_all, finish_interrupted};
pub(crate) use deletion::DeleteOptions;
pub(crate) use handler::ResourceHandler;
pub(crate) use rest::RestStorage;
pub(crate) use scope::RequestScope;
pub(crate) use update::{Change, update};
