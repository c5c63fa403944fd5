//! The kinds that own pods, and their disruption budgets.

mod changes;
mod controller_revision;
mod cron_job;
mod daemon_set;
mod deployment;
mod disruption_budget;
mod job;
mod job_spec;
mod job_status;
mod job_update;
mod owner;
#[cfg(test)]
mod release_tests;
mod replica_set;
mod stateful_set;

use skiff_release::Gate;

use crate::Family;
use crate::engine::gated::GatedField;

pub(crate) const FAMILY: Family = Family {
    resources: |release| {
        vec![
            controller_revision::resource(),
            cron_job::resource(),
            daemon_set::resource(),
            deployment::resource(),
            disruption_budget::resource(),
            job::resource(release),
            replica_set::resource(),
            replica_set::replication_controller(release),
            stateful_set::resource(),
        ]
    },
    defaults: &[
        cron_job::DEFAULTS,
        daemon_set::DEFAULTS,
        deployment::DEFAULTS,
        job::DEFAULTS,
        replica_set::DEFAULTS,
        stateful_set::DEFAULTS,
    ],
    gated: &[
        GatedField(
            "apps.v1.DeploymentStatus",
            "terminatingReplicas",
            &[Gate::DeploymentReplicaSetTerminatingReplicas],
        ),
        GatedField(
            "apps.v1.ReplicaSetStatus",
            "terminatingReplicas",
            &[Gate::DeploymentReplicaSetTerminatingReplicas],
        ),
    ],
};
