//! The flags that shape simulated nodes, for `up`, `plan` and `kubelet`.

use std::path::PathBuf;

use skiff_kubelet_stub::Profile;

#[derive(clap::Args)]
#[group(id = "simulation")]
pub(crate) struct Flags {
    /// How many plain simulated nodes there are [default: 3, or none if the profile has pools]
    #[arg(long, value_name = "N")]
    nodes: Option<usize>,
    /// Node pools and how simulated pods behave: a YAML file, instant, realistic or charts [default: instant]
    #[arg(long, value_name = "FILE|NAME")]
    profile: Option<PathBuf>,
}

impl Flags {
    pub(crate) fn apply_to(&self, options: &mut skiff_cluster::Options) -> anyhow::Result<()> {
        (options.nodes, options.profile) = self.load()?;
        options.nodes_besides_imported = self.insists_on_nodes();
        Ok(())
    }

    /// Whether the number of plain nodes was asked for, so that imported ones do not take their place.
    pub(crate) fn insists_on_nodes(&self) -> bool {
        self.nodes.is_some()
    }

    /// The number of plain nodes, and the profile.
    pub(crate) fn load(&self) -> anyhow::Result<(usize, Profile)> {
        let profile = self
            .profile
            .as_ref()
            .map(Profile::load)
            .transpose()?
            .unwrap_or_default();
        Ok((
            self.nodes
                .unwrap_or(if profile.pooled_nodes() == 0 { 3 } else { 0 }),
            profile,
        ))
    }
}
