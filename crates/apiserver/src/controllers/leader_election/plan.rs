//! Decides the next step of one lease's election.

use jiff::SignedDuration;
use semver::Version;
use skiff_auth::json::text;
use skiff_meta::time::{self, Timestamp};
use skiff_value::Value;

const OLDEST_FIRST: &str = "OldestEmulationVersion";

/// How long a candidate has to answer a ping, and how long its answer counts.
const ELECTION: SignedDuration = SignedDuration::from_secs(5);
const CANDIDACY: SignedDuration = SignedDuration::from_mins(30);
/// How long the winner has to renew the lease for the first time.
const FIRST_TERM_SECONDS: i64 = 5;

pub(super) struct Candidate<'a> {
    name: &'a str,
    strategy: &'a str,
    binary: Option<Version>,
    emulated: Option<Version>,
    created: Option<Timestamp>,
    pinged: Option<Timestamp>,
    renewed: Option<Timestamp>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step<'a> {
    Wait,
    /// Ask these candidates whether they are still there.
    Ping(Vec<&'a str>),
    Elect(ElectionResult<'a>),
}

#[derive(Debug, PartialEq)]
pub(super) struct ElectionResult<'a> {
    strategy: &'a str,
    /// `None` if another controller carries out the strategy.
    winner: Option<&'a str>,
}

impl<'a> Candidate<'a> {
    pub(super) fn read(object: &'a Value) -> Self {
        let spec = &object["spec"];
        Self {
            name: text(&object["metadata"]["name"]),
            strategy: text(&spec["strategy"]),
            binary: text(&spec["binaryVersion"]).parse().ok(),
            emulated: text(&spec["emulationVersion"]).parse().ok(),
            created: time::parse(text(&object["metadata"]["creationTimestamp"])),
            pinged: time::parse(text(&spec["pingTime"])),
            renewed: time::parse(text(&spec["renewTime"])),
        }
    }

    pub(super) fn is_expired(&self, now: Timestamp) -> bool {
        !is_within(self.renewed, CANDIDACY, now)
    }

    fn is_present(&self, now: Timestamp) -> bool {
        is_within(self.renewed, ELECTION, now)
    }

    fn owes_answer(&self) -> bool {
        self.pinged > self.renewed
    }
}

fn is_within(start: Option<Timestamp>, span: SignedDuration, now: Timestamp) -> bool {
    start.is_some_and(|start| now.duration_since(start) < span)
}

/// `lease` is the lease's spec, or null. No candidate has expired.
pub(super) fn next_step<'a>(
    candidates: &[Candidate<'a>],
    lease: &Value,
    now: Timestamp,
) -> Step<'a> {
    // Candidates renew when they are pinged, so an election also keeps them from expiring.
    let is_aging = |it: &Candidate| !is_within(it.renewed, CANDIDACY / 2, now);
    let favourite = count(candidates.iter()).and_then(|result| result.winner);
    let is_challenged = favourite.is_some_and(|name| lease["holderIdentity"] != name);
    if is_held(lease, now) && !is_challenged && !candidates.iter().any(is_aging) {
        return Step::Wait;
    }

    // One that left a ping unanswered is passed over until it renews.
    let unasked = candidates
        .iter()
        .filter(|it| !it.is_present(now) && !it.owes_answer());
    let unasked: Vec<_> = unasked.map(|candidate| candidate.name).collect();
    if !unasked.is_empty() {
        return Step::Ping(unasked);
    }

    let is_awaited = |it: &Candidate| it.owes_answer() && is_within(it.pinged, ELECTION, now);
    if candidates.iter().any(is_awaited) {
        return Step::Wait;
    }

    let present = candidates.iter().filter(|it| it.is_present(now));
    count(present).map_or(Step::Wait, Step::Elect)
}

/// The newest programs choose the strategy. `None` if there are none, or if they disagree.
fn count<'c, 'a: 'c>(
    candidates: impl Iterator<Item = &'c Candidate<'a>> + Clone,
) -> Option<ElectionResult<'a>> {
    let newest = candidates.clone().max_by_key(|it| &it.binary)?;
    let mut peers = candidates.clone().filter(|it| it.binary == newest.binary);
    if peers.any(|peer| peer.strategy != newest.strategy) {
        return None;
    }

    let eligible = candidates.filter(|it| newest.strategy == OLDEST_FIRST && it.emulated.is_some());
    let winner = eligible.min_by_key(|it| (&it.emulated, &it.binary, it.created));
    Some(ElectionResult {
        strategy: newest.strategy,
        winner: winner.map(|winner| winner.name),
    })
}

fn is_held(lease: &Value, now: Timestamp) -> bool {
    let renewed = time::parse(text(&lease["renewTime"]));
    let term = SignedDuration::from_secs(lease["leaseDurationSeconds"].as_i64().unwrap_or(0));
    !text(&lease["holderIdentity"]).is_empty() && is_within(renewed, term, now)
}

impl ElectionResult<'_> {
    /// Changes a lease's spec. A holder that still renews is only asked to step down.
    pub(super) fn apply(&self, lease: &mut Value, now: Timestamp) {
        lease["strategy"] = self.strategy.into();

        let Some(winner) = self.winner.filter(|name| lease["holderIdentity"] != *name) else {
            return;
        };
        if is_held(lease, now) {
            lease["preferredHolder"] = winner.into();
            return;
        }

        lease["holderIdentity"] = winner.into();
        lease["renewTime"] = time::format_micro(now).into();
        lease["leaseDurationSeconds"] = FIRST_TERM_SECONDS.into();
        lease["preferredHolder"] = Value::Null;
        lease["acquireTime"] = Value::Null;
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_900_000_000 + second).unwrap()
    }

    fn candidate(
        name: &'static str,
        minor: u64,
        renewed: i64,
        pinged: Option<i64>,
    ) -> Candidate<'static> {
        Candidate {
            name,
            strategy: OLDEST_FIRST,
            binary: Some(Version::new(1, 37, 0)),
            emulated: Some(Version::new(1, minor, 0)),
            created: None,
            pinged: pinged.map(at),
            renewed: Some(at(renewed)),
        }
    }

    fn won_by(name: &str) -> ElectionResult<'_> {
        ElectionResult {
            strategy: OLDEST_FIRST,
            winner: Some(name),
        }
    }

    #[test]
    fn the_oldest_version_that_answers_wins() {
        let cases = [
            (0, None, Step::Elect(won_by("old"))),
            (-60, None, Step::Ping(vec!["old"])),
            (-60, Some(-2), Step::Wait),
            (-60, Some(-6), Step::Elect(won_by("new"))),
        ];

        for (renewed, pinged, step) in cases {
            let candidates = [
                candidate("new", 37, 0, None),
                candidate("old", 36, renewed, pinged),
            ];
            assert_eq!(next_step(&candidates, &Value::Null, at(0)), step);
        }
    }

    #[test]
    fn a_holder_is_replaced_only_once_its_term_is_over() {
        let mut lease = json!({});
        won_by("new").apply(&mut lease, at(0));

        won_by("old").apply(&mut lease, at(1));
        assert_eq!(
            [&lease["holderIdentity"], &lease["preferredHolder"]],
            ["new", "old"]
        );

        won_by("old").apply(&mut lease, at(6));
        assert_eq!(lease["holderIdentity"], "old");
        assert!(lease["preferredHolder"].is_null());
    }
}
