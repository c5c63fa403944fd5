//! The status of a PodCertificateRequest, which its signer writes once.

use base64::prelude::{BASE64_STANDARD, Engine};
use x509_parser::prelude::{
    FromDer, GeneralName, SubjectPublicKeyInfo, X509Certificate, X509CertificationRequest,
};

use super::{changes, keys};
use crate::engine::metadata::{restore_for_status, validate_conditions};
use crate::{Context, Cursor, Editor, Strategy};

pub(super) const STUB: &str = "stubPKCS10Request";
pub(super) const KEY: &str = "pkixPublicKey";

const OUTCOMES: [&str; 3] = ["Issued", "Denied", "Failed"];
const MAX_CHAIN_BYTES: usize = 100 * 1024;
const MINUTE: i64 = 60;

pub(super) fn outcome(request: Cursor<'_>) -> Option<&'static str> {
    let mut conditions = request.at("status.conditions").items();
    conditions.find_map(|it| OUTCOMES.into_iter().find(|ty| it.get("type").str() == *ty))
}

/// A bytes field that the request's API version may lack.
pub(super) fn bytes_in(spec: Cursor, field: &str) -> Vec<u8> {
    let text = spec.value()[field].as_str().unwrap_or_default();
    BASE64_STANDARD.decode(text).unwrap_or_default()
}

/// v1 does not show a bare key, so a write through it would lose that key.
pub(super) fn require_whole(request: Cursor) {
    let spec = request.get("spec");
    let is_v1 = request.value()["apiVersion"] == super::V1;
    if is_v1 && spec.get(STUB).is_zero() {
        spec.invalid("a request that was made with pkixPublicKey can be changed only as v1beta1");
    }
}

pub(super) struct Status;

impl Strategy for Status {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        restore_for_status(new, old);
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let Some(old) = old else { return };
        let status = new.get("status");

        let is_sound = new.passes(|| {
            require_whole(new);
            validate_outcomes(status.get("conditions"), context);
        });
        if !is_sound || status.same(old.get("status")) {
            return;
        }

        let refuse = |why: &str| status.invalid_as("<value omitted>", why);
        match (outcome(old), outcome(new)) {
            (Some(_), _) => refuse("immutable once the request is issued, denied or failed"),
            (None, None) => refuse("immutable until the request is issued, denied or failed"),
            (None, Some("Issued")) => validate_issued(new, context),
            (None, Some(_)) => {
                if status.keys().any(|field| field != "conditions") {
                    refuse("may have only conditions if the request is denied or failed");
                }
            }
        }
    }
}

fn validate_outcomes(conditions: Cursor, context: &Context) {
    validate_conditions(conditions, context.release);

    let mut has_outcome = false;
    for (index, condition) in conditions.items().enumerate() {
        // Kubernetes writes a dot before the index here.
        let condition = condition.placed(conditions.child(&format!("[{index}]")));
        let ty = condition.get("type");
        if !ty.one_of(&OUTCOMES) {
            continue;
        }

        if std::mem::replace(&mut has_outcome, true) {
            ty.invalid("a request has only one outcome");
        }
        condition.get("status").one_of(&["True"]);
    }
}

fn validate_issued(request: Cursor, context: &Context) {
    let chain = request.at("status.certificateChain");
    if !chain.at_most(MAX_CHAIN_BYTES) {
        return;
    }

    let blocks = keys::blocks(chain);
    let certificates: Option<Vec<_>> = blocks
        .iter()
        .map(|block| {
            block
                .parse_x509()
                .ok()
                .filter(|_| block.label == "CERTIFICATE")
        })
        .collect();
    let Some(leaf) = certificates.iter().flatten().next() else {
        return chain.invalid("must be one or more CERTIFICATE blocks in PEM");
    };

    if !is_requested_key(request.get("spec"), leaf.public_key()) {
        return chain.invalid("the first certificate is not for the requested key");
    }

    let is_complete = request.passes(|| {
        if context.release.has(changes::BETA_POD_REQUESTS) {
            validate_names(chain, leaf);
        }
        for time in ["notBefore", "notAfter", "beginRefreshAt"] {
            request.get("status").get(time).require();
        }
    });
    if is_complete {
        validate_times(request, leaf, context);
    }
}

fn is_requested_key(spec: Cursor, key: &SubjectPublicKeyInfo) -> bool {
    let is_same = |other: &SubjectPublicKeyInfo| {
        other.algorithm.algorithm == key.algorithm.algorithm
            && other.subject_public_key == key.subject_public_key
    };

    let stub = bytes_in(spec, STUB);
    if let Ok((_, request)) = X509CertificationRequest::from_der(&stub) {
        return is_same(&request.certification_request_info.subject_pki);
    }

    let bare = bytes_in(spec, KEY);
    SubjectPublicKeyInfo::from_der(&bare).is_ok_and(|(_, requested)| is_same(&requested))
}

fn validate_names(chain: Cursor, leaf: &X509Certificate) {
    let Ok(Some(names)) = leaf.subject_alternative_name() else {
        return;
    };

    let is_address = |text: &str| {
        let halves = text.split_once('@');
        halves.is_some_and(|(user, host)| !has_empty_label(user) && !has_empty_label(host))
    };
    for name in &names.value.general_names {
        match *name {
            GeneralName::DNSName(name) if has_empty_label(name) => {
                chain.invalid_as(name, "a DNS name of the certificate has an empty label");
            }
            GeneralName::RFC822Name(address) if !is_address(address) => {
                chain.invalid_as(address, "an email address of the certificate is malformed");
            }
            _ => {}
        }
    }
}

fn has_empty_label(name: &str) -> bool {
    name.split('.').any(str::is_empty)
}

/// Only the first fault is reported.
fn validate_times(request: Cursor, leaf: &X509Certificate, context: &Context) {
    let status = request.get("status");
    let seconds = |field| status.get(field).time().map_or(0, |time| time.as_second());

    let start = leaf.validity().not_before.timestamp();
    let end = leaf.validity().not_after.timestamp();
    let lifetimes = 60 * MINUTE..=request.at("spec.maxExpirationSeconds").int();
    let refresh_times = start + 10 * MINUTE..=end - 10 * MINUTE;
    let is_fresh = (start - context.now.as_second()).abs() < 5 * MINUTE;

    let rules = [
        (
            "notBefore",
            seconds("notBefore") == start,
            "must be the certificate's",
        ),
        (
            "notBefore",
            is_fresh,
            "must be within 5 minutes of the server's time",
        ),
        (
            "notAfter",
            seconds("notAfter") == end,
            "must be the certificate's",
        ),
        (
            "certificateChain",
            lifetimes.contains(&(end - start)),
            "must last at least an hour, and at most spec.maxExpirationSeconds",
        ),
        (
            "beginRefreshAt",
            refresh_times.contains(&seconds("beginRefreshAt")),
            "must be at least 10 minutes after notBefore and before notAfter",
        ),
    ];
    if let Some((field, _, why)) = rules.into_iter().find(|(_, holds, _)| !holds) {
        status.get(field).invalid(why);
    }
}
