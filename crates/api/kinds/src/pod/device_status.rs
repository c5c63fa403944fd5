//! What a pod's status says about its devices: their claims and their health.

use std::collections::{HashMap, HashSet};

use skiff_meta::names;
use skiff_release::Release;

use super::changes;
use crate::Cursor;

pub(super) fn validate(status: Cursor, spec: Cursor, release: Release) {
    validate_claims(
        status.get("resourceClaimStatuses"),
        spec.get("resourceClaims"),
        release,
    );

    let extended = status.get("extendedResourceClaimStatus");
    if extended.is_set() {
        validate_extended_claim(extended, spec, release);
    }

    for (statuses, containers) in [
        ("containerStatuses", "containers"),
        ("initContainerStatuses", "initContainers"),
    ] {
        validate_health(
            status.get(statuses),
            spec.get(containers),
            extended,
            release,
        );
    }

    for container in status.get("ephemeralContainerStatuses").items() {
        if let Some(health) = container.get("allocatedResourcesStatus").if_set() {
            health.forbidden("must not be specified in container status");
        }
    }
}

fn validate_claims(statuses: Cursor, claims: Cursor, release: Release) {
    let declared: HashSet<_> = claims
        .items()
        .map(|claim| claim.get("name").str())
        .collect();

    let mut seen = HashSet::new();
    for status in statuses.items() {
        let name = status.get("name");
        let claim = status.get("resourceClaimName");
        if !declared.contains(name.str()) {
            name.invalid("must match the name of an entry in `spec.resourceClaims`");
        }
        name.unique(&mut seen);

        if claim.is_set() {
            let is_at_field = release.has(changes::CLAIM_NAME_CAUSE_AT_FIELD);
            claim
                .placed(if is_at_field { claim } else { name })
                .check(names::dns_subdomain);
        }
    }
}

fn by_name<'a>(containers: impl Iterator<Item = Cursor<'a>>) -> HashMap<&'a str, Cursor<'a>> {
    containers.map(|it| (it.get("name").str(), it)).collect()
}

/// The claim that the scheduler made for the extended resources that containers request.
fn validate_extended_claim(claim: Cursor, spec: Cursor, release: Release) {
    let mappings = claim.get("requestMappings");
    mappings.require_because("at least one request mapping is required");
    claim
        .get("resourceClaimName")
        .require_valid(names::dns_subdomain);

    let containers = by_name(
        spec.get("initContainers")
            .items()
            .chain(spec.get("containers").items()),
    );
    let key_length = if release.has(changes::MAPPINGS_KEYED_BY_REQUEST) {
        3
    } else {
        2
    };

    let mut seen = HashSet::new();
    for mapping in mappings.items() {
        let name = mapping.get("containerName");
        let resource = mapping.get("resourceName");
        let request = mapping.get("requestName");

        // Kubernetes leaves the mapping out of this path.
        request
            .placed(claim.child("requestName"))
            .check(names::dns_label);
        match containers.get(name.str()) {
            None => name.invalid("must name a container or init container of the pod"),
            Some(container) if requested(*container, resource.str()).is_set() => {}
            Some(_) => resource.invalid("must name a resource that the container requests"),
        }

        let key = &[name, resource, request][..key_length];
        if !seen.insert(Vec::from_iter(key.iter().map(|part| part.str()))) {
            key.iter().for_each(|part| part.duplicate());
        }
    }
}

fn requested<'a>(container: Cursor<'a>, resource: &str) -> Cursor<'a> {
    container.at("resources.requests").key(resource)
}

fn validate_health(statuses: Cursor, containers: Cursor, extended: Cursor, release: Release) {
    let mut named = None;
    for status in statuses.items() {
        let reports = status.get("allocatedResourcesStatus");
        if !reports.is_set() {
            continue;
        }

        let named = named.get_or_insert_with(|| by_name(containers.items()));
        let container = named.get(status.get("name").str());
        let claims = container
            .map(|it| claim_names(*it, extended, release))
            .unwrap_or_default();

        for report in reports.items() {
            let name = report.get("name");
            match (container, name.str().strip_prefix("claim:")) {
                (Some(_), Some(claim)) if !claims.contains(claim) => {
                    name.invalid("must match one of the container's resource claims")
                }
                (Some(container), None) if !requested(*container, name.str()).is_set() => {
                    name.invalid("must match one of the container's resource requests")
                }
                _ => {}
            }

            validate_devices(report.get("resources"));
        }
    }
}

/// Each claim that the container uses, as `CLAIM` or `CLAIM/REQUEST`.
fn claim_names(container: Cursor, extended: Cursor, release: Release) -> HashSet<String> {
    let own = container.at("resources.claims").items().map(|claim| {
        let name = claim.get("name").str();
        match claim.get("request").str() {
            "" => name.to_owned(),
            request => format!("{name}/{request}"),
        }
    });

    let backs_container = |mapping: &Cursor| {
        let amount = requested(container, mapping.get("resourceName").str());
        release.has(changes::HEALTH_OF_EXTENDED_CLAIMS)
            && mapping.get("containerName").same(container.get("name"))
            && amount.quantity().sign() != 0
    };
    let claim = extended.get("resourceClaimName").str();
    let mappings = extended
        .get("requestMappings")
        .items()
        .filter(backs_container);

    own.chain(mappings.map(|mapping| format!("{claim}/{}", mapping.get("requestName").str())))
        .collect()
}

fn validate_devices(devices: Cursor) {
    let mut ids = HashSet::new();
    for device in devices.items() {
        device.get("resourceID").unique(&mut ids);
        device
            .get("health")
            .one_of(&["Healthy", "Unhealthy", "Unknown"]);

        if let Some(message) = device.get("message").if_set() {
            message.require_because("must be non-empty if specified");
            message.at_most(1024);
        }
    }
}
