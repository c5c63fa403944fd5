//! Which findings Kubernetes makes by declarative validation.
//!
//! Those rules also run where the hand-written ones give up, and they report the paths of the
//! request's own API version.

use skiff_meta::{FieldError, Problem};
use skiff_release::{Gate, Release};
use skiff_schema::Report;

use super::changes;
use crate::Cursor;

pub(super) const ONE_VALUE: &str = "exactly one value must be specified";

/// The end of a path, without its indexes and keys, and the reasons that are declarative there.
const RULES: &[(&str, &[&str])] = &[
    ("devices.requests", &["TooMany"]),
    ("devices.requests[]", &["Duplicate"]),
    ("devices.constraints", &["TooMany"]),
    ("devices.config", &["TooMany"]),
    ("[].requests", &["TooMany"]),
    ("[].requests[]", &["Duplicate"]),
    (".firstAvailable", &["TooMany"]),
    (".firstAvailable[]", &["Duplicate"]),
    (
        ".firstAvailable[].deviceClassName",
        &["Required", "Invalid"],
    ),
    (".selectors", &["TooMany"]),
    (".allocationMode", &["NotSupported"]),
    (".tolerations[].key", &["Invalid"]),
    (".operator", &["NotSupported"]),
    (".effect", &["Required", "NotSupported"]),
    (".matchAttribute", &["Invalid", "TooLong"]),
    (".distinctAttribute", &["Invalid", "TooLong"]),
    (".opaque.driver", &["Required", "Invalid", "TooLong"]),
    (".consumesCounters", &["TooMany"]),
    (".consumesCounters[]", &["Duplicate"]),
    (".counterSet", &["Required", "Invalid"]),
    (".counters", &["Required", "Invalid"]),
    (".bindingConditions", &["TooMany"]),
    (".bindingFailureConditions", &["TooMany"]),
];

pub(super) fn is_enforced(release: Release) -> bool {
    let is_beta = release.has(changes::DECLARATIVE_RULES);
    is_beta && release.on(Gate::DeclarativeValidationBeta) || has_taken_over(release)
}

/// Then the hand-written findings that the rules cover are dropped, even where the rules find nothing.
pub(super) fn has_taken_over(release: Release) -> bool {
    release.has(changes::DECLARATIVE_TAKEOVER)
        && release.on(Gate::DeclarativeValidation)
        && release.on(Gate::DeclarativeValidationTakeover)
}

pub(super) fn covers(finding: &FieldError, release: Release) -> bool {
    // To those rules an empty mode is an absent one.
    let is_empty = matches!(&finding.problem, Problem::NotSupported(value) if *value == "");
    if is_empty && finding.path.ends_with(".allocationMode") {
        return false;
    }

    if finding.path.ends_with(".counters") && !release.has(changes::DECLARATIVE_RULES) {
        return false;
    }
    // An attribute's key may be reported at the same place, but by hand.
    if finding.detail == ONE_VALUE {
        return true;
    }

    let mut parts = finding.path.split('[');
    let mut shape = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        shape.push_str("[]");
        shape.push_str(part.split_once(']').map_or("", |(_, rest)| rest));
    }

    let reason = finding.reason().trim_start_matches("FieldValue");
    RULES
        .iter()
        .any(|(end, reasons)| shape.ends_with(end) && reasons.contains(&reason))
}

/// Runs `checks` on a part that the hand-written rules skip, and keeps what the declarative ones find.
pub(super) fn check(part: Cursor, type_name: &str, release: Release, checks: impl Fn(Cursor)) {
    if !is_enforced(release) {
        return;
    }

    let ty = crate::builtin(type_name);
    let ((), mut findings) = Report::gather(|report| {
        checks(Cursor::reporting(part.value(), ty, report).child(&part.path()));
    });
    findings.retain(|finding| covers(finding, release));
    for finding in findings {
        part.rooted(&finding.path)
            .report(|| finding.problem, finding.detail);
    }
}
