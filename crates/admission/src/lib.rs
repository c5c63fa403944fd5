//! Built-in admission plugins and webhooks.
