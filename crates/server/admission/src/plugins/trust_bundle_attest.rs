//! Writing a signer's ClusterTrustBundle needs the permission to attest for that signer.

use skiff_meta::GroupResource;
use skiff_release::Gate;
use skiff_schema::Cursor;
use skiff_value::Value;

use super::{AdmissionResult, Plugin};
use crate::{Operation, Request, may_use_signer};

pub(super) const PLUGIN: Plugin = Plugin {
    gate: Some(Gate::ClusterTrustBundle),
    validate: Some(validate),
    ..Plugin::new("ClusterTrustBundleAttest", &[BUNDLES])
};

const BUNDLES: GroupResource = GroupResource("certificates.k8s.io", "clustertrustbundles");
const BUNDLE: &str = "certificates.v1beta1.ClusterTrustBundle";

fn validate(request: &Request, bundle: &Value) -> AdmissionResult {
    let signer = Cursor::of(bundle, BUNDLE).at("spec.signerName").str();
    if signer.is_empty() {
        return Ok(());
    }

    // The garbage collector attests for nobody.
    let is_update = request.operation == Operation::Update;
    if is_update && attested_part(bundle) == attested_part(request.old()) {
        return Ok(());
    }

    if may_use_signer(request.cluster, request.user, "attest", signer) {
        return Ok(());
    }
    let why = format!("user not permitted to attest for signerName {signer:?}");
    Err(request.forbidden(bundle, why))
}

fn attested_part(bundle: &Value) -> Value {
    let mut part = bundle.clone();
    for field in ["ownerReferences", "finalizers", "managedFields"] {
        part["metadata"][field] = Value::Null;
    }
    part
}
