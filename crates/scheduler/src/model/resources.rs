//! Amounts of resources: processor in thousandths, everything else in whole units.

use std::collections::BTreeMap;

use serde::Deserialize;
use skiff_meta::{Quantity, QuantityError};
use skiff_rules::requests::Amount;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "BTreeMap<Box<str>, String>")]
pub(crate) struct Resources {
    /// `None` differs from zero only when a container's use is estimated.
    pub(super) cpu: Option<i64>,
    pub(super) memory: Option<i64>,
    pub(super) pods: i64,
    /// Ephemeral storage, huge pages and extended resources.
    pub(super) other: BTreeMap<Box<str>, i64>,
}

impl Resources {
    pub(crate) fn cpu_and_memory(&self) -> [i64; 2] {
        [self.cpu.unwrap_or(0), self.memory.unwrap_or(0)]
    }

    /// Of a resource other than processor, memory and pods.
    pub(crate) fn amount_of(&self, resource: &str) -> i64 {
        self.other.get(resource).copied().unwrap_or(0)
    }

    pub(super) fn has_extended(&self) -> bool {
        self.other.keys().any(|name| name.contains('/'))
    }

    /// With a `sign` of -1 it subtracts.
    pub(crate) fn add_signed(&mut self, other: &Self, sign: i64) {
        self.combine(other, |own, other| {
            own.saturating_add(other.saturating_mul(sign))
        });
    }

    /// Names each resource of which `size` less `used` leaves too little, and says whether all of
    /// `size` is.
    pub(crate) fn for_each_insufficient<'a>(
        &'a self,
        size: &Self,
        used: &Self,
        mut lacks: impl FnMut(&'a str, bool),
    ) {
        let mut check = |name, wanted: i64, size: i64, used: i64| {
            if wanted > 0 && wanted > size.saturating_sub(used) {
                lacks(name, wanted > size);
            }
        };
        let [wanted_pair, size_pair, used_pair] = [self, size, used].map(Self::cpu_and_memory);

        check("pods", self.pods, size.pods, used.pods);
        check("cpu", wanted_pair[0], size_pair[0], used_pair[0]);
        check("memory", wanted_pair[1], size_pair[1], used_pair[1]);

        for (name, wanted) in &self.other {
            check(name, *wanted, size.amount_of(name), used.amount_of(name));
        }
    }

    fn combine(&mut self, other: &Self, join: impl Fn(i64, i64) -> i64) {
        for (own, other) in [(&mut self.cpu, other.cpu), (&mut self.memory, other.memory)] {
            *own = other.map(|other| join(own.unwrap_or(0), other)).or(*own);
        }
        self.pods = join(self.pods, other.pods);
        for (name, amount) in &other.other {
            let own = self.other.entry(name.clone()).or_default();
            *own = join(*own, *amount);
        }
    }
}

impl Amount for Resources {
    fn add(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }

    fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    fn override_with(&mut self, other: &Self) {
        self.cpu.override_with(&other.cpu);
        self.memory.override_with(&other.memory);
        self.other.override_with(&other.other);
    }
}

impl TryFrom<BTreeMap<Box<str>, String>> for Resources {
    type Error = QuantityError;

    fn try_from(list: BTreeMap<Box<str>, String>) -> Result<Self, Self::Error> {
        let mut resources = Self::default();
        for (name, text) in list {
            let amount: Quantity = text.parse()?;
            match &*name {
                "cpu" => resources.cpu = Some(amount.milli()),
                "memory" => resources.memory = Some(amount.whole()),
                "pods" => resources.pods = amount.whole(),
                _ => resources.other.extend([(name, amount.whole())]),
            }
        }
        Ok(resources)
    }
}
