//! The answer of `trace`: writes and Events in the order of time, and what they come to.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use skiff_meta::time::{self, Timestamp};

use crate::Diagnosis;
use crate::wording::{self, count, some};

/// Entries beyond this many are not kept.
const MOST_ENTRIES: usize = 100_000;
/// After this many milliseconds without a write, with every new pod Ready, the change is over.
const REST: f64 = 300_000.0;
const READY: &str = "=status.conditions[Ready]";

/// Where the entries come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Source {
    #[default]
    Journal,
    Watches,
}

/// What became of a change.
#[derive(Debug, Default, Serialize)]
pub struct Timeline {
    pub(super) objects: Vec<String>,
    pub(super) source: Source,
    /// When the first request came.
    pub(super) started: String,
    pub(super) entries: Vec<Entry>,
    /// What the server said to the manifests that it refused.
    pub(super) refusals: Vec<String>,
    pub(super) notes: Vec<String>,
    /// Why what was applied is not healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) diagnosis: Option<Diagnosis>,
    /// The first request, in microseconds since 1970.
    #[serde(skip)]
    origin: Option<i64>,
}

/// One write, or one Event.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub(super) at_ms: f64,
    pub(super) took_ms: Option<f64>,
    /// The program that wrote.
    pub(super) actor: String,
    pub(super) user: String,
    pub(super) verb: String,
    pub(super) object: String,
    pub(super) subresource: String,
    pub(super) code: Option<u16>,
    pub(super) refused: bool,
    pub(super) detail: String,
    pub(super) fields: Vec<String>,
    pub(super) steps: Vec<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) choice: Option<Choice>,
    /// In microseconds since 1970.
    #[serde(skip)]
    pub(super) start: i64,
    /// It is the change itself, and not a response to it.
    #[serde(skip)]
    pub(super) is_request: bool,
    #[serde(skip)]
    pub(super) is_warning: bool,
}

/// One step of the apiserver's pipeline.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Step {
    pub(super) stage: String,
    pub(super) name: String,
    pub(super) webhook: bool,
    pub(super) policy: bool,
    /// From the start of its request.
    pub(super) after_ms: f64,
    pub(super) took_ms: f64,
    pub(super) refused: bool,
    pub(super) detail: String,
    pub(super) fields: Vec<String>,
}

/// How the scheduler chose.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Choice {
    /// The chosen node, then the runners-up, each with its score.
    pub(super) ranking: Vec<(String, i64)>,
    pub(super) fitting_nodes: u64,
    pub(super) nodes: u64,
}

/// In microseconds since 1970.
pub(super) fn now() -> i64 {
    Timestamp::now().as_microsecond()
}

pub(super) fn milliseconds(micros: i64) -> f64 {
    micros as f64 / 1000.0
}

/// In the unit that suits it.
pub(super) fn duration(ms: f64) -> String {
    match ms {
        ..1.0 => format!("{ms:.3} ms"),
        ..10_000.0 => format!("{ms:.1} ms"),
        _ => format!("{:.3} s", ms / 1000.0),
    }
}

impl Timeline {
    pub(super) fn new(source: Source, objects: Vec<String>) -> Self {
        Self {
            source,
            objects,
            ..Self::default()
        }
    }

    /// Whether nothing was refused, and all that was applied is healthy.
    pub fn succeeded(&self) -> bool {
        self.refusals.is_empty() && self.diagnosis.is_none()
    }

