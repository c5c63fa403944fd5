//! One mutation of a policy: evaluates it, and applies its apply configuration or JSON patch.

use std::fmt::Display;

use skiff_cel::{AdmissionCompiler, Purpose, Scope};
use skiff_merge::Duplicates;
use skiff_meta::Status;
use skiff_schema::{Cursor, Findings, Type};
use skiff_value::{Map, Value};

use crate::changes::MUTATION_OF_DUPLICATES;
use crate::expressions::Expression;
use crate::request::Request;
use crate::versioned::VersionedObjects;

pub(super) enum Patch {
    ApplyConfiguration(Expression),
    Json(Expression),
}

pub(super) enum PatchFailure {
    /// The policy's `failurePolicy` says what it means.
    Policy(String),
    /// It ends the request, whatever the policy says.
    Request(Status),
}

fn failed(why: impl Display) -> PatchFailure {
    PatchFailure::Policy(why.to_string())
}

fn internal(why: impl Display) -> PatchFailure {
    PatchFailure::Request(Status::internal(why))
}

impl Patch {
    pub(super) fn new(mutation: Cursor, compiler: &AdmissionCompiler) -> Self {
        let compile = |path, purpose| Expression::new(mutation.at(path), purpose, compiler);

        match mutation.get("patchType").str() {
            "JSONPatch" => Self::Json(compile("jsonPatch.expression", Purpose::JsonPatch)),
            _ => Self::ApplyConfiguration(compile(
                "applyConfiguration.expression",
                Purpose::ApplyConfiguration,
            )),
        }
    }

    /// The object after the patch, canonical and defaulted, in the API of `view`.
    pub(super) fn apply<'s>(
        &'s self,
        scope: &Scope<'s>,
        request: &Request,
        view: &VersionedObjects,
    ) -> Result<Value, PatchFailure> {
        let (Self::ApplyConfiguration(expression) | Self::Json(expression)) = self;
        let value = expression.evaluate(scope).map_err(failed)?;

        let mut object = view.object.as_ref().clone();
        let ty = request
            .versions
            .conform(&mut object, view.names)
            .map_err(internal)?;

        match self {
            Self::ApplyConfiguration(_) => {
                let configuration = scope.to_apply_configuration(&value).map_err(failed)?;
                merge(&mut object, configuration, ty, request)?;
                request
                    .versions
                    .conform(&mut object, view.names)
                    .map_err(failed)?;
            }
            Self::Json(_) => {
                let operations = scope.to_json_patch(&value).map_err(failed)?;
                object = json_patch(object, operations, ty, view)?;
                request
                    .versions
                    .conform(&mut object, view.names)
                    .map_err(internal)?;
            }
        }

        // Kubernetes brings only a custom object back from an equivalent version.
        let (_, version, kind) = view.names.kind;
        if view.names.kind != request.names.kind && is_built_in(ty) {
            let wanted = request.names.kind.1;
            return Err(failed(format_args!(
                "converting ({version}.{kind}) to ({wanted}.{kind}): unknown conversion"
            )));
        }

        request.versions.apply_defaults(&mut object, view.names);
        Ok(object)
    }
}

fn is_built_in(ty: &Type) -> bool {
    ty.as_struct().is_some_and(|def| def.is_builtin())
}

fn merge(
    object: &mut Value,
    mut configuration: Value,
    ty: &Type,
    request: &Request,
) -> Result<(), PatchFailure> {
    // It is of the object's kind, whatever it says.
    if let Some(fields) = configuration.as_object_mut() {
        fields.retain(|name, _| !matches!(name.as_str(), "apiVersion" | "kind"));
    }

    let duplicates = if request.release.has(MUTATION_OF_DUPLICATES) {
        Duplicates::Allowed
    } else {
        Duplicates::Refused
    };
    skiff_merge::merge_configuration(object, configuration, ty, duplicates)
        .map_err(|error| failed(format_args!("error applying patch: {error}")))
}

fn json_patch(
    mut object: Value,
    operations: Vec<Map>,
    ty: &Type,
    view: &VersionedObjects,
) -> Result<Value, PatchFailure> {
    match skiff_merge::json_patch_operations(&mut object, operations) {
        Ok(()) => {}
        // A `test` is how a patch says when it applies.
        Err(error) if error.is_failed_test() => return Ok(view.object.as_ref().clone()),
        Err(error) => return Err(failed(format_args!("JSON Patch: {error}"))),
    }
    if !view.has_type_of(&object) {
        return Err(internal("a JSON patch may not change apiVersion or kind"));
    }

    // A custom object is pruned later, but an unknown field of a built-in one is an error.
    if is_built_in(ty) {
        let mut findings = Findings::default();
        skiff_schema::conform(&mut object, ty, &mut findings).map_err(internal)?;

        let unknown = findings.into_messages();
        if !unknown.is_empty() {
            return Err(internal(format_args!(
                "strict decoding error: {}",
                unknown.join(", ")
            )));
        }
    }
    Ok(object)
}
