//! A device's capacities, and how much of each a request consumes.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use skiff_meta::Quantity;
use skiff_release::{Gate, Release};

/// A quantity as the API writes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amount(pub(crate) Quantity);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        text.parse().map(Self).map_err(D::Error::custom)
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&self.0)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Capacity {
    pub(crate) value: Amount,
    request_policy: Option<Box<Policy>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Policy {
    default: Option<Amount>,
    /// In ascending order.
    valid_values: Vec<Amount>,
    valid_range: Option<Range>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Range {
    min: Amount,
    max: Option<Amount>,
    step: Option<Amount>,
}

impl Capacity {
    /// The least that its policy allows of at least `requested`. `None` if there is no such amount.
    pub(crate) fn consumed(&self, requested: Option<Amount>, release: Release) -> Option<Quantity> {
        let Some(policy) = &self.request_policy else {
            return Some(requested.unwrap_or(self.value).0);
        };
        let Some(requested) = requested else {
            return Some(policy.default.unwrap_or(self.value).0);
        };

        if let Some(range) = &policy.valid_range {
            let rounded = range.round_up(requested, release)?;
            return range
                .max
                .is_none_or(|max| rounded <= max.0)
                .then_some(rounded);
        }
        if policy.valid_values.is_empty() {
            return Some(requested.0);
        }

        let enough = policy
            .valid_values
            .iter()
            .find(|valid| **valid >= requested);
        enough.map(|valid| valid.0)
    }
}

impl Range {
    fn round_up(&self, requested: Amount, release: Release) -> Option<Quantity> {
        if requested < self.min {
            return Some(self.min.0);
        }
        let Some(step) = self.step else {
            return Some(requested.0);
        };

        let is_fractional = release.on(Gate::DRAFractionalCapacityRange)
            && !(step.0.is_whole() && self.min.0.is_whole());
        let units = if is_fractional {
            Quantity::milli
        } else {
            Quantity::whole
        };
        let from_units = if is_fractional {
            Quantity::from_milli
        } else {
            Quantity::from_whole
        };

        let min = units(self.min.0);
        let size = units(step.0).max(1);
        let above = units(requested.0).checked_sub(min)?;
        let steps = above.checked_add(size - 1)? / size;
        let rounded = min.checked_add(steps.checked_mul(size)?)?;

        // A sum has the suffixes of its first part, and Kubernetes writes this one in the step's.
        Some(step.0 + from_units(rounded - size))
    }
}
