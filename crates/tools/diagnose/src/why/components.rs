//! The rules for a controller or a scheduler that has not acted.

use skiff_meta::time::human_duration;
use skiff_runtime::Time;

use super::analyzer::Analyzer;
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Object, number, text, time};
use crate::kinds::LEASES;

/// A component that has not acted for so many seconds is taken for absent.
pub(super) const GRACE_SECONDS: i64 = 5;

impl Analyzer<'_> {
    /// Reports it if the controller has not seen the spec as it stands.
    pub(super) fn is_unobserved(&mut self, object: &Object) -> bool {
        let is_behind =
            number(&object["status"]["observedGeneration"]) < object.metadata.generation;
        if is_behind {
            self.idle_controller(object.changed(), "acted on the spec");
        }
        is_behind
    }

    pub(super) fn idle_controller(&mut self, since: Option<Time>, task: &str) {
        let cause =
            self.inactive_component(Phase::Controller, "kube-controller-manager", since, task);
        self.report_shared(cause.reason.clone(), || cause);
    }

    /// A component has not done its `task` since `since`. Its Lease, if it has one, says whether it
    /// runs.
    pub(super) fn inactive_component(
        &self,
        phase: Phase,
        component: &str,
        since: Option<Time>,
        task: &str,
    ) -> Cause {
        let (noun, reason) = if phase == Phase::Scheduling {
            ("scheduler", "NoScheduler")
        } else {
            ("controller", "NoController")
        };

        let waited = self.age(since);
        if waited < GRACE_SECONDS {
            return phase.underway(
                &format!("Awaiting{}", &reason[2..]),
                format!("no {noun} has {task} yet"),
            );
        }

        let detail = format!("no {noun} has {task} for {}", human_duration(waited));
        let start = format!("start {component}, or read its log");
        let Ok(lease) = self.cache.get(&LEASES, "kube-system", component) else {
            return phase
                .cause(reason, detail, start)
                .with_recovery(Recovery::Unlikely);
        };

        let (spec, renewed) = (&lease["spec"], self.age(time(&lease["spec"]["renewTime"])));
        if renewed > number(&spec["leaseDurationSeconds"])
            || text(&spec["holderIdentity"]).is_empty()
        {
            let detail = format!(
                "{detail}; the Lease {component} was last renewed {} ago",
                human_duration(renewed)
            );
            return phase
                .cause(reason, detail, start)
                .with_recovery(Recovery::Unlikely);
        }

        let detail = format!(
            "{detail}, though {} holds the Lease {component}",
            text(&spec["holderIdentity"])
        );
        let fix = format!(
            "read the log of {component}: it is behind, lacks a permission, or has this part switched off"
        );
        phase
            .cause(reason, detail, fix)
            .with_recovery(Recovery::Maybe)
    }
}
