//! The ways of macOS, which has no `/proc`, no files in memory and no subreapers.

use std::io::{self, Write};
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, getpgrp, getpid, kill_process};
use tempfile::NamedTempFile;

const PARENT_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// A file that other programs can read until it is dropped. It is in the temporary folder, with mode 0600.
pub struct TransientFile(NamedTempFile);

impl TransientFile {
    /// `name` is part of its path.
    pub fn new(name: &str, text: &str) -> io::Result<Self> {
        let mut file = NamedTempFile::with_prefix(format!("skiff-{name}-"))?;
        file.write_all(text.as_bytes())?;
        Ok(Self(file))
    }

    /// Where to read it.
    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

/// Starts this program.
pub fn own_executable() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// Orphans go to process 1 here, so [`left_running`] finds them by their mark instead.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

/// Lets [`left_running`] find what a command starts, by a variable that they all inherit.
pub fn mark_descendants(command: &mut Command, mark: &str) {
    command.env(variable(mark), "1");
}

/// This process's children, and all processes with the mark. One that was orphaned and has cleared its environment is missed.
pub fn left_running(mark: &str) -> Vec<Pid> {
    // `e` puts the environment after the command, and `ww` keeps the line whole.
    let Some((lister, table)) = ps(&["axeww", "-o", "pid=", "-o", "ppid=", "-o", "command="])
    else {
        return Vec::new();
    };
    let own = std::process::id().to_string();
    let assignment = format!("{}=1", variable(mark));

    let ours = |line: &str| {
        let mut words = line.split_whitespace();
        let pid = words.next()?.parse().ok().filter(|pid| *pid > 0)?;
        let is_ours = words.next()? == own || words.any(|word| word == assignment);
        Pid::from_raw(pid).filter(|pid| is_ours && *pid != lister)
    };
    table.lines().filter_map(ours).collect()
}

/// Sends this process a signal when its parent ends.
pub fn signal_when_orphaned(signal: Signal) -> io::Result<()> {
    let parent = parent_id();
    let watch = move || {
        while parent_id() == parent {
            thread::sleep(PARENT_CHECK_INTERVAL);
        }
        let _ = kill_process(getpid(), signal);
    };
    thread::Builder::new().spawn(watch).map(drop)
}

/// Whether this process ignores a signal, as under nohup.
pub fn ignores(signal: Signal) -> bool {
    let name = match signal {
        Signal::HUP => "HUP",
        // A shell's background jobs ignore both, and trying SIGQUIT would leave a crash report.
        Signal::INT | Signal::QUIT => "INT",
        _ => return false,
    };

    // Safe Rust cannot read a disposition. A child inherits it, and so survives the signal only if it is ignored.
    let trial = Command::new("/bin/sh")
        .args(["-c", &format!("kill -s {name} $$")])
        .status();
    trial.is_ok_and(|status| status.success())
}

/// Whether a SIGINT or SIGQUIT came from a key on the terminal. That is assumed while this process is in its foreground.
pub fn is_from_terminal(_code: i32) -> bool {
    let foreground = ps(&["-o", "tpgid=", "-p", &std::process::id().to_string()]);
    foreground.is_some_and(|(_, group)| group.trim().parse().ok() == own_group())
}

/// This process's group.
pub fn own_group() -> Option<i32> {
    Some(getpgrp().as_raw_pid())
}

/// Each mark has its own, so that a command inside another has both.
fn variable(mark: &str) -> String {
    mark.to_uppercase().replace('-', "_")
}

/// The id that `ps` had, and what it printed.
fn ps(arguments: &[&str]) -> Option<(Pid, String)> {
    let child = Command::new("/bin/ps")
        .args(arguments)
        .stdout(Stdio::piped())
        // Out of the reach of a second Ctrl-C.
        .process_group(0)
        .spawn()
        .ok()?;
    let pid = Pid::from_child(&child);

    let output = child.wait_with_output().ok()?;
    Some((pid, String::from_utf8_lossy(&output.stdout).into_owned()))
}
