//! The rules that Kubernetes defines once and several components need. Nothing here does I/O or
//! reads a clock.
//!
//! | Module | The question that it answers | Who asks |
//! |---|---|---|
//! | [`requests`] | How much does a pod request in all? | Validation, admission, the scheduler, the kubelet, the autoscaler, `skiff why` |
//! | [`quota`] | What does an object use of a ResourceQuota? | Admission, the quota controller |
//! | [`volumes`] | Can this claim be bound to that volume? | The volume binder, the scheduler, `skiff why` |
//! | [`taints`] | Does a pod tolerate a taint? | The scheduler, the kubelet, controllers, `skiff why` |
//! | [`node_affinity`] | Does a node selector pick a node? | The same |
//! | [`host_ports`] | Can two ports be open on one node? | The scheduler, the kubelet |
//!
//! Each component keeps objects in types of its own, so a rule takes a small trait or a borrowed
//! view, and nothing is converted. [`requests`] is a good place to start reading.

mod changes;
pub mod host_ports;
pub mod node_affinity;
pub mod quota;
pub mod requests;
pub mod taints;
pub mod volumes;

use skiff_meta::BigQuantity;
use skiff_value::Value;

/// The items of a list. An absent list has none.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn quantity(value: &Value) -> Option<BigQuantity> {
    value.as_str()?.parse().ok()
}
