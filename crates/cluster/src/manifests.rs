//! Reads the objects in files and folders of YAML and JSON, and remembers where each stands.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde_json::Value;
use skiff_schema::{DecodeError, Findings, json, yaml};

use crate::Error;

pub(crate) struct Manifest {
    /// `FILE:LINE`, and its number if it is an item of a list.
    place: String,
    pub(crate) object: Value,
}

/// In the order of the paths, and within a folder by name.
pub(crate) fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>, Error> {
    let mut manifests = Vec::new();
    for path in paths {
        let (mut files, before) = (Vec::new(), manifests.len());
        find(path, &mut files)?;
        for file in files {
            let text = fs::read_to_string(&file).map_err(|error| flaw(file.display(), error))?;
            parse(&file, text.trim_start_matches('\u{feff}'), &mut manifests)?;
        }
        if manifests.len() == before {
            let hint = if path.is_dir() { " in .yaml, .yml or .json files" } else { "" };
            return Err(flaw(path.display(), format!("it holds no objects{hint}")));
        }
    }
    Ok(manifests)
}

fn find(path: &Path, files: &mut Vec<PathBuf>) -> Result<(), Error> {
    if !path.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.collect::<Result<Vec<_>, _>>());
    let mut entries = entries.map_err(|error| flaw(path.display(), error))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let is_manifest =
            |end| ["yaml", "yml", "json"].iter().any(|known| std::ffi::OsStr::eq_ignore_ascii_case(end, known));
        // A link to a folder could lead in a circle.
        if entry.file_type().is_ok_and(|kind| kind.is_dir())
            || !path.is_dir() && path.extension().is_some_and(is_manifest)
        {
            find(&path, files)?;
        }
    }
    Ok(())
}

fn parse(file: &Path, text: &str, manifests: &mut Vec<Manifest>) -> Result<(), Error> {
    type Parser = fn(&[u8], &mut Findings) -> Result<skiff_value::Value, DecodeError>;
    let (documents, parser): (_, Parser) = match json_documents(text) {
        Ok(documents) => (documents, json::parse),
        Err(error) if file.extension().is_some_and(|end| end == "json") => {
            return Err(flaw(format!("{}:{}", file.display(), error.line()), error));
        }
        Err(_) => (yaml_documents(text), yaml::parse),
    };
    let (mut line, mut counted) = (1, 0);
    for document in documents {
        line += text[counted..document.start].matches('\n').count();
        counted = document.start;
        let (place, mut findings, document) =
            (format!("{}:{line}", file.display()), Findings::default(), &text[document]);
        let object = parser(document.as_bytes(), &mut findings).map_err(|error| {
            // Parsed again at its own line, so that the parser counts lines as the file does.
            let moved = "\n".repeat(line - 1) + document;
            flaw(&place, parser(moved.as_bytes(), &mut Findings::default()).err().unwrap_or(error))
        })?;
        if let Some(repeated) = findings.into_messages().first() {
            return Err(flaw(place, format!("{repeated}; remove one, or put --- between two objects")));
        }
        if !object.is_null() {
            Manifest { object: serde_json::to_value(object).map_err(|error| flaw(&place, error))?, place }
                .add_to(manifests)?;
        }
    }
    Ok(())
}

type Span = std::ops::Range<usize>;

/// Values that follow one another, as jq writes them.
fn json_documents(text: &str) -> serde_json::Result<Vec<Span>> {
    let (mut values, mut spans) = (serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>(), Vec::new());
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        let Some(IgnoredAny) = values.next().transpose()? else { return Ok(spans) };
        spans.push(start..values.byte_offset());
    }
}

/// Each begins at its first line that is neither blank nor a comment.
fn yaml_documents(text: &str) -> Vec<Span> {
    let (mut spans, mut start, mut offset) = (Vec::new(), None, 0);
    for line in text.split_inclusive(['\n', '\r']) {
        // Files that were joined keep their byte order marks.
        let mut rest = line.trim_start_matches('\u{feff}');
        let after_marker = rest.strip_prefix("---").or(rest.strip_prefix("..."));
        if let Some(after) = after_marker.filter(|after| after.chars().next().is_none_or(char::is_whitespace)) {
            spans.extend(start.take().map(|start| start..offset));
            rest = after;
        }
        offset += line.len();
        if !rest.starts_with('%') && rest.trim_start().chars().next().is_some_and(|first| first != '#') {
            start.get_or_insert(offset - rest.len());
        }
    }
    spans.extend(start.map(|start| start..offset));
    spans
}

impl Manifest {
    /// The text at a JSON pointer, or nothing.
    pub(crate) fn text(&self, pointer: &str) -> &str {
        self.object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub(crate) fn flaw(&self, why: impl Display) -> Error {
        flaw(&self.place, why)
    }

    /// A list adds its items.
    fn add_to(mut self, manifests: &mut Vec<Self>) -> Result<(), Error> {
        let [api_version, kind] = ["/apiVersion", "/kind"].map(|field| self.text(field).to_owned());
        if api_version.is_empty() || kind.is_empty() {
            return Err(self.flaw("it is no Kubernetes object: it needs an apiVersion and a kind"));
        }
        if let (Some(item_kind), Some(items)) = (kind.strip_suffix("List"), self.object.get_mut("items")) {
            let items: Option<Vec<Value>> =
                serde_json::from_value(items.take()).map_err(|_| self.flaw("its items are no list"))?;
            for (number, mut object) in (1..).zip(items.unwrap_or_default()) {
                // The API leaves these out of a list of one kind.
                if let Some(fields) = object.as_object_mut().filter(|_| !item_kind.is_empty()) {
                    fields.entry("apiVersion").or_insert(api_version.as_str().into());
                    fields.entry("kind").or_insert(item_kind.into());
                }
                Self { place: format!("{}, item {number}", self.place), object }.add_to(manifests)?;
            }
        } else if api_version.starts_with("kustomize.config.k8s.io/") {
            return Err(self.flaw("it is for kustomize; apply what `kubectl kustomize` prints"));
        } else if self.text("/metadata/name").is_empty() && self.text("/metadata/generateName").is_empty() {
            return Err(self.flaw(format!("this {kind} needs text as its metadata.name")));
        } else {
            manifests.push(self);
        }
        Ok(())
    }
}

fn flaw(place: impl Display, why: impl Display) -> Error {
    Error::Manifest(format!("{place}: {why}").replace('\n', " "))
}