    /// Whether anything has been seen.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// One JSON object.
    pub fn json(&self) -> String {
        #[derive(Serialize)]
        struct Whole<'w> {
            summary: String,
            #[serde(flatten)]
            timeline: &'w Timeline,
        }
        wording::json(&Whole {
            summary: self.summary(),
            timeline: self,
        })
    }

    pub(super) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn extend(&mut self, mut entries: Vec<Entry>) {
        entries.sort_by_key(|entry| entry.start);
        for mut entry in entries {
            if self.origin.is_none() {
                self.started = Timestamp::from_microsecond(entry.start)
                    .map(time::format_micro)
                    .unwrap_or_default();
            }
            entry.at_ms =
                milliseconds(entry.start - *self.origin.get_or_insert(entry.start)).max(0.0);
            if self.entries.len() == MOST_ENTRIES {
                return self.note(format!("only the first {MOST_ENTRIES} entries are kept"));
            }
            self.entries.push(entry);
        }
    }

    /// Leaves out what happened once the change had come to rest: long after it, or because
    /// something else disturbed its pods.
    pub(super) fn end_at_rest(&mut self) {
        // Until an owner's last write, a rollout is only between two of its steps.
        let is_step = |it: &Entry| {
            !it.is_pod() && !it.refused && matches!(it.action(), "create" | "patch" | "update")
        };
        let last_step = self.entries.iter().rposition(is_step).unwrap_or(0);

        let mut pods = NewPods::default();
        let end = self
            .entries
            .windows(2)
            .enumerate()
            .find_map(|(index, pair)| {
                pods.observe(&pair[0]);
                let why = if pair[1].at_ms - pair[0].at_ms > REST {
                    "more than five minutes later".into()
                } else if index >= last_step && pair[1].disturbs(&self.entries[0]) {
                    let Entry {
                        actor,
                        object,
                        at_ms,
                        ..
                    } = &pair[1];
                    format!(
                        "from the time that {actor} disturbed {object}, after {},",
                        duration(*at_ms)
                    )
                } else {
                    return None;
                };

                pods.waiting.is_empty().then_some((index + 1, why))
            });

        if let Some((end, why)) = end {
            let later = self.entries.split_off(end);
            self.note(format!(
                "the change was over, so {} {why} are left out",
                count(later.len(), "write")
            ));
        }
    }

    /// What it all comes to, in one line.
    pub(super) fn summary(&self) -> String {
        let requests = self.entries.iter().filter(|it| it.is_request && it.refused);
        let mut parts: Vec<_> = requests.map(Entry::refusal).collect();

        let mut pods = NewPods::default();
        self.entries.iter().for_each(|entry| pods.observe(entry));
        if let Some(last) = pods.ready.values().copied().reduce(f64::max) {
            parts.push(format!(
                "{} Ready after {}",
                count(pods.ready.len(), "pod"),
                duration(last)
            ));
        }
        if !pods.waiting.is_empty() {
            parts.push(format!(
                "{} not Ready",
                count(pods.waiting.len(), "new pod")
            ));
        }
        parts.extend(self.standing_refusal());

        if parts.is_empty() {
            let writes = self.entries.iter().filter(|it| it.verb != "event").count();
            parts.push(format!(
                "{} in {}",
                count(writes, "write"),
                duration(self.end())
            ));
        }
        some(parts, 5)
    }

    /// The last refusal of a controller's write, unless such a write has passed since.
    fn standing_refusal(&self) -> Option<String> {
        let is_refusal = |it: &Entry| it.refused && !it.is_request && it.is_fault();
        let index = self.entries.iter().rposition(is_refusal)?;
        let last = &self.entries[index];

        let mut later = self.entries[index..].iter();
        if later.any(|it| !it.refused && it.attempt() == last.attempt()) {
            return None;
        }

        let alike = self
            .entries
            .iter()
            .filter(|it| is_refusal(it) && it.attempt() == last.attempt());
        Some(match alike.count() {
            1 => last.refusal(),
            attempts => format!("{} (the last of {attempts} attempts)", last.refusal()),
        })
    }

    pub(super) fn end(&self) -> f64 {
        self.entries.iter().map(Entry::end).fold(0.0, f64::max)
    }
}

/// What has become of the pods of a change.
#[derive(Default)]
struct NewPods<'e> {
    /// Made, and neither Ready nor done nor deleted so far.
    waiting: HashSet<&'e str>,
    /// When each first was.
    ready: HashMap<&'e str, f64>,
}

impl<'e> NewPods<'e> {
    fn observe(&mut self, entry: &'e Entry) {
        if !entry.is_pod() || entry.refused {
            return;
        }

        // An Event, a binding and an eviction are also created, under their pod's name.
        let pod = &*entry.object;
        match entry.action() {
            "create" => _ = self.waiting.insert(pod),
            "apply" | "patch" | "update" if entry.code == Some(201) => _ = self.waiting.insert(pod),
            "delete" | "eviction" => _ = self.waiting.remove(pod),
            _ if entry.makes_ready() => {
                self.waiting.remove(pod);
                self.ready.entry(pod).or_insert(entry.end());
            }
            _ => {}
        }
    }
}

