//! Reads the objects in files, as kubectl does: YAML documents, JSON, lists, folders and standard input.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;
use skiff_schema::{Findings, yaml};

use crate::Error;

/// What an object that was saved from a cluster carries, and an apply must not.
const EXPORTED: [&str; 6] = ["managedFields", "resourceVersion", "uid", "creationTimestamp", "generation", "selfLink"];

/// Objects to apply, in their order.
#[derive(Default)]
pub struct Manifests(pub(super) Vec<Manifest>);

pub(super) struct Manifest {
    pub(super) object: Value,
    /// The file, and the line at which its document begins.
    pub(super) place: String,
}

impl Manifest {
    pub(super) fn text(&self, pointer: &str) -> &str {
        self.object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub(super) fn namespace(&self) -> Option<&str> {
        Some(self.text("/metadata/namespace")).filter(|namespace| !namespace.is_empty())
    }
}

impl Manifests {
    /// `-` is standard input. If the user has named a `namespace`, no object may name another.
    pub fn read(paths: &[PathBuf], namespace: Option<&str>) -> Result<Self, Error> {
        let mut all = Self::default();
        for path in paths {
            let unreadable = |error| Error::Input(format!("cannot read {}: {error}; check -f", path.display()));
            for file in files(path).map_err(unreadable)? {
                all.add(&file.display().to_string(), &contents(&file).map_err(unreadable)?).map_err(Error::Input)?;
            }
        }
        let elsewhere =
            all.0.iter().find_map(|it| Some((it, it.namespace().zip(namespace).filter(|(own, named)| own != named)?)));
        match elsewhere {
            Some((it, (own, named))) => {
                Err(Error::Input(format!("{}: its namespace is {own}, but -n says {named}", it.place)))
            }
            None if all.0.is_empty() => Err(Error::Input("there is no object to apply; check -f".into())),
            None => Ok(all),
        }
    }

    /// Whether the definition of its kind is among these.
    pub(super) fn define(&self, manifest: &Manifest) -> bool {
        let mut definitions = self.0.iter().filter(|it| it.text("/kind") == "CustomResourceDefinition");
        definitions.any(|it| it.text("/spec/names/kind") == manifest.text("/kind"))
    }

    fn add(&mut self, file: &str, text: &str) -> Result<(), String> {
        let text = &text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        if let Ok(values) = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>() {
            return values.into_iter().try_for_each(|value| self.push(file, value));
        }
        for (line, document) in documents(text) {
            // The blank lines make the parser count lines as the file does.
            let padded = "\n".repeat(line) + &document;
            let value =
                yaml::parse(padded.as_bytes(), &mut Findings::default()).map_err(|why| format!("{file}: {why}"))?;
            self.push(&format!("{file}, line {}", line + 1), value.parse_as().unwrap_or_default())?;
        }
        Ok(())
    }

    fn push(&mut self, place: &str, mut object: Value) -> Result<(), String> {
        let is_list = object["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        if let Some(Value::Array(items)) = object.get_mut("items").filter(|_| is_list) {
            return std::mem::take(items).into_iter().try_for_each(|item| self.push(place, item));
        } else if object.is_null() {
            return Ok(());
        }
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.retain(|key, _| !EXPORTED.contains(&&**key));
        }
        let manifest = Manifest { object, place: place.into() };
        let name = if manifest.text("/metadata/generateName").is_empty() { "/metadata/name" } else { "/kind" };
        if let Some(lacking) = ["/apiVersion", "/kind", name].into_iter().find(|field| manifest.text(field).is_empty())
        {
            return Err(format!("{place}: the object has no {}, or it is not text", lacking[1..].replace('/', ".")));
        }
        if !manifest.text("/apiVersion").chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c)) {
            return Err(format!("{place}: {:?} is no apiVersion", manifest.text("/apiVersion")));
        }
        self.0.push(manifest);
        Ok(())
    }
}

fn files(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.is_file() && file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
    });
    files.sort();
    Ok(files)
}

fn contents(file: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    match file.to_str() {
        Some("-") => drop(std::io::stdin().read_to_end(&mut bytes)?),
        _ => bytes = std::fs::read(file)?,
    }
    // PowerShell's `>` writes UTF-16, which kubectl reads.
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    text.ok_or_else(|| std::io::Error::other("it is not UTF-8 text"))
}

/// Each YAML document that is more than comments, with the number of lines before it.
fn documents(text: &str) -> Vec<(usize, String)> {
    let mut documents = vec![(0, String::new())];
    for (index, mut line) in text.split_inclusive('\n').enumerate() {
        let rest = line.strip_prefix("---").or(line.strip_prefix("..."));
        if let Some(rest) = rest.filter(|rest| rest.chars().next().is_none_or(char::is_whitespace)) {
            documents.push((index, String::new()));
            line = rest;
        }
        documents.last_mut().into_iter().for_each(|(_, document)| document.push_str(line));
    }
    documents.retain(|(_, text)| {
        text.lines().any(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', '%']))
    });
    documents
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_read_as_people_save_them_and_faults_name_their_place() {
        let [a, b] = ["a", "b"].map(|name| format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n"));
        let json = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}"#;
        for (text, want) in [
            (format!("\u{feff}# note\n---\n{a}--- # next\n\n---\n{b}...\n").replace('\n', "\r\n"), "a b"),
            (format!("{a}data:\n  k: |\n    ---\n    x\n"), "a"),
            (format!("{json}\n{json}"), "a a"),
            (format!(r#"{{"kind": "List", "items": [{json}]}}"#), "a"),
            (format!("{a}---\nkind: Pod\n"), "f, line 5: the object has no apiVersion"),
            (format!("{a}---\nkind: [\n"), "line 6"),
            ("just words".into(), "has no apiVersion"),
        ] {
            let mut all = Manifests::default();
            match all.add("f", &text) {
                Ok(()) => {
                    assert_eq!(all.0.iter().map(|it| it.text("/metadata/name")).collect::<Vec<_>>().join(" "), want)
                }
                Err(why) => assert!(want.len() > 3 && why.contains(want), "{why}"),
            }
        }
    }
}
