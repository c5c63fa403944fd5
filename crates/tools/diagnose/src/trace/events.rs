//! How Events appear in a timeline.

use serde_json::Value;

use super::timeline::Entry;
use crate::kinds::label;

impl Entry {
    /// An Event's own words, in place of the write that stored it.
    pub(super) fn describe_event(&mut self, event: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let about = &event["involvedObject"];
        self.object = label(&text(&about["kind"]), &text(&about["name"]));
        self.verb = "event".into();
        self.is_warning = event["type"] == "Warning";
        self.detail = format!("{}: {}", text(&event["reason"]), text(&event["message"]));
        self.steps.clear();
        self.fields.clear();
    }
}

/// Whether an Event says more than the write that it reports.
pub(super) fn adds_something(event: &Value) -> bool {
    let repeats = [
        "Scheduled",
        "SuccessfulCreate",
        "SuccessfulDelete",
        "Created",
        "Started",
    ]
    .iter()
    .any(|it| event["reason"] == *it);

    !repeats
        && !event["message"]
            .as_str()
            .is_some_and(|message| message.contains("already present on machine"))
}
