//! watch.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use skiff_meta::Status;
use skiff_release::{Gate, Release};
use skiff_store::{Error, Event, EventKind, Start, Watch, WatchEnd};
use tokio::time::{Instant, Sleep};
use tokio_util::sync::CancellationToken;

use super::selection::{Selection, check_match, resource_version};
use super::{RequestScope, RestStorage};
use crate::observers::WatchObserver;
use crate::present::{EventWriter, Presenter};
use crate::storage::{Backlog, Evicted, Stored, store_error_to_status};
use crate::web::Request;
use crate::web::reply::{self, Response};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
const CHUNK_BYTES: usize = 64 * 1024;
/// This much of the initial state is converted and held at a time.
const STATE_BATCH_BYTES: usize = 256 * 1024;
const YEAR_SECONDS: i64 = 365 * 86_400;

/// The stream ends when `stopping` is cancelled. `observe` is called once the watch has begun.
pub(super) async fn watch(
    rest: &Arc<RestStorage>,
    scope: &RequestScope<'_>,
    request: &Request<'_>,
    presenter: Presenter,
    stopping: &CancellationToken,
    observe: impl FnOnce() -> WatchObserver,
) -> Result<Response, Status> {
    check_options(request, rest.cache.registry.release)?;
    let deadline = deadline(request)?;
    let bookmarks = request.query.flag("allowWatchBookmarks") == Some(true);
    let selection = Arc::new(Selection::read(scope, request, &presenter.served)?);
    let start = starting_point(scope, request).await?;
    let with_state = matches!(start, Start::WithState);

    let mut writer = EventWriter::new(presenter);
    let content_type = writer.content_type();
    let filter = selection.clone();
    let opened = scope
        .store()
        .watch(selection.scope.clone(), start, move |entry| {
            filter.matches(entry)
        });

    let mut source = match opened {
        Ok(source) => source,
        // Clients expect this error as an event, and not as the status code.
        Err(expired @ Error::Expired { .. }) => {
            let event = writer.error(&store_error_to_status(expired));
            return Ok(reply::bytes(200, content_type, event));
        }
        // As in Kubernetes, whose watch cache cannot load such a resource.
        Err(Error::Unreadable(value)) => {
            let message = format!(
                "storage is (re)initializing: {}",
                selection.describe(&value)
            );
            return Err(Status::new(429, "TooManyRequests", message).retry_after(1));
        }
        Err(other) => return Err(store_error_to_status(other)),
    };

    let state = Backlog::weak(&source.take_state());
    let mut stream = Stream {
        observer: observe(),
        rest: rest.clone(),
        selection,
        source,
        writer,
        pending: VecDeque::new(),
        phase: if with_state {
            Phase::Initial(state)
        } else {
            Phase::Following
        },
        bookmarks,
        deadline,
        timer: Box::pin(tokio::time::sleep_until(next_tick(deadline, bookmarks))),
    };

    // A conversion that fails from the start fails the request.
    stream.load_initial_events().await?;

    let chunks = futures::stream::unfold(stream, async |mut stream| {
        Some((stream.next_chunk().await?, stream))
    });
    Ok(reply::stream(
        content_type,
        chunks.take_until(stopping.child_token().cancelled_owned()),
    ))
}

fn check_options(request: &Request, release: Release) -> Result<(), Status> {
    let has_initial_events = request.query.flag("sendInitialEvents").is_some();
    let matching = request.query.text("resourceVersionMatch");

    let forbidden = [
        (
            has_initial_events && !release.on(Gate::WatchList),
            "sendInitialEvents is forbidden for watch unless the WatchList feature gate is enabled",
        ),
        (
            has_initial_events && matching != "NotOlderThan",
            "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan",
        ),
        (
            !has_initial_events && !matching.is_empty(),
            "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided",
        ),
    ];
    check_match(request, &["NotOlderThan"], &forbidden)
}

/// Without a time-out of their own, watchers come back at scattered times.
fn deadline(request: &Request) -> Result<Instant, Status> {
    let asked = request
        .query
        .integer("timeoutSeconds")?
        .filter(|seconds| *seconds > 0);
    let seconds = asked.unwrap_or_else(|| fastrand::i64(1800..3600));
    Ok(Instant::now() + Duration::from_secs(seconds.min(YEAR_SECONDS).unsigned_abs()))
}

/// Unless `sendInitialEvents` says otherwise, a watch that names no version begins with the present state.
async fn starting_point(scope: &RequestScope<'_>, request: &Request<'_>) -> Result<Start, Status> {
    let version = resource_version(request)?;
    let with_state = request
        .query
        .flag("sendInitialEvents")
        .unwrap_or(matches!(version, None | Some(0)));
    if let Some(after @ 1..) = version
        && !with_state
    {
        return Ok(Start::After(after));
    }

    scope.cache().reach(version).await?;
    Ok(if with_state {
        Start::WithState
    } else {
        Start::Now
    })
}

