//! Regular expressions that an object supplies.

use std::time::{Duration, Instant};

use skiff_cel::{AdmissionCompiler, Dialect, EvalError, Pattern, Purpose, Scope};
use skiff_release::{Release, Version};
use skiff_value::{Value, json};

/// That in which the cases were put to Kubernetes.
fn dialect() -> Dialect {
    Dialect::of_new(Release::of(Version::V1_34))
}

fn holds(expression: &str, object: &Value) -> Result<bool, EvalError> {
    let program = AdmissionCompiler::new(dialect(), false)
        .compile(Purpose::Validation, expression)
        .unwrap();
    let mut scope = Scope::new(10_000_000);
    scope.bind("object", object);
    Ok(scope.evaluate(&program)?.as_bool() == Some(true))
}

/// The expected matches are what Go's `FindAllString` gives.
#[test]
fn matches_are_those_of_go() {
    let cases: [(&str, &str, &[&str]); 28] = [
        (r"\pL+", "Größe, 語!", &["Größe", "語"]),
        (r"(?i)k", "kK\u{212a}", &["k", "K", "\u{212a}"]),
        (r"(?i)[^\W]", "ſé", &["ſ"]),
        (r"(?i)\P{Lu}", "aA1", &["1"]),
        (r"(?i:é)é", "ÉéÉÉ", &["Éé"]),
        (r"\b\w", "éa b", &["a", "b"]),
        (r"\B", "éé", &["", "", ""]),
        (r".", "𝒜\né", &["𝒜", "é"]),
        (r"(?s).", "\n", &["\n"]),
        (r"(?m)^é$", "é\né", &["é", "é"]),
        (r"é$", "é\n", &[]),
        (r"é*", "aéé語", &["", "éé", ""]),
        (r"(?U)é+", "éé", &["é", "é"]),
        (r"a|ab", "ab", &["a"]),
        (r"a(?i)*", "aaA", &["aa", ""]),
        (r"\Qaé\E+", "aéé", &["aéé"]),
        (r"[\x{d800}-\x{dfff}]", "\u{d7ff}\u{e000}", &[]),
        (r"\p{Zl}", "a\u{2028}", &["\u{2028}"]),
        (r"[[:^alpha:]]", "aé", &["é"]),
        // Unicode 15.0 has the first of these, and 15.1 or 16.0 brought the second.
        (r"\p{Han}", "\u{31350}\u{2ebf0}", &["\u{31350}"]),
        (r"\PL", "\u{11f04}\u{10d50}", &["\u{10d50}"]),
        (r"\p{Cn}", "\u{1fae8}\u{1fae9}", &["\u{1fae9}"]),
        (r"\p{Mn}", "\u{1171e}", &["\u{1171e}"]),
        (r"(?i)\x{264}", "\u{264}\u{a7cb}", &["\u{264}"]),
        (r"(?i)\x{390}", "\u{390}\u{1fd3}", &["\u{390}"]),
        (r"(?i)\p{LC}", "a\u{345}", &["a"]),
        (r"(?i)\p{Ll}", "A\u{345}", &["A", "\u{345}"]),
        (r"\xe9\351", "éé", &["éé"]),
    ];
    let agrees = "object.text.findAll(object.pattern) == object.found \
        && object.text.find(object.pattern) == (object.found + [''])[0] \
        && object.text.matches(object.pattern) == (size(object.found) > 0)";

    for (pattern, text, found) in cases {
        assert_eq!(
            holds(
                agrees,
                &json!({"pattern": pattern, "text": text, "found": found})
            ),
            Ok(true),
            "{pattern}"
        );
    }
}

#[test]
fn classes_have_the_names_that_kubernetes_takes() {
    let is_taken = |name: &&str| Pattern::check(&format!(r"\p{{{name}}}")).is_ok();
    let taken = [
        "L",
        "lu",
        "L_u",
        "Letter",
        "uppercase letter",
        "DIGIT",
        "Surrogate",
        "greek",
        "Kawi",
        "ascii",
    ];
    let refused = [
        "Grek",
        "IsGreek",
        "isL",
        "L&",
        "Old_Italic",
        "OldItalic",
        "SignWriting",
        "Garay",
        "Unknown",
        "-",
    ];

    assert_eq!(
        taken
            .into_iter()
            .chain(refused)
            .filter(is_taken)
            .collect::<Vec<_>>(),
        taken
    );
}

#[test]
fn a_rule_may_build_a_thousand_unicode_patterns() {
    let data: Value = (0..1000)
        .map(|number| (format!("k{number}"), format!("k{number}é")))
        .collect();
    let rule = r"object.data.all(k, object.data[k].matches('^' + k + '[\\pL]{0,50}$'))";
    assert_eq!(holds(rule, &json!({"data": data})), Ok(true));
}

#[test]
fn a_large_pattern_is_not_compiled_after_the_time_out() {
    let program = AdmissionCompiler::new(dialect(), false)
        .compile(Purpose::Validation, "'a'.matches(object.pattern)")
        .unwrap();
    let object = json!({"pattern": "a{1000}".repeat(3000)});
    let mut scope = Scope::new(100_000);
    scope.bind("object", &object);
    scope.count_time_from(Instant::now() - Duration::from_secs(61));
    assert_eq!(scope.evaluate(&program).unwrap_err(), EvalError::Deadline);
}
