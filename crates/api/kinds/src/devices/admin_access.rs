//! Administrative access to devices, which only a namespace with the right label may ask for or be given.

use crate::{Context, Cursor};

const LABEL: &str = "resource.kubernetes.io/admin-access";

/// Kubernetes reports a template's requests at the path of a claim's, and leaves out `exactly`.
pub(super) fn validate_requests(requests: Cursor, context: &Context) {
    let requests = requests.rooted("spec.devices.requests");
    let holders = requests.items().map(|it| it.get("exactly").placed(it));
    validate(holders, context);
}

/// An allocation that already has the access keeps it.
pub(super) fn validate_results(new: Cursor, old: Cursor, context: &Context) {
    if !old.items().any(|result| result.get("adminAccess").bool()) {
        validate(new.items(), context);
    }
}

fn validate<'a>(holders: impl Iterator<Item = Cursor<'a>>, context: &Context) {
    let wanted = holders
        .map(|holder| holder.get("adminAccess"))
        .find(|access| access.bool());
    if let Some(access) = wanted.filter(|_| (context.namespace_labels)()[LABEL] != "true") {
        access.forbidden(format_args!(
            "admin access to devices requires the `{LABEL}: true` label on the containing namespace"
        ));
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::LABEL;
    use crate::engine::testing::Sample;

    #[test]
    fn admin_access_needs_the_label_on_the_namespace() {
        let spec = |admin| json!({"spec": {"devices": {"requests": [{"name": "a", "exactly": {"deviceClassName": "a", "adminAccess": admin}}]}}});
        let result =
            json!({"request": "a", "driver": "a", "pool": "a", "device": "a", "adminAccess": true});
        let allocated = json!({"status": {"allocation": {"devices": {"results": [result]}}}});
        for (label, is_refused) in [("true", false), ("yes", true)] {
            let sample =
                |path, body| Sample::new(path, body).with_namespace_labels(json!({LABEL: label}));
            let [asked, given] = [
                "spec.devices.requests[0].adminAccess: Forbidden",
                "status.allocation.devices.results[0].adminAccess: Forbidden",
            ]
            .map(|finding| Vec::from_iter(is_refused.then_some(finding)));
            sample("resource.k8s.io/v1 resourceclaims", spec(false))
                .check_creates(&[(spec(true), &asked)]);
            sample(
                "resource.k8s.io/v1 resourceclaimtemplates",
                json!({"spec": spec(true)}),
            )
            .check_creates(&[(json!({}), &asked)]);
            sample("resource.k8s.io/v1 resourceclaims status", spec(false))
                .check_updates(&[(allocated.clone(), &given)]);
        }
    }
}
