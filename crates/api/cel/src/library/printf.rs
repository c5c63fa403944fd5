//! `'%s has %d'.format([...])`.

use super::call::{Call, Table, ok};
use super::standard::text_of;
use super::strings::quote;
use crate::error::{EvalError, Outcome, failure};
use crate::lexer::{skip, take_while};
use crate::meter::Meter;
use crate::program::{Node, Step};
use crate::value::{Data, Value};

pub(super) const TABLE: Table = &[("string::format(list<dyn>) string", format)];

fn format<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let mut rest = call.text(0);
    let mut arguments = call.at(1).items();
    let mut out = String::new();

    while let Some((verb, precision)) = next_clause(&mut rest, &mut out)? {
        let argument = arguments.next().ok_or_else(too_few_arguments)?;
        call.meter.build_text(precision)?;
        let text = clause(verb, precision, &argument, call.meter)?;
        call.meter.build_text(text.len())?;
        out += &text;
    }
    ok(out)
}

/// What Kubernetes checks when it compiles a call on a literal text with a literal list.
pub(crate) fn check(mut text: &str, arguments: &[Node]) -> Outcome<()> {
    let mut arguments = arguments.iter();
    while let Some((verb, _)) = next_clause(&mut text, &mut String::new())? {
        let argument = arguments.next().ok_or_else(too_few_arguments)?;
        let kinds: &[&str] = match verb {
            "s" if can_be_shown(argument) => continue,
            "d" | "o" => &["dyn", "int", "uint"],
            "f" | "e" => &["dyn", "double", "string"],
            "b" => &["dyn", "int", "uint", "bool"],
            "x" | "X" => &["dyn", "int", "uint", "string", "bytes"],
            _ => &[],
        };
        if !kinds.contains(&kind_of(argument)) {
            return Err(unfit(verb, kind_of(argument)));
        }
    }

    arguments.next().map_or(Ok(()), |_| {
        Err(failure("too many arguments supplied to string.format"))
    })
}

fn kind_of(argument: &Node) -> &'static str {
    if matches!(argument.step, Step::IfPresent) {
        "optional"
    } else {
        argument.ty.parts().0
    }
}

fn can_be_shown(argument: &Node) -> bool {
    match kind_of(argument) {
        "list" | "map" if matches!(argument.step, Step::List | Step::Map) => {
            argument.children.iter().all(can_be_shown)
        }
        "list" | "map" | "dyn" | "null_type" | "type" => true,
        kind => matches!(
            kind,
            "bool" | "bytes" | "double" | "duration" | "int" | "string" | "timestamp" | "uint"
        ),
    }
}

/// The verb and the precision of the next clause. The text before it goes to `out`.
fn next_clause<'t>(rest: &mut &'t str, out: &mut String) -> Outcome<Option<(&'t str, usize)>> {
    loop {
        *out += take_while(rest, |c| c != '%');
        if !skip(rest, "%") {
            return Ok(None);
        }
        if !skip(rest, "%") {
            break;
        }
        out.push('%');
    }

    let malformed = || failure("could not parse formatting clause");
    let precision = if skip(rest, ".") {
        take_while(rest, |c| c.is_ascii_digit())
    } else {
        "6"
    };
    let precision = precision.parse::<u16>().map_err(|_| malformed())?;
    let (verb, after) = rest.split_at_checked(1).ok_or_else(malformed)?;
    *rest = after;
    Ok(Some((verb, precision.into())))
}

fn too_few_arguments() -> EvalError {
    failure("format has more clauses than arguments")
}

fn unfit(verb: &str, kind: &str) -> EvalError {
    failure(format_args!(
        "error during formatting: the clause %{verb} cannot format a value of type {kind}"
    ))
}

