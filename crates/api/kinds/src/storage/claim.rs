//! PersistentVolumeClaim, and the claim spec that templates embed.

use skiff_meta::names;
use skiff_release::{Gate, Release};
use skiff_value::{Value, json};

use super::{
    CLASS_ANNOTATION, access_modes, class_annotation_warning, class_of, validate_access_modes,
    validate_positive,
};
use crate::engine::defaults::Defaulter;
use crate::engine::gated::drop_unless_used;
use crate::engine::metadata::validate_selector;
use crate::pod::{fractional_bytes_warning, is_native, round_requirements, round_resource_list};
use crate::{Column, Context, Cursor, Editor, Property, Resource, Strategy};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Value(
        "core.v1.PersistentVolumeClaimSpec",
        "volumeMode",
        r#""Filesystem""#,
    ),
    Defaulter::Value(
        "core.v1.PersistentVolumeClaimStatus",
        "phase",
        r#""Pending""#,
    ),
    Defaulter::Rule("core.v1.PersistentVolumeClaimStatus", |status| {
        round_resource_list(status, "capacity");
        round_resource_list(status, "allocatedResources");
    }),
    Defaulter::Rule("core.v1.VolumeResourceRequirements", round_requirements),
];

const RESIZE_STATES: &[&str] = &[
    "ControllerResizeInProgress",
    "ControllerResizeInfeasible",
    "NodeResizePending",
    "NodeResizeInProgress",
    "NodeResizeInfeasible",
];

pub(super) fn resource() -> Resource {
    fn once_bound(claim: Cursor, cell: fn(Cursor) -> String) -> String {
        if claim.at("spec.volumeName").is_set() {
            cell(claim.get("status"))
        } else {
            String::new()
        }
    }

    Resource::new(
        "v1",
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
        Claim,
    )
    .short_names(&["pvc"])
    .properties(&[Property::ReturnsDeleted])
    .status(ClaimStatus, &["spec"])
    .columns([
        Column::name(),
        Column::new("Status", "The phase of the claim.", super::phase),
        Column::text(
            "Volume",
            "The volume that the claim is bound to.",
            "spec.volumeName",
            "",
        ),
        Column::new("Capacity", "The size of that volume.", |claim| {
            once_bound(claim, |status| {
                status.get("capacity").key("storage").quantity().to_string()
            })
        }),
        Column::new("Access Modes", "How that volume can be mounted.", |claim| {
            once_bound(claim, access_modes)
        }),
        Column::new("StorageClass", "The class asked for.", class_of),
        Column::text(
            "VolumeAttributesClass",
            "The attributes asked for.",
            "spec.volumeAttributesClassName",
            "<unset>",
        ),
        Column::age(),
        Column::text(
            "VolumeMode",
            "A file system or a block device.",
            "spec.volumeMode",
            "<unset>",
        )
        .wide(),
    ])
}

struct Claim;

impl Strategy for Claim {
    fn prepare_create(&self, new: &mut Editor, context: &Context) {
        align_data_sources(&mut new.ensure("spec"), None);
        super::drop_attributes_class(new, None, context.release);
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        align_data_sources(&mut new.ensure("spec"), Some(old.get("spec")));
        super::drop_attributes_class(new, Some(old), context.release);
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        match old {
            None => validate_claim_spec(new.get("spec"), context.release),
            Some(old) => validate_update(new, old, context.release),
        }
    }

    fn warnings(&self, new: Cursor, _: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        class_annotation_warning(new, warnings);
        claim_spec_warnings(new.get("spec"), warnings);
    }
}

/// `dataSource` and `dataSourceRef` mirror each other. The older one, given alone, ignores what it never supported.
fn align_data_sources(spec: &mut Editor, old: Option<Cursor>) {
    let old_has = |path| old.is_some_and(|old| old.at(path).is_set());
    if !spec.at("dataSourceRef.namespace").is_zero() && !old_has("dataSourceRef") {
        spec.clear("dataSourceRef");
    }

    let source = spec.at("dataSource");
    let reference = spec.at("dataSourceRef");
    let is_supported = matches!(
        (source.get("apiGroup").str(), source.get("kind").str()),
        ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot")
    );

    match (source.is_set(), reference.is_set()) {
        (true, false) if is_supported || old_has("dataSource") || old_has("dataSourceRef") => {
            spec.set("dataSourceRef", source.value().clone());
        }
        (true, false) => spec.clear("dataSource"),
        (false, true) if reference.get("namespace").is_zero() => {
            let [group, kind, name] =
                ["apiGroup", "kind", "name"].map(|field| reference.get(field).value());
            spec.set(
                "dataSource",
                json!({"apiGroup": group, "kind": kind, "name": name}),
            );
        }
        _ => {}
    }
}

const SOURCE_GROUPS: [&str; 2] = ["dataSource.apiGroup", "dataSourceRef.apiGroup"];

pub(crate) fn validate_claim_spec(spec: Cursor, release: Release) {
    validate_stored_spec(spec, release);
    for path in SOURCE_GROUPS {
        spec.at(path).check_if_given(names::dns_subdomain);
    }
}

