//! The `skiff` binary as users meet it: through real TLS, the real kubectl and a real etcd, both taken from PATH.

mod access;
mod aggregation;
mod allocation;
mod audit;
mod bench;
mod client;
mod controllers;
mod custom;
mod delegation;
mod failover;
mod formats;
mod kubelets;
mod lifecycle;
mod nodes;
mod operating;
mod peers;
mod pki;
mod policies;
mod programs;
mod quota;
mod scheduling;
mod start_up;
mod verbs;
mod workloads;
