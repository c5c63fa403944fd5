//! Namespace, whose `spec.finalizers` keep it until its content is gone.

use skiff_merge::Ownable;
use skiff_meta::names;

use crate::engine::defaults::Defaulter;
use crate::engine::metadata::validate_finalizer_domain;
use crate::engine::strategy::Validate;
use crate::{
    Column, Context, Cursor, Editor, Handler, Property, Resource, Rules, Strategy, Subresource,
};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Defaulter::Rule("core.v1.Namespace", label_with_name),
    Defaulter::Value("core.v1.NamespaceStatus", "phase", r#""Active""#),
];

pub(super) fn resource() -> Resource {
    let finalize = Validate(|new, _| {
        new.at("spec.finalizers")
            .items()
            .for_each(validate_finalizer)
    });
    let finalize = Handler::Update(Rules::new(finalize, Ownable::Except(&["status"])));
    Resource::new("v1", "Namespace", "namespaces", Namespace)
        .cluster_scoped()
        .short_names(&["ns"])
        .named_by(names::dns_label)
        .properties(&[
            Property::ReturnsDeleted,
            Property::NoDeleteCollection,
            Property::KeptParsed,
        ])
        .status(Validate(validate_phase), &["spec"])
        .with(Subresource::new("finalize", finalize).verbs(&["update"]))
        .selectable(&["status.phase"])
        .columns([
            Column::name(),
            Column::text("Status", "Active or Terminating.", "status.phase", ""),
            Column::age(),
        ])
}

fn label_with_name(namespace: &mut Editor) {
    let name = namespace.at("metadata.name").value().clone();
    if name.is_string() {
        namespace.put("metadata.labels", "kubernetes.io/metadata.name", name);
    }
}

struct Namespace;

impl Strategy for Namespace {
    fn prepare_create(&self, new: &mut Editor, _: &Context) {
        if !new
            .at("spec.finalizers")
            .strings()
            .any(|name| name == "kubernetes")
        {
            new.push("spec.finalizers", "kubernetes");
        }
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        new.copy("spec.finalizers", old);
    }

    fn validate(&self, new: Cursor, _: Option<Cursor>, _: &Context) {
        let finalizers = new.at("spec.finalizers");
        finalizers
            .items()
            .for_each(|finalizer| validate_finalizer(finalizer.placed(finalizers)));
    }

    fn begin_deletion(&self, namespace: &mut Editor) {
        namespace.set("status.phase", "Terminating");
        namespace.clear("metadata.deletionGracePeriodSeconds");
    }

    fn holds_deletion(&self, namespace: Cursor) -> bool {
        namespace.at("spec.finalizers").is_set()
    }
}

fn validate_finalizer(finalizer: Cursor) {
    finalizer.check(names::qualified_name);
    validate_finalizer_domain(finalizer);
}

fn validate_phase(new: Cursor, _: Option<Cursor>) {
    let phase = new.at("status.phase").rooted("status.Phase");
    let deleted = new.at("metadata.deletionTimestamp");
    match (phase.str(), deleted.is_set()) {
        ("Active", false) | ("Terminating", true) => {}
        (_, false) => phase.invalid("must be 'Active' until the namespace is deleted"),
        (_, true) => phase.invalid("must be 'Terminating' once the namespace is deleted"),
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn only_finalize_changes_the_finalizers() {
        let main = Sample::new("v1 namespaces", json!({}));
        let finalize = Sample::new("v1 namespaces finalize", json!({}));
        let emptied = json!({"metadata": {"labels": null}, "spec": {"finalizers": null}});
        let kept = main.updated(emptied.clone());
        assert_eq!(
            json!([kept["metadata"]["labels"], kept["spec"], kept["status"]]),
            json!([{"kubernetes.io/metadata.name": "a"}, {"finalizers": ["kubernetes"]}, {"phase": "Active"}])
        );
        assert_eq!(finalize.updated(emptied)["spec"], json!({}));
        main.check_creates(&[(
            json!({"spec": {"finalizers": ["mine"]}}),
            &["spec.finalizers: Invalid"],
        )]);
        finalize.check_updates(&[(
            json!({"spec": {"finalizers": ["mine"]}}),
            &["spec.finalizers[0]: Invalid"],
        )]);
        Sample::new("v1 namespaces status", json!({})).check_updates(&[(
            json!({"status": {"phase": "Terminating"}}),
            &["status.Phase: Invalid"],
        )]);
    }
}
