//! Refuses requests for a client certificate in `system:masters`, which could never be revoked.

use base64::Engine;
use skiff_meta::well_known::APISERVER_CLIENT_SIGNER;
use skiff_schema::Cursor;
use skiff_value::Value;
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::{AttributeTypeAndValue, FromDer, X509CertificationRequest};

use super::{AdmissionResult, Plugin, SIGNING_REQUESTS};
use crate::types::SIGNING_REQUEST;
use crate::{Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    validate: Some(validate),
    ..Plugin::new("CertificateSubjectRestriction", &[SIGNING_REQUESTS])
};

fn validate(request: &Request, object: &Value) -> AdmissionResult {
    let spec = Cursor::of(object, SIGNING_REQUEST).get("spec");
    if !request.is(Operation::Create, "") || spec.get("signerName").str() != APISERVER_CLIENT_SIGNER
    {
        return Ok(());
    }

    match read_subject(spec.get("request").str()) {
        None => Err(request.forbidden(object, "failed to parse CSR")),
        Some(subject) if subject.groups.iter().any(|group| group == "system:masters") => {
            Err(request.forbidden(
                object,
                format!("use of {APISERVER_CLIENT_SIGNER} signer with system:masters group is not allowed"),
            ))
        }
        Some(_) => Ok(()),
    }
}

/// Whom a signing request is for.
pub(super) struct Subject {
    pub(super) common_names: Vec<String>,
    groups: Vec<String>,
}

/// Nothing if any part is unreadable: a signer might read it all the same.
pub(super) fn read_subject(encoded: &str) -> Option<Subject> {
    let (_, pem) = parse_x509_pem(
        &base64::engine::general_purpose::STANDARD
            .decode(encoded)
            .ok()?,
    )
    .ok()?;
    let (_, parsed) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    let subject = &parsed.certification_request_info.subject;

    let read = |part: &AttributeTypeAndValue| part.as_str().ok().map(str::to_owned);
    Some(Subject {
        common_names: subject
            .iter_common_name()
            .map(read)
            .collect::<Option<_>>()?,
        groups: subject
            .iter_organization()
            .map(read)
            .collect::<Option<_>>()?,
    })
}
