//! The network between one apiserver and etcd's members: loopback relays that can hold or cut what they carry.

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RelayMode {
    Open,
    /// Requests arrive, and answers are held back.
    OneWay,
    /// Both are held back, and arrive late if the relay opens again.
    Silent,
    /// Connections are closed, with whatever was held.
    Cut,
}

pub(crate) struct Relay {
    pub(super) urls: Vec<String>,
    mode: watch::Sender<RelayMode>,
    _listeners: JoinSet<()>,
}

impl Relay {
    pub(super) async fn to(ports: impl Iterator<Item = u16>) -> Result<Self> {
        let mode = watch::Sender::new(RelayMode::Open);
        let mut urls = Vec::new();
        let mut listeners = JoinSet::new();
        for port in ports {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            urls.push(format!("http://{}", listener.local_addr()?));
            listeners.spawn(accept(listener, port, mode.subscribe()));
        }
        Ok(Self {
            urls,
            mode,
            _listeners: listeners,
        })
    }

    pub(crate) fn set(&self, mode: RelayMode) {
        self.mode.send_replace(mode);
    }
}

async fn accept(listener: TcpListener, port: u16, mode: watch::Receiver<RelayMode>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        connections.spawn(carry(client, port, mode.clone()));
    }
}

async fn carry(
    mut client: TcpStream,
    port: u16,
    mut mode: watch::Receiver<RelayMode>,
) -> Option<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
    client
        .set_nodelay(true)
        .and(server.set_nodelay(true))
        .ok()?;

    let (requests, to_client) = client.split();
    let (answers, to_server) = server.split();
    let forth = pump(
        requests,
        to_server,
        mode.clone(),
        &[RelayMode::Open, RelayMode::OneWay],
    );
    let back = pump(answers, to_client, mode.clone(), &[RelayMode::Open]);

    tokio::select! {
        ended = forth => ended,
        ended = back => ended,
        _ = mode.wait_for(|now| *now == RelayMode::Cut) => None,
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut mode: watch::Receiver<RelayMode>,
    passable: &[RelayMode],
) -> Option<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count = from
            .read(&mut buffer)
            .await
            .ok()
            .filter(|count| *count > 0)?;
        mode.wait_for(|now| passable.contains(now)).await.ok()?;
        to.write_all(&buffer[..count]).await.ok()?;
    }
}
