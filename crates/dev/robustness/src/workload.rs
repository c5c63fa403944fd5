//! Concurrent clients and watchers, which record all that they see.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use futures::StreamExt;
use futures::future::join_all;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::history::{
    Answer, Call, CallId, End, Event, History, KEYS, Key, List, Page, Request, Revision, Span,
    Version, Watch,
};
use crate::server::{Server, Stop};
use crate::site::{TIMEOUT, until};

/// For each client, the milliseconds that a server gets. Some calls time out in mid-write; some outwait the store.
const CLIENTS: [u64; 6] = [100, 400, 400, 400, 400, 20_000];
const WATCHERS: usize = 3;

pub(crate) struct Workload<S> {
    servers: Vec<S>,
    /// The longest time between a client's calls.
    pause: Duration,
    start: Instant,
    history: RefCell<History>,
    next_id: Cell<CallId>,
    /// For each key, the versions in the last two answers.
    seen: RefCell<[[Option<Version>; 2]; KEYS]>,
    /// For each server, the writes that it has acknowledged.
    written: Vec<Cell<usize>>,
    hurry: Notify,
    stopping: Cell<bool>,
    last_write: Cell<Option<Revision>>,
}

impl<S: Server> Workload<S> {
    pub(crate) fn new(servers: Vec<S>, pause: Duration) -> Self {
        Self {
            written: vec![Cell::new(0); servers.len()],
            servers,
            pause,
            start: Instant::now(),
            history: RefCell::default(),
            next_id: Cell::new(0),
            seen: RefCell::default(),
            hurry: Notify::new(),
            stopping: Cell::new(false),
            last_write: Cell::new(None),
        }
    }

    /// Runs for as long as `meanwhile` does. Then one last write and list show what became of everything.
    pub(crate) async fn run(
        &self,
        seed: u64,
        meanwhile: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let mut rng = Rng::with_seed(seed);
        let overdue = CancellationToken::new();
        let clients = join_all(
            CLIENTS.map(|time_limit| self.client(rng.fork(), Duration::from_millis(time_limit))),
        );
        let watchers = join_all((0..WATCHERS).map(|_| self.watcher(rng.fork(), &overdue)));

        let writing = async {
            let meanwhile = async { meanwhile.await.map(|()| self.stopping.set(true)) };
            tokio::try_join!(meanwhile, async { Ok(clients.await) })?;
            self.close(rng.fork()).await
        };

        let watching = async {
            let give_up = async {
                while self.last_write.get().is_none() {
                    sleep(Duration::from_millis(100)).await;
                }
                sleep(TIMEOUT).await;
                overdue.cancel();
                std::future::pending().await
            };
            tokio::select! { _ = watchers => Ok(()), never = give_up => never }
        };

        tokio::try_join!(writing, watching).map(drop)
    }

    pub(crate) fn into_history(self) -> History {
        self.history.into_inner()
    }

    pub(crate) fn note(&self, what: String) {
        self.history
            .borrow_mut()
            .notes
            .push((self.start.elapsed(), what));
    }

    /// Ends every client's pause, so that what happens next meets requests in flight.
    pub(crate) fn hurry(&self) {
        self.hurry.notify_waiters();
    }

    /// Waits until that server has acknowledged `count` more writes.
    pub(crate) async fn writes(&self, server: usize, count: usize) -> Result<()> {
        let wanted = self.written[server].get() + count;
        let what = format!("apiserver {server} takes writes");
        until(&what, async || {
            (self.written[server].get() >= wanted).then_some(())
        })
        .await
    }

    async fn client(&self, mut rng: Rng, time_limit: Duration) {
        while !self.stopping.get() {
            self.rest(&mut rng).await;
            let key = rng.usize(..KEYS);

            let seen = self.seen.borrow()[key][usize::from(rng.u8(..8) == 0)].clone();
            let request = match (rng.u8(..100), seen) {
                (..10, _) => {
                    self.list(&mut rng).await;
                    continue;
                }
                (10..28, _) => Request::Get,
                (28..50, _) => Request::Patch,
                (50..70, Some(seen)) => Request::Update(seen),
                (70..80, Some(seen)) => Request::Delete(seen),
                _ => Request::Create,
            };

            self.call(rng.usize(..self.servers.len()), key, request, time_limit)
                .await;
        }
    }

    async fn rest(&self, rng: &mut Rng) {
        let _ = timeout(self.pause.mul_f64(rng.f64()), self.hurry.notified()).await;
    }

