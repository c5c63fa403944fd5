//! StorageClass and VolumeAttributesClass.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use skiff_meta::names;

use super::{MAX_MAP_BYTES, bytes, changes};
use crate::engine::defaults::Defaulter;
use crate::engine::strategy::Validate;
use crate::{Column, Context, Cursor, Property, Resource, Strategy};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Value("storage.v1.StorageClass", "reclaimPolicy", r#""Delete""#),
    Defaulter::Value(
        "storage.v1.StorageClass",
        "volumeBindingMode",
        r#""Immediate""#,
    ),
];

const MAX_PARAMETERS: usize = 512;

pub(super) fn storage_classes() -> Resource {
    Resource::new(
        "storage.k8s.io/v1",
        "StorageClass",
        "storageclasses",
        StorageClass,
    )
    .cluster_scoped()
    .short_names(&["sc"])
    .properties(&[Property::ReturnsDeleted, Property::KeptParsed])
    .columns([
        Column::name_marked_by(&[
            "storageclass.kubernetes.io/is-default-class",
            "storageclass.beta.kubernetes.io/is-default-class",
        ]),
        Column::text("Provisioner", "What makes the volumes.", "provisioner", ""),
        Column::text(
            "ReclaimPolicy",
            "What happens to a released volume.",
            "reclaimPolicy",
            "Delete",
        ),
        Column::text(
            "VolumeBindingMode",
            "When a claim gets its volume.",
            "volumeBindingMode",
            "Immediate",
        ),
        Column::new(
            "AllowVolumeExpansion",
            "Whether volumes can grow.",
            |class| class.get("allowVolumeExpansion").bool(),
        ),
        Column::age(),
    ])
}

pub(super) fn attributes_classes(api_version: &str) -> Resource {
    Resource::new(
        api_version,
        "VolumeAttributesClass",
        "volumeattributesclasses",
        Validate(validate_attributes),
    )
    .cluster_scoped()
    .short_names(&["vac"])
    .properties(&[Property::ReturnsDeleted])
    .columns([
        Column::name(),
        Column::text("DriverName", "The driver that it is for.", "driverName", ""),
        Column::age(),
    ])
}

struct StorageClass;

impl Strategy for StorageClass {
    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        validate_provisioner(new.get("provisioner"));
        validate_parameters(new.get("parameters"));
        if !new.get("reclaimPolicy").is_zero() {
            new.get("reclaimPolicy").one_of(&["Delete", "Retain"]);
        }
        new.get("volumeBindingMode")
            .one_of(&["Immediate", "WaitForFirstConsumer"]);
        validate_topologies(new.get("allowedTopologies"));

        if let Some(old) = old {
            let fixed = ["parameters", "provisioner", "reclaimPolicy"];
            if context.release.has(changes::CLASS_CHANGES_INVALID) {
                for field in fixed {
                    new.get(field).immutable(old.get(field));
                }
            } else {
                forbid_changes(new, old, &fixed);
            }

            new.get("volumeBindingMode")
                .immutable(old.get("volumeBindingMode"));
        }
    }

    fn warnings(&self, new: Cursor, _: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        for expression in new
            .get("allowedTopologies")
            .items()
            .flat_map(|term| term.get("matchLabelExpressions").items())
        {
            crate::pod::node_label_warnings(expression.get("key"), warnings);
        }
    }
}

fn validate_attributes(new: Cursor, old: Option<Cursor>) {
    validate_provisioner(new.get("driverName"));
    new.get("parameters").require();
    validate_parameters(new.get("parameters"));
    if let Some(old) = old {
        forbid_changes(new, old, &["driverName", "parameters"]);
    }
}

fn validate_provisioner(name: Cursor) {
    name.require_valid(|name| names::qualified_name(&name.to_lowercase()));
}

fn validate_parameters(parameters: Cursor) {
    if parameters.len() > MAX_PARAMETERS {
        return parameters.report(
            || skiff_meta::Problem::TooLong,
            format_args!("may not have more than {MAX_PARAMETERS} entries"),
        );
    }
    if parameters.key("").is_set() {
        parameters.invalid_as("", "field can not be empty");
    }
    if bytes(parameters) > MAX_MAP_BYTES {
        parameters.too_long(MAX_MAP_BYTES);
    }
}

fn forbid_changes(new: Cursor, old: Cursor, fields: &[&'static str]) {
    for field in fields.iter().filter(|field| !new.same_field(old, field)) {
        new.get(field)
            .forbidden(format_args!("updates to {field} are forbidden."));
    }
}

fn validate_topologies(terms: Cursor) {
    // Kubernetes takes an empty term for a repeated one.
    let mut seen = HashSet::from([BTreeMap::new()]);
    for expressions in terms.items().map(|term| term.get("matchLabelExpressions")) {
        let mut meaning = BTreeMap::new();
        for expression in expressions.items() {
            let key = expression.get("key");
            let values = expression.get("values");
            let mut distinct = HashSet::new();

            key.check(names::qualified_name);
            values.require();
            values
                .items()
                .for_each(|value| _ = value.unique(&mut distinct));
            if meaning
                .insert(key.str(), BTreeSet::from_iter(distinct))
                .is_some()
            {
                key.duplicate();
            }
        }
        if !seen.insert(meaning) {
            expressions.duplicate();
        }
    }
}
