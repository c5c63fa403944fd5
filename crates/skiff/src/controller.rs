//! `skiff controller`.

use skiff_controller::Options;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    #[command(flatten)]
    pub(crate) client: crate::clients::Flags,
}

impl Flags {
    pub(crate) fn options(&self) -> anyhow::Result<Options> {
        Ok(Options::default())
    }
}
