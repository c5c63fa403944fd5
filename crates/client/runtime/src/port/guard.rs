//! Who may use a port: those whom a certificate or the apiserver names, and whom the apiserver allows.

use http::StatusCode;
use http::header::{AUTHORIZATION, UPGRADE};
use http::request::Parts;
use serde_json::{Value, json};
use skiff_identity::{ClientCertificate, User, bearer_token};

use crate::{Api, ApiError, Connection, Resource};

const TOKEN_REVIEWS: Resource =
    Resource::new("authentication.k8s.io/v1", "TokenReview", "tokenreviews");
const ACCESS_REVIEWS: Resource = Resource::new(
    "authorization.k8s.io/v1",
    "SubjectAccessReview",
    "subjectaccessreviews",
);

pub(super) struct Guard {
    token_reviews: Api,
    access_reviews: Api,
    open_paths: Vec<String>,
}

impl Guard {
    pub(super) fn new(
        authentication: &Connection,
        authorization: &Connection,
        open_paths: Vec<String>,
    ) -> Self {
        Self {
            token_reviews: Api::new(&authentication.unthrottled(), TOKEN_REVIEWS),
            access_reviews: Api::new(&authorization.unthrottled(), ACCESS_REVIEWS),
            open_paths,
        }
    }

    /// `of_node` is the node and subresource that the request counts as, if it does not count as its path.
    pub(super) async fn refusal(
        &self,
        peer: &ClientCertificate,
        request: &Parts,
        of_node: Option<(&str, &str)>,
    ) -> Result<Option<StatusCode>, ApiError> {
        if of_node.is_none() && self.is_open(request.uri.path()) {
            return Ok(None);
        }

        let user = self.authenticate(peer, request).await?;
        let user = user.filter(|user| of_node.is_none() || user["username"] != "system:anonymous");
        let Some(user) = user else {
            return Ok(Some(StatusCode::UNAUTHORIZED));
        };

        let review = json!({"spec": access_review_spec(&user, request, of_node)});
        let review = self.access_reviews.review(&review).await?;
        Ok((review["status"]["allowed"] != true).then_some(StatusCode::FORBIDDEN))
    }

    fn is_open(&self, path: &str) -> bool {
        self.open_paths
            .iter()
            .any(|open| match open.strip_suffix('*') {
                Some(prefix) => path.starts_with(prefix),
                None => open == path,
            })
    }

    /// The caller's `UserInfo`. A bad credential never falls back to anonymous.
    async fn authenticate(
        &self,
        peer: &ClientCertificate,
        request: &Parts,
    ) -> Result<Option<Value>, ApiError> {
        let header = request.headers.get(AUTHORIZATION);
        let token = header.and_then(|header| bearer_token(header.as_bytes()));

        match (peer.user(), token) {
            (Some(Ok(user)), _) => Ok(Some(json!(*user))),
            (_, Some(token)) => self.review_token(token).await,
            (Some(Err(_)), None) => Ok(None),
            (None, None) => Ok(Some(json!(User::anonymous()))),
        }
    }

    async fn review_token(&self, token: &[u8]) -> Result<Option<Value>, ApiError> {
        let review = json!({"spec": {"token": String::from_utf8_lossy(token)}});
        let mut status = self.token_reviews.review(&review).await?["status"].take();
        Ok((status["authenticated"] == true).then(|| status["user"].take()))
    }
}

fn access_review_spec(user: &Value, request: &Parts, of_node: Option<(&str, &str)>) -> Value {
    let mut spec = json!({
        "user": user["username"],
        "uid": user["uid"],
        "groups": user["groups"],
        "extra": user["extra"],
    });

    if let Some((name, subresource)) = of_node {
        // A WebSocket starts with GET, and may run a command all the same.
        let reads = request.method.is_safe() && !request.headers.contains_key(UPGRADE);
        let verb = if reads { "get" } else { "create" };
        spec["resourceAttributes"] = json!({
            "verb": verb,
            "version": "v1",
            "resource": "nodes",
            "subresource": subresource,
            "name": name,
        });
    } else {
        let verb = request.method.as_str().to_lowercase();
        spec["nonResourceAttributes"] = json!({"path": request.uri.path(), "verb": verb});
    }
    spec
}
