//! A long list keeps its seats while it is sent, but only for as long as its client keeps up.

use std::time::Duration;

use futures::{Stream, StreamExt};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::level::Seats;

/// Seats stand for the server's work. A list whose client takes nothing for this long is causing none.
const STALLED_AFTER: Duration = Duration::from_millis(250);
/// A client that reads slowly but steadily keeps its seats for this part of the request time-out. A request waits
/// for a quarter of that time-out, so several such lists ahead of it do not make it fail.
const SHARE_OF_TIMEOUT: u32 = 30;

pub(crate) fn hold_while_sent<S: Stream>(
    chunks: S,
    held: Option<Seats>,
    request_timeout: Duration,
) -> impl Stream<Item = S::Item> {
    let (progress, mut observed) = watch::channel(());

    // A body that nobody reads is not polled, so it cannot keep the time itself.
    tokio::spawn(async move {
        let sent_or_stalled =
            async { while let Ok(Ok(())) = timeout(STALLED_AFTER, observed.changed()).await {} };
        let _ = timeout(request_timeout / SHARE_OF_TIMEOUT, sent_or_stalled).await;
        drop(held);
    });

    chunks.inspect(move |_| progress.send_replace(()))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::time::sleep;

    use super::*;
    use crate::level::{Dispatch, PriorityLevel};

    /// For how many of its reads, `pause` apart, an endless list holds its seat.
    async fn reads_with_a_seat(pause: Duration) -> usize {
        let level = PriorityLevel::new(&Arc::default());
        let Dispatch::Now(held) = level.enter(1, || 0) else {
            panic!("an exempt level has room")
        };
        let list = futures::stream::repeat("chunk");
        let mut body = hold_while_sent(list, Some(held), Duration::from_secs(60));

        let mut reads = 0;
        while level.load()[1] > 0 {
            body.next().await.unwrap();
            reads += 1;
            sleep(pause).await;
        }
        reads
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_list_gives_back_its_seats_at_once_and_a_slow_one_after_two_seconds() {
        assert_eq!(reads_with_a_seat(Duration::from_millis(300)).await, 1);
        assert_eq!(reads_with_a_seat(Duration::from_millis(150)).await, 14);
    }
}
