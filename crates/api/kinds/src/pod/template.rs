//! PodTemplate.

use super::{drop_disabled_fields, template_warnings, validate_template};
use crate::engine::column::{join, labels};
use crate::{Column, Context, Cursor, Editor, Property, Resource, Strategy};

pub(super) fn resource() -> Resource {
    fn each(object: Cursor, field: &'static str) -> String {
        join(
            object
                .at("template.spec.containers")
                .items()
                .map(|container| container.get(field).str()),
            ",",
        )
    }
    Resource::new("v1", "PodTemplate", "podtemplates", PodTemplate)
        .generation(&["template"])
        .properties(&[Property::ReturnsDeleted, Property::NameUncheckedOnUpdate])
        .columns([
            Column::name(),
            Column::new("Containers", "The names of the containers.", |object| {
                each(object, "name")
            }),
            Column::new("Images", "The images of the containers.", |object| {
                each(object, "image")
            }),
            Column::new("Pod Labels", "The labels that pods get.", |object| {
                labels(object.at("template.metadata.labels"))
            }),
        ])
}

struct PodTemplate;

impl Strategy for PodTemplate {
    fn prepare_create(&self, new: &mut Editor, context: &Context) {
        drop_disabled_fields(&mut new.ensure("template.spec"), None, context.release);
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        drop_disabled_fields(
            &mut new.ensure("template.spec"),
            Some(old.at("template.spec")),
            context.release,
        );
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        validate_template(
            new.get("template"),
            old.map(|old| old.get("template")),
            context,
        );
    }

    fn warnings(&self, new: Cursor, old: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        if old.is_none_or(|old| !new.get("template").same(old.get("template"))) {
            template_warnings(new.get("template"), None, warnings);
        }
    }
}
