//! PodCertificateRequest: what a kubelet asks for.

use skiff_merge::Ownable;
use skiff_meta::names;
use skiff_release::{Gate, Release};
use skiff_value::{Text, Value};
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo, X509CertificationRequest};

use super::issuance::{self, KEY, STUB};
use super::keys::{self, Key};
use super::{V1, V1ALPHA1, V1BETA1, changes};
use crate::config::signer::{
    is_kubernetes_signer, validate_signer_name, validate_user_annotations,
};
use crate::engine::column::labels;
use crate::versions::in_versions;
use crate::{
    Column, Context, Cursor, Editor, Handler, Property, Resource, Rules, Strategy, Subresource,
};

const HOUR: i64 = 3600;
const MAX_KEY_BYTES: usize = 10 * 1024;

pub(super) fn resources(release: Release) -> Vec<Resource> {
    // v1 has no place for a bare key, so it cannot store all requests.
    let stored = if release.has(changes::BETA_POD_REQUESTS) {
        V1BETA1
    } else {
        V1ALPHA1
    };

    in_versions(&[V1, V1BETA1, V1ALPHA1], stored, |version| {
        resource(version, release)
    })
}

fn resource(version: &str, release: Release) -> Resource {
    let resource = Resource::new(
        version,
        "PodCertificateRequest",
        "podcertificaterequests",
        Request,
    )
    .served_if(release.on(Gate::PodCertificateRequest))
    .properties(&[
        Property::UpdateNeedsVersion,
        Property::NameUncheckedOnUpdate,
    ])
    .selectable(&["spec.signerName", "spec.podName", "spec.nodeName"])
    .columns(columns(release));

    if release.has(changes::IGNORED_PARTS_UNOWNED) {
        return resource.status(issuance::Status, &["metadata", "spec"]);
    }
    let status = Rules::new(issuance::Status, Ownable::Except(&["spec"]));
    resource.with(Subresource::new("status", Handler::Update(status)))
}

fn columns(release: Release) -> Vec<Column> {
    let mut columns = vec![
        Column::name(),
        Column::text("PodName", "The pod that it is for.", "spec.podName", ""),
        Column::text(
            "ServiceAccountName",
            "The pod's account.",
            "spec.serviceAccountName",
            "",
        ),
        Column::text("NodeName", "The pod's node.", "spec.nodeName", ""),
        Column::text("SignerName", "Who is asked to sign.", "spec.signerName", ""),
        Column::new("State", "How far it has come.", |request| {
            issuance::outcome(request).unwrap_or("Pending")
        }),
    ];

    if release.has(changes::BETA_POD_REQUESTS) {
        let cell = |request: Cursor| labels(request.at("spec.unverifiedUserAnnotations"));
        columns.push(Column::new(
            "UnverifiedUserAnnotations",
            "What the pod tells the signer.",
            cell,
        ));
    }
    columns
}

struct Request;

impl Strategy for Request {
    fn prepare_create(&self, new: &mut Editor, _: &Context) {
        new.clear("status");
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        new.copy("status", old);
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let spec = new.get("spec");
        if let Some(old) = old {
            if !content(spec).eq(content(old.get("spec"))) {
                spec.invalid("field is immutable");
            }
            return issuance::require_whole(new);
        }

        let signer = spec.get("signerName");
        validate_signer_name(signer);

        let days = if is_kubernetes_signer(signer.str()) {
            1
        } else {
            91
        };
        spec.get("maxExpirationSeconds")
            .between(HOUR, days * 24 * HOUR);

        for name in ["podName", "serviceAccountName", "nodeName"] {
            spec.get(name).check(names::dns_subdomain);
        }
        for uid in ["podUID", "serviceAccountUID", "nodeUID"].map(|uid| spec.get(uid)) {
            uid.at_most(128);
            if uid.is_zero() {
                uid.invalid("must not be empty");
            }
        }

        if context.release.has(changes::BETA_POD_REQUESTS) {
            validate_user_annotations(spec.get("unverifiedUserAnnotations"));
        }
        validate_possession(spec, context.release);
    }
}

/// Empty bytes are written out, but mean the same as none.
fn content(spec: Cursor<'_>) -> impl Iterator<Item = (&Text, &Value)> {
    let fields = spec.value().as_object().into_iter().flatten();
    fields.filter(|(_, value)| !value.is_null() && **value != "")
}

fn validate_possession(spec: Cursor, release: Release) {
    let stub = issuance::bytes_in(spec, STUB);
    let key = issuance::bytes_in(spec, KEY);
    let proof = issuance::bytes_in(spec, "proofOfPossession");

    match [&stub, &key, &proof].map(|bytes| !bytes.is_empty()) {
        _ if !release.has(changes::PKCS10_REQUESTS) => validate_proof(spec, &key, &proof),
        [false, true, true] => validate_proof(spec, &key, &proof),
        [true, false, false] => validate_stub(spec.get(STUB), &stub),
        _ => spec.invalid_as(
            "<value omitted>",
            "needs either stubPKCS10Request, or pkixPublicKey with proofOfPossession",
        ),
    }
}

fn validate_stub(field: Cursor, der: &[u8]) {
    if der.len() > MAX_KEY_BYTES {
        return field.too_long(MAX_KEY_BYTES);
    }
    let Ok(([], request)) = X509CertificationRequest::from_der(der) else {
        return field.invalid("must be a valid PKCS#10 CSR");
    };

    if let Err(why) = Key::of(&request.certification_request_info.subject_pki) {
        field.invalid(why);
    } else if keys::verify_request_signature(&request).is_err() {
        field.invalid("invalid signature");
    }
}

/// The proof is a signature of the pod's UID.
fn validate_proof(spec: Cursor, key: &[u8], proof: &[u8]) {
    let key_field = spec.get(KEY);
    let proof_field = spec.get("proofOfPossession");
    for (field, bytes) in [(key_field, key), (proof_field, proof)] {
        if bytes.len() > MAX_KEY_BYTES {
            return field.too_long(MAX_KEY_BYTES);
        }
    }

    let Ok(([], info)) = SubjectPublicKeyInfo::from_der(key) else {
        return key_field.invalid("must be a public key in PKIX form");
    };
    match Key::of(&info) {
        Ok(key) if key.has_signed(spec.get("podUID").str().as_bytes(), proof) => {}
        Ok(_) => proof_field.invalid("is not the key's signature of the pod's UID"),
        Err(why) => key_field.invalid(why),
    }
}
