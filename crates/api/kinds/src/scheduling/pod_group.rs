//! PodGroup.

use skiff_meta::names;

use super::group_spec::{self, MAX_CLAIMS, fixed, named_items};
use crate::engine::metadata::validate_conditions;
use crate::engine::strategy::Validate;
use crate::{Column, Context, Cursor, Property, Resource, Strategy};

pub(super) fn resource(version: &'static str) -> Resource {
    Resource::new(version, "PodGroup", "podgroups", Validate(validate))
        .properties(&[
            Property::UpdateNeedsVersion,
            Property::NameUncheckedOnUpdate,
        ])
        .status(Status, &["metadata", "spec"])
        .columns([
            Column::name(),
            Column::new("Policy", "How its pods are scheduled.", |group| {
                if group.at("spec.schedulingPolicy.gang").is_set() {
                    "Gang"
                } else {
                    "Basic"
                }
            }),
            Column::text(
                "Workload",
                "Where its template is.",
                "spec.workloadRef.workloadName",
                "<none>",
            ),
            Column::new("Status", "How far it has come.", progress),
            Column::age(),
        ])
}

fn progress(group: Cursor) -> String {
    let condition = |ty| {
        let mut conditions = group.at("status.conditions").items();
        conditions.find(|condition| condition.get("type").str() == ty)
    };

    match (
        condition("DisruptionTarget"),
        condition("PodGroupInitiallyScheduled"),
    ) {
        (Some(disruption), _) => disruption.get("reason").str(),
        (None, Some(scheduled)) if scheduled.get("status").str() == "True" => "Scheduled",
        (None, Some(_)) => "Unschedulable",
        (None, None) => "Pending",
    }
    .into()
}

fn validate(new: Cursor, old: Option<Cursor>) {
    let spec = new.get("spec");
    let old = old.map(|old| old.get("spec"));

    group_spec::validate(spec, old);
    fixed(spec, old, "workloadRef", |reference| {
        reference
            .get("workloadName")
            .require_valid(names::dns_subdomain);
        reference
            .get("templateName")
            .require_valid(names::dns_label);
    });
}

struct Status;

impl Strategy for Status {
    fn validate(&self, new: Cursor, _: Option<Cursor>, context: &Context) {
        validate_conditions(new.at("status.conditions"), context.release);

        let statuses = new.at("status.resourceClaimStatuses");
        for status in named_items(statuses, MAX_CLAIMS) {
            if let Some(claim) = status.get("resourceClaimName").if_set() {
                claim.check(names::dns_subdomain);
            }
        }

        for name in statuses.items().map(|status| status.get("name")) {
            let mut claims = new.at("spec.resourceClaims").items();
            if !claims.any(|claim| claim.get("name").same(name)) {
                name.invalid("must match the name of an entry in `spec.resourceClaims`");
            }
        }
    }
}
