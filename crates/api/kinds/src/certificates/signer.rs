//! The names of signers.

use skiff_meta::names;

use crate::Cursor;

pub(crate) fn validate_signer(signer: Cursor) {
    if !signer.require() {
        return;
    }

    let Some((domain, path)) = signer
        .str()
        .split_once('/')
        .filter(|(_, path)| !path.contains('/'))
    else {
        return signer.invalid(
            "must be a fully qualified domain and path of the form 'example.com/signer-name'",
        );
    };

    if domain.len() > 253 {
        signer.too_long(253);
    }
    if !domain.contains('.') {
        signer.invalid("should be a domain with at least two segments separated by dots");
    }

    domain
        .split('.')
        .all(|label| signer.check_text(label, names::dns_label));
    path.split('.')
        .all(|part| signer.check_text(part, names::dns_subdomain));
    signer.at_most(571);
}

/// Whether the Kubernetes project reserves the name.
pub(super) fn is_reserved(signer: &str) -> bool {
    let domain = signer.split('/').next().unwrap_or_default();
    domain == "kubernetes.io" || domain.ends_with(".kubernetes.io")
}
