//! Gives a new claim or ingress that names no class the one that is marked as the default.

use std::cmp::Reverse;

use skiff_auth::json::text;
use skiff_meta::GroupResource;
use skiff_value::Value;

use super::{CLAIMS, Plugin, Verdict};
use crate::{Operation, Request};

pub(super) const STORAGE: Plugin = Plugin {
    mutate: Some(|request, claim, _| STORAGE_CLASS.assign_default(request, claim)),
    ..Plugin::new("DefaultStorageClass", &[CLAIMS])
};

pub(super) const INGRESS: Plugin = Plugin {
    mutate: Some(|request, ingress, _| INGRESS_CLASS.assign_default(request, ingress)),
    ..Plugin::new(
        "DefaultIngressClass",
        &[GroupResource("networking.k8s.io", "ingresses")],
    )
};

pub(super) const STORAGE_CLASS: ClassKind = ClassKind {
    classes: GroupResource("storage.k8s.io", "storageclasses"),
    default_marks: &[
        "storageclass.kubernetes.io/is-default-class",
        "storageclass.beta.kubernetes.io/is-default-class",
    ],
    field: "storageClassName",
    legacy_annotation: "volume.beta.kubernetes.io/storage-class",
};

const INGRESS_CLASS: ClassKind = ClassKind {
    classes: GroupResource("networking.k8s.io", "ingressclasses"),
    default_marks: &["ingressclass.kubernetes.io/is-default-class"],
    field: "ingressClassName",
    legacy_annotation: "kubernetes.io/ingress.class",
};

pub(super) struct ClassKind {
    pub(super) classes: GroupResource<'static>,
    /// The annotations that make a class the default.
    default_marks: &'static [&'static str],
    /// Where in its spec an object names its class.
    field: &'static str,
    legacy_annotation: &'static str,
}

impl ClassKind {
    /// The class that an object names. An empty name is a choice too.
    pub(super) fn named_by<'a>(&self, object: &'a Value) -> Option<&'a str> {
        object["metadata"]["annotations"][self.legacy_annotation]
            .as_str()
            .or(object["spec"][self.field].as_str())
    }

    /// Of several defaults, the newest counts.
    fn assign_default(&self, request: &Request, object: &mut Value) -> Verdict {
        if !request.is(Operation::Create, "") || self.named_by(object).is_some() {
            return Ok(());
        }
        let classes = request
            .cluster
            .try_list(self.classes.0, self.classes.1, "")?;
        let newest = classes
            .iter()
            .map(|class| &class["metadata"])
            .filter(|metadata| {
                self.default_marks
                    .iter()
                    .any(|mark| metadata["annotations"][mark] == "true")
            })
            .max_by_key(|metadata| {
                (
                    text(&metadata["creationTimestamp"]),
                    Reverse(text(&metadata["name"])),
                )
            });
        if let Some(metadata) = newest {
            object["spec"][self.field] = metadata["name"].clone();
            request.sets(format_args!("spec.{}", self.field));
        }
        Ok(())
    }
}
