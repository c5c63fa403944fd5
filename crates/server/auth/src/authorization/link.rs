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

impl Link {
    pub(super) fn name(&self) -> &str {
        match self {
            Link::AlwaysAllow => "alwaysallow",
            Link::AlwaysDeny => "alwaysdeny",
            Link::Rbac => "rbac",
            Link::Node => "node",
            Link::Abac(_) => "abac",
            Link::Webhook(webhook) => &webhook.name,
        }
    }
}
