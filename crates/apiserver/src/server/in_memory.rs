//! Hands requests from the server's own process straight to the handler chain.

use std::net::Ipv4Addr;
use std::sync::{Arc, Weak};

use futures::FutureExt;
use http_body_util::{BodyExt, Either};
use skiff_serving::{HangUp, InMemoryConnection, InMemoryServer};
use tokio_util::task::AbortOnDropHandle;

use crate::chain::{HandlerChain, Peer};

/// It does not keep the server alive.
pub(super) fn server(chain: Weak<HandlerChain>) -> InMemoryServer {
    Arc::new(move |certificates| {
        let peer = chain
            .upgrade()
            .map(|chain| chain.peer(certificates, Ipv4Addr::LOCALHOST.into()));
        connection(chain.clone(), peer)
    })
}

fn connection(chain: Weak<HandlerChain>, peer: Option<Arc<Peer>>) -> InMemoryConnection {
    Arc::new(move |request| {
        let open = chain.upgrade().zip(peer.clone());
        let answer = async move {
            let (chain, peer) = open.filter(|(chain, _)| !chain.stopping.is_cancelled())?;

            // A task of its own lets many requests run one after another, while their code is in the processor's cache.
            // As over a socket, a client that gives up ends its request.
            let served = Box::pin(chain.serve(peer, request.map(Either::Right)));
            let response = AbortOnDropHandle::new(tokio::spawn(served)).await.ok()?;

            let has_hung_up = response.extensions().get::<HangUp>().is_some();
            (!has_hung_up).then(|| response.map(BodyExt::boxed_unsync))
        };
        answer.boxed()
    })
}
