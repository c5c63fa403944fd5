//! The answer for one cluster.

use std::collections::BTreeMap;

use serde::Serialize;
use skiff_diagnose::picture::{Picture, Waits};
use skiff_diagnose::wording::count;
use skiff_runtime::Time;

use crate::census::Scaling;

/// What became of one cluster in one scenario.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// What tells it from others, such as the file of its scheduler's configuration.
    #[serde(rename = "schedulerConfig", skip_serializing_if = "String::is_empty")]
    pub title: String,
    /// Whether every pod had a place throughout.
    pub fits: bool,
    /// How many pods had no node at the tightest moment, unless all waits were short.
    pub(crate) pending: usize,
    /// How many had not been created then, and how many were removed for good at any time.
    pub(crate) missing: usize,
    /// How many were evicted or refused by their nodes.
    pub(crate) evicted: usize,
    /// How many of the manifests' own objects were not admitted.
    pub(crate) refused: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) size: Option<Size>,
    pub(crate) start: Time,
    pub(crate) end: Time,
    /// The seconds for which it was asked to run.
    #[serde(skip)]
    pub(crate) duration: Option<i64>,
    pub(crate) lost_nodes: Vec<String>,
    /// By name.
    pub(crate) shortages: Vec<Shortage>,
    pub(crate) peaks: Peaks,
    pub(crate) waits: Waits,
    pub(crate) autoscalers: Vec<Scaling>,
    /// Of the tightest moment, with the samples and causes of the whole run.
    #[serde(skip)]
    pub(crate) picture: Picture,
    /// At the end, without those that belong to their nodes.
    #[serde(skip)]
    pub(crate) movable_pods: usize,
}

/// The outcome of sizing a pool.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Size {
    pub(crate) pool: String,
    /// The fewest that suffice, if any count does.
    pub(crate) nodes: Option<usize>,
    pub(crate) in_profile: usize,
    /// Whether each count that was tried sufficed.
    pub(crate) tried: BTreeMap<usize, bool>,
}

/// The pods of one workload that had no place.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Shortage {
    pub(crate) workload: String,
    /// The most at any one time.
    pub(crate) pending: usize,
    pub(crate) missing: usize,
    pub(crate) evicted: usize,
    /// When it first counted.
    pub(crate) from: Time,
    /// When it was last over, or else the time of the last look.
    pub(crate) until: Time,
}

/// The most of each thing at any one time. Amounts are by resource.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Peaks {
    /// For however short a time.
    pub(crate) pending: Peak,
    pub(crate) requested: BTreeMap<String, Peak>,
    pub(crate) used: BTreeMap<String, Peak>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Peak {
    pub(crate) amount: i64,
    /// When it was first reached.
    pub(crate) time: Time,
}

impl Shortage {
    pub(crate) fn new(workload: &str, from: Time) -> Self {
        Self {
            workload: workload.into(),
            from,
            ..Self::default()
        }
    }
}

impl Peak {
    pub(crate) fn raise(&mut self, other: Self) {
        if other.amount > self.amount || self.time == Time::default() {
            *self = other;
        }
    }
}

impl Plan {
    /// The answer in a sentence, or with `--size` in two.
    pub(crate) fn verdict(&self) -> String {
        let Some(Size {
            pool,
            nodes,
            in_profile,
            tried,
        }) = &self.size
        else {
            return match self.fits {
                true => "Everything fits.".into(),
                false => format!("It does not fit: {}.", self.failures()),
            };
        };

        match nodes {
            Some(nodes) => format!(
                "Everything fits with {} in pool {pool}. The profile has {in_profile}.",
                count(nodes, "node")
            ),
            None => format!(
                "No count of nodes in pool {pool} suffices. With {}: {}.",
                tried.keys().max().unwrap_or(in_profile),
                self.failures()
            ),
        }
    }

    fn failures(&self) -> String {
        let counts = [
            (self.pending, "pod", "Pending"),
            (self.missing, "pod", "missing"),
            (self.evicted, "pod", "evicted"),
            (self.refused, "object", "refused"),
        ];
        let phrases: Vec<_> = counts
            .into_iter()
            .filter(|(number, ..)| *number > 0)
            .map(|(number, noun, state)| format!("{} {state}", count(number, noun)))
            .collect();
        phrases.join(", ")
    }
}
