//! What Kubernetes charges for a call, by the sizes of its operands.

use skiff_release::Release;

use crate::changes::{AFFIX_COST, MATCHES_FUNCTION_COST};
use crate::error::Outcome;
use crate::library::Overload;
use crate::meter::Meter;
use crate::value::{Data, Opaque, Value};

/// What a literal costs, beside its parts.
pub(crate) const NEW_LIST: usize = 10;
pub(crate) const NEW_MAP: usize = 30;
pub(crate) const NEW_MESSAGE: usize = 40;
/// Of a call that makes a list, beside what depends on sizes.
pub(crate) const LIST_CALL: usize = NEW_LIST + 1;
/// This lets an expression make two checks.
const AUTHORIZER_CHECK: usize = 350_000;

/// The cost of a node, beside that of its children.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// Charged whenever the node is reached.
    pub(crate) fixed: usize,
    /// Charged once its operands are known.
    pub(crate) price: Price,
}

impl Cost {
    pub(super) fn fixed(fixed: usize) -> Self {
        Cost {
            fixed,
            price: Price::Free,
        }
    }

    pub(super) fn priced(price: Price) -> Self {
        Cost { fixed: 0, price }
    }
}

/// How the cost of a call follows from its values.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Price {
    #[default]
    Free,
    /// Free too, since Kubernetes works it out when it compiles.
    Constant,
    /// Free too: `in` over constants, which Kubernetes makes a set of.
    Lookup,
    /// The variable of `optMap` or `optFlatMap`: its first reading evaluates the receiver again, and takes its value.
    Unwrapping,
    Unit,
    /// A field or an index: one unit, unless it gives an empty optional.
    Selection,
    /// This many passes over the first operand.
    Passes(u8),
    /// Two passes over the result.
    Join,
    /// A pass over the second operand.
    Affix,
    /// A pass over the smaller operand, or one unit for the values of Kubernetes' libraries.
    Equality,
    /// A pass over the smaller operand.
    Comparison,
    /// A pass over both operands.
    Concatenation,
    /// A pass over the text for each over what is looked for.
    Substring,
    /// A pass over the text for every four characters of the pattern.
    Pattern,
    /// A unit for each item of the second operand.
    Membership,
    /// A new list, and a unit for each of its items.
    ListResult,
    /// A new list, and a unit for each item of the receiver and each level.
    Flatten,
    /// A new list, and two units for each pair of items of the last operand.
    Sort,
    /// A visit to everything in the first operand.
    Traversal,
    /// This many units for each pair of elements.
    Pairs(u8),
    /// `containsIP` or `containsCIDR`.
    Network {
        takes_range: bool,
        parses: bool,
    },
    /// `validate` of a named format.
    Format,
    /// The label or field selector of an authorization check.
    Selector,
    /// The authorization check itself.
    Check,
}

impl Price {
    /// Of a call that the types leave these overloads for.
    pub(super) fn of(overloads: &[&Overload], release: Release) -> Price {
        let overload = overloads[0];
        // Kubernetes prices CEL's own functions by overload, so one that is chosen at run time costs one unit:
        // `object.a + object.b` does in a policy, however long the strings are.
        let takes = |index: usize| match overload.parameters.get(index) {
            Some(parameter) if overloads.len() == 1 => parameter.parts().0,
            _ => "",
        };

        match (overload.name, takes(0)) {
            ("==", _) => Price::Equality,
            ("!=", _) | ("<" | "<=" | ">" | ">=", "string" | "bytes") => Price::Comparison,
            ("+", "string" | "bytes") => Price::Concatenation,
            ("in", _) if takes(1) == "list" => Price::Membership,

            ("bytes", "string") | ("string", "bytes") => Price::Passes(1),
            ("startsWith" | "endsWith", _) if release.has(AFFIX_COST) => Price::Affix,
            ("startsWith" | "endsWith" | "format" | "strings.quote", _) => Price::Passes(1),
            ("lowerAscii" | "upperAscii" | "substring" | "trim" | "jsonpatch.escapeKey", _) => {
                Price::Passes(1)
            }
            (
                "url" | "cidr" | "isIP" | "isCIDR" | "quantity" | "isQuantity" | "semver"
                | "isSemver",
                _,
            ) => Price::Passes(1),
            ("ip", "string") => Price::Passes(1),
            ("replace" | "split" | "ip.isCanonical", _) => Price::Passes(2),
            ("join", _) => Price::Join,
            ("contains", _) => Price::Substring,
            ("matches" | "find" | "findAll", _) if overload.is_method => Price::Pattern,
            ("matches", _) if release.has(MATCHES_FUNCTION_COST) => Price::Pattern,

            ("slice" | "reverse", "list") | ("lists.range", _) => Price::ListResult,
            ("flatten", "list") => Price::Flatten,
            ("sort" | "distinct" | "@sortByAssociatedKeys", "list") => Price::Sort,
            ("includes" | "isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf", _) => {
                Price::Traversal
            }
            ("sets.contains" | "sets.intersects", _) => Price::Pairs(1),
            ("sets.equivalent", _) => Price::Pairs(2),

            (name @ ("containsIP" | "containsCIDR"), _) => Price::Network {
                takes_range: name == "containsCIDR",
                parses: takes(1) == "string",
            },
            ("validate", _) => Price::Format,
            ("fieldSelector" | "labelSelector", _) => Price::Selector,
            ("check", _) => Price::Check,
            _ => Price::Unit,
        }
    }

