//! ServiceAccount, and the TokenRequest that asks for its tokens.

use skiff_release::Release;
use skiff_value::json;

use super::changes;
use crate::engine::defaults::Defaulter;
use crate::engine::strategy::Validate;
use crate::{
    Action, Column, Context, Cursor, Editor, Handler, Property, Resource, Strategy, Subresource,
};

pub(super) const DEFAULTS: &[Defaulter] = &[Defaulter::Value(
    "authentication.v1.TokenRequestSpec",
    "expirationSeconds",
    "3600",
)];

pub(super) fn resource(release: Release) -> Resource {
    let token = Handler::Action(
        Action::IssueToken,
        Box::new(Validate(validate_token_request)),
    );
    let secrets = Column::new("Secrets", "The number of Secrets listed.", |account| {
        account.get("secrets").len()
    });
    let secrets = (!release.has(changes::SECRETS_COLUMN_GONE)).then_some(secrets);

    Resource::new("v1", "ServiceAccount", "serviceaccounts", ServiceAccount)
        .short_names(&["sa"])
        .properties(&[Property::ReturnsDeleted, Property::KeptParsed])
        .with(Subresource::new("token", token).of_kind("authentication.k8s.io/v1", "TokenRequest"))
        .columns(
            [Column::name()]
                .into_iter()
                .chain(secrets)
                .chain([Column::age()]),
        )
}

struct ServiceAccount;

impl Strategy for ServiceAccount {
    fn prepare_create(&self, new: &mut Editor, _: &Context) {
        let names: Vec<_> = new
            .at("secrets")
            .items()
            .map(|secret| json!({"name": secret.get("name").value()}))
            .collect();
        new.set("secrets", names);
    }

    fn prepare_update(&self, new: &mut Editor, _: Cursor, context: &Context) {
        self.prepare_create(new, context);
    }

    fn warnings(&self, new: Cursor, old: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        const KEY: &str = "kubernetes.io/enforce-mountable-secrets";
        let enforces = |account: Cursor| account.at("metadata.annotations").key(KEY).is_set();
        if enforces(new) && !old.is_some_and(enforces) {
            warnings.push(format!(
                "metadata.annotations[{KEY}]: deprecated in v1.32+; keep Secrets apart by namespace"
            ));
        }
    }
}

fn validate_token_request(request: Cursor, _: Option<Cursor>) {
    let seconds = request.at("spec.expirationSeconds");
    if seconds.int() < 600 {
        seconds.invalid("may not specify a duration less than 10 minutes");
    } else if seconds.int() > 1 << 32 {
        seconds.invalid("may not specify a duration larger than 2^32 seconds");
    }

    let attestations = request.at("spec.attestations");
    let is_for_webhook = request
        .at("spec.boundObjectRef.kind")
        .str()
        .ends_with("WebhookConfiguration");
    if attestations.is_set() && !is_for_webhook {
        attestations
            .invalid("attestations may only be specified with a webhook bound object reference");
    }
}
