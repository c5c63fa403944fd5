//! What each release makes of an expression.

use skiff_cel::{AdmissionCompiler, DeviceSelector, Dialect, Purpose, Scope};
use skiff_release::{Gate, Release, Span, Version};
use skiff_value::json;

/// Each line has releases, then `true`, `false`, `refused` or `fails`, then an expression.
const CASES: &str = include_str!("releases.txt");
const BUDGET: usize = 10_000_000;
const VARIABLES: [(&str, &str); 3] = [
    ("variables.a", "1"),
    ("variables.b", "'x'"),
    ("variables.bad", "1 / 0"),
];

/// With its cost.
fn outcome(dialect: Dialect, source: &str) -> (String, usize) {
    let mut compiler = AdmissionCompiler::new(dialect, false);
    let variables = VARIABLES.map(|(name, source)| {
        let program = compiler.variable(name.trim_start_matches("variables."), source);
        (name, program.unwrap())
    });
    let program = match compiler.compile(Purpose::Validation, source) {
        Ok(program) => program,
        Err(error) => return (format!("refused: {error}"), 0),
    };

    let object = json!({"kind": "ConfigMap", "data": {"a": "b"}});
    let mut scope = Scope::new(BUDGET);
    scope.bind("object", &object);
    for (name, program) in &variables {
        scope.bind_lazily(name, program);
    }

    let verdict = match scope.evaluate(&program) {
        Ok(value) => value.as_bool().unwrap().to_string(),
        Err(error) => format!("fails: {error}"),
    };
    (verdict, BUDGET - scope.budget())
}

#[test]
fn new_expressions_come_to_what_they_do_in_each_release() {
    let mut wrong = Vec::new();
    for line in CASES.lines().filter(|line| !line.starts_with('#')) {
        let columns: Vec<_> = line.split('\t').collect();
        let span = Span::from_words(columns[0].split(' ')).unwrap();

        for &version in Version::ALL
            .iter()
            .filter(|version| span.contains(**version))
        {
            let (found, _) = outcome(Dialect::of_new(Release::of(version)), columns[2]);
            if !found.starts_with(columns[1]) {
                wrong.push(format!("{version}: {line} => {found}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_stored_expression_has_the_libraries_of_its_own_release() {
    for (version, source, expected) in [
        (Version::V1_34, "[2, 1].sort() == [1, 2]", "true"),
        (Version::V1_36, "[1].includes(1)", "refused"),
        (
            Version::V1_37,
            "[1].includes(1) && 'a'.includes('a') && !'ab'.includes('a')",
            "true",
        ),
    ] {
        let (found, _) = outcome(Dialect::of_stored(Release::of(version)), source);
        assert!(
            found.starts_with(expected),
            "{version}: {source} => {found}"
        );
    }
}

#[test]
fn costs_follow_the_release() {
    let text = "a".repeat(99);
    for (source, until_1_36, since_1_37) in [
        (format!("'{text}'.startsWith('a')"), 10, 1),
        (format!("matches('{text}', 'a+')"), 1, 10),
        (
            "size(lists.range(10).sort()) > 0".into(),
            21 + 211 + 2,
            21 + 211 + 2,
        ),
    ] {
        let cost = |version| outcome(Dialect::of_new(Release::of(version)), &source).1;
        assert_eq!(
            [cost(Version::V1_36), cost(Version::V1_37)],
            [until_1_36, since_1_37],
            "{source}"
        );
    }
}

#[test]
fn a_device_has_the_fields_of_its_gates() {
    let off = Release::of(Version::V1_35);
    let on = off.with(Gate::DRAConsumableCapacity, true);

    let dialects = [
        Dialect::of_new(off),
        Dialect::of_new(on),
        Dialect::of_stored(off),
    ];
    let compiles = dialects
        .map(|dialect| DeviceSelector::compile("device.allowMultipleAllocations", dialect).is_ok());
    assert_eq!(compiles, [false, true, true]);
}
