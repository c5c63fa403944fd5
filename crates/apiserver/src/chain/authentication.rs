//! Finds out who makes a request, and as whom they act.

use std::net::IpAddr;
use std::sync::Arc;

use http::HeaderValue;
use http::header::AUTHORIZATION;
use skiff_auth::{Authenticator, Authorizer, PeerIdentity, Unauthenticated, User};
use skiff_meta::Status;

use crate::cache::Cache;
use crate::observers::{RequestRecord, Step};
use crate::web::{Request, websocket};

/// The other end of a connection.
pub(crate) struct Peer {
    pub(crate) identity: PeerIdentity,
    pub(crate) address: IpAddr,
}

pub(crate) struct Authentication {
    pub(crate) authenticator: Arc<Authenticator>,
    /// Says who may impersonate whom.
    pub(crate) authorizer: Arc<Authorizer>,
    /// Holds the objects that tokens are bound to.
    pub(crate) cache: Arc<Cache>,
}

impl Authentication {
    /// The user after impersonation.
    pub(super) async fn identify(
        &self,
        peer: &Peer,
        request: &Request<'_>,
        record: &RequestRecord<'_>,
    ) -> Result<Arc<User>, Status> {
        let caller = self.authenticate(peer, request).await;
        let caller = caller.and_then(|user| self.authenticator.check_path(user, request.path));
        record.report(Step::Authenticated(caller.as_deref().ok()));
        let caller = caller?;

        let headers = &request.parts.headers;
        let asked = || (request.attributes(&caller), request.selectors());
        let Some(impersonation) = self.authorizer.impersonate(&caller, headers, asked)? else {
            return Ok(caller);
        };

        record.report(Step::Impersonated {
            caller: &caller,
            user: &impersonation.user,
            constraint: impersonation.constraint.as_deref(),
        });
        Ok(Arc::new(impersonation.user))
    }

    async fn authenticate(
        &self,
        peer: &Peer,
        request: &Request<'_>,
    ) -> Result<Arc<User>, Unauthenticated> {
        let headers = &request.parts.headers;
        if let Some(user) = self.authenticator.proxied(&peer.identity, headers) {
            return Ok(user);
        }

        let verdict = self
            .verify(peer, headers.get(AUTHORIZATION).map(HeaderValue::as_bytes))
            .await;
        let is_known = verdict.as_ref().is_ok_and(|user| !user.is_anonymous());
        match websocket::credential(request) {
            Some(credential) if !is_known => Box::pin(self.verify(peer, Some(&credential?))).await,
            _ => verdict,
        }
    }

    /// `credential` has the form of an `Authorization` header.
    async fn verify(
        &self,
        peer: &Peer,
        credential: Option<&[u8]>,
    ) -> Result<Arc<User>, Unauthenticated> {
        let attempt = || {
            self.authenticator
                .authenticate(&peer.identity, credential, &*self.cache)
        };

        // The token may need an object that another server has only just stored.
        let mut verdict = attempt();
        let may_be_stale = match &verdict {
            Err(Unauthenticated::Invalidated(_)) => true,
            Err(Unauthenticated::UnknownToken) => {
                self.authenticator.may_be_bootstrap_token(credential)
            }
            _ => false,
        };
        if may_be_stale && self.cache.barrier().await.is_ok() {
            verdict = attempt();
        }

        let verdict = match verdict {
            Err(Unauthenticated::UnknownToken) => {
                Box::pin(self.authenticator.authenticate_remotely(credential)).await
            }
            verdict => verdict,
        };

        verdict.inspect_err(|why| {
            tracing::debug!(
                "a request from {} is not authenticated: {why}",
                peer.address
            )
        })
    }
}
