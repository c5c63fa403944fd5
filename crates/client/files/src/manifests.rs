//! Reads the objects in files and folders of YAML and JSON, and remembers where each stands.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::Value;
use skiff_schema::{DecodeError, Findings, json, yaml};

use crate::documents::{json_documents, yaml_documents};
use crate::{decode_text, read_text};

/// What an object that was saved from a cluster carries, and an apply must not.
const EXPORTED: [&str; 6] = [
    "managedFields",
    "resourceVersion",
    "uid",
    "creationTimestamp",
    "generation",
    "selfLink",
];

/// Objects lie in these, are of these, or are admitted only once these exist.
const PREREQUISITES: [(&str, &str); 8] = [
    ("", "Namespace"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("", "ServiceAccount"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("node.k8s.io", "RuntimeClass"),
    ("storage.k8s.io", "StorageClass"),
    ("networking.k8s.io", "IngressClass"),
    ("", "LimitRange"),
];

/// One object to apply. It has an `apiVersion`, a `kind`, and a name or a `generateName`.
#[derive(Debug)]
pub struct Manifest {
    /// `FILE:LINE`, and its number if it is an item of a list.
    place: String,
    /// As the user named it.
    pub file: String,
    /// Where its document begins.
    pub line: usize,
    /// Without the metadata that a server sets.
    pub object: Value,
}

/// What is wrong with a manifest, and where, in one line.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {}", why.replace('\n', " "))]
pub struct ManifestError {
    place: String,
    why: String,
}

/// Whether a folder stands for the files in its subfolders too.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Subfolders {
    Included,
    LeftOut,
}

/// The objects in a file, in a folder's files by name, or for `-` on standard input.
pub fn read_manifests(path: &Path, subfolders: Subfolders) -> Result<Vec<Manifest>, ManifestError> {
    let files = if path.is_dir() {
        files_in(path, subfolders)?
    } else {
        vec![path.into()]
    };

    let mut manifests = Vec::new();
    for file in files {
        let text = if file == Path::new("-") {
            read_standard_input()
        } else {
            read_text(&file)
        };
        let text = text.map_err(|error| ManifestError::new(file.display(), error))?;
        parse(&file, &text, &mut manifests)?;
    }
    Ok(manifests)
}

/// The objects in each of `paths`, none of which may be without any.
pub fn read_all_manifests(paths: &[PathBuf]) -> Result<Vec<Manifest>, ManifestError> {
    let mut all = Vec::new();
    for path in paths {
        let manifests = read_manifests(path, Subfolders::Included)?;
        if manifests.is_empty() {
            let hint = if path.is_dir() {
                " in .yaml, .yml or .json files"
            } else {
                ""
            };
            return Err(ManifestError::new(
                path.display(),
                format!("it holds no objects{hint}"),
            ));
        }
        all.extend(manifests);
    }
    Ok(all)
}

/// Makes an object that was saved from a cluster fit to be applied.
pub fn remove_server_metadata(object: &mut Value) {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|field, _| !EXPORTED.contains(&field.as_str()));
    }
}

fn read_standard_input() -> io::Result<String> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    decode_text(&bytes)
}

fn files_in(folder: &Path, subfolders: Subfolders) -> Result<Vec<PathBuf>, ManifestError> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.collect::<Result<Vec<_>, _>>());
    let mut entries = entries.map_err(|error| ManifestError::new(folder.display(), error))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);

    let mut files = Vec::new();
    for entry in entries {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        // A link to a folder is not followed, since it could lead in a circle.
        if subfolders == Subfolders::Included && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(files_in(&path, subfolders)?);
        } else if !path.is_dir()
            && ["yaml", "yml", "json"]
                .iter()
                .any(|known| extension.eq_ignore_ascii_case(known))
        {
            files.push(path);
        }
    }
    Ok(files)
}

