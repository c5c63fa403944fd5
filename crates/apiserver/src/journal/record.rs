//! One write as the journal keeps it: all its text in one string, and nothing formatted until it is read.

use std::hash::BuildHasher;
use std::time::Instant;

use serde::Serialize;
use skiff_meta::GroupResource;
use skiff_value::{Value, json};

/// Longer names and paths are cut.
const MAX_TEXT_BYTES: usize = 320;

/// The part of the request path that a step belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stage {
    Authentication,
    Authorization,
    Decoding,
    Mutating,
    Validation,
    Validating,
    Store,
}

/// The texts that every record has.
#[derive(Clone, Copy)]
pub(super) enum TextField {
    Group,
    Resource,
    Subresource,
    /// As authorization sees it: a Namespace lies in itself.
    Namespace,
    Kind,
    Name,
    /// Stands for the name of an object that was refused before it got one.
    Prefix,
    User,
    /// Who impersonates the user.
    Caller,
    Agent,
    /// What allowed the request.
    Grant,
    Remark,
}

/// A piece of a record's text.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub(super) start: u16,
    pub(super) end: u16,
}

/// What a plugin has called, which gets a step of its own.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Callee {
    Webhook,
    Policy,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub(super) stage: Stage,
    /// A built-in plugin's name.
    pub(super) name: &'static str,
    /// With the name that its configuration gives it.
    pub(super) callee: Option<(Callee, Span)>,
    /// Each a mark, a path and a line feed.
    pub(super) fields: Span,
    /// Microseconds from the start of the request.
    pub(super) from: u32,
    pub(super) to: u32,
    pub(super) refused: bool,
}

#[derive(Clone)]
pub(super) struct Record<Steps = Vec<Step>, Text = String> {
    pub(super) start: Instant,
    pub(super) verb: &'static str,
    pub(super) code: u16,
    pub(super) attempts: u16,
    /// Digests of the object's uid and of its owner's, or 0. An Event's owner is what it is about.
    pub(super) uid: u64,
    pub(super) owner: u64,
    /// What an update changes, in the form of a step's fields.
    pub(super) fields: Span,
    pub(super) steps: Steps,
    pub(super) text: Text,
    texts: [Span; TextField::Remark as usize + 1],
}

/// A record as it is read from a page.
pub(super) type StoredRecord<'p> = Record<&'p [Step], &'p str>;

pub(super) fn digest(uid: &str) -> u64 {
    if uid.is_empty() {
        0
    } else {
        foldhash::quality::FixedState::with_seed(3).hash_one(uid)
    }
}

impl Record {
    pub(super) fn new(verb: &'static str, start: Instant) -> Self {
        let steps = Vec::with_capacity(24);
        let text = String::with_capacity(512);
        let (fields, texts) = Default::default();
        Self {
            start,
            verb,
            code: 0,
            attempts: 1,
            uid: 0,
            owner: 0,
            fields,
            steps,
            text,
            texts,
        }
    }

    /// Once the text is as long as a span can say, nothing more is kept.
    pub(super) fn write(&mut self, text: &str) -> Span {
        let start = self.text.len();
        let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        let Ok(end) = u16::try_from(start + text.len()) else {
            return Span::default();
        };
        self.text.push_str(text);
        Span {
            start: start as u16,
            end,
        }
    }

    pub(super) fn set(&mut self, get: TextField, text: &str) {
        if self.get(get) != text {
            self.texts[get as usize] = self.write(text);
        }
    }
}

impl<Steps, Text> Record<Steps, Text> {
    /// The same record, with its steps and its text in another place.
    pub(super) fn with<S, T>(&self, steps: S, text: T) -> Record<S, T> {
        let Self {
            start,
            verb,
            code,
            attempts,
            uid,
            owner,
            fields,
            texts,
            ..
        } = *self;

        Record {
            start,
            verb,
            code,
            attempts,
            uid,
            owner,
            fields,
            steps,
            text,
            texts,
        }
    }
}

impl<Steps, Text: AsRef<str>> Record<Steps, Text> {
    pub(super) fn get(&self, get: TextField) -> &str {
        self.read(self.texts[get as usize])
    }

    pub(super) fn read(&self, span: Span) -> &str {
        self.text
            .as_ref()
            .get(span.start.into()..span.end.into())
            .unwrap_or_default()
    }

    pub(super) fn resource(&self) -> GroupResource<'_> {
        GroupResource(self.get(TextField::Group), self.get(TextField::Resource))
    }

    pub(super) fn is_event(&self) -> bool {
        matches!(
            self.resource(),
            GroupResource("" | "events.k8s.io", "events")
        )
    }

    pub(super) fn is_anonymous(&self) -> bool {
        matches!(self.get(TextField::User), "" | "system:anonymous")
    }
}

impl StoredRecord<'_> {
    /// `start` is in microseconds since 1970.
    pub(super) fn to_value(&self, number: u64, start: i64) -> Value {
        let fields = |span| self.read(span).lines().collect::<Vec<_>>();
        // The step that stands for all webhooks or mutating policies is of interest only if it failed outside of any one.
        let is_summary =
            |name: &str| name.ends_with("AdmissionWebhook") || name == "MutatingAdmissionPolicy";
        let is_shown = |step: &&Step| !is_summary(step.name) || step.refused;
        let steps = self.steps.iter().filter(is_shown).map(|step| {
            let callee = step.callee.map(|(callee, _)| callee);
            json!({
                "stage": step.stage,
                "name": step.callee.map_or(step.name, |(_, name)| self.read(name)),
                "webhook": callee == Some(Callee::Webhook),
                "policy": callee == Some(Callee::Policy),
                "from": step.from,
                "to": step.to,
                "refused": step.refused,
                "fields": fields(step.fields),
            })
        });

        let get = |get| self.get(get);
        json!({
            "number": number,
            "start": start,
            "verb": self.verb,
            "code": self.code,
            "attempts": self.attempts,
            "group": get(TextField::Group),
            "resource": get(TextField::Resource),
            "subresource": get(TextField::Subresource),
            "kind": get(TextField::Kind),
            "name": get(TextField::Name),
            "prefix": get(TextField::Prefix),
            "user": get(TextField::User),
            "caller": get(TextField::Caller),
            "agent": get(TextField::Agent),
            "grant": get(TextField::Grant),
            "remark": get(TextField::Remark),
            "fields": fields(self.fields),
            "steps": steps.collect::<Vec<_>>(),
        })
    }
}
