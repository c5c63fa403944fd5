//! The order of API versions.

use std::cmp::{Ordering, Reverse};

/// Orders API versions with the preferred one first: `v2`, `v1`, `v2beta1`, `v1alpha1`, then other names by alphabet.
pub fn compare_versions(a: &str, b: &str) -> Ordering {
    fn maturity(name: &str) -> Option<(u8, u64, u64)> {
        let number = |digits: &str| digits.parse().ok().filter(|_| !digits.starts_with('+'));
        let name = name.strip_prefix('v')?;
        match [(0, "alpha"), (1, "beta")]
            .into_iter()
            .find_map(|(stage, word)| Some((stage, name.split_once(word)?)))
        {
            Some((stage, (major, minor))) => Some((stage, number(major)?, number(minor)?)),
            None => Some((2, number(name)?, 0)),
        }
    }
    (Reverse(maturity(a)), a).cmp(&(Reverse(maturity(b)), b))
}
