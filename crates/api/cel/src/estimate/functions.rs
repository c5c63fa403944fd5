//! What one call costs at worst, and how large its result can be.

use skiff_release::Release;

use super::size::{Guess, Size, total};
use crate::changes::MATCHES_FUNCTION_COST;
use crate::cost::LIST_CALL;
use crate::lexer::Literal;
use crate::library::Overload;
use crate::program::Step;
use crate::schema::ELEMENT;

/// Rounded up, through a double.
fn scaled(size: u64, factor: f64) -> u64 {
    (size as f64 * factor).ceil() as u64
}

/// Of reading a text once.
fn pass(size: u64) -> u64 {
    scaled(size, 0.1)
}

/// The cost beside that of the operands. What is learnt of the result goes into `result`.
pub(super) fn cost<'a>(
    overload: &Overload,
    operands: &[Guess<'a>],
    result: &mut Guess<'a>,
    release: Release,
) -> u64 {
    let Some(first) = operands.first() else {
        return 1;
    };

    let last = operands.last().unwrap_or(first);
    let most = |index: usize| operands.get(index).map_or(0, |operand| operand.size().most);
    let takes = |index: usize| {
        overload
            .parameters
            .get(index)
            .map_or("", |parameter| parameter.parts().0)
    };
    let item = || {
        first
            .path
            .size_below(ELEMENT, first.schema)
            .unwrap_or(Size::UNKNOWN)
            .most
    };
    let search = || pass(total([most(0), 1])).saturating_mul(scaled(most(1), 0.25));

    let (cost, size) = match (overload.name, takes(0)) {
        // A sign belongs to its literal.
        ("-", "double") if operands.len() == 1 && matches!(first.node.step, Step::Literal(_)) => {
            (0, None)
        }
        ("[]", "list" | "map") => {
            result.path = first.path.then(ELEMENT);
            (1, first.entries.map(|[_, values]| values))
        }
        ("dyn", _) => {
            result.entries = first.entries;
            (1, first.size)
        }
        ("+", kind @ ("string" | "bytes" | "list")) => {
            result.entries = first.joint_entries(last);
            let size = Size {
                least: total([first.size().least, last.size().least]),
                most: total([most(0), most(1)]),
            };
            (if kind == "list" { 1 } else { pass(size.most) }, Some(size))
        }
        ("==", _) if first.node.ty == last.node.ty => match first.node.ty.parts().0 {
            "IP" | "CIDR" | "Quantity" | "Semver" => (1, None),
            "Format" => (pass(64), None),
            "URL" => (pass(last.size.map_or(1, |size| size.most)), None),
            _ => (pass(most(0).min(most(1))), None),
        },
        ("==" | "!=", _) | ("<" | "<=" | ">" | ">=", "string" | "bytes") => {
            (pass(most(0).min(most(1))), None)
        }
        ("in", _) if takes(1) == "list" => (scaled(most(1), 1.0), None),
        ("bytes", "string") => (pass(most(0)), Some(Size::up_to(most(0).wrapping_mul(4)))),
        ("strings.quote", _) => (
            pass(most(0)),
            Some(Size::up_to(most(0).wrapping_mul(2).wrapping_add(2))),
        ),
        ("string", "bytes") | ("url" | "lowerAscii" | "upperAscii" | "substring" | "trim", _) => {
            (pass(most(0)), Some(first.size()))
        }
        (
            "format" | "ip" | "isIP" | "cidr" | "isCIDR" | "quantity" | "isQuantity" | "semver"
            | "isSemver",
            "string",
        ) => (pass(most(0)), None),
        ("startsWith" | "endsWith", _) => (pass(most(1)), None),
        ("contains", _) => (pass(most(0)).saturating_mul(pass(most(1))), None),
        ("matches", _) if overload.is_method || release.has(MATCHES_FUNCTION_COST) => {
            (search(), None)
        }
        ("find" | "findAll", _) => (search(), Some(Size::up_to(most(0)))),
        ("validate", _) => (scaled(pass(most(1)), 32.0), None),
        ("ip.isCanonical", _) => (scaled(most(0), 0.2), None),
        (name @ ("containsIP" | "containsCIDR"), _) => {
            let parsing = if takes(1) == "string" {
                pass(most(1))
            } else {
                0
            };
            (
                total([if name == "containsIP" { 4 } else { 7 }, parsing]),
                None,
            )
        }
        ("replace", _) => (
            scaled(most(0), 0.2),
            operands
                .get(1)
                .map(|old| replaced(most(0), old.size().least, most(2))),
        ),
        ("split", _) => match last.node.step {
            Step::Literal(Literal::Int(limit)) => {
                (scaled(most(0), 0.2), Some(Size::up_to(limit as u64)))
            }
            _ => (scaled(most(0), 0.2), Some(Size::up_to(most(0)))),
        },
        ("join", _) => {
            let texts = if first.node.ty.parts().0 == "list" {
                most(0).saturating_mul(item())
            } else {
                0
            };
            let size = total([texts, most(1).saturating_mul(most(0).saturating_sub(1))]);
            (pass(size), Some(Size::up_to(size)))
        }
        (
            "slice"
            | "reverse"
            | "flatten"
            | "lists.range"
            | "sort"
            | "distinct"
            | "@sortByAssociatedKeys",
            _,
        ) => {
            let (size, factor) = list_result(overload, operands);
            (
                total([scaled(size.most, factor), LIST_CALL as u64]),
                Some(size),
            )
        }
        ("includes", _) if first.node.ty.parts().1.is_empty() => (most(0), None),
        ("includes" | "isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf", _) => {
            match first.node.ty.parts().1 {
                [ty] if matches!(ty.parts().0, "string" | "bytes") => {
                    (most(0).saturating_mul(total([1, pass(item())])), None)
                }
                [_] => (most(0), None),
                _ => (pass(most(0)), None),
            }
        }
        (name @ ("sets.contains" | "sets.intersects" | "sets.equivalent"), _) => {
            let rounds = if name == "sets.equivalent" { 2.0 } else { 1.0 };
            (
                total([scaled(most(0).saturating_mul(most(1)), rounds), 1]),
                None,
            )
        }
        _ => (1, None),
    };

    result.size = size.into_iter().chain(result.size).reduce(Size::union);
    cost
}

