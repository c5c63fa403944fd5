//! `skiff pki`.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf, absolute};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use skiff_pki::{Deployment, Folder, Owner, Validity};

use crate::flags::{duration, host};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Gets a folder for each component, and one for the authorities.
    #[arg(long, default_value = ".skiff/pki", value_name = "DIR")]
    dir: PathBuf,
    /// Give the components' folders to this user and group.
    #[arg(long, value_parser = owner, value_name = "UID:GID")]
    owner: Option<Owner>,
    /// Where the components reach the apiserver.
    #[arg(long, default_value = "https://apiserver:6443", value_parser = server, value_name = "URL")]
    server: Server,
    /// Where the administrator does.
    #[arg(long, default_value = "https://127.0.0.1:6443", value_parser = server, value_name = "URL")]
    admin_server: Server,
    /// Names and addresses of the apiserver, besides those in the two URLs.
    #[arg(long, value_delimiter = ',', value_parser = host, value_name = "HOSTS")]
    apiserver_hosts: Vec<String>,
    /// Names and addresses of etcd's members, besides etcd.
    #[arg(long, value_delimiter = ',', value_parser = host, value_name = "HOSTS")]
    etcd_hosts: Vec<String>,
    /// A real node, and more names and addresses of it. It gets the folder node-NAME; may be repeated.
    #[arg(long = "node", value_parser = node, value_name = "NAME[=HOSTS]")]
    nodes: Vec<(String, Vec<String>)>,
    /// Where the administrator's kubeconfig is written [default: kubeconfig in --dir]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Give the kubeconfig to this file's owner, and so the folders that lead to it from this file's.
    #[arg(long, value_name = "FILE")]
    kubeconfig_owner_of: Option<PathBuf>,
    /// How long a certificate lasts.
    #[arg(long, default_value = "8760h", value_parser = duration, value_name = "DURATION")]
    lifetime: Duration,
    /// A certificate that has less than this left is renewed.
    #[arg(long, default_value = "4380h", value_parser = duration, value_name = "DURATION")]
    renew_before: Duration,
}

#[derive(Clone)]
struct Server {
    url: String,
    host: String,
}

pub(crate) fn run(flags: Flags) -> Result<()> {
    ensure!(
        !flags.lifetime.is_zero(),
        "--lifetime must be longer than 0"
    );
    let kubeconfig = absolute(
        flags
            .kubeconfig
            .unwrap_or_else(|| flags.dir.join("kubeconfig")),
    )?;

    let deployment = Deployment {
        path: flags.dir,
        owner: flags.owner,
        server: flags.server.url,
        admin_server: flags.admin_server.url,
        apiserver_hosts: [
            flags.apiserver_hosts,
            vec![flags.server.host, flags.admin_server.host],
        ]
        .concat(),
        etcd_hosts: flags.etcd_hosts,
        nodes: flags.nodes.into_iter().collect(),
        validity: Validity {
            lifetime: flags.lifetime,
            renew_before: flags.renew_before,
        },
    };

    let administrator = deployment.write()?;

    let owner_of = flags.kubeconfig_owner_of.map(absolute).transpose()?;
    export(&administrator, &kubeconfig, owner_of.as_deref())
}

/// Writes the kubeconfig. With `owner_of`, it and its folders get the owner of that file.
fn export(kubeconfig: &str, path: &Path, owner_of: Option<&Path>) -> Result<()> {
    let (Some(folder), Some(name)) = (
        path.parent(),
        path.file_name().and_then(|name| name.to_str()),
    ) else {
        bail!("{} cannot be a file; check --kubeconfig", path.display());
    };

    let mut owner = None;
    if let Some(model) = owner_of {
        let unreadable = |error| {
            anyhow!(
                "cannot read {}: {error}; check --kubeconfig-owner-of",
                model.display()
            )
        };
        let metadata = model.metadata().map_err(unreadable)?;
        let top = model.parent().unwrap_or(model);
        ensure!(
            folder.starts_with(top),
            "--kubeconfig must be under {}, as --kubeconfig-owner-of is",
            top.display()
        );
        owner = Some((metadata.uid(), metadata.gid()));

        // A container engine makes the missing folder of a bind mount as root.
        for between in folder.ancestors().take_while(|between| *between != top) {
            Folder::open(between, owner)?;
        }
    }

    Folder::open(folder, owner)?.write(name, kubeconfig)?;
    Ok(())
}

fn owner(text: &str) -> Result<Owner, &'static str> {
    let numbers = text
        .split_once(':')
        .and_then(|(user, group)| user.parse().ok().zip(group.parse().ok()));
    numbers.ok_or("write two numbers such as 65532:65532")
}

fn node(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (name, hosts) = text.split_once('=').unwrap_or((text, ""));
    if !skiff_meta::names::dns_subdomain(name).is_empty() {
        return Err("a node's name has lower-case letters, digits, dashes and dots");
    }
    Ok((
        name.into(),
        hosts
            .split_terminator(',')
            .map(host)
            .collect::<Result<_, _>>()?,
    ))
}

fn server(text: &str) -> Result<Server, &'static str> {
    let read = || {
        let (name, port) = text.strip_prefix("https://")?.rsplit_once(':')?;
        port.parse::<u16>().ok().filter(|port| *port > 0)?;
        let bracketed = name
            .strip_prefix('[')
            .and_then(|name| name.strip_suffix(']'));
        Some(Server {
            url: text.into(),
            host: host(bracketed.unwrap_or(name)).ok()?,
        })
    };
    read().ok_or("write it like https://apiserver:6443")
}
