//! Request bodies, from their bytes through patching and field ownership to validation and back to bytes.

use std::fmt;
use std::sync::LazyLock;

use fastrand::Rng;
use skiff_kinds::{Context, Cursor, Resource};
use skiff_merge::{Force, Ownable, Writer};
use skiff_schema::protobuf::{self, Envelope};
use skiff_schema::{Findings, json, yaml};
use skiff_value::{Value, json};

use super::fuzz;
use super::mutate::{self, pick};

const NOW: &str = "2025-01-01T00:00:00Z";

static RESOURCES: LazyLock<Vec<Resource>> =
    LazyLock::new(|| skiff_kinds::resources(Default::default()));

/// The differential test's objects, which cover every kind.
static SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(|| {
    let folder =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../xtask/parity")).unwrap();
    let mut files: Vec<_> = folder
        .map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap())
        .collect();
    files.sort();
    files
        .iter()
        .flat_map(|file| file.split("\n---"))
        .filter_map(Sample::new)
        .collect()
});

struct Sample {
    resource: &'static Resource,
    text: String,
    written: Value,
    /// Applied by one manager.
    stored: Value,
}

/// Bytes that a failure can show.
struct Body(Vec<u8>);

impl Sample {
    fn new(text: &str) -> Option<Self> {
        let mut written = yaml::parse(text.as_bytes(), &mut Findings::default()).unwrap();
        let is_it = |it: &&Resource| {
            written["kind"] == *it.kind.name && written["apiVersion"] == *it.kind.api_version
        };
        let resource = RESOURCES.iter().find(is_it)?;
        if resource.namespaced {
            written["metadata"]["namespace"] = json!("default");
        }
        let mut sample = Self {
            resource,
            text: text.into(),
            written,
            stored: resource.kind.empty(),
        };
        sample.stored = sample.applied("first", sample.written.clone())?;
        resource.kind.settle(&mut sample.stored).unwrap();
        Some(sample)
    }

    fn writer<'a>(&'a self, manager: &'a str) -> Writer<'a> {
        let api_version = &*self.resource.kind.api_version;
        let ty = &self.resource.kind.ty;
        Writer {
            manager,
            api_version,
            subresource: None,
            now: NOW,
            ty,
            scope: &Ownable::All,
            versions: None,
        }
    }

    fn applied(&self, manager: &str, body: Value) -> Option<Value> {
        skiff_merge::apply(&self.stored, body, &self.writer(manager), Force::Yes).ok()
    }

    /// What a write does with a decoded or patched object. Says whether it has the kind's type.
    fn write(&self, mut new: Value) -> bool {
        let resource = self.resource;
        let kind = &self.resource.kind;
        if !new.is_object() || kind.conform(&mut new, &mut Findings::default()).is_err() {
            return false;
        }
        kind.stamp(&mut new);
        kind.apply_defaults(&mut new);
        skiff_merge::track_update(&self.stored, &mut new, &self.writer("second"));
        assert!(skiff_merge::managers_are_valid(&new), "{new}");
        let now = NOW.parse().unwrap();
        let nothing = || json!({});
        let context = Context {
            release: Default::default(),
            now,
            user: &nothing,
            namespace_labels: &nothing,
            allow_privileged: true,
            service_ranges: &[],
        };
        for old in [None, Some(&self.stored)] {
            let mut new = new.clone();
            if resource
                .rules
                .admit(resource, &mut new, old, &context, &mut Vec::new())
                .is_ok()
            {
                resource
                    .columns
                    .iter()
                    .for_each(|column| drop(column.cell(Cursor::new(&new, &kind.ty)).at(now)));
                self.check_readable(&new);
            }
        }
        true
    }

    /// What is stored must load again.
    fn check_readable(&self, object: &Value) {
        let kind = &self.resource.kind;
        let mut text = Vec::new();
        let mut wire = Vec::new();
        json::write(object, &kind.ty, &mut text);
        kind.conform(
            &mut json::parse(&text, &mut Findings::default()).unwrap(),
            &mut Findings::default(),
        )
        .unwrap();
        protobuf::write(object, &kind.ty, &mut wire);
        kind.settle(&mut Envelope::open(&wire).unwrap().decode(&kind.ty).unwrap())
            .unwrap();
    }
}

impl fmt::Debug for Sample {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} {}",
            self.resource.kind.name, self.written["metadata"]["name"]
        )
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "b\"{}\"", self.0.escape_ascii())
    }
}

