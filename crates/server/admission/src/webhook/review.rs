//! The `AdmissionReview` that goes to a webhook, and the checks on the one that comes back.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use skiff_schema::Cursor;

use skiff_meta::Status;
use skiff_value::Value;

use super::client::CallError;
use super::hook::Hook;
use crate::request::Request;
use crate::versioned::{AdmissionRequest, VersionedObjects};

const REVIEW_TYPE: &str = "admission.v1.AdmissionReview";
const KIND: &str = "AdmissionReview";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Mutating,
    Validating,
}

/// A well-formed reply.
pub(super) struct Response {
    pub(super) warnings: Vec<String>,
    /// A JSON patch, which may be empty, or the denial.
    pub(super) patch_or_denial: Result<Vec<u8>, Status>,
}

pub(super) async fn call(
    hook: &Hook,
    request: &Request<'_>,
    view: &VersionedObjects<'_>,
    phase: Phase,
) -> Result<Response, CallError> {
    let start = std::time::Instant::now();
    let outcome = match post_review(hook, request, view, phase).await {
        Err(CallError::StoodIn(service)) => Ok(skip(hook, request, &service).await),
        outcome => outcome,
    };

    (request.timed)(
        &hook.name,
        start.elapsed(),
        outcome
            .as_ref()
            .map_or(hook.fails_open, |response| response.patch_or_denial.is_ok()),
    );
    outcome
}

async fn skip(hook: &Hook, request: &Request<'_>, service: &Value) -> Response {
    let message = format!(
        "skiff skipped the webhook {:?}, which only simulated pods serve; --service-route can send its calls to a real server",
        hook.name
    );
    if !request.dry_run {
        request
            .cluster
            .note_stand_in(service, "StandInWebhook", &message)
            .await;
    }

    Response {
        warnings: vec![message],
        patch_or_denial: Ok(Vec::new()),
    }
}

async fn post_review(
    hook: &Hook,
    request: &Request<'_>,
    view: &VersionedObjects<'_>,
    phase: Phase,
) -> Result<Response, CallError> {
    let unusable = || {
        CallError::Configuration("admissionReviewVersions has neither v1 nor v1beta1".to_owned())
    };
    let version = hook.review_version.ok_or_else(unusable)?;

    let api_version = format!("admission.k8s.io/{version}");
    let uid = uuid::Uuid::new_v4().to_string();
    let review = AdmissionReview {
        kind: KIND,
        api_version: &api_version,
        request: AdmissionRequest::new(&uid, request, view),
    };
    let body =
        serde_json::to_vec(&review).map_err(|error| CallError::Configuration(error.to_string()))?;

    let reply = hook
        .client
        .post(body.into(), hook.timeout, request.cluster)
        .await?;
    let reply = skiff_callout::decode_reply(&reply, REVIEW_TYPE)
        .map_err(|error| invalid(format!("it is no {KIND}: {error}")))?;
    let reply = Cursor::of(&reply, REVIEW_TYPE);
    let response = reply
        .get("response")
        .if_set()
        .ok_or_else(|| invalid("webhook response was absent"))?;

    // v1beta1 predates these checks.
    if version == "v1" {
        if reply.get("apiVersion").str() != api_version || reply.get("kind").str() != KIND {
            return Err(invalid(format!(
                "expected webhook response of {api_version}, Kind={KIND}"
            )));
        }
        check_response(response, &uid, phase)?;
    }

    for (key, value) in response.get("auditAnnotations").entries() {
        (request.annotate)(&format!("{}/{key}", hook.name), value.str().to_owned());
    }

    let patch_or_denial = match phase {
        _ if !response.get("allowed").bool() => Err(denial(&hook.name, response.get("status"))),
        Phase::Validating => Ok(Vec::new()),
        Phase::Mutating => Ok(patch(response, version)?),
    };
    Ok(Response {
        warnings: response.get("warnings").to_strings(),
        patch_or_denial,
    })
}

fn check_response(response: Cursor, uid: &str, phase: Phase) -> Result<(), CallError> {
    let answered = response.get("uid").str();
    if answered != uid {
        return Err(invalid(format!(
            "expected response.uid={uid:?}, got {answered:?}"
        )));
    }

    let has_patch = !response.get("patch").str().is_empty();
    Err(invalid(
        match (phase, has_patch, response.get("patchType").opt_str()) {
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

fn patch(response: Cursor, version: &str) -> Result<Vec<u8>, CallError> {
    if version == "v1"
        && response
            .get("patchType")
            .opt_str()
            .is_some_and(|named| named != "JSONPatch")
    {
        return Err(invalid("response.patchType must be JSONPatch"));
    }
    BASE64_STANDARD
        .decode(response.get("patch").str())
        .map_err(|_| invalid("response.patch is not base64"))
}

fn invalid(why: impl Into<String>) -> CallError {
    CallError::Invalid(why.into())
}

/// The webhook's own status, made into a failure.
fn denial(webhook: &str, status: Cursor) -> Status {
    let code = status
        .get("code")
        .opt_int()
        .and_then(|code| u16::try_from(code).ok())
        .filter(|code| (400..1000).contains(code));

    let reason = status.get("reason").str();
    let explanation = match [status.get("message").str(), reason]
        .into_iter()
        .find(|text| !text.is_empty())
    {
        Some(text) => format!(": {text}"),
        None => " without explanation".to_owned(),
    };
    let message = format!("admission webhook {webhook:?} denied the request{explanation}");
    Status {
        details: status.get("details").value().parse_as().unwrap_or_default(),
        ..Status::new(code.unwrap_or(400), reason, message)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionReview<'a> {
    kind: &'a str,
    api_version: &'a str,
    request: AdmissionRequest<'a>,
}
