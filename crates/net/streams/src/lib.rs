//! The server's side of `exec` and `port-forward`, over SPDY and WebSockets.
//!
//! For a real container the runtime speaks these protocols, and skiff only passes bytes along. A
//! simulated pod has no runtime, so [`exec`] gives a prepared [`Output`], and [`port_forward`] joins
//! the client to a server of the user's. Each returns an [`Accepted`].
//!
//! Start reading in `exec.rs`.

mod exec;
mod handshake;
mod port_forward;
mod spdy;

pub use self::exec::{Output, Pipes, exec};
pub use self::handshake::{Accepted, Unsupported};
pub use self::port_forward::{Targets, port_forward};
