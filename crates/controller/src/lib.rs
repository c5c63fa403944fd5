//! The controller manager: loops that drive objects towards what their specs ask for.

mod aggregation;
mod autoscaler;
mod certificates;
mod cron_job;
mod daemon_set;
mod deployment;
mod devices;
mod disruption;
mod endpoints;
mod garbage;
mod history;
mod job;
mod keys;
mod manager;
mod matching;
mod model;
mod namespace;
mod nodes;
mod options;
mod ownership;
mod pod_control;
mod policy_status;
mod quota;
mod replica_set;
mod roster;
mod scale;
mod service_account;
mod service_cidr;
mod stateful_set;
mod volumes;
mod writes;

use skiff_runtime::Connection;
use tokio_util::sync::CancellationToken;

use crate::manager::Manager;

pub use certificates::{Authority, Signers};
pub use keys::{BadKey, SigningKey};
pub use options::{Autoscaling, NodeMonitoring, Options};
pub use roster::{BadSelection, Selection};
pub use skiff_runtime::Crashed as Error;

/// Runs the chosen controllers until `stop` is cancelled. While the apiserver is away, they wait for it.
pub async fn run(
    connection: Connection,
    mut options: Options,
    stop: CancellationToken,
) -> Result<(), Error> {
    options.root_ca_pem = options
        .root_ca_pem
        .or_else(|| service_account::root_ca::bundle(connection.authorities()));
    let starts = options.controllers.starts();
    let mut manager = Manager::new(connection, options);
    starts.into_iter().for_each(|start| start(&mut manager));
    manager.start_feeds().run_until(&stop).await
}

/// A test's object: `base` with `changes` merged over it.
#[cfg(test)]
fn fixture<T: serde::de::DeserializeOwned>(
    mut base: serde_json::Value,
    changes: serde_json::Value,
) -> T {
    fn merge(base: &mut serde_json::Value, changes: serde_json::Value) {
        match changes {
            serde_json::Value::Object(fields) if !(fields.is_empty() && base.is_null()) => {
                fields
                    .into_iter()
                    .for_each(|(name, value)| merge(&mut base[name], value));
            }
            other => *base = other,
        }
    }
    merge(&mut base, changes);
    serde_json::from_value(base).unwrap()
}
