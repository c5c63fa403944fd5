//! Approving or signing a certificate request needs a permission for its signer.

use skiff_schema::Cursor;
use skiff_value::Value;

use super::{AdmissionResult, Plugin, SIGNING_REQUESTS};
use crate::types::SIGNING_REQUEST;
use crate::{Operation, Request, may_use_signer};

pub(super) const APPROVAL: Plugin = Plugin {
    validate: Some(approval),
    ..Plugin::new("CertificateApproval", &[SIGNING_REQUESTS])
};
pub(super) const SIGNING: Plugin = Plugin {
    validate: Some(signing),
    ..Plugin::new("CertificateSigning", &[SIGNING_REQUESTS])
};

fn approval(request: &Request, object: &Value) -> AdmissionResult {
    if request.is(Operation::Update, "approval") {
        require("approve", request, object)
    } else {
        Ok(())
    }
}

fn signing(request: &Request, object: &Value) -> AdmissionResult {
    let status = |object| Cursor::of(object, SIGNING_REQUEST).get("status").value();
    let signs = request.is(Operation::Update, "status") && status(object) != status(request.old());
    if signs {
        require("sign", request, object)
    } else {
        Ok(())
    }
}

/// The signer is read from the stored object: the update could name another.
fn require(verb: &str, request: &Request, object: &Value) -> AdmissionResult {
    let signer = Cursor::of(request.old(), SIGNING_REQUEST)
        .at("spec.signerName")
        .str();

    if may_use_signer(request.cluster, request.user, verb, signer) {
        return Ok(());
    }
    Err(request.forbidden(
        object,
        format!("user not permitted to {verb} requests with signerName {signer:?}"),
    ))
}