fn parse(file: &Path, text: &str, manifests: &mut Vec<Manifest>) -> Result<(), ManifestError> {
    type Parser = fn(&[u8], &mut Findings) -> Result<skiff_value::Value, DecodeError>;

    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    let (documents, parser): (_, Parser) = match json_documents(text) {
        Ok(documents) => (documents, json::parse),
        // Otherwise the text decides, as for kubectl, and what is no JSON is taken for YAML.
        Err(error)
            if file.extension().is_some_and(|end| end == "json")
                && text.trim_start().starts_with('{') =>
        {
            return Err(ManifestError::new(
                format!("{}:{}", file.display(), error.line()),
                error,
            ));
        }
        Err(_) => (yaml_documents(text), yaml::parse),
    };

    let mut line = 1;
    let mut counted = 0;
    for span in documents {
        line += text[counted..span.start].matches('\n').count();
        counted = span.start;
        let place = format!("{}:{line}", file.display());
        let document = &text[span];

        let mut findings = Findings::default();
        let object = parser(document.as_bytes(), &mut findings).map_err(|error| {
            // Parsed again at its own line, so that the parser counts lines as the file does.
            let moved = "\n".repeat(line - 1) + document;
            ManifestError::new(
                &place,
                parser(moved.as_bytes(), &mut Findings::default())
                    .err()
                    .unwrap_or(error),
            )
        })?;
        if let Some(repeated) = findings.into_messages().first() {
            return Err(ManifestError::new(
                place,
                format!("{repeated}; remove one, or put --- between two objects"),
            ));
        }

        if !object.is_null() {
            let object =
                serde_json::to_value(object).map_err(|error| ManifestError::new(&place, error))?;
            Manifest {
                place,
                file: file.display().to_string(),
                line,
                object,
            }
            .add_to(manifests)?;
        }
    }
    Ok(())
}

impl Manifest {
    /// The text at a JSON pointer, or nothing.
    pub fn text(&self, pointer: &str) -> &str {
        self.object
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    /// Whether it is of this kind. The core group is the empty one.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        let own_group = self
            .text("/apiVersion")
            .split_once('/')
            .map_or("", |(group, _)| group);
        own_group == group && self.text("/kind") == kind
    }

    /// If other objects may need it to exist, its place among all such. The lowest is applied first.
    pub fn prerequisite_rank(&self) -> Option<usize> {
        let mut kinds = PREREQUISITES.iter();
        kinds.position(|(group, kind)| self.is(group, kind))
    }

    /// The namespace that it names.
    pub fn namespace(&self) -> Option<&str> {
        Some(self.text("/metadata/namespace")).filter(|namespace| !namespace.is_empty())
    }

    /// An error that names its file and line.
    pub fn error(&self, why: impl Display) -> ManifestError {
        ManifestError::new(&self.place, why)
    }

    /// A list adds its items.
    fn add_to(mut self, manifests: &mut Vec<Self>) -> Result<(), ManifestError> {
        let api_version = self.text("/apiVersion").to_owned();
        let kind = self.text("/kind").to_owned();

        // A custom kind may end in `List` too, but then has no `items`.
        if let (Some(item_kind), Some(items)) =
            (kind.strip_suffix("List"), self.object.get_mut("items"))
        {
            let items: Option<Vec<Value>> = serde_json::from_value(items.take())
                .map_err(|_| self.error("its items are no list"))?;

            for (number, mut object) in (1..).zip(items.unwrap_or_default()) {
                // The API leaves these out of a list of one kind.
                if let Some(fields) = object.as_object_mut().filter(|_| !item_kind.is_empty()) {
                    fields
                        .entry("apiVersion")
                        .or_insert(api_version.as_str().into());
                    fields.entry("kind").or_insert(item_kind.into());
                }

                Self {
                    place: format!("{}, item {number}", self.place),
                    file: self.file.clone(),
                    line: self.line,
                    object,
                }
                .add_to(manifests)?;
            }
            return Ok(());
        }

        self.check(&api_version, &kind)?;
        remove_server_metadata(&mut self.object);
        manifests.push(self);
        Ok(())
    }

    fn check(&self, api_version: &str, kind: &str) -> Result<(), ManifestError> {
        if api_version.is_empty() || kind.is_empty() {
            return Err(self.error("it is no Kubernetes object: it needs an apiVersion and a kind"));
        }
        // It becomes part of a URL.
        if !api_version
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "./-".contains(c))
        {
            return Err(self.error(format!("{api_version:?} is no apiVersion")));
        }

