//! Finds a struct's field by name. A write does that hundreds of times, so it takes one cache line and no call.

use crate::Field;

/// An open hash table that is at most half full.
pub(crate) struct NameIndex(Box<[Option<(Fingerprint, u32)>]>);

/// All of a name of up to sixteen bytes. Of a longer one, the middle is hashed into the tail.
#[derive(Clone, Copy, PartialEq)]
struct Fingerprint {
    head: u64,
    tail: u64,
    length: u32,
}

const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

impl Fingerprint {
    #[inline]
    fn of(name: &str) -> Self {
        let name = name.as_bytes();
        let short = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes));
        // The first pair is chunks of eight bytes, and the second chunks of four.
        let (head, mut tail) = match (
            name.first_chunk().zip(name.last_chunk()),
            name.first_chunk().zip(name.last_chunk()),
        ) {
            (Some((head, tail)), _) => (u64::from_le_bytes(*head), u64::from_le_bytes(*tail)),
            (_, Some((head, tail))) => (short(head), short(tail)),
            _ => (
                name.iter()
                    .fold(0, |head, byte| head << 8 | u64::from(*byte)),
                0,
            ),
        };

        if name.len() > 16 {
            let mix = |hash: u64, word: &[u8; 8]| {
                hash.wrapping_mul(MIXER).rotate_left(29) ^ u64::from_le_bytes(*word)
            };
            tail = name[8..].as_chunks().0.iter().fold(tail, mix);
        }

        Self {
            head,
            tail,
            length: name.len() as u32,
        }
    }

    #[inline]
    fn slot(self, slots: usize) -> usize {
        let hash = (self.head ^ self.tail.rotate_left(23).wrapping_mul(MIXER)).wrapping_mul(MIXER);
        (hash >> (64 - slots.trailing_zeros())) as usize
    }
}

impl NameIndex {
    pub(crate) fn new(fields: &[Field]) -> Self {
        let mut slots = vec![None; (2 * fields.len() + 2).next_power_of_two()];
        // Of two fields with one name, the last is found.
        for (index, field) in fields.iter().enumerate().rev() {
            let fingerprint = Fingerprint::of(&field.name);
            let mut at = fingerprint.slot(slots.len());
            while slots[at].is_some() {
                at = (at + 1) % slots.len();
            }
            slots[at] = Some((fingerprint, index as u32));
        }
        Self(slots.into())
    }

    /// `fields` are those that it was made from.
    #[inline]
    pub(crate) fn find(&self, fields: &[Field], name: &str) -> Option<usize> {
        let wanted = Fingerprint::of(name);
        let mut at = wanted.slot(self.0.len());
        loop {
            let (fingerprint, index) = self.0[at]?;
            if fingerprint == wanted && (name.len() <= 16 || fields[index as usize].name == name) {
                return Some(index as usize);
            }
            at = (at + 1) & (self.0.len() - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Scalar, Type};

    #[test]
    fn names_that_differ_in_any_one_byte_are_told_apart() {
        let variants = |length: usize| {
            (0..=length).map(move |odd| {
                (0..length)
                    .map(|at| if at == odd { 'b' } else { 'a' })
                    .collect()
            })
        };
        let names: Vec<String> = (0..40).flat_map(variants).collect();
        let fields: Vec<_> = names
            .iter()
            .step_by(2)
            .map(|name| Field::optional(name, Type::Scalar(Scalar::Bool), None))
            .collect();
        let index = NameIndex::new(&fields);
        for (number, name) in names.iter().enumerate() {
            assert_eq!(
                index.find(&fields, name),
                (number % 2 == 0).then_some(number / 2),
                "{name}"
            );
        }
        assert_eq!(NameIndex::new(&[]).find(&[], ""), None);
    }
}
