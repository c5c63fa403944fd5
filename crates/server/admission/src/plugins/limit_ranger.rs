//! Holds pods and claims to the LimitRanges of their namespace, and fills in the containers' default resources.

use std::sync::Arc;

use skiff_meta::{BigQuantity, Quantity, Status};
use skiff_rules::requests;
use skiff_schema::{Cursor, PlainEditor};
use skiff_value::{Map, Value};

use super::{AdmissionResult, CLAIMS, PODS, Plugin, quantity};
use crate::types::{CLAIM, POD};
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(mutate),
    validate: Some(validate),
    ..Plugin::new("LimitRanger", &[PODS, CLAIMS])
};

const ANNOTATION: &str = "kubernetes.io/limit-ranger";
/// A refusal lists no more than this many.
const MAX_BREACHES: usize = 50;

/// The ranges that bear on a request. A pod's resources change only through `resize`.
fn ranges(request: &Request) -> Result<Vec<Arc<Value>>, Status> {
    let updated = request.is(
        Operation::Update,
        if request.is_for(PODS) { "resize" } else { "" },
    );
    let applies = request.is(Operation::Create, "")
        || (updated
            && !Cursor::metadata(request.old())
                .get("deletionTimestamp")
                .is_set());

    if applies {
        request
            .cluster
            .try_list("", "limitranges", request.namespace)
    } else {
        Ok(Vec::new())
    }
}

fn mutate(request: &Request, pod: &mut Value, _: &Config) -> AdmissionResult {
    if request.is_for(PODS) {
        ranges(request)?
            .iter()
            .for_each(|range| fill_defaults(request, pod, range));
    }
    Ok(())
}

/// The `limits` of a LimitRange.
fn limits(range: &Value) -> impl Iterator<Item = Cursor<'_>> {
    Cursor::of(range, "core.v1.LimitRange")
        .at("spec.limits")
        .items()
}

/// The `default` or the `defaultRequest` that a range has for containers.
fn container_defaults(range: &Value, field: &'static str) -> Map {
    limits(range)
        .filter(|limit| limit.get("type").str() == "Container")
        .flat_map(|limit| limit.get(field).entries())
        .map(|(resource, amount)| (resource.into(), amount.value().clone()))
        .collect()
}

fn fill_defaults(request: &Request, pod: &mut Value, range: &Value) {
    let sides = [
        (
            "resources.requests",
            "request",
            container_defaults(range, "defaultRequest"),
        ),
        (
            "resources.limits",
            "limit",
            container_defaults(range, "default"),
        ),
    ];
    let lists = [
        ("spec.containers", "container"),
        ("spec.initContainers", "init container"),
    ];

    let mut pod = PlainEditor::of(pod, POD);
    let mut changes = Vec::new();
    for (list, noun) in lists {
        for (index, mut container) in pod.items(list).enumerate() {
            for (field, side, defaults) in &sides {
                let filled = fill_missing(&mut container, field, defaults);
                for resource in &filled {
                    request.sets(format_args!("{list}[{index}].{field}.{resource}"));
                }
                if !filled.is_empty() {
                    let name = container.at("name").str();
                    changes.push(format!("{} {side} for {noun} {name}", filled.join(", ")));
                }
            }
        }
    }

    if !changes.is_empty() {
        request.sets(format_args!("metadata.annotations[{ANNOTATION}]"));
        let summary = format!("LimitRanger plugin set: {}", changes.join("; "));
        pod.put("metadata.annotations", ANNOTATION, summary);
    }
}

/// Returns the resources that got their default.
fn fill_missing<'d>(
    container: &mut PlainEditor,
    field: &'static str,
    defaults: &'d Map,
) -> Vec<&'d str> {
    let mut filled = Vec::new();
    for (resource, amount) in defaults {
        if !container.at(field).key(resource).is_set() {
            container.put(field, resource, amount.clone());
            filled.push(resource.as_str());
        }
    }
    filled
}

fn validate(request: &Request, object: &Value) -> AdmissionResult {
    for range in ranges(request)? {
        let mut breaches = Vec::new();
        for limit in limits(&range) {
            if request.is_for(PODS) {
                check_pod(limit, Cursor::of(object, POD).get("spec"), &mut breaches);
            } else {
                check_claim(limit, Cursor::of(object, CLAIM).get("spec"), &mut breaches);
            }
        }

        match breaches.as_slice() {
            [] => {}
            [one] => return Err(request.forbidden(object, one)),
            many => return Err(request.forbidden(object, format!("[{}]", many.join(", ")))),
        }
    }
    Ok(())
}

