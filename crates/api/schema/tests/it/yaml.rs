//! YAML as Kubernetes reads it. Each expectation is kube-apiserver 1.34.3's answer.

use skiff_schema::{DecodeError, Findings, yaml};
use skiff_value::{Value, json};

fn parse(text: impl AsRef<[u8]>) -> Result<Value, DecodeError> {
    yaml::parse(text.as_ref(), &mut Findings::default())
}

#[test]
fn scalars_and_keys_mean_what_they_do_to_kubernetes() {
    let cases = [
        (
            "[tRuE, yEs, nUll, Y, Off, NULL]",
            json!(["tRuE", "yEs", "nUll", true, false, null]),
        ),
        (
            "[017, 08, 0O17, 0X1f, -0b11, 1__0, 1_0.5, 1e3, .5]",
            json!([15, 8, 15, 31, -3, 10, 10.5, 1000, 0.5]),
        ),
        (
            "[_1, 1e999, inf, 0x, 12:30, 2001-01-01, <<]",
            json!(["_1", "1e999", "inf", "0x", "12:30", "2001-01-01", "<<"]),
        ),
        (
            "[!!str 1, !!int '1', !foo 1, !!binary aGk=, !!map [1]]",
            json!(["1", 1, "1", "hi", [1]]),
        ),
        (
            "{yes: 1, 0x10: 1, 1.0: 1, 1e7: 1, .inf: 1}",
            json!({"true": 1, "16": 1, "1": 1, "1e+07": 1, ".inf": 1}),
        ),
        ("a: |\n  text", json!({"a": "text"})),
        ("a: 1\n...\nb: 2", json!({"a": 1})),
        ("a: 1\n---\n: [", json!({"a": 1})),
        (
            "a:\t[1,\n\t2]\t# c\nb: |\n  c\n  \td\n",
            json!({"a": [1, 2], "b": "c\n\td\n"}),
        ),
        (
            "{\"a\": \"b\u{85}c \u{2028} d\", \"e\": \"\\\\/\"}",
            json!({"a": "b c\u{2028}d", "e": "\\/"}),
        ),
    ];
    for (text, meaning) in cases {
        assert_eq!(parse(text), Ok(meaning), "{text}");
    }
}

#[test]
fn what_kubernetes_cannot_read_is_refused() {
    let long_key = format!(r#"{{"{}": 1}}"#, "k".repeat(1100));
    let keys = [
        "{null: a}",
        "~: a",
        ": a",
        "{[a]: 1}",
        "9223372036854775808: a",
        &long_key,
        "{\"a\"\n: 1}",
    ];
    let json = [
        r#"{"a": "\/"}"#,
        r#"{"a": "\ud83d\ude00"}"#,
        "{\"a\": \"\u{7f}\"}",
        "\t{}",
    ];
    let merges = [
        "<<: ~",
        "<<: [[{a: 1}]]",
        "a: &a [{b: 1}]\n<<: *a",
        "a: &a [*a]",
    ];
    let syntax = [
        "[http://a/b?c]",
        "[:a]",
        "&a.b 1",
        "%YAML 1.2\n---\na: 1",
        "%FOO\n---\na: 1",
        "a: b\u{2028}c",
    ];
    let tabs = ["-\ta", "a:\n  b: 1\n\t\n  c: 1", "a: 1\n\t# c\nb: 1"];
    let values = [".inf", "!!null a", "!!int 1.5", "!!binary a"];

    for text in [&keys[..], &json, &merges, &syntax, &tabs, &values].concat() {
        assert!(
            matches!(parse(text), Err(DecodeError::Yaml(why)) if why.contains("line ")),
            "{text}"
        );
    }
}

#[test]
fn a_merged_key_that_comes_again_is_a_repeat_and_the_later_one_stays() {
    for (mapping, kept) in [
        ("{<<: *a, k: c}", "c"),
        ("{k: c, <<: *a}", "a"),
        ("{<<: [*a, *b]}", "a"),
        ("{<<: *a, <<: *b}", "b"),
    ] {
        let text = format!("a: &a {{k: a}}\nb: &b {{k: b}}\nc: {mapping}");
        let mut findings = Findings::default();
        assert_eq!(
            yaml::parse(text.as_bytes(), &mut findings).unwrap()["c"],
            json!({"k": kept}),
            "{mapping}"
        );
        assert_eq!(
            findings.into_messages(),
            [r#"line 3: key "k" already set in map"#]
        );
    }
}

#[test]
fn utf_16_is_read_and_other_encodings_are_refused() {
    let utf_16: Vec<_> = "\u{feff}a: é"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(parse(utf_16), Ok(json!({"a": "é"})));
    assert!(parse(b"{\"a\": \"\xe9\"}").is_err());
}
