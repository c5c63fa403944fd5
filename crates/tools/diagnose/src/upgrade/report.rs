//! The findings of all objects, as text and as JSON.

use std::fmt::Write;

use serde::Serialize;
use skiff_release::Version;

use super::Input;
use super::findings::{Finding, Outcome};
use crate::wording::{self, count, plain};

/// What an upgrade would change for some objects.
#[derive(Serialize)]
pub struct UpgradeReport {
    from: String,
    to: String,
    objects: usize,
    /// How many of the objects are.
    refused: usize,
    findings: Vec<Located>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Located {
    file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    api_version: String,
    kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    name: String,
    #[serde(flatten)]
    finding: Finding,
}

impl UpgradeReport {
    pub(super) fn new(from: Version, to: Version) -> Self {
        Self {
            from: from.to_string(),
            to: to.to_string(),
            objects: 0,
            refused: 0,
            findings: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, input: &Input, findings: Vec<Finding>) {
        self.objects += 1;
        self.refused += usize::from(findings.iter().any(|it| it.outcome == Outcome::Refused));
        self.findings
            .extend(findings.into_iter().map(|finding| Located {
                file: input.file.clone(),
                line: input.line,
                api_version: input.text("/apiVersion").into(),
                kind: input.text("/kind").into(),
                namespace: input.text("/metadata/namespace").into(),
                name: input.name().into(),
                finding,
            }));
    }

    /// Notes a value of a snapshot that could not be read.
    pub fn add_unreadable(&mut self, file: &str, key: &str, why: String) {
        let object = serde_json::json!({"metadata": {"name": key}});
        let finding = Finding {
            outcome: Outcome::Unchecked,
            field: String::new(),
            message: why,
        };
        self.add(&Input::from_stored(file, object), vec![finding]);
    }

    /// Whether the newer release refuses anything.
    pub fn has_refusals(&self) -> bool {
        self.refused > 0
    }

    /// A line for each finding, and a summary.
    pub fn text(&self) -> String {
        let mut out = String::new();
        for located in &self.findings {
            let _ = writeln!(out, "{}", plain(&located.line()));
        }

        let others = match self
            .findings
            .iter()
            .filter(|it| it.finding.outcome != Outcome::Refused)
            .count()
        {
            0 => "nothing else differs".into(),
            others => count(others, "other finding"),
        };
        let Self {
            from, to, refused, ..
        } = self;
        let objects = count(self.objects, "object");
        let _ = writeln!(
            out,
            "From {from} to {to}: {refused} of {objects} refused; {others}."
        );
        out
    }

    /// Indented.
    pub fn json(&self) -> String {
        wording::json(self)
    }
}

impl Located {
    fn line(&self) -> String {
        let place = match self.line {
            Some(line) => format!("{}:{line}", self.file),
            None => self.file.clone(),
        };
        let name = format!("{}/{}", self.namespace, self.name);
        let subject = format!("{} {}", self.kind, name.trim_start_matches('/'));

        let Finding {
            outcome,
            field,
            message,
        } = &self.finding;
        let word = match outcome {
            Outcome::Refused => "refused",
            Outcome::Warning => "warning",
            Outcome::Dropped => "dropped",
            Outcome::Kept => "kept",
            Outcome::Defaulted => "defaulted",
            Outcome::Unchecked => "not checked",
        };

        let parts = [&place, word, subject.trim(), field, message];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        parts.join(": ")
    }
}
