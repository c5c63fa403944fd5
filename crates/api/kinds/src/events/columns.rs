//! The table of events, which is the same in both APIs.

use skiff_value::Value;

use super::{Api, component};
use crate::engine::column::age;
use crate::{Cell, Column, Cursor};

pub(super) fn columns(api: Api) -> [Column; 10] {
    let column = |name, description, cell: fn(Cursor, Api) -> Value| {
        Column::computed(name, description, move |event| cell(event, api))
    };

    [
        Column::computed("Last Seen", "When it last happened.", move |event| {
            last_seen(event, api)
        }),
        Column::text("Type", "Normal or Warning.", "type", ""),
        Column::text("Reason", "Why it happened, in a word.", "reason", ""),
        column("Object", "What it is about.", subject),
        column("Subobject", "The part of the object.", |event, api| {
            api.field(event, "involvedObject")
                .get("fieldPath")
                .str()
                .into()
        })
        .wide(),
        column("Source", "Who reported it.", source).wide(),
        column("Message", "What happened.", |event, api| {
            api.field(event, "message").str().trim().into()
        }),
        Column::computed("First Seen", "When it first happened.", move |event| {
            first_seen(event, api)
        })
        .wide(),
        column("Count", "How often it happened.", count).wide(),
        Column::name().wide(),
    ]
}

fn first_seen(event: Cursor, api: Api) -> Cell {
    let first = api.field(event, "firstTimestamp");
    age(if first.is_set() {
        first
    } else {
        event.get("eventTime")
    })
}

fn last_seen(event: Cursor, api: Api) -> Cell {
    match api.field(event, "lastTimestamp") {
        _ if event.get("series").is_set() => age(event.at("series.lastObservedTime")),
        last if last.is_set() => age(last),
        _ => first_seen(event, api),
    }
}

fn subject(event: Cursor, api: Api) -> Value {
    let object = api.field(event, "involvedObject");
    let kind = object.get("kind").str().to_lowercase();
    let name = object.get("name").str();
    if name.is_empty() {
        kind
    } else {
        format!("{kind}/{name}")
    }
    .into()
}

fn source(event: Cursor, api: Api) -> Value {
    match api
        .field(event, "source")
        .get("host")
        .opt_str()
        .unwrap_or(event.get("reportingInstance").str())
    {
        "" => component(event, api).into(),
        instance => format!("{}, {instance}", component(event, api)).into(),
    }
}

fn count(event: Cursor, api: Api) -> Value {
    let series = event.get("series");
    if series.is_set() {
        series.get("count").int()
    } else {
        api.field(event, "count").opt_int().unwrap_or(1)
    }
    .into()
}
