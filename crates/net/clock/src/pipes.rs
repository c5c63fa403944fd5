//! Connections in memory, by which a cluster whose clock can be advanced reaches its own ports.
//!
//! An event that lies in a socket is work that the clock cannot see. In a pipe it has already woken its reader.

use std::io;
use std::net::{IpAddr, SocketAddr};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::sync::mpsc;

use crate::clock::{Clock, Mode};

/// What a writer can be ahead of its reader.
const PIPE_BYTES: usize = 256 * 1024;
/// A simulation's ports are numbered from here.
const FIRST_PORT: u16 = 6443;

/// Either kind of connection.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// The server's ends of the connections to one port. Each is of a client in this process, so there are few.
pub type Incoming = mpsc::UnboundedReceiver<DuplexStream>;

#[derive(Default)]
pub(crate) struct Ports(Mutex<Vec<(SocketAddr, mpsc::UnboundedSender<DuplexStream>)>>);

/// In a simulation, which has no sockets, the address that stands for `wanted`.
pub fn simulated_address(mut wanted: SocketAddr) -> Option<SocketAddr> {
    let clock = Clock::stepped().filter(|clock| matches!(clock.mode, Mode::Simulated(_)))?;
    let ports = clock.ports.0.lock();
    let is_free = |port: &u16| ports.iter().all(|(taken, _)| taken.port() != *port);
    wanted.set_port((FIRST_PORT..).find(is_free)?);
    Some(wanted)
}

/// Takes this cluster's own connections to `address`, if its clock can be advanced.
pub fn listen(address: SocketAddr) -> Option<Incoming> {
    let clock = Clock::stepped()?;
    let (sender, incoming) = mpsc::unbounded_channel();

    let mut ports = clock.ports.0.lock();
    ports.retain(|(_, sender)| !sender.is_closed());
    ports.push((address, sender));
    Some(incoming)
}

/// A connection to one of the cluster's own ports. `None` says to use a socket.
pub fn connect(host: &str, port: u16) -> io::Result<Option<DuplexStream>> {
    let Some(clock) = Clock::stepped() else {
        return Ok(None);
    };

    let host = host.parse::<IpAddr>().ok();
    let is_at = |bound: &SocketAddr| {
        let is_host =
            |host: IpAddr| host == bound.ip() || host.is_loopback() && bound.ip().is_unspecified();
        bound.port() == port && host.is_some_and(is_host)
    };

    let ports = clock.ports.0.lock();
    let (client, server) = tokio::io::duplex(PIPE_BYTES);
    let listener = ports.iter().find(|(bound, _)| is_at(bound));
    match listener.map(|(_, sender)| sender.send(server)) {
        Some(Ok(())) => Ok(Some(client)),
        _ if clock.mode == Mode::Stepped => Ok(None),
        _ => Err(io::Error::other("a simulated cluster makes no connections")),
    }
}
