//! Service-account tokens, in an `Authorization` header.

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use fastrand::Rng;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use skiff_auth::{
    Authenticator, AuthenticatorConfig, BoundObjects, ServiceAccountTokens, bearer_token,
};
use skiff_value::{Value, json};

use super::{fuzz, mutate};

struct Issuer {
    authenticator: Authenticator,
    key: EcdsaKeyPair,
}

impl BoundObjects for Issuer {
    fn find(&self, _: &str, _: &str, name: &str) -> Option<Value> {
        (name == "a").then(|| json!({"metadata": {"name": "a", "uid": "1"}}))
    }
}

impl Issuer {
    fn new() -> Self {
        let made = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let tokens = ServiceAccountTokens::new(
            vec!["us".into()],
            vec![],
            made.serialize_pem().as_bytes(),
            &[],
            None,
        );
        let config = AuthenticatorConfig {
            service_accounts: Some(Arc::new(tokens.unwrap())),
            ..Default::default()
        };
        let key = EcdsaKeyPair::from_pkcs8(
            &ECDSA_P256_SHA256_FIXED_SIGNING,
            &made.serialize_der(),
            &SystemRandom::new(),
        );
        Self {
            authenticator: Authenticator::new(config).unwrap(),
            key: key.unwrap(),
        }
    }

    fn header(&self, [header, claims]: [&Value; 2]) -> String {
        let text = [header, claims]
            .map(|part| BASE64.encode(part.to_string()))
            .join(".");
        format!(
            "Bearer {text}.{}",
            BASE64.encode(
                self.key
                    .sign(&SystemRandom::new(), text.as_bytes())
                    .unwrap()
            )
        )
    }

    fn accepts(&self, header: &str) -> bool {
        self.authenticator
            .authenticate(&Default::default(), Some(header.as_bytes()), self)
            .is_ok()
    }
}

fn good() -> Value {
    let object = json!({"name": "a", "uid": "1"});
    let private =
        json!({"namespace": "a", "serviceaccount": object, "pod": object, "node": object});
    json!([{"alg": "ES256"}, {"iss": "us", "aud": ["us"], "nbf": 1, "exp": i64::MAX, "kubernetes.io": private}])
}

#[test]
fn no_changed_token_is_accepted() {
    let issuer = Issuer::new();
    let good = good();
    let header = issuer.header([&good[0], &good[1]]);
    let generate = |rng: &mut Rng| {
        if rng.u8(..20) == 0 {
            header.clone()
        } else {
            mutate::text(rng, &[&header])
        }
    };
    fuzz(1000, generate, |changed| {
        let is_same = bearer_token(changed.as_bytes()) == bearer_token(header.as_bytes());
        assert_eq!(issuer.accepts(changed), is_same);
        is_same
    });
}

#[test]
fn signed_claims_of_any_shape_need_an_issuer_an_end_and_a_live_account() {
    let issuer = Issuer::new();
    let good = good();
    fuzz(
        500,
        |rng| mutate::value(rng, &good),
        |parts| {
            let header = &parts[0];
            let claims = &parts[1];
            let accepted = issuer.accepts(&issuer.header([header, claims]));
            let account = &claims["kubernetes.io"]["serviceaccount"];
            let is_whole =
                claims["iss"] == "us" && claims["exp"].as_i64().is_some() && account["uid"] == "1";
            assert!(!accepted || is_whole && header["alg"] == "ES256");
            accepted
        },
    );
}
