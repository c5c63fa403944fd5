//! Writes what simulated programs would have written, where the profile asks for that.
//!
//! These writes need rights that a kubelet lacks, so they have a connection of their own. Each is
//! made only if the pod that it stands in for would have been allowed to make it.

mod access;
mod creations;
pub(crate) mod load_balancers;
mod placeholders;

use serde_json::{Value, json};
use skiff_runtime::resources::PODS;
use skiff_runtime::{Connection, Event, Recorder};

use self::placeholders::Creators;
use crate::pods::Pod;
use crate::runtime::Waker;

/// As a label it says what kind of stand-in an object is, and as an annotation why it was made.
const MARK: &str = "skiff/stand-in";

pub(crate) struct StandIns {
    connection: Connection,
    recorder: Recorder,
    wake: Waker,
    /// `None` without placeholders.
    creators: Option<parking_lot::Mutex<Creators>>,
}

impl StandIns {
    pub(crate) fn new(
        connection: Connection,
        recorder: Recorder,
        wake: Waker,
        has_placeholders: bool,
    ) -> Self {
        Self {
            connection,
            recorder,
            wake,
            creators: has_placeholders.then(Default::default),
        }
    }

    fn record(&self, pod: &Pod, event: Event) {
        self.recorder.record(&PODS, &pod.metadata, event);
    }
}

fn mark(object: &mut Value, kind: &str, explanation: &str) {
    object["metadata"]["labels"][MARK] = json!(kind);
    object["metadata"]["annotations"][MARK] = json!(explanation);
}
