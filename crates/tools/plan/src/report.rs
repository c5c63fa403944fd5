//! One plan or several side by side, as JSON or as a page. `text.rs` has the form for a terminal.

use std::collections::BTreeMap;

use serde::Serialize;
use skiff_diagnose::picture::{self, Cause, Headroom, Node, Picture, Pod, Sample, Verdict};
use skiff_diagnose::wording;
use skiff_runtime::Time;

use crate::Plan;

/// The plans of one scenario, one for each configuration of the scheduler.
pub struct Report {
    pub(crate) plans: Vec<Plan>,
}

/// Several plans in JSON.
#[derive(Serialize)]
struct Comparison<'a> {
    fits: bool,
    /// The most in any of them.
    pending: usize,
    plans: Vec<Document<'a>>,
}

/// One plan in JSON.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    #[serde(flatten)]
    plan: &'a Plan,
    causes: &'a [Cause],
    notes: &'a [String],
    /// The tightest moment, which the next four are of.
    time: Time,
    headroom: &'a Headroom,
    pending_pods: &'a [Pod],
    nodes: &'a [Node],
    /// The node of each pod.
    placements: BTreeMap<String, &'a str>,
    samples: &'a [Sample],
}

impl Report {
    /// In the order in which they are to be shown.
    pub fn new(plans: Vec<Plan>) -> Self {
        Self { plans }
    }

    /// Whether everything fits in each of them.
    pub fn fits(&self) -> bool {
        self.plans.iter().all(|plan| plan.fits)
    }

    /// One JSON object.
    pub fn json(&self) -> String {
        let plans: Vec<_> = self.plans.iter().map(Document::of).collect();
        if let [only] = &plans[..] {
            return wording::json(only);
        }

        let pending = self.plans.iter().map(|plan| plan.pending).max();
        wording::json(&Comparison {
            fits: self.fits(),
            pending: pending.unwrap_or_default(),
            plans,
        })
    }

    /// One page that needs no other file.
    pub fn html(&self) -> String {
        let picture = |plan: &Plan| Picture {
            title: plan.title.clone(),
            verdict: Some(Verdict {
                is_good: plan.fits,
                text: plan.verdict(),
            }),
            ..plan.picture.clone()
        };
        let pictures: Vec<_> = self.plans.iter().map(picture).collect();
        picture::page("Capacity plan", &pictures)
    }
}

impl<'a> Document<'a> {
    fn of(plan: &'a Plan) -> Self {
        let picture = &plan.picture;
        let placements = picture.nodes.iter().flat_map(|node| {
            let placement = |pod: &Pod| (format!("{}/{}", pod.namespace, pod.name), &*node.name);
            node.pods.iter().map(placement)
        });

        Self {
            plan,
            causes: &picture.causes,
            notes: &picture.notes,
            time: picture.time,
            headroom: &picture.headroom,
            pending_pods: &picture.pending,
            nodes: &picture.nodes,
            placements: placements.collect(),
            samples: &picture.samples,
        }
    }
}
