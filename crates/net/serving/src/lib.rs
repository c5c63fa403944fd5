//! HTTPS for every component: certificates that renew, and an orderly stop.
//!
//! [`Listener::bind`] takes a port and a [`Certificate`]. [`Listener::serve`] then hands each request to a function of the
//! caller's until it is told to [`Stop`]. Start reading at `listener.rs`; `connection.rs` speaks HTTP/1.1 and HTTP/2 on one
//! connection, and `batching.rs` lets its responses share system calls.

mod batching;
mod connection;
mod error;
mod in_memory;
mod listener;
mod port;
mod tls;

pub use connection::HangUp;
pub use error::Error;
pub use in_memory::{InMemoryBody, InMemoryConnection, InMemoryServer};
pub use listener::{Listener, Stop};
pub use tls::{Certificate, KeyPair};