/// The rules that a claim is still held to once it exists.
fn validate_stored_spec(spec: Cursor, release: Release) {
    validate_access_modes(spec.get("accessModes"));
    validate_selector(spec.get("selector"));
    let size = spec
        .at("resources.requests")
        .placed(spec.get("resources"))
        .key("storage");
    if size.require() {
        validate_positive(size);
    }

    spec.get("storageClassName")
        .check_if_given(names::dns_subdomain);
    if release.on(Gate::VolumeAttributesClass) {
        spec.get("volumeAttributesClassName")
            .check_if_given(names::dns_subdomain);
    }
    spec.get("volumeMode")
        .one_of_if_set(&["Block", "Filesystem"]);

    let source = spec.get("dataSource");
    let reference = spec.get("dataSourceRef");
    for given in [source, reference]
        .into_iter()
        .filter(|given| given.is_set())
    {
        given.get("name").require();
        given.get("kind").require();

        if given.get("apiGroup").is_zero() && given.get("kind").str() != "PersistentVolumeClaim" {
            given.invalid("must be 'PersistentVolumeClaim' when referencing the default apiGroup");
        }
    }

    reference.get("namespace").check_if_given(names::dns_label);
    if source.is_set() && !reference.get("namespace").is_zero() {
        spec.invalid_as(
            "dataSource",
            "may not be specified when dataSourceRef.namespace is specified",
        );
    } else if source.is_set()
        && reference.is_set()
        && ["apiGroup", "kind", "name"]
            .iter()
            .any(|field| !source.get(field).same(reference.get(field)))
    {
        spec.invalid_as("dataSource", "must match dataSourceRef");
    }
}

pub(crate) fn claim_spec_warnings(spec: Cursor, warnings: &mut Vec<String>) {
    for list in ["resources.requests", "resources.limits"] {
        fractional_bytes_warning(spec.at(list).key("storage"), warnings);
    }
}

fn validate_update(new: Cursor, old: Cursor, release: Release) {
    let old_spec = old.get("spec");
    let spec = new.get("spec");
    // Groups were once unchecked, so a claim that has one may keep it.
    if SOURCE_GROUPS.iter().any(|path| old_spec.at(path).is_set()) {
        validate_stored_spec(spec, release)
    } else {
        validate_claim_spec(spec, release)
    }

    let [annotation, old_annotation] =
        [new, old].map(|claim| claim.at("metadata.annotations").key(CLASS_ANNOTATION));
    let class = spec.get("storageClassName");
    let had_class = old_spec.get("storageClassName").is_set();
    // A class may be set once, to what the annotation said if there was one; the annotation may then go.
    let gains_class =
        !had_class && class.is_set() && (!old_annotation.is_set() || class.same(old_annotation));
    if annotation.str() != old_annotation.str()
        && !(gains_class && old_annotation.is_set() && !annotation.is_set())
    {
        annotation
            .placed(new.at("metadata.annotations"))
            .child(CLASS_ANNOTATION)
            .invalid("field is immutable");
    }

    let is_bound = new.at("status.phase").str() == "Bound";
    let [size, old_size] =
        [spec, old_spec].map(|spec| spec.at("resources.requests").key("storage"));
    let may_change = |field| match field {
        "volumeName" => !old_spec.get("volumeName").is_set(),
        "storageClassName" => gains_class,
        "volumeAttributesClassName" => is_bound,
        "resources" => is_bound && without_size(spec) == without_size(old_spec),
        _ => false,
    };
    if spec
        .keys()
        .chain(old_spec.keys())
        .any(|field| !spec.same_field(old_spec, field) && !may_change(field))
    {
        spec.forbidden(
            "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims",
        );
    }

    // A request may be taken back only as far as it has not been met.
    let capacity = old.at("status.capacity").key("storage");
    if size.compare_quantity(old_size).is_lt() && size.compare_quantity(capacity).is_le() {
        spec.at("resources.requests")
            .child("storage")
            .forbidden("field can not be less than status.capacity");
    }

    spec.get("volumeMode")
        .rooted("volumeMode")
        .immutable(old_spec.get("volumeMode"));

    super::validate_attributes_class_kept(new, old, release);
    let attributes = spec.get("volumeAttributesClassName");
    if attributes.is_zero()
        && !attributes.same(old_spec.get("volumeAttributesClassName"))
        && old.at("status.currentVolumeAttributesClassName").is_set()
    {
        attributes
            .forbidden("may not be cleared once status.currentVolumeAttributesClassName is set");
    }
}

fn without_size(spec: Cursor) -> Value {
    let mut resources = spec.get("resources").value().clone();
    resources.pointer_mut("/requests/storage").map(Value::take);
    resources
}

struct ClaimStatus;

impl Strategy for ClaimStatus {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        for (path, gate) in [
            (
                "status.currentVolumeAttributesClassName",
                Gate::VolumeAttributesClass,
            ),
            ("status.modifyVolumeStatus", Gate::VolumeAttributesClass),
            ("status.healthStatus", Gate::CSIVolumeHealth),
        ] {
            if !context.release.on(gate) {
                drop_unless_used(new, Some(old), path);
            }
        }
    }

    fn validate(&self, new: Cursor, _: Option<Cursor>, _: &Context) {
        let status = new.get("status");
        status
            .get("capacity")
            .entries()
            .for_each(|(_, amount)| _ = amount.non_negative());

        let states = status
            .get("allocatedResourceStatuses")
            .placed(status)
            .child("allocatedResourceStatuses");
        for (name, state) in states.entries() {
            validate_resource_name(name, states);
            state.placed(states).one_of(RESIZE_STATES);
        }

        let allocated = status.get("allocatedResources");
        for (name, amount) in allocated.entries() {
            if allocated.passes(|| validate_resource_name(name, allocated)) {
                crate::pod::validate_resource_quantity("storage", amount);
            }
        }
    }
}

fn validate_resource_name(name: &str, list: Cursor) {
    if list.check_text(name, names::qualified_name) && is_native(name) && name != "storage" {
        list.report(
            || skiff_meta::Problem::NotSupported(name.into()),
            "supported values: \"storage\"",
        );
    }
}
