//! DeviceTaintRule, which taints devices without a change to their slices.

use skiff_meta::{names, time};
use skiff_release::Release;

use super::api::{self, V1, V1ALPHA3, V1BETA2};
use super::{changes, formats, taints};
use crate::engine::column::age;
use crate::engine::metadata::validate_conditions;
use crate::storage::source::validate_driver_name;
use crate::versions::in_versions;
use crate::{Column, Context, Cursor, Editor, Property, Resource, Strategy};

/// Kubernetes serves them whatever their gates say; those only decide whether its components read them.
pub(super) fn resources(release: Release) -> Vec<Resource> {
    let stored = if release.has(changes::BETA_TAINT_RULE_STORAGE) {
        V1BETA2
    } else {
        V1ALPHA3
    };
    in_versions(&[V1, V1BETA2, V1ALPHA3], stored, |version| {
        resource(version, release)
    })
}

fn resource(version: &str, release: Release) -> Resource {
    let time_added = Column::computed("TimeAdded", "When the taint was added.", |rule| {
        age(rule.at("spec.taint.timeAdded"))
    });
    let mut resource = api::resource(version, "DeviceTaintRule", "devicetaintrules", TaintRule)
        .cluster_scoped()
        .properties(&[Property::NameUncheckedOnUpdate])
        .generation(&["spec"])
        .columns([
            Column::name(),
            Column::text("Key", "The taint's key.", "spec.taint.key", ""),
            Column::text("Value", "The taint's value.", "spec.taint.value", ""),
            Column::text("Effect", "What the taint does.", "spec.taint.effect", ""),
            time_added,
            Column::age(),
        ]);

    if version == V1 {
        resource = resource.properties(&[Property::UpdateNeedsVersion]);
    }
    if release.has(changes::REVISED_TAINTS) {
        resource = resource.status(Status, &["metadata", "spec"]);
    }
    resource
}

struct TaintRule;

impl Strategy for TaintRule {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        let is_kept = |path| new.at(path).same(old.at(path));
        let is_new_taint = !is_kept("spec.taint.effect") && is_kept("spec.taint.timeAdded");

        // Tolerations count their seconds from this time.
        if is_new_taint && context.release.has(changes::EFFECT_RESTARTS_TAINT) {
            new.set("spec.taint.timeAdded", time::format(context.now));
        }
    }

    fn validate(&self, new: Cursor, _: Option<Cursor>, context: &Context) {
        taints::validate_taint(new.at("spec.taint"), context.release);

        let selector = new.at("spec.deviceSelector");
        let given = |field| selector.get(field).if_set();
        if let Some(driver) = given("driver") {
            validate_driver_name(driver, context.release);
        }
        if let Some(pool) = given("pool") {
            formats::validate_pool_name(pool);
        }
        if let Some(device) = given("device") {
            device.check(names::dns_label);
        }

        // No other version has these two.
        if !context.release.has(changes::REVISED_TAINTS) {
            if let Some(class) = given("deviceClassName") {
                class.check(names::dns_subdomain);
            }
            formats::validate_selectors(selector.get("selectors"), context.release);
        }
    }
}

struct Status;

impl Strategy for Status {
    fn validate(&self, new: Cursor, _: Option<Cursor>, context: &Context) {
        let conditions = new.at("status.conditions");
        conditions.at_most(8);
        validate_conditions(conditions, context.release);
    }
}
