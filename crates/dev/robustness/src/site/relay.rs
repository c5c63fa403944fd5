//! The network between one apiserver and etcd's members: loopback relays that can hold or cut what they carry.

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Passage {
    Open,
    /// Requests arrive, and answers are held back.
    OneWay,
    /// Both are held back, and arrive late if the passage opens again.
    Silent,
    /// Connections are closed, with whatever was held.
    Cut,
}

pub(crate) struct Relay {
    pub(super) urls: Vec<String>,
    passage: watch::Sender<Passage>,
    _listeners: JoinSet<()>,
}

impl Relay {
    pub(super) async fn to(ports: impl Iterator<Item = u16>) -> Result<Self> {
        let passage = watch::Sender::new(Passage::Open);
        let mut urls = Vec::new();
        let mut listeners = JoinSet::new();
        for port in ports {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            urls.push(format!("http://{}", listener.local_addr()?));
            listeners.spawn(accept(listener, port, passage.subscribe()));
        }
        Ok(Self {
            urls,
            passage,
            _listeners: listeners,
        })
    }

    pub(crate) fn set(&self, passage: Passage) {
        self.passage.send_replace(passage);
    }
}

async fn accept(listener: TcpListener, port: u16, passage: watch::Receiver<Passage>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        connections.spawn(carry(client, port, passage.clone()));
    }
}

async fn carry(
    mut client: TcpStream,
    port: u16,
    mut passage: watch::Receiver<Passage>,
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
        passage.clone(),
        &[Passage::Open, Passage::OneWay],
    );
    let back = pump(answers, to_client, passage.clone(), &[Passage::Open]);
    tokio::select! {
        ended = forth => ended,
        ended = back => ended,
        _ = passage.wait_for(|now| *now == Passage::Cut) => None,
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut passage: watch::Receiver<Passage>,
    passable: &[Passage],
) -> Option<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count = from
            .read(&mut buffer)
            .await
            .ok()
            .filter(|count| *count > 0)?;
        passage.wait_for(|now| passable.contains(now)).await.ok()?;
        to.write_all(&buffer[..count]).await.ok()?;
    }
}
