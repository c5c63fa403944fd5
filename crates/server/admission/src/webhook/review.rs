//! The `AdmissionReview` that goes to a webhook, and the checks on the one that comes back.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use skiff_auth::User;
use skiff_auth::json::{strings, text};
use skiff_meta::Status;
use skiff_value::{Value, json};

use super::View;
use super::client::CallError;
use super::hook::Hook;
use crate::criteria::{namespace_of, operation_name};
use crate::request::{Names, Request};

const KIND: &str = "AdmissionReview";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Mutating,
    Validating,
}

/// A well-formed reply.
pub(super) struct Answer {
    pub(super) warnings: Vec<String>,
    /// A JSON patch, which may be empty, or the denial.
    pub(super) verdict: Result<Vec<u8>, Status>,
}

pub(super) async fn call(
    hook: &Hook,
    request: &Request<'_>,
    view: &View<'_>,
    phase: Phase,
) -> Result<Answer, CallError> {
    let start = std::time::Instant::now();
    let answer = ask(hook, request, view, phase).await;
    (request.timed)(
        &hook.name,
        start.elapsed(),
        answer
            .as_ref()
            .map_or(hook.fails_open, |answer| answer.verdict.is_ok()),
    );
    answer
}

async fn ask(
    hook: &Hook,
    request: &Request<'_>,
    view: &View<'_>,
    phase: Phase,
) -> Result<Answer, CallError> {
    let client = hook.client.as_ref().map_err(Clone::clone)?;
    let unusable = || {
        CallError::Configuration("admissionReviewVersions has neither v1 nor v1beta1".to_owned())
    };
    let version = hook.review_version.ok_or_else(unusable)?;
    let api_version = format!("admission.k8s.io/{version}");
    let uid = uuid::Uuid::new_v4().to_string();
    let review = Review {
        kind: KIND,
        api_version: &api_version,
        request: Question::new(&uid, request, view),
    };
    let body =
        serde_json::to_vec(&review).map_err(|error| CallError::Configuration(error.to_string()))?;

    let reply = client
        .post(body.into(), hook.timeout, request.cluster)
        .await?;
    let reply = skiff_callout::decode_reply(&reply, "admission.v1.AdmissionReview")
        .map_err(|error| invalid(format!("it is no {KIND}: {error}")))?;
    let response = reply
        .get("response")
        .ok_or_else(|| invalid("webhook response was absent"))?;

    // v1beta1 predates these checks.
    if version == "v1" {
        if reply["apiVersion"] != *api_version || reply["kind"] != KIND {
            return Err(invalid(format!(
                "expected webhook response of {api_version}, Kind={KIND}"
            )));
        }
        check(response, &uid, phase)?;
    }

    for (key, value) in response["auditAnnotations"]
        .as_object()
        .into_iter()
        .flatten()
    {
        (request.annotate)(&format!("{}/{key}", hook.name), text(value).to_owned());
    }
    let verdict = match phase {
        _ if response["allowed"] != true => Err(denial(&hook.name, &response["status"])),
        Phase::Validating => Ok(Vec::new()),
        Phase::Mutating => Ok(patch(response, version)?),
    };
    Ok(Answer {
        warnings: strings(&response["warnings"]),
        verdict,
    })
}

fn check(response: &Value, uid: &str, phase: Phase) -> Result<(), CallError> {
    let answered = text(&response["uid"]);
    if answered != uid {
        return Err(invalid(format!(
            "expected response.uid={uid:?}, got {answered:?}"
        )));
    }

    let has_patch = !text(&response["patch"]).is_empty();
    Err(invalid(
        match (phase, has_patch, response["patchType"].as_str()) {
            (_, false, None) => return Ok(()),
            (Phase::Validating, ..) => {
                "validating webhook may not return response.patch or response.patchType"
            }
            (_, true, None | Some("")) => {
                "webhook returned response.patch but not response.patchType"
            }
            (_, false, Some(_)) => "webhook returned response.patchType but not response.patch",
            (_, true, Some(_)) => return Ok(()),
        },
    ))
}

fn patch(response: &Value, version: &str) -> Result<Vec<u8>, CallError> {
    if version == "v1"
        && response["patchType"]
            .as_str()
            .is_some_and(|named| named != "JSONPatch")
    {
        return Err(invalid("response.patchType must be JSONPatch"));
    }
    BASE64_STANDARD
        .decode(text(&response["patch"]))
        .map_err(|_| invalid("response.patch is not base64"))
}

/// The `request` of CEL expressions, which have the objects as variables of their own.
pub(crate) fn describe(request: &Request, view: &View) -> Value {
    json!(Question {
        object: &Value::Null,
        old_object: &Value::Null,
        ..Question::new("", request, view)
    })
}

fn invalid(why: impl Into<String>) -> CallError {
    CallError::Invalid(why.into())
}

/// The webhook's own status, made into a failure.
fn denial(webhook: &str, status: &Value) -> Status {
    let code = status["code"]
        .as_u64()
        .and_then(|code| u16::try_from(code).ok())
        .filter(|code| (400..1000).contains(code));
    let reason = text(&status["reason"]);
    let explanation = match [text(&status["message"]), reason]
        .into_iter()
        .find(|text| !text.is_empty())
    {
        Some(text) => format!(": {text}"),
        None => " without explanation".to_owned(),
    };
    let message = format!("admission webhook {webhook:?} denied the request{explanation}");
    Status {
        details: status["details"].parse_as().unwrap_or_default(),
        ..Status::new(code.unwrap_or(400), reason, message)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    kind: &'a str,
    api_version: &'a str,
    request: Question<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Question<'a> {
    uid: &'a str,
    kind: Value,
    resource: Value,
    #[serde(skip_serializing_if = "str::is_empty")]
    sub_resource: &'a str,
    request_kind: Value,
    request_resource: Value,
    #[serde(skip_serializing_if = "str::is_empty")]
    request_sub_resource: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    operation: &'a str,
    user_info: &'a User,
    object: &'a Value,
    old_object: &'a Value,
    dry_run: bool,
    options: Value,
}

impl<'a> Question<'a> {
    fn new(uid: &'a str, request: &Request<'a>, view: &'a View) -> Self {
        let kind = |names: Names| json!({"group": names.kind.0, "version": names.kind.1, "kind": names.kind.2});
        let resource = |Names {
                            group,
                            version,
                            resource,
                            ..
                        }: Names| json!({"group": group, "version": version, "resource": resource});
        Question {
            uid,
            kind: kind(view.names),
            resource: resource(view.names),
            sub_resource: request.subresource,
            request_kind: kind(request.names),
            request_resource: resource(request.names),
            request_sub_resource: request.subresource,
            name: request.name,
            namespace: namespace_of(request),
            operation: operation_name(request.operation),
            user_info: request.user,
            object: &view.object,
            old_object: &view.old,
            dry_run: request.dry_run,
            options: (request.options)(),
        }
    }
}
