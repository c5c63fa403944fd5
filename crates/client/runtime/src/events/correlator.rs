//! Folds repeated Events into one, and holds back floods about one object.

use super::{Event, Occurrence};
use crate::{Recent, Text, Time};

const MEMORY: usize = 512;
/// An object gets this many Events of one type at once, and one more for each `REFILL_SECONDS`.
const BURST: i64 = 25;
const REFILL_SECONDS: i64 = 300;
/// From this many different messages for one reason, with no pause of `SIMILAR_SECONDS`, they share one Event.
const SIMILAR: u32 = 10;
const SIMILAR_SECONDS: i64 = 600;
/// The server's limit for an Event that has an `eventTime`.
const MAX_MESSAGE_BYTES: usize = 1024;
/// Leaves room for the suffix within a name's 253 characters.
const MAX_NAME_PREFIX: usize = 230;

/// The Event object to write.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) count: u32,
    pub(super) first: Time,
    pub(super) message: String,
}

pub(super) struct Correlator {
    /// By object and type: when the allowance will be whole again.
    refilled: Recent<(Text, &'static str), Time>,
    /// By object and reason: how many different messages came, and when the last one did.
    variety: Recent<(Text, &'static str), (u32, Time)>,
    written: Recent<(Text, Event), Entry>,
    /// Names carry the time, and must differ even if the clock is coarse.
    last_stamp: i128,
}

impl Default for Correlator {
    fn default() -> Self {
        Self {
            refilled: Recent::new(MEMORY),
            variety: Recent::new(MEMORY),
            written: Recent::new(MEMORY),
            last_stamp: 0,
        }
    }
}

impl Correlator {
    /// `None` if the object has had its share. The occurrence is counted either way.
    pub(super) fn observe(&mut self, occurrence: &Occurrence) -> Option<Entry> {
        let Occurrence {
            subject,
            event,
            time,
            ..
        } = occurrence;
        let now = Time(time.as_second());
        let mut message = event.message.clone();
        let mut identity = (subject.uid.clone(), event.clone());

        if !self.written.contains(&identity) {
            let variety = self
                .variety
                .entry((subject.uid.clone(), event.reason), || (0, now));
            let earlier = if variety.1.plus(SIMILAR_SECONDS) < now {
                0
            } else {
                variety.0
            };
            *variety = (earlier.saturating_add(1), now);
            if variety.0 >= SIMILAR {
                identity.1.message = String::new();
                message.insert_str(0, "(combined from similar events): ");
            }
        }

        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));

        self.last_stamp = time.as_nanosecond().max(self.last_stamp + 1);
        let entry = self.written.entry(identity, || {
            let prefix: String = subject.name.chars().take(MAX_NAME_PREFIX).collect();
            let name = format!(
                "{}.{:x}",
                prefix.trim_end_matches(['-', '.']),
                self.last_stamp
            );
            Entry {
                name,
                count: 0,
                first: now,
                message: String::new(),
            }
        });
        entry.count = entry.count.saturating_add(1);
        entry.message = message;

        let refilled = self
            .refilled
            .entry((subject.uid.clone(), event.kind), || now);
        let after_this = now.max(*refilled).plus(REFILL_SECONDS);
        (after_this <= now.plus(BURST * REFILL_SECONDS)).then(|| {
            *refilled = after_this;
            entry.clone()
        })
    }
}

#[cfg(test)]
mod tests {
    use skiff_meta::time::Timestamp;

    use super::super::Subject;
    use super::*;

    fn observe(correlator: &mut Correlator, second: i64, message: &str) -> Option<Entry> {
        let event = Event::normal("Reason", message);
        let time = Timestamp::from_second(second).unwrap();
        correlator.observe(&Occurrence {
            component: "test".into(),
            subject: Subject::default(),
            event,
            time,
        })
    }

    #[test]
    fn repeats_are_counted_on_one_event() {
        let mut correlator = Correlator::default();
        let [first, other, again] =
            ["a", "b", "a"].map(|message| observe(&mut correlator, 0, message).unwrap());
        assert_eq!((&again.name, again.count, other.count), (&first.name, 2, 1));
        assert_ne!(first.name, other.name);
    }

    #[test]
    fn a_flood_is_combined_then_held_back_but_still_counted() {
        let mut correlator = Correlator::default();
        let entries: Vec<_> = (0..100)
            .filter_map(|n| observe(&mut correlator, 0, &n.to_string()))
            .collect();
        assert_eq!(entries.len(), 25);
        assert_eq!(
            (&*entries[8].message, &*entries[9].message),
            ("8", "(combined from similar events): 9")
        );
        let later = observe(&mut correlator, 300, "later").unwrap();
        assert_eq!((&later.name, later.count), (&entries[9].name, 92));
    }
}
