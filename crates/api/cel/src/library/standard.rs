//! CEL's own operators and conversions, and optionals.

use super::call::{Call, Table, ok};
use crate::error::{Outcome, failure, no_overload};
use crate::types;
use crate::value::{Data, Value};

pub(super) const TABLE: Table = &[
    ("!(bool) bool", |c| ok(c.at(0).as_bool() == Some(false))),
    ("==|!=(A, A) bool", equality),
    (
        "<|<=|>|>=(T, T) bool for bool string bytes timestamp duration",
        order,
    ),
    ("<|<=|>|>=(int, T) bool for int uint double", order),
    ("<|<=|>|>=(uint, T) bool for int uint double", order),
    ("<|<=|>|>=(double, T) bool for int uint double", order),
    ("+|-|*|/(T, T) T for int uint double", |c| {
        arithmetic(c.name(), c.at(0), c.at(1))
    }),
    ("%(T, T) T for int uint", |c| {
        arithmetic("%", c.at(0), c.at(1))
    }),
    ("-(int) int", |c| arithmetic("-", &0_i64.into(), c.at(0))),
    ("-(double) double", |c| {
        arithmetic("*", &(-1.0).into(), c.at(0))
    }),
    ("+(string, string) string", |c| {
        ok([c.text(0), c.text(1)].concat())
    }),
    ("+(bytes, bytes) bytes", |c| {
        Ok(Value(Data::Bytes(
            [c.at(0).bytes(), c.at(1).bytes()].concat().into(),
        )))
    }),
    ("+(list<A>, list<A>) list<A>", |c| {
        c.at(0).concatenate(c.at(1), c.meter)
    }),
    ("in(A, list<A>) bool", |c| {
        ok(super::lists::position(c.at(1).items(), c.at(0), c.meter)?.is_some())
    }),
    ("in(A, map<A, B>) bool", |c| {
        ok(c.at(1).get(c.at(0))?.is_some())
    }),
    ("[](list<A>, int) A", index),
    ("[](map<A, B>, A) B", index),
    ("[?](list<A>, int) optional<A>", optional_index),
    ("[?](map<A, B>, A) optional<B>", optional_index),
    ("[]|[?](optional<list<A>>, int) optional<A>", optional_index),
    ("[]|[?](optional<map<A, B>>, A) optional<B>", optional_index),
    ("size(T) int for string bytes", size),
    ("size(list<A>) int", size),
    ("size(map<A, B>) int", size),
    ("T::size() int for string bytes", size),
    ("list<A>::size() int", size),
    ("map<A, B>::size() int", size),
    ("dyn(A) dyn", |c| ok(c.at(0).clone())),
    ("type(A) type<A>", |c| Ok(Value(Data::Type(c.at(0).kind())))),
    ("bool(bool) bool", |c| ok(c.at(0).clone())),
    ("bool(string) bool", |c| match c.text(0) {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => ok(false),
        _ => Err(failure("type conversion error from 'string' to 'bool'")),
    }),
    (
        "int(T) int for int uint double string timestamp duration",
        |c| narrow::<i64>(truncated(c.at(0), "int")?),
    ),
    ("uint(T) uint for int uint double string", |c| {
        narrow::<u64>(truncated(c.at(0), "uint")?)
    }),
    ("double(T) double for int uint double string", |c| {
        let number = c.at(0).double().or_else(|| c.text(0).parse().ok());
        ok(number.ok_or_else(|| failure("type conversion error from 'string' to 'double'"))?)
    }),
    ("bytes(T) bytes for bytes string", |c| {
        Ok(Value(Data::Bytes(c.at(0).bytes().into())))
    }),
    (
        "string(T) string for string bool int uint double bytes timestamp duration",
        |c| ok(text_of(c.at(0))?),
    ),
    ("optional.of(A) optional<A>", |c| {
        Value::optional(Some(c.at(0).clone()))
    }),
    ("optional.ofNonZeroValue(A) optional<A>", |c| {
        Value::optional(Some(c.at(0).clone()).filter(|v| !is_zero(v)))
    }),
    ("optional.none() optional<A>", |_| Value::optional(None)),
    ("optional.unwrap(list<optional<A>>) list<A>", present),
    ("list<optional<A>>::unwrapOpt() list<A>", present),
    ("optional<A>::hasValue() bool", |c| {
        ok(c.at(0).held()?.is_some())
    }),
    ("optional<A>::value() A", |c| {
        c.at(0)
            .held()?
            .ok_or_else(|| failure("optional.none() dereference"))
    }),
];

fn equality<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let left = call.at(0);
    let right = call.at(1);
    let wants_equal = call.name() == "==";

    // Kubernetes' `variables` refuses to be compared with anything else, which `!=` takes for a difference.
    if wants_equal && left.is_variables() && !matches!(right.kind(), "Variables" | "null_type") {
        return Err(no_overload());
    }
    ok(left.equals(right, call.meter)? == wants_equal)
}

fn order<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let order = call
        .at(0)
        .compare(call.at(1))
        .ok_or_else(|| failure("NaN values cannot be ordered"))?;
    ok(match call.name() {
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        _ => order.is_ge(),
    })
}

