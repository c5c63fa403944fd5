//! How a run can fail.

/// Why a run did not start or did not finish, in one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The kubeconfig is of no use.
    #[error(transparent)]
    Connect(#[from] skiff_runtime::ConnectError),
    /// The target is not on loopback, and the user has not agreed to load it.
    #[error("{0} is not on loopback; pass --yes to put it under load")]
    Unconfirmed(String),
    /// The target is a proxy such as `kubectl proxy`, and the user has not agreed to load what is behind it.
    #[error("{0} is a proxy that may lead to any cluster; pass --yes to put that under load")]
    UnconfirmedProxy(String),
    /// A request that a workload depends on failed.
    #[error("cannot {0}: {1}")]
    SetUp(&'static str, String),
    /// The target lacks something that a workload needs.
    #[error("{0}")]
    Unfit(String),
    /// Objects remain on the target.
    #[error(
        "cannot clean up: {0}; remove what has the label app.kubernetes.io/managed-by=skiff-bench"
    )]
    CleanUp(String),
    /// A file is not a report that this version reads.
    #[error("{0}")]
    Report(String),
    /// A task panicked.
    #[error("the load tester crashed: {0}")]
    Crashed(#[from] tokio::task::JoinError),
    /// Ctrl-C.
    #[error("interrupted")]
    Interrupted,
}
