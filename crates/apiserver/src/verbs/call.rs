//! One request for one resource: who asks, about what, and with which options.

use std::time::{Duration, Instant};

use http::header::USER_AGENT;
use skiff_admission::{Cluster, Operation, Request};
use skiff_auth::User;
use skiff_kinds::{
    Action, Backing, Behaviour, Context, Kind, Rules, Scaling, Strategy, Subresource,
};
use skiff_merge::{Force, Ownable, Writer};
use skiff_meta::time::{self, Timestamp};
use skiff_meta::{FieldError, GroupResource, Problem, Status};
use skiff_value::{Value, json};

use super::patch::APPLY;
use super::versions::{Converter, admission_names};
use crate::api::Api;
use crate::journal::Admission;
use crate::notes::Notes;
use crate::registry::Served;
use crate::storage;
use crate::web::route::Verb;
use crate::web::{Head, media};

const MAX_MANAGER_BYTES: usize = 128;

#[derive(Clone)]
pub(crate) struct Call<'a> {
    pub(crate) api: &'a Api,
    pub(crate) served: &'a Served,
    pub(crate) subresource: Option<&'a Subresource>,
    /// Empty for a cluster-scoped resource, and for a read across namespaces.
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
    /// `None` for the server's own writes, which admission does not see.
    pub(crate) user: Option<&'a User>,
    pub(crate) options: WriteOptions<'a>,
    pub(crate) notes: &'a Notes,
}

#[derive(Clone, Copy)]
pub(crate) struct WriteOptions<'a> {
    pub(crate) dry_run: bool,
    /// The field manager.
    pub(crate) manager: &'a str,
    pub(crate) force: Force,
    /// `fieldManager` and `fieldValidation` as they were given.
    given_manager: &'a str,
    pub(crate) validation: &'a str,
}

impl<'a> WriteOptions<'a> {
    pub(super) fn read(head: &'a Head, verb: Verb) -> Result<Self, Status> {
        let query = &head.query;
        let given_manager = query.text("fieldManager");
        let validation = query.text("fieldValidation");
        let force = query.flag("force");
        let mut errors: Vec<_> = dry_run_error(query.all("dryRun")).into_iter().collect();
        let mut refuse =
            |path: &str, problem, detail: &str| errors.push(FieldError::new(path, problem, detail));
        let applies = verb == Verb::Patch && media::body_type(head) == APPLY;
        if applies && given_manager.is_empty() {
            refuse(
                "fieldManager",
                Problem::Required,
                "is required for apply patch",
            );
        }
        if verb == Verb::Patch && !applies && force.is_some() {
            refuse(
                "force",
                Problem::Forbidden,
                "may not be specified for non-apply patch",
            );
        }
        if given_manager.len() > MAX_MANAGER_BYTES {
            refuse(
                "fieldManager",
                Problem::TooLong,
                "may not be more than 128 bytes",
            );
        }
        if !given_manager.chars().all(is_printable) {
            refuse(
                "fieldManager",
                Problem::Invalid(given_manager.into()),
                "must hold only printable characters",
            );
        }
        if !matches!(validation, "" | "Ignore" | "Warn" | "Strict") {
            refuse(
                "fieldValidation",
                Problem::NotSupported(validation.into()),
                r#"supported values: "", "Ignore", "Strict", "Warn""#,
            );
        }
        if !errors.is_empty() {
            let kind = match verb {
                Verb::Create => "CreateOptions",
                Verb::Update => "UpdateOptions",
                _ => "PatchOptions",
            };
            return Err(invalid_options(kind, &errors));
        }
        let agent = head
            .header(USER_AGENT)
            .split('/')
            .next()
            .unwrap_or_default()
            .trim_matches('\t');
        Ok(Self {
            dry_run: query.all("dryRun").next().is_some(),
            manager: if given_manager.is_empty() {
                &agent[..agent.floor_char_boundary(MAX_MANAGER_BYTES)]
            } else {
                given_manager
            },
            force: if force == Some(true) {
                Force::Yes
            } else {
                Force::No
            },
            given_manager,
            validation,
        })
    }