fn clause(verb: &str, precision: usize, value: &Value, meter: &Meter) -> Outcome<String> {
    let whole = value.whole().unwrap_or_default();
    let sign = if whole < 0 { "-" } else { "" };
    let size = whole.unsigned_abs();

    Ok(match (verb, &value.0) {
        ("s", _) => shown(value, meter)?,
        ("d", Data::Int(_) | Data::Uint(_)) => whole.to_string(),
        ("b", Data::Bool(flag)) => u8::from(*flag).to_string(),
        ("b", Data::Int(_) | Data::Uint(_)) => format!("{sign}{size:b}"),
        ("o", Data::Int(_) | Data::Uint(_)) => format!("{sign}{size:o}"),
        ("x", Data::Int(_) | Data::Uint(_)) => format!("{sign}{size:x}"),
        ("x", Data::Str(_) | Data::String(_) | Data::Bytes(_)) => value
            .bytes()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect(),
        ("X", _) => clause("x", precision, value, meter)?.to_uppercase(),
        ("f" | "e", _) => {
            let number = match (&value.0, value.as_str()) {
                (Data::Double(number), _) => *number,
                (_, Some("NaN")) => f64::NAN,
                (_, Some("Infinity")) => f64::INFINITY,
                (_, Some("-Infinity")) => f64::NEG_INFINITY,
                _ => return Err(unfit(verb, value.kind())),
            };
            match verb {
                // Kubernetes takes this clause's precision for a width.
                "e" => format!("{:>precision$}", scientific(number)),
                _ if number.is_finite() => with_commas(format!("{number:.precision$}")),
                _ => scientific(number),
            }
        }
        _ => return Err(unfit(verb, value.kind())),
    })
}

/// As in print, such as `1.500000×10⁰³` or `∞`.
fn scientific(number: f64) -> String {
    const RAISED: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let text = format!("{number:.6e}");
    let Some((digits, exponent)) = text.split_once('e') else {
        return text.replace("inf", "∞");
    };

    let sign = if exponent.starts_with('-') { "⁻" } else { "" };
    let exponent = format!("{:0>2}", exponent.trim_start_matches('-'));
    let raised: String = exponent
        .bytes()
        .map(|digit| RAISED[usize::from(digit - b'0')])
        .collect();
    format!("{digits}×10{sign}{raised}")
}

/// Kubernetes writes `%f` in the manner of American English.
fn with_commas(mut number: String) -> String {
    let start = usize::from(number.starts_with('-'));
    let end = number.find('.').unwrap_or(number.len());
    (start + 1..=end)
        .rev()
        .step_by(3)
        .skip(1)
        .for_each(|at| number.insert(at, ','));
    number
}

fn shown(value: &Value, meter: &Meter) -> Outcome<String> {
    if !matches!(value.kind(), "list" | "map") {
        return text_of(value);
    }

    let inner = |value: &Value| match value.0 {
        Data::Double(number) if number.is_finite() => Ok(format!("{number:.6}")),
        Data::Double(_) => Ok(quote(&text_of(value)?)),
        Data::Bytes(_) => Ok(format!("b{}", quote(&text_of(value)?))),
        Data::Timestamp(..) | Data::Duration(_) => {
            Ok(format!("{}({})", value.kind(), quote(&text_of(value)?)))
        }
        _ => value
            .as_str()
            .map_or_else(|| shown(value, meter), |text| Ok(quote(text))),
    };

    let is_map = value.kind() == "map";
    let mut parts = Vec::new();
    for (key, item) in value.entries()? {
        let key = if is_map { inner(&key)? } else { String::new() };
        let item = inner(&item)?;
        meter.build_text(10 + key.len() + item.len())?;
        parts.push((key, item));
    }

    parts.sort_by(|a, b| a.0.cmp(&b.0));
    let parts: Vec<_> = parts
        .into_iter()
        .map(|(key, item)| {
            if is_map {
                format!("{key}:{item}")
            } else {
                item
            }
        })
        .collect();
    Ok(if is_map {
        format!("{{{}}}", parts.join(", "))
    } else {
        format!("[{}]", parts.join(", "))
    })
}
