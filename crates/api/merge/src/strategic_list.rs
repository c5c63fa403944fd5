//! Strategic merge patch for lists: merging items by key, and the order they end up in.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use skiff_schema::Type;
use skiff_value::Value;

use crate::error::PatchError;
use crate::strategic::{DIRECTIVE, merge_object, unknown_directive};

/// The first position of each key in some list.
type Positions = HashMap<Value, usize>;

/// How one list field is patched.
pub(crate) struct ListRules<'a> {
    item: &'a Type,
    /// Otherwise the patch replaces the list.
    merges: bool,
    /// The field that identifies an item. Without one, an item is its own key.
    key: Option<&'a str>,
}

impl<'a> ListRules<'a> {
    pub(crate) fn of(parent: &'a Type, name: &str) -> Option<Self> {
        let field = parent.as_struct().and_then(|def| def.field(name));
        Some(ListRules {
            item: parent.child(name)?.item()?,
            merges: field.is_some_and(|field| field.patch_merge),
            key: field.and_then(|field| field.patch_merge_key.as_deref()),
        })
    }

    pub(crate) fn merge(
        &self,
        items: &mut Vec<Value>,
        patch: Vec<Value>,
    ) -> Result<(), PatchError> {
        if !self.merges {
            *items = patch;
            return Ok(());
        }

        let wanted = self.positions(patch.iter().filter(|item| item.get(DIRECTIVE).is_none()))?;
        let kept = self.combine(items, patch)?;
        let before = self.positions(items.iter().take(kept))?;
        *items = self.arrange(std::mem::take(items), &wanted, &before)?;
        Ok(())
    }

    /// Merges under `$setElementOrder`.
    pub(crate) fn merge_in_order(
        &self,
        mut items: Vec<Value>,
        patch: Option<Vec<Value>>,
        order: &[Value],
    ) -> Result<Vec<Value>, PatchError> {
        let length = items.len();
        if let Some(patch) = patch {
            self.check_order(&patch, order)?;
            if self.merges {
                self.combine(&mut items, patch)?;
            } else {
                items = patch;
            }
        }

        // In Kubernetes, a new item that fills the room of a deleted one counts as having been last in the list.
        let before = self.positions(items.iter().take(length))?;
        self.arrange(items, &self.positions(order)?, &before)
    }

    /// The patch must name its items in the order that `$setElementOrder` gives.
    pub(crate) fn check_order(&self, patch: &[Value], order: &[Value]) -> Result<(), PatchError> {
        let order = order
            .iter()
            .map(|item| self.key_of(item))
            .collect::<Result<Vec<_>, _>>()?;
        let mut remaining = order.iter();
        for item in patch
            .iter()
            .filter(|item| !order.is_empty() && item.get(DIRECTIVE).is_none())
        {
            let key = self.key_of(item)?;
            if !remaining.any(|next| *next == key) {
                let problem = format!(
                    "the order in the patch list doesn't match the $setElementOrder list at {key}"
                );
                return Err(PatchError::Unmergeable(problem));
            }
        }
        Ok(())
    }

    /// Carries out `$deleteFromPrimitiveList`.
    pub(crate) fn delete(
        &self,
        items: &mut Vec<Value>,
        unwanted: &[Value],
    ) -> Result<(), PatchError> {
        self.check_items(items, unwanted)?;
        let unwanted: HashSet<_> = unwanted.iter().collect();
        items.retain(|item| !unwanted.contains(item));
        Ok(())
    }

    /// Merges the patch's items into theirs and appends the new ones. Returns how many come before the new ones.
    fn combine(&self, items: &mut Vec<Value>, patch: Vec<Value>) -> Result<usize, PatchError> {
        self.check_items(items, &patch)?;

        let (directives, patch): (Vec<_>, Vec<_>) = patch
            .into_iter()
            .partition(|item| item.get(DIRECTIVE).is_some());
        let mut deleted = HashSet::new();
        let mut replace = false;
        for item in &directives {
            match item[DIRECTIVE].as_str() {
                Some("delete") => drop(deleted.insert(self.key_of(item)?)),
                Some("replace") => replace = true,
                _ => return Err(unknown_directive(&item[DIRECTIVE])),
            }
        }

        if replace {
            *items = patch;
            return Ok(items.len());
        }

        let mut seen = HashSet::new();
        items.retain(|item| match item {
            Value::Object(_) => !self.key_of(item).is_ok_and(|key| deleted.contains(key)),
            scalar => seen.insert(scalar.clone()),
        });

        let kept = items.len();
        let mut positions = self.positions(items.iter())?;
        for item in patch {
            let at = *positions
                .entry(self.key_of(&item)?.clone())
                .or_insert(items.len());
            match (items.get_mut(at), item) {
                (Some(Value::Object(known)), Value::Object(patch)) => {
                    merge_object(known, patch, self.item)?
                }
                (Some(_), _) => {}
                (None, new) => items.push(new),
            }
        }
        Ok(kept)
    }

    fn check_items(&self, items: &[Value], patch: &[Value]) -> Result<(), PatchError> {
        let Some(first) = items.first().or(patch.first()) else {
            return Ok(());
        };

        if first.is_array() {
            return Err(PatchError::Rejected(
                "lists of lists are not supported".to_owned(),
            ));
        }
        if items
            .iter()
            .chain(patch)
            .any(|item| discriminant(item) != discriminant(first))
        {
            return Err(PatchError::Unmergeable(
                "list element types are not identical".to_owned(),
            ));
        }

        if first.is_object() && self.key.is_none() {
            return Err(PatchError::Unmergeable(
                "cannot merge lists without merge key".to_owned(),
            ));
        }
        Ok(())
    }

    /// Puts the items that `wanted` names in its order. Each of the others goes ahead of the next named item only if
    /// it was ahead of it before, so new items come first.
    fn arrange(
        &self,
        items: Vec<Value>,
        wanted: &Positions,
        before: &Positions,
    ) -> Result<Vec<Value>, PatchError> {
        let mut arranged = Vec::with_capacity(items.len());
        let mut named = Vec::new();
        let mut others = Vec::new();
        for item in items {
            let key = self.key_of(&item)?;
            let was = before.get(key).copied();
            match wanted.get(key) {
                Some(rank) => named.push((*rank, was, item)),
                None => others.push((was, item)),
            }
        }

        named.sort_by_key(|(rank, ..)| *rank);
        others.sort_by_key(|(was, _)| *was);

        let mut others = others.into_iter().peekable();
        for (_, was, item) in named {
            while let Some((_, other)) =
                others.next_if(|(other_was, _)| other_was.is_some() && *other_was < was)
            {
                arranged.push(other);
            }
            arranged.push(item);
        }
        arranged.extend(others.map(|(_, other)| other));
        Ok(arranged)
    }

    fn positions<'v>(
        &self,
        items: impl IntoIterator<Item = &'v Value>,
    ) -> Result<Positions, PatchError> {
        let mut positions = Positions::new();
        for (at, item) in items.into_iter().enumerate() {
            positions.entry(self.key_of(item)?.clone()).or_insert(at);
        }
        Ok(positions)
    }

    fn key_of<'v>(&self, item: &'v Value) -> Result<&'v Value, PatchError> {
        let Some(key) = self.key else { return Ok(item) };
        let missing = || {
            PatchError::Unmergeable(format!(
                "an item does not contain declared merge key: {key}"
            ))
        };
        item.get(key).ok_or_else(missing)
    }
}
