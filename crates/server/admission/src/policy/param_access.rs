//! Whoever writes a policy or a binding must be allowed to read its parameters, since an expression can give them away.
//!
//! In Kubernetes this is a part of those kinds' validation, so no flag switches it off.

use skiff_auth::{Attributes, Target};
use skiff_meta::{FieldError, GroupResource, Problem, Status};
use skiff_schema::Cursor;
use skiff_value::Value;

use super::GROUP;
use super::binding::BINDING;
use crate::request::Request;

/// A mutating policy has its `paramKind` in the same place.
const POLICY: &str = "admissionregistration.v1.ValidatingAdmissionPolicy";

pub(crate) fn concerns(request: &Request) -> bool {
    request.names.group == GROUP && request.subresource.is_empty()
}

pub(crate) fn check(request: &Request, object: &Value) -> Result<(), Status> {
    let error = match request.names.resource {
        "mutatingadmissionpolicies" | "validatingadmissionpolicies" => {
            check_policy(request, object)
        }
        "mutatingadmissionpolicybindings" => {
            check_binding(request, object, "mutatingadmissionpolicies")
        }
        "validatingadmissionpolicybindings" => {
            check_binding(request, object, "validatingadmissionpolicies")
        }
        _ => None,
    };

    let kind = GroupResource(GROUP, request.names.kind.2);
    let name = Cursor::metadata(object).get("name").str();
    error.map_or(Ok(()), |error| Err(Status::invalid(kind, name, &[error])))
}

fn check_policy(request: &Request, policy: &Value) -> Option<FieldError> {
    let kind = param_kind(policy).if_set()?;
    if kind.value() == param_kind(request.old()).value() || may_read(request, kind, "get", "*", "*")
    {
        return None;
    }

    let why = format!(
        "user {} must have \"get\" permission on all objects of the referenced paramKind (kind={}, apiVersion={})",
        request.user.name,
        kind.get("kind").str(),
        kind.get("apiVersion").str(),
    );
    Some(FieldError::new("spec.paramKind", Problem::Forbidden, why))
}

fn check_binding(request: &Request, binding: &Value, policies: &str) -> Option<FieldError> {
    let spec = Cursor::of(binding, BINDING).get("spec");
    let old = Cursor::of(request.old(), BINDING).get("spec");
    let reference = spec.get("paramRef").if_set()?;
    if ["paramRef", "policyName"]
        .into_iter()
        .all(|field| spec.get(field).value() == old.get(field).value())
    {
        return None;
    }

    let policy = request
        .cluster
        .get(GROUP, policies, "", spec.get("policyName").str())
        .unwrap_or_default();
    let name = reference.get("name").str();
    let verb = if name.is_empty() { "list" } else { "get" };
    if may_read(
        request,
        param_kind(&policy),
        verb,
        reference.get("namespace").str(),
        name,
    ) {
        return None;
    }

    let what = if param_kind(&policy).is_set() {
        "on the object referenced by paramRef"
    } else {
        "for all groups, versions and resources"
    };
    let why = format!(
        "user {} does not have {verb:?} permission {what}",
        request.user.name
    );
    Some(FieldError::new("spec.paramRef", Problem::Forbidden, why))
}

fn param_kind(policy: &Value) -> Cursor<'_> {
    Cursor::of(policy, POLICY).at("spec.paramKind")
}

/// What is not known of the kind could be anything, and so needs the permission for everything.
fn may_read(request: &Request, kind: Cursor, verb: &str, namespace: &str, name: &str) -> bool {
    let api_version = kind.get("apiVersion").opt_str().unwrap_or("*/*");
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource = request
        .cluster
        .resource_of(api_version, kind.get("kind").str());

    let target = Target::Resource {
        group,
        version,
        resource: resource.as_deref().unwrap_or("*"),
        subresource: "",
        namespace,
        name,
    };
    request.cluster.authorize(&Attributes {
        user: request.user,
        verb,
        target,
    })
}
