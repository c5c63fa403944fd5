//! The rules for what the apiserver calls: admission webhooks, conversion webhooks and the
//! servers behind APIServices.

use serde_json::{Value, json};
use skiff_runtime::{Resource, Selector};

use super::analyzer::{Analyzer, FindingCount};
use super::cache::ReadError;
use super::diagnosis::{Cause, Phase, Recovery};
use super::model::{Object, items, text};
use super::paths::walk;
use super::routing::{lacking_port, offers};
use crate::kinds::{
    API_SERVICES, DEFINITIONS, NAMESPACES, NODES, SERVICES, WEBHOOK_CONFIGURATIONS,
};
use crate::wording::some;

const CONVERSION: &str = "spec.conversion.webhook.clientConfig";

/// Whether calls to a Service can arrive.
enum Backend {
    /// As far as the cluster's objects show.
    Serving,
    Unknown(&'static str),
    /// Only simulated pods are behind it.
    Simulated,
    /// Why not, the fix, and what the Service's own rules have found.
    Down(String, String, FindingCount),
}

/// Something that the apiserver calls through a Service.
struct Callee<'c> {
    reason: &'static str,
    /// The setting of a profile that stands in for it.
    setting: &'static str,
    title: String,
    /// What happens while it cannot be called.
    effect: &'c str,
    service: &'c Value,
}

impl<'f> Analyzer<'f> {
    /// They lie in no namespace, but are the business of the one that serves them.
    pub(super) fn extensions_served_from(&mut self, namespace: &str) {
        let [mutating, validating] = &WEBHOOK_CONFIGURATIONS;
        let users: [(&Resource, &str); 4] = [
            (mutating, "webhooks[].clientConfig"),
            (validating, "webhooks[].clientConfig"),
            (&API_SERVICES, "spec"),
            (&DEFINITIONS, CONVERSION),
        ];

        let mut others = Vec::new();
        for (resource, path) in users {
            for object in self.cache.list(resource, "").unwrap_or_default() {
                let configs = walk(&object.value, path);
                if configs
                    .iter()
                    .any(|(_, it)| it["service"]["namespace"] == namespace)
                {
                    self.examine(object);
                } else if self.reaches(object, namespace) {
                    others.push(object);
                }
            }
        }

        // One that is served from elsewhere is no fault of this namespace, but may get in its way.
        let causes = self.aside(|analyzer| others.into_iter().for_each(|it| analyzer.examine(it)));
        let lasting = causes
            .into_iter()
            .filter(|it| it.recovery != Recovery::Underway);
        for cause in lasting.filter(|it| it.chain.is_empty()) {
            self.add_note(format!("{}; see skiff why {}", cause.detail, cause.place));
        }
    }

    /// Whether it can fail a request in the namespace.
    fn reaches(&self, extension: &Object, namespace: &str) -> bool {
        let labels = self
            .cache
            .get(&NAMESPACES, "", namespace)
            .map(|it| &it.metadata.labels);
        let can_refuse = |webhook: &Value| {
            let selector = skiff_runtime::from_serde::<Selector>(&webhook["namespaceSelector"])
                .unwrap_or_default();
            webhook["failurePolicy"] != "Ignore" && labels.is_ok_and(|it| selector.matches(it))
        };

        extension.condition("Available")["status"] == "False"
            || items(&extension["webhooks"]).iter().any(can_refuse)
    }

    /// Looks at the APIServices of the groups that a controller says it cannot reach.
    pub(super) fn api_services(&mut self, is_meant: impl Fn(&str) -> bool) -> FindingCount {
        let all = self.cache.list(&API_SERVICES, "").unwrap_or_default();
        let meant = all.iter().filter(|it| is_meant(text(&it["spec"]["group"])));
        self.count_findings(|analyzer| meant.for_each(|it| analyzer.examine(it)))
    }

    pub(super) fn webhooks(&mut self, configuration: &Object) {
        let mut reported = Vec::new();
        for webhook in items(&configuration["webhooks"]) {
            let is_ignored = webhook["failurePolicy"] == "Ignore";
            let resources = walk(webhook, "rules[].resources[]");
            let resources = some(resources.iter().map(|(_, it)| text(it)), 3);
            let effect = match is_ignored {
                true => format!("requests for {resources} pass unchecked"),
                false => format!("requests for {resources} are refused"),
            };

            let title = format!("webhook {}", text(&webhook["name"]));
            let cause = self.webhook(title, &webhook["clientConfig"], &effect);
            match cause.filter(|cause| !reported.contains(&cause.key)) {
                Some(cause) if is_ignored => self.report_if_named(cause),
                Some(cause) => {
                    reported.push(cause.key.clone());
                    self.report(cause);
                }
                None => {}
            }
        }
    }

    pub(super) fn definition(&mut self, definition: &Object) {
        // With one version there is nothing to convert.
        if items(&definition["spec"]["versions"]).len() > 1 {
            for (_, config) in walk(&definition.value, CONVERSION) {
                let effect = "its objects can be read and written in their stored version only";
                let cause = self.webhook("its conversion webhook".into(), config, effect);
                cause.into_iter().for_each(|cause| self.report(cause));
            }
        }
        self.conditions(
            definition,
            &[&definition["status"]],
            FindingCount::default(),
        );
    }

