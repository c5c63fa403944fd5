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
use crate::driver::{Slot, Span, Worker};
use crate::expectations::Expectations;
use crate::objects::{ITEM_PREFIX, STAMP, stamped};
use crate::plan::Case;
use crate::statistics::Failure;
use crate::{Format, Workload};

/// So many objects share a label.
const GROUP_SIZE: usize = 10;
/// A worker of the mix that has made so many objects deletes before it creates.
const MAX_CREATED: usize = 100;

/// What the workers of one workload share.
pub(crate) struct Fixture {
    pub(crate) case: Case,
    pub(crate) collection: String,
    pub(crate) template: Value,
    pub(crate) expectations: Arc<Mutex<Expectations>>,
}

pub(crate) struct RequestWorker {
    fixture: Arc<Fixture>,
    client: Client,
    random: fastrand::Rng,
    /// The objects that only this worker changes: their index, and their last known state.
    own: VecDeque<(usize, Vec<u8>)>,
    /// The stamps of the objects that the mix has yet to delete.
    created: VecDeque<u64>,
}

impl RequestWorker {
    /// Also makes this worker's share of the objects.
    pub(crate) async fn prepare(
        fixture: Arc<Fixture>,
        client: Client,
        worker: usize,
        stop: &CancellationToken,
    ) -> Result<Self, Failure> {
        let case = fixture.case;
        let mut own = VecDeque::new();
        for index in (worker..case.objects)
            .step_by(case.load.concurrency)
            .take_while(|_| !stop.is_cancelled())
        {
            let payload = Payload::object(case.format, case.kind, fixture.item(index, 0))?;
            own.push_back((index, client.post(&fixture.collection, payload).await?.body));
        }

        let client = client.counting_refusals();
        Ok(Self {
            fixture,
            client,
            random: fastrand::Rng::with_seed(worker as u64),
            own,
            created: VecDeque::new(),
        })
    }

    async fn mix(&mut self, slot: Slot) -> Result<Span, Failure> {
        match self.random.u8(..100) {
            0..50 => self.get().await,
            50..55 => {
                let group = self.random.usize(..self.fixture.case.objects) / GROUP_SIZE;
                let members = GROUP_SIZE.min(self.fixture.case.objects - group * GROUP_SIZE);
                self.list(&format!("?labelSelector=group%3D{group}"), members)
                    .await
            }
            55..70 => self.change(slot, Workload::Update).await,
            70..80 => self.change(slot, Workload::Apply).await,
            roll => match self
                .created
                .front()
                .copied()
                .filter(|_| roll >= 90 || self.created.len() >= MAX_CREATED)
            {
                Some(oldest) => {
                    self.created.pop_front();
                    self.delete(slot, oldest).await
                }
                None => self
                    .create(slot)
                    .await
                    .inspect(|_| self.created.push_back(slot.number)),
            },
        }
    }

    async fn get(&mut self) -> Result<Span, Failure> {
        let name = item_name(self.random.usize(..self.fixture.case.objects));
        let answer = self.client.get(&self.fixture.path(&name)).await?;
        Object::read(self.client.format, &answer.body)?
            .check(&name, None)
            .map(|()| answer.span)
    }

    async fn list(&self, query: &str, expected: usize) -> Result<Span, Failure> {
        let answer = self
            .client
            .get(&format!("{}{query}", self.fixture.collection))
            .await?;
        List::read(self.client.format, &answer.body)?
            .check(expected)
            .map(|()| answer.span)
    }

    async fn create(&self, slot: Slot) -> Result<Span, Failure> {
        let fixture = &self.fixture;
        let name = created_name(slot.number);
        let payload = Payload::object(
            fixture.case.format,
            fixture.case.kind,
            stamped(&fixture.template, &name, slot.number),
        )?;
        Ok(self
            .write(slot, &name, self.client.post(&fixture.collection, payload))
            .await?
            .span)
    }

    async fn delete(&self, slot: Slot, stamp: u64) -> Result<Span, Failure> {
        let path = self.fixture.path(&created_name(stamp));
        Ok(self
            .watched(slot, Some(stamp), self.client.delete(&path))
            .await?
            .span)
    }

    /// Updates or applies the next of this worker's objects.
    async fn change(&mut self, slot: Slot, verb: Workload) -> Result<Span, Failure> {
        let (index, known) = self
            .own
            .pop_front()
            .ok_or_else(|| Failure::wrong("there is no object to change"))?;
        let fixture = &self.fixture;
        let name = item_name(index);
        let path = fixture.path(&name);

        let result = async {
            if verb == Workload::Apply {
                return self
                    .write(
                        slot,
                        &name,
                        self.client.apply(&path, &fixture.item(index, slot.number)),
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
                slot,
                &name,
                self.client
                    .put(&path, fixture.restamp(&known, slot.number)?),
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
        slot: Slot,
        name: &str,
        request: impl Future<Output = Result<Answer, Failure>>,
    ) -> Result<Answer, Failure> {
        let checked = async {
            let answer = request.await?;
            Object::read(self.client.format, &answer.body)?
                .check(name, Some(slot.number))
                .map(|()| answer)
        };
        self.watched(slot, None, checked).await
    }

    /// Notes that watchers owe an event if the request succeeds.
    async fn watched(
        &self,
        slot: Slot,
        deletes: Option<u64>,
        request: impl Future<Output = Result<Answer, Failure>>,
    ) -> Result<Answer, Failure> {
        if self.fixture.case.watchers == 0 || !slot.measured {
            return request.await;
        }

        self.fixture.expectations.lock().begin(
            slot.number,
            slot.planned.unwrap_or_else(Instant::now),
            deletes,
        );
        let result = request.await;
        match &result {
            Ok(answer) => self
                .fixture
                .expectations
                .lock()
                .acknowledge(slot.number, answer.span.answered),
            Err(_) => self.fixture.expectations.lock().close(slot.number),
        }
        result
    }
}

impl Worker for RequestWorker {
    async fn step(&mut self, slot: Slot) -> Result<Span, Failure> {
        match self.fixture.case.workload {
            Workload::Create => self.create(slot).await,
            Workload::Get => self.get().await,
            Workload::List => self.list("", self.fixture.case.objects).await,
            Workload::Update | Workload::Watch => self.change(slot, Workload::Update).await,
            Workload::Apply => self.change(slot, Workload::Apply).await,
            _ => self.mix(slot).await,
        }
    }
}

impl Fixture {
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
