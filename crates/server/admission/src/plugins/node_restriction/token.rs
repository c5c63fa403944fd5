//! Which service-account tokens a kubelet may ask for: those that one of its pods needs.

use skiff_auth::pod_references::claim_name;
use skiff_auth::{Attributes, Target};
use skiff_meta::GroupResource;
use skiff_release::Gate;
use skiff_schema::Cursor;

use super::NodeWrite;
use crate::changes::SHORT_AUDIENCE_REFUSAL;
use crate::plugins::AdmissionResult;
use crate::types::{CLAIM, POD};

pub(super) fn check(write: &NodeWrite) -> AdmissionResult {
    let NodeWrite {
        node,
        request,
        object,
    } = *write;

    let spec = Cursor::of(object, "authentication.v1.TokenRequest").get("spec");
    let bound = spec.get("boundObjectRef");
    let name = bound.get("name").str();
    let uid = bound.get("uid").str();
    let is_pod = bound.get("apiVersion").str() == "v1"
        && bound.get("kind").str() == "Pod"
        && !name.is_empty();
    write.require(is_pod, "node requested token not bound to a pod")?;
    write.require(
        !uid.is_empty(),
        "node requested token with a pod binding without a uid",
    )?;

    let pod = write.find("pods", request.namespace, name)?;
    let pod = Cursor::of(&pod, POD);
    let actual = pod.at("metadata.uid").str();
    let why = format!(
        "the UID in the bound object reference ({uid}) does not match the UID in record ({actual})"
    );
    write.require(uid == actual, why)?;
    write.require(
        pod.at("spec.nodeName").str() == node,
        "node requested token bound to a pod scheduled on a different node",
    )?;

    if !request
        .release
        .on(Gate::ServiceAccountNodeAudienceRestriction)
    {
        return Ok(());
    }
    check_audience(write, pod, spec.get("audiences"))
}

fn check_audience(write: &NodeWrite, pod: Cursor, audiences: Cursor) -> AdmissionResult {
    let request = write.request;
    write.require(
        audiences.len() <= 1,
        "node may only request 0 or 1 audiences",
    )?;

    let audience = audiences.index(0).str();
    let target = Target::object(GroupResource("", audience), request.namespace, request.name);
    let permission = Attributes {
        user: request.user,
        verb: "request-serviceaccounts-token-audience",
        target,
    };
    let is_needed = pod
        .at("spec.volumes")
        .items()
        .any(|volume| needs(write, pod, volume, audience));

    let user = &request.user.name;
    let why = if request.release.has(SHORT_AUDIENCE_REFUSAL) {
        format!("{user} is not authorized to request tokens for audience {audience:?}")
    } else {
        format!(
            "audience {audience:?} not found in pod spec volume, {user} is not authorized to request tokens for this audience"
        )
    };
    write.require(is_needed || request.cluster.authorize(&permission), why)
}

/// Whether the volume projects a token for the audience, or its CSI driver asks for one.
fn needs(write: &NodeWrite, pod: Cursor, volume: Cursor, audience: &str) -> bool {
    let driver = driver_of(write, pod, volume);
    let driver = driver.and_then(|name| {
        write
            .request
            .cluster
            .get("storage.k8s.io", "csidrivers", "", &name)
    });

    let projected = volume
        .at("projected.sources")
        .items()
        .filter_map(|source| source.get("serviceAccountToken").if_set());
    let requested = driver.iter().flat_map(|driver| {
        Cursor::of(driver, "storage.v1.CSIDriver")
            .at("spec.tokenRequests")
            .items()
    });
    projected
        .chain(requested)
        .any(|token| token.get("audience").str() == audience)
}

fn driver_of(write: &NodeWrite, pod: Cursor, volume: Cursor) -> Option<String> {
    let driver_in = |source: Cursor| source.at("csi.driver").opt_str().map(str::to_owned);
    let Some(claim) = claim_name(pod, volume) else {
        return driver_in(volume);
    };

    let claim = write
        .find("persistentvolumeclaims", write.request.namespace, &claim)
        .ok()?;
    let name = Cursor::of(&claim, CLAIM).at("spec.volumeName").opt_str()?;
    let volume = write.find("persistentvolumes", "", name).ok()?;
    driver_in(Cursor::of(&volume, "core.v1.PersistentVolume").get("spec"))
}
