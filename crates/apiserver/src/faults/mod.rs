//! Fault injection: holds the rules, and lets them fire on authorized requests and open watches.

mod control;
mod rule;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use skiff_auth::User;
use skiff_meta::{GroupResource, Status};
use tokio::sync::{Notify, oneshot};

pub(crate) use self::control::serve;
pub use self::rule::{Effect, Fault};
use crate::notes::Notes;
use crate::web::Head;
use crate::web::route::Route;

/// Spent ones count too: they are kept for their tally.
const MOST_RULES: usize = 256;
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
    watches: BTreeMap<u64, (Request, oneshot::Sender<Effect>)>,
    watches_begun: u64,
    restores: u64,
}

struct Rule {
    fault: Fault,
    random: fastrand::Rng,
}

/// What rules match on.
pub(crate) struct Request {
    user: String,
    verb: &'static str,
    group: String,
    resource: String,
    subresource: String,
    namespace: String,
    pub(crate) name: String,
}

/// A watch that rules can end, for as long as this lives.
pub(crate) struct Exposure {
    faults: Arc<Faults>,
    number: u64,
    effect: oneshot::Receiver<Effect>,
}

impl Faults {
    /// Applies the first rule that fires on a request.
    pub(crate) async fn strike(&self, request: Request, notes: &Notes) -> Result<(), Status> {
        let cleared = self.cleared.notified();
        let restores = self.state.lock().restores;
        let effect = first_to_fire(&mut self.state.lock().rules, &request, |effect| {
            !effect.ends_a_watch()
        });
        let resource = GroupResource(&request.group, &request.resource);
        match effect {
            Some(Effect::Fail(code)) => {
                let message = format!(
                    "{} of {resource} failed with {code}: {INJECTED}",
                    request.verb
                );
                let status = Status::new(code, reason(code, request.verb), message)
                    .about(resource, &request.name);
                return Err(if code == 429 {
                    status.retry_after(1)
                } else {
                    status
                });
            }
            Some(Effect::Conflict) => {
                let why = format!("the object has been modified; {INJECTED}");
                return Err(Status::conflict(resource, &request.name, why));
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
            Some(Effect::LoseReply) => notes.lose_reply(),
            Some(Effect::DropWatch | Effect::ExpireWatch) | None => {}
        }
        Ok(())
    }

    /// Lets the present rules, and those that are added later, end a watch.
    pub(crate) fn expose(self: &Arc<Self>, request: Request) -> Exposure {
        let state = &mut *self.state.lock();
        let (end, effect) = oneshot::channel();
        state.watches_begun += 1;
        match first_to_fire(&mut state.rules, &request, Effect::ends_a_watch) {
            Some(effect) => drop(end.send(effect)),
            None => drop(state.watches.insert(state.watches_begun, (request, end))),
        }
        Exposure {
            faults: self.clone(),
            number: state.watches_begun,
            effect,
        }
    }

    fn add(&self, fault: Fault) -> Result<(), String> {
        let state = &mut *self.state.lock();
        if state.rules.len() >= MOST_RULES {
            return Err(format!(
                "there are {MOST_RULES} rules already; clear them first"
            ));
        }
        let effect = fault.effect;
        let mut rule = Rule {
            random: fastrand::Rng::with_seed(fault.seed),
            fault: Fault { fired: 0, ..fault },
        };
        if effect.ends_a_watch() {
            for (_, (_, end)) in state
                .watches
                .extract_if(.., |_, (request, _)| rule.fires(request))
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
    request: &Request,
    is_due: impl Fn(Effect) -> bool,
) -> Option<Effect> {
    rules.iter_mut().find_map(|rule| {
        (is_due(rule.fault.effect) && rule.fires(request)).then_some(rule.fault.effect)
    })
}

impl Rule {
    fn fires(&mut self, request: &Request) -> bool {
        let Self { fault, random } = self;
        let fires = fault.times.is_none_or(|times| fault.fired < times)
            && fault.matches(request)
            && fault.rate.is_none_or(|rate| random.f64() < rate);
        fault.fired += u64::from(fires);
        fires
    }
}

impl Request {
    pub(crate) fn new(user: &User, head: &Head, route: &Route) -> Self {
        Self {
            user: user.name.clone(),
            verb: route.verb.as_str(),
            group: route.group.into(),
            resource: route.resource.into(),
            subresource: route.subresource.into(),
            namespace: route.namespace.into(),
            name: route
                .selected_name(head)
                .unwrap_or_else(|| route.name.into()),
        }
    }
}

impl Exposure {
    /// Resolves when a rule ends the watch, with the error that its client is to get, if any.
    pub(crate) async fn ended(exposure: &mut Option<Box<Self>>) -> Option<Status> {
        let Some(exposure) = exposure else {
            return std::future::pending().await;
        };
        let has_expired = (&mut exposure.effect).await == Ok(Effect::ExpireWatch);
        has_expired.then(|| Status::expired(format!("too old resource version: {INJECTED}")))
    }
}

impl Drop for Exposure {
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
