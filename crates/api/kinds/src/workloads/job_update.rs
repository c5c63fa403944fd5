//! What an update may change in a Job's spec.

use skiff_release::{Gate, Release};
use skiff_value::Value;

use super::job_status::has_condition;
use super::{changes, job_spec};
use crate::{Cursor, Editor};

/// What a queue changes to place a Job, besides its node affinity.
const PLACEMENT: [&str; 5] = [
    "metadata.labels",
    "metadata.annotations",
    "spec.nodeSelector",
    "spec.tolerations",
    "spec.schedulingGates",
];

/// `old` is the whole stored Job.
pub(super) fn validate(spec: Cursor, old: Cursor, release: Release) {
    let before = old.get("spec");
    let completions = spec.get("completions");
    if !job_spec::is_indexed(spec) {
        completions.immutable(before.get("completions"));
    } else if completions.is_set()
        && !completions.same(before.get("completions"))
        && !completions.same(spec.get("parallelism"))
    {
        completions.invalid("can only be modified in tandem with spec.parallelism");
    }

    for field in [
        "selector",
        "completionMode",
        "podFailurePolicy",
        "backoffLimitPerIndex",
        "managedBy",
        "successPolicy",
    ] {
        spec.get(field).immutable(before.get(field));
    }

    validate_template(spec.get("template"), old, release);
}

fn validate_template(template: Cursor, old: Cursor, release: Release) {
    let before = old.at("spec.template");
    if !old.at("spec.suspend").bool() {
        template.immutable(before);
        return;
    }

    let never_started = !old.at("status.startTime").is_set();
    let has_stopped = has_condition(old, "Suspended", "True")
        || never_started && release.has(changes::UNSTARTED_JOB_IS_MUTABLE);
    let is_idle = has_stopped && old.at("status.active").int() == 0;

    let may_place = if release.on(Gate::MutableSchedulingDirectivesForSuspendedJobs) {
        is_idle
    } else {
        never_started
    };
    let may_resize = is_idle && release.on(Gate::MutablePodResourcesForSuspendedJobs);

    let ty = crate::builtin("core.v1.PodTemplateSpec");
    let [new, old] = [template, before].map(|template| fixed_part(template, may_place, may_resize));
    let new = Cursor::new(&new, ty).placed(template);
    let old = Cursor::new(&old, ty);

    // Where resources may change, Kubernetes does not look at the template's metadata.
    if may_resize {
        new.get("spec").immutable(old.get("spec"));
    } else {
        new.immutable(old);
    }
}

/// A template without the fields that may change.
fn fixed_part(template: Cursor, may_place: bool, may_resize: bool) -> Value {
    let mut rest = template.value().clone();
    let mut editor = Editor::new(&mut rest, crate::builtin("core.v1.PodTemplateSpec"));

    if may_place {
        editor.ensure("spec.affinity").clear("nodeAffinity");
        PLACEMENT.into_iter().for_each(|path| editor.clear(path));
    }

    if may_resize {
        for list in ["spec.containers", "spec.initContainers"] {
            editor
                .items(list)
                .for_each(|mut container| container.clear("resources"));
        }
    }
    rest
}
