//! Asks a webhook whether a user may do something, with a SubjectAccessReview.

use skiff_schema::{Cursor, PlainEditor};
use skiff_value::{Value, json};

use super::attributes::{Attributes, Selectors, Target};
use super::decision::Decision;
use crate::webhook::Webhook;

impl Webhook<Decision> {
    pub(crate) async fn authorize(
        &self,
        attributes: &Attributes<'_>,
        selectors: &Selectors<'_>,
    ) -> Decision {
        let read = |status: Cursor| {
            let reason = status.get("reason").str().to_owned();
            match (status.get("allowed").bool(), status.get("denied").bool()) {
                (_, true) => (Decision::Deny(reason), false),
                (true, _) => (Decision::Allow(reason), true),
                _ => (Decision::NoOpinion(reason), false),
            }
        };

        // v1beta1 has this field in the singular.
        let groups_key = if self.version() == "v1" {
            "groups"
        } else {
            "group"
        };
        let spec = access_spec(attributes, selectors, groups_key);
        self.review("authorization.k8s.io", "SubjectAccessReview", spec, read)
            .await
            .unwrap_or_else(Decision::Failed)
    }
}

fn access_spec(
    Attributes { user, verb, target }: &Attributes,
    selectors: &Selectors,
    groups_key: &str,
) -> Value {
    let mut spec =
        json!({"user": user.name, "uid": user.uid, groups_key: user.groups, "extra": user.extra});
    let mut editor = PlainEditor::of(&mut spec, "authorization.v1.SubjectAccessReviewSpec");

    match *target {
        Target::Path(path) => {
            editor.set("nonResourceAttributes", json!({"path": path, "verb": verb}))
        }
        Target::Resource {
            group,
            version,
            resource,
            subresource,
            namespace,
            name,
        } => {
            let fields = json!({"requirements": selectors.field_requirements()});
            let labels = json!({"requirements": selectors.label_requirements()});
            let attributes = json!({
                "namespace": namespace,
                "verb": verb,
                "group": group,
                "version": version,
                "resource": resource,
                "subresource": subresource,
                "name": name,
                "fieldSelector": without_empty(fields),
                "labelSelector": without_empty(labels),
            });
            editor.set("resourceAttributes", without_empty(attributes));
        }
    }
    without_empty(spec)
}

fn without_empty(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| ![json!(""), json!([]), json!({})].contains(value));
    }
    object
}
