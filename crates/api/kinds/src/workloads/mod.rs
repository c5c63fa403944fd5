//! The kinds that own pods, and their disruption budgets.

mod controller_revision;
mod cron_job;
mod daemon_set;
mod deployment;
mod disruption_budget;
mod job;
mod job_spec;
mod job_status;
mod owner;
mod replica_set;
mod stateful_set;

use crate::Family;

pub(crate) const FAMILY: Family = Family {
    resources: |_| {
        vec![
            controller_revision::resource(),
            cron_job::resource(),
            daemon_set::resource(),
            deployment::resource(),
            disruption_budget::resource(),
            job::resource(),
            replica_set::resource(),
            replica_set::replication_controller(),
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
    gated: &[],
};
