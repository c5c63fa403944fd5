//! The names, lists, selectors and configurations that the device kinds share.

use std::collections::HashSet;

use skiff_cel::DeviceSelector;
use skiff_meta::names;
use skiff_schema::{Scalar, Type};

use crate::Cursor;
use crate::engine::expressions::report_compile_error;
use crate::storage::source::validate_driver_name;

/// The limit of most lists.
pub(super) const MAX_ITEMS: usize = 32;
const MAX_TEXT_BYTES: usize = 10 * 1024;

/// The items of a list that may have at most this many.
pub(super) fn bounded(list: Cursor<'_>, most: usize) -> impl Iterator<Item = Cursor<'_>> {
    list.at_most(most);
    list.items()
}

/// [`bounded`], for items that must differ in the field `key`.
pub(super) fn keyed<'a>(
    list: Cursor<'a>,
    most: usize,
    key: &'static str,
) -> impl Iterator<Item = Cursor<'a>> {
    let mut seen = HashSet::new();
    bounded(list, most).inspect(move |item| _ = item.get(key).unique(&mut seen))
}

/// [`bounded`], for strings that must differ.
pub(super) fn distinct(list: Cursor<'_>, most: usize) -> impl Iterator<Item = Cursor<'_>> {
    let mut seen = HashSet::new();
    bounded(list, most).inspect(move |item| _ = item.unique(&mut seen))
}

pub(super) fn validate_selectors(selectors: Cursor) {
    for cel in bounded(selectors, MAX_ITEMS)
        .map(|selector| selector.get("cel"))
        .filter(|cel| cel.require())
    {
        let expression = cel.get("expression");
        if !expression.at_most(MAX_TEXT_BYTES) {
            continue;
        }
        match DeviceSelector::compile(expression.str()) {
            Ok(selector) if selector.is_too_costly() => {
                expression.forbidden("too complex, exceeds cost limit")
            }
            Ok(_) => {}
            Err(error) => report_compile_error(expression, &error),
        }
    }
}

pub(super) fn validate_configuration(configuration: Cursor) {
    let opaque = configuration.get("opaque");
    if opaque.require() {
        validate_driver_name(opaque.get("driver"));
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
pub(super) fn validate_attribute_name(place: Cursor, name: &str) {
    let (domain, identifier) = name
        .split_once('/')
        .map_or((None, name), |(domain, rest)| (Some(domain), rest));
    // Kubernetes checks nothing in a name with more slashes.
    if identifier.contains('/') {
        return;
    }

    match domain {
        Some("") => place.required("the domain must not be empty"),
        Some(domain) => validate_driver_name(
            Cursor::new(&domain.into(), &Type::Scalar(Scalar::String)).placed(place),
        ),
        None => {}
    }

    if identifier.is_empty() {
        return place.required("the name must not be empty");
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
