//! Reads the journal of skiff's apiserver, and words its records.

use std::collections::{HashMap, HashSet};

use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::Value;
use skiff_runtime::{ApiError, Resource};

use super::timeline::{Choice, Entry, Step, Timeline, milliseconds};
use crate::Cluster;
use crate::cluster::with_query;
use crate::kinds::{EVENTS, is_events, label};
use crate::wording::{count, some};

const PATH: &str = "/apis/journal.skiff/v1";
const BUDGET: &str = "disruption budget";

/// An object whose records are wanted, with those of all that it owns.
pub(super) struct Root {
    resource: Resource,
    namespace: String,
    name: String,
    uid: String,
    /// The number of the last record that the server had when it was last asked.
    after: u64,
    /// The request as its sender saw it, until its record is found.
    sent: Option<Entry>,
    /// Controllers may act on it, so it is asked about again.
    is_live: bool,
}

impl Root {
    pub(super) fn new(resource: &Resource, namespace: &str, name: &str, uid: &str) -> Self {
        Self {
            resource: resource.clone(),
            namespace: namespace.into(),
            name: name.into(),
            uid: uid.into(),
            after: 0,
            sent: None,
            is_live: false,
        }
    }
}

pub(super) struct Journal<'j> {
    cluster: &'j Cluster,
    /// When it was opened, by the server's clock and by ours, in microseconds since 1970.
    opened: (i64, i64),
    roots: Vec<Root>,
    seen: HashSet<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    now: i64,
    last: u64,
    withheld: bool,
    entries: Vec<Record>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    number: u64,
    start: i64,
    verb: String,
    code: u16,
    attempts: u16,
    group: String,
    resource: String,
    subresource: String,
    kind: String,
    name: String,
    prefix: String,
    user: String,
    caller: String,
    agent: String,
    grant: String,
    remark: String,
    fields: Vec<String>,
    steps: Vec<RecordedStep>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RecordedStep {
    stage: String,
    name: String,
    webhook: bool,
    policy: bool,
    from: i64,
    to: i64,
    refused: bool,
    fields: Vec<String>,
}

