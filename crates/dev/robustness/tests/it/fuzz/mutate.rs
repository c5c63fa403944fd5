//! Damages good inputs a little: their bytes, or their JSON structure.

use fastrand::Rng;
use skiff_value::{Value, json};

/// Text that sits on some parser's edge.
#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "0", "-1", "00", "2147483647", "2147483648", "-2147483648", "9223372036854775807", "-9223372036854775808",
    "18446744073709551616", "99999999999999999999999999999999999999999", "1e308", "e2147483647", "e-2147483648", ".",
    "..", "-", "+", "*", "/", "~", "~0", "~1", "\\", "\"", "'", "(", ")", "[", "]", "{", "}", ",", ":", "=", "!", "%",
    " ", "\t", "\n", "\r", "\0", "é", "€", "𝄞", "\u{feff}", "\u{2028}", "null", "Ei", "n", "100%",
];
/// Keys that mean something to patches and field sets.
#[rustfmt::skip]
const KEYS: &[&str] = &[
    "$patch", "$retainKeys", "$setElementOrder/containers", "$setElementOrder/", "$deleteFromPrimitiveList/finalizers",
    "name", "", ".", "f:", "f:spec", "k:{}", r#"k:{"name":"a"}"#, "k:[", "v:1", "v:{}", "i:0", "i:-1", "é:",
];

pub(super) fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.usize(..items.len())]
}

/// `donor` is another good input.
pub(super) fn bytes(rng: &mut Rng, good: &[u8], donor: &[u8]) -> Vec<u8> {
    let mut bytes = good.to_vec();
    let range = |rng: &mut Rng, length: usize| {
        let start = rng.usize(..=length);
        start..(start + *pick(rng, &[0, 1, 1, 2, 4, 16])).min(length)
    };
    for _ in 0..rng.usize(1..=3) {
        let place = range(rng, bytes.len());
        let new = match rng.u8(..7) {
            0 => Vec::new(),
            1 => bytes[place.clone()]
                .iter()
                .map(|byte| byte ^ (1 << rng.u8(..8)))
                .collect(),
            2 => bytes[place.clone()].repeat(*pick(rng, &[2, 3, 40, 300])),
            3 => donor[range(rng, donor.len())].to_vec(),
            // The longest varints, and one that is too long.
            4 => [vec![0xff; *pick(rng, &[4, 9, 10])], vec![rng.u8(..16)]].concat(),
            _ => pick(rng, FRAGMENTS).as_bytes().to_vec(),
        };
        bytes.splice(place, new);
    }
    bytes
}

pub(super) fn text(rng: &mut Rng, good: &[&str]) -> String {
    let start = pick(rng, good);
    let donor = pick(rng, good);
    String::from_utf8_lossy(&bytes(rng, start.as_bytes(), donor.as_bytes())).into_owned()
}

pub(super) fn value(rng: &mut Rng, good: &Value) -> Value {
    let mut value = good.clone();
    for _ in 0..rng.usize(1..=3) {
        let other = match rng.u8(..3) {
            0 => part(rng, &mut good.clone()).take(),
            _ => pick(
                rng,
                &[
                    json!(null),
                    json!({}),
                    json!([]),
                    json!([null]),
                    json!([{}]),
                    json!(true),
                    json!(0.5),
                ],
            )
            .clone(),
        };
        let directive = json!(*pick(rng, &["delete", "replace", "merge", ""]));
        match (part(rng, &mut value), rng.u8(..5)) {
            (Value::String(old), ..3) => *old = text(rng, &[old]).into(),
            (Value::String(old), 3) => *old = (*pick(rng, FRAGMENTS)).into(),
            (old @ Value::Number(_), ..4) => {
                *old = json!(*pick(
                    rng,
                    &[
                        0,
                        -1,
                        65_536,
                        i32::MAX.into(),
                        i32::MIN.into(),
                        i64::MAX,
                        i64::MIN
                    ]
                ));
            }
            (Value::Array(items), ..2) if !items.is_empty() => items.push(pick(rng, items).clone()),
            (Value::Array(items), 2) => rng.shuffle(items),
            (Value::Array(items), 3) => items.push(json!({"$patch": directive})),
            (Value::Object(fields), 0) => fields.retain(|_, _| rng.u8(..3) > 0),
            (Value::Object(fields), 1) => drop(fields.insert("$patch".into(), directive)),
            (Value::Object(fields), 2) => drop(fields.insert((*pick(rng, KEYS)).into(), other)),
            (Value::Object(fields), 3) => drop(fields.insert(text(rng, KEYS).into(), other)),
            (old, _) => *old = other,
        }
    }
    value
}

/// Each part, however deep, is as likely as any other.
fn part<'a>(rng: &mut Rng, value: &'a mut Value) -> &'a mut Value {
    let all = pointers(value);
    pick(rng, &all)
        .iter()
        .fold(value, |value, step| match value {
            Value::Array(items) => &mut items[step.parse::<usize>().unwrap()],
            other => &mut other[step.as_str()],
        })
}

/// The path to each part.
pub(super) fn pointers(value: &Value) -> Vec<Vec<String>> {
    let children: Vec<_> = match value {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| (index.to_string(), item))
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| (name.to_string(), field))
            .collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(step, child)| {
        pointers(child)
            .into_iter()
            .map(move |rest| [step.clone()].into_iter().chain(rest).collect())
    });
    [Vec::new()].into_iter().chain(below).collect()
}