impl Entry {
    /// Whether it takes a pod away for a reason that has nothing to do with `request`.
    fn disturbs(&self, request: &Self) -> bool {
        let is_by_user = self.actor == "kubectl"
            || self.actor == request.actor && !self.actor.starts_with("kube");
        let has = |field: &str| self.fields.iter().any(|it| it == field);

        // Only the node controller says that a pod is not Ready in its kubelet's place.
        self.is_pod()
            && self.object != request.object
            && (self.subresource == "eviction"
                || self.verb == "delete" && is_by_user
                || has("=status.conditions[DisruptionTarget]")
                || has("!status.conditions[Ready]") && self.actor == "kube-controller-manager")
    }

    /// What the retries of a write have in common, though each may name another new pod.
    pub(super) fn attempt(&self) -> (&str, &str, &str) {
        let series = match self.is_pod() {
            true => self
                .object
                .rsplit_once('-')
                .map_or(&*self.object, |(prefix, _)| prefix),
            false => &self.object,
        };
        (&self.actor, self.action(), series)
    }

    pub(super) fn refused_step(&self) -> Option<String> {
        self.steps.iter().find(|step| step.refused).map(Step::title)
    }

    fn refusal(&self) -> String {
        let step = self.refused_step().map(|step| format!(" at {step}"));
        format!("{} was refused{}", self.object, step.unwrap_or_default())
    }

    pub(super) fn is_pod(&self) -> bool {
        self.object.starts_with("pod/")
    }

    pub(super) fn makes_ready(&self) -> bool {
        self.is_pod() && self.fields.iter().any(|field| field == READY)
    }

    /// Controllers lose races as a matter of course, and try again.
    pub(super) fn is_fault(&self) -> bool {
        self.is_warning
            || self.refused && (self.is_request || !matches!(self.code, Some(404 | 409)))
    }

    pub(super) fn end(&self) -> f64 {
        self.at_ms + self.took_ms.unwrap_or(0.0)
    }

    /// The verb, or what a write to a subresource amounts to.
    pub(super) fn action(&self) -> &str {
        if self.subresource.is_empty() {
            &self.verb
        } else {
            &self.subresource
        }
    }

    /// Words the changed fields: the steps that they stand for, or else their paths.
    pub(super) fn describe_fields(&mut self) {
        let mut steps = Vec::new();
        for field in &self.fields {
            let (mark, path) = field.split_at_checked(1).unwrap_or_default();
            let sort = if path.starts_with("status.init") {
                "init container"
            } else {
                "container"
            };
            let step = match (
                mark,
                wording::between(path, "conditions[", "]"),
                path.rsplit_once("].state."),
            ) {
                ("=", Some(kind), _) => kind.to_owned(),
                ("!", Some(kind), _) => format!("no longer {kind}"),
                ("+", _, Some((_, state))) if self.is_pod() && !state.contains('.') => {
                    format!("{sort} {state}")
                }
                _ => continue,
            };

            if !steps.contains(&step) {
                steps.push(step);
            }
        }

        // Of a pod's conditions, these two follow from the rest.
        steps.retain(|step| {
            !["ContainersReady", "PodReadyToStartContainers"]
                .iter()
                .any(|it| step.ends_with(it))
        });

        steps.sort_by_key(|step| (step.ends_with("Ready"), !step.starts_with("init ")));
        let paths = self
            .fields
            .iter()
            .map(|field| field.get(1..).unwrap_or_default());
        let paths = paths.map(|path| {
            path.strip_prefix("status.")
                .filter(|_| self.subresource == "status")
                .unwrap_or(path)
        });

        self.detail = if steps.is_empty() {
            some(paths, 3)
        } else {
            steps.join(", ")
        };
    }
}

impl Step {
    pub(super) fn title(&self) -> String {
        match (&*self.name, self.webhook) {
            ("", _) => self.stage.clone(),
            (name, true) => format!("{} webhook {name}", self.stage),
            (name, false) if self.policy => format!("{} policy {name}", self.stage),
            (name, false) => format!("{} {name}", self.stage),
        }
    }

    /// Whether it is worth a line in a write that merely follows from the request.
    pub(super) fn is_notable(&self) -> bool {
        self.refused || self.webhook || !self.fields.is_empty()
    }
}
