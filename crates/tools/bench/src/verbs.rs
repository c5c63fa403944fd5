//! The requests of every workload but `rollout`, and what their answers must be.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use skiff_schema::protobuf::Envelope;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::answer::{List, Object, Partial};
use crate::client::{Answer, Client, Payload};
use crate::driver::{Lane, Span, Turn};
use crate::ledger::Ledger;
use crate::objects::{ITEM_PREFIX, STAMP, stamped};
use crate::plan::Case;
use crate::tally::Failure;
use crate::{Format, Workload};

/// So many objects share a label.
const GROUP_SIZE: usize = 10;
/// A lane of the mix that has made so many objects deletes before it creates.
const MAX_CREATED: usize = 100;

/// What the lanes of one workload share.
pub(crate) struct Scene {
    pub(crate) case: Case,
    pub(crate) collection: String,
    pub(crate) template: Value,
    pub(crate) ledger: Arc<Mutex<Ledger>>,
}

pub(crate) struct Caller {
    scene: Arc<Scene>,
    client: Client,
    random: fastrand::Rng,
    /// The objects that only this lane changes: their index, and their last known state.
    own: VecDeque<(usize, Vec<u8>)>,
    /// The stamps of the objects that the mix has yet to delete.
    created: VecDeque<u64>,
}

impl Caller {
    /// Also makes this lane's share of the objects.
    pub(crate) async fn prepare(
        scene: Arc<Scene>,
        client: Client,
        lane: usize,
        stop: &CancellationToken,
    ) -> Result<Self, Failure> {
        let case = scene.case;
        let mut own = VecDeque::new();
        for index in (lane..case.objects)
            .step_by(case.load.concurrency)
            .take_while(|_| !stop.is_cancelled())
        {
            let payload = Payload::object(case.format, case.kind, scene.item(index, 0))?;
            own.push_back((index, client.post(&scene.collection, payload).await?.body));
        }
        let client = client.counting_refusals();
        Ok(Self {
            scene,
            client,
            random: fastrand::Rng::with_seed(lane as u64),
            own,
            created: VecDeque::new(),
        })
    }

    async fn mix(&mut self, turn: Turn) -> Result<Span, Failure> {
        match self.random.u8(..100) {
            0..50 => self.get().await,
            50..55 => {
                let group = self.random.usize(..self.scene.case.objects) / GROUP_SIZE;
                let members = GROUP_SIZE.min(self.scene.case.objects - group * GROUP_SIZE);
                self.list(&format!("?labelSelector=group%3D{group}"), members)
                    .await
            }
            55..70 => self.change(turn, Workload::Update).await,
            70..80 => self.change(turn, Workload::Apply).await,
            roll => match self
                .created
                .front()
                .copied()
                .filter(|_| roll >= 90 || self.created.len() >= MAX_CREATED)
            {
                Some(oldest) => {
                    self.created.pop_front();
                    self.delete(turn, oldest).await
                }
                None => self
                    .create(turn)
                    .await
                    .inspect(|_| self.created.push_back(turn.number)),
            },
        }
    }

    async fn get(&mut self) -> Result<Span, Failure> {
        let name = item_name(self.random.usize(..self.scene.case.objects));
        let answer = self.client.get(&self.scene.path(&name)).await?;
        Object::read(self.client.format, &answer.body)?
            .check(&name, None)
            .map(|()| answer.span)
    }

    async fn list(&self, query: &str, expected: usize) -> Result<Span, Failure> {
        let answer = self
            .client
            .get(&format!("{}{query}", self.scene.collection))
            .await?;
        List::read(self.client.format, &answer.body)?
            .check(expected)
            .map(|()| answer.span)
    }

    async fn create(&self, turn: Turn) -> Result<Span, Failure> {
        let scene = &self.scene;
        let name = created_name(turn.number);
        let payload = Payload::object(
            scene.case.format,
            scene.case.kind,
            stamped(&scene.template, &name, turn.number),
        )?;
        Ok(self
            .write(turn, &name, self.client.post(&scene.collection, payload))
            .await?
            .span)
    }

    async fn delete(&self, turn: Turn, stamp: u64) -> Result<Span, Failure> {
        let path = self.scene.path(&created_name(stamp));
        Ok(self
            .watched(turn, Some(stamp), self.client.delete(&path))
            .await?
            .span)
    }

