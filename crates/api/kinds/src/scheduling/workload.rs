//! Workload.

use skiff_meta::names;

use super::group_spec::{self, fixed, named_items};
use crate::engine::strategy::Validate;
use crate::{Column, Cursor, Property, Resource};

const MAX_TEMPLATES: usize = 8;

pub(super) fn resource(version: &'static str) -> Resource {
    Resource::new(version, "Workload", "workloads", Validate(validate))
        .properties(&[
            Property::UpdateNeedsVersion,
            Property::NameUncheckedOnUpdate,
        ])
        .columns([Column::name(), Column::age()])
}

fn validate(new: Cursor, old: Option<Cursor>) {
    let spec = new.get("spec");
    let old = old.map(|old| old.get("spec"));

    fixed(spec, old, "controllerRef", |controller| {
        controller
            .get("apiGroup")
            .check_if_given(names::dns_subdomain);
        controller.get("kind").require_valid(names::path_segment);
        controller.get("name").require_valid(names::path_segment);
    });

    let templates = spec.get("podGroupTemplates");
    if !templates.is_set() {
        spec.invalid("must specify `podGroupTemplates`");
    }

    let differs = |field| {
        let first = templates.index(0).get(field);
        templates.items().any(|it| !it.get(field).same(first))
    };
    if differs("priority") || differs("priorityClassName") {
        spec.invalid("all templates must have the same priority and priority class");
    }

    validate_templates(templates, old.map(|old| old.get("podGroupTemplates")));
}

fn validate_templates(new: Cursor, old: Option<Cursor>) {
    if old.is_some_and(|old| !new.passes(|| validate_same_names(new, old))) {
        return;
    }

    for template in named_items(new, MAX_TEMPLATES) {
        template.get("name").require_valid(names::dns_label);
        group_spec::validate(template, old.and_then(|old| namesake(template, old)));
    }
}

fn validate_same_names(new: Cursor, old: Cursor) {
    for added in new.items().filter(|it| namesake(*it, old).is_none()) {
        added.forbidden("a template cannot be added");
    }
    if old.items().any(|it| namesake(it, new).is_none()) {
        new.forbidden("a template cannot be removed");
    }
}

fn namesake<'a>(template: Cursor, list: Cursor<'a>) -> Option<Cursor<'a>> {
    let name = template.get("name").str();
    list.items().find(|other| other.get("name").str() == name)
}
