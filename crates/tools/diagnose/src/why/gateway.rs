//! The rules for Gateway API: routes with their parents and backends, listeners, and the grants
//! that a reference to another namespace needs.

use serde_json::{Value, json};
use skiff_runtime::Selector;

use super::advice::{meant, set_field};
use super::analyzer::Analyzer;
use super::diagnosis::{Cause, Phase};
use super::links::Reference;
use super::model::{Object, items, text};
use super::paths::walk;
use crate::kinds::{GATEWAY_GROUP, NAMESPACES};
use crate::wording::some;

const BACKENDS: [&str; 3] = [
    "spec.rules[].backendRefs[]",
    "spec.rules[].filters[].requestMirror.backendRef",
    "spec.rules[].backendRefs[].filters[].requestMirror.backendRef",
];
/// Where the kinds of this API keep conditions, besides the usual place.
const STATUSES: [&str; 3] = [
    "status.parents[]",
    "status.listeners[]",
    "status.ancestors[]",
];

impl<'f> Analyzer<'f> {
    /// `has_fault` says that a reference of the table is broken.
    pub(super) fn gateway_object(&mut self, object: &'f Object, has_fault: bool) {
        let kind = &object.resource.kind;
        let found = self.count_findings(|analyzer| {
            analyzer.certificates(object);
            if kind.ends_with("Route") {
                analyzer.route(object);
            }
        });

        // The controller's conditions would only say the same again.
        if has_fault || found.faults > 0 || kind == "ReferenceGrant" {
            return;
        }

        let parts = STATUSES.iter().flat_map(|path| walk(&object.value, path));
        let mut statuses = vec![&object["status"]];
        statuses.extend(parts.map(|(_, status)| status));
        let owned = self.count_findings(|analyzer| _ = analyzer.owned(&object.metadata));
        if !self.conditions(object, &statuses, owned) {
            self.unconfirmed(object, "no controller has reported on it");
        }
    }

    fn certificates(&mut self, gateway: &Object) {
        for secret in Reference::within(gateway, "spec.listeners[].tls.certificateRefs[]", "Secret")
        {
            if self.require(gateway, &secret) {
                self.grant(gateway, &secret);
            }
        }
    }

    fn route(&mut self, route: &'f Object) {
        for backend in BACKENDS
            .iter()
            .flat_map(|path| Reference::within(route, path, "Service"))
        {
            if backend.value["weight"] != 0 {
                self.backend(route, &backend, "port");
                self.grant(route, &backend);
            }
        }

        let parents = Reference::within(
            route,
            "spec.parentRefs[]",
            "Gateway.gateway.networking.k8s.io",
        );
        if parents.is_empty() {
            let detail = "it has no parentRefs, so no traffic reaches it";
            self.report(Phase::Controller.cause(
                "NoParent",
                detail,
                "name a Gateway in spec.parentRefs",
            ));
        }
        for reference in &parents {
            if self.require(route, reference)
                && reference.group == GATEWAY_GROUP
                && let Ok(parent) = self.fetch(reference)
            {
                let refusal = self.refusal_by(parent, route, reference);
                refusal.into_iter().for_each(|cause| self.report(cause));
                self.examine(parent);
            }
        }
    }

    /// Why none of the parent's listeners takes the route, if none does.
    fn refusal_by(&self, parent: &Object, route: &Object, reference: &Reference) -> Option<Cause> {
        let label = parent.label();
        let refuse = |reason, detail: String, fix: String| {
            Some(Phase::Controller.cause(reason, detail, fix))
        };

        let mut listeners = match named_listeners(parent, route, reference) {
            Ok(listeners) => listeners,
            Err((detail, fix)) => return refuse("NoMatchingParent", detail, fix),
        };

        let kind = &route.resource.kind;
        listeners.retain(|listener| takes_kind(listener, kind));
        if listeners.is_empty() {
            let detail = format!("no listener that it names on {label} takes {kind}s");
            return refuse(
                "NotAllowedByListeners",
                detail,
                "name a listener whose protocol suits the route".into(),
            );
        }

        let namespace = &route.metadata.namespace;
        listeners.retain(|listener| self.takes_namespace(parent, listener, namespace));
        if listeners.is_empty() {
            let detail =
                format!("the listeners of {label} take no routes from namespace {namespace}");
            let fix = format!(
                "ask the owner of {} to admit the namespace in allowedRoutes",
                parent.address()
            );
            return refuse("NotAllowedByListeners", detail, fix);
        }

        let hostnames = items(&route["spec"]["hostnames"]);
        let shares_host = |listener: &&Value| {
            let own = listener["hostname"].as_str();
            own.is_none_or(|own| hostnames.iter().any(|it| hostnames_meet(own, text(it))))
        };
        if !hostnames.is_empty() && !listeners.iter().any(shares_host) {
            let served = some(listeners.iter().map(|it| text(&it["hostname"])), 5);
            let detail = format!("{label} serves {served}, and none of the route's hostnames");
            return refuse(
                "NoMatchingListenerHostname",
                detail,
                "correct spec.hostnames".into(),
            );
        }
        None
    }

