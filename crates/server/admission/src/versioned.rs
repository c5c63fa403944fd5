//! A write as a webhook or a policy sees it: in the API version that its rules matched.

use std::borrow::Cow;

use serde::Serialize;
use skiff_auth::User;
use skiff_meta::Status;
use skiff_schema::Cursor;
use skiff_value::{Value, json};

use crate::request::{Request, ResourceNames, add_warning, namespace_of, operation_name};

const DAMAGED_MANAGED_FIELDS: &str = ".metadata.managedFields was in an invalid state after admission, and was put back \
    as it was; a mutating webhook or policy damaged it";

/// The objects of a request in the API that a webhook or a policy asked for.
pub(crate) struct VersionedObjects<'a> {
    pub(crate) names: ResourceNames<'a>,
    pub(crate) object: Cow<'a, Value>,
    pub(crate) old: Cow<'a, Value>,
}

impl<'a> VersionedObjects<'a> {
    pub(crate) async fn new(
        request: &'a Request<'_>,
        object: &'a Value,
        names: ResourceNames<'a>,
    ) -> Result<Self, Status> {
        let mut view = VersionedObjects {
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

    /// Whether a patch has left `apiVersion` and `kind` alone.
    pub(crate) fn has_type_of(&self, patched: &Value) -> bool {
        ["apiVersion", "kind"]
            .iter()
            .all(|key| patched[key] == self.object[key])
    }

    /// As in Kubernetes, damage to the record of field owners is undone, not refused.
    pub(crate) fn undo_damage_to_managers(&self, patched: &mut Value, warnings: &mut Vec<String>) {
        if skiff_merge::managers_are_valid(patched) {
            return;
        }

        let before = Cursor::metadata(&self.object).get("managedFields").value();
        skiff_merge::merge_patch(patched, &json!({"metadata": {"managedFields": before}}));
        add_warning(warnings, DAMAGED_MANAGED_FIELDS.to_owned());
    }

    /// A patched object in the API of the request.
    pub(crate) async fn convert_back(
        &self,
        request: &Request<'_>,
        patched: Value,
    ) -> Result<Value, Status> {
        if self.names.kind == request.names.kind {
            return Ok(patched);
        }
        request.versions.convert(&patched, request.names).await
    }
}

/// The `request` of an AdmissionReview.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AdmissionRequest<'a> {
    uid: &'a str,
    kind: Value,
    resource: Value,
    #[serde(skip_serializing_if = "str::is_empty")]
    sub_resource: &'a str,
    request_kind: Value,
    request_resource: Value,
    #[serde(skip_serializing_if = "str::is_empty")]
    request_sub_resource: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    operation: &'a str,
    user_info: &'a User,
    object: &'a Value,
    old_object: &'a Value,
    dry_run: bool,
    options: Value,
}

impl<'a> AdmissionRequest<'a> {
    pub(crate) fn new(uid: &'a str, request: &Request<'a>, view: &'a VersionedObjects) -> Self {
        let kind = |names: ResourceNames| json!({"group": names.kind.0, "version": names.kind.1, "kind": names.kind.2});
        let resource = |names: ResourceNames| json!({"group": names.group, "version": names.version, "resource": names.resource});

        AdmissionRequest {
            uid,
            kind: kind(view.names),
            resource: resource(view.names),
            sub_resource: request.subresource,
            request_kind: kind(request.names),
            request_resource: resource(request.names),
            request_sub_resource: request.subresource,
            name: request.name,
            namespace: namespace_of(request),
            operation: operation_name(request.operation),
            user_info: request.user,
            object: &view.object,
            old_object: &view.old,
            dry_run: request.dry_run,
            options: (request.options)(),
        }
    }
}

/// The `request` of CEL expressions, which have the objects as variables of their own.
pub(crate) fn describe(request: &Request, view: &VersionedObjects) -> Value {
    json!(AdmissionRequest {
        object: &Value::Null,
        old_object: &Value::Null,
        ..AdmissionRequest::new("", request, view)
    })
}
