//! Reads watches in either format, and reports each event that a write made expected.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use parking_lot::Mutex;
use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;
use skiff_runtime::Body;
use tokio::time::Instant;

use crate::Format;
use crate::answer::{Object, Partial, Status};
use crate::client::Client;
use crate::expectations::Expectations;
use crate::statistics::Failure;

const MAX_EVENT_BYTES: usize = 16 << 20;

pub(crate) struct Watch {
    body: Body,
    format: Format,
    buffer: BytesMut,
    received: Instant,
}

pub(crate) struct Event<T> {
    pub(crate) object: T,
    pub(crate) deleted: bool,
    pub(crate) received: Instant,
}

impl Watch {
    pub(crate) async fn open(
        client: &Client,
        collection: &str,
        query: &str,
    ) -> Result<Self, Failure> {
        let body = client
            .stream(&format!("{collection}?watch=true&{query}"))
            .await?;
        Ok(Self {
            body,
            format: client.format,
            buffer: BytesMut::new(),
            received: Instant::now(),
        })
    }

    /// `None` once the server has ended the watch.
    pub(crate) async fn next<T: Partial>(&mut self) -> Result<Option<Event<T>>, Failure> {
        loop {
            if let Some(frame) = take_frame(self.format, &mut self.buffer) {
                return read_event(self.format, frame, self.received).map(Some);
            }

            if self.buffer.len() > MAX_EVENT_BYTES {
                return Err(Failure::wrong("an event is larger than 16 MiB"));
            }
            let Some(chunk) = self.body.chunk().await? else {
                return Ok(None);
            };
            self.received = Instant::now();
            self.buffer.extend_from_slice(&chunk);
        }
    }
}

fn take_frame(format: Format, buffer: &mut BytesMut) -> Option<Bytes> {
    let length = match format {
        Format::Json => buffer.iter().position(|byte| *byte == b'\n')? + 1,
        Format::Protobuf => {
            let (length, rest) = buffer.split_first_chunk()?;
            let length = Some(u32::from_be_bytes(*length) as usize)
                .filter(|length| *length <= rest.len())?;
            buffer.advance(4);
            length
        }
    };
    Some(buffer.split_to(length).freeze())
}

#[derive(Deserialize)]
struct JsonEvent<'a> {
    r#type: String,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Message)]
struct ProtobufEvent {
    #[prost(string, tag = "1")]
    r#type: String,
    #[prost(message, required, tag = "2")]
    object: RawExtension,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes = "bytes", tag = "1")]
    raw: Bytes,
}

fn read_event<T: Partial>(
    format: Format,
    frame: Bytes,
    received: Instant,
) -> Result<Event<T>, Failure> {
    let (change, object) = match format {
        Format::Json => {
            let event: JsonEvent = serde_json::from_slice(&frame).map_err(Failure::wrong)?;
            (event.r#type, frame.slice_ref(event.object.get().as_bytes()))
        }
        Format::Protobuf => ProtobufEvent::decode(frame)
            .map(|event| (event.r#type, event.object.raw))
            .map_err(Failure::wrong)?,
    };

    if change == "ERROR" {
        let status = Status::read(format, &object)?;
        return Err(Failure::new(status.code, status.message));
    }

    Ok(Event {
        object: T::read(format, &object)?,
        deleted: change == "DELETED",
        received,
    })
}

/// Follows a collection as an informer would, resuming where a watch ended.
pub(crate) struct Watcher {
    pub(crate) index: usize,
    pub(crate) client: Client,
    pub(crate) collection: String,
    pub(crate) version: String,
    pub(crate) expectations: Arc<Mutex<Expectations>>,
}

impl Watcher {
    pub(crate) async fn open(&self) -> Result<Watch, Failure> {
        Watch::open(
            &self.client,
            &self.collection,
            &format!("resourceVersion={}", self.version),
        )
        .await
    }

    /// Ends only if it cannot resume. Whatever it then owes is missed.
    pub(crate) async fn follow(mut self, first: Watch) {
        let mut opened = Ok(first);
        loop {
            let mut pause = Duration::from_millis(50);
            if let Err(failure) = self.read(opened).await {
                pause = pause.max(failure.retry_after.unwrap_or_default());
                let is_final = failure.is("410") || failure.is("wrong");
                self.expectations.lock().statistics.fail(failure, 1);
                if is_final {
                    return;
                }
            }
            tokio::time::sleep(pause).await;
            opened = self.open().await;
        }
    }

    async fn read(&mut self, opened: Result<Watch, Failure>) -> Result<(), Failure> {
        let mut watch = opened?;
        while let Some(Event {
            object,
            deleted,
            received,
        }) = watch.next::<Object>().await?
        {
            let stamp = object.stamp();
            let version = object.metadata.resource_version;
            if goes_back(&self.version, &version) {
                let detail = format!("version {version} came after {}", self.version);
                self.expectations
                    .lock()
                    .statistics
                    .fail(Failure::new("disordered", detail), 1);
                continue;
            }

            self.version = version;
            let expectations = &mut *self.expectations.lock();
            if let Some(stamp) = stamp.and_then(|stamp| {
                if deleted {
                    expectations.deletion_of(stamp)
                } else {
                    Some(stamp)
                }
            }) {
                expectations.arrive(stamp, self.index, received);
            }
        }
        Ok(())
    }
}

/// Versions that are not numbers cannot be compared.
fn goes_back(last: &str, next: &str) -> bool {
    matches!((last.parse::<u64>(), next.parse::<u64>()), (Ok(last), Ok(next)) if next <= last)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_found_wherever_the_stream_is_cut() {
        for (format, stream, expected) in [
            (Format::Json, &b"ab\nc\nd"[..], ["ab\n", "c\n"]),
            (
                Format::Protobuf,
                b"\0\0\0\x02a\n\0\0\0\x01c\0\0\0\x02d",
                ["a\n", "c"],
            ),
        ] {
            for size in 1..=stream.len() {
                let mut buffer = BytesMut::new();
                let mut frames = Vec::new();
                for chunk in stream.chunks(size) {
                    buffer.extend_from_slice(chunk);
                    frames.extend(std::iter::from_fn(|| take_frame(format, &mut buffer)));
                }
                assert_eq!(frames, expected);
            }
        }
    }

    #[test]
    fn an_error_event_is_a_failure_and_versions_must_rise() {
        let frame = Bytes::from(r#"{"type": "ERROR", "object": {"metadata": {}, "code": 410}}"#);
        assert!(
            read_event::<Object>(Format::Json, frame, Instant::now())
                .is_err_and(|failure| failure.is("410"))
        );
        assert_eq!(
            ["8", "9", "10", "x"].map(|next| goes_back("9", next)),
            [true, true, false, false]
        );
    }
}