fn check_pod(limit: Cursor, spec: Cursor, breaches: &mut Vec<String>) {
    match limit.get("type").str() {
        "Container" => {
            for container in spec
                .get("containers")
                .items()
                .chain(spec.get("initContainers").items())
            {
                check(
                    limit,
                    |side, resource| amount_in(container, side, resource),
                    breaches,
                );
            }
        }
        "Pod" => check(
            limit,
            |side, resource| requests::for_limit_range(spec.value(), side, resource),
            breaches,
        ),
        _ => {}
    }
}

/// Only a claim's requests count.
fn check_claim(limit: Cursor, spec: Cursor, breaches: &mut Vec<String>) {
    if limit.get("type").str() == "PersistentVolumeClaim" {
        let requested =
            |side, resource: &str| amount_in(spec, side, resource).filter(|_| side == "requests");
        check(limit, requested, breaches);
    }
}

/// From the `resources` of a container, or of the spec of a pod or a claim.
fn amount_in(holder: Cursor, side: &'static str, resource: &str) -> Option<BigQuantity> {
    quantity(holder.get("resources").get(side).key(resource))
}

/// `amount` gives the `requests` or the `limits` of a resource.
fn check(
    limit: Cursor,
    amount: impl Fn(&'static str, &str) -> Option<BigQuantity>,
    breaches: &mut Vec<String>,
) {
    let kind = limit.get("type").str();
    let is_claim = kind == "PersistentVolumeClaim";
    for rule in ["min", "max", "maxLimitRequestRatio"] {
        for (resource, bound) in limit.get(rule).entries() {
            let Some(bound) = quantity(bound).map(|bound| bound.rounded()) else {
                continue;
            };
            let request = (
                "request",
                amount("requests", resource).map(|amount| amount.rounded()),
            );
            let limit = (
                "limit",
                amount("limits", resource).map(|amount| amount.rounded()),
            );

            let usage =
                |word, breach| format!("{word} {resource} usage per {kind} is {bound}{breach}");
            let found = match rule {
                "min" => breach([request, limit], |amount| amount < bound)
                    .map(|breach| usage("minimum", breach)),
                "max" => {
                    let sides = if is_claim {
                        [request, limit]
                    } else {
                        [limit, request]
                    };
                    breach(sides, |amount| amount > bound).map(|breach| usage("maximum", breach))
                }
                _ if is_claim => continue,
                _ => ratio_breach(request.1, limit.1, bound).map(|breach| {
                    format!(
                        "{resource} max limit to request ratio per {kind} is {bound}, but {breach}"
                    )
                }),
            };

            // Kubernetes compares 64-bit integers here. A larger amount overflows, mostly to 0, and may fail any rule.
            let oversized = [Some(bound), request.1, limit.1]
                .into_iter()
                .flatten()
                .find(|it| !it.fits_int64(0));
            let unchecked = |amount| {
                format!(
                    "{rule} of {resource} per {kind} cannot be checked: {amount} does not fit in 64 bits"
                )
            };
            let breach = found.or_else(|| oversized.map(unchecked));
            breaches.extend(
                breach.filter(|breach| breaches.len() < MAX_BREACHES && !breaches.contains(breach)),
            );
        }
    }
}

/// The first side must be given, and neither may be out of bounds.
fn breach(
    sides: [(&str, Option<Quantity>); 2],
    is_out: impl Fn(Quantity) -> bool,
) -> Option<String> {
    if let [(side, None), _] = sides {
        return Some(format!(".  No {side} is specified"));
    }
    sides.into_iter().find_map(|(side, amount)| {
        amount
            .filter(|amount| is_out(*amount))
            .map(|amount| format!(", but {side} is {amount}"))
    })
}

fn ratio_breach(
    request: Option<Quantity>,
    limit: Option<Quantity>,
    bound: Quantity,
) -> Option<String> {
    let fits_milli = [request, limit, Some(bound)]
        .into_iter()
        .flatten()
        .all(|amount| amount.fits_int64(-3));
    let count = |amount: Option<Quantity>| {
        amount.map_or(
            0,
            if fits_milli {
                Quantity::milli
            } else {
                Quantity::whole
            },
        )
    };

    match (count(request), count(limit)) {
        (0, _) => Some("no request is specified or request is 0".to_owned()),
        (_, 0) => Some("no limit is specified or limit is 0".to_owned()),
        (request, limit) => {
            let ratio = limit as f64 / request as f64;
            let is_over = if bound.fits_int64(-3) {
                ratio * 1000.0 > bound.milli() as f64
            } else {
                ratio > bound.whole() as f64
            };
            is_over.then(|| format!("provided ratio is {ratio:.6}"))
        }
    }
}