impl<'j> Journal<'j> {
    /// `None` if the server has none.
    pub(super) async fn open(cluster: &'j Cluster) -> Result<Option<Self>, ApiError> {
        match cluster.get::<Answer>(PATH).await {
            Ok(answer) => {
                let opened = (answer.now, super::timeline::now());
                Ok(Some(Self {
                    cluster,
                    opened,
                    roots: Vec::new(),
                    seen: HashSet::new(),
                }))
            }
            Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The latest change to one object.
    pub(super) async fn latest(
        &mut self,
        mut root: Root,
        timeline: &mut Timeline,
    ) -> Result<(), ApiError> {
        let answer = self.ask(&root, "").await?;
        let mut entries = self.entries(&mut root, answer, timeline).await;
        entries
            .iter_mut()
            .take(1)
            .for_each(|first| first.is_request = true);
        timeline.extend(entries);
        Ok(())
    }

    /// An object that has just been applied.
    pub(super) fn add(&mut self, root: Root, sent: Entry, is_live: bool) {
        self.roots.push(Root {
            sent: Some(sent),
            is_live,
            ..root
        });
    }

    /// Adds what has been written since the last call.
    pub(super) async fn poll(&mut self, timeline: &mut Timeline) -> Result<(), ApiError> {
        let mut roots = std::mem::take(&mut self.roots);
        let since = self.opened.0.to_string();
        let mut entries = Vec::new();
        let ask = async |root| match self.ask(root, &since).await {
            Err(error) if error.code() == Some(403) => Ok(Answer {
                withheld: true,
                ..Answer::default()
            }),
            other => other,
        };

        let answers = try_join_all(roots.iter().map(ask)).await?;
        for (root, answer) in roots.iter_mut().zip(answers) {
            let mut own = self.entries(root, answer, timeline).await;
            if let Some(sent) = root.sent.take() {
                let is_it = |it: &&mut Entry| {
                    it.object == sent.object && it.code == sent.code && it.actor == sent.actor
                };
                match own.iter_mut().find(is_it) {
                    Some(entry) => (entry.is_request, entry.verb) = (true, sent.verb),
                    None => own.push(Entry {
                        start: sent.start - self.opened.1 + self.opened.0,
                        ..sent
                    }),
                }
            }

            entries.extend(own);
        }

        self.roots = roots.into_iter().filter(|root| root.is_live).collect();
        timeline.extend(entries);
        Ok(())
    }

    async fn ask(&self, root: &Root, since: &str) -> Result<Answer, ApiError> {
        let Root {
            resource,
            namespace,
            name,
            uid,
            after,
            ..
        } = root;
        let parameters = [
            ("group", resource.group()),
            ("resource", &resource.plural),
            ("namespace", namespace),
            ("name", name),
            ("uid", uid),
            ("since", since),
            ("after", &after.to_string()),
        ];
        self.cluster.get(&with_query(PATH, &parameters)).await
    }

    async fn entries(
        &mut self,
        root: &mut Root,
        mut answer: Answer,
        timeline: &mut Timeline,
    ) -> Vec<Entry> {
        root.after = answer.last;
        if answer.withheld {
            timeline.note("writes to objects that you may not get are left out".into());
        }

        answer
            .entries
            .retain(|record| self.seen.insert(record.number));

        // The journal says to the microsecond when an Event was stored, and the Event says what it
        // is.
        let mut events = Value::Null;
        if answer
            .entries
            .iter()
            .any(|record| is_events(&record.group, &record.resource))
        {
            match self
                .cluster
                .get(&EVENTS.collection_path(&root.namespace))
                .await
            {
                Ok(list) => events = list,
                Err(error) => timeline.note(format!("Events are left out: {error}")),
            }
        }

        let events = events["items"].as_array().into_iter().flatten();
        let events: HashMap<_, _> = events
            .filter_map(|event| Some((event["metadata"]["name"].as_str()?, event)))
            .collect();
        let entry = |record: Record| {
            if !is_events(&record.group, &record.resource)
                || is_events(root.resource.group(), &root.resource.plural)
            {
                return Some(record.into_entry(&root.resource));
            }

            let event = events
                .get(&*record.name)
                .filter(|event| record.code < 300 && super::events::adds_something(event))?;
            let mut entry = record.into_entry(&root.resource);
            entry.describe_event(event);

            Some(Entry {
                took_ms: None,
                ..entry
            })
        };
        answer.entries.into_iter().filter_map(entry).collect()
    }
}

impl Record {
    fn into_entry(self, root: &Resource) -> Entry {
        // A request that never reached admission has no kind.
        let kind = match &*self.kind {
            "" if self.resource == root.plural => &*root.kind,
            "" => self.resource.strip_suffix('s').unwrap_or(&self.resource),
            kind => kind,
        };

        let name = if self.name.is_empty() {
            format!("{}*", self.prefix)
        } else {
            self.name.clone()
        };
        let mut entry = Entry {
            start: self.start,
            took_ms: self
                .steps
                .iter()
                .map(|step| step.to)
                .max()
                .map(milliseconds),
            object: label(kind, &name),
            steps: self
                .steps
                .iter()
                .map(|recorded| self.step(recorded))
                .collect(),
            choice: choice(&self.remark),
            refused: self.code >= 300,
            code: Some(self.code),
            actor: self.agent,
            user: self.user,
            verb: self.verb,
            subresource: self.subresource,
            fields: self.fields,
            ..Entry::default()
        };

        entry.describe_fields();
        if entry.refused {
            entry.detail = format!("refused with {}", status(self.code));
        } else if let Some(choice) = &entry.choice {
            entry.detail = describe_choice(choice);
        } else if self.code == 201 && entry.verb != "create" && entry.subresource.is_empty() {
            entry.detail = "created".into();
        } else if entry.fields.is_empty() && matches!(&*entry.verb, "update" | "patch") {
            entry.detail = "unchanged".into();
        }

        entry
    }

    fn step(&self, recorded: &RecordedStep) -> Step {
        let paths = some(
            recorded
                .fields
                .iter()
                .map(|field| field.get(1..).unwrap_or_default()),
            6,
        );
        let detail = match (&*recorded.stage, recorded.refused) {
            (_, true) if paths.is_empty() || !recorded.fields[0].starts_with('?') => {
                format!("refused with {}", status(self.code))
            }
            (_, true) => format!("refused {paths}"),
            ("authentication", _) if self.caller.is_empty() => self.user.clone(),
            ("authentication", _) => format!("{}, acting as {}", self.caller, self.user),
            ("authorization", _) => format!("allowed by {}", self.grant),
            ("store", _) if self.attempts > 1 => format!("at attempt {}", self.attempts),
            _ if paths.is_empty() => paths,
            _ => format!("changed {paths}"),
        };

        // An eviction is charged to its budget within the step that stores it.
        let is_budget = self.subresource == "eviction"
            && recorded.stage == "store"
            && recorded.refused
            && matches!(self.code, 403 | 429 | 500);

        Step {
            stage: if is_budget {
                BUDGET.into()
            } else {
                recorded.stage.clone()
            },
            name: recorded.name.clone(),
            webhook: recorded.webhook,
            policy: recorded.policy,
            after_ms: milliseconds(recorded.from),
            took_ms: milliseconds(recorded.to - recorded.from),
            refused: recorded.refused,
            detail,
            fields: recorded.fields.clone(),
        }
    }
}

fn status(code: u16) -> String {
    http::StatusCode::from_u16(code).map_or(code.to_string(), |code| code.to_string())
}

/// Reads a scheduler's remark, such as `3/5 a=420 b=400`.
fn choice(remark: &str) -> Option<Choice> {
    let mut words = remark.split(' ');
    let (fitting, nodes) = words.next()?.split_once('/')?;
    let ranked = |word: &str| {
        word.split_once('=')
            .and_then(|(node, score)| Some((node.to_owned(), score.parse().ok()?)))
    };
    let ranking =
        Some(words.map_while(ranked).collect::<Vec<_>>()).filter(|ranking| !ranking.is_empty())?;

    Some(Choice {
        ranking,
        fitting_nodes: fitting.parse().ok()?,
        nodes: nodes.parse().ok()?,
    })
}

fn describe_choice(choice: &Choice) -> String {
    let Choice {
        ranking,
        fitting_nodes,
        nodes,
    } = choice;
    let [chosen, rest] = [&ranking[..1], &ranking[1..]].map(|it| {
        some(
            it.iter().map(|(node, score)| format!("{node} ({score})")),
            3,
        )
    });

    let rest = if rest.is_empty() {
        rest
    } else {
        format!("; runners-up {rest}")
    };

    format!(
        "to {chosen}{rest}; {fitting_nodes} of {} fit",
        count(nodes, "node")
    )
}
