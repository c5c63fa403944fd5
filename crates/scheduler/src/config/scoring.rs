//! How the fullness of a node's resources turns into points.

use skiff_release::Release;

use super::document::{Field, Flaw};
use crate::changes;

/// The `scoringStrategy` of NodeResourcesFit.
pub(crate) struct Scoring {
    pub(crate) strategy: Strategy,
    /// With their weights.
    pub(crate) resources: Vec<(ScoredResource, i64)>,
}

pub(crate) enum Strategy {
    LeastAllocated,
    MostAllocated,
    RequestedToCapacityRatio(Shape),
}

#[derive(PartialEq)]
pub(crate) enum ScoredResource {
    Cpu,
    Memory,
    Other(Box<str>),
}

/// Points by percent used, as the corners of a line.
pub(crate) struct Shape(Vec<(i64, i64)>);

impl Default for Scoring {
    fn default() -> Self {
        Self {
            strategy: Strategy::LeastAllocated,
            resources: vec![(ScoredResource::Cpu, 1), (ScoredResource::Memory, 1)],
        }
    }
}

impl Scoring {
    pub(super) fn read(field: &Field<'_>, release: Release) -> Result<Self, Flaw> {
        let mut scoring = Self::default();
        if !field.is_set() {
            return Ok(scoring);
        }
        field.allow(&["type", "resources", "requestedToCapacityRatio"])?;

        let items = field.get("resources").items()?;
        if !items.is_empty() {
            let each = items.iter().map(|item| ScoredResource::read(item, 100));
            scoring.resources = each.collect::<Result<_, _>>()?;
        }

        let ratio = field.get("requestedToCapacityRatio");
        ratio.allow(&["shape"])?;
        let shape = || Shape::read(&ratio.get("shape"));

        scoring.strategy = match field.get("type").one_of(&[
            "LeastAllocated",
            "MostAllocated",
            "RequestedToCapacityRatio",
        ])? {
            "LeastAllocated" => Strategy::LeastAllocated,
            "MostAllocated" => Strategy::MostAllocated,
            _ => Strategy::RequestedToCapacityRatio(shape()?),
        };

        if ratio.is_set() && !matches!(scoring.strategy, Strategy::RequestedToCapacityRatio(_)) {
            ratio.require(
                !release.has(changes::UNUSED_RATIO_IS_REFUSED),
                "is only for the type RequestedToCapacityRatio",
            )?;
            shape()?;
        }
        Ok(scoring)
    }
}

impl ScoredResource {
    /// With its weight.
    pub(super) fn read(item: &Field<'_>, max_weight: i64) -> Result<(Self, i64), Flaw> {
        item.allow(&["name", "weight"])?;
        let weight = item
            .get("weight")
            .integer(0..=max_weight)?
            .unwrap_or(1)
            .max(1);

        let resource = match item.get("name").text()? {
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            name => Self::Other(name.into()),
        };
        Ok((resource, weight))
    }
}

impl Shape {
    /// The emptier, the better.
    pub(super) fn falling() -> Self {
        Self(vec![(0, 100), (100, 0)])
    }

    pub(super) fn read(field: &Field<'_>) -> Result<Self, Flaw> {
        let mut corners = Vec::<(i64, i64)>::new();
        for item in field.items()? {
            item.allow(&["utilization", "score"])?;
            let utilization = item.get("utilization").integer(0..=100)?.unwrap_or(0);
            let score = item.get("score").integer(0..=10)?.unwrap_or(0);

            let rises = corners
                .last()
                .is_none_or(|(before, _)| *before < utilization);
            item.get("utilization")
                .require(rises, "must be higher than the one before")?;
            corners.push((utilization, score * 10));
        }

        field.require(!corners.is_empty(), "needs at least one point")?;
        Ok(Self(corners))
    }

    /// From 0 to 100.
    pub(crate) fn points(&self, used: i64, size: i64) -> i64 {
        let percent = match size {
            ..=0 => 100,
            _ => (i128::from(used.min(size)) * 100 / i128::from(size)) as i64,
        };

        let after = self
            .0
            .partition_point(|(utilization, _)| *utilization < percent);
        let (low, low_points) = self.0[after.saturating_sub(1)];
        let (high, high_points) = self.0[after.min(self.0.len() - 1)];
        low_points + (high_points - low_points) * (percent - low) / (high - low).max(1)
    }
}
