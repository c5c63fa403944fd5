//! The URL at which administrators read and advance the cluster's clock.

use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use http::header::DATE;
use http::{HeaderMap, HeaderValue, Method};
use jiff::fmt::rfc2822::DateTimePrinter;
use skiff_auth::User;
use skiff_clock::MOST_SKIPPED_TO_SETTLE;
use skiff_meta::{Status, time};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::controllers::clock_lead::{self, MOST_LEAD};
use crate::verbs::RestStorage;
use crate::web::Request;
use crate::web::reply::{self, Response};

/// GET reads the clock. POST waits until the cluster has settled, and with `?advance=24h` lets that time pass first.
/// It is in no discovery document.
pub const CLOCK_PATH: &str = "/apis/clock.skiff/v1";

/// A year.
const LONGEST_ADVANCE: Duration = Duration::from_secs(8784 * 3600);

pub(crate) struct ClockRoute {
    pub(crate) rest: Arc<RestStorage>,
    /// Held by the one advance, save or restore that runs.
    pub(crate) exclusive: Arc<Mutex<()>>,
    pub(crate) stopping: CancellationToken,
}

impl ClockRoute {
    pub(crate) async fn serve(
        &self,
        user: &User,
        request: &Request<'_>,
    ) -> Result<Response, Status> {
        let authorizer = &self.rest.authorizer;
        authorizer
            .require_administrator(user, "use the clock")
            .await?;

        match request.parts.method {
            Method::GET => Ok(reply::bytes(200, "application/json", reading())),
            Method::POST => self.advance(span(request.query.text("advance"))?).await,
            _ => Err(reply::method_not_allowed()),
        }
    }

    /// An advance can outlast a request's time-out, so the answer starts at once, and its body comes at the end.
    async fn advance(&self, span: Duration) -> Result<Response, Status> {
        let exclusive = self.exclusive.clone().lock_owned().await;
        let most_lead = skiff_clock::lead() + span + MOST_SKIPPED_TO_SETTLE;
        if most_lead > MOST_LEAD {
            return Err(Status::bad_request(
                "the clock cannot be more than a century ahead",
            ));
        }

        // After a crash on the way, the cluster resumes at the end of the span, which no stored time has passed.
        clock_lead::store(&self.rest, most_lead).await?;

        let given_up = self.stopping.child_token();
        let give_up = given_up.clone().drop_guard();
        let rest = self.rest.clone();
        let task = tokio::spawn(async move {
            let work = async {
                if span.is_zero() {
                    skiff_clock::settle().await;
                } else {
                    skiff_clock::advance(span).await;
                }
            };
            let finished = given_up.run_until_cancelled(work).await;

            // If this fails, the greater lead stays, which is safe.
            let _ = clock_lead::store(&rest, skiff_clock::lead()).await;
            drop(exclusive);
            finished
        });

        let answer = async move {
            // A client that hangs up ends the advance.
            let _give_up = give_up;
            let finished = task.await.ok().flatten();
            finished.map(|()| reading().into()).ok_or(reply::BrokenOff)
        };
        let head = reply::bytes(200, "application/json", "");
        Ok(head.map(|_| reply::try_streamed(stream::once(answer))))
    }
}

fn span(text: &str) -> Result<Duration, Status> {
    if text.is_empty() {
        return Ok(Duration::ZERO);
    }

    let why = match time::parse_duration(text).map(Duration::try_from) {
        Some(Ok(span)) if span <= LONGEST_ADVANCE => return Ok(span),
        Some(Ok(_)) => "one advance is at most a year, 8784h",
        Some(Err(_)) => "cluster time never runs backwards",
        None => "write a duration such as 90s or 24h",
    };
    Err(Status::bad_request(format!(
        "cannot advance by {text:?}: {why}"
    )))
}

fn reading() -> String {
    let now = time::format(skiff_clock::now());
    let reading = serde_json::json!({"now": now, "aheadSeconds": skiff_clock::lead().as_secs()});
    format!("{reading}\n")
}

/// Clients judge the age of objects by `Date`, and a component in another process must learn that it cannot take part.
pub(crate) fn add_headers(headers: &mut HeaderMap) {
    if skiff_clock::is_enabled() {
        headers.insert("skiff-clock", HeaderValue::from_static("enabled"));
    } else if skiff_clock::lead().is_zero() {
        return;
    }

    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&skiff_clock::now());
    if let Some(date) = date.ok().and_then(|date| date.try_into().ok()) {
        headers.insert(DATE, date);
    }
}
