//! The taints of devices, and the tolerations of claims.

use skiff_meta::{names, time};
use skiff_release::Release;

use super::{changes, declarative};
use crate::engine::defaults::Defaulter::{self, Rule};
use crate::{Cursor, Editor};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Rule("resource.v1.DeviceTaint", default_time),
    Rule("resource.v1beta2.DeviceTaint", default_time),
    Rule("resource.v1beta1.DeviceTaint", default_time),
    Rule("resource.v1alpha3.DeviceTaint", default_time),
];

fn default_time(taint: &mut Editor) {
    taint.default("timeAdded", time::now());
}

fn effects(release: Release) -> &'static [&'static str] {
    if release.has(changes::REVISED_TAINTS) {
        &["NoExecute", "NoSchedule", "None"]
    } else {
        &["NoExecute", "NoSchedule"]
    }
}

pub(super) fn validate_taint(taint: Cursor, release: Release) {
    taint.get("key").check(names::qualified_name);
    taint.get("value").check(names::label_value);
    taint.get("effect").require_one_of(effects(release));
}

pub(super) fn validate_tolerations(tolerations: Cursor, release: Release) {
    for toleration in tolerations.items() {
        toleration.get("key").check_if_given(names::qualified_name);

        // The first declarative rules forgot that the effect is optional.
        let effect = toleration.get("effect");
        if effect.is_set() || declarative::has_taken_over(release) {
            effect.one_of(effects(release));
        }

        let operator = toleration.get("operator");
        let value = toleration.get("value");
        match operator.str() {
            "Exists" if value.is_set() => value.invalid("must be empty for operator `Exists`"),
            "Equal" => _ = value.check(names::label_value),
            _ => _ = operator.one_of(&["Equal", "Exists"]),
        }
    }
}
