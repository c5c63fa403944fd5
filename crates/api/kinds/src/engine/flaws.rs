//! Checks text against a list of rules.

use skiff_meta::names::Flaws;

/// The message of each rule that is broken.
pub(crate) fn flaws_of<const N: usize>(rules: [(bool, &'static str); N]) -> Flaws {
    let broken = rules.into_iter().filter(|(is_broken, _)| *is_broken);
    broken.map(|(_, message)| message.into()).collect()
}
