//! Asks another server: whose a token is, and whether a user may do something.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use skiff_callout::{Endpoint, Error, decode_reply};
use skiff_identity::User;
use skiff_value::{Value, json};

use crate::attributes::{Attributes, Selectors, Target};
use crate::authorizer::Opinion;
use crate::error::{ConfigError, Unauthenticated};
use crate::json::{strings, text};
use crate::memo::Memo;

const TIMEOUT: Duration = Duration::from_secs(30);
const ATTEMPTS: usize = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(500);

/// Where a webhook is, and how long its answers hold.
#[derive(Clone, Debug)]
pub struct WebhookConfig {
    /// A kubeconfig file whose cluster is the webhook.
    pub kubeconfig: PathBuf,
    /// Of the reviews: `v1` or `v1beta1`.
    pub version: String,
    /// How long a yes is remembered.
    pub yes_for: Duration,
    /// How long a no is remembered. A failed call never is.
    pub no_for: Duration,
}

pub(crate) struct Webhook<T> {
    endpoint: Endpoint,
    config: WebhookConfig,
    answers: Memo<T>,
}

/// A token's user and the audiences that it is for.
pub(crate) type Identified = (Arc<User>, Vec<String>);

impl<T: Clone> Webhook<T> {
    pub(crate) fn new(config: &WebhookConfig) -> Result<Self, ConfigError> {
        let endpoint =
            Endpoint::from_kubeconfig(&config.kubeconfig).map_err(ConfigError::Webhook)?;
        Ok(Self {
            endpoint,
            config: config.clone(),
            answers: Memo::new(),
        })
    }

    /// `read` makes the answer from the review's status, and says whether it is a yes.
    async fn review(
        &self,
        group: &str,
        kind: &str,
        spec: Value,
        read: impl FnOnce(&Value) -> (T, bool),
    ) -> Result<T, String> {
        let review = json!({"apiVersion": format!("{group}/{}", self.config.version), "kind": kind, "metadata": {}, "spec": spec});
        let question = Bytes::from(review.to_string());
        if let Some(answer) = self.answers.recall(&question) {
            return Ok(answer);
        }
        let type_name = format!("{}.v1.{kind}", group.trim_end_matches(".k8s.io"));
        let reply = match self.post_with_retries(&question).await {
            Ok(body) => decode_reply(&body, &type_name)
                .map_err(|why| format!("its answer is no {kind}: {why}")),
            Err(why) => Err(why.to_string()),
        };
        let reply = reply.inspect_err(|why| tracing::warn!("the {kind} webhook failed: {why}"))?;
        let (answer, is_yes) = read(&reply["status"]);
        self.answers.keep(
            &question,
            answer.clone(),
            if is_yes {
                self.config.yes_for
            } else {
                self.config.no_for
            },
        );
        Ok(answer)
    }

    /// Unlike an admission webhook, these are asked again after a failure that may pass.
    async fn post_with_retries(&self, review: &Bytes) -> Result<Bytes, Error> {
        let mut pause = FIRST_PAUSE;
        for _ in 1..ATTEMPTS {
            match self.endpoint.post(review.clone(), None, TIMEOUT).await {
                Err(Error::Http(status, _)) if matches!(status.as_u16(), 429 | 500 | 504) => {}
                outcome => return outcome,
            }
            tokio::time::sleep(pause).await;
            pause = pause.mul_f32(1.5);
        }
        self.endpoint.post(review.clone(), None, TIMEOUT).await
    }
}

impl Webhook<Option<Identified>> {
    /// An answer that names no audiences is for `own` ones, the API's.
    pub(crate) async fn identify(
        &self,
        token: &str,
        wanted: &[String],
        own: &[String],
    ) -> Result<Identified, Unauthenticated> {
        let mut spec = json!({"token": token});
        if !wanted.is_empty() {
            spec["audiences"] = json!(wanted);
        }
        let read = |status: &Value| {
            let named = &status["user"];
            let extra = named["extra"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, values)| (key.to_string(), strings(values)));
            let user = User {
                name: text(&named["username"]).into(),
                uid: text(&named["uid"]).into(),
                groups: strings(&named["groups"]),
                extra: extra.collect(),
            };
            let audiences = Some(strings(&status["audiences"]))
                .filter(|given| !given.is_empty())
                .unwrap_or_else(|| own.to_vec());
            let known = status["authenticated"] == true && !user.name.is_empty();
            (
                known.then(|| (Arc::new(user.with_authentication_group()), audiences)),
                known,
            )
        };
        let answer = self
            .review("authentication.k8s.io", "TokenReview", spec, read)
            .await;
        answer
            .map_err(Unauthenticated::Unreachable)?
            .ok_or(Unauthenticated::UnknownToken)
    }
}

impl Webhook<Opinion> {
    pub(crate) async fn opinion(
        &self,
        attributes: &Attributes<'_>,
        selectors: &Selectors<'_>,
    ) -> Opinion {
        let read = |status: &Value| {
            let reason = text(&status["reason"]).to_owned();
            match (status["allowed"] == true, status["denied"] == true) {
                (_, true) => (Opinion::Deny(reason), false),
                (true, _) => (Opinion::Allow(reason), true),
                _ => (Opinion::Abstain(reason), false),
            }
        };
        let spec = access_spec(
            attributes,
            selectors,
            if self.config.version == "v1" {
                "groups"
            } else {
                "group"
            },
        );
        self.review("authorization.k8s.io", "SubjectAccessReview", spec, read)
            .await
            .unwrap_or_else(Opinion::Failed)
    }
}

fn access_spec(
    Attributes { user, verb, target }: &Attributes,
    selectors: &Selectors,
    groups_key: &str,
) -> Value {
    let mut spec =
        json!({"user": user.name, "uid": user.uid, groups_key: user.groups, "extra": user.extra});
    match *target {
        Target::Path(path) => spec["nonResourceAttributes"] = json!({"path": path, "verb": verb}),
        Target::Resource {
            group,
            version,
            resource,
            subresource,
            namespace,
            name,
        } => {
            spec["resourceAttributes"] = without_empty(json!({
                "namespace": namespace, "verb": verb, "group": group, "version": version, "resource": resource,
                "subresource": subresource, "name": name,
                "fieldSelector": without_empty(json!({"requirements": selectors.field_requirements()})),
                "labelSelector": without_empty(json!({"requirements": selectors.label_requirements()})),
            }));
        }
    }
    without_empty(spec)
}

fn without_empty(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| ![json!(""), json!([]), json!({})].contains(value));
    }
    object
}
