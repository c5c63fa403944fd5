//! Holds the value against `serde_json`'s.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::{Map, Value, json};

fn random_text(random: &mut Rng) -> String {
    let length = *random.choice(&[0, 1, 2, 3, 5, 7, 8, 9, 30]).unwrap();
    let plain = random.usize(..=length);
    "a".repeat(plain)
        + &(plain..length)
            .map(|_| {
                random
                    .choice(['a', 'a', 'b', '"', '\\', '\n', '\0', 'é', '/', '~'])
                    .unwrap()
            })
            .collect::<String>()
}

fn random_value(random: &mut Rng, depth: u32) -> serde_json::Value {
    let size = *random
        .choice(&[0, 1, 3, 3, 3, 200 / (1 + 50 * depth)])
        .unwrap();
    match random.u8(..if depth < 3 { 8 } else { 5 }) {
        0 => random
            .choice([None, Some(true), Some(false)])
            .unwrap()
            .into(),
        1 => random.i64(..).into(),
        2 => random.u64(..).into(),
        3 => (f64::from(random.i16(..)) / 8.0).into(),
        4 => random_text(random).into(),
        5 => (0..size).map(|_| random_value(random, depth + 1)).collect(),
        _ => (0..size)
            .map(|_| (random_text(random), random_value(random, depth + 1)))
            .collect(),
    }
}

#[test]
fn values_are_read_and_written_as_serde_json_does() {
    let mut random = Rng::with_seed(1);
    for _ in 0..500 {
        let theirs = random_value(&mut random, 0);
        let text = theirs.to_string();
        let mut written = Vec::new();
        let ours = Value::parse(text.as_bytes()).unwrap();
        assert_eq!(ours, serde_json::from_str::<Value>(&text).unwrap());
        assert_eq!(ours.parse_as::<serde_json::Value>().unwrap(), theirs);
        ours.write(&mut written);
        assert_eq!(
            (String::from_utf8(written).unwrap(), ours.to_string()),
            (text.clone(), text)
        );
        assert_eq!(ours, Value::from(theirs));
    }
}

#[test]
fn only_plain_json_is_parsed_the_quick_way() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    for (text, is_plain) in [
        (r#" {"b": [1, -2, null], "a": {"\u00e9": true}} "#, true),
        (&nested(127), true),
        (&nested(128), false),
        (r#"{"a": 1, "\u0061": 2}"#, false),
        (r#"{"a": 1.0}"#, false),
        (r#"{"a": -0}"#, false),
        (r#"{"a": 1e2}"#, false),
        (r#"{"a": "\ud800"}"#, false),
        (r#"{"a": 1,}"#, false),
        (r#"{"a": NaN}"#, false),
        ("{} x", false),
    ] {
        let expected = is_plain.then(|| serde_json::from_str::<Value>(text).unwrap());
        assert_eq!(Value::parse_plain(text.as_bytes()), expected, "{text}");
    }
}

#[test]
fn a_map_agrees_with_a_tree_at_any_size() {
    let mut random = Rng::with_seed(2);
    for keys in [10, 70, 300] {
        let mut ours = Map::new();
        let mut model = BTreeMap::new();
        for step in 0..2000 {
            let key = format!("f:key{}", random.u32(..keys));
            match random.u8(..40) {
                0 => {
                    ours.retain(|key, _| !key.ends_with('7'));
                    model.retain(|key: &String, _| !key.ends_with('7'));
                }
                1..10 => assert_eq!(ours.remove(&key), model.remove(&key)),
                10..20 => assert_eq!(
                    ours.get_or_insert_with(&key, || json!(0)),
                    model.entry(key).or_insert(json!(0))
                ),
                20..30 => assert_eq!(ours.get(&key), model.get(&key)),
                _ => assert_eq!(
                    ours.insert(key.as_str().into(), step.into()),
                    model.insert(key, step.into())
                ),
            }
        }
        assert!(ours.keys().eq(model.keys()));
        assert_eq!(
            Value::from(ours),
            model.into_iter().rev().collect::<Value>()
        );
    }
}

#[test]
fn literals_and_pointers_mean_what_they_do_in_serde_json() {
    let name = "a/b";
    let numbers = BTreeMap::from([("one", 1.5)]);
    let ours =
        json!({name: [1, null, {"~": -2}, [],], "other": numbers, "sum": 1 + 2, "empty": {}});
    let theirs = serde_json::json!({name: [1, null, {"~": -2}, [],], "other": numbers, "sum": 1 + 2, "empty": {}});
    for pointer in [
        "",
        "/a~1b/2/~0",
        "/a~1b/0",
        "/a~1b/00",
        "/a~1b/+0",
        "/a~1b/9",
        "/other/one",
        "sum",
        "/",
        "/sum/0",
    ] {
        assert_eq!(
            ours.pointer(pointer).cloned(),
            theirs.pointer(pointer).cloned().map(Value::from),
            "{pointer}"
        );
    }
}

#[test]
fn a_map_remembers_its_text_until_it_is_changed() {
    let plain: crate::Map = serde_json::from_str(r#"{"a":1}"#).unwrap();
    let compact = plain.clone().with_text(r#"{"a":1}"#.into());
    let mut spaced = plain.clone().with_text(r#"{"a": 1}"#.into());
    assert!(compact != spaced && compact == plain && spaced == plain);

    spaced.insert("b".into(), 2.into());
    assert_eq!(spaced.text(), None);
    assert_eq!(size_of::<crate::Map>(), size_of::<Vec<u8>>());
}