/// What Kubernetes takes for the size of a new list, and its cost for each item.
fn list_result(overload: &Overload, operands: &[Guess]) -> (Size, f64) {
    let exactly = |size| Size {
        least: size,
        most: size,
    };
    let literal = |index: usize, otherwise: u64| match operands[index].node.step {
        Step::Literal(Literal::Int(number)) => number.try_into().unwrap_or(0),
        _ => otherwise,
    };
    let list = operands[0].size();

    match (overload.name, operands) {
        ("slice", _) => (
            exactly(literal(2, list.most).wrapping_sub(literal(1, 0))),
            1.0,
        ),
        ("lists.range", _) => (exactly(literal(0, u64::MAX)), 1.0),
        ("flatten", [_, _]) => (list, literal(1, u64::MAX) as f64),
        ("flatten" | "reverse", _) => (list, 1.0),
        // Sorting compares each key with each, and the number of those pairs passes for the size too.
        _ => {
            let last = operands.len() - 1;
            let keys = operands[last].size();
            let pairs = Size {
                least: keys.least.saturating_mul(keys.least),
                most: keys.most.saturating_mul(keys.most),
            };

            let mut key_types = overload.parameters[last].parts().1.iter();
            let is_text = key_types.any(|ty| matches!(ty.name(), "string" | "bytes"));
            (pairs, if is_text { 2.1 } else { 2.0 })
        }
    }
}

fn replaced(text: u64, shortest_old: u64, longest_new: u64) -> Size {
    Size::up_to(match shortest_old {
        0 => total([total([text, 1]).saturating_mul(longest_new), text]),
        _ if longest_new <= shortest_old => text,
        _ => text.div_ceil(shortest_old).saturating_mul(longest_new),
    })
}
