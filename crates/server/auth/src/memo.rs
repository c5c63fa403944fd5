//! Remembers webhooks' answers for a while, under a digest of the question so that no token is kept.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

/// When it is full of live answers, it starts afresh.
const CAPACITY: usize = 8192;

pub(crate) struct Memo<T>(Mutex<HashMap<Vec<u8>, (Instant, T)>>);

impl<T: Clone> Memo<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(crate) fn recall(&self, question: &[u8]) -> Option<T> {
        let answers = self.0.lock();
        answers
            .get(digest(&SHA256, question).as_ref())
            .filter(|(end, _)| *end > Instant::now())
            .map(|(_, answer)| answer.clone())
    }

    pub(crate) fn keep(&self, question: &[u8], answer: T, time: Duration) {
        let mut answers = self.0.lock();
        let now = Instant::now();
        if answers.len() >= CAPACITY {
            answers.retain(|_, (end, _)| *end > now);
            if answers.len() > CAPACITY / 2 {
                answers.clear();
            }
        }
        if let Some(end) = now.checked_add(time) {
            answers.insert(digest(&SHA256, question).as_ref().into(), (end, answer));
        }
    }
}
