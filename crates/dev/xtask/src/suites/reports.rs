//! Reads what a suite reported: JUnit XML, or the JSON lines of Go's test2json.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Passed,
    Failed,
    Skipped,
}

/// The outcome of each spec, by its name.
#[derive(Debug, Default)]
pub(super) struct Specs(BTreeMap<String, Outcome>);

impl Specs {
    /// Ginkgo lets specs share a name. They are told apart by their order, which is the same on both sides.
    pub(super) fn add(&mut self, name: &str, outcome: Outcome) {
        let mut unique = name.to_owned();
        let mut count = 1;
        while self.0.contains_key(&unique) {
            count += 1;
            unique = format!("{name} #{count}");
        }
        self.0.insert(unique, outcome);
    }

    pub(super) fn with(&self, wanted: Outcome) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(move |(_, outcome)| **outcome == wanted)
            .map(|(name, _)| name.as_str())
    }

    pub(super) fn has_passed(&self, name: &str) -> bool {
        self.0.get(name) == Some(&Outcome::Passed)
    }
}

pub(super) fn read(folder: &Path) -> Result<Specs> {
    let mut paths = std::fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.sort();

    let mut specs = Specs::default();
    for path in paths {
        let add = match path.extension().and_then(|extension| extension.to_str()) {
            Some("xml") => add_junit,
            Some("json") => add_go_test,
            _ => continue,
        };
        let text = std::fs::read_to_string(&path)?;
        add(&mut specs, &text).with_context(|| format!("cannot read {}", path.display()))?;
    }
    Ok(specs)
}

fn add_junit(specs: &mut Specs, text: &str) -> Result<()> {
    let document = roxmltree::Document::parse(text)?;
    for case in document
        .descendants()
        .filter(|node| node.has_tag_name("testcase"))
    {
        let has = |tag| case.children().any(|child| child.has_tag_name(tag));
        let outcome = if has("failure") || has("error") {
            Outcome::Failed
        } else if has("skipped") {
            Outcome::Skipped
        } else {
            Outcome::Passed
        };

        let class = case.attribute("classname").unwrap_or_default();
        let name = case.attribute("name").context("a test case has no name")?;
        specs.add(format!("{class} {name}").trim_start(), outcome);
    }
    Ok(())
}

fn add_go_test(specs: &mut Specs, text: &str) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Event {
        action: String,
        /// Absent in events of the whole package.
        test: Option<String>,
    }

    for line in text.lines() {
        let event: Event = serde_json::from_str(line)?;
        let outcome = match event.action.as_str() {
            "pass" => Outcome::Passed,
            "fail" => Outcome::Failed,
            "skip" => Outcome::Skipped,
            _ => continue,
        };
        if let Some(name) = event.test {
            specs.add(&name, outcome);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_formats_give_each_spec_its_outcome() {
        let junit = r#"<testsuites><testsuite>
            <testcase classname="Cache" name="lists"/>
            <testcase classname="Cache" name="lists"><failure message="no"/></testcase>
            <testcase name="starts"><error/></testcase>
            <testcase name="waits"><skipped/></testcase>
        </testsuite></testsuites>"#;
        let go_test = [
            r#"{"Action":"run","Test":"TestApply"}"#,
            r#"{"Action":"pass","Test":"TestApply/twice"}"#,
            r#"{"Action":"fail","Test":"TestApply"}"#,
            r#"{"Action":"fail"}"#,
        ];
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.xml"), junit).unwrap();
        std::fs::write(folder.path().join("b.json"), go_test.join("\n")).unwrap();

        let specs = read(folder.path()).unwrap();

        let with = |outcome| specs.with(outcome).collect::<Vec<_>>();
        assert_eq!(with(Outcome::Passed), ["Cache lists", "TestApply/twice"]);
        assert_eq!(
            with(Outcome::Failed),
            ["Cache lists #2", "TestApply", "starts"]
        );
        assert_eq!(with(Outcome::Skipped), ["waits"]);
    }
}
