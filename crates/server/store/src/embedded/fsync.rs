//! The one setting of the embedded back end.

/// Whether the embedded store waits for the disk before it acknowledges a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fsync {
    /// An acknowledged write survives a power cut.
    Always,
    /// As with etcd's `--unsafe-no-fsync`: writes survive `kill -9`, but a power cut may damage the file.
    Never,
}
