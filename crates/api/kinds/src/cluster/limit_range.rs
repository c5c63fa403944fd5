//! LimitRange.

use std::collections::{BTreeSet, HashSet};

use skiff_meta::{Quantity, names};
use skiff_value::Value;

use crate::engine::defaults::Defaulter;
use crate::{Context, Cursor, Editor, Property, Resource, Strategy, pod};

pub(super) const DEFAULTS: &[Defaulter] =
    &[Defaulter::Rule("core.v1.LimitRangeItem", default_item)];

const LISTS: [&str; 5] = [
    "max",
    "min",
    "default",
    "defaultRequest",
    "maxLimitRequestRatio",
];

/// A list, one that it may not exceed, and which of the two is blamed.
const ORDER: [(&str, &str, &str); 6] = [
    ("min", "max", "min"),
    ("min", "defaultRequest", "defaultRequest"),
    ("defaultRequest", "max", "defaultRequest"),
    ("defaultRequest", "default", "defaultRequest"),
    ("min", "default", "default"),
    ("default", "max", "default"),
];

pub(super) fn resource() -> Resource {
    Resource::new("v1", "LimitRange", "limitranges", LimitRange)
        .short_names(&["limits"])
        .properties(&[Property::CreateOnUpdate, Property::KeptParsed])
}

fn default_item(item: &mut Editor) {
    if item.at("type").str() == "Container" {
        for (list, source) in [
            ("default", "max"),
            ("defaultRequest", "default"),
            ("defaultRequest", "min"),
        ] {
            let mut merged = item
                .at(source)
                .value()
                .as_object()
                .cloned()
                .unwrap_or_default();
            merged.extend(
                item.at(list)
                    .value()
                    .as_object()
                    .cloned()
                    .unwrap_or_default(),
            );
            item.set(list, Value::Object(merged));
        }
    }

    LISTS
        .into_iter()
        .for_each(|list| pod::round_resource_list(item, list));
}

struct LimitRange;

impl Strategy for LimitRange {
    fn prepare_create(&self, new: &mut Editor, _: &Context) {
        // The one kind that may be created without any name.
        let uid = new.at("metadata.uid").value().clone();
        new.default("metadata.name", uid);
    }

    fn validate(&self, new: Cursor, _: Option<Cursor>, _: &Context) {
        let mut types = HashSet::new();
        for item in new.at("spec.limits").items() {
            item.get("type").unique(&mut types);
            validate_item(item);
        }
    }
}

fn validate_item(item: Cursor) {
    let ty = item.get("type");
    let is_compute = matches!(ty.str(), "Pod" | "Container");
    if ty.str() == "PersistentVolumeClaim" {
        if !["min", "max"]
            .iter()
            .any(|list| item.get(list).key("storage").is_set())
        {
            item.child("limits")
                .required("either minimum or maximum storage value is required");
        }
    } else if ty.check(names::qualified_name) && !is_compute && !ty.str().contains('/') {
        ty.invalid("must be a standard limit type or fully qualified");
    }

    let is_allowed = |list: &str| ty.str() != "Pod" || !list.starts_with("default");
    let mut resources = BTreeSet::new();
    for list in LISTS.into_iter().filter(|list| item.get(list).is_set()) {
        if !is_allowed(list) {
            item.get(list)
                .forbidden("may not be specified when `type` is 'Pod'");
            continue;
        }
        for (name, amount) in item.get(list).entries() {
            amount.check_text(
                name,
                if is_compute {
                    pod::container_resource_name
                } else {
                    pod::resource_name
                },
            );
            resources.insert(name);
        }
    }

    for name in resources {
        let amount = |list: &'static str| {
            Some(item.get(list).key(name)).filter(|amount| amount.is_set() && is_allowed(list))
        };
        validate_amounts(item, name, amount);
    }
}

fn validate_amounts<'a>(
    item: Cursor,
    name: &str,
    given: impl Fn(&'static str) -> Option<Cursor<'a>>,
) {
    let amount = |list| given(list).map(Cursor::quantity);

    for (lower, upper, blamed) in ORDER {
        if let Some((low, high)) = given(lower)
            .zip(given(upper))
            .filter(|(low, high)| low.compare_quantity(*high).is_gt())
        {
            item.get(blamed).key(name).invalid(format_args!(
                "{lower} value {} is greater than {upper} value {}",
                low.str(),
                high.str()
            ));
        }
    }

    if let Some(ratio) = amount("maxLimitRequestRatio") {
        let field = item.get("maxLimitRequestRatio").key(name);
        if ratio < Quantity::from_whole(1) {
            field.invalid(format_args!("ratio {ratio} is less than 1"));
        }

        let approximate = |amount: Quantity| match amount.milli() {
            i64::MAX => amount.whole() as f64 * 1000.0,
            milli => milli as f64,
        };
        // Kubernetes' conversion of such an amount overflows, mostly to 0, and it then refuses the ratio.
        let mut compared = amount("max")
            .zip(amount("min"))
            .into_iter()
            .flat_map(|(max, min)| [max, min, ratio]);
        if let Some(amount) = compared.find(|amount| !amount.fits_int64(0)) {
            return field.invalid(format_args!(
                "ratio {ratio} cannot be checked: {amount} does not fit in 64 bits"
            ));
        }

        let widest = amount("max")
            .zip(amount("min"))
            .map(|(max, min)| approximate(max) / approximate(min));
        if let Some(widest) = widest.filter(|widest| approximate(ratio) > widest * 1000.0) {
            field.invalid(format_args!(
                "ratio {ratio} is greater than max/min = {widest}"
            ));
        }
    }

    let defaults = given("default").zip(given("defaultRequest"));
    let differ = defaults.is_some_and(|(limit, request)| limit.compare_quantity(request).is_ne());
    if differ && (!pod::is_native(name) || name.starts_with("hugepages-")) {
        item.get("defaultRequest")
            .key(name)
            .invalid("must equal the default: this resource cannot be overcommitted");
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::{Value, json};

    use crate::engine::testing::Sample;

    #[test]
    fn container_defaults_follow_the_bounds_and_keep_their_order() {
        let limits = |item: Value| json!({"spec": {"limits": [item]}});
        let sample = Sample::new(
            "v1 limitranges",
            limits(json!({"type": "Container", "max": {"cpu": "2"}, "min": {"memory": "1Mi"}})),
        );
        assert_eq!(
            sample.created()["spec"]["limits"][0]["defaultRequest"],
            json!({"cpu": "2", "memory": "1Mi"})
        );
        sample.check_creates(&[
            (limits(json!({"type": "Pod", "min": {"cpu": "2"}, "max": {"cpu": "1"}})), &["spec.limits[0].min[cpu]: Invalid"]),
            (limits(json!({"type": "Pod", "default": {"cpu": "1"}})), &["spec.limits[0].default: Forbidden"]),
            (limits(json!({"type": "PersistentVolumeClaim"})), &["spec.limits[0].limits: Required"]),
            (
                limits(json!({"type": "Pod", "min": {"cpu": "1"}, "max": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": "3"}})),
                &["spec.limits[0].maxLimitRequestRatio[cpu]: Invalid"],
            ),
            (
                limits(json!({"type": "Pod", "min": {"cpu": "1"}, "max": {"cpu": "1e30"}, "maxLimitRequestRatio": {"cpu": "2"}})),
                &["spec.limits[0].maxLimitRequestRatio[cpu]: Invalid"],
            ),
        ]);
    }
}
