//! Conversion by webhook: the review, and what an answer may change.

use std::time::Duration;

use skiff_admission::{CallError, Cluster, WebhookClient};
use skiff_auth::json::{items, text};
use skiff_kinds::Kind;
use skiff_meta::{Status, names};
use skiff_schema::Findings;
use skiff_value::{Text, Value, json};

const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct ConversionWebhook {
    client: WebhookClient,
    review_version: String,
}

impl ConversionWebhook {
    /// A list is converted in reviews of about this size, so that the answers stay within bounds.
    pub(crate) const BATCH_BYTES: usize = 1 << 20;

    /// From a definition's `spec.conversion`.
    pub(crate) fn of(conversion: &Value) -> Option<Self> {
        let webhook =
            Some(&conversion["webhook"]).filter(|_| conversion["strategy"] == "Webhook")?;
        let mut versions = items(&webhook["conversionReviewVersions"]).iter().map(text);
        let version = versions
            .find(|version| matches!(*version, "v1" | "v1beta1"))
            .unwrap_or("v1");
        Some(Self {
            client: WebhookClient::new(&webhook["clientConfig"]),
            review_version: format!("apiextensions.k8s.io/{version}"),
        })
    }

    /// One object of version `to` for each that is given.
    pub(crate) async fn convert(
        &self,
        cluster: &dyn Cluster,
        objects: Vec<Value>,
        to: &Kind,
    ) -> Result<Vec<Value>, Status> {
        let uid = uuid::Uuid::new_v4().to_string();
        let mut review = json!({
            "kind": "ConversionReview",
            "apiVersion": self.review_version,
            "request": {"uid": uid, "desiredAPIVersion": to.api_version},
        });
        review["request"]["objects"] = Value::Array(objects);
        let objects = items(&review["request"]["objects"]);

        let answer = self
            .client
            .post(review.to_bytes().into(), TIMEOUT, cluster)
            .await;
        if let Err(CallError::StoodIn(service)) = &answer {
            return Ok(change_version_only(cluster, service, objects, to).await);
        }

        let converted = answer
            .map_err(|error| error.to_string())
            .and_then(|answer| accept(&review, &answer, to));
        converted.map_err(|why| {
            let from = objects
                .first()
                .map_or("", |object| text(&object["apiVersion"]));
            Status::new(
                500,
                "",
                format!(
                    "conversion webhook for {from}, Kind={} failed: {why}",
                    to.name
                ),
            )
        })
    }
}

/// Stands in for a webhook that only simulated pods serve.
async fn change_version_only(
    cluster: &dyn Cluster,
    service: &Value,
    objects: &[Value],
    to: &Kind,
) -> Vec<Value> {
    let message = format!(
        "skiff skipped the conversion webhook of {}.{}, which only simulated pods serve, and changes only the apiVersion",
        to.name, to.group
    );
    cluster
        .note_stand_in(service, "StandInConversion", &message)
        .await;

    let mut objects = objects.to_vec();
    objects.iter_mut().for_each(|object| to.stamp(object));
    objects
}

fn accept(review: &Value, answer: &[u8], to: &Kind) -> Result<Vec<Value>, String> {
    let mut answer = skiff_callout::decode_reply(answer, "apiextensions.v1.ConversionReview")
        .map_err(|why| format!("its answer is no ConversionReview: {why}"))?;
    let request = &review["request"];
    let response = &answer["response"];
    if !response.is_object() {
        return Err("no response provided".into());
    }

    // The older review is not held to its type or its uid.
    let echoes = ["kind", "apiVersion"]
        .iter()
        .all(|key| answer[key] == review[key])
        && response["uid"] == request["uid"];
    if !echoes && !text(&review["apiVersion"]).ends_with("beta1") {
        return Err(
            "its answer must repeat the review's kind and apiVersion, and the request's uid as response.uid".into()
        );
    }

    if response["result"]["status"] != "Success" {
        let usual = format!(
            "response.result.status was {}, not \"Success\"",
            response["result"]["status"]
        );
        return Err(response["result"]["message"]
            .as_str()
            .map_or(usual, String::from));
    }

    let sent = items(&request["objects"]);
    let returned = items(&response["convertedObjects"]).len();
    match answer["response"]["convertedObjects"].take() {
        Value::Array(objects) if returned == sent.len() => sent
            .iter()
            .zip(objects)
            .map(|(old, new)| check_converted(old, new, to))
            .collect(),
        _ => Err(format!(
            "it returned {returned} objects, expected {}",
            sent.len()
        )),
    }
}

/// Of the metadata, a webhook may change labels and annotations only.
fn check_converted(old: &Value, mut new: Value, to: &Kind) -> Result<Value, String> {
    if new["apiVersion"] != *to.api_version
        || new["kind"] != old["kind"]
        || !new["metadata"].is_object()
    {
        return Err(format!(
            "it returned an object that is no {} of {}, or has no metadata",
            to.name, to.api_version
        ));
    }

    let changed = ["name", "namespace", "uid"]
        .into_iter()
        .find(|key| text(&new["metadata"][key]) != text(&old["metadata"][key]));
    if let Some(key) = changed {
        return Err(format!("a converted object must have the same {key}"));
    }

    let mut returned = std::mem::replace(&mut new["metadata"], old["metadata"].clone());
    for field in ["labels", "annotations"] {
        let entries = returned[field].take();
        let is_bad = |(key, value): &(&Text, &Value)| match field {
            "labels" => {
                !names::qualified_name(key).is_empty()
                    || !names::label_value(text(value)).is_empty()
            }
            _ => !names::qualified_name(&key.to_lowercase()).is_empty(),
        };

        if let Some((key, _)) = entries
            .as_object()
            .filter(|_| entries != old["metadata"][field])
            .into_iter()
            .flatten()
            .find(is_bad)
        {
            return Err(format!("it returned invalid metadata: {key:?} in {field}"));
        }
        new["metadata"][field] = entries;
    }

    to.conform_unpruned(&mut new, &mut Findings::default())
        .map_err(|why| format!("it returned invalid metadata: {why}"))?;
    Ok(new)
}