/// A sample, and the damaged bytes of one of its forms.
fn damaged(form: impl Fn(&Sample) -> Vec<u8>) -> impl Fn(&mut Rng) -> (&'static Sample, Body) {
    move |rng| {
        let sample = pick(rng, &SAMPLES);
        let donor = pick(rng, &SAMPLES);
        (
            sample,
            Body(mutate::bytes(rng, &form(sample), &form(donor))),
        )
    }
}

fn reshaped(rng: &mut Rng) -> (&'static Sample, Value) {
    let sample = pick(rng, &SAMPLES);
    (sample, mutate::value(rng, &sample.written))
}

#[test]
fn protobuf_bodies() {
    let form = |sample: &Sample| {
        let mut bytes = Vec::new();
        protobuf::write_message(&sample.stored, &sample.resource.kind.ty, &mut bytes);
        bytes
    };
    fuzz(2000, damaged(form), |(sample, Body(bytes))| {
        let _ = Envelope::open(&[b"k8s\0", &bytes[..]].concat());
        protobuf::decode_message(bytes, &sample.resource.kind.ty)
            .is_ok_and(|object| sample.write(object))
    });
}

#[test]
fn json_bodies() {
    fuzz(
        1000,
        damaged(|sample| sample.written.to_string().into()),
        |(sample, Body(bytes))| {
            json::parse(bytes, &mut Findings::default()).is_ok_and(|object| sample.write(object))
        },
    );
}

#[test]
fn yaml_bodies() {
    fuzz(
        200,
        damaged(|sample| sample.text.clone().into()),
        |(sample, Body(bytes))| {
            let Ok(object) = yaml::parse(bytes, &mut Findings::default()) else {
                return false;
            };
            let printed = yaml::to_string(&object).unwrap();
            assert_eq!(
                yaml::parse(printed.as_bytes(), &mut Findings::default()).as_ref(),
                Ok(&object),
                "{printed}"
            );
            sample.write(object)
        },
    );
}

#[test]
fn merge_patches() {
    fuzz(500, reshaped, |(sample, patch)| {
        let mut once = sample.stored.clone();
        skiff_merge::merge_patch(&mut once, patch);
        let mut twice = once.clone();
        skiff_merge::merge_patch(&mut twice, patch);
        assert_eq!(once, twice);
        sample.write(once)
    });
}

#[test]
fn strategic_patches() {
    fuzz(500, reshaped, |(sample, patch)| {
        let mut new = sample.stored.clone();
        let ty = &sample.resource.kind.ty;
        patch.is_object()
            && skiff_merge::strategic_merge_patch(&mut new, patch.clone(), ty).is_ok()
            && sample.write(new)
    });
}

#[test]
fn apply_patches() {
    fuzz(500, reshaped, |(sample, body)| {
        let is_taken = |manager| {
            sample
                .applied(manager, body.clone())
                .is_some_and(|new| sample.write(new))
        };
        body.is_object() && is_taken("first") & is_taken("second")
    });
}

#[test]
fn json_patches() {
    let generate = |rng: &mut Rng| {
        let sample = pick(rng, &SAMPLES);
        let escaped = |step: &String| format!("/{}", step.replace('~', "~0").replace('/', "~1"));
        let paths: Vec<String> = mutate::pointers(&sample.written)
            .iter()
            .map(|steps| steps.iter().map(escaped).collect())
            .collect();
        let operation = |_| {
            let name = pick(rng, &["add", "remove", "replace", "move", "copy", "test"]);
            json!({"op": name, "path": pick(rng, &paths), "from": pick(rng, &paths), "value": null})
        };
        let patch: Value = (0..2).map(operation).collect();
        (
            sample,
            if rng.bool() {
                patch
            } else {
                mutate::value(rng, &patch)
            },
        )
    };
    fuzz(1000, generate, |(sample, patch)| {
        let mut new = sample.stored.clone();
        skiff_merge::json_patch(&mut new, patch.to_string().as_bytes()).is_ok() && sample.write(new)
    });
}

#[test]
fn field_sets() {
    let generate = |rng: &mut Rng| {
        let sample = pick(rng, &SAMPLES);
        (
            sample,
            mutate::value(rng, &sample.stored["metadata"]["managedFields"]),
        )
    };
    fuzz(500, generate, |(sample, managers)| {
        let mut new = sample.stored.clone();
        new["metadata"]["managedFields"] = managers.clone();
        // What a client has put there is what the next apply prunes by.
        let _ = skiff_merge::apply(
            &new,
            sample.resource.kind.empty(),
            &sample.writer("first"),
            Force::No,
        );
        let _ = skiff_merge::apply(
            &new,
            sample.written.clone(),
            &sample.writer("second"),
            Force::No,
        );
        skiff_merge::managers_are_valid(&new) & sample.write(new)
    });
}
