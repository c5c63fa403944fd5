//! The store through its public API, on a real file and a real etcd.

mod bounds;
mod contract;
mod embedded;
mod etcd;
mod etcd_server;
mod etcd_tls;
mod history;
mod model;
mod relay;
mod replace;
mod text;
mod unreadable;
