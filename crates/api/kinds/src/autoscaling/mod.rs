//! HorizontalPodAutoscaler: stored as v2, and served as v1 too.

mod changes;
mod flat_metrics;
mod metrics;
mod table;
mod v1;
mod v2;

use skiff_release::{Gate, Release};

use crate::{Column, Family, Property, Resource, Strategy};

pub(crate) const FAMILY: Family = Family {
    resources: |release| vec![v1::resource(release), v2::resource(release)],
    defaults: &[v1::DEFAULTS, v2::DEFAULTS],
    gated: &[],
};

/// What the two versions share.
fn resource(
    release: Release,
    api_version: &str,
    strategy: impl Strategy + 'static,
    targets: fn(crate::Cursor) -> String,
) -> Resource {
    Resource::new(
        api_version,
        "HorizontalPodAutoscaler",
        "horizontalpodautoscalers",
        strategy,
    )
    .short_names(&["hpa"])
    .generation(if release.on(Gate::HPAGeneration) {
        &["spec"]
    } else {
        &[]
    })
    .categories(&["all"])
    .properties(&[Property::NameUncheckedOnUpdate])
    .columns([
        Column::name(),
        Column::new("Reference", "What is scaled.", |autoscaler| {
            let target = autoscaler.at("spec.scaleTargetRef");
            format!("{}/{}", target.get("kind").str(), target.get("name").str())
        }),
        Column::new(
            "Targets",
            "Each metric, as measured and as wanted.",
            targets,
        ),
        Column::new("MinPods", "The fewest replicas.", |autoscaler| {
            autoscaler.at("spec.minReplicas").int().to_string()
        }),
        Column::integer("MaxPods", "The most replicas.", "spec.maxReplicas").typed("string"),
        Column::integer(
            "Replicas",
            "The replicas last seen.",
            "status.currentReplicas",
        )
        .typed("string"),
        Column::age(),
    ])
}
