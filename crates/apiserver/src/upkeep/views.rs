//! Keeps the compiled views of authorization, flow control and admission in step with the cache, before any write is acknowledged.

use std::sync::Arc;

use skiff_value::Value;

use crate::api::Api;
use crate::storage;

pub(crate) fn connect(api: &Arc<Api>) {
    api.authorizer.look_in(Arc::<Api>::downgrade(api));
    for plural in [
        "roles",
        "clusterroles",
        "rolebindings",
        "clusterrolebindings",
    ] {
        let authorizer = api.authorizer.clone();
        follow(
            api,
            "rbac.authorization.k8s.io",
            plural,
            move |namespace, name, object| authorizer.observe(plural, namespace, name, object),
        );
    }
    for plural in ["prioritylevelconfigurations", "flowschemas"] {
        let flow = api.flow.clone();
        follow(
            api,
            "flowcontrol.apiserver.k8s.io",
            plural,
            move |_, name, object| flow.observe(plural, name, object),
        );
    }
    for plural in [
        "mutatingwebhookconfigurations",
        "validatingwebhookconfigurations",
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
    ] {
        let admission = api.admission.clone();
        follow(
            api,
            "admissionregistration.k8s.io",
            plural,
            move |_, name, object| admission.observe(plural, name, object),
        );
    }
}

fn follow(
    api: &Api,
    group: &str,
    plural: &str,
    view: impl Fn(&str, &str, Option<&Value>) + Send + Sync + 'static,
) {
    let Some(served) = api.registry.find_stored(group, plural).cloned() else {
        return;
    };
    api.store
        .observe(served.clone().collection(), move |old, new| {
            if let Some((namespace, name)) = new.or(old).map(|entry| served.split_key(&entry.key)) {
                view(
                    namespace,
                    name,
                    new.map(|entry| storage::parse(entry)).as_ref(),
                );
            }
        });
}
