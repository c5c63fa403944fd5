//! The settings of single controllers. The defaults are those of kube-controller-manager.

use std::time::Duration;

/// The settings of the node lifecycle controller.
#[derive(Clone, Copy, Debug)]
pub struct NodeMonitoring {
    /// Nodes are judged at multiples of this.
    pub period: Duration,
    /// For how long a node may be silent.
    pub grace: Duration,
    /// The same for a node that has never reported.
    pub startup_grace: Duration,
    /// How many nodes a second get a `NoExecute` taint in each zone.
    pub eviction_rate: f64,
    /// The same in a large zone that is unhealthy. In a small one, none do.
    pub secondary_eviction_rate: f64,
    /// A zone with more nodes is large.
    pub large_zone: usize,
    /// A zone is unhealthy if this share of its nodes, and at least three, are not ready.
    pub unhealthy_share: f64,
}

impl Default for NodeMonitoring {
    fn default() -> Self {
        let [period, grace, startup_grace] = [5, 50, 60].map(Duration::from_secs);
        Self {
            period,
            grace,
            startup_grace,
            eviction_rate: 0.1,
            secondary_eviction_rate: 0.01,
            large_zone: 50,
            unhealthy_share: 0.55,
        }
    }
}

/// The settings of the autoscaler.
#[derive(Clone, Copy, Debug)]
pub struct Autoscaling {
    /// How often metrics are read.
    pub period: Duration,
    /// The window for scaling down, where a behaviour names none.
    pub downscale_stabilization: Duration,
    /// How far usage may be from its target, as a share, before anything happens.
    pub tolerance: f64,
    /// For so long after its start, a pod's CPU counts only if it was ready when sampled.
    pub cpu_initialization: Duration,
    /// A pod whose readiness last changed within this of its start has never been ready.
    pub initial_readiness_delay: Duration,
}

impl Default for Autoscaling {
    fn default() -> Self {
        let [
            period,
            downscale_stabilization,
            cpu_initialization,
            initial_readiness_delay,
        ] = [15, 300, 300, 30].map(Duration::from_secs);

        Self {
            period,
            downscale_stabilization,
            tolerance: 0.1,
            cpu_initialization,
            initial_readiness_delay,
        }
    }
}
