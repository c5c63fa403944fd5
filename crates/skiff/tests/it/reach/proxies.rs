//! What can stand between a client and an apiserver. Each leads to one port on loopback, whatever it is asked for.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

/// As it is written in a proxy's URL.
pub(super) const LOGIN: &str = "me:p%40ss";
const PASSWORD: &str = "p@ss";

/// Speaks HTTP and SOCKS 5, and wants a password.
pub(super) struct Proxy {
    pub(super) port: u16,
    served: Arc<AtomicUsize>,
    _task: JoinSet<()>,
}

impl Proxy {
    pub(super) async fn start(target: u16, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let served = Arc::<AtomicUsize>::default();

        let count = served.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::Relaxed);
                let tls = tls.clone();
                connections.spawn(async move {
                    match tls {
                        Some(tls) => relay(tls.accept(socket).await?, target).await,
                        None => relay(socket, target).await,
                    }
                });
            }
        });
        Self {
            port,
            served,
            _task: task,
        }
    }

    /// How many connections it has had since this was last asked.
    pub(super) fn take_count(&self) -> usize {
        self.served.swap(0, Ordering::Relaxed)
    }
}

async fn relay(client: impl AsyncRead + AsyncWrite + Unpin, target: u16) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;

    if client.fill_buf().await?.first() == Some(&5) {
        socks_handshake(&mut client).await?;
    } else {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}

        if !head.contains(&BASE64_STANDARD.encode(format!("me:{PASSWORD}"))) {
            return client
                .write_all(
                    b"HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n",
                )
                .await;
        } else if head.starts_with("CONNECT ") {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        } else if head
            .split(' ')
            .nth(1)
            .is_some_and(|url| url.starts_with("http://"))
        {
            server.write_all(head.as_bytes()).await?;
        } else {
            return client
                .write_all(b"HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\n\r\n")
                .await;
        }
    }
    tokio::io::copy_bidirectional(&mut client, &mut server)
        .await
        .map(drop)
}

async fn socks_handshake(client: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<()> {
    let _version = client.read_u8().await?;
    let _methods = counted_bytes(client).await?;
    client.write_all(&[5, 2]).await?;

    let _version = client.read_u8().await?;
    let _user = counted_bytes(client).await?;
    if counted_bytes(client).await? != PASSWORD.as_bytes() {
        return client
            .write_all(&[1, 1])
            .await
            .and(Err(io::ErrorKind::PermissionDenied.into()));
    }
    client.write_all(&[1, 0]).await?;

    // The server is asked for by name.
    let _command = client.read_u32().await?;
    let _name = counted_bytes(client).await?;
    let _port = client.read_u16().await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await
}

async fn counted_bytes(client: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}