    /// The options object that webhooks are shown.
    fn to_value(self, kind: &str) -> Value {
        let given = |text: &'a str| Some(text).filter(|text| !text.is_empty());
        let mut options = json!({"kind": kind, "apiVersion": "meta.k8s.io/v1"});
        let rest = json!({"dryRun": self.dry_run.then_some(["All"]), "fieldManager": given(self.given_manager), "fieldValidation": given(self.validation)});
        skiff_merge::merge_patch(&mut options, &rest);
        options
    }
}

/// Rust's debug form escapes the same characters beyond ASCII that Go calls unprintable, and a leading accent.
fn is_printable(letter: char) -> bool {
    if letter.is_ascii() {
        !letter.is_ascii_control()
    } else {
        format!(" {letter}").escape_debug().count() == 2
    }
}

pub(super) fn dry_run_error<'v>(mut values: impl Iterator<Item = &'v str>) -> Option<FieldError> {
    let other = values.find(|value| *value != "All")?;
    Some(FieldError::new(
        "dryRun",
        Problem::NotSupported(json!([other])),
        r#"supported values: "All""#,
    ))
}

pub(super) fn invalid_options(kind: &str, errors: &[FieldError]) -> Status {
    Status::invalid(GroupResource("meta.k8s.io", kind), "", errors)
}

/// The write that admission is asked about.
#[derive(Clone, Copy)]
pub(super) enum Admitted<'a> {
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

