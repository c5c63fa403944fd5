//! Informers, work queues and Events for API clients.
