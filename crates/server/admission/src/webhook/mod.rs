//! Admission webhooks: which ones there are, the order of their calls, and what their failures mean.

mod client;
mod hook;
mod review;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use parking_lot::RwLock;
use skiff_auth::json::items;
use skiff_merge::PatchError;
use skiff_meta::Status;
use skiff_value::Value;

pub use self::client::{CallError, Client};
use self::hook::Hook;
pub(crate) use self::review::describe;
use self::review::{Answer, Phase};
use crate::request::{Names, Request};

/// Further warnings from the webhooks and policies of one request are dropped.
const MAX_WARNINGS: usize = 4096;
const DAMAGED_MANAGED_FIELDS: &str = ".metadata.managedFields was in an invalid state after admission, and was put back \
    as it was; a mutating webhook damaged it";

/// The webhooks of one phase.
#[derive(Default)]
pub(crate) struct Hooks(RwLock<Registered>);

#[derive(Default)]
struct Registered {
    by_configuration: BTreeMap<String, Vec<Arc<Hook>>>,
    /// By the name of their configuration, then as it lists them.
    in_order: Arc<[Arc<Hook>]>,
}

impl Hooks {
    pub(crate) fn set(&self, name: &str, configuration: Option<&Value>) {
        let hooks = configuration.map(|object| {
            items(&object["webhooks"])
                .iter()
                .map(Hook::new)
                .map(Arc::new)
                .collect()
        });
        let mut registered = self.0.write();
        match hooks {
            Some(hooks) => registered.by_configuration.insert(name.to_owned(), hooks),
            None => registered.by_configuration.remove(name),
        };
        registered.in_order = registered
            .by_configuration
            .values()
            .flatten()
            .cloned()
            .collect();
    }

    /// Nothing if there are no webhooks, or the request configures admission: a broken webhook must stay removable.
    pub(crate) fn for_request(&self, request: &Request) -> Option<Arc<[Arc<Hook>]>> {
        let hooks = &self.0.read().in_order;
        (!hooks.is_empty() && request.names.group != "admissionregistration.k8s.io")
            .then(|| hooks.clone())
    }
}

/// Calls the matching webhooks all at once. Of several refusals, the first in their order is reported.
pub(crate) async fn validate(
    hooks: &[Arc<Hook>],
    request: &Request<'_>,
    object: &Value,
    warnings: &mut Vec<String>,
) -> Result<(), Status> {
    let mut calls = Vec::new();
    for hook in hooks {
        if let Some(names) = hook.select(request, object).await? {
            calls.push((hook, View::new(request, object, names).await?));
        }
    }
    let answers = join_all(
        calls
            .iter()
            .map(|(hook, view)| review::call(hook, request, view, Phase::Validating)),
    )
    .await;
    let mut verdict = Ok(());
    for ((hook, _), answer) in calls.iter().zip(answers) {
        verdict = verdict.and(settle(hook, answer, warnings).map(drop));
    }
    verdict
}

/// The mutating webhooks of one request. Each is called once, and once more if it asked to see later changes.
pub(crate) struct Mutation<'a>(Vec<(&'a Hook, Recall)>);

#[derive(Clone, Copy, PartialEq)]
enum Recall {
    No,
    OnChange,
    Due,
}

impl<'a> Mutation<'a> {
    pub(crate) fn new(hooks: &'a [Arc<Hook>]) -> Self {
        Mutation(hooks.iter().map(|hook| (&**hook, Recall::No)).collect())
    }

    /// Returns whether the object changed.
    pub(crate) async fn first_round(
        &mut self,
        request: &Request<'_>,
        object: &mut Value,
        warnings: &mut Vec<String>,
    ) -> Result<bool, Status> {
        self.round(Recall::No, request, object, warnings).await
    }

    pub(crate) async fn second_round(
        &mut self,
        request: &Request<'_>,
        object: &mut Value,
        warnings: &mut Vec<String>,
    ) -> Result<bool, Status> {
        self.round(Recall::Due, request, object, warnings).await
    }

    pub(crate) fn note_change(&mut self) {
        self.0
            .iter_mut()
            .filter(|(_, recall)| *recall == Recall::OnChange)
            .for_each(|(_, recall)| *recall = Recall::Due);
    }

