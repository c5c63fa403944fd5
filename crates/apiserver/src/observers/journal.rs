//! Writes the steps of a write into the journal.

use std::time::Instant;

use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;
use skiff_auth::Decision;
use skiff_meta::Status;

use super::Step;
use super::step::Phase;
use crate::journal::{Callee, Journal, PendingRecord, Stage};
use crate::web::reply::Response;
use crate::web::{Request, RequestInfo, Verb};

/// On the response to a binding, it tells a scheduler that its remarks are kept.
const ENABLED_HEADER: HeaderName = HeaderName::from_static("skiff-journal");

pub(super) struct JournalObserver<'a> {
    journal: &'a Journal,
    request: &'a Request<'a>,
    /// `None` for a request that changes nothing.
    pending: Option<Mutex<PendingRecord>>,
}

impl<'a> JournalObserver<'a> {
    pub(super) fn new(journal: &'a Journal, request: &'a Request<'a>, start: Instant) -> Self {
        Self {
            journal,
            request,
            pending: PendingRecord::begin(request, start).map(Mutex::new),
        }
    }

    pub(super) fn is_recording(&self) -> bool {
        self.pending.is_some()
    }

    /// The deletes within a `deletecollection` run side by side, and are not followed one by one.
    pub(super) fn follows_admission(&self) -> bool {
        let is_single = |info: &RequestInfo| info.verb != Verb::DeleteCollection;
        self.is_recording() && self.request.info.as_ref().is_some_and(is_single)
    }

    pub(super) fn observe(&self, step: &Step) {
        let Some(pending) = &self.pending else { return };

        match *step {
            Step::Authenticated(Some(caller)) => pending.lock().authenticated(caller),
            Step::Impersonated { caller, user, .. } => pending.lock().impersonates(caller, user),
            Step::Authorized {
                user,
                decision: Decision::Allow(reason),
            } => pending.lock().authorized(user, reason),
            _ if !self.follows_admission() => {}

            Step::AdmissionStarted {
                phase,
                kind,
                object,
                old,
            } => match (phase, object) {
                (Phase::Mutating, _) => pending.lock().admitting(kind, object, old),
                (Phase::Validating, Some(object)) => pending.lock().validated(object, old),
                (Phase::Validating, None) => {}
            },
            Step::PluginStarted { phase, plugin } => {
                let stage = match phase {
                    Phase::Mutating => Stage::Mutating,
                    Phase::Validating => Stage::Validating,
                };
                pending.lock().enter(stage, plugin);
            }
            Step::FieldSet(path) => pending.lock().changed(path),
            Step::WebhookCalled { webhook, outcome } => {
                pending
                    .lock()
                    .called(Callee::Webhook, webhook, outcome.took, outcome.passed)
            }
            Step::PolicyApplied {
                policy,
                took,
                passed,
            } => pending.lock().called(Callee::Policy, policy, took, passed),
            Step::Patched { before, after } => pending.lock().patched(before, after),
            Step::AdmissionEnded(outcome) if outcome.passed => {
                let next = match outcome.phase {
                    Phase::Mutating => Stage::Validation,
                    Phase::Validating => Stage::Store,
                };
                pending.lock().enter(next, "");
            }
            _ => {}
        }
    }

    pub(super) fn finish(self, response: &mut Response, failure: Option<&Status>) {
        if self.request.path.ends_with("/binding") {
            response
                .headers_mut()
                .insert(ENABLED_HEADER, HeaderValue::from_static("on"));
        }

        if let Some(pending) = self.pending {
            self.journal.add(
                pending.into_inner(),
                self.request,
                response.status().as_u16(),
                failure,
            );
        }
    }
}
