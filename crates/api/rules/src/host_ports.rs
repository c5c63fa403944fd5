//! Which host ports cannot be open on one node together.

/// A container's port that has a `hostPort`.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct HostPort<'a> {
    pub number: i32,
    pub protocol: &'a str,
    /// `hostIP`. An empty one, like `0.0.0.0`, stands for every address of the node.
    pub address: &'a str,
}

impl HostPort<'_> {
    /// Whether only one of the two can be open.
    #[inline]
    pub fn conflicts_with(self, other: Self) -> bool {
        let is_wildcard = |port: Self| matches!(port.address, "" | "0.0.0.0");
        self.number == other.number
            && self.protocol == other.protocol
            && (is_wildcard(self) || is_wildcard(other) || self.address == other.address)
    }
}
