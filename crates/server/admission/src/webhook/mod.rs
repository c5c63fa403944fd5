//! Admission webhooks: which ones there are, the order of their calls, and what their failures mean.

mod client;
mod hook;
mod review;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use parking_lot::RwLock;
use skiff_merge::PatchError;
use skiff_meta::Status;
use skiff_release::{Gate, Release};
use skiff_schema::Cursor;
use skiff_value::Value;

pub use self::client::{CallError, Client};
use self::hook::Hook;
use self::review::{Phase, Response};
use crate::reinvocation::{Reinvocation, Round};
use crate::request::{Request, add_warning};
use crate::versioned::VersionedObjects;

pub(crate) const MUTATING: &str = "MutatingAdmissionWebhook";
pub(crate) const VALIDATING: &str = "ValidatingAdmissionWebhook";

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
    pub(crate) fn set(&self, name: &str, configuration: Option<&Value>, release: Release) {
        let hooks = configuration.map(|object| {
            // A mutating webhook has every field of a validating one.
            let configuration = Cursor::of(
                object,
                "admissionregistration.v1.MutatingWebhookConfiguration",
            );
            configuration
                .get("webhooks")
                .items()
                .map(|webhook| Hook::new(webhook, release))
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

    /// Nothing if there are no webhooks, or none may see the request.
    pub(crate) fn for_request(&self, request: &Request) -> Option<Arc<[Arc<Hook>]>> {
        let hooks = &self.0.read().in_order;
        (!hooks.is_empty() && !is_exempt(request)).then(|| hooks.clone())
    }
}

/// A broken webhook must stay removable.
fn is_exempt(request: &Request) -> bool {
    request.names.group == "admissionregistration.k8s.io"
        || request
            .release
            .on(Gate::ExcludeAdmissionWebhookVirtualResources)
            && request.is_review()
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
            calls.push((hook, VersionedObjects::new(request, object, names).await?));
        }
    }

    let responses = join_all(
        calls
            .iter()
            .map(|(hook, view)| review::call(hook, request, view, Phase::Validating)),
    )
    .await;

    let mut outcome = Ok(());
    for ((hook, _), response) in calls.iter().zip(responses) {
        outcome = outcome.and(handle_response(hook, response, warnings).map(drop));
    }
    outcome
}

/// The mutating webhooks of one request. Each is called once, and once more if it asked to see later changes.
pub(crate) struct Mutation<'a>(Vec<(&'a Hook, Reinvocation)>);

impl<'a> Mutation<'a> {
    pub(crate) fn new(hooks: &'a [Arc<Hook>]) -> Self {
        Mutation(
            hooks
                .iter()
                .map(|hook| (&**hook, Reinvocation::No))
                .collect(),
        )
    }

    pub(crate) fn note_change(&mut self) {
        for (_, reinvocation) in &mut self.0 {
            reinvocation.note_change();
        }
    }

    /// Returns whether the object changed.
    pub(crate) async fn round(
        &mut self,
        round: Round,
        request: &Request<'_>,
        object: &mut Value,
        warnings: &mut Vec<String>,
    ) -> Result<bool, Status> {
        if self.0.is_empty() {
            return Ok(false);
        }
        request.begins(MUTATING);

        let mut changed = false;
        for index in 0..self.0.len() {
            let (hook, reinvocation) = self.0[index];
            if !reinvocation.runs_in(round) {
                continue;
            }
            let Some(names) = hook.select(request, object).await? else {
                continue;
            };

            let view = VersionedObjects::new(request, object, names).await?;
            let patch = handle_response(
                hook,
                review::call(hook, request, &view, Phase::Mutating).await,
                warnings,
            )?;

            if let Some(patched) = apply_patch(view, hook, request, &patch, warnings).await? {
                request
                    .observer
                    .inspect(|observer| observer.patched(object, &patched));
                *object = patched;
                changed = true;
                self.note_change();
            }
            if hook.reinvocable {
                self.0[index].1 = Reinvocation::OnChange;
            }
        }
        Ok(changed)
    }
}

/// The patch that a call yields, which may be empty, or the end of the request.
fn handle_response(
    hook: &Hook,
    response: Result<Response, CallError>,
    warnings: &mut Vec<String>,
) -> Result<Vec<u8>, Status> {
    let response = match response {
        Ok(response) => response,
        Err(error) => return apply_failure_policy(hook, &error).map(|()| Vec::new()),
    };

    response
        .warnings
        .into_iter()
        .for_each(|warning| add_warning(warnings, warning));
    response.patch_or_denial
}

/// The failure policy covers failed calls only, never a denial or a patch that does not fit.
fn apply_failure_policy(hook: &Hook, error: &CallError) -> Result<(), Status> {
    if !hook.fails_open {
        return Err(Status::internal(format_args!(
            "failed calling webhook {:?}: {error}",
            hook.name
        )));
    }
    tracing::warn!(webhook = hook.name, %error, "ignoring a failed webhook call, as its failure policy says");
    Ok(())
}

/// The object after a webhook's patch, defaulted and in the request's API, if the patch changes it.
async fn apply_patch(
    view: VersionedObjects<'_>,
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

    let mut object = view.object.as_ref().clone();
    match skiff_merge::json_patch(&mut object, patch) {
        Err(PatchError::Malformed(why)) => {
            return apply_failure_policy(hook, &CallError::Invalid(why)).map(|()| None);
        }
        Err(error) => return Err(unusable(&format_args!("does not apply: {error}"))),
        Ok(()) if object == *view.object => return Ok(None),
        Ok(()) => {}
    }

    if view.object.is_null() || !view.has_type_of(&object) {
        return Err(unusable(&"changes what cannot be changed in this request"));
    }
    let ty = request
        .versions
        .conform(&mut object, view.names)
        .map_err(|error| unusable(&format_args!("breaks the object: {error}")))?;

    view.undo_damage_to_managers(&mut object, warnings);
    if skiff_schema::semantically_equal(&object, &view.object, ty) {
        return Ok(None);
    }

    request.versions.apply_defaults(&mut object, view.names);
    view.convert_back(request, object).await.map(Some)
}
