//! APIService.

use skiff_meta::{names, time};
use skiff_value::json;

use crate::engine::defaults::Defaulter;
use crate::engine::strategy::Validate;
use crate::{Column, Context, Cursor, Editor, Resource, Strategy};

pub(super) const DEFAULTS: &[Defaulter] = &[Defaulter::Value(
    "apiregistration.v1.ServiceReference",
    "port",
    "443",
)];

pub(super) fn resource() -> Resource {
    super::resource(
        "apiregistration.k8s.io",
        "APIService",
        "apiservices",
        ApiService,
    )
    .named_by(names::path_segment)
    .status(Validate(validate_status), &["spec", "metadata"])
    .columns([
        Column::name(),
        Column::new("Service", "The Service that answers for this API.", service),
        Column::new("Available", "Whether it answers.", availability),
        Column::age(),
    ])
}

fn service(object: Cursor) -> String {
    let service = object.at("spec.service");
    if service.is_set() {
        format!(
            "{}/{}",
            service.get("namespace").str(),
            service.get("name").str()
        )
    } else {
        "Local".into()
    }
}

fn availability(object: Cursor) -> String {
    let Some(condition) = super::condition(object, "Available") else {
        return "Unknown".into();
    };
    match (condition.get("status").str(), condition.get("reason").str()) {
        (status @ "True", _) | (status, "") => status.into(),
        (status, reason) => format!("{status} ({reason})"),
    }
}

struct ApiService;

impl Strategy for ApiService {
    fn prepare_create(&self, new: &mut Editor, context: &Context) {
        if !new.at("spec.service").is_set() {
            let available = json!({
                "type": "Available", "status": "True", "lastTransitionTime": time::format(context.now),
                "reason": "Local", "message": "Served by this apiserver itself",
            });
            new.push("status.conditions", available);
        }
    }

    fn validate(&self, new: Cursor, _: Option<Cursor>, _: &Context) {
        let spec = new.get("spec");
        super::validate_name(new, "spec.version");
        if spec.get("group").is_zero() && spec.get("version").str() != "v1" {
            spec.get("group")
                .required("only v1 may have an empty group");
        }
        spec.get("group").check_if_given(names::dns_subdomain);
        spec.get("version").check(names::dns_1035_label);
        spec.get("groupPriorityMinimum").between(1, 20_000);
        spec.get("versionPriority").between(1, 1000);

        let service = spec.get("service");
        let bundle = spec.get("caBundle");
        let insecure = spec.get("insecureSkipTLSVerify");
        if !service.is_set() {
            for field in [bundle, insecure]
                .into_iter()
                .filter(|field| !field.is_zero())
            {
                field.invalid("may not be set for a local APIService");
            }
            return;
        }

        service.get("namespace").require();
        service.get("name").require();
        service.get("port").between(1, 65535);
        if insecure.bool() && !bundle.is_zero() {
            insecure.invalid("may not be true if caBundle is present");
        }
    }
}

fn validate_status(new: Cursor, _: Option<Cursor>) {
    new.at("status.conditions")
        .items()
        .for_each(|it| _ = it.get("status").one_of(&["True", "False", "Unknown"]));
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn a_local_service_is_available_and_named_for_its_api() {
        let spec = json!({"group": "a.io", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1});
        let sample = Sample::new(
            "apiregistration.k8s.io/v1 apiservices",
            json!({"metadata": {"name": "v1.a.io"}, "spec": spec}),
        );
        assert_eq!(
            sample.created()["status"]["conditions"][0]["reason"],
            "Local"
        );
        sample.check_creates(&[
            (
                json!({"spec": {"version": "v2"}}),
                &["metadata.name: Invalid"],
            ),
            (
                json!({"spec": {"insecureSkipTLSVerify": true}}),
                &["spec.insecureSkipTLSVerify: Invalid"],
            ),
            (
                json!({"spec": {"service": {"name": "a"}}}),
                &["spec.service.namespace: Required"],
            ),
        ]);
    }
}