/// On two numbers or durations of one type.
pub(super) fn arithmetic<'a>(operator: &str, left: &Value, right: &Value) -> Outcome<Value<'a>> {
    let whole = |left: i128, right: i128| match (operator, right) {
        ("/", 0) => Err(failure("division by zero")),
        ("%", 0) => Err(failure("modulus by zero")),
        ("%", -1) if left == i64::MIN.into() => Err(failure("integer overflow")),
        ("+", _) => Ok(left + right),
        ("-", _) => Ok(left - right),
        ("*", _) => Ok(left.saturating_mul(right)),
        ("/", _) => Ok(left / right),
        _ => Ok(left % right),
    };
    match (&left.0, &right.0) {
        (&Data::Int(left), &Data::Int(right)) => narrow::<i64>(whole(left.into(), right.into())?),
        (&Data::Uint(left), &Data::Uint(right)) => narrow::<u64>(whole(left.into(), right.into())?),
        (&Data::Duration(left), &Data::Duration(right)) => {
            crate::time::duration(whole(left.into(), right.into())?)
        }
        (Data::Double(left), Data::Double(right)) => ok(match operator {
            "+" => left + right,
            "-" => left - right,
            "*" => left * right,
            _ => left / right,
        }),
        _ => Err(no_overload()),
    }
}

pub(crate) fn narrow<'a, N: TryFrom<i128> + Into<Value<'a>>>(number: i128) -> Outcome<Value<'a>> {
    let is_signed = N::try_from(-1).is_ok();
    let overflow = |_| {
        failure(if is_signed {
            "integer overflow"
        } else {
            "unsigned integer overflow"
        })
    };
    N::try_from(number).map(Into::into).map_err(overflow)
}

fn truncated(value: &Value, target: &str) -> Outcome<i128> {
    let number = match value.0 {
        // Kubernetes counts the least integer as out of range, and any negative double as no `uint`.
        Data::Double(number) if number.is_nan() || number <= i64::MIN as f64 => Some(i128::MIN),
        Data::Double(number) if number < 0.0 && target == "uint" => Some(i128::MIN),
        Data::Double(number) => Some(number as i128),
        Data::Timestamp(time, _) => Some(time.as_nanos().div_euclid(1_000_000_000)),
        Data::Duration(nanoseconds) => Some(nanoseconds.into()),
        _ if target == "uint"
            && value
                .as_str()
                .is_some_and(|text| text.starts_with(['+', '-'])) =>
        {
            None
        }
        _ => value.whole().or_else(|| value.as_str()?.parse().ok()),
    };
    number.ok_or_else(|| {
        failure(format_args!(
            "type conversion error from '{}' to '{target}'",
            value.kind()
        ))
    })
}

pub(crate) fn text_of(value: &Value) -> Outcome<String> {
    Ok(match &value.0 {
        Data::Null => "null".into(),
        Data::Type(name) => types::full_name(name).into(),
        Data::Bool(flag) => flag.to_string(),
        Data::Int(number) => number.to_string(),
        Data::Uint(number) => number.to_string(),
        Data::Double(number) if *number == 0.0 || (1e-4..1e6).contains(&number.abs()) => {
            number.to_string()
        }
        Data::Double(number) => go_exponent(&format!("{number:e}")),
        Data::Timestamp(time, offset) => crate::time::rfc_3339(*time, *offset),
        Data::Duration(nanoseconds) => format!("{}s", *nanoseconds as f64 / 1e9),
        Data::Str(_) | Data::String(_) | Data::Bytes(_) => String::from_utf8(value.bytes().into())
            .map_err(|_| failure("invalid UTF-8 in bytes, cannot convert to string"))?,
        _ => return Err(no_overload()),
    })
}

/// Go writes a sign and at least two digits.
fn go_exponent(number: &str) -> String {
    match (number.split_once('e'), number) {
        (Some((digits, exponent)), _) => format!("{digits}e{:+03}", exponent.parse().unwrap_or(0)),
        (_, "inf") => "+Inf".into(),
        (_, "-inf") => "-Inf".into(),
        _ => number.into(),
    }
}

fn index<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    call.at(1).check_index()?;
    call.at(0).select(call.at(1))
}

fn optional_index<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    call.at(1).check_index()?;
    Value::optional(call.at(0).get(call.at(1))?)
}

fn size<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let value = call.at(0);
    ok(value
        .as_str()
        .map_or(value.len() + value.bytes().len(), |text| {
            text.chars().count()
        }))
}

fn is_zero(value: &Value) -> bool {
    match value.kind() {
        "string" | "bytes" | "list" | "map" => value.len() == 0 && value.bytes().is_empty(),
        _ => {
            matches!(value.0, Data::Null | Data::Bool(false) | Data::Duration(0))
                || value.whole() == Some(0)
        }
    }
}

fn present<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    call.meter.build_items(call.at(0).len())?;
    Value::list(
        call.at(0)
            .items()
            .filter_map(|item| item.held().transpose())
            .collect::<Outcome<Vec<_>>>()?,
    )
}
