//! What is done one way on Linux and another on macOS.
//!
//! `linux.rs` uses `/proc` and Linux's own system calls. `portable.rs` has the same items, made of what POSIX and `ps`
//! offer. Apart from real nodes, which are built on Linux alone, no other crate of the product needs `/proc`.

#[cfg_attr(all(target_os = "linux", not(feature = "portable")), path = "linux.rs")]
#[cfg_attr(
    not(all(target_os = "linux", not(feature = "portable"))),
    path = "portable.rs"
)]
mod system;

pub use crate::system::{
    TransientFile, adopt_orphans, ignores, is_from_terminal, left_running, mark_descendants,
    own_executable, own_group, signal_when_orphaned,
};
