//! Decides what a delete does to an object: grace periods, propagation and finalizers. No I/O.

use bytes::Bytes;
use jiff::SignedDuration;
use skiff_kinds::{Cursor, Editor, Property, Resource};
use skiff_meta::time::{self, Timestamp};
use skiff_meta::{FieldError, Problem, Status};
use skiff_schema::Findings;
use skiff_value::{Value, json};

use super::decode::Document;
use super::options::{dry_run_error, invalid_options};
use crate::web::Request;
use crate::web::reply::meta_type;

pub(super) const UNSAFE_OPTION: &str = "ignoreStoreReadErrorWithClusterBreakingPotential";
const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";
const DEADLINE: &str = "metadata.deletionTimestamp";
const GRACE: &str = "metadata.deletionGracePeriodSeconds";

/// A valid `DeleteOptions` object.
pub(crate) struct DeleteOptions(pub(super) Value);

/// What a delete comes to.
#[derive(Debug, PartialEq)]
pub(super) enum Plan {
    /// The object is already stopping, with no less time than was asked for.
    Wait,
    /// Store this marked object. Something else ends its life.
    Mark(Value),
    /// Store this marked object, so that watchers see its end, then remove it.
    MarkAndRemove(Value),
    Remove,
}

impl DeleteOptions {
    /// From the body, or from the query if there is none.
    pub(super) fn read(request: &Request, body: &Bytes) -> Result<Self, Status> {
        if !body.is_empty() {
            let parsed = Document::read(request, body.clone(), false)?
                .parse(meta_type("DeleteOptions"), &mut Findings::default());
            return Self::new(parsed.map_err(Status::bad_request)?);
        }

        let query = &request.query;
        let text = |name| request.query.all(name).next();
        let preconditions = json!({"uid": text("uid"), "resourceVersion": text("resourceVersion")});
        Self::new(json!({
            "gracePeriodSeconds": query.integer("gracePeriodSeconds")?,
            "propagationPolicy": text("propagationPolicy"),
            "orphanDependents": query.flag("orphanDependents"),
            (UNSAFE_OPTION): query.flag(UNSAFE_OPTION),
            "dryRun": query.all("dryRun").collect::<Vec<_>>(),
            "preconditions": text("uid").or(text("resourceVersion")).map(|_| preconditions),
        }))
    }

    pub(crate) fn new(mut value: Value) -> Result<Self, Status> {
        skiff_schema::canonicalize(&mut value, meta_type("DeleteOptions"))
            .map_err(Status::bad_request)?;
        if let Some(other) = value["kind"]
            .as_str()
            .filter(|kind| *kind != "DeleteOptions")
        {
            return Err(Status::bad_request(format!(
                "the body of a delete must be DeleteOptions, not {other}"
            )));
        }

        skiff_merge::merge_patch(
            &mut value,
            &json!({"kind": "DeleteOptions", "apiVersion": "meta.k8s.io/v1"}),
        );
        let dry_runs = value["dryRun"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);

        let mut errors: Vec<_> = dry_run_error(dry_runs).into_iter().collect();
        if let Some(policy) = value["propagationPolicy"].as_str() {
            let mut refuse =
                |problem, why| errors.push(FieldError::new("propagationPolicy", problem, why));
            if value["orphanDependents"].is_boolean() {
                refuse(
                    Problem::Invalid(policy.into()),
                    "orphanDependents and deletionPropagation cannot be both set",
                );
            }

            if !matches!(policy, "Foreground" | "Background" | "Orphan") {
                refuse(
                    Problem::NotSupported(policy.into()),
                    r#"supported values: "Foreground", "Background", "Orphan", "nil""#,
                );
            }
        }

        if errors.is_empty() {
            Ok(Self(value))
        } else {
            Err(invalid_options("DeleteOptions", &errors))
        }
    }

    pub(super) fn dry_run(&self) -> bool {
        self.0["dryRun"].is_array()
    }

    /// As in Kubernetes, a negative period counts as one second.
    fn grace_period(&self) -> Option<i64> {
        let seconds = self.0["gracePeriodSeconds"].as_i64()?;
        Some(if seconds < 0 { 1 } else { seconds })
    }

    pub(super) fn leaves_propagation_open(&self) -> bool {
        self.0["propagationPolicy"].is_null() && self.0["orphanDependents"].is_null()
    }

