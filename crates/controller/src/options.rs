//! What the controllers can be told. The defaults are those of kube-controller-manager.

use crate::settings::{Autoscaling, NodeMonitoring};
use crate::{NodeCidrs, Selection, Signers, SigningKey};

/// Which controllers run, and how.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Whose controllers these are.
    pub release: skiff_release::Release,
    /// The controllers to run.
    pub controllers: Selection,
    /// Goes into `kube-root-ca.crt` and token Secrets. Without it, that ConfigMap is not published.
    pub root_ca_pem: Option<String>,
    /// Without it, token Secrets are not filled in.
    pub token_key: Option<SigningKey>,
    /// Who signs approved certificate requests.
    pub signers: Signers,
    /// When a node counts as lost, and how fast its pods go.
    pub nodes: NodeMonitoring,
    /// The ranges from which nodes get their pods' addresses.
    pub node_cidrs: NodeCidrs,
    /// Whether a volume that is still mounted is taken from a node that is not ready, after six
    /// minutes.
    pub force_detach_on_timeout: bool,
    /// How many ended pods are kept. With 0, all are.
    pub terminated_pod_threshold: usize,
    /// For HorizontalPodAutoscalers.
    pub autoscaling: Autoscaling,
    /// For the simulated provisioner.
    pub storage_stand_ins: crate::StorageStandIns,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            release: Default::default(),
            controllers: Selection::default(),
            root_ca_pem: None,
            token_key: None,
            signers: Signers::default(),
            nodes: NodeMonitoring::default(),
            node_cidrs: NodeCidrs::default(),
            force_detach_on_timeout: true,
            terminated_pod_threshold: 12_500,
            autoscaling: Autoscaling::default(),
            storage_stand_ins: Default::default(),
        }
    }
}
