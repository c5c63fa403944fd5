//! ClusterTrustBundle.

use std::collections::HashSet;

use skiff_meta::names::{self, Flaws};
use skiff_release::{Gate, Release};
use x509_parser::pem::Pem;

use super::{V1, V1ALPHA1, V1BETA1, keys};
use crate::config::signer::validate_signer_name;
use crate::engine::metadata::as_prefix;
use crate::engine::strategy::Validate;
use crate::versions::in_versions;
use crate::{Column, Cursor, Property, Resource};

const MAX_BYTES: usize = 1 << 20;

pub(super) fn resources(release: Release) -> Vec<Resource> {
    in_versions(&[V1, V1BETA1, V1ALPHA1], V1BETA1, |version| {
        Resource::new(
            version,
            "ClusterTrustBundle",
            "clustertrustbundles",
            Validate(validate),
        )
        .served_if(release.on(Gate::ClusterTrustBundle))
        .cluster_scoped()
        .named_by(names::path_segment)
        .properties(&[Property::UpdateNeedsVersion])
        .selectable(&["spec.signerName"])
        .columns([
            Column::name(),
            Column::text(
                "SignerName",
                "Whose anchors they are.",
                "spec.signerName",
                "<none>",
            ),
        ])
    })
}

fn validate(new: Cursor, old: Option<Cursor>) {
    let signer = new.at("spec.signerName");
    if !signer.is_zero() {
        validate_signer_name(signer);
    }
    if let Some(old) = old {
        signer.immutable(old.at("spec.signerName"));
    }

    new.at("metadata.name")
        .check_if_given(|name| check_name(name, signer.str(), names::dns_subdomain));
    new.at("metadata.generateName").check_if_given(|prefix| {
        check_name(prefix, signer.str(), |rest| {
            as_prefix(rest, names::dns_subdomain)
        })
    });

    let anchors = new.at("spec.trustBundle");
    let is_kept = old.is_some_and(|old| old.at("spec.trustBundle").same(anchors));
    if !is_kept && anchors.at_most(MAX_BYTES) {
        validate_anchors(anchors);
    }
}

/// A name starts with the signer's, so that RBAC rules and readers can tell whose bundle it is.
fn check_name(name: &str, signer: &str, rule: fn(&str) -> Flaws) -> Flaws {
    if signer.is_empty() {
        return rule(name);
    }

    let prefix = format!("{}:", signer.replace('/', ":"));
    match name.strip_prefix(&prefix) {
        Some(rest) => rule(rest),
        None => Flaws::from_iter([format!("must be named with prefix {prefix}").into()]),
    }
}

fn validate_anchors(anchors: Cursor) {
    let refuse = |why: &str| anchors.invalid_as("<value omitted>", why);

    let blocks = keys::blocks(anchors);
    if blocks.is_empty() {
        refuse("at least one trust anchor must be provided");
    }

    let mut seen = HashSet::new();
    for (index, block) in blocks.iter().enumerate() {
        if let Some(flaw) = flaw_of(block) {
            refuse(&format!("entry {index} {flaw}"));
        } else if !seen.insert(&block.contents) {
            refuse(&format!("entry {index} is a duplicate trust anchor"));
        }
    }
}

fn flaw_of(block: &Pem) -> Option<&'static str> {
    match block.parse_x509() {
        _ if block.label != "CERTIFICATE" => Some("is not a CERTIFICATE block"),
        Err(_) => Some("does not parse as X.509, or has PEM headers"),
        Ok(certificate) if !certificate.is_ca() => Some("does not have the CA bit set"),
        Ok(_) => None,
    }
}
