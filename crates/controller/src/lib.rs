//! The controller manager: loops that drive objects towards what their specs ask for. It reaches
//! the cluster through the API only. [`run`] starts the controllers that [`Options`] selects.
//!
//! A controller has three parts. Its `start` function says which changes put which keys into its
//! work queue. Its `Reconcile` implementation syncs one key: it reads the informers, and writes. In
//! the larger ones, a pure `plan` function in between decides what to write, and has the table
//! tests. Start reading at `job/ttl.rs`, which is a whole controller in a page, and then at
//! `deployment/`.
//!
//! # Adding a controller
//!
//! 1. Add a module to the list of controllers below. `job/ttl.rs` is the one to copy.
//! 2. Use the types in `model/`, or declare a struct with just the fields that you read and pass it
//!    to `watched!`. The `Manager` then shares one informer for that type among all controllers.
//!    `service_account/tokens.rs` shows how to watch only some objects of a resource.
//! 3. Write `start` and `Reconcile`. Where repeating a write would do harm, as with a create,
//!    await `caught_up` on that informer, so that a sync sees the writes of the one before it. An
//!    error is retried with back-off.
//! 4. Add an entry to `CONTROLLERS` in `registry.rs`, and take its names out of `UNIMPLEMENTED`
//!    there. A setting goes into `Options`, and from that entry to your `start`. Every entry runs
//!    by default, unless it is in `ONLY_IF_NAMED`.
//!    A controller is left out if the server does not serve a resource that it watches.
//! 5. If it creates or updates a new resource, allow that in the role `skiff:controller-manager`
//!    (`crates/server/auth/policy/skiff.txt`).
//! 6. Test its decisions beside the code, and the whole of it in
//!    `crates/skiff/tests/it/controllers.rs`. Describe it in `docs/reference/controllers.md`.

#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

// The controllers.
mod aggregation;
mod autoscaler;
mod bootstrap;
mod certificates;
mod cron_job;
mod daemon_set;
mod deployment;
mod device_taints;
mod disruption;
mod endpoints;
mod garbage;
mod job;
mod migration;
mod namespace;
mod nodes;
mod pod_group;
mod policy_status;
mod quota;
mod replica_set;
mod resource_claim;
mod service_account;
mod service_cidr;
mod stateful_set;
mod volumes;

// What they share.
mod changes;
mod history;
mod keys;
mod manager;
mod matching;
mod model;
mod options;
mod ownership;
mod pod_control;
mod registry;
mod scale;
mod settings;
mod writes;

use futures::future::BoxFuture;
use skiff_runtime::Connection;
use tokio_util::sync::CancellationToken;

use crate::manager::Manager;

pub use crate::volumes::provisioner::StorageStandIns;
pub use certificates::{Authority, Signers};
pub use keys::{BadKey, SigningKey};
pub use nodes::cidrs::{BadMask, ClusterCidr, NodeCidrs};
pub use options::Options;
pub use registry::{BadSelection, Selection};
pub use settings::{Autoscaling, NodeMonitoring};
pub use skiff_runtime::Crashed as Error;

/// Runs the chosen controllers until `stop` is cancelled. While the apiserver is away, they wait
/// for it.
pub fn run(
    connection: Connection,
    mut options: Options,
    stop: CancellationToken,
) -> BoxFuture<'static, Result<(), Error>> {
    // An `async fn` would be compiled anew in each crate that awaits it.
    Box::pin(async move {
        options.root_ca_pem = options
            .root_ca_pem
            .or_else(|| service_account::root_ca::bundle(connection.authorities()));

        let mut manager = Manager::new(connection, options.release);
        options.controllers.start(&mut manager, &options);
        manager.start_informers().run_until(&stop).await
    })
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
                for (name, value) in fields {
                    merge(&mut base[name], value);
                }
            }
            other => *base = other,
        }
    }

    merge(&mut base, changes);
    skiff_runtime::from_serde(&base).unwrap()
}
