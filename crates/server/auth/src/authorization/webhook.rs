//! Asks a webhook whether a user may do something, with a SubjectAccessReview.

use skiff_cel::{Dialect, Environment, Program, Scope, Type};
use skiff_release::Release;
use skiff_schema::Cursor;
use skiff_value::{Value, json};

use super::attributes::{Attributes, Selectors, Target};
use super::decision::Decision;
use crate::config_file::CEL_BUDGET;
use crate::webhook::Webhook;

pub(super) struct WebhookAuthorizer {
    pub(super) name: String,
    pub(super) webhook: Webhook<Decision>,
    /// It is asked only if all are true.
    pub(super) match_conditions: Vec<Program>,
    pub(super) denies_on_failure: bool,
}

impl WebhookAuthorizer {
    pub(super) async fn authorize(
        &self,
        attributes: &Attributes<'_>,
        selectors: &Selectors<'_>,
    ) -> Decision {
        let spec = access_spec(attributes, selectors);
        let outcome = match self.matches(&spec) {
            Ok(true) => self.ask(spec).await,
            Ok(false) => Ok(Decision::NoOpinion(String::new())),
            Err(why) => Err(why),
        };

        outcome.unwrap_or_else(if self.denies_on_failure {
            Decision::FailedClosed
        } else {
            Decision::Failed
        })
    }

    /// A condition that is false outweighs one that fails.
    fn matches(&self, spec: &Value) -> Result<bool, String> {
        let mut scope = Scope::new(CEL_BUDGET);
        scope.bind("request", spec);

        let mut outcome = Ok(true);
        for condition in &self.match_conditions {
            match scope.evaluate(condition) {
                Ok(value) if value.as_bool() == Some(false) => return Ok(false),
                Ok(_) => {}
                Err(why) => {
                    outcome = Err(format!("cel evaluation error in a match condition: {why}"))
                }
            }
        }
        outcome
    }

    async fn ask(&self, mut spec: Value) -> Result<Decision, String> {
        let read = |status: Cursor| {
            let reason = status.get("reason").str().to_owned();
            match (status.get("allowed").bool(), status.get("denied").bool()) {
                (_, true) => (Decision::Deny(reason), false),
                (true, _) => (Decision::Allow(reason), true),
                _ => (Decision::NoOpinion(reason), false),
            }
        };

        // v1beta1 has this field in the singular.
        if self.webhook.version() != "v1" {
            spec["group"] = spec["groups"].take();
        }
        if let Some(attributes) = spec.get_mut("resourceAttributes") {
            remove_empty(attributes);
        }
        remove_empty(&mut spec);

        self.webhook
            .review("authorization.k8s.io", "SubjectAccessReview", spec, read)
            .await
    }
}

/// For match conditions, which read `request`.
pub(super) fn environment(release: Release) -> Environment {
    let strings = || Type::list(Type::STRING);
    let object = |name: &str, texts: &'static str, others: Vec<(&'static str, Type)>| {
        let texts = texts.split(' ').map(|field| (field, Type::STRING));
        Type::object(&format!("kubernetes.{name}"), texts.chain(others))
    };

    let requirement = object(
        "SelectorRequirement",
        "key operator",
        vec![("values", strings())],
    );
    let selector = object(
        "SelectorAttributes",
        "rawSelector",
        vec![("requirements", Type::list(requirement))],
    );
    let resource = object(
        "ResourceAttributes",
        "namespace verb group version resource subresource name",
        vec![
            ("fieldSelector", selector.clone()),
            ("labelSelector", selector),
        ],
    );

    let fields = vec![
        ("resourceAttributes", resource),
        (
            "nonResourceAttributes",
            object("NonResourceAttributes", "path verb", Vec::new()),
        ),
        ("groups", strings()),
        ("extra", Type::map(Type::STRING, strings())),
    ];

    let mut environment = Environment::new(Dialect::of_stored(release));
    environment.declare(
        "request",
        object("SubjectAccessReviewSpec", "user uid", fields),
    );
    environment
}

/// With its empty fields, which a match condition may read.
fn access_spec(Attributes { user, verb, target }: &Attributes, selectors: &Selectors) -> Value {
    let mut spec =
        json!({"user": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra});

    match *target {
        Target::Path(path) => spec["nonResourceAttributes"] = json!({"path": path, "verb": verb}),
        Target::Resource {
            group,
            version,
            resource,
            subresource,
            namespace,
            name,
        } => {
            let mut attributes = json!({
                "namespace": namespace,
                "verb": verb,
                "group": group,
                "version": version,
                "resource": resource,
                "subresource": subresource,
                "name": name,
            });

            for (field, requirements) in [
                ("fieldSelector", selectors.field_requirements()),
                ("labelSelector", selectors.label_requirements()),
            ] {
                if !requirements.is_empty() {
                    attributes[field] = json!({"requirements": requirements});
                }
            }
            spec["resourceAttributes"] = attributes;
        }
    }
    spec
}

fn remove_empty(object: &mut Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| ![Value::Null, json!(""), json!([]), json!({})].contains(value));
    }
}
