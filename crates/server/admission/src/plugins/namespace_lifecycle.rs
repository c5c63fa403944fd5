//! Keeps objects out of namespaces that are missing or terminating, and keeps the system namespaces.

use skiff_meta::{GroupResource, Status};
use skiff_schema::Cursor;
use skiff_value::Value;

use super::{AdmissionResult, NAMESPACES, Plugin};
use crate::types::NAMESPACE;
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(admit),
    ..Plugin::new("NamespaceLifecycle", &[])
};

const IMMORTAL: [&str; 3] = ["default", "kube-system", "kube-public"];
/// Refusing these would tell anyone whether a namespace exists.
const ACCESS_REVIEWS: GroupResource =
    GroupResource("authorization.k8s.io", "localsubjectaccessreviews");

fn admit(request: &Request, object: &mut Value, _: &Config) -> AdmissionResult {
    let Request {
        operation,
        namespace,
        ..
    } = *request;
    if request.is_for(NAMESPACES) {
        let protected = operation == Operation::Delete && IMMORTAL.contains(&request.name);
        return if protected {
            Err(request.forbidden(object, "this namespace may not be deleted"))
        } else {
            Ok(())
        };
    }

    if namespace.is_empty()
        || matches!(operation, Operation::Delete | Operation::Connect)
        || request.is_for(ACCESS_REVIEWS)
    {
        return Ok(());
    }

    let found = request
        .cluster
        .try_get("", "namespaces", "", namespace)?
        .ok_or_else(|| Status::not_found(NAMESPACES, namespace))?;
    let phase = Cursor::of(&found, NAMESPACE).at("status.phase").str();
    if operation == Operation::Create && phase == "Terminating" {
        let why = format!(
            "unable to create new content in namespace {namespace} because it is being terminated"
        );
        let cause = format!("namespace {namespace} is being terminated");
        return Err(request.forbidden(object, why).with_cause(
            "NamespaceTerminating",
            cause,
            "metadata.namespace",
        ));
    }
    Ok(())
}
