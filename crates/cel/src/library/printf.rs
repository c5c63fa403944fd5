//! `'%s has %d'.format([...])`.

use super::standard::{go_exponent, text_of};
use super::strings::quote;
use super::{Call, Table, ok};
use crate::error::{Outcome, failure};
use crate::lexer::{skip, take_while};
use crate::meter::Meter;
use crate::value::{Data, Value};

pub(super) const TABLE: Table = &[("string::format(list<dyn>) string", format)];

fn format<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let (mut rest, mut arguments, mut out) = (call.text(0), call.at(1).items(), String::new());
    loop {
        out += take_while(&mut rest, |c| c != '%');
        if !skip(&mut rest, "%") {
            return ok(out);
        }
        if skip(&mut rest, "%") {
            out.push('%');
            continue;
        }
        let malformed = || failure("could not parse formatting clause");
        let precision = if skip(&mut rest, ".") { take_while(&mut rest, |c| c.is_ascii_digit()) } else { "6" };
        let precision = precision.parse::<u8>().map_err(|_| malformed())?;
        let (verb, after) = rest.split_at_checked(1).ok_or_else(malformed)?;
        rest = after;
        let argument = arguments.next().ok_or_else(|| failure("format has more clauses than arguments"))?;
        let text = clause(verb, precision.into(), &argument, call.meter)?;
        call.meter.charge_bytes(text.len())?;
        out += &text;
    }
}

fn clause(verb: &str, precision: usize, value: &Value, meter: &Meter) -> Outcome<String> {
    let whole = value.whole().unwrap_or_default();
    let (sign, size) = (if whole < 0 { "-" } else { "" }, whole.unsigned_abs());
    Ok(match (verb, &value.0) {
        ("s", _) => shown(value, meter)?,
        ("d", Data::Int(_) | Data::Uint(_)) => whole.to_string(),
        ("b", Data::Bool(flag)) => u8::from(*flag).to_string(),
        ("b", Data::Int(_) | Data::Uint(_)) => format!("{sign}{size:b}"),
        ("o", Data::Int(_) | Data::Uint(_)) => format!("{sign}{size:o}"),
        ("x", Data::Int(_) | Data::Uint(_)) => format!("{sign}{size:x}"),
        ("x", Data::Str(_) | Data::String(_) | Data::Bytes(_)) => {
            value.bytes().iter().map(|byte| format!("{byte:02x}")).collect()
        }
        ("X", _) => clause("x", precision, value, meter)?.to_uppercase(),
        ("f", Data::Double(number)) => with_commas(format!("{number:.precision$}")),
        ("e", Data::Double(number)) => go_exponent(&format!("{number:.precision$e}")),
        _ => return Err(failure(format_args!("the clause %{verb} cannot format a value of type {}", value.kind()))),
    })
}

/// Kubernetes writes `%f` in the manner of American English.
fn with_commas(mut number: String) -> String {
    let (start, end) = (usize::from(number.starts_with('-')), number.find('.').unwrap_or(number.len()));
    (start + 1..=end).rev().step_by(3).skip(1).for_each(|at| number.insert(at, ','));
    number
}

fn shown(value: &Value, meter: &Meter) -> Outcome<String> {
    if !matches!(value.kind(), "list" | "map") {
        return text_of(value);
    }
    let inner = |value: &Value| match value.0 {
        Data::Double(number) => Ok(format!("{number:.6}")),
        _ => value.as_str().map_or_else(|| shown(value, meter), |text| Ok(quote(text))),
    };
    let (is_map, mut parts) = (value.kind() == "map", Vec::new());
    for (key, item) in value.entries()? {
        let part = if is_map { format!("{}:{}", inner(&key)?, inner(&item)?) } else { inner(&item)? };
        meter.charge_bytes(10 + part.len())?;
        parts.push(part);
    }
    Ok(if is_map { format!("{{{}}}", parts.join(", ")) } else { format!("[{}]", parts.join(", ")) })
}
