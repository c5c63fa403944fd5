//! What to do next about one volume on one node.

use std::time::Duration;

/// For so long a node that is not ready may keep a volume that no pod needs.
const UNMOUNT_TIMEOUT: Duration = Duration::from_secs(360);
/// After so long, pods are told that no attacher has answered.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(120);

/// How far a VolumeAttachment is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Stage {
    #[default]
    Absent,
    Requested,
    Failed,
    Attached,
    Deleting,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Facts {
    pub(super) stage: Stage,
    /// A pod on the node needs the volume.
    pub(super) is_wanted: bool,
    /// For how long `is_wanted` has been as it is.
    pub(super) waited: Duration,
    /// It is in the node's `volumesAttached`.
    pub(super) is_reported: bool,
    /// It is in the node's `volumesInUse`.
    pub(super) is_mounted: bool,
    /// Another node has it, and its access modes allow only one.
    pub(super) is_held_elsewhere: bool,
    pub(super) is_out_of_service: bool,
    /// The node is not ready, and the settings allow a forced detach.
    pub(super) may_force: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// Until something changes, or for so long.
    Wait(Option<Duration>),
    Attach,
    ReportAttached,
    /// Comes before the detach, so that the kubelet does not mount a volume that is leaving.
    ReportDetached,
    Detach,
    WarnOfMultiAttach,
    WarnOfFailure,
}

pub(super) fn plan(facts: Facts) -> Step {
    if facts.is_wanted {
        return towards_attached(facts);
    }

    let remaining = UNMOUNT_TIMEOUT.saturating_sub(facts.waited);
    let is_forced = facts.is_out_of_service || (facts.may_force && remaining.is_zero());
    match facts.stage {
        _ if facts.is_mounted && !is_forced => Step::Wait(facts.may_force.then_some(remaining)),
        _ if facts.is_reported => Step::ReportDetached,
        Stage::Absent | Stage::Deleting => Step::Wait(None),
        _ => Step::Detach,
    }
}

fn towards_attached(facts: Facts) -> Step {
    match facts.stage {
        Stage::Attached if facts.is_reported => Step::Wait(None),
        Stage::Attached => Step::ReportAttached,
        _ if facts.is_reported => Step::ReportDetached,
        Stage::Absent if facts.is_held_elsewhere => Step::WarnOfMultiAttach,
        Stage::Absent => Step::Attach,
        Stage::Requested if facts.waited < ATTACH_TIMEOUT => {
            Step::Wait(Some(ATTACH_TIMEOUT - facts.waited))
        }
        Stage::Requested | Stage::Failed => Step::WarnOfFailure,
        Stage::Deleting => Step::Wait(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mounted_volume_is_taken_only_from_a_node_that_is_lost() {
        let mounted = Facts {
            stage: Stage::Attached,
            is_mounted: true,
            ..Facts::default()
        };
        let minute = Duration::from_secs(60);

        for (minutes, may_force, is_out_of_service, expected) in [
            (60, false, false, Step::Wait(None)),
            (5, true, false, Step::Wait(Some(minute))),
            (6, true, false, Step::Detach),
            (0, false, true, Step::Detach),
        ] {
            let facts = Facts {
                waited: minute * minutes,
                may_force,
                is_out_of_service,
                ..mounted
            };
            assert_eq!(plan(facts), expected, "{minutes}");
        }
    }

    #[test]
    fn pods_hear_of_an_attacher_that_stays_silent() {
        let requested = |waited| Facts {
            stage: Stage::Requested,
            is_wanted: true,
            waited,
            ..Facts::default()
        };

        let at_once = plan(requested(Duration::ZERO));
        assert_eq!(at_once, Step::Wait(Some(ATTACH_TIMEOUT)));
        assert_eq!(plan(requested(ATTACH_TIMEOUT)), Step::WarnOfFailure);
    }
}
