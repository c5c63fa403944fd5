//! A seeded mutation fuzzer for skiff's own parsers. `make fuzz` runs it for longer, with other seeds.

mod mutate;
mod objects;
mod texts;
mod tokens;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

/// Multiplies the number of cases.
const SCALE: &str = "SKIFF_FUZZ_SCALE";
const SEED: &str = "SKIFF_FUZZ_SEED";
const MAX_FAILURES: usize = 20;

/// `is_accepted` runs the parser, and asserts what must hold of its result.
#[expect(clippy::print_stdout, reason = "a long run reports how much it tried")]
fn fuzz<I: Debug>(cases: u64, generate: impl Fn(&mut Rng) -> I, is_accepted: impl Fn(&I) -> bool) {
    let setting = |name| std::env::var(name).map_or(1, |text| text.parse::<u64>().expect(name));
    let cases = cases * setting(SCALE);
    let mut rng = Rng::with_seed(setting(SEED));
    let mut accepted = 0;
    let mut failures = BTreeMap::new();
    for _ in 0..cases {
        let input = generate(&mut rng);
        match catch_unwind(AssertUnwindSafe(|| is_accepted(&input))) {
            Ok(verdict) => accepted += u64::from(verdict),
            Err(_) => drop(failures.insert(format!("{input:?}").len(), input)),
        }
        if failures.len() == MAX_FAILURES {
            break;
        }
    }
    assert!(
        failures.is_empty(),
        "these fail, from the shortest on: {:?}",
        failures.values().collect::<Vec<_>>()
    );
    // Otherwise the mutations are too wild to get past the first check, or too tame to reach it.
    assert!(
        (cases / 100..cases - cases / 100).contains(&accepted),
        "{accepted} of {cases} inputs were accepted"
    );
    println!(
        "{}: {cases} inputs, {accepted} accepted",
        std::thread::current().name().unwrap_or_default()
    );
}
