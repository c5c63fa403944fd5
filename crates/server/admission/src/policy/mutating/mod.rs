//! MutatingAdmissionPolicy: runs the bound policies in turn, each on what the one before has left.

mod patch;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Instant;

use skiff_meta::Status;
use skiff_release::Release;
use skiff_schema::Cursor;
use skiff_value::Value;

use self::patch::{Patch, PatchFailure};
use super::binding::Binding;
use super::registry::{BoundPolicy, Registry};
use super::spec::{BUDGET, Invocation, Misconfiguration, Spec, namespace_object};
use crate::expressions::Inputs;
use crate::reinvocation::{Reinvocation, Round};
use crate::request::{Request, confirmed};
use crate::versioned::VersionedObjects;

pub(crate) const NAME: &str = "MutatingAdmissionPolicy";

pub(crate) type Policies = Registry<Policy>;

pub(crate) struct Policy {
    spec: Spec,
    patches: Vec<Patch>,
    is_reinvocable: bool,
}

impl Policy {
    pub(crate) fn new(name: &str, object: &Value, release: Release) -> Self {
        let spec =
            Cursor::of(object, "admissionregistration.v1.MutatingAdmissionPolicy").get("spec");
        let (shared, compiler) = Spec::new(name, spec, release);
        let mutations = spec.get("mutations").items();

        Policy {
            spec: shared,
            patches: mutations
                .map(|mutation| Patch::new(mutation, &compiler))
                .collect(),
            is_reinvocable: spec.get("reinvocationPolicy").str() == "IfNeeded",
        }
    }
}

/// A binding's name, and the namespace and name of its parameters.
type InvocationKey = (String, String, String);

/// The mutating policies of one request.
pub(crate) struct Mutation<'a> {
    bound: &'a [BoundPolicy<Policy>],
    request: &'a Request<'a>,
    reinvocations: BTreeMap<InvocationKey, Reinvocation>,
    /// Those of policies that do not ignore their failures. The other policies still run, and all are reported.
    errors: Vec<String>,
    /// Whether some mutation has given a result, even one that changes nothing.
    has_patched: bool,
}

impl<'a> Mutation<'a> {
    pub(crate) fn new(bound: &'a [BoundPolicy<Policy>], request: &'a Request<'a>) -> Self {
        Mutation {
            bound,
            request,
            reinvocations: BTreeMap::new(),
            errors: Vec::new(),
            has_patched: false,
        }
    }

    pub(crate) fn note_change(&mut self) {
        self.reinvocations
            .values_mut()
            .for_each(Reinvocation::note_change);
    }

    /// Returns whether a second round is called for.
    pub(crate) async fn round(
        &mut self,
        round: Round,
        object: &mut Value,
        warnings: &mut Vec<String>,
    ) -> Result<bool, Status> {
        let request = self.request;
        if self.bound.is_empty() {
            return Ok(false);
        }
        request.begins(NAME);

        // A binding may lack only parameters that the cache has yet to see.
        let mut invocations = self.invocations(object).await;
        if !self.errors.is_empty() {
            request.cluster.catch_up().await?;
            self.errors.clear();
            invocations = self.invocations(object).await;
        }
        let is_misconfigured = !self.errors.is_empty();

        if !invocations.is_empty() {
            let namespace = confirmed(request, || namespace_object(request)).await?;
            for (policy, invocation) in &invocations {
                self.invoke(policy, invocation, round, &namespace, object, warnings)
                    .await?;
            }
        }
        if !self.errors.is_empty() {
            return Err(self.refusal(object, is_misconfigured));
        }

        // Kubernetes does not look whether the result differs, so a policy that may run again always does.
        Ok(self.has_patched)
    }

    /// All are chosen before any runs, so selectors do not see what a policy of this round changes.
    async fn invocations(&mut self, object: &Value) -> Vec<(&'a Policy, Invocation<'a>)> {
        let mut invocations = Vec::new();
        for BoundPolicy { policy, bindings } in self.bound {
            for found in policy
                .spec
                .invocations(bindings, self.request, object)
                .await
            {
                match found {
                    Ok(invocation) => invocations.push((&**policy, invocation)),
                    Err(Misconfiguration { binding, message }) => {
                        self.fail(policy, binding, &message)
                    }
                }
            }
        }
        invocations
    }

