//! Reads the list of the tests that cannot pass on simulated nodes.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

/// Where a test that is left out runs instead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Instead {
    RealNode,
    Nowhere,
}

/// A line at the margin says where the indented tests below it run, and why.
pub(super) fn parse(text: &str) -> Result<BTreeMap<&str, Instead>> {
    let mut tests = BTreeMap::new();
    let mut instead = None;

    for (number, line) in (1..).zip(text.lines()) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }

        match (line.strip_prefix("  "), line.split_once(": "), instead) {
            (Some(name), _, Some(instead)) => {
                let is_new = tests.insert(name, instead).is_none();
                ensure!(is_new, "line {number} repeats a test");
            }
            (None, Some(("On a real node", _)), _) => instead = Some(Instead::RealNode),
            (None, Some(("Nowhere", _)), _) => instead = Some(Instead::Nowhere),
            _ => bail!("line {number} is neither a reason nor a test below one"),
        }
    }
    Ok(tests)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_test_needs_one_reason() {
        let text = "# note\nOn a real node: logs\n  a: b\n\nNowhere: two nodes\n  c\n";
        let expected = [("a: b", Instead::RealNode), ("c", Instead::Nowhere)];
        assert_eq!(parse(text).unwrap(), expected.into());

        for (text, complaint) in [
            ("  a", "line 1 is neither"),
            ("Nowhere\n  a", "line 1 is neither"),
            ("Nowhere: x\n  a\n  a", "line 3 repeats"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.starts_with(complaint), "{error}");
        }
    }
}
