//! Speaks HTTP/1.1 or HTTP/2 on one connection, within limits.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use http::{Method, Request, Response};
use hyper::body::{Body, Incoming};
use hyper::rt::Executor;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use crate::batching::Batched;

const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
/// HTTP/2 looks for idleness this often in that time, so that a request sets no timer.
const IDLE_CHECKS: u32 = 3;
const MAX_STREAMS: u32 = 1000;
const MAX_HEAD_BYTES: usize = 256 * 1024;
/// A front proxy sends one for each group of the user.
const MAX_HEADERS: usize = 1000;
/// What waits for a client that does not read, besides one piece of the answer.
const STREAM_BUFFER_BYTES: usize = 64 * 1024;

/// Among a response's extensions, it resets the stream, or closes an HTTP/1.1 connection, in place of an answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the server hung up")]
pub struct HangUp;

fn unless_hung_up<B>(response: Response<B>) -> Result<Response<B>, HangUp> {
    if response.extensions().get::<HangUp>().is_some() {
        Err(HangUp)
    } else {
        Ok(response)
    }
}

pub(crate) async fn serve_http1<F, B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    handler: impl Fn(Request<Incoming>) -> F,
    stop: CancellationToken,
) where
    F: Future<Output = Response<B>>,
    B: Body<Error: Into<Box<dyn std::error::Error + Send + Sync>>> + 'static,
{
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT);
    builder
        .max_buf_size(MAX_HEAD_BYTES)
        .max_headers(MAX_HEADERS);
    let service = service_fn(move |request| handler(request).map(unless_hung_up));
    let mut served = pin!(
        builder
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
    );

    tokio::select! {
        biased;
        _ = served.as_mut() => return,
        () = stop.cancelled() => served.as_mut().graceful_shutdown(),
    }
    let _ = served.await;
}

pub(crate) async fn serve_http2<F, B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    handler: impl Fn(Request<Incoming>) -> F,
    stop: CancellationToken,
) where
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    let stream = Batched::new(stream);
    let streams = Streams::default();
    let executor = streams.clone();
    let service = service_fn(move |request: Request<Incoming>| {
        executor.note_request(request.method() == Method::GET);
        handler(request).map(unless_hung_up)
    });
    let mut builder = http2::Builder::new(streams.clone());
    builder
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD_BYTES as u32);

    builder.max_send_buf_size(STREAM_BUFFER_BYTES);
    let mut served = pin!(builder.serve_connection(TokioIo::new(stream.handle()), service));
    let mut reads = FuturesUnordered::new();
    let mut stopped = pin!(stop.cancelled().fuse());
    let period = IDLE_TIMEOUT / IDLE_CHECKS;
    let mut checks = tokio::time::interval_at(Instant::now() + period, period);
    let mut idle_checks = 0;
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let connection_loop = std::future::poll_fn(|context| {
        if stopped.poll_unpin(context).is_ready() {
            served.as_mut().graceful_shutdown();
        }

        while checks.poll_tick(context).is_ready() {
            idle_checks = if streams.was_used() || !reads.is_empty() {
                0
            } else {
                idle_checks + 1
            };
            match idle_checks {
                ..=IDLE_CHECKS => {}
                // A graceful shutdown needs the client's answer, which may never come.
                checks if checks == IDLE_CHECKS + 1 => served.as_mut().graceful_shutdown(),
                _ => return Poll::Ready(()),
            }
        }

        // The second pass answers the reads that the first one accepted.
        for _ in 0..2 {
            while let Poll::Ready(Some(())) = reads.poll_next_unpin(context) {}
            if served.poll_unpin(context).is_ready() {
                return Poll::Ready(());
            }
            let mut state = streams.state.lock();
            if state.new_reads.is_empty() {
                return Poll::Pending;
            }
            reads.extend(state.new_reads.drain(..));
        }
        context.waker().wake_by_ref();
        Poll::Pending
    });
    stream.drive(connection_loop).await;
}

/// Runs a connection's streams. A write gets a task, so that any core can take it. A read or a watch mostly copies
/// bytes, which costs less than handing it over would, so it runs in the connection's own task.
#[derive(Clone, Default)]
struct Streams {
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    next_is_read: bool,
    new_reads: Vec<BoxFuture<'static, ()>>,
    is_used: bool,
    /// Each write holds a clone.
    writes: Arc<()>,
}

impl Streams {
    /// hyper calls the service, and right after it the executor, which is not told the method.
    fn note_request(&self, is_read: bool) {
        let mut state = self.state.lock();
        state.next_is_read = is_read;
        state.is_used = true;
    }

    /// Whether a write is under way, or any request came since the last call.
    fn was_used(&self) -> bool {
        let mut state = self.state.lock();
        std::mem::take(&mut state.is_used) || Arc::strong_count(&state.writes) > 1
    }
}

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for Streams {
    fn execute(&self, stream: F) {
        let mut state = self.state.lock();
        if state.next_is_read {
            return state.new_reads.push(Box::pin(stream));
        }
        let held = state.writes.clone();
        tokio::spawn(stream.map(|()| drop(held)));
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::Empty;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

    /// How many seconds the server keeps a connection that sends `opening` and then only listens. An answer takes an hour.
    async fn seconds_kept(is_http2: bool, opening: &[u8]) -> u64 {
        let (near, mut far) = tokio::io::duplex(4096);
        let start = Instant::now();
        let handler = async |_| {
            tokio::time::sleep(Duration::from_secs(3600)).await;
            Response::new(Empty::<&[u8]>::new())
        };
        if is_http2 {
            tokio::spawn(serve_http2(near, handler, CancellationToken::new()));
        } else {
            tokio::spawn(serve_http1(near, handler, CancellationToken::new()));
        }

        far.write_all(opening).await.unwrap();
        far.read_to_end(&mut Vec::new()).await.unwrap();
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn silent_slow_and_idle_connections_are_closed_and_busy_ones_are_not() {
        assert_eq!(seconds_kept(false, b"").await, 90);
        assert_eq!(seconds_kept(false, b"GET / HTTP/1.1\r\nHo").await, 90);
        assert_eq!(seconds_kept(false, b"GET / HTTP/1.1\r\n\r\n").await, 3690);
        assert_eq!(seconds_kept(true, b"").await, 150);
        assert_eq!(seconds_kept(true, PREFACE).await, 150);

        // HPACK's static table has GET at 2, POST at 3, / at 4 and https at 7.
        for method in [0x82, 0x83] {
            let request = [
                PREFACE,
                b"\0\0\x03\x01\x05\0\0\0\x01",
                &[method, 0x87, 0x84],
            ]
            .concat();
            assert!((3690..=3750).contains(&seconds_kept(true, &request).await));
        }
    }
}
