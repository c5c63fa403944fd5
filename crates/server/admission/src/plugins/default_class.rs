//! Gives a new claim or ingress that names no class the one that is marked as the default.

use std::cmp::Reverse;

use skiff_meta::GroupResource;
use skiff_schema::{Cursor, PlainEditor};
use skiff_value::Value;

use super::{AdmissionResult, CLAIMS, Plugin};
use crate::types::CLAIM;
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
    object_type: CLAIM,
    field: "spec.storageClassName",
    legacy_annotation: "volume.beta.kubernetes.io/storage-class",
};

const INGRESS_CLASS: ClassKind = ClassKind {
    classes: GroupResource("networking.k8s.io", "ingressclasses"),
    default_marks: &["ingressclass.kubernetes.io/is-default-class"],
    object_type: "networking.v1.Ingress",
    field: "spec.ingressClassName",
    legacy_annotation: "kubernetes.io/ingress.class",
};

pub(super) struct ClassKind {
    pub(super) classes: GroupResource<'static>,
    /// The annotations that make a class the default.
    default_marks: &'static [&'static str],
    /// The type of the objects that have such a class.
    object_type: &'static str,
    /// Where an object names its class.
    field: &'static str,
    legacy_annotation: &'static str,
}

impl ClassKind {
    /// The class that an object names. An empty name is a choice too.
    pub(super) fn named_by<'a>(&self, object: Cursor<'a>) -> Option<&'a str> {
        let annotation = object
            .at("metadata.annotations")
            .key(self.legacy_annotation);
        annotation.opt_str().or(object.at(self.field).opt_str())
    }

    /// Of several defaults, the newest counts.
    fn assign_default(&self, request: &Request, object: &mut Value) -> AdmissionResult {
        let mut object = PlainEditor::of(object, self.object_type);
        if !request.is(Operation::Create, "") || self.named_by(object.view()).is_some() {
            return Ok(());
        }

        let classes = request
            .cluster
            .try_list(self.classes.0, self.classes.1, "")?;
        let newest = classes
            .iter()
            .map(|class| Cursor::metadata(class))
            .filter(|metadata| self.is_default(*metadata))
            .map(|metadata| {
                (
                    metadata.get("creationTimestamp").str(),
                    Reverse(metadata.get("name").str()),
                )
            })
            .max();

        if let Some((_, Reverse(name))) = newest {
            object.set(self.field, name);
            request.sets(format_args!("{}", self.field));
        }
        Ok(())
    }

    fn is_default(&self, metadata: Cursor) -> bool {
        let annotations = metadata.get("annotations");
        self.default_marks
            .iter()
            .any(|mark| annotations.key(mark).str() == "true")
    }
}
