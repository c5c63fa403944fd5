//! Puts a write to the admission chain, and reports what happens there.

use std::fmt;
use std::time::{Duration, Instant};

use skiff_admission::Operation;
use skiff_meta::{GroupResource, Status};
use skiff_value::Value;

use super::RequestScope;
use super::decode::ensure_namespace;
use super::versions::admission_names;
use crate::observers::{AdmissionOutcome, Phase, RequestRecord, Step};

/// The write that admission is asked about.
#[derive(Clone, Copy)]
pub(super) enum AdmissionOperation<'a> {
    Create,
    Connect,
    Update {
        old: &'a Value,
    },
    Delete {
        old: Option<&'a Value>,
        options: &'a Value,
    },
}

/// The object as each phase gets it. Only mutators may change it, and a delete has none.
enum Subject<'a> {
    Mutable(Option<&'a mut Value>),
    Fixed(Option<&'a Value>),
}

/// Mutating admission of an object that is to be stored. A webhook may change it, but not its type or its namespace.
pub(super) async fn mutate(
    scope: &RequestScope<'_>,
    write: AdmissionOperation<'_>,
    object: &mut Value,
) -> Result<(), Status> {
    let name = object["metadata"]["name"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    let is_create = matches!(write, AdmissionOperation::Create) && scope.subresource.is_none();
    let with_defaults = is_create
        .then(|| scope.rules().strategy.with_deferred_defaults(object))
        .flatten();

    match with_defaults {
        None => mutate_input(scope, write, &name, Some(object)).await?,
        // Admission sees the deferred defaults, but they stay only if it changes the object.
        Some(shown) => {
            let mut mutated = shown.clone();
            mutate_input(scope, write, &name, Some(&mut mutated)).await?;
            if mutated != shown {
                *object = mutated;
            }
        }
    }

    scope.body_kind().stamp(object);
    ensure_namespace(scope, object)
}

/// Mutating admission with nothing around it, as for a delete or the options of a connection.
pub(super) fn mutate_input<'a>(
    scope: &'a RequestScope<'a>,
    write: AdmissionOperation<'a>,
    name: &'a str,
    object: Option<&'a mut Value>,
) -> impl Future<Output = Result<(), Status>> {
    run(scope, write, name, Subject::Mutable(object))
}

/// Validating admission.
pub(super) fn validate<'a>(
    scope: &'a RequestScope<'a>,
    write: AdmissionOperation<'a>,
    name: &'a str,
    object: Option<&'a Value>,
) -> impl Future<Output = Result<(), Status>> {
    run(scope, write, name, Subject::Fixed(object))
}

async fn run(
    scope: &RequestScope<'_>,
    write: AdmissionOperation<'_>,
    name: &str,
    subject: Subject<'_>,
) -> Result<(), Status> {
    let (Some(user), Some(record)) = (scope.user, scope.record) else {
        return Ok(());
    };

    let (operation, old) = write.split();
    let (phase, object) = match &subject {
        Subject::Mutable(object) => (Phase::Mutating, object.as_deref()),
        Subject::Fixed(object) => (Phase::Validating, *object),
    };
    record.report(Step::AdmissionStarted {
        phase,
        kind: &scope.served.kind.name,
        object,
        old,
    });

    // In URLs, and so for admission, a namespace lies in itself.
    let is_namespace = scope.served.qualified() == GroupResource("", "namespaces");
    let outcome = |took, passed| AdmissionOutcome {
        phase,
        operation,
        took,
        passed,
    };

    let chain = &scope.rest.admission;
    let plugin_steps = PluginSteps { record, phase };
    let request = skiff_admission::Request {
        release: chain.release(),
        started: Instant::now(),
        operation,
        names: admission_names(&scope.served.resource, scope.body_kind()),
        subresource: scope.subresource.map_or("", |subresource| subresource.name),
        namespace: if is_namespace { name } else { scope.namespace },
        name,
        user,
        dry_run: scope.options.dry_run,
        options: &|| write.options(scope),
        old,
        versions: scope,
        cluster: scope.rest,
        observer: record.wants_plugin_steps().then_some(&plugin_steps as _),
        annotate: &|key, value| record.report(Step::Annotated { key, value: &value }),
        timed: &|webhook, took, passed| {
            record.report(Step::WebhookCalled {
                webhook,
                outcome: outcome(took, passed),
            })
        },
        charged: &|quota, revision| {
            if let Some(charges) = scope.charges {
                charges.add(scope.namespace, quota, revision);
            }
        },
    };

    let mut warnings = Vec::new();
    if let (Operation::Create, Subject::Fixed(Some(object))) = (operation, &subject) {
        warnings.extend(super::stand_ins::unrun_test(scope.rest, object));
    }

    let verdict = match subject {
        Subject::Mutable(object) => chain.mutate(&request, object, &mut warnings).await,
        Subject::Fixed(object) => chain.validate(&request, object, &mut warnings).await,
    };

    record.report(Step::AdmissionEnded(outcome(
        request.started.elapsed(),
        verdict.is_ok(),
    )));
    record.warn(warnings);
    verdict
}

impl<'a> AdmissionOperation<'a> {
    /// With the stored object, if there is one.
    fn split(self) -> (Operation, Option<&'a Value>) {
        match self {
            Self::Create => (Operation::Create, None),
            Self::Connect => (Operation::Connect, None),
            Self::Update { old } => (Operation::Update, Some(old)),
            Self::Delete { old, .. } => (Operation::Delete, old),
        }
    }

    /// The options object that webhooks are shown.
    fn options(self, scope: &RequestScope) -> Value {
        match self {
            Self::Connect => Value::Null,
            Self::Create => scope.options.to_value("CreateOptions"),
            Self::Update { .. } => scope.options.to_value("UpdateOptions"),
            Self::Delete { options, .. } => options.clone(),
        }
    }
}

struct PluginSteps<'a> {
    record: &'a RequestRecord<'a>,
    phase: Phase,
}

impl skiff_admission::Observer for PluginSteps<'_> {
    fn begins(&self, plugin: &'static str) {
        self.record.report(Step::PluginStarted {
            phase: self.phase,
            plugin,
        });
    }

    fn sets(&self, path: fmt::Arguments) {
        self.record.report(Step::FieldSet(path));
    }

    fn applied(&self, policy: &str, took: Duration, passed: bool) {
        self.record.report(Step::PolicyApplied {
            policy,
            took,
            passed,
        });
    }

    fn patched(&self, before: &Value, after: &Value) {
        self.record.report(Step::Patched { before, after });
    }
}
