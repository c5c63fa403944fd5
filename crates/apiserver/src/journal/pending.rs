//! Follows one write along the request path. Each step lasts until the next begins, so the last is the one that refused.

use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, Instant};

use http::header::USER_AGENT;
use skiff_auth::User;
use skiff_auth::json::{items, text};
use skiff_meta::{GroupResource, Status};
use skiff_value::Value;

use super::record::{Callee, Record, Span, Stage, Step, TextField, digest};
use crate::web::{Request, Verb};

const MAX_STEPS: usize = 256;
/// For one step, or one update. Further paths are left out, and `~...` says so.
const MAX_FIELDS: usize = 32;
/// Paths end here, in any object. In a Secret they also end at its annotations and labels.
const OPAQUE: [&str; 3] = ["data", "binaryData", "stringData"];

pub(crate) struct PendingRecord {
    record: Record,
    /// The step that is under way. Calls to webhooks lie behind it.
    current: usize,
    /// How many paths the list that is being written has.
    listed: usize,
}

impl PendingRecord {
    /// `None` for what changes nothing: reads, dry runs, reviews and connections to pods.
    pub(crate) fn begin(request: &Request, start: Instant) -> Option<Self> {
        let info = request
            .info
            .as_ref()
            .filter(|it| !matches!(it.verb, Verb::Get | Verb::List | Verb::Watch | Verb::Other))?;

        if matches!(
            info.subresource,
            "exec" | "attach" | "portforward" | "proxy"
        ) || matches!(info.group, "authentication.k8s.io" | "authorization.k8s.io")
            || request.query.flag("dryRun").is_some()
        {
            return None;
        }

        let mut record = Record::new(info.verb.as_str(), start);
        record.set(TextField::Group, info.group);
        record.set(TextField::Resource, info.resource);
        record.set(TextField::Subresource, info.subresource);
        record.set(TextField::Namespace, info.namespace);
        record.set(TextField::Name, info.name);
        record.set(
            TextField::Agent,
            request
                .header(USER_AGENT)
                .split('/')
                .next()
                .unwrap_or_default(),
        );

        let mut pending = Self {
            record,
            current: 0,
            listed: 0,
        };
        pending.push(Stage::Authentication, "", 0);
        Some(pending)
    }

    pub(crate) fn authenticated(&mut self, caller: &User) {
        self.record.set(TextField::User, &caller.name);
        self.enter(Stage::Authorization, "");
    }

    pub(crate) fn impersonates(&mut self, caller: &User, user: &User) {
        self.record.set(TextField::Caller, &caller.name);
        self.record.set(TextField::User, &user.name);
    }

    /// `reason` is the authorizer's, which only RBAC gives.
    pub(crate) fn authorized(&mut self, user: &User, reason: &str) {
        let grant = match reason.strip_prefix("RBAC: allowed by ") {
            Some(binding) => binding,
            None if user.is_privileged() => "the group system:masters",
            None if user.node_name().is_some() => "the Node authorizer",
            None => "an authorizer other than RBAC",
        };
        self.record.set(TextField::Grant, grant);
        self.enter(Stage::Decoding, "");
    }

    /// Admission begins. If it has before, the write has met a conflict, and only this attempt's steps count.
    pub(crate) fn admitting(&mut self, kind: &str, object: Option<&Value>, old: Option<&Value>) {
        if let Some(first) = self
            .record
            .steps
            .iter()
            .position(|step| step.stage == Stage::Mutating)
        {
            self.record.steps.truncate(first);
            (self.current, self.record.attempts) =
                (first - 1, self.record.attempts.saturating_add(1));
        }
        self.record.set(TextField::Kind, kind);
        self.identify(old.or(object).unwrap_or(&Value::Null));
    }

    /// The object is as it will be stored.
    pub(crate) fn validated(&mut self, object: &Value, old: Option<&Value>) {
        self.identify(object);
        if let Some(old) = old.filter(|_| !self.record.is_event()) {
            self.record.fields = self.differences(old, object);
        }
    }

    pub(crate) fn enter(&mut self, stage: Stage, name: &'static str) {
        let now = self.elapsed();
        self.record.steps[self.current].to = now;
        if self.push(stage, name, now) {
            self.current = self.record.steps.len() - 1;
        }
    }

    /// The plugin at work has set a field.
    pub(crate) fn changed(&mut self, path: fmt::Arguments) {
        let path = path
            .as_str()
            .map_or_else(|| Cow::Owned(path.to_string()), Cow::Borrowed);
        let mut fields = self.record.steps[self.current].fields;
        self.list(&mut fields, '+', &path);
        self.record.steps[self.current].fields = fields;
    }

    pub(crate) fn called(&mut self, callee: Callee, name: &str, took: Duration, passed: bool) {
        let now = self.elapsed();
        let stage = self.record.steps[self.current].stage;
        if self.push(stage, "", now.saturating_sub(micros(took))) {
            let name = self.record.write(name);
            self.amend_last(|step| {
                step.callee = Some((callee, name));
                step.to = now;
                step.refused = !passed;
            });
        }
    }

