//! Waits for a child while passing signals on to it, and ends whatever it leaves running.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process, wait};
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
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Supervisor(SignalsInfo<WithRawSiginfo>);

impl Supervisor {
    /// From now on this process catches signals, and inherits the orphans among its descendants.
    pub(super) fn new() -> io::Result<Self> {
        skiff_platform::adopt_orphans()?;

        // What is ignored, as under nohup, must stay so for the command.
        let heeded = PASSED_ON
            .into_iter()
            .filter(|signal| !skiff_platform::ignores(*signal))
            .map(Signal::as_raw);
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
                let is_typed = [Signal::INT, Signal::QUIT].contains(&signal)
                    && skiff_platform::is_from_terminal(received.si_code);
                if !is_typed {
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

/// What tells the processes of one run from all others: the name of its folder.
pub(super) fn mark(folder: &Path) -> &str {
    let name = folder.file_name().and_then(|name| name.to_str());
    name.unwrap_or("skiff-run")
}

/// Ends every child, and with that each descendant in turn. One that may not be signalled is given up on.
pub(super) fn end_all(mark: &str) {
    let start = Instant::now();
    let mut asked = HashSet::new();
    while start.elapsed() < GRACE * 5 {
        let has_children = match wait(WaitOptions::NOHANG) {
            Ok(Some(_reaped)) => continue,
            outcome => outcome.is_ok(),
        };
        let running = skiff_platform::left_running(mark);
        if !has_children && running.is_empty() {
            return;
        }

        for process in running {
            if start.elapsed() > GRACE {
                let _ = kill_process(process, Signal::KILL);
            } else if asked.insert(process) {
                let _ = kill_process(process, Signal::TERM);
            }
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
