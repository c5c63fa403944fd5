//! What the estimate knows of one expression: its cost, and how large its value can be.

use std::cell::RefCell;
use std::rc::Rc;

use crate::program::Node;
use crate::schema::{Reading, Schema};
use crate::types::Type;

/// In a path, the step to a map's keys.
pub(super) const KEY: &str = "@key";

pub(super) fn total(costs: impl IntoIterator<Item = u64>) -> u64 {
    costs.into_iter().fold(0, u64::saturating_add)
}

/// Of a string, a list or a map.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) least: u64,
    pub(super) most: u64,
}

impl Size {
    pub(super) const UNKNOWN: Size = Size::up_to(u64::MAX);

    pub(super) const fn up_to(most: u64) -> Size {
        Size { least: 0, most }
    }

    pub(super) fn exactly(size: usize) -> Size {
        Size {
            least: size as u64,
            most: size as u64,
        }
    }

    pub(super) fn union(self, other: Size) -> Size {
        Size {
            least: self.least.min(other.least),
            most: self.most.max(other.most),
        }
    }
}

/// The way from a variable to a value. Its first step, whatever that is, stands for the rule's own node.
///
/// Paths with a common start share a buffer until it is full, so a later one can overwrite the end of an earlier one.
/// Kubernetes' do, and it accepts some rules only because a range is then taken for a smaller neighbour.
#[derive(Clone, Default)]
pub(super) struct Path<'a> {
    buffer: Option<Rc<RefCell<Vec<&'a str>>>>,
    length: usize,
}

impl<'a> Path<'a> {
    pub(super) fn then(&self, step: &'a str) -> Path<'a> {
        let buffer = self
            .buffer
            .clone()
            .filter(|_| !self.length.is_power_of_two())
            .unwrap_or_else(|| {
                let mut steps = self.steps();
                steps.resize((self.length * 2).max(1), "");
                Rc::new(RefCell::new(steps))
            });
        buffer.borrow_mut()[self.length] = step;
        Path {
            buffer: Some(buffer),
            length: self.length + 1,
        }
    }

    fn steps(&self) -> Vec<&'a str> {
        self.buffer
            .as_ref()
            .map(|buffer| buffer.borrow()[..self.length].to_vec())
            .unwrap_or_default()
    }

    pub(super) fn size(&self, root: &dyn Schema) -> Option<Size> {
        size_at(&self.steps(), root)
    }

    /// The size one step further, which disturbs no other path.
    pub(super) fn size_below(&self, step: &'a str, root: &dyn Schema) -> Option<Size> {
        size_at(&[self.steps(), vec![step]].concat(), root).filter(|_| self.length > 0)
    }
}

fn size_at(steps: &[&str], root: &dyn Schema) -> Option<Size> {
    let follow = |steps: &[&str]| {
        steps
            .iter()
            .try_fold(root, |at, step| at.follow(step).or(at.selected_entry()))
    };
    match steps.get(1..)? {
        // A variable's path starts with an empty step.
        _ if !steps[0].is_empty() && !root.is_start_of_any_path() => None,
        [map @ .., KEY] => {
            let map = follow(map)?;
            matches!(map.reading(), Reading::Map(_)).then(|| Size::up_to(map.max_key_size()))
        }
        steps => follow(steps).map(|schema| Size::up_to(schema.max_size())),
    }
}

pub(super) struct Guess<'a> {
    pub(super) node: &'a Node,
    pub(super) schema: &'a dyn Schema,
    pub(super) cost: u64,
    pub(super) path: Path<'a>,
    /// Once it is settled.
    pub(super) size: Option<Size>,
    pub(super) fallback: Option<Size>,
    /// Of the keys and of the values, in a container that the expression builds.
    pub(super) entries: Option<[Size; 2]>,
}

impl<'a> Guess<'a> {
    pub(super) fn new(node: &'a Node, schema: &'a dyn Schema) -> Self {
        Guess {
            node,
            schema,
            cost: 0,
            path: Path::default(),
            size: None,
            fallback: None,
            entries: None,
        }
    }

    pub(super) fn known_size(&self) -> Option<Size> {
        let by_type = || is_scalar(&self.node.ty).then(|| Size::exactly(1));
        self.size
            .or_else(|| self.path.size(self.schema))
            .or_else(by_type)
            .or(self.fallback)
    }

    pub(super) fn size(&self) -> Size {
        self.known_size().unwrap_or(Size::UNKNOWN)
    }

    pub(super) fn joint_entries(&self, other: &Guess) -> Option<[Size; 2]> {
        self.entries
            .zip(other.entries)
            .map(|(ours, theirs)| [0, 1].map(|side| ours[side].union(theirs[side])))
    }
}

fn is_scalar(ty: &Type) -> bool {
    match ty.parts() {
        ("optional", [held]) => is_scalar(held),
        (name, _) => matches!(
            name,
            "bool" | "double" | "duration" | "int" | "timestamp" | "uint"
        ),
    }
}
