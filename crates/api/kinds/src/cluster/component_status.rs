//! ComponentStatus.

use crate::engine::strategy::Plain;
use crate::{Backing, Column, Cursor, Resource};

pub(super) fn resource() -> Resource {
    Resource::new("v1", "ComponentStatus", "componentstatuses", Plain)
        .cluster_scoped()
        .short_names(&["cs"])
        .backed_by(Backing::Health)
        .deprecated("v1 ComponentStatus is deprecated in v1.19+")
        .columns([
            Column::name(),
            Column::new(
                "Status",
                "Whether the component works.",
                |component| match health(component, "status") {
                    "True" => "Healthy",
                    "" | "Unknown" => "Unknown",
                    _ => "Unhealthy",
                },
            ),
            Column::new("Message", "What the check said.", |component| {
                health(component, "message").to_owned()
            }),
            Column::new("Error", "Why the check failed.", |component| {
                health(component, "error").to_owned()
            }),
        ])
}

fn health<'a>(component: Cursor<'a>, field: &'static str) -> &'a str {
    let healthy = component
        .get("conditions")
        .items()
        .find(|condition| condition.get("type").str() == "Healthy");
    healthy.map_or("", |condition| condition.get(field).str())
}
