//! Kubernetes lets an expression nest more deeply than a thread's stack may have room for.

/// Enough for a build without optimisation, whose frames are the largest.
const BYTES_PER_LEVEL: usize = 12 << 10;
/// For comparing and showing the deepest values and types.
const RESERVE: usize = 768 << 10;

/// Runs a recursion over this many levels of a tree, on a stack of its own if the present one is too short.
pub(crate) fn with_room<T>(levels: usize, run: impl FnOnce() -> T) -> T {
    let needed = RESERVE + levels * BYTES_PER_LEVEL;
    stacker::maybe_grow(needed, needed + RESERVE, run)
}
