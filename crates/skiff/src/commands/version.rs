//! `skiff version`.

use std::env::consts::{ARCH, OS};

use serde_json::json;
use skiff_release::Version;

use crate::terminal::{Output, print};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The form of the output.
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Output,
}

pub(crate) fn run(flags: Flags) -> std::io::Result<()> {
    let own = env!("CARGO_PKG_VERSION");
    let platform = format!("{OS}/{ARCH}");
    let releases: Vec<_> = Version::ALL.iter().map(|it| it.git_version()).collect();
    let newest = Version::NEWEST.git_version();

    print(&match flags.output {
        Output::Text => format!(
            "skiff {own} on {platform}\nKubernetes {}; a new cluster is {newest}\n",
            releases.join(", ")
        ),
        Output::Json => {
            let facts = json!({
                "version": own,
                "platform": platform,
                "kubernetesVersions": releases,
                "defaultKubernetesVersion": newest,
            });
            format!("{facts:#}\n")
        }
    })
}
