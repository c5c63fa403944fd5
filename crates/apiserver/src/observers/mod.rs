//! Metrics, the journal, the audit log and injected faults, which watch the request path from outside.
//!
//! The path knows only the request's [`RequestRecord`]. It reports each [`Step`] to that, and waits at each
//! [`Checkpoint`]. What an observer makes of them is in the observer's own file.

mod audit;
mod faults;
mod journal;
mod metrics;
mod step;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use skiff_auth::User;
use skiff_meta::Status;
use skiff_metrics::{Counter, Occupant};

use self::audit::AuditObserver;
use self::faults::FaultObserver;
use self::journal::JournalObserver;
use self::metrics::MetricsObserver;
use crate::faults::{Faults, WatchFault};
use crate::journal::Journal;
use crate::registry::{Registry, ServedResource};
use crate::web::Request;
use crate::web::reply::{self, Response};

pub(crate) use self::metrics::{DURATION_BUCKETS, RequestMetrics};
pub(crate) use self::step::{AdmissionOutcome, Checkpoint, Phase, Step};

/// Those of one server.
pub(crate) struct Observers {
    pub(crate) registry: Arc<Registry>,
    pub(crate) metrics: RequestMetrics,
    pub(crate) audit: Option<skiff_audit::Log>,
    pub(crate) journal: Option<Arc<Journal>>,
    pub(crate) faults: Option<Arc<Faults>>,
}

/// What one request has to say besides its result: warnings for the client, and steps for the observers.
pub(crate) struct RequestRecord<'a> {
    warnings: Mutex<Vec<String>>,
    metrics: MetricsObserver<'a>,
    journal: Option<JournalObserver<'a>>,
    audit: Option<AuditObserver<'a>>,
    faults: Option<FaultObserver<'a>>,
}

/// Observes a watch, which outlives its request. The watch counts as open until this is dropped.
pub(crate) struct WatchObserver {
    _open: Occupant,
    events: Counter,
    fault: Option<Box<WatchFault>>,
}

impl Observers {
    pub(crate) fn begin<'a>(
        &'a self,
        request: &'a Request<'a>,
        source: IpAddr,
    ) -> RequestRecord<'a> {
        let start = Instant::now();
        RequestRecord {
            warnings: Mutex::default(),
            metrics: MetricsObserver::new(&self.metrics, &self.registry, request, start),
            journal: self
                .journal
                .as_ref()
                .map(|journal| JournalObserver::new(journal, request, start)),
            audit: self
                .audit
                .as_ref()
                .map(|log| AuditObserver::new(log, &self.registry, request, source)),
            faults: self
                .faults
                .as_ref()
                .map(|faults| FaultObserver::new(faults, request)),
        }
    }
}

impl RequestRecord<'_> {
    pub(crate) fn report(&self, step: Step) {
        self.metrics.observe(&step);
        if let Some(journal) = &self.journal {
            journal.observe(&step);
        }
        if let Some(audit) = &self.audit {
            audit.observe(&step);
        }
    }

    pub(crate) async fn checkpoint(
        &self,
        user: &User,
        checkpoint: Checkpoint<'_>,
    ) -> Result<(), Status> {
        match &self.faults {
            Some(faults) => Box::pin(faults.checkpoint(user, checkpoint)).await,
            None => Ok(()),
        }
    }

    pub(crate) fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        self.warnings.lock().extend(warnings);
    }

    /// Whether anyone reads why a request is allowed, which takes time to put into words.
    pub(crate) fn wants_reasons(&self) -> bool {
        self.audit.is_some()
            || self
                .journal
                .as_ref()
                .is_some_and(JournalObserver::is_recording)
    }

    /// Whether anyone reads the steps of single admission plugins.
    pub(crate) fn wants_plugin_steps(&self) -> bool {
        self.journal
            .as_ref()
            .is_some_and(JournalObserver::follows_admission)
    }

    pub(crate) fn watch_started(
        &self,
        user: &User,
        served: &ServedResource,
        namespace: &str,
        name: &str,
    ) -> WatchObserver {
        let (open, events) = self.metrics.watch_started(served, namespace, name);
        let fault = self
            .faults
            .as_ref()
            .and_then(|faults| faults.watch_started(user));
        WatchObserver {
            _open: open,
            events,
            fault,
        }
    }

    /// Shows each observer the response, and adds the warnings to it.
    pub(crate) async fn finish(self, mut response: Response, failure: Option<&Status>) -> Response {
        self.metrics.finish(&response);
        if let Some(journal) = self.journal {
            journal.finish(&mut response, failure);
        }
        if let Some(faults) = self.faults {
            faults.finish(&mut response);
        }
        if let Some(audit) = self.audit {
            response = Box::pin(audit.finish(response, failure)).await;
        }

        reply::add_warnings(&mut response, &self.warnings.into_inner());
        response
    }
}

impl WatchObserver {
    pub(crate) fn sent(&self, events: usize) {
        self.events.inc_by(events as u64);
    }

    /// Resolves when an observer ends the watch, with the error that its client is to get, if any.
    pub(crate) async fn ended(&mut self) -> Option<Status> {
        match &mut self.fault {
            Some(fault) => fault.ended().await,
            None => std::future::pending().await,
        }
    }
}