    /// The webhook or the policy that was last called has patched the object.
    pub(crate) fn patched(&mut self, before: &Value, after: &Value) {
        let fields = self.differences(before, after);
        self.amend_last(|step| step.fields = fields);
    }

    pub(super) fn finish(
        mut self,
        request: &Request,
        code: u16,
        failure: Option<&Status>,
    ) -> Option<Record> {
        if code < 300
            && matches!(self.record.verb, "update" | "patch")
            && self.record.resource() == GroupResource("coordination.k8s.io", "leases")
        {
            // Heartbeats would be most of the journal.
            return None;
        }

        self.record.steps[self.current].to = self.elapsed();
        self.record.code = code;
        if code >= 300 {
            self.refuse(failure);
        } else if self.record.get(TextField::Subresource) == "binding" {
            self.record.set(
                TextField::Remark,
                request.header(http::HeaderName::from_static("skiff-remark")),
            );
        }

        let mut record = self.record;
        if code < 300 && record.is_event() {
            // There are several for each pod, and only their time is of interest.
            record.steps.clear();
        }
        Some(record)
    }

    fn refuse(&mut self, failure: Option<&Status>) {
        self.record.fields = Span::default();
        if self.record.steps.iter().any(|step| step.refused) {
            return;
        }

        let mut step = self.record.steps[self.current];
        step.refused = true;
        if step.stage == Stage::Validation {
            // Optimistic concurrency and the check against escalation run just before it.
            step.stage = match self.record.code {
                403 => Stage::Authorization,
                409 => Stage::Store,
                _ => Stage::Validation,
            };
            let causes = failure
                .and_then(|status| status.details.as_ref())
                .into_iter()
                .flat_map(|it| &it.causes);
            self.listed = 0;
            causes.for_each(|cause| self.list(&mut step.fields, '?', &cause.field));
        }
        self.record.steps[self.current] = step;
    }

    fn identify(&mut self, object: &Value) {
        let record = &mut self.record;
        let metadata = &object["metadata"];
        match text(&metadata["name"]) {
            "" => record.set(TextField::Prefix, text(&metadata["generateName"])),
            name if record.get(TextField::Name).is_empty() => record.set(TextField::Name, name),
            _ => {}
        }

        let owners = items(&metadata["ownerReferences"]);
        let owner = owners
            .iter()
            .find(|owner| owner["controller"] == true)
            .or(owners.first());
        let owner = match owner {
            None if record.is_event() => object.get("involvedObject").or(object.get("regarding")),
            owner => owner,
        };
        record.uid = digest(text(&metadata["uid"]));
        record.owner = owner.map_or(0, |it| digest(text(&it["uid"])));
    }

    fn differences(&mut self, old: &Value, new: &Value) -> Span {
        let mut fields = Span::default();
        self.listed = 0;
        skiff_schema::changes(old, new, &mut |change, path| {
            self.list(&mut fields, change.mark(), path)
        });
        fields
    }

    /// Adds a path to a list, which must be the last thing written.
    fn list(&mut self, fields: &mut Span, mark: char, path: &str) {
        let is_secret = self.record.resource() == GroupResource("", "secrets");
        let mut ends = OPAQUE.iter().chain(
            ["metadata.annotations", "metadata.labels"]
                .iter()
                .filter(|_| is_secret),
        );

        let end = ends.find(|end| {
            path.strip_prefix(**end)
                .is_some_and(|rest| rest.starts_with(['.', '[']))
        });
        let (mark, path) = match end {
            _ if self.listed == MAX_FIELDS => ('~', "..."),
            Some(end) => (if mark == '?' { mark } else { '~' }, *end),
            None => (mark, path),
        };

        let is_repeat = || {
            self.record
                .read(*fields)
                .lines()
                .any(|line| line.get(1..) == Some(path))
        };

        if self.listed > MAX_FIELDS || (end.is_some() || mark == '?') && is_repeat() {
            return;
        }

        let parts = [
            mark.encode_utf8(&mut [0; 4]),
            path.split('\n').next().unwrap_or_default(),
            "\n",
        ]
        .map(|it| self.record.write(it));

        if parts.iter().all(|part| part.end > 0) {
            *fields = Span {
                start: if self.listed == 0 {
                    parts[0].start
                } else {
                    fields.start
                },
                end: parts[2].end,
            };
            self.listed += 1;
        }
    }

    fn push(&mut self, stage: Stage, name: &'static str, from: u32) -> bool {
        let has_room = self.record.steps.len() < MAX_STEPS;
        let none = Span::default();
        if has_room {
            self.record.steps.push(Step {
                stage,
                name,
                callee: None,
                fields: none,
                from,
                to: from,
                refused: false,
            });
            self.listed = 0;
        }
        has_room
    }

    fn amend_last(&mut self, amend: impl FnOnce(&mut Step)) {
        if let Some(step) = self.record.steps.last_mut() {
            amend(step);
        }
    }

    fn elapsed(&self) -> u32 {
        micros(self.record.start.elapsed())
    }
}

fn micros(time: Duration) -> u32 {
    time.as_micros().try_into().unwrap_or(u32::MAX)
}