    async fn call(
        &self,
        server: usize,
        key: Key,
        request: Request,
        time_limit: Duration,
    ) -> Option<Revision> {
        let id = self.next_id.replace(self.next_id.get() + 1);
        let sent = self.start.elapsed();
        let answer = self.servers[server]
            .call(id, key, &request, time_limit)
            .await;
        let span = self.since(sent);

        let mut revision = None;
        if let Answer::Done(version) = &answer {
            revision = Some(version.revision);
            self.written[server].update(|count| count + usize::from(request != Request::Get));
            if !matches!(request, Request::Delete(_)) {
                let seen = &mut self.seen.borrow_mut()[key];
                seen[1] = seen[0].replace(version.clone());
            }
        }

        self.history.borrow_mut().calls.push(Call {
            id,
            key,
            request,
            answer,
            span,
        });
        revision
    }

    /// Each page comes from any server, after a pause in which others write.
    async fn list(&self, rng: &mut Rng) -> Option<List> {
        let sent = self.start.elapsed();
        let (first, mut token) = self.excused(self.any(rng).page("").await)?;
        let mut list = List {
            span: self.since(sent),
            pages: vec![first],
        };

        // More pages than keys are wrong, which the check will say.
        while !token.is_empty() && list.pages.len() <= KEYS {
            self.rest(rng).await;
            let (page, next) = self.excused(self.any(rng).page(&token).await)?;
            list.pages.push(page);
            token = next;
        }

        self.history.borrow_mut().lists.push(list.clone());
        Some(list)
    }

    /// A list in the form of a watch's initial events.
    async fn streamed_list(&self, rng: &mut Rng) -> Option<List> {
        let sent = self.start.elapsed();
        let mut items = Vec::new();
        let mut events = self.excused(self.any(rng).watch(None).await)?;

        let revision = loop {
            match self.excused(events.next().await?)? {
                Event::Added(key, version) => items.push((key, version)),
                Event::Bookmark(revision) => break revision,
                other => {
                    return self.excused(Err(Stop::Wrong(format!(
                        "{other:?} among the initial events"
                    ))));
                }
            }
        };

        let list = List {
            span: self.since(sent),
            pages: vec![Page { revision, items }],
        };
        self.history.borrow_mut().lists.push(list.clone());
        Some(list)
    }

    async fn watcher(&self, mut rng: Rng, overdue: &CancellationToken) {
        while !overdue.is_cancelled() {
            self.rest(&mut rng).await;

            let start = if rng.bool() {
                self.list(&mut rng).await
            } else {
                self.streamed_list(&mut rng).await
            };
            let Some(start) = start else { continue };

            let mut events = Vec::new();
            let end = overdue
                .run_until_cancelled(self.follow(&mut rng, start.revision(), &mut events))
                .await;
            self.history.borrow_mut().watches.push(Watch {
                start,
                events,
                end: end.unwrap_or(End::Stuck),
            });

            if end != Some(End::Expired) {
                return;
            }
        }
    }

    async fn follow(&self, rng: &mut Rng, mut through: Revision, seen: &mut Vec<Event>) -> End {
        let is_last = |revision| self.last_write.get().is_some_and(|last| revision >= last);
        while !is_last(through) {
            let opened = self.any(rng).watch(Some(through)).await;
            let mut events =
                opened.unwrap_or_else(|stop| futures::stream::iter([Err(stop)]).boxed_local());

            while let Some(event) = events.next().await {
                if matches!(event, Err(Stop::Expired)) {
                    return End::Expired;
                }
                let Some(event) = self.excused(event) else {
                    break;
                };

                through = event.revision();
                seen.push(event);
                if is_last(through) {
                    break;
                }
            }
            self.rest(rng).await;
        }
        End::CaughtUp
    }

    async fn close(&self, mut rng: Rng) -> Result<()> {
        let write = async |request| self.call(0, 0, request, TIMEOUT).await;
        let last = until("the last write is taken", async || {
            write(Request::Create).await.or(write(Request::Patch).await)
        });

        let last = last.await?;
        self.last_write.set(Some(last));
        until("the last list is whole", async || self.list(&mut rng).await)
            .await
            .map(drop)
    }

    fn any(&self, rng: &mut Rng) -> &S {
        &self.servers[rng.usize(..self.servers.len())]
    }

    fn since(&self, sent: Duration) -> Span {
        Span {
            sent,
            answered: self.start.elapsed(),
        }
    }

    /// Records a failure unless a fault excuses it.
    fn excused<T>(&self, result: Result<T, Stop>) -> Option<T> {
        if let Err(Stop::Wrong(what)) = &result {
            self.history.borrow_mut().wrong.push(what.clone());
        }
        result.ok()
    }
}