    async fn invoke(
        &mut self,
        policy: &Policy,
        invocation: &Invocation<'a>,
        round: Round,
        namespace: &Value,
        object: &mut Value,
        warnings: &mut Vec<String>,
    ) -> Result<(), Status> {
        let request = self.request;
        let started = Instant::now();
        let mut view = VersionedObjects::new(request, object, invocation.names).await?;

        let holds = policy
            .spec
            .conditions
            .hold(&Inputs::new(request, &view), &invocation.params);
        if let Err(why) = &holds {
            self.fail(policy, Some(invocation.binding), why);
        }

        let key = key_of(invocation);
        let reinvocation = self.reinvocations.get(&key).copied().unwrap_or_default();
        if holds != Ok(true) || !reinvocation.runs_in(round) || object.is_null() {
            return Ok(());
        }

        let earlier_errors = self.errors.len();
        let outcome = self.patch(policy, invocation, namespace, &mut view, warnings);
        if let Some(observer) = request.observer {
            let passed = outcome.is_ok() && self.errors.len() == earlier_errors;
            observer.applied(&policy.spec.name, started.elapsed(), passed);
        }

        if outcome? {
            let patched = std::mem::take(&mut view.object).into_owned();
            let patched = view.convert_back(request, patched).await?;
            request
                .observer
                .inspect(|observer| observer.patched(object, &patched));

            *object = patched;
            self.note_change();
        }
        if policy.is_reinvocable {
            self.reinvocations.insert(key, Reinvocation::OnChange);
        }
        Ok(())
    }

    /// Runs a policy's mutations, and returns whether they change the object. One that fails is passed over.
    fn patch(
        &mut self,
        policy: &Policy,
        invocation: &Invocation,
        namespace: &Value,
        view: &mut VersionedObjects,
        warnings: &mut Vec<String>,
    ) -> Result<bool, Status> {
        let mut has_changed = false;
        for patch in &policy.patches {
            let outcome = {
                let inputs = Inputs::new(self.request, view);
                let scope = policy
                    .spec
                    .scope(&inputs, BUDGET, &invocation.params, namespace);
                patch.apply(&scope, self.request, view)
            };

            match outcome {
                Ok(mut patched) => {
                    view.undo_damage_to_managers(&mut patched, warnings);
                    self.has_patched = true;
                    has_changed |= patched != *view.object;
                    view.object = Cow::Owned(patched);
                }
                Err(PatchFailure::Policy(why)) => self.fail(policy, Some(invocation.binding), &why),
                Err(PatchFailure::Request(status)) => return Err(status),
            }
        }
        Ok(has_changed)
    }

    fn fail(&mut self, policy: &Policy, binding: Option<&Binding>, why: &str) {
        if policy.spec.fails_open {
            return;
        }

        let name = &policy.spec.name;
        self.errors.push(match binding {
            Some(binding) => format!(
                "policy '{name}' with binding '{}' denied request: {why}",
                binding.name
            ),
            None => format!("policy {name:?} denied request: {why}"),
        });
    }

    /// Kubernetes answers 403 even where it gives the reason `Invalid`.
    fn refusal(&self, object: &Value, is_misconfigured: bool) -> Status {
        let mut status = self.request.forbidden(object, "");
        status.message.clone_from(&self.errors[0]);
        if !is_misconfigured {
            status.reason = "Invalid".into();
        }

        self.errors
            .iter()
            .fold(status, |status, error| status.with_cause("", error, ""))
    }
}

fn key_of(invocation: &Invocation) -> InvocationKey {
    let params = Cursor::metadata(&invocation.params);
    (
        invocation.binding.name.clone(),
        params.get("namespace").str().to_owned(),
        params.get("name").str().to_owned(),
    )
}
