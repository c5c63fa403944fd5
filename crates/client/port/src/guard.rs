//! Who may use a port: those whom a certificate or the apiserver names, and whom the apiserver allows.

use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use serde_json::{Value, json};
use skiff_auth::{Authenticator, AuthenticatorConfig, BoundObjects, PeerIdentity, Unauthenticated};
use skiff_runtime::{Api, ApiError, Resource};

use crate::{Config, Error};

const TOKEN_REVIEWS: Resource =
    Resource::new("authentication.k8s.io/v1", "TokenReview", "tokenreviews");
const ACCESS_REVIEWS: Resource = Resource::new(
    "authorization.k8s.io/v1",
    "SubjectAccessReview",
    "subjectaccessreviews",
);

pub(crate) struct Guard {
    pub(crate) authenticator: Authenticator,
    token_reviews: Api,
    access_reviews: Api,
    open_paths: Vec<String>,
}

impl Guard {
    pub(crate) fn new(config: &Config) -> Result<Self, Error> {
        let client_ca_pem = config.client_ca_pem.clone();
        Ok(Self {
            authenticator: Authenticator::new(AuthenticatorConfig {
                client_ca_pem,
                anonymous: true,
                ..Default::default()
            })?,
            token_reviews: Api::new(&config.authentication.unthrottled(), TOKEN_REVIEWS),
            access_reviews: Api::new(&config.authorization.unthrottled(), ACCESS_REVIEWS),
            open_paths: config.open_paths.clone(),
        })
    }

    /// `of_node` is the node and subresource that the request counts as, if it does not count as its path.
    pub(crate) async fn refusal(
        &self,
        peer: &PeerIdentity,
        request: &Parts,
        of_node: Option<(&str, &str)>,
    ) -> Result<Option<StatusCode>, ApiError> {
        let path = request.uri.path();
        let covers = |open: &String| {
            open.strip_suffix('*')
                .map_or(open == path, |prefix| path.starts_with(prefix))
        };
        if of_node.is_none() && self.open_paths.iter().any(covers) {
            return Ok(None);
        }
        let user = self.user(peer, request).await?;
        let Some(user) =
            user.filter(|user| of_node.is_none() || user["username"] != "system:anonymous")
        else {
            return Ok(Some(StatusCode::UNAUTHORIZED));
        };
        let mut spec = json!({"user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"]});
        match of_node {
            Some((name, subresource)) => {
                // A WebSocket starts with GET, and may run a command all the same.
                let reads = request.method.is_safe()
                    && !request.headers.contains_key(http::header::UPGRADE);
                let verb = if reads { "get" } else { "create" };
                spec["resourceAttributes"] = json!({"verb": verb, "version": "v1", "resource": "nodes", "subresource": subresource, "name": name});
            }
            None => {
                spec["nonResourceAttributes"] =
                    json!({"path": path, "verb": request.method.as_str().to_lowercase()})
            }
        }
        let review = self.access_reviews.review(&json!({"spec": spec})).await?;
        Ok((review["status"]["allowed"] != true).then_some(StatusCode::FORBIDDEN))
    }

    async fn user(&self, peer: &PeerIdentity, request: &Parts) -> Result<Option<Value>, ApiError> {
        let credential = request
            .headers
            .get(AUTHORIZATION)
            .map(HeaderValue::as_bytes);
        match self.authenticator.authenticate(peer, credential, self) {
            Ok(user) => Ok(Some(json!(*user))),
            Err(Unauthenticated::UnknownToken) => {
                let token = String::from_utf8_lossy(
                    credential
                        .and_then(skiff_auth::bearer_token)
                        .unwrap_or_default(),
                );
                let mut status = self
                    .token_reviews
                    .review(&json!({"spec": {"token": token}}))
                    .await?["status"]
                    .take();
                Ok((status["authenticated"] == true).then(|| status["user"].take()))
            }
            Err(_) => Ok(None),
        }
    }
}

/// Tokens are for the apiserver to judge, so none is bound to anything here.
impl BoundObjects for Guard {
    fn find(&self, _: &str, _: &str, _: &str) -> Option<skiff_value::Value> {
        None
    }
}
