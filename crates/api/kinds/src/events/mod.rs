//! Events, which two APIs show under different field names.

mod columns;
mod validation;

use skiff_meta::names;
use skiff_value::Value;

use crate::engine::strategy::Validate;
use crate::{Backing, Cursor, Family, Property, Resource, Source, View};

pub(crate) const FAMILY: Family = Family {
    resources: |_| vec![core(), events_v1()],
    defaults: &[],
    gated: &[],
};

const PROPERTIES: &[Property] = &[
    Property::Expires,
    Property::NoPropagation,
    Property::CreateOnUpdate,
];

/// Each field's name in the core API and in `events.k8s.io`, where they differ.
const RENAMED: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("reportingComponent", "reportingController"),
    ("source", "deprecatedSource"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
    ("count", "deprecatedCount"),
];

/// The selectable fields, named likewise.
const SELECTABLE: [(&str, &str); 10] = [
    ("involvedObject.kind", "regarding.kind"),
    ("involvedObject.namespace", "regarding.namespace"),
    ("involvedObject.name", "regarding.name"),
    ("involvedObject.uid", "regarding.uid"),
    ("involvedObject.apiVersion", "regarding.apiVersion"),
    (
        "involvedObject.resourceVersion",
        "regarding.resourceVersion",
    ),
    ("involvedObject.fieldPath", "regarding.fieldPath"),
    ("reportingComponent", "reportingController"),
    ("reason", "reason"),
    ("type", "type"),
];

/// The API that an event is seen through.
#[derive(Clone, Copy, PartialEq)]
enum Api {
    Core,
    EventsV1,
}

impl Api {
    /// A field by its core name, under which both APIs report it.
    fn field<'a>(self, event: Cursor<'a>, name: &'static str) -> Cursor<'a> {
        match RENAMED
            .iter()
            .find(|(core, _)| *core == name && self == Api::EventsV1)
        {
            Some((_, events_v1)) => event.get(events_v1).rooted(name),
            None => event.get(name),
        }
    }
}

fn core() -> Resource {
    Resource::new(
        "v1",
        "Event",
        "events",
        Validate(|new, _| validation::validate(new, Api::Core)),
    )
    .short_names(&["ev"])
    .named_by(names::path_segment)
    .properties(PROPERTIES)
    .properties(&[Property::AnyFinalizerName])
    .selectable(&SELECTABLE.map(|(core, _)| core))
    .selectable_as(
        "source",
        Source::Computed(|event| component(event, Api::Core).into()),
    )
    .columns(columns::columns(Api::Core))
}

fn events_v1() -> Resource {
    let view = View {
        of: "v1",
        to_stored: |event| rename(event, RENAMED.map(|(core, events_v1)| (events_v1, core))),
        from_stored: |event| rename(event, RENAMED),
    };

    let resource = Resource::new(
        "events.k8s.io/v1",
        "Event",
        "events",
        Validate(validation::validate_strictly),
    )
    .short_names(&["ev"])
    .backed_by(Backing::View(view))
    .properties(PROPERTIES)
    .properties(&[Property::NameUncheckedOnUpdate])
    .columns(columns::columns(Api::EventsV1));
    SELECTABLE
        .into_iter()
        .fold(resource, |resource, (core, events_v1)| {
            resource.selectable_as(events_v1, Source::Path(core))
        })
}

fn rename(mut event: Value, names: [(&str, &str); 7]) -> Value {
    if let Some(fields) = event.as_object_mut() {
        for (from, to) in names {
            if let Some(value) = fields.remove(from) {
                fields.insert(to.into(), value);
            }
        }
    }
    event
}

/// Who reported the event, in the old field or else the new one.
fn component(event: Cursor<'_>, api: Api) -> &str {
    api.field(event, "source")
        .get("component")
        .opt_str()
        .unwrap_or(api.field(event, "reportingComponent").str())
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::*;
    use crate::engine::testing::Sample;

    fn newer_event() -> Sample {
        let event = json!({
            "eventTime": "2030-01-01T00:00:00.000000Z", "regarding": {"kind": "Node", "name": "n"}, "type": "Normal",
            "reportingController": "example.com/a", "reportingInstance": "a-1", "action": "Start", "reason": "Asked", "note": "hi",
        });
        Sample::new("events.k8s.io/v1 events", event)
    }

    #[test]
    fn conversion_renames_and_loses_nothing() {
        let (Backing::View(view), event) = (events_v1().backing, newer_event().created()) else {
            panic!("not a view")
        };
        let stored = (view.to_stored)(event.clone());
        assert_eq!(
            json!([
                stored["message"],
                stored["involvedObject"]["name"],
                stored["note"]
            ]),
            json!(["hi", "n", null])
        );
        assert_eq!((view.from_stored)(stored), event);
    }

    #[test]
    fn the_newer_api_is_stricter() {
        Sample::new("v1 events", json!({"metadata": {"name": "A:b"}})).check_updates(&[
            (json!({"message": "changed", "type": "Odd"}), &[]),
            (
                json!({"involvedObject": {"namespace": "other"}}),
                &["involvedObject.namespace: Invalid"],
            ),
        ]);
        newer_event().check_creates(&[(
            json!({"deprecatedCount": 1, "action": null}),
            &["count: Invalid", "action: Required"],
        )]);
        newer_event().check_updates(&[
            (
                json!({"series": {"count": 2, "lastObservedTime": "2030-01-01T00:00:01.000000Z"}}),
                &[],
            ),
            (json!({"note": "changed"}), &["message: Invalid"]),
        ]);
    }
}