/// Which half of admission runs. Only mutators may change the object.
pub(super) enum Stage<'a> {
    Mutate(Option<&'a mut Value>),
    Validate(Option<&'a Value>),
}

impl<'a> Call<'a> {
    /// A write that the server makes for itself.
    pub(crate) fn internal(
        api: &'a Api,
        served: &'a Served,
        namespace: &'a str,
        name: &'a str,
        notes: &'a Notes,
    ) -> Self {
        let options = WriteOptions {
            dry_run: false,
            manager: "kube-apiserver",
            force: Force::No,
            given_manager: "",
            validation: "",
        };
        Self {
            api,
            served,
            subresource: None,
            namespace,
            name,
            user: None,
            options,
            notes,
        }
    }

    pub(super) fn key(&self) -> String {
        self.served.key(self.namespace, self.name)
    }

    /// An object that is stored but cannot be read is not called absent: its dependents would be collected.
    pub(super) fn not_found(&self) -> Status {
        storage::unreadable(&self.api.store, &self.key())
            .unwrap_or_else(|| Status::not_found(self.served.qualified(), self.name))
    }

    /// The kind of what is sent and answered.
    pub(super) fn body_kind(&self) -> &'a Kind {
        self.subresource
            .and_then(|subresource| subresource.kind.as_ref())
            .unwrap_or(&self.served.resource.kind)
    }

    pub(super) fn rules(&self) -> &'a Rules {
        match self.behaviour() {
            Some(Behaviour::Update(rules)) => rules,
            _ => &self.served.resource.rules,
        }
    }

    pub(super) fn scaling(&self) -> Option<&'a Scaling> {
        if let Some(Behaviour::Scale(scaling)) = self.behaviour() {
            Some(scaling)
        } else {
            None
        }
    }

    pub(super) fn action(&self) -> Option<(Action, &'a dyn Strategy)> {
        match (self.behaviour(), &self.served.backing) {
            (Some(Behaviour::Action(action, strategy)), _) => Some((*action, &**strategy)),
            (None, Backing::Action(action)) => Some((*action, &*self.rules().strategy)),
            _ => None,
        }
    }

    fn behaviour(&self) -> Option<&'a Behaviour> {
        self.subresource.map(|subresource| &subresource.behaviour)
    }

    pub(super) fn with_context<T>(&self, work: impl FnOnce(&Context) -> T) -> T {
        let allow_privileged = self.api.allow_privileged;
        let service_ranges = &*self.api.service_ranges;
        let namespace_labels = &|| {
            let namespace = Cluster::get(self.api, "", "namespaces", "", self.namespace);
            namespace
                .map(|namespace| namespace["metadata"]["labels"].clone())
                .unwrap_or_default()
        };
        let user = &|| json!(self.user);
        work(&Context {
            now: Timestamp::now(),
            user,
            namespace_labels,
            allow_privileged,
            service_ranges,
        })
    }

    pub(super) fn with_writer<T>(
        &self,
        versions: &Converter,
        work: impl FnOnce(&Writer) -> T,
    ) -> T {
        let kind = self.body_kind();
        let is_own = std::ptr::eq(kind, &self.served.kind);
        let has_versions = is_own && self.served.family.versions.len() > 1;
        work(&Writer {
            manager: self.options.manager,
            api_version: &kind.api_version,
            subresource: self.subresource.map(|subresource| subresource.name),
            now: &time::now(),
            ty: &kind.ty,
            scope: if is_own {
                &self.rules().ownable
            } else {
                &Ownable::All
            },
            versions: has_versions.then_some(versions),
        })
    }

    /// Runs one half of admission for the object called `name`.
    pub(super) async fn admit(
        &self,
        write: Admitted<'_>,
        name: &str,
        stage: Stage<'_>,
    ) -> Result<(), Status> {
        let Some(user) = self.user else { return Ok(()) };
        let (operation, old) = match write {
            Admitted::Create => (Operation::Create, None),
            Admitted::Connect => (Operation::Connect, None),
            Admitted::Update { old } => (Operation::Update, Some(old)),
            Admitted::Delete { old, .. } => (Operation::Delete, old),
        };
        let options = || match write {
            Admitted::Connect => Value::Null,
            Admitted::Create => self.options.to_value("CreateOptions"),
            Admitted::Update { .. } => self.options.to_value("UpdateOptions"),
            Admitted::Delete { options, .. } => options.clone(),
        };
        // In URLs, and so for admission, a namespace lies in itself.
        let lies_in_itself = self.served.qualified() == GroupResource("", "namespaces");
        let measures = &self.api.measures;
        let operation_name = skiff_admission::operation_name(operation);
        let half = if matches!(stage, Stage::Mutate(_)) {
            "admit"
        } else {
            "validate"
        };
        let rejected = |passed| if passed { "false" } else { "true" };
        let journal = match &stage {
            Stage::Mutate(object) => {
                Admission::mutating(self.notes, &self.served.kind.name, object.as_deref(), old)
            }
            Stage::Validate(object) => Admission::validating(self.notes, *object, old),
        };
        let timed = |webhook: &str, took: Duration, passed| {
            journal
                .iter()
                .for_each(|journal| journal.called(webhook, took, passed));
            let half = if half == "admit" { half } else { "validating" };
            measures
                .webhooks
                .with(&[webhook, half, operation_name, rejected(passed)])
                .observe(took.as_secs_f64());
            *self.notes.in_webhooks.lock() += took;
        };
        let request = Request {
            timed: &timed,
            observer: journal.as_ref().map(|journal| journal as _),
            operation,
            names: admission_names(&self.served.resource, self.body_kind()),
            subresource: self.subresource.map_or("", |subresource| subresource.name),
            namespace: if lies_in_itself { name } else { self.namespace },
            name,
            user,
            dry_run: self.options.dry_run,
            options: &options,
            old,
            versions: self,
            annotate: &|key, value| self.notes.audit(|record| record.annotate(key, value)),
            charged: &|quota, revision| self.notes.charges.add(self.namespace, quota, revision),
            cluster: self.api,
        };
        let mut warnings = Vec::new();
        let start = Instant::now();
        let verdict = match stage {
            Stage::Mutate(object) => {
                self.api
                    .admission
                    .mutate(&request, object, &mut warnings)
                    .await
            }
            Stage::Validate(object) => {
                self.api
                    .admission
                    .validate(&request, object, &mut warnings)
                    .await
            }
        };
        measures
            .admission_steps
            .with(&[half, operation_name, rejected(verdict.is_ok())])
            .observe(start.elapsed().as_secs_f64());
        self.notes.warn(warnings);
        verdict.inspect(|()| journal.iter().for_each(Admission::passed))
    }
}
