//! The controller, the scheduler and the simulated nodes of a site, as processes.

use anyhow::Result;

use super::{Process, Site, Store};

const COMPONENTS: [(&str, &str); 3] = [
    (
        "controller",
        "--leader-elect=false --root-ca-file=apiserver.crt",
    ),
    ("scheduler", "--leader-elect=false"),
    ("kubelet", "--nodes=5"),
];

impl Site {
    /// They use the first apiserver.
    pub(crate) fn start_components(&self, store: &Store) -> Result<Vec<Process>> {
        let folder = self.folder.path();
        std::fs::write(folder.join("kubeconfig"), &self.apiservers[0].kubeconfig)?;

        let start = |(name, flags): (&str, &str)| {
            let arguments = format!(
                "{name} --kubeconfig=kubeconfig --bind-address=127.0.0.1 --secure-port=0 {flags}"
            );
            Process::start(name, &store.skiff, &arguments, folder)
        };
        COMPONENTS.into_iter().map(start).collect()
    }
}