    pub(super) fn api_service(&mut self, api: &Object) {
        let available = api.condition("Available");
        let service = &api["spec"]["service"];
        if available["reason"] == "StandIn" {
            return self.note(format!("has a stand-in: {}", text(&available["message"])));
        }
        if available["status"] == "True" || service.is_null() {
            return;
        }

        let callee = Callee {
            reason: "APIServiceUnavailable",
            setting: "apiServices",
            title: format!("the server of {}", text(&api["spec"]["group"])),
            effect: "its API fails and no namespace can be deleted",
            service,
        };
        let backend = self.backend_state(service);
        let cause = self.unreachable(&callee, backend).unwrap_or_else(|| {
            let detail = format!(
                "{} is not available: {}",
                callee.title,
                text(&available["message"])
            );
            let fix = format!(
                "read the log of the pods behind Service {}, and check caBundle",
                name_of(service)
            );
            match available.is_null() {
                true => Phase::Admission.underway(callee.reason, detail),
                false => Phase::Admission
                    .cause(callee.reason, detail, fix)
                    .with_recovery(Recovery::Maybe),
            }
        });
        self.report(cause);
    }

    fn webhook(&mut self, title: String, config: &Value, effect: &str) -> Option<Cause> {
        let Some(service) = config.get("service") else {
            self.cannot_judge(format!(
                "{title} is called at a URL, and only a call shows whether that answers"
            ));
            return None;
        };

        let callee = Callee {
            reason: "WebhookUnreachable",
            setting: "webhooks",
            title,
            effect,
            service,
        };
        let backend = self.backend_state(service);
        if !matches!(backend, Backend::Serving) || !text(&config["caBundle"]).is_empty() {
            return self.unreachable(&callee, backend);
        }

        let detail = format!(
            "{} has no caBundle, so its certificate is not trusted and {effect}",
            callee.title
        );
        let fix = "set clientConfig.caBundle, or check the Job or injector that should have";
        let cause = Phase::Admission.cause("WebhookUntrusted", detail, fix);
        Some(
            cause
                .with_recovery(Recovery::Unlikely)
                .shared_as(name_of(service)),
        )
    }

    fn unreachable(&mut self, callee: &Callee, backend: Backend) -> Option<Cause> {
        let Callee { title, effect, .. } = callee;
        let service = name_of(callee.service);

        let (why, fix, found) = match backend {
            Backend::Serving => return None,
            Backend::Unknown(why) => {
                self.cannot_judge(format!("{title} is behind Service {service}, {why}"));
                return None;
            }
            Backend::Simulated
                if self
                    .cache
                    .simulation()
                    .is_some_and(|it| it.stands_in_for(callee.setting)) =>
            {
                let why = format!("only simulated pods serve Service {service}");
                self.note(format!("has a stand-in: {why}, so calls to it are skipped"));
                return None;
            }
            Backend::Simulated => (
                format!("only simulated pods serve Service {service}"),
                format!(
                    "start skiff with --profile charts, which stands in for it, \
                     or run the server and pass --service-route {service}=HOST:PORT"
                ),
                FindingCount::default(),
            ),
            Backend::Down(why, fix, found) => (why, fix, found),
        };

        let recovery = match found {
            FindingCount {
                faults: 0,
                all: 1..,
            } => Recovery::Underway,
            _ => Recovery::Unlikely,
        };
        let detail = format!("{title} cannot be called, so {effect}: {why}");
        let mut cause = Phase::Admission.cause(callee.reason, detail, fix);

        // All that one Service should serve is one finding.
        cause.key = format!("unserved {service} {why}");
        Some(cause.with_recovery(recovery).symptom(found.faults > 0))
    }

    fn backend_state(&mut self, reference: &Value) -> Backend {
        let name = name_of(reference);
        if self.cache.simulation().is_some_and(|it| it.routes(&name)) {
            return Backend::Unknown("which --service-route sends to a server outside the cluster");
        }

        let down = |why: String, fix: &str| Backend::Down(why, fix.into(), FindingCount::default());
        let service = match self.cache.get(
            &SERVICES,
            text(&reference["namespace"]),
            text(&reference["name"]),
        ) {
            Ok(service) if service["spec"]["type"] == "ExternalName" => {
                return Backend::Unknown("which leads out of the cluster");
            }
            Ok(service) => service,
            Err(ReadError::Unknown) => return Backend::Unknown("which cannot be read"),
            Err(ReadError::NotFound) => {
                let fix = "correct the Service's name, or install its server; \
                           if that is gone for good, delete what still names it";
                return down(format!("Service {name} does not exist"), fix);
            }
        };

        let port = reference.get("port").cloned().unwrap_or(json!(443));
        if !offers(service, &port) {
            let why = format!("it names {}", lacking_port(service, &port));
            return down(why, "name one of the Service's ports");
        }

        let Ok(endpoints) = self.ready_endpoints(&service.metadata) else {
            return Backend::Unknown("whose endpoints cannot be read");
        };
        if endpoints.is_empty() {
            let found = self.count_findings(|analyzer| analyzer.examine(service));
            let fix = format!("bring its pods back: skiff why {}", service.address());
            return Backend::Down(format!("Service {name} has no ready endpoint"), fix, found);
        }

        let is_simulated = |endpoint: &&Value| {
            let node = self.cache.find(&NODES, "", text(&endpoint["nodeName"]));
            node.is_ok_and(Object::is_simulated)
        };
        match endpoints.iter().all(is_simulated) {
            true => Backend::Simulated,
            false => Backend::Serving,
        }
    }
}

fn name_of(service: &Value) -> String {
    format!("{}/{}", text(&service["namespace"]), text(&service["name"]))
}