    /// Charges what the operands tell, so that a call that costs too much is never made.
    pub(crate) fn charge_before(self, operands: &[Value], meter: &Meter) -> Outcome<()> {
        let size = |index: usize| size(&operands[index], usize::MAX);

        meter.charge(match self {
            Price::Free | Price::Constant | Price::Lookup => return Ok(()),
            Price::Unwrapping | Price::Selection | Price::Join | Price::ListResult => return Ok(()),
            Price::Unit => 1,

            Price::Passes(count) => pass(size(0).saturating_mul(count.into())),
            Price::Equality if matches!(operands[0].0, Data::Library(_)) => 1,
            Price::Equality | Price::Comparison => pass(smaller_size(&operands[0], &operands[1])),
            Price::Concatenation => pass(size(0).saturating_add(size(1))),
            Price::Substring => pass(size(0)).saturating_mul(pass(size(1))),
            Price::Pattern => pass(size(0) + 1).saturating_mul(size(1).div_ceil(4)),
            Price::Affix => pass(size(1)),

            Price::Membership => size(1),
            Price::Flatten => {
                let levels = operands.get(1).and_then(Value::whole);
                let levels = levels.and_then(|it| it.try_into().ok()).unwrap_or(1);
                size(0).saturating_mul(levels).saturating_add(LIST_CALL)
            }
            Price::Sort => all_pairs(&operands[operands.len() - 1]).saturating_add(LIST_CALL),
            Price::Traversal => traversal(&operands[0], meter)?,
            Price::Pairs(units) => size(0)
                .saturating_mul(units.into())
                .saturating_mul(size(1))
                .saturating_add(1),

            Price::Network {
                takes_range,
                parses,
            } => {
                let masking = if takes_range { pass(size(0)) + 1 } else { 0 };
                let parsing = if parses { pass(size(1)) } else { 0 };
                pass(2 * size(0)) + masking + parsing
            }
            Price::Format => pass(size(1) + 1) * format_weight(&operands[0]),
            // A list, and a list and a structure for each requirement that two characters could spell.
            Price::Selector => pass(size(1)) + 10 + 50 * size(1).div_ceil(2),
            Price::Check => AUTHORIZER_CHECK,
        })
    }

    /// Charges what depends on the result, of which a call that failed has none.
    pub(crate) fn charge_after(self, result: Option<&Value>, meter: &Meter) -> Outcome<()> {
        match self {
            Price::Selection if !result.is_some_and(Value::is_empty_optional) => meter.charge(1),
            Price::ListResult => meter.charge(result.map_or(1, Value::len) + LIST_CALL),
            Price::Join => meter.charge(pass(2 * result.map_or(1, |text| size(text, usize::MAX)))),
            _ => Ok(()),
        }
    }
}

/// Of comparing each item of a list with each. Text costs a little more.
fn all_pairs(list: &Value) -> usize {
    let is_text = list
        .item(0)
        .is_some_and(|first| matches!(first.kind(), "string" | "bytes"));
    let factor = if is_text { 2.1 } else { 2.0 };
    (list.len().saturating_mul(list.len()) as f64 * factor) as usize
}

/// Of reading a text once.
fn pass(size: usize) -> usize {
    size.div_ceil(10)
}

/// In characters, bytes or elements. The counting of characters may stop once it has reached `enough`.
fn size(value: &Value, enough: usize) -> usize {
    if let Some(text) = value.as_str() {
        return text[..text.ceil_char_boundary(enough.saturating_mul(4))]
            .chars()
            .count();
    }

    match &value.0 {
        Data::Bytes(bytes) => bytes.len(),
        Data::Array(..)
        | Data::List(..)
        | Data::Chain(..)
        | Data::Joined(_)
        | Data::Object(..)
        | Data::Map(..) => value.len(),
        Data::Optional(_, Some(held)) => size(held, enough),
        Data::Library(opaque) => match &**opaque {
            Opaque::Ip(ip) if ip.is_ipv4() => 4,
            Opaque::Ip(_) => 16,
            Opaque::Cidr(cidr) => cidr.prefix_len().div_ceil(8).into(),
            _ => 1,
        },
        _ => 1,
    }
}

/// A long text is not read through to compare it with a short one.
fn smaller_size(left: &Value, right: &Value) -> usize {
    if let (Some(left), Some(right)) = (left.as_str(), right.as_str()) {
        let bytes = left.len().min(right.len());
        if left.as_bytes()[..bytes].is_ascii() && right.as_bytes()[..bytes].is_ascii() {
            return bytes;
        }
    }

    // Count in growing steps until one of the two ends.
    let mut enough = 64;
    loop {
        let smaller = size(left, enough).min(size(right, enough));
        if smaller < enough {
            return smaller;
        }
        enough *= 16;
    }
}

/// Unlike elsewhere, text counts in bytes here and is rounded down.
fn traversal(value: &Value, meter: &Meter) -> Outcome<usize> {
    meter.work(1)?;
    match value.kind() {
        "string" | "bytes" => Ok(value.bytes().len() / 10),
        "list" => value.items().map(|item| traversal(&item, meter)).sum(),
        "map" => value
            .entries()?
            .map(|(key, item)| Ok(traversal(&key, meter)? + traversal(&item, meter)?))
            .sum(),
        _ => Ok(1),
    }
}

/// Kubernetes prices a format as a pattern of four times this length.
fn format_weight(format: &Value) -> usize {
    let Data::Library(opaque) = &format.0 else {
        return 0;
    };
    let Opaque::Format(name) = **opaque else {
        return 0;
    };

    match name
        .trim_start_matches("format.")
        .trim_end_matches("Prefix")
    {
        "dns1123Label" | "dns1035Label" => 8,
        "labelValue" => 10,
        "dns1123Subdomain" | "qualifiedName" => 15,
        "byte" => 21,
        "uri" => 276,
        _ => 18,
    }
}