    fn takes_namespace(&self, parent: &Object, listener: &Value, namespace: &str) -> bool {
        let allowed = &listener["allowedRoutes"]["namespaces"];
        match text(&allowed["from"]) {
            "All" => true,
            "Selector" => {
                let selector =
                    skiff_runtime::from_serde::<Selector>(&allowed["selector"]).unwrap_or_default();
                let found = self.cache.get(&NAMESPACES, "", namespace).ok();
                found.is_none_or(|it| selector.matches(&it.metadata.labels))
            }
            _ => *parent.metadata.namespace == *namespace,
        }
    }

    /// Reports a reference to another namespace that no ReferenceGrant there allows.
    fn grant(&mut self, user: &Object, reference: &Reference) {
        let home = &*user.metadata.namespace;
        let Reference {
            group,
            kind,
            namespace,
            name,
            ..
        } = *reference;
        if namespace == home {
            return;
        }

        let grants = self.cache.kind(GATEWAY_GROUP, "ReferenceGrant");
        let Ok((resource, grants)) =
            grants.and_then(|it| Ok((&it.resource, self.cache.list(&it.resource, namespace)?)))
        else {
            return self.cannot_judge(format!(
                "the ReferenceGrants of namespace {namespace} cannot be read"
            ));
        };

        let from = json!({"group": GATEWAY_GROUP, "kind": user.resource.kind, "namespace": home});
        let covers = |to: &Value| {
            to["group"] == group && to["kind"] == kind && to.get("name").is_none_or(|it| it == name)
        };
        let allows = |grant: &Object| {
            items(&grant["spec"]["from"]).contains(&from)
                && items(&grant["spec"]["to"]).iter().any(covers)
        };
        if grants.iter().any(allows) {
            return;
        }

        let grant = json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"generateName": format!("from-{home}-"), "namespace": namespace},
            "spec": {"from": [from], "to": [{"group": group, "kind": kind, "name": name}]},
        });
        let grant = grant.to_string().replace('\'', r"'\''");
        let detail =
            format!("no ReferenceGrant in namespace {namespace} lets it use {kind} {name} there");
        let fix = format!(
            "if the owner of {namespace} agrees, grant it: echo '{grant}' | kubectl create -f -"
        );
        let cause = Phase::Controller.cause("RefNotPermitted", detail, fix);
        self.report(cause.shared_as(format!("{from} {kind} {namespace}/{name}")));
    }
}

/// The listeners that a parent reference picks, or why it picks none and the fix.
fn named_listeners<'p>(
    parent: &'p Object,
    route: &Object,
    reference: &Reference,
) -> Result<Vec<&'p Value>, (String, String)> {
    let all = items(&parent["spec"]["listeners"]);
    let mut listeners: Vec<_> = all.iter().collect();
    for (own, theirs) in [("sectionName", "name"), ("port", "port")] {
        let wanted = &reference.value[own];
        listeners.retain(|it| wanted.is_null() || it[theirs] == *wanted);
        if wanted.is_null() || !listeners.is_empty() {
            continue;
        }

        let pointer = reference.pointer.replace("/name", &format!("/{own}"));
        let fix = match meant(text(wanted), all.iter().map(|it| text(&it["name"]))) {
            Some(right) => set_field(
                route,
                &format!("correct the {own} to {right}"),
                &pointer,
                json!(right),
            ),
            None => format!("set {own} to one of them"),
        };

        let offered = some(all.iter().map(|it| &it[theirs]), 5);
        let label = parent.label();
        return Err((
            format!("{label} has no listener with the {theirs} {wanted}, only {offered}"),
            fix,
        ));
    }
    Ok(listeners)
}

fn takes_kind(listener: &Value, kind: &str) -> bool {
    let listed = items(&listener["allowedRoutes"]["kinds"]);
    if !listed.is_empty() {
        return listed.iter().any(|it| it["kind"] == kind);
    }

    match text(&listener["protocol"]) {
        "HTTP" | "HTTPS" => matches!(kind, "HTTPRoute" | "GRPCRoute"),
        "TLS" => matches!(kind, "TLSRoute" | "TCPRoute"),
        "TCP" => kind == "TCPRoute",
        "UDP" => kind == "UDPRoute",
        // An implementation's own protocol.
        _ => true,
    }
}

/// Either may start with `*`, which stands for one or more labels.
fn hostnames_meet(one: &str, other: &str) -> bool {
    let covers = |wide: &str, narrow: &str| {
        wide.strip_prefix('*')
            .is_some_and(|end| narrow.ends_with(end))
    };
    one == other || covers(one, other) || covers(other, one)
}
