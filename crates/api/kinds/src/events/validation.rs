//! The lenient rules of the core API, and those that `events.k8s.io` adds.

use skiff_meta::names;

use super::Api;
use crate::Cursor;

const LEGACY_FIELDS: [&str; 4] = ["source", "firstTimestamp", "lastTimestamp", "count"];

pub(super) fn validate(event: Cursor, api: Api) {
    let home = event.at("metadata.namespace").str();
    let subject = api.field(event, "involvedObject").get("namespace");
    // Only events of the newer recorder have an `eventTime`. They may be about another namespace, and
    // only they are held to the stricter rules.
    let is_modern = event.get("eventTime").is_set();
    let is_at_home = match subject.str() {
        "" => home == "default" || is_modern && home == "kube-system",
        namespace => is_modern || namespace == home,
    };

    if !is_at_home {
        subject.invalid_as(subject.str(), "does not match event.namespace");
    }
    if !is_modern {
        return;
    }

    let reporter = if api == Api::Core {
        event.get("reportingComponent")
    } else {
        event.get("reportingController")
    };
    reporter.require();
    reporter.check(names::qualified_name);

    for (name, longest) in [
        ("reportingInstance", 128),
        ("action", 128),
        ("reason", 128),
        ("message", 1024),
    ] {
        let field = api.field(event, name);
        if name != "message" {
            field.require();
        }
        if field.len() > longest {
            field.invalid_as("", format_args!("can have at most {longest} characters"));
        }
    }
}

pub(super) fn validate_strictly(new: Cursor, old: Option<Cursor>) {
    let api = Api::EventsV1;
    let series = new.get("series");
    validate(new, api);

    if series.is_set() && old.is_none_or(|old| !series.same(old.get("series"))) {
        if series.get("count").int() < 2 {
            series.get("count").invalid("should be at least 2");
        }
        series.get("lastObservedTime").require();
    }

    if let Some(old) = old {
        let fields = [
            "involvedObject",
            "related",
            "reason",
            "message",
            "type",
            "eventTime",
            "action",
            "reportingController",
            "reportingInstance",
        ];
        return fields
            .into_iter()
            .chain(LEGACY_FIELDS)
            .for_each(|name| _ = api.field(new, name).immutable(api.field(old, name)));
    }

    new.get("eventTime").require();
    if !matches!(new.get("type").str(), "Normal" | "Warning") {
        new.get("type").invalid("must be Normal or Warning");
    }
    let legacy = LEGACY_FIELDS.into_iter().map(|name| api.field(new, name));
    legacy
        .filter(|field| field.len() > 0 || field.int() != 0)
        .for_each(|field| field.invalid("needs to be unset"));
}
