//! The tree of a regular expression, and Go's limits on its size.

use regex_syntax::hir::Look;

use super::classes::Set;

/// The bound on a counted repetition, and on the product of nested ones.
pub(super) const MAX_REPEAT: usize = 1000;
pub(super) const MAX_HEIGHT: usize = 1000;
/// Go allows 128 MiB for each of these, at 40 and at 8 bytes apiece.
const MAX_INSTRUCTIONS: usize = (128 << 20) / 40;
pub(super) const MAX_RANGES: usize = (128 << 20) / 8;

pub(super) const BAD_COUNT: &str = "invalid repeat count";
pub(super) const TOO_DEEP: &str = "expression nests too deeply";
pub(super) const TOO_LARGE: &str = "expression too large";

pub(super) type Read<T> = Result<T, &'static str>;

pub(super) struct Parsed {
    pub(super) root: Node,
    /// Distinct, by the numbers in [`Node::Set`].
    pub(super) sets: Vec<Set>,
    /// With each counted repetition written out.
    pub(super) instructions: usize,
    /// Of all sets, as often as the pattern spells them.
    pub(super) ranges: usize,
}

/// No function reads what a group captured, so groups leave no trace.
pub(super) enum Node {
    Ascii(u8),
    Set(usize),
    Anchor(Look),
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    Repeat(Box<Node>, Count),
}

#[derive(Clone, Copy)]
pub(super) struct Count {
    pub(super) least: u32,
    pub(super) most: Option<u32>,
    pub(super) is_greedy: bool,
}

/// A node, with what the limits count of it.
pub(super) struct Part {
    pub(super) node: Node,
    pub(super) instructions: usize,
    height: usize,
    /// How often its most repeated piece is written out.
    copies: usize,
}

impl Part {
    pub(super) fn leaf(node: Node) -> Self {
        Self {
            node,
            instructions: 1,
            height: 1,
            copies: 1,
        }
    }

    /// `joints` are the instructions between the parts.
    pub(super) fn join(parts: Vec<Self>, node: fn(Vec<Node>) -> Node, joints: usize) -> Read<Self> {
        let parts = match <[Self; 1]>::try_from(parts) {
            Ok([only]) => return Ok(only),
            Err(parts) => parts,
        };

        let instructions = parts
            .iter()
            .map(|part| part.instructions)
            .sum::<usize>()
            .max(1)
            + joints;
        let height = parts.iter().map(|part| part.height).max().unwrap_or(0) + 1;
        let copies = parts.iter().map(|part| part.copies).max().unwrap_or(1);

        Self {
            node: node(parts.into_iter().map(|part| part.node).collect()),
            instructions,
            height,
            copies,
        }
        .checked()
    }

    pub(super) fn repeated(self, count: Count) -> Read<Self> {
        let least = count.least as usize;
        let (times, branches) = count.most.map_or((least.max(1), 1), |most| {
            (most as usize, most as usize - least)
        });
        Self {
            node: Node::Repeat(Box::new(self.node), count),
            instructions: (times * self.instructions + branches).max(1),
            height: self.height + 1,
            copies: (times * self.copies).max(1),
        }
        .checked()
    }

    pub(super) fn captured(self) -> Read<Self> {
        Self {
            instructions: self.instructions + 2,
            height: self.height + 1,
            ..self
        }
        .checked()
    }

    fn checked(self) -> Read<Self> {
        if self.copies > MAX_REPEAT {
            Err(BAD_COUNT)
        } else if self.instructions > MAX_INSTRUCTIONS {
            Err(TOO_LARGE)
        } else if self.height > MAX_HEIGHT {
            Err(TOO_DEEP)
        } else {
            Ok(self)
        }
    }
}
