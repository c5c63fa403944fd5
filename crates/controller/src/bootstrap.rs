//! Bootstrap tokens: signs `cluster-info` with each, so that a joining node can trust it, and
//! deletes those that have expired.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64_URL, Engine};
use ring::hmac;
use serde::Deserialize;
use serde_json::json;
use skiff_runtime::resources::{CONFIG_MAPS, SECRETS};
use skiff_runtime::{Informer, Key, Meta, Next, NoAnnotations, Time, View};

use crate::manager::{DONE, Manager, Outcome, Reconcile, watched};
use crate::writes;

const SIGNATURE_PREFIX: &str = "jws-kubeconfig-";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Token {
    metadata: Meta,
    data: BTreeMap<String, Option<String>>,
}

watched!(
    Token,
    NoAnnotations,
    SECRETS,
    view: View::Fields("metadata.namespace=kube-system,type=bootstrap.kubernetes.io/token"),
);

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClusterInfo {
    metadata: Meta,
    data: BTreeMap<String, String>,
}

watched!(
    ClusterInfo,
    NoAnnotations,
    CONFIG_MAPS,
    view: View::Fields("metadata.namespace=kube-public,metadata.name=cluster-info"),
);

impl Token {
    fn field(&self, key: &str) -> Option<String> {
        let bytes = BASE64_STANDARD.decode(self.data.get(key)?.as_ref()?).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned()).filter(|text| !text.is_empty())
    }

    /// A time that cannot be read counts as long past.
    fn expiry(&self) -> Option<Time> {
        let time = skiff_meta::time::parse(&self.field("expiration")?);
        Some(Time(time.map_or(0, |time| time.as_second())))
    }

    /// Its id and its signature of `content`, as a JWS without the payload, if it may sign.
    fn sign(&self, content: &str, now: Time) -> Option<(String, String)> {
        let id = self.field("token-id")?;
        let is_well_named = self.metadata.name.strip_prefix("bootstrap-token-") == Some(&id)
            && id.len() == 6
            && id.chars().all(|it| matches!(it, 'a'..='z' | '0'..='9'));
        let may_sign = self.field("usage-bootstrap-signing")? == "true"
            && self.expiry().is_none_or(|expiry| expiry > now);
        if !is_well_named || !may_sign {
            return None;
        }

        // kubeadm compares signatures as text, so the header must be spelt just so.
        let header = BASE64_URL.encode(format!(r#"{{"alg":"HS256","kid":"{id}"}}"#));
        let signed = format!("{header}.{}", BASE64_URL.encode(content));
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.field("token-secret")?.as_bytes());
        let signature = BASE64_URL.encode(hmac::sign(&key, signed.as_bytes()));
        Some((id, format!("{header}..{signature}")))
    }
}

pub(crate) fn start_signer(manager: &mut Manager) {
    let queue = manager.queue_for::<ClusterInfo>();
    manager.watch(&queue, |_: &Token| {
        Some(Key::new("kube-public", "cluster-info"))
    });

    let signer = Signer {
        tokens: manager.informer(),
        config_maps: manager.informer(),
    };
    manager.run_workers("signatures in", 1, queue, signer);
}

struct Signer {
    tokens: Informer<Token>,
    config_maps: Informer<ClusterInfo>,
}

impl Reconcile for Signer {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.tokens.synced().await;
        let Some(info) = self.config_maps.get(&key) else {
            return DONE;
        };
        let Some(kubeconfig) = info.data.get("kubeconfig") else {
            return DONE;
        };

        let now = Time::real_now();
        let tokens = self.tokens.all();
        let mut data = info.data.clone();
        data.retain(|key, _| !key.starts_with(SIGNATURE_PREFIX));
        for (id, signature) in tokens.iter().filter_map(|it| it.sign(kubeconfig, now)) {
            data.insert(format!("{SIGNATURE_PREFIX}{id}"), signature);
        }

        if data != info.data {
            let patch = json!({"data": writes::replacing(&info.data, &data)});
            writes::patch(self.config_maps.api(), &info.metadata, patch).await?;
        }

        let expiries = tokens.iter().filter_map(|it| now.until(it.expiry()?));
        Ok(Next::from(expiries.min()))
    }
}

pub(crate) fn start_cleaner(manager: &mut Manager) {
    let queue = manager.queue_for::<Token>();
    let cleaner = Cleaner(manager.informer());
    manager.run_workers("expiry of token", 1, queue, cleaner);
}

struct Cleaner(Informer<Token>);

impl Reconcile for Cleaner {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Some(token) = self.0.get(&key) else {
            return DONE;
        };

        match token.expiry().map(|expiry| Time::real_now().until(expiry)) {
            Some(None) => writes::delete(self.0.api(), &token.metadata)
                .await
                .and(DONE),
            wait => Ok(Next::from(wait.flatten())),
        }
    }
}
