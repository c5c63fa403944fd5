//! What flow control gives one request.

use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use http::{HeaderMap, HeaderName};

use crate::level::Seats;
use crate::sending;
use crate::table::Classifier;

const UID_HEADERS: [HeaderName; 2] = [
    HeaderName::from_static("x-kubernetes-pf-flowschema-uid"),
    HeaderName::from_static("x-kubernetes-pf-prioritylevel-uid"),
];

/// How one request was classified, and the seats that it holds. Dropping it frees them.
#[derive(Default)]
pub struct Permit {
    pub(crate) classifier: Option<Arc<Classifier>>,
    pub(crate) seats: Option<Seats>,
    pub(crate) is_list: bool,
}

impl Permit {
    /// Names the flow schema and the priority level in the response, also in a refusal.
    #[inline]
    pub fn add_headers(&self, headers: &mut HeaderMap) {
        if let Some(classifier) = &self.classifier {
            for (name, uid) in UID_HEADERS.into_iter().zip(&classifier.uids) {
                headers.insert(name, uid.clone());
            }
        }
    }

    /// Whether it holds the seats of a list, whose work goes on while the response is streamed.
    #[inline]
    pub fn is_for_list(&self) -> bool {
        self.is_list && self.seats.is_some()
    }

    /// Keeps the seats while `chunks` are sent, but only for as long as the client keeps up.
    pub fn hold_while_sent<S: Stream>(
        self,
        chunks: S,
        request_timeout: Duration,
    ) -> impl Stream<Item = S::Item> {
        sending::hold_while_sent(chunks, self.seats, request_timeout)
    }
}
