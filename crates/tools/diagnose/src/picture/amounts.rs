//! Amounts of resources, and how they are written for people.

use std::collections::BTreeMap;

/// By resource, as the scheduler counts: `cpu` in thousandths of a core, and all others in bytes
/// or pieces.
pub type Amounts = BTreeMap<String, i64>;

/// Thousandths of a byte would overflow in the totals of a large cluster.
pub(super) fn from_thousandths(mut amounts: Amounts) -> Amounts {
    for (_, amount) in amounts.iter_mut().filter(|(name, _)| *name != "cpu") {
        *amount = amount.saturating_add(999) / 1000;
    }
    amounts
}

/// Adds `times` copies of `other`; -1 takes it away.
pub(super) fn add(total: &mut Amounts, other: &Amounts, times: i64) {
    for (name, amount) in other {
        let amount = amount.saturating_mul(times);
        match total.get_mut(name) {
            Some(sum) => *sum = sum.saturating_add(amount),
            None => drop(total.insert(name.clone(), amount)),
        }
    }
}

pub(super) fn of(amounts: &Amounts, resource: &str) -> i64 {
    amounts.get(resource).copied().unwrap_or_default()
}

/// Rounded down, so that only what is full reads 100.
pub(super) fn percent(part: i64, whole: i64) -> i64 {
    (i128::from(part) * 100)
        .checked_div(whole.into())
        .map_or(0, |share| share.clamp(0, 999) as i64)
}

/// The size and the suffix of the unit in which people would give this amount.
pub(super) fn unit(resource: &str, amount: i64) -> (i64, &'static str) {
    let is_bytes =
        matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages");
    let units: &[_] = match resource {
        "cpu" => &[(1000, ""), (1, "m")],
        _ if is_bytes => &[
            (1 << 50, "Pi"),
            (1 << 40, "Ti"),
            (1 << 30, "Gi"),
            (1 << 20, "Mi"),
            (1 << 10, "Ki"),
        ],
        _ => &[],
    };

    let fitting = units.iter().find(|(size, _)| amount >= *size);
    fitting.copied().unwrap_or((1, ""))
}

/// An entry of [`Amounts`] as people write it, rounded down to a tenth: `250m`, `3.5`, `12Gi`.
pub fn amount(resource: &str, amount: i64) -> String {
    let (size, suffix) = unit(resource, amount);
    match (amount / size, amount % size * 10 / size) {
        (whole, tenths) if tenths == 0 || whole >= 100 => format!("{whole}{suffix}"),
        (whole, tenths) => format!("{whole}.{tenths}{suffix}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_written_in_the_units_that_people_use() {
        for (resource, value, expected) in [
            ("cpu", 0, "0"),
            ("cpu", 250, "250m"),
            ("cpu", 3599, "3.5"),
            ("cpu", 32_000_500, "32000"),
            ("memory", 512, "512"),
            ("memory", 3 << 29, "1.5Gi"),
            ("hugepages-2Mi", 4 << 20, "4Mi"),
            ("ephemeral-storage", i64::MAX, "8191Pi"),
            ("nvidia.com/gpu", 2048, "2048"),
        ] {
            assert_eq!(amount(resource, value), expected);
        }
    }
}
