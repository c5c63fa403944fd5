//! `skiff probe`: a health check for an image that has no other program.

use std::time::Duration;

use anyhow::{Result, anyhow};
use skiff_callout::{Credentials, Endpoint};

use crate::flags::duration;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// What to get. As in a kubelet's probe, no credentials are sent and any certificate will do.
    url: String,
    /// How long to wait for the answer.
    #[arg(long, default_value = "3s", value_parser = duration, value_name = "DURATION")]
    timeout: Duration,
}

pub(crate) async fn run(flags: Flags) -> Result<()> {
    let endpoint = Endpoint::new(
        &flags.url,
        &Credentials {
            trusts_anyone: true,
            ..Credentials::default()
        },
    )?;
    endpoint
        .get(flags.timeout)
        .await
        .map(drop)
        .map_err(|error| anyhow!("the probe failed: {error}"))
}
