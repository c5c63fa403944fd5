//! `/containerLogs`.

use futures::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use skiff_runtime::Key;
use skiff_runtime::port::{Response, document};

use super::Query;
use crate::pods::{HttpError, Pods};
use crate::runtime::{Log, LogOptions, Runtime};

pub(super) async fn serve<R: Runtime>(
    pods: &Pods<R>,
    pod: &Key,
    container: &str,
    query: &Query,
) -> Result<Response, HttpError> {
    let ago = |seconds: u64| {
        skiff_clock::now()
            .checked_sub(std::time::Duration::from_secs(seconds))
            .ok()
    };
    let options = LogOptions {
        follow: query.flag("follow"),
        timestamps: query.flag("timestamps"),
        tail: query.parsed("tailLines")?,
        since: query
            .parsed("sinceTime")?
            .or(query.parsed("sinceSeconds")?.and_then(ago)),
    };

    let limit = query.parsed("limitBytes")?.unwrap_or(usize::MAX);
    let log = pods
        .logs(pod, container, query.flag("previous"), options)
        .await?;
    Ok(document("text/plain", "")
        .map(|_| BodyExt::boxed_unsync(StreamBody::new(limited(log, limit).map_ok(Frame::data)))))
}

/// Ends as soon as `limit` bytes have passed, without waiting for more.
fn limited(log: Log, limit: usize) -> Log {
    let next = |(mut log, left): (Log, usize)| async move {
        if left == 0 {
            return None;
        }
        let chunk = log
            .next()
            .await?
            .map(|chunk| chunk.slice(..chunk.len().min(left)));
        let left = chunk.as_ref().map_or(0, |chunk| left - chunk.len());
        Some((chunk, (log, left)))
    };
    futures::stream::unfold((log, limit), next).boxed()
}