    async fn round(
        &mut self,
        turn: Recall,
        request: &Request<'_>,
        object: &mut Value,
        warnings: &mut Vec<String>,
    ) -> Result<bool, Status> {
        let mut changed = false;
        for index in 0..self.0.len() {
            let (hook, recall) = self.0[index];
            if recall != turn {
                continue;
            }
            let Some(names) = hook.select(request, object).await? else {
                continue;
            };
            let view = View::new(request, object, names).await?;
            let patch = settle(
                hook,
                review::call(hook, request, &view, Phase::Mutating).await,
                warnings,
            )?;
            if let Some(patched) = view.patched(hook, request, &patch, warnings).await? {
                request
                    .observer
                    .inspect(|observer| observer.patched(object, &patched));
                *object = patched;
                changed = true;
                self.note_change();
            }
            if hook.reinvocable {
                self.0[index].1 = Recall::OnChange;
            }
        }
        Ok(changed)
    }
}

/// The patch that a call yields, which may be empty, or the end of the request.
fn settle(
    hook: &Hook,
    answer: Result<Answer, CallError>,
    warnings: &mut Vec<String>,
) -> Result<Vec<u8>, Status> {
    let answer = match answer {
        Ok(answer) => answer,
        Err(error) => return failed(hook, &error).map(|()| Vec::new()),
    };
    answer
        .warnings
        .into_iter()
        .for_each(|warning| add_warning(warnings, warning));
    answer.verdict
}

pub(crate) fn add_warning(warnings: &mut Vec<String>, warning: String) {
    let fits_a_header = !warning.is_empty() && !warning.chars().any(char::is_control);
    if fits_a_header && warnings.len() < MAX_WARNINGS && !warnings.contains(&warning) {
        warnings.push(warning);
    }
}

/// The failure policy covers failed calls only, never a denial or a patch that does not fit.
fn failed(hook: &Hook, error: &CallError) -> Result<(), Status> {
    if !hook.fails_open {
        return Err(Status::internal(format_args!(
            "failed calling webhook {:?}: {error}",
            hook.name
        )));
    }
    tracing::warn!(webhook = hook.name, %error, "ignoring a failed webhook call, as its failure policy says");
    Ok(())
}

/// The objects of a request in the API that a webhook or a policy asked for.
pub(crate) struct View<'a> {
    names: Names<'a>,
    pub(crate) object: Cow<'a, Value>,
    pub(crate) old: Cow<'a, Value>,
}

impl<'a> View<'a> {
    pub(crate) async fn new(
        request: &'a Request<'_>,
        object: &'a Value,
        names: Names<'a>,
    ) -> Result<Self, Status> {
        let mut view = View {
            names,
            object: Cow::Borrowed(object),
            old: Cow::Borrowed(request.old()),
        };
        if names.kind != request.names.kind {
            for object in [&mut view.object, &mut view.old] {
                if !object.is_null() {
                    *object = Cow::Owned(request.versions.convert(object, names).await?);
                }
            }
        }
        Ok(view)
    }

    /// The object after a webhook's patch, defaulted and in the request's API, if the patch changes it.
    async fn patched(
        self,
        hook: &Hook,
        request: &Request<'_>,
        patch: &[u8],
        warnings: &mut Vec<String>,
    ) -> Result<Option<Value>, Status> {
        if patch.is_empty() {
            return Ok(None);
        }
        let unusable = |why: &dyn std::fmt::Display| {
            Status::internal(format_args!(
                "the patch of admission webhook {:?} {why}",
                hook.name
            ))
        };
        let mut object = self.object.as_ref().clone();
        match skiff_merge::json_patch(&mut object, patch) {
            Err(PatchError::Malformed(why)) => {
                return failed(hook, &CallError::Invalid(why)).map(|()| None);
            }
            Err(error) => return Err(unusable(&format_args!("does not apply: {error}"))),
            Ok(()) if object == *self.object => return Ok(None),
            Ok(()) => {}
        }
        if self.object.is_null()
            || ["apiVersion", "kind"]
                .iter()
                .any(|key| object[key] != self.object[key])
        {
            return Err(unusable(&"changes what cannot be changed in this request"));
        }
        let ty = request
            .versions
            .conform(&mut object, self.names)
            .map_err(|error| unusable(&format_args!("breaks the object: {error}")))?;
        // As in Kubernetes, damage to the record of field owners is undone, not refused.
        if !skiff_merge::managers_are_valid(&object) {
            let before = &self.object["metadata"]["managedFields"];
            skiff_merge::merge_patch(
                &mut object,
                &skiff_value::json!({"metadata": {"managedFields": before}}),
            );
            add_warning(warnings, DAMAGED_MANAGED_FIELDS.to_owned());
        }
        if skiff_schema::semantically_equal(&object, &self.object, ty) {
            return Ok(None);
        }
        request.versions.apply_defaults(&mut object, self.names);
        if self.names.kind != request.names.kind {
            object = request.versions.convert(&object, request.names).await?;
        }
        Ok(Some(object))
    }
}
