//! Validates the sources of a projected volume that hold certificates.

use skiff_meta::names;

use crate::Cursor;
use crate::config::signer::{
    is_kubernetes_signer, validate_signer_name, validate_user_annotations,
};
use crate::engine::metadata::validate_selector;
use crate::storage::paths;

const HOUR: i64 = 60 * 60;
const DAY: i64 = 24 * HOUR;
const KEY_TYPES: &[&str] = &[
    "RSA3072",
    "RSA4096",
    "ECDSAP256",
    "ECDSAP384",
    "ECDSAP521",
    "ED25519",
];

/// The files that a source's trust bundle and certificate are written to.
pub(super) fn paths(source: Cursor) -> impl Iterator<Item = Cursor> {
    let bundle = source.get("clusterTrustBundle").if_set();
    let certificate = source.get("podCertificate").if_set();
    let bundle_path = bundle.map(|bundle| bundle.get("path"));
    bundle_path
        .into_iter()
        .chain(certificate.into_iter().flat_map(certificate_paths))
}

fn certificate_paths(certificate: Cursor) -> impl Iterator<Item = Cursor> {
    let fields = ["credentialBundlePath", "keyPath", "certificateChainPath"];
    fields
        .into_iter()
        .filter_map(move |field| certificate.get(field).if_set())
}

pub(super) fn validate_trust_bundle(bundle: Cursor) {
    if !bundle.is_set() {
        return;
    }

    bundle.get("path").require_valid(paths::unreserved);

    let name = bundle.get("name");
    let signer = bundle.get("signerName");
    let selector = bundle.get("labelSelector");
    match (name.is_set(), signer.is_set()) {
        (true, true) => bundle.invalid("only one of name and signerName may be used"),
        (false, false) => bundle.required("either name or signerName must be specified"),
        (false, true) => {
            validate_signer_name(signer);
            validate_selector(selector);
        }
        (true, false) => {
            validate_bundle_name(name);
            if selector.is_set() {
                selector.invalid("labelSelector must be unset if name is specified");
            }
        }
    }
}

/// A signer's bundles are named after it, with colons for the slash and before their own part.
fn validate_bundle_name(name: Cursor) {
    name.require();

    let own_part = match name.str().rsplit_once(':') {
        Some((signer, own_part)) if !signer.is_empty() && !signer.contains('/') => own_part,
        _ => name.str(),
    };
    name.check_text(own_part, names::dns_subdomain);
}

pub(super) fn validate_certificate(certificate: Cursor) {
    if !certificate.is_set() {
        return;
    }

    let signer = certificate.get("signerName");
    validate_signer_name(signer);
    validate_user_annotations(certificate.get("userAnnotations"));
    certificate.get("keyType").one_of(KEY_TYPES);

    if let Some(lifetime) = certificate.get("maxExpirationSeconds").if_set() {
        let longest = if is_kubernetes_signer(signer.str()) {
            DAY
        } else {
            91 * DAY
        };
        if lifetime.int() < HOUR {
            lifetime.invalid(format_args!(
                "if provided, maxExpirationSeconds must be >= {HOUR}"
            ));
        } else if lifetime.int() > longest {
            lifetime.invalid(format_args!(
                "if provided, maxExpirationSeconds must be <= {longest}"
            ));
        }
    }

    if certificate_paths(certificate).next().is_none() {
        certificate.required(
            "specify at least one of credentialBundlePath, keyPath, and certificateChainPath",
        );
    }
    certificate_paths(certificate).for_each(|path| _ = path.check(paths::unreserved));
}
