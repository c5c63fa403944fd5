//! Asks a webhook whose a token is, with a TokenReview.

use std::sync::Arc;

use skiff_identity::User;
use skiff_schema::{Cursor, PlainEditor};
use skiff_value::json;

use crate::error::Unauthenticated;
use crate::webhook::Webhook;

/// A token's user and the audiences that it is for.
pub(super) type TokenIdentity = (Arc<User>, Vec<String>);

impl Webhook<Option<TokenIdentity>> {
    /// A response that names no audiences is for the API's own.
    pub(super) async fn identify(
        &self,
        token: &str,
        wanted: &[String],
        api_audiences: &[String],
    ) -> Result<TokenIdentity, Unauthenticated> {
        let mut spec = json!({"token": token});
        if !wanted.is_empty() {
            PlainEditor::of(&mut spec, "authentication.v1.TokenReviewSpec")
                .set("audiences", json!(wanted));
        }

        let read = |status: Cursor| {
            let identity = identity(status, api_audiences);
            let is_known = identity.is_some();
            (identity, is_known)
        };
        let response = self
            .review("authentication.k8s.io", "TokenReview", spec, read)
            .await;
        response
            .map_err(Unauthenticated::Unreachable)?
            .ok_or(Unauthenticated::UnknownToken)
    }
}

fn identity(status: Cursor, api_audiences: &[String]) -> Option<TokenIdentity> {
    let user = crate::user_info::read(status.get("user"), "username");
    if !status.get("authenticated").bool() || user.name.is_empty() {
        return None;
    }

    let mut audiences = status.get("audiences").to_strings();
    if audiences.is_empty() {
        audiences = api_audiences.to_vec();
    }
    Some((Arc::new(user.with_authentication_group()), audiences))
}
