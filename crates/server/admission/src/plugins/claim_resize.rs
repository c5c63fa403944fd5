//! Lets a claim grow only if it is bound and its storage class allows that.

use skiff_value::Value;

use super::default_class::STORAGE_CLASS;
use super::{CLAIMS, Plugin, Verdict, quantity};
use crate::{Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    validate: Some(validate),
    ..Plugin::new("PersistentVolumeClaimResize", &[CLAIMS])
};

fn validate(request: &Request, claim: &Value) -> Verdict {
    let old = request.old();
    let size = |claim: &Value| quantity(&claim["spec"]["resources"]["requests"]["storage"]);
    if !request.is(Operation::Update, "") || size(claim) <= size(old) {
        return Ok(());
    }
    if old["status"]["phase"] != "Bound" {
        return Err(request.forbidden(claim, "Only bound persistent volume claims can be expanded"));
    }
    let name = STORAGE_CLASS
        .named_by(claim)
        .filter(|name| STORAGE_CLASS.named_by(old) == Some(name));
    let class = name.map_or(Ok(None), |name| {
        request
            .cluster
            .try_get(STORAGE_CLASS.classes.0, STORAGE_CLASS.classes.1, "", name)
    })?;
    if class.is_some_and(|class| class["allowVolumeExpansion"] == true) {
        return Ok(());
    }
    let why = "only dynamically provisioned pvc can be resized \
               and the storageclass that provisions the pvc must support resize";
    Err(request.forbidden(claim, why))
}
