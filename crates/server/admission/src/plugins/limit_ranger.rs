//! Holds pods and claims to the LimitRanges of their namespace, and fills in the containers' default resources.

use std::sync::Arc;

use skiff_auth::json::{items, text};
use skiff_meta::{BigQuantity, Quantity, Status};
use skiff_rules::requests;
use skiff_value::{Map, Text, Value, json};

use super::{CLAIMS, PODS, Plugin, Verdict, items_mut, quantity};
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(mutate),
    validate: Some(validate),
    ..Plugin::new("LimitRanger", &[PODS, CLAIMS])
};

/// A refusal lists no more than this many.
const MAX_BREACHES: usize = 50;

/// The ranges that bear on a request. A pod's resources change only through `resize`.
fn ranges(request: &Request) -> Result<Vec<Arc<Value>>, Status> {
    let updated = request.is(
        Operation::Update,
        if request.is_for(PODS) { "resize" } else { "" },
    );
    let applies = request.is(Operation::Create, "")
        || (updated && request.old()["metadata"]["deletionTimestamp"].is_null());
    if applies {
        request
            .cluster
            .try_list("", "limitranges", request.namespace)
    } else {
        Ok(Vec::new())
    }
}

fn entries(map: &Value) -> impl Iterator<Item = (&Text, &Value)> {
    map.as_object().into_iter().flatten()
}

fn mutate(request: &Request, pod: &mut Value, _: &Config) -> Verdict {
    if request.is_for(PODS) {
        ranges(request)?
            .iter()
            .for_each(|range| fill_defaults(request, pod, range));
    }
    Ok(())
}

fn fill_defaults(request: &Request, pod: &mut Value, range: &Value) {
    let defaults = |field| {
        let limits = items(&range["spec"]["limits"])
            .iter()
            .filter(|limit| limit["type"] == "Container");
        limits
            .flat_map(|limit| entries(&limit[field]))
            .map(|(name, amount)| (name.clone(), amount.clone()))
            .collect::<Map>()
    };
    let sides = [
        ("requests", "request", defaults("defaultRequest")),
        ("limits", "limit", defaults("default")),
    ];
    let mut notes = Vec::new();
    for (list, noun) in [
        ("containers", "container"),
        ("initContainers", "init container"),
    ] {
        for (index, container) in items_mut(&mut pod["spec"], list).iter_mut().enumerate() {
            for (field, side, defaults) in &sides {
                let mut filled = Vec::new();
                for (resource, amount) in defaults {
                    let slot = &mut container["resources"][field][resource];
                    if slot.is_null() {
                        *slot = amount.clone();
                        request.sets(format_args!(
                            "spec.{list}[{index}].resources.{field}.{resource}"
                        ));
                        filled.push(resource.as_str());
                    }
                }
                if !filled.is_empty() {
                    notes.push(format!(
                        "{} {side} for {noun} {}",
                        filled.join(", "),
                        text(&container["name"])
                    ));
                }
            }
        }
    }
    if !notes.is_empty() {
        request.sets(format_args!(
            "metadata.annotations[kubernetes.io/limit-ranger]"
        ));
        pod["metadata"]["annotations"]["kubernetes.io/limit-ranger"] =
            json!(format!("LimitRanger plugin set: {}", notes.join("; ")));
    }
}

fn validate(request: &Request, object: &Value) -> Verdict {
    let spec = &object["spec"];
    for range in ranges(request)? {
        let mut breaches = Vec::new();
        for limit in items(&range["spec"]["limits"]) {
            match (text(&limit["type"]), request.is_for(PODS)) {
                ("Container", true) => {
                    for container in items(&spec["containers"])
                        .iter()
                        .chain(items(&spec["initContainers"]))
                    {
                        check(
                            limit,
                            |side, resource| quantity(&container["resources"][side][resource]),
                            &mut breaches,
                        );
                    }
                }
                ("Pod", true) => check(
                    limit,
                    |side, resource| requests::for_limit_range(spec, side, resource),
                    &mut breaches,
                ),
                ("PersistentVolumeClaim", false) => {
                    let requested = |side: &str, resource: &str| {
                        quantity(&spec["resources"][side][resource]).filter(|_| side == "requests")
                    };
                    check(limit, requested, &mut breaches);
                }
                _ => {}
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

/// `amount` gives the `requests` or the `limits` of a resource.
fn check(
    limit: &Value,
    amount: impl Fn(&str, &str) -> Option<BigQuantity>,
    breaches: &mut Vec<String>,
) {
    let kind = text(&limit["type"]);
    let is_claim = kind == "PersistentVolumeClaim";
    for rule in ["min", "max", "maxLimitRequestRatio"] {
        for (resource, bound) in entries(&limit[rule]) {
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
            let verdict = match rule {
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
            let breach = verdict.or_else(|| oversized.map(unchecked));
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