        if api_version.starts_with("kustomize.config.k8s.io/") {
            return Err(self.error("it is for kustomize; apply what `kubectl kustomize` prints"));
        }

        if self.text("/metadata/name").is_empty() && self.text("/metadata/generateName").is_empty()
        {
            return Err(self.error(format!("this {kind} needs text as its metadata.name")));
        }

        // `namespace: 123` or `namespace: no` must not land in the default namespace.
        if !matches!(
            self.object["metadata"]["namespace"],
            Value::Null | Value::String(_)
        ) {
            return Err(self.error(format!(
                "this {kind} needs text as its metadata.namespace; put it in quotes"
            )));
        }
        Ok(())
    }
}

impl ManifestError {
    /// `place` is a file, perhaps with a line.
    pub fn new(place: impl Display, why: impl Display) -> Self {
        Self {
            place: place.to_string(),
            why: why.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config_map(name: &str) -> String {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
    }

    fn names(path: &Path, subfolders: Subfolders) -> Result<String, String> {
        let manifests = read_manifests(path, subfolders).map_err(|error| error.to_string())?;
        Ok(manifests
            .iter()
            .map(|manifest| manifest.text("/metadata/name"))
            .collect::<Vec<_>>()
            .join(" "))
    }

    #[test]
    fn files_are_read_as_people_save_them_and_faults_name_their_place() {
        let [a, b] = ["a", "b"].map(config_map);
        let json = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}"#;
        let cases = [
            (
                format!("# note\n---\n{a}--- # next\n\n---\n{b}...\n"),
                Ok("a b"),
            ),
            (format!("{a}data:\n  k: |\n    ---\n    x\n"), Ok("a")),
            (format!("{json}\n{json}"), Ok("a a")),
            (format!(r#"{{"kind": "List", "items": [{json}]}}"#), Ok("a")),
            (
                format!("{a}---\nkind: Pod\n"),
                Err("file:6: it is no Kubernetes object"),
            ),
            (format!("{a}---\nkind: [\n"), Err("line 6")),
            (
                format!("{a}  namespace: 123\n"),
                Err("file:1: this ConfigMap needs text as its metadata.namespace"),
            ),
            (a.replace("v1", "v1?x"), Err("is no apiVersion")),
            ("just words".into(), Err("needs an apiVersion")),
        ];
        let ways: [fn(&str) -> Vec<u8>; 5] = [
            |text| text.into(),
            |text| text.replace('\n', "\r").into(),
            |text| format!("\u{feff}{text}").replace('\n', "\r\n").into(),
            |text| {
                format!("\u{feff}{text}")
                    .replace('\n', "\r\n")
                    .encode_utf16()
                    .flat_map(u16::to_le_bytes)
                    .collect()
            },
            |text| {
                format!("\u{feff}{text}")
                    .encode_utf16()
                    .flat_map(u16::to_be_bytes)
                    .collect()
            },
        ];

        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("file");
        for (text, expected) in cases {
            for save in ways {
                fs::write(&file, save(&text)).unwrap();
                match (names(&file, Subfolders::LeftOut), expected) {
                    (Err(message), Err(part)) => {
                        assert!(message.contains(part), "{text}: {message}")
                    }
                    (found, _) => {
                        assert_eq!(found.as_deref().map_err(String::as_str), expected, "{text}")
                    }
                }
            }
        }
    }

    #[test]
    fn a_folder_stands_for_its_manifests_by_name() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("b")).unwrap();
        for (file, name) in [
            ("c.YML", "c"),
            ("b/b.yaml", "b"),
            ("a.json", "a"),
            (".d.yaml", "d"),
            ("e.txt", "e"),
        ] {
            fs::write(folder.path().join(file), config_map(name)).unwrap();
        }

        assert_eq!(names(folder.path(), Subfolders::Included).unwrap(), "a b c");
        assert_eq!(names(folder.path(), Subfolders::LeftOut).unwrap(), "a c");
    }
}
