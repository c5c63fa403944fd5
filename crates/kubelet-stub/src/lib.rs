//! Simulated nodes that report pod status.
