//! The names, selectors, configurations and conditions that the device kinds share.

use std::collections::HashSet;

use skiff_cel::{DeviceSelector, Dialect};
use skiff_meta::names;
use skiff_release::Release;
use skiff_schema::{Scalar, Type};

use super::changes;
use super::lists::{MAX_ITEMS, bounded};
use crate::Cursor;
use crate::engine::expressions::report_compile_error;
use crate::storage::source::validate_driver_name;

const MAX_TEXT_BYTES: usize = 10 * 1024;

pub(super) fn validate_selectors(selectors: Cursor, release: Release) {
    for cel in bounded(selectors, MAX_ITEMS, release)
        .map(|selector| selector.get("cel"))
        .filter(|cel| cel.require())
    {
        let expression = cel.get("expression");
        if !expression.at_most(MAX_TEXT_BYTES) {
            continue;
        }

        match DeviceSelector::compile(expression.str(), Dialect::of_new(release)) {
            Ok(selector) if selector.is_too_costly() => {
                expression.forbidden("too complex, exceeds cost limit")
            }
            Ok(_) => {}
            Err(error) => report_compile_error(expression, &error),
        }
    }
}

pub(super) fn validate_configuration(configuration: Cursor, release: Release) {
    let opaque = configuration.get("opaque");
    if opaque.require() {
        validate_driver_name(opaque.get("driver"), release);
        validate_opaque(opaque.get("parameters"));
    }
}

/// JSON that only a driver understands.
pub(super) fn validate_opaque(data: Cursor) {
    let sent = data.value().as_object().and_then(skiff_value::Map::text);
    if !data.is_set() {
        data.required("");
    } else if sent.map_or_else(|| data.value().to_string().len(), str::len) > MAX_TEXT_BYTES {
        data.too_long(MAX_TEXT_BYTES);
    } else if !data.value().is_object() {
        data.invalid("must be a valid JSON object");
    }
}

pub(super) fn validate_pool_name(name: Cursor) {
    if name.require() {
        name.at_most(253);
        name.str()
            .split('/')
            .for_each(|part| _ = name.check_text(part, names::dns_subdomain));
    }
}

/// The name of an attribute or a capacity: an identifier, perhaps behind a driver's domain.
pub(super) fn validate_attribute_name(place: Cursor, name: &str, release: Release) {
    let (domain, identifier) = name
        .split_once('/')
        .map_or((None, name), |(domain, rest)| (Some(domain), rest));
    // Kubernetes checks nothing in a name with more slashes.
    if identifier.contains('/') {
        return;
    }

    let is_revised = release.has(changes::EMPTY_ATTRIBUTES_INVALID);
    let report_empty = |why: &str| {
        if is_revised {
            place.invalid_as("", why);
        } else {
            place.required(why);
        }
    };

    match domain {
        Some("") => report_empty("the domain must not be empty"),
        Some(domain) => validate_driver_name(
            Cursor::new(&domain.into(), &Type::Scalar(Scalar::String)).placed(place),
            release,
        ),
        None => {}
    }

    if identifier.is_empty() {
        return report_empty("the name must not be empty");
    }
    if identifier.len() > 32 {
        place.too_long(32);
    }

    let is_word = identifier
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_word || identifier.starts_with(|c: char| c.is_ascii_digit()) {
        place.invalid_as(
            identifier,
            "must consist of letters, digits and '_', and not start with a digit",
        );
    }
}

/// For a device or for its allocation.
pub(super) fn validate_binding_conditions(owner: Cursor, release: Release) {
    let successes = owner.get("bindingConditions");
    let failures = owner.get("bindingFailureConditions");

    for (list, other) in [(successes, failures), (failures, successes)] {
        for condition in bounded(list, 4, release) {
            condition.check(names::qualified_name);
        }

        let mut seen = HashSet::new();
        for condition in list.items() {
            condition.unique(&mut seen);
        }

        if other.is_set() && !list.is_set() {
            list.invalid("bindingConditions and bindingFailureConditions need each other");
        }
    }

    let awaited: HashSet<_> = successes.strings().collect();
    for failure in failures.items().filter(|it| awaited.contains(it.str())) {
        failure.invalid("must not also be in bindingConditions");
    }
}
