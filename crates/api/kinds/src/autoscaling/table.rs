//! The `Targets` cell of an autoscaler.

use super::metrics::SOURCES;
use crate::Cursor;
use crate::engine::column::{join, or};

const SHOWN: usize = 2;

/// For an object of autoscaling/v2.
pub(super) fn targets(autoscaler: Cursor) -> String {
    let wanted = autoscaler.at("spec.metrics");
    let measured = autoscaler.at("status.currentMetrics");
    let cells = wanted
        .items()
        .take(SHOWN)
        .enumerate()
        .map(|(index, metric)| target(metric, measured.index(index)));
    let shown = or(join(cells, ", "), "<none>");
    if wanted.len() > SHOWN {
        format!("{shown} + {} more...", wanted.len() - SHOWN)
    } else {
        shown
    }
}

fn target(metric: Cursor, status: Cursor) -> String {
    let Some((_, field)) = SOURCES
        .into_iter()
        .find(|(ty, _)| *ty == metric.get("type").str())
    else {
        return "<unknown type>".into();
    };

    let source = metric.get(field);
    let is_resource = matches!(field, "resource" | "containerResource");
    let is_average = source.at("target.averageValue").is_set();
    let measure = if is_average {
        "averageValue"
    } else if is_resource {
        "averageUtilization"
    } else {
        "value"
    };

    let [current, wanted] =
        [status.get(field).get("current"), source.get("target")].map(|amounts| {
            let amount = amounts.get(measure);
            amount.opt_int().map_or_else(
                || or(amount.str(), "<unknown>"),
                |percent| format!("{percent}%"),
            )
        });

    if is_resource {
        format!("{}: {current}/{wanted}", source.get("name").str())
    } else {
        format!(
            "{current}/{wanted}{}",
            if is_average && field != "pods" {
                " (avg)"
            } else {
                ""
            }
        )
    }
}
