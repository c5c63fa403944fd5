//! Remembers webhooks' responses for a while, under a digest of the request so that no token is kept.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use skiff_chance::HashMap;

/// When it is full of live responses, it starts afresh.
const CAPACITY: usize = 8192;

pub(crate) struct ResponseCache<T>(Mutex<HashMap<Vec<u8>, (Instant, T)>>);

impl<T: Clone> ResponseCache<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(crate) fn get(&self, request: &[u8]) -> Option<T> {
        let responses = self.0.lock();
        responses
            .get(digest(&SHA256, request).as_ref())
            .filter(|(end, _)| *end > Instant::now())
            .map(|(_, response)| response.clone())
    }

    pub(crate) fn insert(&self, request: &[u8], response: T, ttl: Duration) {
        let mut responses = self.0.lock();
        let now = Instant::now();

        if responses.len() >= CAPACITY {
            responses.retain(|_, (end, _)| *end > now);
            if responses.len() > CAPACITY / 2 {
                responses.clear();
            }
        }

        if let Some(end) = now.checked_add(ttl) {
            responses.insert(digest(&SHA256, request).as_ref().into(), (end, response));
        }
    }
}
