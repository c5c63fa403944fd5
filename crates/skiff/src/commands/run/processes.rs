//! Waits for a child while passing signals on to it, and ends whatever it leaves running.

use std::collections::HashSet;
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process, set_child_subreaper, wait, waitpid,
};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

const PASSED_ON: [Signal; 6] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
];
/// `SI_KERNEL`: no process sent the signal.
const FROM_KERNEL: i32 = 0x80;
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Supervisor(SignalsInfo<WithRawSiginfo>);

impl Supervisor {
    /// From now on this process catches signals, and inherits the orphans among its descendants.
    pub(super) fn new() -> io::Result<Self> {
        set_child_subreaper(Some(getpid()))?;

        // What is ignored, as under nohup, must stay so for the command.
        let ignored = own_status("SigIgn")
            .and_then(|mask| u64::from_str_radix(&mask, 16).ok())
            .unwrap_or(0);
        let heeded = PASSED_ON
            .map(Signal::as_raw)
            .into_iter()
            .filter(|number| ignored & (1 << (number - 1)) == 0);
        SignalsInfo::new(heeded.chain([Signal::CHILD.as_raw()])).map(Self)
    }

    /// How the child ended; `None` if `gives_up` holds first, which is asked after each signal.
    pub(super) fn follow(&mut self, child: Pid, gives_up: impl Fn() -> bool) -> Option<WaitStatus> {
        while !gives_up() {
            while let Some((ended, status)) = wait(WaitOptions::NOHANG).ok()? {
                if ended == child {
                    return Some(status);
                }
            }

            for received in self.0.wait() {
                let Some(signal) = PASSED_ON
                    .into_iter()
                    .find(|it| it.as_raw() == received.si_signo)
                else {
                    continue;
                };
                // The terminal has sent Ctrl-C to the command too, and many take a second one as an order to abort.
                if received.si_code != FROM_KERNEL || ![Signal::INT, Signal::QUIT].contains(&signal)
                {
                    let _ = kill_process(child, signal);
                }
            }
        }
        None
    }
}

/// As a shell reports it.
pub(super) fn code(status: WaitStatus) -> u8 {
    let code = status
        .exit_status()
        .or(status.terminating_signal().map(|number| 128 + number));
    code.and_then(|code| code.try_into().ok())
        .unwrap_or(super::OWN_FAILURE)
}

/// Ends every child, and with that each descendant in turn. One that may not be signalled is given up on.
pub(super) fn end_all() {
    let start = Instant::now();
    let mut asked = HashSet::new();
    while let Ok(reaped) = wait(WaitOptions::NOHANG) {
        if reaped.is_some() {
            continue;
        } else if start.elapsed() > GRACE * 5 {
            return;
        }

        for child in children() {
            if start.elapsed() > GRACE {
                let _ = kill_process(child, Signal::KILL);
            } else if asked.insert(child) {
                let _ = kill_process(child, Signal::TERM);
            }
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Those that still run. Until a child has been waited for, no other process can have its id.
fn children() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    all.filter(|pid| matches!(waitpid(Some(*pid), WaitOptions::NOHANG), Ok(None)))
}

/// `None` if its leader is outside this process's namespace.
pub(super) fn own_group() -> Option<i32> {
    own_status("NSpgid")?
        .split_whitespace()
        .last()?
        .parse()
        .ok()
        .filter(|group| *group > 0)
}

fn own_status(field: &str) -> Option<String> {
    let text = fs::read_to_string("/proc/self/status").ok()?;
    text.lines()
        .find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().into()))
}
