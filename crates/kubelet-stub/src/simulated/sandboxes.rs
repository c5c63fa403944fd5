//! The sandboxes and runs that the simulation pretends to have.

use std::net::IpAddr;
use std::sync::Arc;

use skiff_chance::HashMap;
use skiff_runtime::Text;
use tokio::sync::watch;

use super::log::{self, Ending};
use crate::clock::Moment;
use crate::pods::Pod;
use crate::runtime::{Exit, Run, Sandbox};
use crate::sharing;

#[derive(Default)]
pub(super) struct Sandboxes {
    /// By pod uid.
    by_uid: HashMap<Text, SimulatedSandbox>,
}

/// It keeps its address until it is removed, so that no two pods ever show the same.
struct SimulatedSandbox {
    is_up: bool,
    address: Option<IpAddr>,
    processes: Vec<Process>,
}

pub(super) struct Process {
    pub(super) run: Run,
    pub(super) started: Moment,
    pub(super) has_been_ready: bool,
    /// Counts it among those that share a load, while it runs on a node that is not lost.
    pub(super) share: Option<Arc<()>>,
    /// Made when its log is first read.
    readers: Option<watch::Sender<Ending>>,
}

impl Process {
    pub(super) fn new(
        started: Moment,
        run: Run,
        share: Option<Arc<()>>,
        has_been_ready: bool,
    ) -> Self {
        Self {
            share: share.filter(|_| run.exit.is_none()),
            run,
            started,
            has_been_ready,
            readers: None,
        }
    }

    pub(super) fn end(&mut self, code: i32, is_oom: bool, now: Moment) {
        let reason = sharing::text(if is_oom {
            "OOMKilled"
        } else if code == 0 {
            "Completed"
        } else {
            "Error"
        });
        self.run.exit.get_or_insert_with(|| {
            Box::new(Exit {
                code,
                time: now.time(),
                reason,
                message: Text::default(),
            })
        });

        self.share = None;
        if let Some(readers) = &self.readers {
            readers.send_replace(Some((now, log::last_output(&self.run))));
        }
    }

    pub(super) fn ending(&mut self) -> watch::Receiver<Ending> {
        let ending = self.run.exit.as_ref().map(|exit| {
            (
                self.started.max(exit.time.into()),
                log::last_output(&self.run),
            )
        });
        self.readers
            .get_or_insert_with(|| watch::Sender::new(ending))
            .subscribe()
    }
}

impl Sandboxes {
    pub(super) fn adopt(
        &mut self,
        pod: &Pod,
        address: Option<IpAddr>,
        mut processes: Vec<Process>,
    ) {
        if address.is_some() || !processes.is_empty() {
            processes.shrink_to_fit();
            self.by_uid.insert(
                pod.metadata.uid.clone(),
                SimulatedSandbox {
                    is_up: !pod.has_ended(),
                    address,
                    processes,
                },
            );
        }
    }

    pub(super) fn create(&mut self, pod: &Pod, address: Option<IpAddr>) {
        let sandbox = SimulatedSandbox {
            is_up: true,
            address,
            processes: Vec::new(),
        };
        self.by_uid.insert(pod.metadata.uid.clone(), sandbox);
    }

    pub(super) fn sandbox(&self, pod: &Pod) -> Option<Sandbox> {
        let SimulatedSandbox {
            is_up,
            address,
            processes,
        } = self.by_uid.get(&pod.metadata.uid)?;

        Some(Sandbox {
            is_up: *is_up,
            address: *address,
            runs: processes
                .iter()
                .map(|process| process.run.clone())
                .collect(),
        })
    }

    /// Only the run before it is kept.
    pub(super) fn add(&mut self, pod: &Pod, new: Process) {
        let Some(SimulatedSandbox { processes, .. }) = self.by_uid.get_mut(&pod.metadata.uid)
        else {
            return;
        };
        processes.retain(|old| {
            old.run.name != new.run.name || old.run.restarts.saturating_add(1) == new.run.restarts
        });
        processes.reserve_exact(1);
        processes.push(new);
    }

    pub(super) fn processes(&mut self, pod: &Pod) -> impl Iterator<Item = &mut Process> {
        self.by_uid
            .get_mut(&pod.metadata.uid)
            .into_iter()
            .flat_map(|sandbox| &mut sandbox.processes)
    }

    pub(super) fn process(&mut self, pod: &Pod, run: &Run) -> Option<&mut Process> {
        self.processes(pod).find(|process| process.run.id == run.id)
    }

    pub(super) fn shut(&mut self, pod: &Pod) {
        if let Some(sandbox) = self.by_uid.get_mut(&pod.metadata.uid) {
            sandbox.is_up = false;
        }
    }

    /// Returns the address that is now free.
    pub(super) fn remove(&mut self, pod: &Pod) -> Option<IpAddr> {
        self.by_uid.remove(&pod.metadata.uid)?.address
    }
}