/// The events with their objects in the served version, and as the selector's late fields leave them.
async fn presented(
    rest: &RestStorage,
    presenter: &Presenter,
    selection: &Selection,
    mut events: Vec<Event<Stored>>,
) -> Result<VecDeque<Event<Stored>>, Status> {
    if presenter.served.is_as_stored() {
        return Ok(events.into());
    }

    if !selection.is_late() {
        let mut entries: Vec<_> = events.iter().map(|event| event.entry.clone()).collect();
        presenter.convert(rest, &mut entries).await?;
        events
            .iter_mut()
            .zip(entries)
            .for_each(|(event, entry)| event.entry = entry);
        return Ok(events.into());
    }

    let mut entries: Vec<_> = events
        .iter()
        .flat_map(|event| event.previous.iter().chain([&event.entry]))
        .cloned()
        .collect();
    presenter.served.present(rest, &mut entries).await?;
    let mut selected = entries
        .into_iter()
        .map(|entry| Some(entry).filter(|entry| selection.matches_presented(entry)));

    let as_selected = |event: Event<Stored>| {
        let before = event.previous.and_then(|_| selected.next()?);
        let (kind, entry) = match (event.kind, before, selected.next()?) {
            (EventKind::Modified, None, now) => (EventKind::Added, now?),
            (_, Some(before), None) => (EventKind::Deleted, before),
            (kind, _, now) => (kind, now?),
        };
        Some(Event {
            kind,
            revision: event.revision,
            entry,
            previous: None,
        })
    };
    Ok(events.into_iter().filter_map(as_selected).collect())
}

/// The last bookmark comes shortly before the deadline, so that the client resumes from a recent version.
fn next_tick(deadline: Instant, bookmarks: bool) -> Instant {
    let now = Instant::now();
    let last_bookmark = deadline
        .checked_sub(Duration::from_secs(2))
        .filter(|due| bookmarks && *due > now);
    last_bookmark.map_or(deadline, |due| due.min(now + BOOKMARK_INTERVAL))
}

enum Phase {
    /// The state is being sent.
    Initial(Backlog),
    /// A bookmark must mark its end.
    EndOfInitial,
    Following,
    Ended,
}

struct Stream {
    observer: WatchObserver,
    rest: Arc<RestStorage>,
    selection: Arc<Selection>,
    source: Watch<Stored>,
    writer: EventWriter,
    pending: VecDeque<Event<Stored>>,
    phase: Phase,
    bookmarks: bool,
    deadline: Instant,
    timer: Pin<Box<Sleep>>,
}

impl Stream {
    async fn next_chunk(&mut self) -> Option<Bytes> {
        if !self.pending.is_empty() {
            // A backlog is as long as a list, and lets others go first as a list does.
            tokio::task::yield_now().await;
        }

        while self.pending.is_empty() {
            match self.phase {
                Phase::Ended => return None,
                Phase::Initial(_) => {
                    tokio::task::yield_now().await;
                    if let Err(status) = self.load_initial_events().await {
                        return self.end(Some(status)).map(Bytes::from);
                    }
                }
                Phase::EndOfInitial => {
                    self.phase = Phase::Following;
                    let revision = self.source.start_revision();
                    return Some(
                        self.writer
                            .bookmark(revision, Some("k8s.io/initial-events-end"))
                            .into(),
                    );
                }
                Phase::Following => {
                    if let Some(notice) = self.wait().await {
                        return Some(notice.into());
                    }
                }
            }
        }

        let pending = self.pending.make_contiguous();
        let mut bytes = 0;
        let fills = |event: &Event<Stored>| {
            bytes += event.entry.object.json_len();
            bytes >= CHUNK_BYTES
        };
        let count = pending
            .iter()
            .position(fills)
            .map_or(pending.len(), |last| last + 1);

        let chunk = self.writer.events(&pending[..count]);
        self.pending.drain(..count);
        self.observer.sent(count);
        Some(chunk)
    }

    /// Makes the next batch of the initial state pending, if any is left.
    async fn load_initial_events(&mut self) -> Result<(), Status> {
        let Phase::Initial(state) = &mut self.phase else {
            return Ok(());
        };
        // The state is in the order of its keys, so no revision that the client has seen is one to resume from.
        let expired = |Evicted| {
            Status::expired("too old resource version: the initial events were read too slowly")
        };

        let mut events = Vec::new();
        let mut bytes = 0;
        while bytes < STATE_BATCH_BYTES {
            let Some(entry) = state.next().map_err(expired)? else {
                self.phase = if self.bookmarks {
                    Phase::EndOfInitial
                } else {
                    Phase::Following
                };
                break;
            };

            bytes += entry.object.json_len();
            events.push(Event {
                kind: EventKind::Added,
                revision: entry.revision,
                entry,
                previous: None,
            });
        }

        self.pending =
            presented(&self.rest, &self.writer.presenter, &self.selection, events).await?;
        Ok(())
    }

    /// Waits for events or the timer. Returns a bookmark or an error if one is due.
    async fn wait(&mut self) -> Option<Vec<u8>> {
        let batch = tokio::select! {
            biased;
            error = self.observer.ended() => return self.end(error),
            () = &mut self.timer => return self.tick(),
            batch = self.source.next() => batch,
            // The client comes back and gets the new schema, or hears that the resource is gone.
            () = self.writer.presenter.served.version_set.retired() => Err(WatchEnd::Closed),
        };

        let events = match batch {
            Ok(events) => events,
            Err(WatchEnd::Expired) => {
                let reloaded = Status::expired("too old resource version: the cache was reloaded");
                return self.end(Some(reloaded));
            }
            Err(_) => return self.end(None),
        };

        match presented(&self.rest, &self.writer.presenter, &self.selection, events).await {
            Ok(events) => self.pending = events,
            Err(status) => return self.end(Some(status)),
        }
        None
    }

    /// The timer has fired, for the deadline or for a bookmark.
    fn tick(&mut self) -> Option<Vec<u8>> {
        if Instant::now() >= self.deadline {
            return self.end(None);
        }

        self.timer
            .as_mut()
            .reset(next_tick(self.deadline, self.bookmarks));
        let revision = self.source.bookmark()?;
        Some(self.writer.bookmark(revision, None))
    }

    /// Returns the last event, if there is an error to tell.
    fn end(&mut self, error: Option<Status>) -> Option<Vec<u8>> {
        self.phase = Phase::Ended;
        error.map(|status| self.writer.error(&status))
    }
}