    /// Updates or applies the next of this lane's objects.
    async fn change(&mut self, turn: Turn, verb: Workload) -> Result<Span, Failure> {
        let (index, known) = self
            .own
            .pop_front()
            .ok_or_else(|| Failure::wrong("there is no object to change"))?;
        let scene = &self.scene;
        let name = item_name(index);
        let path = scene.path(&name);
        let result = async {
            if verb == Workload::Apply {
                return self
                    .write(
                        turn,
                        &name,
                        self.client.apply(&path, &scene.item(index, turn.number)),
                    )
                    .await;
            }
            // A failed write leaves the version in doubt, and a guess would turn one failure into many.
            let known = if known.is_empty() {
                self.client.get(&path).await?.body
            } else {
                known
            };
            self.write(
                turn,
                &name,
                self.client.put(&path, scene.restamp(&known, turn.number)?),
            )
            .await
        }
        .await;
        let span = result
            .as_ref()
            .map(|answer| answer.span)
            .map_err(Failure::clone);
        self.own
            .push_back((index, result.map(|answer| answer.body).unwrap_or_default()));
        span
    }

    async fn write(
        &self,
        turn: Turn,
        name: &str,
        request: impl Future<Output = Result<Answer, Failure>>,
    ) -> Result<Answer, Failure> {
        let checked = async {
            let answer = request.await?;
            Object::read(self.client.format, &answer.body)?
                .check(name, Some(turn.number))
                .map(|()| answer)
        };
        self.watched(turn, None, checked).await
    }

    /// Tells the ledger that watchers owe an event if the request succeeds.
    async fn watched(
        &self,
        turn: Turn,
        deletes: Option<u64>,
        request: impl Future<Output = Result<Answer, Failure>>,
    ) -> Result<Answer, Failure> {
        if self.scene.case.watchers == 0 || !turn.measured {
            return request.await;
        }
        self.scene.ledger.lock().begin(
            turn.number,
            turn.planned.unwrap_or_else(Instant::now),
            deletes,
        );
        let result = request.await;
        match &result {
            Ok(answer) => self
                .scene
                .ledger
                .lock()
                .acknowledge(turn.number, answer.span.answered),
            Err(_) => self.scene.ledger.lock().close(turn.number),
        }
        result
    }
}

impl Lane for Caller {
    async fn step(&mut self, turn: Turn) -> Result<Span, Failure> {
        match self.scene.case.workload {
            Workload::Create => self.create(turn).await,
            Workload::Get => self.get().await,
            Workload::List => self.list("", self.scene.case.objects).await,
            Workload::Update | Workload::Watch => self.change(turn, Workload::Update).await,
            Workload::Apply => self.change(turn, Workload::Apply).await,
            _ => self.mix(turn).await,
        }
    }
}

impl Scene {
    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.collection)
    }

    fn item(&self, index: usize, stamp: u64) -> Value {
        let mut object = stamped(&self.template, &item_name(index), stamp);
        object["metadata"]["labels"]["group"] = json!((index / GROUP_SIZE).to_string());
        object
    }

    /// The object as the server gave it, with its defaults and its version, under a new stamp.
    fn restamp(&self, known: &[u8], stamp: u64) -> Result<Payload, Failure> {
        let mut object: Value = match (self.case.format, self.case.kind.schema()) {
            (Format::Protobuf, Some(ty)) => {
                serde_json::json!(
                    Envelope::open(known)
                        .and_then(|envelope| envelope.decode(ty))
                        .map_err(Failure::wrong)?
                )
            }
            _ => serde_json::from_slice(known).map_err(Failure::wrong)?,
        };
        let annotations = object
            .pointer_mut("/metadata/annotations")
            .and_then(Value::as_object_mut);
        annotations
            .ok_or_else(|| Failure::wrong("an object lost its annotations"))?
            .insert(STAMP.into(), stamp.to_string().into());
        Payload::object(self.case.format, self.case.kind, object)
    }
}

fn item_name(index: usize) -> String {
    format!("{ITEM_PREFIX}{index}")
}

fn created_name(stamp: u64) -> String {
    format!("new-{stamp}")
}
