//! Pods and Nodes, reduced to what placing a pod needs.

mod node;
mod pod;
mod resources;
mod rules;

pub(crate) use node::Node;
pub(crate) use pod::{HostPort, Pod};
pub(crate) use resources::Resources;
pub(crate) use rules::{PodTerm, Spread};
