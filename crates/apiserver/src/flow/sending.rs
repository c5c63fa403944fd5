//! A long list keeps its seats while it is sent, but only for as long as its client keeps up.

use std::time::Duration;

use futures::StreamExt;
use http_body_util::BodyDataStream;
use tokio::sync::watch;
use tokio::time::timeout;

use super::level::Ticket;
use crate::web::reply::{self, Response};

/// Seats stand for the server's work. A list whose client takes nothing for this long is causing none.
const STALLED_AFTER: Duration = Duration::from_millis(250);
/// A client that reads slowly but steadily keeps its seats for this part of the request time-out. A request waits
/// for a quarter of that time-out, so several such lists ahead of it do not make it fail.
const SHARE_OF_TIMEOUT: u32 = 30;

pub(super) fn hold_while_sent(
    response: Response,
    ticket: Ticket,
    request_timeout: Duration,
) -> Response {
    let (progress, mut observed) = watch::channel(());

    // A body that nobody reads is not polled, so it cannot keep the time itself.
    tokio::spawn(async move {
        let sent_or_stalled =
            async { while let Ok(Ok(())) = timeout(STALLED_AFTER, observed.changed()).await {} };
        let _ = timeout(request_timeout / SHARE_OF_TIMEOUT, sent_or_stalled).await;
        drop(ticket);
    });

    response.map(|body| {
        reply::try_streamed(BodyDataStream::new(body).inspect(move |_| progress.send_replace(())))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use http_body_util::BodyExt;
    use tokio::time::sleep;

    use super::super::level::{Admission, Level};
    use super::*;

    /// For how many of its reads, `pause` apart, an endless list holds its seat.
    async fn reads_with_a_seat(pause: Duration) -> usize {
        let level = Level::new(&Arc::default());
        let Admission::Now(ticket) = level.enter(1, || 0) else {
            panic!("an exempt level has room")
        };
        let list = reply::stream("text/plain", futures::stream::repeat("chunk"));
        let mut body = hold_while_sent(list, ticket, Duration::from_secs(60)).into_body();

        let mut reads = 0;
        while level.load()[1] > 0 {
            body.frame().await.unwrap().unwrap();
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
