//! `skiff upgrade-check`.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use skiff_apiserver::{AuthorizationMode, Backend, Config, KeyPair, Server};
use skiff_diagnose::Input;
use skiff_pki::{Authority, Identity, Purpose};
use skiff_release::{Gate, Settings, Stage, Version};
use skiff_runtime::{ClientOptions, Connection};

use crate::flags::release;
use crate::terminal::{Output, print};

/// The exit status if nothing could be checked.
pub(crate) const BAD_INPUT: u8 = 2;

/// They would call out, or need objects that are only tried and not stored.
const DISABLED_PLUGINS: [&str; 5] = [
    "MutatingAdmissionWebhook",
    "ValidatingAdmissionWebhook",
    "Priority",
    "RuntimeClass",
    "ServiceAccount",
];
/// The keys of what a cluster makes anew by itself.
const TRANSIENT: [&str; 2] = ["events/", "ipaddresses/"];

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The release to upgrade to.
    #[arg(long, default_value_t = Version::NEWEST, value_name = "VERSION")]
    to: Version,
    /// The release to upgrade from [default: the snapshot's, else 1.34]
    #[arg(long, value_name = "VERSION")]
    from: Option<Version>,
    /// Check the manifests in these files or folders, or with - standard input.
    #[arg(short, long, num_args = 1.., required_unless_present = "snapshot", value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Check the objects of a file from `skiff snapshot`.
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
    /// The gates that your cluster switches. Each counts in the releases that let it be switched.
    #[arg(long, value_delimiter = ',', value_parser = release::gate, value_name = "NAME=BOOL")]
    feature_gates: Vec<(String, bool)>,
    /// The form of the answer.
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: Output,
}

pub(crate) async fn run(flags: Flags) -> Result<ExitCode> {
    let manifests = skiff_files::read_all_manifests(&flags.filename)?;
    let mut inputs: Vec<_> = manifests.into_iter().map(Input::from_manifest).collect();

    let mut from = flags.from;
    let mut unreadable = Vec::new();
    if let Some(path) = &flags.snapshot {
        let snapshot = super::snapshot::read(path)?;
        from.get_or_insert(snapshot.kubernetes_version());

        let file = path.display().to_string();
        for (key, object) in skiff_snapshot::objects(&snapshot.into()) {
            match object {
                _ if TRANSIENT.iter().any(|prefix| key.starts_with(prefix)) => {}
                Ok(object) => inputs.push(Input::from_stored(&file, object)),
                Err(why) => unreadable.push((file.clone(), key.to_owned(), why)),
            }
        }
    }

    let from = from.unwrap_or(Version::OLDEST);
    let to = flags.to;
    ensure!(
        from <= to,
        "{to} is older than {from}, so that is no upgrade; check --to"
    );

    let ((_older, old), (_newer, new)) = tokio::try_join!(
        start(from, &flags.feature_gates),
        start(to, &flags.feature_gates)
    )?;
    let mut report = skiff_diagnose::upgrade_check((from, old), (to, new), &inputs).await?;
    for (file, key, why) in unreadable {
        report.add_unreadable(&file, &key, format!("it is encrypted, or {why}"));
    }

    print(&match flags.output {
        Output::Text => report.text(),
        Output::Json => report.json(),
    })?;
    Ok(u8::from(report.has_refusals()).into())
}

/// An empty apiserver in memory that only this process can use.
async fn start(version: Version, gates: &[(String, bool)]) -> Result<(Server, Connection)> {
    let authority = Authority::create(Purpose::Cluster)?;
    let serving = authority.issue(&Identity::server("kube-apiserver", []))?;
    let serving = KeyPair {
        certificate_pem: serving.certificate.into(),
        key_pem: serving.key.into(),
    };

    let memory = Backend::Memory(Default::default());
    let mut config = Config::new((Ipv4Addr::LOCALHOST, 0).into(), memory, serving);
    config.client_ca_pem = Some(authority.certificate().into());
    config.authorization = vec![AuthorizationMode::AlwaysAllow];
    config.admission.disable = DISABLED_PLUGINS.map(String::from).into();
    config.release = settings(version, gates);

    // As lenient as any cluster's flags can be.
    config.allow_privileged = true;
    config.node_port_range = 1..=u16::MAX;
    config.service_ranges = vec!["10.96.0.0/12".parse()?, "fd00::/108".parse()?];

    let server = Server::start(config).await?;
    let user = Identity::ADMINISTRATOR;
    let url = format!("https://{}", server.address());
    let kubeconfig = authority.kubeconfig(&url, &user.name, &authority.issue(&user)?);
    let options = ClientOptions {
        component: "skiff",
        qps: None,
        burst: None,
    };
    Ok((server, Connection::from_yaml(&kubeconfig, options).await?))
}

/// Whoever has objects of a beta version has switched that version on.
fn settings(version: Version, gates: &[(String, bool)]) -> Settings {
    let is_decided = |name: &str| {
        let state = Gate::named(name).map(|gate| gate.state(version));
        state.is_some_and(|state| state.is_locked || state.stage == Stage::Absent)
    };
    let switchable = gates
        .iter()
        .filter(|(name, _)| !name.is_empty() && !is_decided(name));

    Settings {
        version: Some(version),
        feature_gates: switchable.cloned().collect(),
        runtime_config: vec![("api/all".into(), true)],
    }
}
