//! One module for each command.

pub(crate) mod apiserver;
pub(crate) mod apply;
pub(crate) mod assets;
pub(crate) mod bench;
pub(crate) mod clock;
pub(crate) mod controller;
pub(crate) mod down;
pub(crate) mod fault;
pub(crate) mod kubelet;
pub(crate) mod pki;
pub(crate) mod plan;
pub(crate) mod probe;
pub(crate) mod run;
pub(crate) mod scheduler;
pub(crate) mod snapshot;
pub(crate) mod trace;
pub(crate) mod up;
pub(crate) mod upgrade_check;
pub(crate) mod version;
pub(crate) mod view;
pub(crate) mod why;
