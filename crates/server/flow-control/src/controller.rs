//! Classifies each request, and has it wait for its seats.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use skiff_auth::{Attributes, Target};
use skiff_chance::HashSet;
use skiff_meta::Status;
use skiff_metrics::{Counter, Family, Metrics};
use skiff_value::Value;
use tokio::sync::Notify;

use crate::level::{Dispatch, Limits, PriorityLevel, Rejection};
use crate::permit::Permit;
use crate::table::{DanglingCondition, Table};

/// A list's size is not known beforehand, so each takes as many as the largest would. Most give them back at once.
const LIST_SEATS: i64 = 10;

/// How many requests run at once.
#[derive(Clone, Copy)]
pub struct Config {
    /// Whether priority levels share the sum of the two limits.
    pub fairness: bool,
    /// Without fairness, 0 is no limit.
    pub max_reads: u32,
    /// The same for writes.
    pub max_writes: u32,
}

/// The seats of one server.
pub struct FlowControl {
    config: Config,
    max_wait: Duration,
    exempt_path: Option<&'static str>,
    table: Arc<RwLock<Table>>,
    /// With fairness off, these two take the place of the priority levels.
    reads: Arc<PriorityLevel>,
    writes: Arc<PriorityLevel>,
    dispatched: Family<Counter>,
    rejected: Family<Counter>,
    hasher: skiff_chance::RandomState,
    changed: Notify,
}

impl FlowControl {
    /// A request waits for a quarter of `request_timeout` at most. One for `exempt_path` takes no seat.
    pub fn new(
        config: Config,
        request_timeout: Duration,
        exempt_path: Option<&'static str>,
        metrics: &Metrics,
    ) -> Self {
        let table = Arc::default();
        export_load(&table, metrics);

        let dispatched = metrics.counter(
            "apiserver_flowcontrol_dispatched_requests_total",
            "Requests given seats.",
            "flow_schema priority_level",
        );
        let rejected = metrics.counter(
            "apiserver_flowcontrol_rejected_requests_total",
            "Requests refused with 429.",
            "flow_schema priority_level reason",
        );

        Self {
            config,
            max_wait: request_timeout / 4,
            exempt_path,
            table,
            reads: level_without_queues(config.max_reads),
            writes: level_without_queues(config.max_writes),
            dispatched,
            rejected,
            hasher: Default::default(),
            changed: Notify::new(),
        }
    }

    /// Waits for the request's seats and puts them in `permit`, or fails with 429.
    pub async fn admit(&self, request: &Attributes<'_>, permit: &mut Permit) -> Result<(), Status> {
        let seats = match self.enter(request, permit) {
            None => return Ok(()),
            Some(Dispatch::Now(seats)) => Ok(seats),
            Some(Dispatch::Later(seats, admitted)) => {
                let waited = Box::pin(tokio::time::timeout(self.max_wait, admitted)).await;
                waited.map(|_| seats).map_err(|_| Rejection::TimeOut)
            }
            Some(Dispatch::Refused(rejection)) => Err(rejection),
        };

        if let Some(classifier) = &permit.classifier {
            match &seats {
                Ok(_) => classifier.dispatched.inc(),
                Err(rejection) => {
                    let labels = [
                        &*classifier.name,
                        &classifier.schema.level,
                        rejection.as_str(),
                    ];
                    self.rejected.with(&labels).inc();
                }
            }
        }

        permit.seats = Some(seats.map_err(|_| too_many_requests())?);
        Ok(())
    }

    /// `None` for a request that takes no seat.
    fn enter(&self, request: &Attributes, permit: &mut Permit) -> Option<Dispatch> {
        if self.is_exempt(request.target) {
            return None;
        }
        permit.is_list = request.verb == "list";
        if !self.config.fairness {
            return self.enter_without_fairness(request);
        }

        let classifier = permit
            .classifier
            .insert(self.table.read().classify(request)?.clone());
        let seats = if permit.is_list { LIST_SEATS } else { 1 };
        let flow = || {
            self.hasher
                .hash_one((&classifier.name, classifier.schema.flow(request)))
        };
        Some(classifier.level.enter(seats, flow))
    }

    fn enter_without_fairness(&self, request: &Attributes) -> Option<Dispatch> {
        let level = match request.verb {
            "watch" => return None,
            _ if request.user.is_in("system:masters") => return None,
            "get" | "list" => &self.reads,
            _ => &self.writes,
        };
        Some(level.enter(1, || 0))
    }

    /// A connection to a pod or a node would keep its seat for as long as its client likes.
    fn is_exempt(&self, target: Target) -> bool {
        match target {
            Target::Resource { subresource, .. } => matches!(
                subresource,
                "attach" | "exec" | "log" | "portforward" | "proxy"
            ),
            Target::Path(path) => self.exempt_path == Some(path),
        }
    }

    /// Takes in a change to a FlowSchema or a PriorityLevelConfiguration; `None` is a deletion.
    pub fn observe(&self, resource: &str, name: &str, object: Option<&Value>) {
        let seats = i64::from(self.config.max_reads) + i64::from(self.config.max_writes);

        let mut table = self.table.write();
        match resource {
            "flowschemas" => table.set_schema(name, object),
            _ => table.set_level(name, object, seats),
        }
        table.compile(&self.dispatched);
        self.changed.notify_one();
    }

    /// Resolves once [`Self::observe`] has been called since it last did.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// The `Dangling` conditions that the stored FlowSchemas lack.
    pub fn outdated_conditions(&self) -> Vec<DanglingCondition> {
        self.table.read().outdated_conditions()
    }

    /// Drops the counters of each schema that is gone, or that has another level by now.
    pub fn drop_dead_series(&self) {
        let table = self.table.read();
        let in_force: HashSet<_> = table
            .classifiers
            .iter()
            .map(|classifier| [&*classifier.name, &*classifier.schema.level])
            .collect();

        for counter in [&self.dispatched, &self.rejected] {
            counter.retain(|labels| in_force.contains(&[&*labels[0], &*labels[1]]));
        }
    }
}

fn too_many_requests() -> Status {
    Status::new(
        429,
        "TooManyRequests",
        "Too many requests, please try again later.",
    )
    .retry_after(1)
}

/// Zero is no limit.
fn level_without_queues(seats: u32) -> Arc<PriorityLevel> {
    let level = PriorityLevel::new(&Arc::default());
    let limits = Limits {
        nominal: seats.into(),
        lendable: 0,
        borrowable: 0,
        queuing: None,
    };
    level.set_limits((seats > 0).then_some(limits));
    level
}

fn export_load(table: &Arc<RwLock<Table>>, metrics: &Metrics) {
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

    metrics.sample(table, move |table| {
        gauges.iter().for_each(Family::clear);
        for (name, (_, level)) in &table.read().levels {
            for (gauge, count) in gauges.iter().zip(level.load()) {
                gauge.with(&[name]).set(count);
            }
        }
    });
}
