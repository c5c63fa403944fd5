//! The rules of creating, updating and deleting a Pod.

use skiff_meta::names;
use skiff_value::{Value, json};

use super::container::validate_image_is_trimmed;
use super::{
    annotations, drop_disabled_fields, pod_level, resources, scheduling, spec, status, table,
    template_warnings, update,
};
use crate::engine::metadata::restore_for_status;
use crate::{Context, Cursor, Editor, Strategy};

pub(super) struct Pod;

impl Strategy for Pod {
    fn early_warnings(&self, new: Cursor, _: &Context, warnings: &mut Vec<String>) {
        super::warnings::warn_about_adopted_app_armor(new, warnings);
    }

    fn prepare_create(&self, new: &mut Editor, context: &Context) {
        let release = context.release;
        let mut spec = new.ensure("spec");
        drop_disabled_fields(&mut spec, None, release);
        pod_level::default_late(&mut spec, release);

        let class = resources::qos_class(new.at("spec"), release);
        new.set("status", json!({"phase": "Pending", "qosClass": class}));
        if new.at("spec.schedulingGates").is_set() {
            let gated = json!({"type": "PodScheduled", "status": "False", "reason": "SchedulingGated",
                "message": "Scheduling is blocked due to non-empty scheduling gates"});
            status::set_condition(new, gated, context.now);
        }

        scheduling::merge_label_keys(new, release);
        annotations::adopt_app_armor(new);
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        // An empty overhead differs from none only to admission, and only on a create.
        if new.at("spec.overhead").len() == 0 {
            new.clear("spec.overhead");
        }

        let mut spec = new.ensure("spec");
        pod_level::keep_if_omitted(&mut spec, old.get("spec"), context.release);
        drop_disabled_fields(&mut spec, Some(old.get("spec")), context.release);
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        validate_pod(new, old, context);

        let spec = new.get("spec");
        let annotations = new.at("metadata.annotations");
        if let Some(old) = old {
            annotations::validate_update(annotations, old.at("metadata.annotations"));
            return update::validate(spec, old.get("spec"));
        }

        if spec.get("ephemeralContainers").is_set() {
            spec.get("ephemeralContainers")
                .forbidden("cannot be set on create; use the ephemeralcontainers updates instead");
        }
        if spec.get("nodeName").is_set() && spec.get("schedulingGates").is_set() {
            spec.get("nodeName")
                .forbidden("cannot be set until all schedulingGates have been cleared");
        }
        annotations::validate_profiles_agree(annotations, spec);
    }

    fn warnings(&self, new: Cursor, old: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        // An update could not act on the advice.
        if old.is_none() {
            if let Some(flaw) = names::dns_label(new.at("metadata.name").str()).first() {
                warnings.push(format!(
                    "metadata.name: this is used in the Pod's hostname, so a DNS label is recommended: [{flaw}]"
                ));
            }
            template_warnings(new, None, warnings);
        }
    }

    fn grace_period(&self, pod: Cursor, requested: Option<i64>) -> Option<i64> {
        // Only a kubelet confirms that a pod has stopped, so one that no kubelet runs goes at once.
        let is_running = pod.at("spec.nodeName").is_set() && !status::is_finished(pod);
        let seconds = requested.unwrap_or(pod.at("spec.terminationGracePeriodSeconds").int());
        Some(match seconds {
            _ if !is_running => 0,
            ..0 => 1,
            _ => seconds,
        })
    }

    fn row_conditions(&self, pod: Cursor) -> Option<Value> {
        table::row_conditions(pod)
    }
}

/// What holds for every write that can change the spec.
pub(super) fn validate_pod(new: Cursor, old: Option<Cursor>, context: &Context) {
    let metadata = new.get("metadata");
    let spec = new.get("spec");
    annotations::validate(metadata.get("annotations"), spec, old, context.release);
    spec::validate(
        spec,
        old.map(|old| old.get("spec")),
        Some(metadata),
        context,
    );

    spec.get("containers")
        .items()
        .chain(spec.get("initContainers").items())
        .for_each(validate_image_is_trimmed);
    if spec.get("serviceAccountName").is_zero() {
        let sources = spec
            .get("volumes")
            .items()
            .flat_map(|volume| volume.at("projected.sources").items());
        for token in sources
            .map(|source| source.get("serviceAccountToken"))
            .filter(|token| token.is_set())
        {
            token.forbidden("must not be specified when serviceAccountName is not set");
        }
    }
}

pub(super) fn is_static(pod: Cursor) -> bool {
    pod.at("metadata.annotations")
        .key(annotations::MIRROR_POD_ANNOTATION)
        .is_set()
}

/// Undoes every change that a client can make.
pub(super) fn restore(new: &mut Editor, old: Cursor) {
    restore_for_status(new, old);
    ["spec", "status"]
        .into_iter()
        .for_each(|path| new.copy(path, old));
}
