//! The life of PersistentVolumes and their claims.

pub(crate) mod attachment;
pub(crate) mod binder;
mod claim_steps;
pub(crate) mod ephemeral;
pub(crate) mod expander;
pub(crate) mod protection;
pub(crate) mod provisioner;
mod unused;
mod volume_steps;

use serde_json::Value;
use skiff_runtime::Event;

/// One write towards a binding or away from it. Each wakes its objects for the next, so a crash
/// loses nothing.
#[derive(Debug, PartialEq)]
enum Step {
    Wait,
    PatchClaim(Value),
    ClaimStatus(Value),
    /// Of the volume with this name.
    PatchVolume(skiff_runtime::Text, Value),
    VolumeStatus(Value),
    DeleteVolume,
}

type Decision = (Step, Option<Event>);
