//! Fills in the Secrets that ask for a ServiceAccount's token, and deletes them with the account.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use skiff_runtime::resources::SECRETS;
use skiff_runtime::{ApiError, Informer, Key, Meta, Queue, Term, Text, View, if_found};

use super::Account;
use crate::manager::{DONE, Manager, Outcome, Reconcile, keys, watched};
use crate::{SigningKey, writes};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Secret {
    metadata: Meta<AccountAnnotations>,
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AccountAnnotations {
    #[serde(rename = "kubernetes.io/service-account.name")]
    name: Text,
    #[serde(rename = "kubernetes.io/service-account.uid")]
    uid: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    #[serde(rename = "ca.crt")]
    authority: Option<String>,
    #[serde(deserialize_with = "is_filled")]
    namespace: bool,
    #[serde(deserialize_with = "is_filled")]
    token: bool,
}

fn is_filled<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    Ok(Option::<String>::deserialize(input)?.is_some_and(|text| !text.is_empty()))
}

impl Secret {
    fn account(&self) -> Key {
        Key::new(
            self.metadata.namespace.clone(),
            self.metadata.annotations.name.clone(),
        )
    }
}

watched!(
    Secret,
    AccountAnnotations,
    SECRETS,
    view: View::Fields("type=kubernetes.io/service-account-token"),
    terms: secret_terms,
);

fn secret_terms(secret: &Secret) -> Vec<Term> {
    vec![Term::Refers("account", secret.account())]
}

pub(crate) fn start(manager: &mut Manager, key: Option<SigningKey>, root_ca_pem: Option<&str>) {
    let Some(key) = key else {
        return tracing::info!(
            "token Secrets stay empty, because there is no --service-account-private-key-file"
        );
    };

    let queue = manager.queue_for::<Secret>();
    let secrets = manager.informer::<Secret>();
    let accounts = manager.informer();
    let lookup = secrets.clone();
    manager.watch(&queue, move |account: &Account| {
        keys(lookup.find(&Term::Refers("account", account.metadata.key())))
    });

    let authority = root_ca_pem.map(|pem| BASE64_STANDARD.encode(pem));
    manager.run_workers(
        "token in Secret",
        4,
        queue,
        Controller {
            key,
            authority,
            secrets,
            accounts: accounts.clone(),
        },
    );

    let removed = Queue::default();
    let handler_queue = removed.clone();
    manager
        .shared_informer::<Secret>()
        .on_change(move |old, new| {
            if let (Some(secret), None) = (old, new) {
                handler_queue.add(SecretReference {
                    account: secret.account(),
                    secret: secret.metadata.name.clone(),
                });
            }
        });

    manager.run_workers("removal of", 4, removed, ReferenceCleaner(accounts));
}

struct Controller {
    key: SigningKey,
    /// In base64.
    authority: Option<String>,
    secrets: Informer<Secret>,
    accounts: Informer<Account>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.secrets.caught_up().await?;
        let Some(secret) = self.secrets.get(&key) else {
            return DONE;
        };

        let Secret { metadata, data } = &*secret;

        // From the server: the account may be as new as the Secret.
        let account = if_found(self.accounts.api().get_metadata(&secret.account()).await)?;
        let Some(account) = account.filter(|account| {
            metadata.annotations.uid.is_empty() || metadata.annotations.uid == account.uid
        }) else {
            return writes::delete(self.secrets.api(), metadata).await.and(DONE);
        };

        let mut missing = Value::Null;
        if self.authority.is_some() && data.authority != self.authority {
            missing["ca.crt"] = json!(self.authority);
        }

        if !data.namespace {
            missing["namespace"] = json!(BASE64_STANDARD.encode(&*key.namespace));
        }

        if !data.token {
            let token = self
                .key
                .token(&claims(&account, &key.name))
                .map_err(|error| ApiError::Credentials(error.to_string()))?;
            missing["token"] = json!(BASE64_STANDARD.encode(token));
        }

        if !missing.is_null() {
            let annotations = json!({"kubernetes.io/service-account.uid": account.uid});
            writes::patch(
                self.secrets.api(),
                metadata,
                json!({"metadata": {"annotations": annotations}, "data": missing}),
            )
            .await?;
        }

        DONE
    }
}

fn claims(account: &Meta, secret: &str) -> Value {
    json!({
        "iss": "kubernetes/serviceaccount",
        "sub": format!("system:serviceaccount:{}:{}", account.namespace, account.name),
        "kubernetes.io/serviceaccount/namespace": account.namespace,
        "kubernetes.io/serviceaccount/secret.name": secret,
        "kubernetes.io/serviceaccount/service-account.name": account.name,
        "kubernetes.io/serviceaccount/service-account.uid": account.uid,
    })
}

/// A deleted Secret that its account may still list.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SecretReference {
    account: Key,
    secret: Text,
}

impl std::fmt::Display for SecretReference {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Secret {} from {}", self.secret, self.account)
    }
}

struct ReferenceCleaner(Informer<Account>);

impl Reconcile<SecretReference> for ReferenceCleaner {
    async fn reconcile(&self, SecretReference { account, secret }: SecretReference) -> Outcome {
        if self.0.get(&account).is_some() {
            if_found(
                self.0
                    .api()
                    .merge(
                        &account,
                        &json!({"secrets": [{"name": secret, "$patch": "delete"}]}),
                    )
                    .await,
            )?;
        }

        DONE
    }
}
