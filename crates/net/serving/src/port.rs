//! Where connections come from: a socket, and the pipes of a cluster whose clock can be advanced.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures::future::OptionFuture;
use skiff_clock::pipes::{self, Incoming, Io};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};

/// A quiet watch would never notice that its client's machine is gone.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(180));
/// The kernel would queue megabytes for each client that does not read.
#[cfg(target_os = "linux")]
const MAX_UNSENT_BYTES: u32 = 256 * 1024;

pub(crate) struct Port {
    pub(crate) address: SocketAddr,
    /// A simulation has none.
    socket: Option<TcpListener>,
    pipes: Option<Incoming>,
}

impl Port {
    pub(crate) async fn bind(wanted: SocketAddr) -> io::Result<Self> {
        let (address, socket) = match pipes::simulated_address(wanted) {
            Some(address) => (address, None),
            None => {
                let socket = TcpListener::bind(wanted).await?;
                (socket.local_addr()?, Some(socket))
            }
        };

        Ok(Self {
            address,
            socket,
            pipes: pipes::listen(address),
        })
    }

    /// The next connection, with its client's address.
    pub(crate) async fn accept(&mut self) -> io::Result<(Box<dyn Io>, IpAddr)> {
        let by_pipe = OptionFuture::from(self.pipes.as_mut().map(Incoming::recv));
        let by_socket = OptionFuture::from(self.socket.as_ref().map(TcpListener::accept));

        tokio::select! {
            biased;
            Some(Some(pipe)) = by_pipe => Ok((Box::new(pipe), Ipv4Addr::LOCALHOST.into())),
            Some(accepted) = by_socket => {
                let (socket, from) = accepted?;
                let _ = tune(&socket);
                Ok((Box::new(socket), from.ip()))
            }
            else => std::future::pending().await,
        }
    }
}

fn tune(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    SockRef::from(socket).set_tcp_keepalive(&KEEPALIVE)?;
    #[cfg(target_os = "linux")]
    SockRef::from(socket).set_tcp_notsent_lowat(MAX_UNSENT_BYTES)?;
    Ok(())
}
