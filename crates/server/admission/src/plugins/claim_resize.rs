//! Lets a claim grow only if it is bound and its storage class allows that.

use skiff_meta::GroupResource;
use skiff_schema::Cursor;
use skiff_value::Value;

use super::default_class::STORAGE_CLASS;
use super::{AdmissionResult, CLAIMS, Plugin, quantity};
use crate::types::CLAIM;
use crate::{Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    validate: Some(validate),
    ..Plugin::new("PersistentVolumeClaimResize", &[CLAIMS])
};

fn validate(request: &Request, claim: &Value) -> AdmissionResult {
    let new = Cursor::of(claim, CLAIM);
    let old = Cursor::of(request.old(), CLAIM);
    let size = |claim: Cursor| quantity(claim.at("spec.resources.requests").key("storage"));
    if !request.is(Operation::Update, "") || size(new) <= size(old) {
        return Ok(());
    }
    if old.at("status.phase").str() != "Bound" {
        return Err(request.forbidden(claim, "Only bound persistent volume claims can be expanded"));
    }

    let GroupResource(group, resource) = STORAGE_CLASS.classes;
    if let Some(name) = STORAGE_CLASS.named_by(new)
        && STORAGE_CLASS.named_by(old) == Some(name)
        && let Some(class) = request.cluster.try_get(group, resource, "", name)?
        && Cursor::of(&class, "storage.v1.StorageClass")
            .get("allowVolumeExpansion")
            .bool()
    {
        return Ok(());
    }

    let why = "only dynamically provisioned pvc can be resized \
               and the storageclass that provisions the pvc must support resize";
    Err(request.forbidden(claim, why))
}
