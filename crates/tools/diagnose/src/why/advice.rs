//! Turns a change to the user's own object into a command that makes it.

use serde_json::{Value, json};
use skiff_runtime::{Meta, group_of};

use super::cache::ReadCache;
use super::model::{Object, Pod};
use crate::kinds::{KNOWN, label};

/// Where a pod spec comes from.
#[derive(Clone, Copy)]
pub(super) enum Origin<'o> {
    Pod(&'o Pod),
    Workload(&'o Object),
}

/// Who has the last word on a pod spec.
pub(super) enum Author<'o> {
    Pod(&'o Pod),
    Workload(&'o Object),
    /// An operator's object, which would undo a change to the workload.
    Operator(String),
    Unknown,
}

impl<'o> Origin<'o> {
    pub(super) fn metadata(self) -> &'o Meta {
        match self {
            Self::Pod(pod) => &pod.metadata,
            Self::Workload(workload) => &workload.metadata,
        }
    }

    pub(super) fn spec(self) -> &'o Value {
        match self {
            Self::Pod(pod) => pod.spec(),
            Self::Workload(workload) => {
                let spec = workload.value.pointer(spec_pointer(workload));
                spec.unwrap_or(&Value::Null)
            }
        }
    }

    pub(super) fn author(self, cache: &'o ReadCache) -> Author<'o> {
        // No chain of built-in owners is longer than a pod's to its CronJob.
        let mut top = self;
        for _ in 0..3 {
            let meta = top.metadata();
            let Some(owner) = meta.controller() else {
                return match top {
                    Self::Pod(pod) => Author::Pod(pod),
                    Self::Workload(workload) => Author::Workload(workload),
                };
            };

            let mut known = KNOWN.iter().map(|(resource, _)| resource);
            let group = group_of(&owner.api_version);
            let Some(resource) = known.find(|it| it.group() == group && *it.kind == *owner.kind)
            else {
                return Author::Operator(label(&owner.kind, &owner.name));
            };
            match cache.get(resource, &meta.namespace, &owner.name) {
                Ok(workload) => top = Self::Workload(workload),
                Err(_) => break,
            }
        }
        Author::Unknown
    }

    /// `words`, and then the command that applies `edit` to the pod spec where it is written down.
    pub(super) fn advise(
        self,
        cache: &ReadCache,
        words: &str,
        edit: &dyn Fn(&mut Value),
    ) -> String {
        let patch = |address: &str, pointer: &str, spec: &Value| {
            let mut changed = spec.clone();
            edit(&mut changed);
            patch_command(address, pointer, spec, &changed)
        };
        let namespace = &self.metadata().namespace;

        let command = match self.author(cache) {
            Author::Unknown => None,
            Author::Operator(owner) => return format!("in {owner}, which manages it, {words}"),
            Author::Workload(job) if job.resource.kind == "Job" => {
                return format!(
                    "{words}; a Job cannot change, so create {} again",
                    job.label()
                );
            }

            // Most of a pod's spec cannot change either.
            Author::Pod(pod) => {
                let address = format!("{} -n {namespace}", pod.label());
                patch(&address, "/spec", pod.spec())
                    .map(|it| it + " --dry-run=client -o json | kubectl replace --force -f -")
            }

            Author::Workload(workload) => {
                let spec = Origin::Workload(workload).spec();
                let command = patch(&workload.address(), spec_pointer(workload), spec);
                match self {
                    Self::Pod(pod) if keeps_stuck_pods(workload) => command
                        .map(|it| format!("{it} && kubectl delete {} -n {namespace}", pod.label())),
                    _ => command,
                }
            }
        };
        command.map_or(words.into(), |command| format!("{words}: {command}"))
    }
}

fn spec_pointer(workload: &Object) -> &'static str {
    match &*workload.resource.kind {
        "CronJob" => "/spec/jobTemplate/spec/template/spec",
        _ => "/spec/template/spec",
    }
}

/// Whether a pod that is not ready stays when the template changes.
fn keeps_stuck_pods(workload: &Object) -> bool {
    match &*workload.resource.kind {
        "Deployment" | "CronJob" => false,
        "DaemonSet" => workload["spec"]["updateStrategy"]["type"] == "OnDelete",
        _ => true,
    }
}

/// `words`, and then the command that sets one field of the object.
pub(super) fn set_field(object: &Object, words: &str, pointer: &str, new: Value) -> String {
    if let Some(owner) = object.metadata.controller() {
        return format!(
            "in {}, which manages it, {words}",
            label(&owner.kind, &owner.name)
        );
    }

    let old = object.value.pointer(pointer).unwrap_or(&Value::Null);
    let command = patch_command(&object.address(), pointer, old, &new);
    command.map_or(words.into(), |command| format!("{words}: {command}"))
}

/// `None` if nothing changes.
fn patch_command(address: &str, pointer: &str, old: &Value, new: &Value) -> Option<String> {
    let mut operations = Vec::new();
    compare(pointer, old, new, &mut operations);

    let quoted = json!(operations).to_string().replace('\'', r"'\''");
    (!operations.is_empty()).then(|| format!("kubectl patch {address} --type=json -p '{quoted}'"))
}

/// Adds the JSON patch that makes `new` of `old`. A null stands for an absent field.
fn compare(path: &str, old: &Value, new: &Value, operations: &mut Vec<Value>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Null, _) => operations.push(json!({"op": "add", "path": path, "value": new})),
        (_, Value::Null) => operations.push(json!({"op": "remove", "path": path})),

        (Value::Object(before), Value::Object(after)) => {
            let added = after.keys().filter(|key| !before.contains_key(*key));
            for key in before.keys().chain(added) {
                let path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
                compare(&path, &old[key], &new[key], operations);
            }
        }
        (Value::Array(before), Value::Array(after)) if before.len() <= after.len() => {
            for (index, item) in after.iter().enumerate() {
                compare(&format!("{path}/{index}"), &old[index], item, operations);
            }
        }

        _ => operations.push(json!({"op": "replace", "path": path, "value": new})),
    }
}

/// The candidate that `written` is most likely a slip for, if it looks like a slip at all.
pub(super) fn meant<'c>(
    written: &str,
    candidates: impl IntoIterator<Item = &'c str>,
) -> Option<&'c str> {
    let letters = |text: &str| text.replace(|it: char| it.is_ascii_digit(), "");
    let most = match written.len() {
        0..3 => 0,
        3..8 => 1,
        _ => 2,
    };

    let distance = |candidate: &'c str| {
        if candidate.eq_ignore_ascii_case(written) {
            return Some((0, candidate));
        }
        let is_near = candidate.len().abs_diff(written.len()) <= most;
        let distance = is_near.then(|| strsim::osa_distance(written, candidate))?;

        // Names that differ in a number, such as `db-1` and `db-2`, are both meant as they are.
        (distance <= most && letters(candidate) != letters(written))
            .then_some((distance, candidate))
    };
    let others = candidates.into_iter().filter(|it| *it != written);
    others.filter_map(distance).min().map(|(_, it)| it)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slip_of_the_pen_is_corrected() {
        for (written, candidates, expected) in [
            ("dedicatd", "dedicated team", Some("dedicated")),
            ("gup", "cpu gpu", Some("gpu")),
            ("GPU", "gpu", Some("gpu")),
            ("ssd", "hdd", None),
            ("db-1", "db-2", None),
            ("a", "b", None),
        ] {
            assert_eq!(meant(written, candidates.split(' ')), expected, "{written}");
        }
    }
}
