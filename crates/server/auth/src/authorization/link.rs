//! One authorizer of the chain.

use super::abac::Policies;
use super::webhook::WebhookAuthorizer;

/// An authorizer with its file read or its webhook set up.
pub(super) enum Link {
    AlwaysAllow,
    AlwaysDeny,
    Rbac,
    Node,
    Abac(Policies),
    Webhook(Box<WebhookAuthorizer>),
}
