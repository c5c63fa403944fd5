//! The log of a simulated run. It is not stored, but worked out from the run's behaviour whenever
//! it is read.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use skiff_meta::time::Timestamp;
use tokio::sync::watch;

use super::behaviour::{Behaviour, UNRUN_TEST};
use crate::clock::{Clock, Moment};
use crate::profile::Fault;
use crate::runtime::{Log, LogOptions, Run};

/// As if the log had been rotated: older lines are gone.
const KEPT_LINES: u64 = 10_000;
const LEAST_PAUSE: Duration = Duration::from_millis(10);
const LINES_AT_ONCE: u64 = 64;

/// When a run ended, and its last output.
pub(super) type Ending = Option<(Moment, Option<String>)>;

/// The opening lines come at the start. With a pause, the repeated ones follow it in turn, without
/// end.
pub(super) struct Script {
    opening: Arc<[String]>,
    repeated: Arc<[String]>,
    pause: Option<Duration>,
    started: Moment,
    /// With lines from a profile, nothing is added to them.
    is_given: bool,
}

impl Script {
    pub(super) fn new(run: &Run, behaviour: &Behaviour, started: Moment) -> Self {
        let fault = match behaviour.fault {
            Some(Fault::Unready) => Some("simulated fault: not ready for requests".to_owned()),
            Some(Fault::Hang) => Some("simulated fault: hanging".to_owned()),
            _ => behaviour.is_unrun_test.then(|| UNRUN_TEST.to_owned()),
        };
        let greeting = format!(
            "simulated container {} started from image {}",
            run.name, run.image
        );

        let given = behaviour.logs.clone();
        let repeated = given
            .clone()
            .unwrap_or_else(|| ["still running".to_owned()].into());
        let goes_on = !repeated.is_empty() && behaviour.fault != Some(Fault::Hang);

        Self {
            is_given: given.is_some(),
            opening: given.unwrap_or_else(|| [greeting].into_iter().chain(fault).collect()),
            pause: behaviour
                .log_every
                .filter(|_| goes_on)
                .map(|pause| pause.max(LEAST_PAUSE)),
            repeated,
            started,
        }
    }

    /// How many lines have been written by then.
    fn count(&self, at: Moment) -> u64 {
        let repeats = self.pause.map_or(0, |pause| {
            self.started.until(at).as_millis() / pause.as_millis()
        });
        if at < self.started {
            0
        } else {
            self.opening.len() as u64 + repeats as u64
        }
    }

    fn line(&self, number: u64) -> Option<(Moment, &str)> {
        let Some(repeat) = number.checked_sub(self.opening.len() as u64) else {
            return Some((self.started, &self.opening[number as usize]));
        };
        let time = self.started
            + Duration::from_millis((self.pause?.as_millis() as u64).saturating_mul(repeat + 1));
        Some((time, &self.repeated[repeat as usize % self.repeated.len()]))
    }
}

pub(super) fn last_output(run: &Run) -> Option<String> {
    run.exit
        .as_ref()
        .map(|exit| match (&*exit.reason, exit.code) {
            ("OOMKilled", _) => "simulated fault: out of memory".into(),
            (_, 0) => "finished".into(),
            (_, code) => format!("simulated fault: exiting with code {code}"),
        })
}

/// `ending` closes if the run is removed.
pub(super) fn read(
    script: Script,
    ending: watch::Receiver<Ending>,
    options: LogOptions,
    clock: Clock,
) -> Log {
    let (until, words) = ending.borrow().clone().unwrap_or((clock(), None));
    let total =
        script.count(until.max(script.started)) + u64::from(words.is_some() && !script.is_given);
    let tail = options
        .tail
        .map_or(KEPT_LINES, |tail| (tail as u64).min(KEPT_LINES));

    let too_old = options
        .since
        .map_or(0, |since| script.count(Moment(since.as_millisecond() - 1)));
    let next = total.saturating_sub(tail).max(too_old);
    let reader = Reader {
        script,
        ending,
        options,
        clock,
        next,
        skips_words: tail == 0 && words.is_some(),
    };

    stream::unfold(Some(reader), |reader| async move { reader?.read().await })
        .map(Ok)
        .boxed()
}

struct Reader {
    script: Script,
    ending: watch::Receiver<Ending>,
    options: LogOptions,
    clock: Clock,
    next: u64,
    skips_words: bool,
}

impl Reader {
    async fn read(mut self) -> Option<(Bytes, Option<Self>)> {
        loop {
            let ending = self.ending.borrow_and_update().clone();
            let now = (self.clock)();
            let written = self.script.count(
                ending
                    .as_ref()
                    .map_or(now, |(end, _)| *end)
                    .max(self.script.started),
            );

            if self.next < written {
                let numbers = self.next..written.min(self.next + LINES_AT_ONCE);
                self.next = numbers.end;
                let text: String = numbers
                    .filter_map(|number| self.script.line(number))
                    .map(|line| self.format(line))
                    .collect();
                return Some((text.into(), Some(self)));
            }

            if let Some((end, words)) = ending {
                let is_recent = self
                    .options
                    .since
                    .is_none_or(|since| since.as_millisecond() <= end.0);
                let words =
                    words.filter(|_| is_recent && !self.skips_words && !self.script.is_given)?;
                return Some((self.format((end, &words)).into(), None));
            }

            if !self.options.follow {
                return None;
            }

            let pause = self.script.line(self.next).map(|(due, _)| now.until(due));
            tokio::select! {
                changed = self.ending.changed() => changed.ok()?,
                () = skiff_clock::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
        }
    }

    fn format(&self, (time, text): (Moment, &str)) -> String {
        match Timestamp::from_millisecond(time.0) {
            Ok(time) if self.options.timestamps => format!("{time:.9} {text}\n"),
            _ => format!("{text}\n"),
        }
    }
}
