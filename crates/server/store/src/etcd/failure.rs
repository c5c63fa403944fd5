//! What an error from etcd says about the request that caused it.

use std::error::Error as _;

use etcd_client::Error;
use tonic::{Code, ConnectError};

#[derive(Debug, PartialEq)]
pub(super) enum Failure {
    /// The endpoint never took the request; another might.
    NotDelivered,
    /// The request or its answer exceeds a limit.
    TooLarge,
    /// etcd turned it down before proposing it.
    Rejected,
    /// The endpoint failed while it had the request.
    Interrupted,
    /// Anything else. This includes a full database, which etcd may report after applying the write.
    Unexplained,
}

pub(super) fn classify(error: &Error) -> Failure {
    let Error::GRpcStatus(status) = error else {
        return Failure::Interrupted;
    };

    let says = |phrase| status.message().contains(phrase);
    if causes(status.source()).any(|cause| cause.is::<ConnectError>())
        || says("etcdserver: no leader")
    {
        Failure::NotDelivered
    } else if says("request is too large") || says("larger than max") || says("length too large") {
        Failure::TooLarge
    } else if says("too many requests")
        || matches!(
            status.code(),
            Code::PermissionDenied | Code::Unauthenticated
        )
    {
        Failure::Rejected
    } else if status.code() == Code::Unavailable || status.source().is_some() {
        Failure::Interrupted
    } else {
        Failure::Unexplained
    }
}

/// The root cause, in one line.
pub(super) fn describe(error: &Error) -> String {
    let (summary, source) = match error {
        Error::GRpcStatus(status) => (status.message().to_owned(), status.source()),
        Error::TransportError(transport) => (transport.to_string(), transport.source()),
        other => (other.to_string(), None),
    };
    causes(source)
        .last()
        .map_or(summary, ToString::to_string)
        .replace('\n', " ")
}

type Cause = dyn std::error::Error + 'static;

fn causes(first: Option<&Cause>) -> impl Iterator<Item = &Cause> {
    std::iter::successors(first, |cause| (*cause).source())
}
