//! Which node names belong to this kubelet.

use skiff_runtime::Text;

use super::Node;

/// Marks a node as simulated. Its value is the name prefix.
pub(super) const SIMULATED_LABEL: &str = "skiff/simulated";

#[derive(Clone)]
pub(crate) struct Fleet {
    pub(crate) prefix: Text,
    pub(crate) size: usize,
}

pub(crate) enum Member {
    /// With its number, from 1.
    Wanted(usize),
    /// A name that a larger fleet would have.
    Surplus,
}

impl Fleet {
    pub(crate) fn name(&self, number: usize) -> Text {
        format!("{}-{number}", self.prefix).into()
    }

    pub(crate) fn member(&self, name: &str) -> Option<Member> {
        let digits = name.strip_prefix(&*self.prefix)?.strip_prefix('-')?;
        let number = digits.parse().ok().filter(|_| !digits.starts_with(['0', '+']))?;
        Some(if number <= self.size { Member::Wanted(number) } else { Member::Surplus })
    }

    /// Whether a kubelet with this prefix registered the node.
    pub(crate) fn made(&self, node: &Node) -> bool {
        node.metadata.labels.get(SIMULATED_LABEL) == Some(&self.prefix)
    }
}
