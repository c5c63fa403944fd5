//! ControllerRevision.

use crate::engine::strategy::Validate;
use crate::{Column, Cursor, Resource};

pub(super) fn resource() -> Resource {
    Resource::new(
        "apps/v1",
        "ControllerRevision",
        "controllerrevisions",
        Validate(validate),
    )
    .columns([
        Column::name(),
        Column::new(
            "Controller",
            "The object whose revision this is.",
            controller,
        ),
        Column::integer("Revision", "The revision's number.", "revision").typed("string"),
        Column::age(),
    ])
}

fn controller(revision: Cursor) -> String {
    let owner = revision
        .at("metadata.ownerReferences")
        .items()
        .find(|owner| owner.get("controller").bool());
    let Some(owner) = owner else {
        return "<none>".into();
    };
    let kind = owner.get("kind").str().to_lowercase();
    let name = owner.get("name").str();
    match owner.get("apiVersion").str().split_once('/') {
        Some((group, _)) if !group.is_empty() => format!("{kind}.{}/{name}", group.to_lowercase()),
        _ => format!("{kind}/{name}"),
    }
}

fn validate(new: Cursor, old: Option<Cursor>) {
    new.get("revision").non_negative();
    match old {
        Some(old) => _ = new.get("data").immutable(old.get("data")),
        None if !new.get("data").value().is_object() => {
            new.get("data").required("must be a JSON object")
        }
        None => {}
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn data_is_required_and_fixed() {
        let sample = Sample::new("apps/v1 controllerrevisions", json!({"data": {"a": 1}}));
        sample.check_creates(&[(
            json!({"data": null, "revision": -1}),
            &["data: Required", "revision: Invalid"],
        )]);
        sample.check_updates(&[
            (json!({"revision": 2}), &[]),
            (json!({"data": {"a": 2}}), &["data: Invalid"]),
        ]);
    }
}