    pub(super) fn check_preconditions(
        &self,
        resource: &Resource,
        object: &Value,
    ) -> Result<(), Status> {
        let preconditions = [
            ("uid", "UID", "deleted and then recreated"),
            ("resourceVersion", "ResourceVersion", "modified"),
        ];

        for (field, label, change) in preconditions {
            let stored = object["metadata"][field].as_str().unwrap_or_default();
            if let Some(wanted) = self.0["preconditions"][field]
                .as_str()
                .filter(|wanted| *wanted != stored)
            {
                let why = format!(
                    "the {label} in the precondition ({wanted}) does not match the {label} in record ({stored}). \
                     The object might have been {change}"
                );
                return Err(Status::conflict(
                    resource.kind.qualified(),
                    object["metadata"]["name"].as_str().unwrap_or_default(),
                    why,
                ));
            }
        }
        Ok(())
    }

    /// The finalizer that tells the garbage collector what to do with dependents.
    fn propagation(&self, resource: &Resource, finalizers: &[&str]) -> Option<&'static str> {
        match (
            self.0["orphanDependents"].as_bool(),
            self.0["propagationPolicy"].as_str(),
        ) {
            _ if resource.has(Property::NoPropagation) => None,
            (Some(true), _) | (_, Some("Orphan")) => Some(ORPHAN),
            (_, Some("Foreground")) => Some(FOREGROUND),
            (Some(false), _) | (_, Some(_)) => None,
            _ if finalizers.contains(&FOREGROUND) => Some(FOREGROUND),
            _ => (finalizers.contains(&ORPHAN) || resource.has(Property::OrphansByDefault))
                .then_some(ORPHAN),
        }
    }
}

pub(super) fn plan(
    resource: &Resource,
    object: &Value,
    options: &DeleteOptions,
    now: Timestamp,
) -> Plan {
    let strategy = &resource.rules.strategy;
    let old = Cursor::new(object, &resource.kind.ty);
    if let Some(finalizer) = strategy.cleanup_finalizer()
        && !old.at(DEADLINE).is_set()
    {
        return Plan::Mark(with_cleanup_finalizer(resource, object, finalizer, now));
    }

    let requested = options.grace_period();
    let deadline = time::parse(old.at(DEADLINE).str());
    let grace = old.at(GRACE).int();
    let graceful = match (deadline, requested) {
        (None, _) => strategy
            .grace_period(old, requested)
            .map(|seconds| (later(now, seconds), seconds)),
        (Some(_), _) if grace == 0 => None,
        (Some(deadline), Some(seconds)) if seconds < grace => {
            Some(shorten(deadline, grace, seconds, now))
        }
        (Some(_), _) => return Plan::Wait,
    };

    let finalizers = finalizers_after_delete(resource, old, options);
    let is_held = !finalizers.is_empty() || strategy.holds_deletion(old);
    if graceful.is_none() && !is_held {
        return Plan::Remove;
    }

    let (new_deadline, seconds) =
        graceful.unwrap_or((deadline.map_or(now, |deadline| deadline.min(now)), 0));
    let mut marked = object.clone();
    let mut editor = Editor::new(&mut marked, &resource.kind.ty);
    editor.set("metadata.finalizers", finalizers);
    editor.set(DEADLINE, time::format(new_deadline));
    editor.set(GRACE, seconds);

    let generation = old.at("metadata.generation").int();
    if deadline.is_none() && generation > 0 {
        editor.set("metadata.generation", generation.saturating_add(1));
    }
    strategy.begin_deletion(&mut editor);

    if is_held || seconds > 0 {
        Plan::Mark(marked)
    } else {
        Plan::MarkAndRemove(marked)
    }
}

/// The first delete of a kind whose content must be cleaned up only marks the object.
fn with_cleanup_finalizer(
    resource: &Resource,
    object: &Value,
    finalizer: &str,
    now: Timestamp,
) -> Value {
    let old = Cursor::new(object, &resource.kind.ty);
    let others = old
        .at("metadata.finalizers")
        .strings()
        .filter(|name| *name != finalizer);

    let mut marked = object.clone();
    let mut editor = Editor::new(&mut marked, &resource.kind.ty);
    editor.set(
        "metadata.finalizers",
        others.chain([finalizer]).collect::<Vec<_>>(),
    );
    editor.set(DEADLINE, time::format(now));
    resource.rules.strategy.begin_deletion(&mut editor);
    marked
}

