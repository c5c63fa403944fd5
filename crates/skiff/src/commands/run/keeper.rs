//! The process between `skiff run` and its command, which cleans up after both, however they end.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Result, anyhow, bail};
use rustix::process::{Pid, Signal, getppid, setpgid};

use super::OWN_FAILURE;
use super::processes::{self, Supervisor};

/// The name under which skiff is the keeper.
pub(crate) const NAME: &str = "skiff-keeper";

/// The arguments are the id of `skiff run`, the folder to make, the kubeconfig to move there, and the command.
pub(crate) fn main(arguments: &[OsString]) -> ExitCode {
    keep(arguments)
        .unwrap_or_else(|error| complain(&error, OWN_FAILURE))
        .into()
}

fn keep(arguments: &[OsString]) -> Result<u8> {
    let [parent, folder, kubeconfig, program, arguments @ ..] = arguments else {
        bail!("{NAME} is for `skiff run` alone")
    };
    let parent = Pid::from_raw(parent.to_string_lossy().parse()?);
    let folder = Path::new(folder);

    let mut supervisor = Supervisor::new()?;
    skiff_platform::signal_when_orphaned(Signal::CHILD)?;

    let mut command = Command::new(program);
    command
        .args(arguments)
        .env("KUBECONFIG", folder.join("kubeconfig"))
        .env("KUBECACHEDIR", folder.join("cache"));
    skiff_platform::mark_descendants(&mut command, processes::mark(folder));

    // The command stays in the group that has the terminal. The keeper must outlive a kill of that group.
    if let Some(group) = skiff_platform::own_group() {
        setpgid(None, None)?;
        command.process_group(group);
    }

    let unusable = |error| {
        anyhow!(
            "cannot write to {}: {error}; check TMPDIR",
            folder.display()
        )
    };
    DirBuilder::new()
        .mode(0o700)
        .create(folder)
        .map_err(unusable)?;
    let code = move_kubeconfig(kubeconfig, &folder.join("kubeconfig"))
        .map_err(unusable)
        .map(|()| supervise(command, &mut supervisor, parent));

    processes::end_all(processes::mark(folder));
    let _ = skiff_files::remove_tree(folder);
    code
}

/// Runs the command until it or `skiff run` ends. The codes for one that cannot start are a shell's.
fn supervise(mut command: Command, supervisor: &mut Supervisor, parent: Option<Pid>) -> u8 {
    match command.spawn() {
        Ok(child) => {
            let status = supervisor.follow(Pid::from_child(&child), || getppid() != parent);
            status.map_or(OWN_FAILURE, processes::code)
        }
        Err(error) => {
            let code = if error.kind() == ErrorKind::NotFound {
                127
            } else {
                126
            };
            let program = command.get_program().display();
            complain(&anyhow!("cannot run {program}: {error}"), code)
        }
    }
}

/// To a real file, which `kubectl config` can change.
fn move_kubeconfig(from: &OsStr, to: &Path) -> io::Result<()> {
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(to)?
        .write_all(&fs::read(from)?)?;

    // On macOS the original is a temporary file, which a killed `skiff run` would leave behind. Linux refuses this.
    let _ = fs::remove_file(from);
    Ok(())
}

fn complain(error: &anyhow::Error, code: u8) -> u8 {
    let _ = writeln!(io::stderr(), "skiff: {error}");
    code
}
