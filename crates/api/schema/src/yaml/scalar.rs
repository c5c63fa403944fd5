//! What a YAML scalar means to Kubernetes, which reads YAML 1.1's booleans and Go's numbers.

use base64::Engine;
use granit_parser::{ScalarStyle, Tag};
use skiff_value::{Text, Value};

use crate::canonical::BASE64;

pub(super) enum Scalar {
    Json(Value),
    /// `.inf`, `-.inf` or `.nan`, which JSON can hold only as a key.
    NotFinite(&'static str),
    /// `<<`, which as a key merges other mappings into its own.
    Merge,
}

impl Scalar {
    pub(super) fn read(
        text: &str,
        style: ScalarStyle,
        tag: Option<&Tag>,
    ) -> Result<Self, &'static str> {
        let string = || Scalar::Json(text.into());
        let Some(tag) = tag else {
            return Ok(if style == ScalarStyle::Plain {
                plain(text)
            } else {
                string()
            });
        };

        let name = tag
            .suffix_in_namespace("tag:yaml.org,2002:")
            .unwrap_or_default();
        match (&*name, plain(text)) {
            ("null", scalar @ Scalar::Json(Value::Null))
            | ("bool", scalar @ Scalar::Json(Value::Bool(_)))
            | ("float", scalar @ (Scalar::Json(Value::Number(_)) | Scalar::NotFinite(_)))
            | ("merge", scalar @ Scalar::Merge) => Ok(scalar),
            ("int", Scalar::Json(Value::Number(number))) if !number.is_f64() => {
                Ok(Scalar::Json(number.into()))
            }
            ("timestamp", _) if starts_with_date(text) => Ok(string()),
            ("null" | "bool" | "int" | "float" | "timestamp", _) => {
                Err("the value does not fit its tag")
            }
            ("binary", _) => {
                let bytes = BASE64
                    .decode(text.replace(['\r', '\n'], ""))
                    .map_err(|_| "!!binary needs base64")?;
                Ok(Scalar::Json(
                    String::from_utf8_lossy(&bytes).as_ref().into(),
                ))
            }
            _ => Ok(string()),
        }
    }

    pub(super) fn to_value(&self) -> Result<Value, &'static str> {
        match self {
            Scalar::Json(value) => Ok(value.clone()),
            Scalar::NotFinite(_) => Err("JSON has no infinite numbers and no NaN"),
            Scalar::Merge => Ok("<<".into()),
        }
    }

    /// `yes` and `0x10` are `true` and `16` as keys too.
    pub(super) fn to_key(&self) -> Result<Text, &'static str> {
        match self {
            Scalar::Json(Value::String(text)) => Ok(text.clone()),
            Scalar::Json(Value::Null) => Err("null cannot be a key; put it in quotes"),
            Scalar::Json(value) if value.is_f64() => {
                Ok(float_key(value.as_f64().unwrap_or_default() as f32).into())
            }
            Scalar::Json(value) if value.is_number() && !value.is_i64() => {
                Err("the number is too large for a key")
            }
            Scalar::Json(value) => Ok(value.to_string().into()),
            Scalar::NotFinite(text) => Ok(Text::new(text)),
            Scalar::Merge => Ok("<<".into()),
        }
    }
}

fn plain(text: &str) -> Scalar {
    Scalar::Json(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => return Scalar::NotFinite(".inf"),
        "-.inf" | "-.Inf" | "-.INF" => return Scalar::NotFinite("-.inf"),
        ".nan" | ".NaN" | ".NAN" => return Scalar::NotFinite(".nan"),
        "<<" => return Scalar::Merge,
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

fn number(text: &str) -> Option<Value> {
    match text.bytes().next()? {
        b'.' => float(text),
        b'0'..=b'9' | b'+' | b'-' => {
            let text = text.replace('_', "");
            integer(&text).or_else(|| float(&text))
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };

    let size = u64::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') {
        0_i64.checked_sub_unsigned(size).map(Value::from)
    } else {
        Some(size.into())
    }
}

fn float(text: &str) -> Option<Value> {
    text.parse::<f64>()
        .ok()
        .filter(|number| number.is_finite())
        .map(Value::from)
}

/// As Go's `%g` writes it.
fn float_key(number: f32) -> String {
    let scientific = format!("{number:e}");
    match scientific
        .split_once('e')
        .map(|(digits, exponent)| (digits, exponent.parse().unwrap_or(0)))
    {
        Some((_, -4..6)) => number.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => scientific.replace("inf", ".inf"),
    }
}

fn starts_with_date(text: &str) -> bool {
    let date = text.split(['T', 't', ' ']).next().unwrap_or_default();
    skiff_meta::time::parse(&format!("{date}T00:00:00Z")).is_some()
}
