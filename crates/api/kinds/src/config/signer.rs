//! The names of certificate signers, and what a pod may tell one.

use skiff_meta::names;

use crate::Cursor;
use crate::engine::metadata::validate_annotations;

pub(crate) fn validate_signer_name(signer: Cursor) {
    if !signer.require() {
        return;
    }

    let parts = signer.str().split_once('/');
    let Some((domain, path)) = parts.filter(|(_, path)| !path.contains('/')) else {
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

pub(crate) fn is_kubernetes_signer(name: &str) -> bool {
    let domain = name.split_once('/').map_or(name, |(domain, _)| domain);
    domain == "kubernetes.io" || domain.ends_with(".kubernetes.io")
}

/// Annotations whose keys must each have a domain.
pub(crate) fn validate_user_annotations(annotations: Cursor) {
    validate_annotations(annotations);
    for key in annotations.keys().filter(|key| !key.contains('/')) {
        annotations.invalid_as(
            key,
            r#"must be a domain-prefixed key (such as "acme.io/foo")"#,
        );
    }
}
