//! `skiff assets`: links under whose names skiff is the programs that test frameworks start.

pub(crate) mod apiserver;
mod companions;
pub(crate) mod etcd;

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use skiff_apiserver::KUBERNETES_VERSION;

/// Each with the command that it stands for.
const ENTRIES: [(&str, &str); 4] = [
    ("etcd", "etcd"),
    ("kube-apiserver", "apiserver"),
    ("kube-controller-manager", "controller"),
    ("kube-scheduler", "scheduler"),
];

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The folder for the links. It is made if it is missing.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

/// The name by which the process was started, if it is an entry's.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    name: &'static str,
    command: &'static str,
}

pub(crate) fn run(flags: Flags) -> Result<()> {
    let own = std::env::current_exe()?;
    let folder = std::path::absolute(&flags.folder)?;
    let failed = |error| anyhow!("cannot write to {}: {error}", folder.display());
    let links = ENTRIES.map(|(name, _)| folder.join(name));
    for link in &links {
        let is_ours =
            fs::read_link(link).is_ok_and(|target| target == own || target.ends_with("skiff"));
        ensure!(
            is_ours || !link.exists(),
            "{} is another program; remove it, or choose another folder",
            link.display()
        );
    }

    fs::create_dir_all(&folder).map_err(failed)?;
    links
        .iter()
        .try_for_each(|link| replace(link, &own))
        .map_err(failed)?;

    let kubectl = folder.join("kubectl");
    if !kubectl.exists() {
        let path = std::env::var_os("PATH").unwrap_or_default();
        match std::env::split_paths(&path)
            .map(|folder| folder.join("kubectl"))
            .find(|found| found.is_file())
        {
            Some(found) => replace(&kubectl, &std::path::absolute(found)?).map_err(failed)?,
            None => {
                tracing::warn!(
                    "there is no kubectl on PATH to link; fabric8 needs one, and so do suites that run it"
                )
            }
        }
    }
    Ok(crate::terminal::print(&format!(
        "export KUBEBUILDER_ASSETS={}\n",
        crate::terminal::shell_word(&folder.to_string_lossy())
    ))?)
}

/// In one step, since another suite may be starting from the same folder.
fn replace(link: &Path, target: &Path) -> std::io::Result<()> {
    match symlink(target, link) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let draft = link.with_extension(uuid::Uuid::new_v4().simple().to_string());
            symlink(target, &draft).and_then(|()| fs::rename(draft, link))
        }
        outcome => outcome,
    }
}

impl Entry {
    pub(crate) fn of(arguments: &[OsString]) -> Option<Self> {
        let program = Path::new(arguments.first()?).file_name()?;
        ENTRIES
            .into_iter()
            .find(|(name, _)| program == *name)
            .map(|(name, command)| Self { name, command })
    }

    /// The answer, if the arguments ask for the version. kwokctl chooses its flags by the first number in it.
    pub(crate) fn version(self, arguments: &[OsString]) -> Option<String> {
        let imitated = if self.name == "etcd" {
            "etcd Version: 3.6.0"
        } else {
            &format!("Kubernetes {KUBERNETES_VERSION}")
        };
        matches!(arguments, [_, only] if only == "--version" || only == "version").then(|| {
            format!(
                "{imitated}\nThis is skiff {}, standing in for {}.\n",
                env!("CARGO_PKG_VERSION"),
                self.name
            )
        })
    }

    /// The same arguments as skiff takes them.
    pub(crate) fn translate(self, arguments: Vec<OsString>) -> Vec<OsString> {
        // etcd's long flags may have a single dash, and fabric8 writes some so.
        let spell =
            |argument: OsString| match argument.to_str().and_then(|text| text.strip_prefix('-')) {
                Some(flag) if self.name == "etcd" && flag.len() > 1 && !flag.starts_with('-') => {
                    format!("--{flag}").into()
                }
                _ => argument,
            };
        ["skiff", self.command]
            .map(OsString::from)
            .into_iter()
            .chain(arguments.into_iter().skip(1).map(spell))
            .collect()
    }
}
