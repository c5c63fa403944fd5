//! A loopback relay in front of a test's etcd, which can cut a store off while others carry on.

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Passage {
    Open,
    /// Requests arrive and answers are held back.
    OneWay,
    Cut,
}

pub(crate) struct Relay {
    pub(crate) address: String,
    passage: watch::Sender<Passage>,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub(crate) async fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (passage, current) = watch::channel(Passage::Open);
        let target = target.to_owned();
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = TcpStream::connect(&target).await.unwrap();
                tokio::spawn(carry(client, server, current.clone()));
            }
        });
        Self {
            address,
            passage,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub(crate) fn set(&self, passage: Passage) {
        self.passage.send_replace(passage);
    }
}

async fn carry(
    mut client: TcpStream,
    mut server: TcpStream,
    mut passage: watch::Receiver<Passage>,
) {
    let (mut requests, mut to_client) = client.split();
    let (mut answers, mut to_server) = server.split();
    loop {
        let now = *passage.borrow_and_update();
        if now == Passage::Cut {
            return;
        }
        tokio::select! {
            biased;
            Ok(()) = passage.changed() => {}
            _ = tokio::io::copy(&mut requests, &mut to_server) => return,
            _ = tokio::io::copy(&mut answers, &mut to_client), if now == Passage::Open => return,
        }
    }
}