/// The deadline and the grace period, once that is cut from `grace` to `seconds`. The time already spent counts.
fn shorten(deadline: Timestamp, grace: i64, seconds: i64, now: Timestamp) -> (Timestamp, i64) {
    match later(deadline, seconds.saturating_sub(grace)) {
        passed if passed < now => (now, seconds.min(1)),
        sooner => (sooner, seconds),
    }
}

fn later(time: Timestamp, seconds: i64) -> Timestamp {
    time.saturating_add(SignedDuration::from_secs(seconds))
        .unwrap_or(time)
}

/// Of the garbage collector's two finalizers, only the one for the propagation policy in force stays.
fn finalizers_after_delete<'v>(
    resource: &Resource,
    old: Cursor<'v>,
    options: &DeleteOptions,
) -> Vec<&'v str> {
    let mut finalizers: Vec<_> = old.at("metadata.finalizers").strings().collect();
    let wanted = options.propagation(resource, &finalizers);
    finalizers.retain(|name| !matches!(*name, ORPHAN | FOREGROUND) || Some(*name) == wanted);
    finalizers.extend(wanted.filter(|wanted| !finalizers.contains(wanted)));
    finalizers
}

/// Whether an update takes away the last thing that kept a deleted object.
pub(super) fn is_released(resource: &Resource, new: &Value, old: &Value) -> bool {
    let (new, old) = (
        Cursor::new(new, &resource.kind.ty),
        Cursor::new(old, &resource.kind.ty),
    );
    old.at(DEADLINE).is_set()
        && old.at(GRACE).int() == 0
        && !new.at("metadata.finalizers").is_set()
        && !resource.rules.strategy.holds_deletion(new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grace_propagation_and_finalizers_decide_the_plan() {
        let resources = skiff_kinds::resources(Default::default());
        let bound = json!({"spec": {"nodeName": "n", "terminationGracePeriodSeconds": 30}});
        let stopping = json!({
            "metadata": {
                "deletionTimestamp": "2030-01-01T00:00:20Z",
                "deletionGracePeriodSeconds": 30,
            },
        });

        let cases = [
            ("configmaps", json!({}), json!({}), json!("remove")),
            (
                "configmaps",
                json!({}),
                json!({"propagationPolicy": "Foreground"}),
                json!(["00:00", 0, [FOREGROUND]]),
            ),
            (
                "configmaps",
                json!({"metadata": {"finalizers": [ORPHAN]}}),
                json!({}),
                json!(["00:00", 0, [ORPHAN]]),
            ),
            (
                "configmaps",
                json!({"metadata": {"finalizers": [ORPHAN]}}),
                json!({"orphanDependents": false}),
                json!("remove"),
            ),
            ("jobs", json!({}), json!({}), json!(["00:00", 0, [ORPHAN]])),
            ("pods", json!({}), json!({}), json!("mark and remove")),
            ("pods", bound.clone(), json!({}), json!(["00:30", 30, null])),
            (
                "pods",
                bound,
                json!({"gracePeriodSeconds": -5}),
                json!(["00:01", 1, null]),
            ),
            (
                "pods",
                stopping.clone(),
                json!({"gracePeriodSeconds": 40}),
                json!("wait"),
            ),
            (
                "pods",
                stopping.clone(),
                json!({"gracePeriodSeconds": 15}),
                json!(["00:05", 15, null]),
            ),
            (
                "pods",
                stopping.clone(),
                json!({"gracePeriodSeconds": 5}),
                json!(["00:00", 1, null]),
            ),
            (
                "pods",
                stopping,
                json!({"gracePeriodSeconds": 0}),
                json!("mark and remove"),
            ),
        ];

        for (plural, mut object, options, want) in cases {
            let resource = resources
                .iter()
                .find(|resource| resource.plural == plural)
                .unwrap();
            skiff_schema::canonicalize(&mut object, &resource.kind.ty).unwrap();
            let options = DeleteOptions::new(options).unwrap();
            let got = match plan(
                resource,
                &object,
                &options,
                "2030-01-01T00:00:00Z".parse().unwrap(),
            ) {
                Plan::Wait => json!("wait"),
                Plan::Remove => json!("remove"),
                Plan::MarkAndRemove(_) => json!("mark and remove"),
                Plan::Mark(marked) => {
                    let metadata = &marked["metadata"];
                    json!([
                        metadata["deletionTimestamp"].as_str().unwrap()[14..19],
                        metadata["deletionGracePeriodSeconds"],
                        metadata["finalizers"]
                    ])
                }
            };
            assert_eq!(got, want, "{plural} {object} {}", options.0);
        }
    }
}
