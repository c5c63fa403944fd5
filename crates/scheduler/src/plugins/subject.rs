//! What every plugin is given.

use crate::config::Profile;
use crate::model::Pod;
use crate::snapshot::Snapshot;

/// A pod that is to be placed, by which profile and into which cluster.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) pod: &'a Pod,
    pub(crate) profile: &'a Profile,
    pub(crate) snapshot: &'a Snapshot,
}

impl<'a> Subject<'a> {
    /// `None` for a pod that names another scheduler.
    pub(crate) fn new(pod: &'a Pod, snapshot: &'a Snapshot) -> Option<Self> {
        Some(Self {
            pod,
            profile: snapshot.profile_of(pod)?,
            snapshot,
        })
    }
}
