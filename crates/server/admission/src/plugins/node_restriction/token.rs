//! Which service-account tokens a kubelet may ask for: those that one of its pods needs.

use skiff_auth::json::{items, text};
use skiff_auth::{Attributes, Target};
use skiff_meta::GroupResource;
use skiff_value::Value;

use super::Attempt;
use crate::plugins::Verdict;

pub(super) fn check(attempt: &Attempt) -> Verdict {
    let Attempt {
        node,
        request,
        object,
    } = *attempt;
    let bound = &object["spec"]["boundObjectRef"];
    let name = text(&bound["name"]);
    let uid = text(&bound["uid"]);
    let is_pod = bound["apiVersion"] == "v1" && bound["kind"] == "Pod" && !name.is_empty();
    attempt.require(is_pod, "node requested token not bound to a pod")?;
    attempt.require(
        !uid.is_empty(),
        "node requested token with a pod binding without a uid",
    )?;
    let pod = attempt.find("pods", request.namespace, name)?;
    let actual = text(&pod["metadata"]["uid"]);
    let why = format!(
        "the UID in the bound object reference ({uid}) does not match the UID in record ({actual})"
    );
    attempt.require(uid == actual, why)?;
    attempt.require(
        pod["spec"]["nodeName"] == node,
        "node requested token bound to a pod scheduled on a different node",
    )?;

    let audiences = items(&object["spec"]["audiences"]);
    attempt.require(
        audiences.len() <= 1,
        "node may only request 0 or 1 audiences",
    )?;
    let audience = audiences.first().map_or("", text);
    let target = Target::object(GroupResource("", audience), request.namespace, request.name);
    let permission = Attributes {
        user: request.user,
        verb: "request-serviceaccounts-token-audience",
        target,
    };
    let is_needed = items(&pod["spec"]["volumes"])
        .iter()
        .any(|volume| needs(attempt, &pod, volume, audience));
    let user = &request.user.name;
    let why = format!(
        "audience {audience:?} not found in pod spec volume, {user} is not authorized to request tokens for this audience"
    );
    attempt.require(is_needed || request.cluster.authorize(&permission), why)
}

/// Whether the volume projects a token for the audience, or its CSI driver asks for one.
fn needs(attempt: &Attempt, pod: &Value, volume: &Value, audience: &str) -> bool {
    let driver = driver_of(attempt, pod, volume);
    let driver = driver.and_then(|name| {
        attempt
            .request
            .cluster
            .get("storage.k8s.io", "csidrivers", "", &name)
    });
    let projected = items(&volume["projected"]["sources"])
        .iter()
        .filter_map(|source| source.get("serviceAccountToken"));
    let requested = driver
        .iter()
        .flat_map(|driver| items(&driver["spec"]["tokenRequests"]));
    projected
        .chain(requested)
        .any(|token| text(&token["audience"]) == audience)
}

fn driver_of(attempt: &Attempt, pod: &Value, volume: &Value) -> Option<String> {
    let named = |holder: &Value| holder["csi"]["driver"].as_str().map(str::to_owned);
    let claim = match volume["persistentVolumeClaim"]["claimName"].as_str() {
        Some(claim) => claim.to_owned(),
        None if volume["ephemeral"].is_null() => return named(volume),
        None => format!(
            "{}-{}",
            text(&pod["metadata"]["name"]),
            text(&volume["name"])
        ),
    };
    let claim = attempt
        .find("persistentvolumeclaims", attempt.request.namespace, &claim)
        .ok()?;
    named(
        &attempt
            .find(
                "persistentvolumes",
                "",
                claim["spec"]["volumeName"].as_str()?,
            )
            .ok()?["spec"],
    )
}
