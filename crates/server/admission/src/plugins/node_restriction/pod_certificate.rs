//! Which certificates a kubelet may ask for: those of its own pods, under their own identity.

use std::sync::Arc;

use skiff_auth::{Attributes, Target};
use skiff_meta::Status;
use skiff_release::{Span, Version};
use skiff_schema::Cursor;
use skiff_value::Value;

use super::NodeWrite;
use crate::Operation;
use crate::plugins::AdmissionResult;
use crate::types::POD;

/// The pod must mount a certificate of the signer, unless the node has a permission for that signer.
const SIGNER_CHECK: Span = Span::since(Version::V1_37);

pub(super) fn check(write: &NodeWrite) -> AdmissionResult {
    let request = write.request;
    write.require_of_node(
        request.is(Operation::Create, ""),
        "can only create PodCertificateRequests",
    )?;

    let spec = Cursor::of(write.object, "certificates.v1beta1.PodCertificateRequest").get("spec");
    write.require_of_node(
        spec.get("nodeName").str() == write.node,
        "can only request certificates in its own name",
    )?;
    find_named(
        write,
        "nodes",
        "",
        spec.get("nodeName"),
        spec.get("nodeUID"),
    )?;

    let namespace = request.namespace;
    let pod = find_named(
        write,
        "pods",
        namespace,
        spec.get("podName"),
        spec.get("podUID"),
    )?;
    let pod = Cursor::of(&pod, POD);
    write.require_of_node(
        pod.at("spec.nodeName").str() == write.node,
        "can only request certificates for its own pods",
    )?;

    // A kubelet writes its mirror pods itself, so they prove no identity.
    let mirror = pod
        .at("metadata.annotations")
        .key("kubernetes.io/config.mirror");
    write.require(!mirror.is_set(), "a mirror pod gets no certificate")?;

    let account = spec.get("serviceAccountName");
    write.require(
        pod.at("spec.serviceAccountName").str() == account.str(),
        format_args!(
            "the pod does not run as the service account {:?}",
            account.str()
        ),
    )?;
    find_named(
        write,
        "serviceaccounts",
        namespace,
        account,
        spec.get("serviceAccountUID"),
    )?;

    if request.release.has(SIGNER_CHECK) {
        check_signer(write, pod, spec.get("signerName").str(), account.str())?;
    }
    Ok(())
}

/// Another UID is no 403: the kubelet should try again, since one of the two may be behind.
fn find_named(
    write: &NodeWrite,
    resource: &str,
    namespace: &str,
    name: Cursor,
    uid: Cursor,
) -> Result<Arc<Value>, Status> {
    let object = write.find(resource, namespace, name.str())?;
    if Cursor::metadata(&object).get("uid").str() == uid.str() {
        return Ok(object);
    }

    let name = name.str();
    let uid = uid.str();
    Err(Status::internal(format!(
        "{resource} {name:?} does not have the UID {uid:?}"
    )))
}

fn check_signer(write: &NodeWrite, pod: Cursor, signer: &str, account: &str) -> AdmissionResult {
    let request = write.request;
    let volumes = pod.at("spec.volumes").items();
    let is_mounted = volumes
        .flat_map(|volume| volume.at("projected.sources").items())
        .any(|source| source.at("podCertificate.signerName").opt_str() == Some(signer));

    // A slash would make a subresource of the name's second half.
    let resource = signer.replace('/', ":");
    let permission = Attributes {
        user: request.user,
        verb: "request-serviceaccounts-podcertificate-signer",
        target: Target::Resource {
            group: request.names.group,
            version: request.names.version,
            resource: &resource,
            subresource: "",
            namespace: request.namespace,
            name: account,
        },
    };

    write.require(
        is_mounted || request.cluster.authorize(&permission),
        format_args!(
            "the pod does not mount a podCertificate projected volume for signer {signer:?}"
        ),
    )
}
