//! Fault injection: holds the rules, and lets them fire on authorized requests and open watches.

mod route;
mod rule;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use skiff_meta::{GroupResource, Status};
use tokio::sync::{Notify, oneshot};

pub(crate) use self::route::FaultRoute;
pub(crate) use self::rule::FaultTarget;
pub use self::rule::{Effect, Fault};

/// Spent ones count too: they are kept for their tally.
const MAX_RULES: usize = 256;
const INJECTED: &str = "this is an injected fault";

#[derive(Default)]
pub(crate) struct Faults {
    state: Mutex<State>,
    cleared: Notify,
}

#[derive(Default)]
struct State {
    rules: Vec<Rule>,
    /// In the order in which they began.
    watches: BTreeMap<u64, (FaultTarget, oneshot::Sender<Effect>)>,
    watches_begun: u64,
    restores: u64,
}

struct Rule {
    fault: Fault,
    rng: fastrand::Rng,
}

/// What becomes of the reply to a request that is served.
#[derive(PartialEq)]
pub(crate) enum Delivery {
    Sent,
    Lost,
}

/// A watch that rules can end, for as long as this lives.
pub(crate) struct WatchFault {
    faults: Arc<Faults>,
    number: u64,
    effect: oneshot::Receiver<Effect>,
}

impl Faults {
    /// Applies the first rule that fires on a request.
    pub(crate) async fn inject(&self, target: FaultTarget) -> Result<Delivery, Status> {
        let cleared = self.cleared.notified();
        let restores = self.state.lock().restores;
        let effect = first_to_fire(&mut self.state.lock().rules, &target, |effect| {
            !effect.ends_a_watch()
        });
        let resource = GroupResource(&target.group, &target.resource);

        match effect {
            Some(Effect::Fail(code)) => {
                let message = format!(
                    "{} of {resource} failed with {code}: {INJECTED}",
                    target.verb
                );
                let status = Status::new(code, reason(code, target.verb), message)
                    .about(resource, &target.name);
                return Err(if code == 429 {
                    status.retry_after(1)
                } else {
                    status
                });
            }
            Some(Effect::Conflict) => {
                let why = format!("the object has been modified; {INJECTED}");
                return Err(Status::conflict(resource, &target.name, why));
            }
            Some(Effect::Delay(time)) => {
                let _ = tokio::time::timeout(time, cleared).await;

                // Served now, it would change the restored cluster.
                if self.state.lock().restores != restores {
                    return Err(Status::unavailable(format!(
                        "a snapshot was restored during the delay; {INJECTED}"
                    )));
                }
            }
            Some(Effect::LoseReply) => return Ok(Delivery::Lost),
            Some(Effect::DropWatch | Effect::ExpireWatch) | None => {}
        }
        Ok(Delivery::Sent)
    }

    /// Lets the present rules, and those that are added later, end a watch.
    pub(crate) fn register_watch(self: &Arc<Self>, target: FaultTarget) -> WatchFault {
        let state = &mut *self.state.lock();
        let (end, effect) = oneshot::channel();
        state.watches_begun += 1;
        match first_to_fire(&mut state.rules, &target, Effect::ends_a_watch) {
            Some(effect) => drop(end.send(effect)),
            None => drop(state.watches.insert(state.watches_begun, (target, end))),
        }
        WatchFault {
            faults: self.clone(),
            number: state.watches_begun,
            effect,
        }
    }

    fn add(&self, fault: Fault) -> Result<(), String> {
        let state = &mut *self.state.lock();
        if state.rules.len() >= MAX_RULES {
            return Err(format!(
                "there are {MAX_RULES} rules already; clear them first"
            ));
        }

        let effect = fault.effect;
        let mut rule = Rule {
            rng: fastrand::Rng::with_seed(fault.seed),
            fault: Fault { fired: 0, ..fault },
        };

        if effect.ends_a_watch() {
            for (_, (_, end)) in state
                .watches
                .extract_if(.., |_, (target, _)| rule.fires(target))
            {
                let _ = end.send(effect);
            }
        }
        state.rules.push(rule);
        Ok(())
    }

    fn list(&self) -> Vec<Fault> {
        self.state
            .lock()
            .rules
            .iter()
            .map(|rule| rule.fault.clone())
            .collect()
    }

    /// Rules belong to the test that set them, and a restore begins the next one.
    pub(crate) fn clear_for_restore(&self) {
        self.state.lock().restores += 1;
        self.clear();
    }

    fn clear(&self) {
        self.state.lock().rules.clear();
        self.cleared.notify_waiters();
    }
}

fn first_to_fire(
    rules: &mut [Rule],
    target: &FaultTarget,
    is_due: impl Fn(Effect) -> bool,
) -> Option<Effect> {
    rules.iter_mut().find_map(|rule| {
        (is_due(rule.fault.effect) && rule.fires(target)).then_some(rule.fault.effect)
    })
}

impl Rule {
    fn fires(&mut self, target: &FaultTarget) -> bool {
        let Self { fault, rng } = self;
        let fires = fault.times.is_none_or(|times| fault.fired < times)
            && fault.matches(target)
            && fault.rate.is_none_or(|rate| rng.f64() < rate);
        fault.fired += u64::from(fires);
        fires
    }
}

impl WatchFault {
    /// Resolves when a rule ends the watch, with the error that its client is to get, if any.
    pub(crate) async fn ended(&mut self) -> Option<Status> {
        let has_expired = (&mut self.effect).await == Ok(Effect::ExpireWatch);
        has_expired.then(|| Status::expired(format!("too old resource version: {INJECTED}")))
    }
}

impl Drop for WatchFault {
    fn drop(&mut self) {
        self.faults.state.lock().watches.remove(&self.number);
    }
}

/// Clients tell errors apart by this.
fn reason(code: u16, verb: &str) -> &'static str {
    match code {
        400 => "BadRequest",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        405 => "MethodNotAllowed",
        406 => "NotAcceptable",
        409 if verb == "create" => "AlreadyExists",
        409 => "Conflict",
        410 => "Expired",
        413 => "RequestEntityTooLarge",
        415 => "UnsupportedMediaType",
        422 => "Invalid",
        429 => "TooManyRequests",
        500 => "InternalError",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "",
    }
}
