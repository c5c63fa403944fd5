//! API Priority and Fairness: decides when a request may run, so that no flood shuts others out.

mod dangling;
mod level;
mod schema;
mod sending;
mod table;

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use http::HeaderName;
use http_body_util::Either;
use parking_lot::RwLock;
use skiff_auth::{Attributes, Target};
use skiff_meta::Status;
use skiff_metrics::{Counter, Family, Metrics};
use skiff_value::Value;
use tokio::sync::Notify;

pub(crate) use self::dangling::keep_conditions;
use self::level::{Admission, Level, Limits, Ticket};
use self::table::{Route, Table};
use crate::FlowConfig;
use crate::web::reply::Response;

/// A list's size is not known beforehand, so each takes as many as the largest would. Most give them back at once.
const LIST_SEATS: i64 = 10;
const UID_HEADERS: [HeaderName; 2] = [
    HeaderName::from_static("x-kubernetes-pf-flowschema-uid"),
    HeaderName::from_static("x-kubernetes-pf-prioritylevel-uid"),
];

pub(crate) struct FlowControl {
    config: FlowConfig,
    table: Arc<RwLock<Table>>,
    /// With fairness off: for reads, and for writes.
    plain: [Arc<Level>; 2],
    dispatched: Family<Counter>,
    rejected: Family<Counter>,
    hasher: foldhash::quality::RandomState,
    changed: Notify,
}

/// How one request was classified, and the seats that it holds.
#[derive(Default)]
pub(crate) struct Pass {
    route: Option<Arc<Route>>,
    ticket: Option<Ticket>,
    is_list: bool,
}

impl FlowControl {
    pub(crate) fn new(config: FlowConfig, metrics: &Metrics) -> Self {
        let plain = [config.most_reads, config.most_writes].map(|most| {
            let level = Level::new(&Arc::default());
            level.set_limits((most > 0).then_some(Limits {
                nominal: most.into(),
                lendable: 0,
                borrowable: 0,
                queuing: None,
            }));
            level
        });
        let table = Arc::<RwLock<Table>>::default();
        let gauges = [
            (
                "apiserver_flowcontrol_nominal_limit_seats",
                "A priority level's share of the seats.",
            ),
            (
                "apiserver_flowcontrol_current_executing_seats",
                "Seats in use.",
            ),
            (
                "apiserver_flowcontrol_current_inqueue_requests",
                "Requests that wait for seats.",
            ),
        ];
        let gauges = gauges.map(|(name, help)| metrics.gauge(name, help, "priority_level"));
        metrics.sample(&table, move |table| {
            gauges.iter().for_each(Family::clear);
            for (name, (_, level)) in &table.read().levels {
                gauges
                    .iter()
                    .zip(level.load())
                    .for_each(|(gauge, count)| gauge.with(&[name]).set(count));
            }
        });
        let counter = |name, help, more: &str| {
            metrics.counter(name, help, &format!("flow_schema priority_level {more}"))
        };
        let dispatched = counter(
            "apiserver_flowcontrol_dispatched_requests_total",
            "Requests given seats.",
            "",
        );
        let rejected = counter(
            "apiserver_flowcontrol_rejected_requests_total",
            "Requests refused with 429.",
            "reason",
        );
        Self {
            config,
            table,
            plain,
            dispatched,
            rejected,
            hasher: Default::default(),
            changed: Notify::new(),
        }
    }

    /// Takes in a change to a FlowSchema or a PriorityLevelConfiguration; `None` is a deletion.
    pub(crate) fn observe(&self, resource: &str, name: &str, object: Option<&Value>) {
        let mut table = self.table.write();
        let seats = i64::from(self.config.most_reads) + i64::from(self.config.most_writes);
        match resource {
            "flowschemas" => table.set_schema(name, object),
            _ => table.set_level(name, object, seats),
        }
        table.compile(&self.dispatched);
        self.changed.notify_one();
    }

    /// Drops the counters of each schema that is gone, or that has another level by now.
    pub(crate) fn drop_dead_series(&self) {
        let table = self.table.read();
        let in_force: HashSet<_> = table
            .routes
            .iter()
            .map(|route| [&*route.name, &*route.schema.level])
            .collect();
        for counter in [&self.dispatched, &self.rejected] {
            counter.retain(|labels| in_force.contains(&[&*labels[0], &*labels[1]]));
        }
    }

    /// Waits up to `patience` for the request's seats.
    pub(crate) async fn admit(
        &self,
        request: &Attributes<'_>,
        patience: Duration,
        pass: &mut Pass,
    ) -> Result<(), Status> {
        let ticket = match self.enter(request, pass) {
            None => return Ok(()),
            Some(Admission::Now(ticket)) => Ok(ticket),
            Some(Admission::Later(ticket, admitted)) => {
                Box::pin(tokio::time::timeout(patience, admitted))
                    .await
                    .map(|_| ticket)
                    .map_err(|_| "time-out")
            }
            Some(Admission::Refused(reason)) => Err(reason),
        };
        match (&ticket, &pass.route) {
            (Ok(_), Some(route)) => route.dispatched.inc(),
            (Err(reason), Some(route)) => self
                .rejected
                .with(&[&route.name, &route.schema.level, reason])
                .inc(),
            (_, None) => {}
        }
        let refuse = |_| {
            Status::new(
                429,
                "TooManyRequests",
                "Too many requests, please try again later.",
            )
            .retry_after(1)
        };
        pass.ticket = Some(ticket.map_err(refuse)?);
        Ok(())
    }

    /// `None` for a request that takes no seat.
    fn enter(&self, request: &Attributes, pass: &mut Pass) -> Option<Admission> {
        if let Target::Resource {
            subresource: "attach" | "exec" | "log" | "portforward" | "proxy",
            ..
        } = request.target
        {
            return None;
        }
        pass.is_list = request.verb == "list";
        if !self.config.fairness {
            let is_write = !matches!(request.verb, "get" | "list");
            let is_free = request.verb == "watch"
                || request
                    .user
                    .groups
                    .iter()
                    .any(|group| group == "system:masters");
            return (!is_free).then(|| self.plain[usize::from(is_write)].enter(1, || 0));
        }
        let route = pass.route.insert(
            self.table
                .read()
                .routes
                .iter()
                .find(|route| route.schema.takes(request))?
                .clone(),
        );
        let seats = if pass.is_list { LIST_SEATS } else { 1 };
        Some(route.level.enter(seats, || {
            self.hasher
                .hash_one((&route.name, route.schema.flow(request)))
        }))
    }
}

impl Pass {
    /// Frees the seats. A list that streams keeps them while it is being sent.
    pub(crate) fn finish(self, mut response: Response, request_timeout: Duration) -> Response {
        if let Some(route) = self.route {
            UID_HEADERS
                .into_iter()
                .zip(&route.uids)
                .for_each(|(name, uid)| _ = response.headers_mut().insert(name, uid.clone()));
        }

        let is_long = self.is_list && matches!(response.body(), Either::Right(_));
        match self.ticket {
            Some(ticket) if is_long => sending::hold_while_sent(response, ticket, request_timeout),
            _ => response,
        }
    }
}
