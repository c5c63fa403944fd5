//! `skiff assets`: links under whose names skiff is the programs that test frameworks start.

pub(crate) mod apiserver;
mod components;
pub(crate) mod etcd;
mod remembered;

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use skiff_release::Version;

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
    /// The release that the links play from now on, whatever SKIFF_KUBERNETES_VERSION says.
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<Version>,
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

    if let Some(version) = flags.kubernetes_version {
        remembered::write(&folder, version).map_err(failed)?;
    }

    let kubectl = folder.join("kubectl");
    if !kubectl.exists() {
        match on_path("kubectl".as_ref()) {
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

fn on_path(program: &Path) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|found| found.is_file())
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
        let [program, only] = arguments else {
            return None;
        };
        if only != "--version" && only != "version" {
            return None;
        }

        let imitated = if self.name == "etcd" {
            "etcd Version: 3.6.0".into()
        } else {
            let remembered = remembered::read(program.as_ref()).and_then(|text| text.parse().ok());
            let version = skiff_cluster::version_or_variable(remembered)
                .ok()
                .flatten();
            format!(
                "Kubernetes {}",
                version.unwrap_or(Version::NEWEST).git_version()
            )
        };
        Some(format!(
            "{imitated}\nThis is skiff {}, standing in for {}.\n",
            env!("CARGO_PKG_VERSION"),
            self.name
        ))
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

        // It comes first, so that a flag of the caller's replaces it.
        let version = remembered::read(arguments[0].as_ref())
            .filter(|_| self.name != "etcd")
            .map(|version| format!("--kubernetes-version={version}").into());

        ["skiff", self.command]
            .map(OsString::from)
            .into_iter()
            .chain(version)
            .chain(arguments.into_iter().skip(1).map(spell))
            .collect()
    }
}
