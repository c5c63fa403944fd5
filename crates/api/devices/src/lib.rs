//! Dynamic resource allocation: which devices a pod's ResourceClaims get on a node, or why they get
//! none. Nothing here does I/O or reads a clock.
//!
//! An [`Inventory`] is told of each DeviceClass, ResourceSlice, DeviceTaintRule and allocation. A
//! [`Demand`] is the claims of one pod, ready to be tried on many nodes. The scheduler asks it for
//! a [`Choice`] of devices, and `skiff why` for the [`Shortfall`].
//!
//! ```
//! use serde_json::{from_value, json};
//! use skiff_devices::{ClaimSpec, Demand, Inventory};
//!
//! # struct Node;
//! # impl skiff_rules::node_affinity::Node for Node {
//! #     fn name(&self) -> &str { "node-1" }
//! #     fn label(&self, _: &str) -> Option<&str> { None }
//! # }
//! let mut inventory = Inventory::default();
//! inventory.set_class(&"gpu".into(), Some(Default::default()));
//!
//! let pool = json!({"name": "node-1", "resourceSliceCount": 1});
//! let slice = json!({"driver": "example.com", "pool": pool, "nodeName": "node-1", "devices": [{"name": "gpu-0"}]});
//! inventory.set_slice(&"slice".into(), Some(from_value(slice)?));
//!
//! let request = json!({"name": "one", "exactly": {"deviceClassName": "gpu", "count": 1}});
//! let claim: ClaimSpec = from_value(json!({"devices": {"requests": [request]}}))?;
//! let demand = Demand::new(&inventory, [("default/claim".into(), &claim)])?;
//!
//! let choice = demand.choose(&Node, &mut 1000)?.expect("the device is free");
//! let allocations = choice.allocations("node-1", &mut String::new);
//! assert_eq!(&*allocations[0].devices.results[0].device, "gpu-0");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Start reading at `search.rs`.

mod allocation;
mod capacity;
mod changes;
mod choice;
mod demand;
mod error;
mod extended;
mod inventory;
mod pool;
mod search;
mod selectors;
mod shortfall;
mod slice;
mod spec;
mod taints;
#[cfg(test)]
mod tests;
mod text;

pub use allocation::{AllocatedDevice, Allocation, BindingProgress, ClaimStatus, Consumer};
pub use choice::Choice;
pub use demand::Demand;
pub use error::AllocationError;
pub use extended::{ContainerRequests, ExtendedClaim, RequestMapping};
pub use inventory::{Freed, Inventory};
pub use shortfall::{Obstacle, Shortfall};
pub use slice::SliceSpec;
pub use spec::{ClaimSpec, ClassSpec};
pub use taints::{DeviceTaint, TaintRuleSpec, taint_rules_version};
pub use text::Text;

/// Keeps an allocated claim until its devices have been given back.
pub const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
