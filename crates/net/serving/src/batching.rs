//! Lets the answers and events that are ready together leave in one write.
//!
//! HTTP/2 flushes after every data frame, and a system call costs more than answering a read does. So a flush here
//! is put off until every other task that is ready has had a turn.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// With this much waiting, it is written at once, and further writes wait for the socket.
const MAX_BUFFERED_BYTES: usize = 60 * 1024;

/// A stream whose writes go out only while [`Batched::drive`] runs the future that uses it.
pub(crate) struct Batched<S>(Arc<Mutex<State<S>>>);

struct State<S> {
    stream: S,
    waiting: Vec<u8>,
    sent: usize,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    Gathering,
    /// The others have had their turn.
    Due,
}

impl<S: AsyncWrite + Unpin> Batched<S> {
    pub(crate) fn new(stream: S) -> Self {
        Self(Arc::new(Mutex::new(State {
            stream,
            waiting: Vec::new(),
            sent: 0,
            phase: Phase::Idle,
        })))
    }

    pub(crate) fn handle(&self) -> Self {
        Self(self.0.clone())
    }

    /// Runs `connection` until it ends or a write fails.
    pub(crate) async fn drive(&self, connection: impl Future<Output = ()>) {
        let mut connection = pin!(connection);
        std::future::poll_fn(|context| {
            if connection.as_mut().poll(context).is_ready() {
                return Poll::Ready(());
            }

            let mut state = self.0.lock();
            match state.phase {
                Phase::Idle => {}
                Phase::Gathering => {
                    state.phase = Phase::Due;
                    // A task that wakes itself goes to the back of the queue.
                    context.waker().wake_by_ref();
                }
                Phase::Due => {
                    if let Poll::Ready(Err(_)) = state.poll_flush(context) {
                        return Poll::Ready(());
                    }
                }
            }
            Poll::Pending
        })
        .await;
    }
}

impl<S: AsyncWrite + Unpin> State<S> {
    fn poll_send(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while self.sent < self.waiting.len() {
            match ready!(
                Pin::new(&mut self.stream).poll_write(context, &self.waiting[self.sent..])
            )? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.sent += count,
            }
        }
        self.sent = 0;
        self.waiting.clear();
        Poll::Ready(Ok(()))
    }

    fn poll_flush(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context))?;
        // An idle connection holds no buffer.
        self.waiting = Vec::new();
        ready!(Pin::new(&mut self.stream).poll_flush(context))?;
        self.phase = Phase::Idle;
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Batched<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let mut state = self.0.lock();
        if state.waiting.len() >= MAX_BUFFERED_BYTES {
            ready!(state.poll_send(context))?;
        }

        let before = state.waiting.len();
        // Growing step by step would copy everything twice more.
        state.waiting.reserve_exact(MAX_BUFFERED_BYTES - before);

        for part in parts {
            let room = MAX_BUFFERED_BYTES - state.waiting.len();
            state
                .waiting
                .extend_from_slice(&part[..part.len().min(room)]);
        }
        if state.phase == Phase::Idle {
            state.phase = Phase::Gathering;
        }
        Poll::Ready(Ok(state.waiting.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let mut state = self.0.lock();
        ready!(state.poll_flush(context))?;
        Pin::new(&mut state.stream).poll_shutdown(context)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Batched<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_read(context, buffer)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn all_that_is_written_arrives_in_order_however_slow_the_reader() {
        let sent: Vec<u8> = (0..3 * MAX_BUFFERED_BYTES + 7)
            .map(|index| (index % 251) as u8)
            .collect();

        for (pipe, piece) in [
            (64, 10),
            (1000, 2 * MAX_BUFFERED_BYTES),
            (4 * MAX_BUFFERED_BYTES, 4000),
        ] {
            let (near, mut far) = tokio::io::duplex(pipe);
            let batched = Batched::new(near);
            let mut received = vec![0; sent.len()];
            let write = async {
                for piece in sent.chunks(piece) {
                    batched.handle().write_all(piece).await.unwrap();
                }
                // The rest must leave without a further write.
                std::future::pending().await
            };

            tokio::select! {
                () = batched.drive(write) => panic!("a write failed"),
                read = far.read_exact(&mut received) => read.unwrap(),
            };
            assert!(
                received == sent,
                "through {pipe} bytes, in pieces of {piece}"
            );
        }
    }
}
