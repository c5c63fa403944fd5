//! The library as tests use it.

mod apply;
mod faults;
mod lifetime;
mod simulation;
mod snapshots;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use skiff_cluster::Options;

/// Only the apiserver has work to do.
fn bare() -> Options {
    let mut options = Options::default();
    options.nodes = 0;
    options.controllers = Vec::new();
    options
}

fn config_map(name: &str) -> ConfigMap {
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(name.into()),
            ..Default::default()
        },
        ..Default::default()
    }
}
