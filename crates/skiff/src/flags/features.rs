//! `--feature-gates` and `--runtime-config`. skiff can switch neither, so it takes only what is already so.

use crate::flags::boolean;

/// Those of Kubernetes, as `NAME=DEFAULT`.
const GATES: &str = include_str!("feature-gates.txt");

#[derive(clap::Args)]
pub(crate) struct Gates {
    /// Features are as in Kubernetes 1.34 by default, and any other setting is refused.
    #[arg(long = "feature-gates", value_delimiter = ',', value_parser = gate, value_name = "NAME=BOOL")]
    _feature_gates: Vec<()>,
}

fn gate(text: &str) -> Result<(), String> {
    if text.trim().is_empty() {
        return Ok(());
    }
    let (name, value) = text
        .split_once('=')
        .ok_or("write NAME=true or NAME=false")?;
    let name = name.trim().trim_start_matches("kube:");
    let default = GATES
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    let default = default.ok_or_else(|| format!("Kubernetes 1.34 has no feature gate {name}"))?;
    if name == "AllBeta" {
        return Err(
            "skiff cannot switch the beta features, of which some are on and some off".into(),
        );
    }
    match boolean(value.trim())? == boolean(default)? {
        true => Ok(()),
        false => Err(format!("skiff works only as with {name}={default}")),
    }
}

/// One item of `--runtime-config`.
pub(crate) fn api_version(text: &str) -> Result<(), String> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    let name = name.trim();
    let is_wanted = value.is_empty() || boolean(value.trim())?;
    let (group, version) = name
        .trim_start_matches("api/")
        .split_once('/')
        .unwrap_or(("", name.trim_start_matches("api/")));
    let is_served = match name {
        // All of skiff's are stable, so these two name none.
        "" | "api/alpha" | "api/beta" => return Ok(()),
        "api/all" | "api/ga" => true,
        _ => skiff_apiserver::is_builtin(group, version.split('/').next().unwrap_or_default()),
    };
    match (is_served, is_wanted) {
        (true, false) => Err(format!("skiff cannot switch {name} off")),
        (false, true) => Err(format!("skiff does not serve {name}")),
        _ => Ok(()),
    }
}
