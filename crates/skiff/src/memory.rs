//! The allocator, set up to give memory back.

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const COLLECT_INTERVAL: Duration = Duration::from_secs(2);
/// For each thread and size of block.
const MOST_RECLAIMED_PAGES: std::ffi::c_long = 16;

/// mimalloc hands freed memory back to the system only in the course of allocating, which an idle process does not do.
pub(crate) fn return_freed_memory() -> std::io::Result<()> {
    // A thread takes over each of its pages in which it frees something, and then only it can release that page.
    mimalloc::option_set(
        mimalloc::sys::mi_option_page_max_reclaim,
        MOST_RECLAIMED_PAGES,
    );

    let collect = || loop {
        std::thread::sleep(COLLECT_INTERVAL);
        mimalloc::collect(false);
    };
    std::thread::Builder::new()
        .name("collect".to_owned())
        .spawn(collect)
        .map(drop)
}
