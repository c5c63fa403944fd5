//! The language and its libraries, through the environment of admission policies.

use skiff_cel::{AdmissionCompiler, DeviceSelector, Dialect, EvalError, Purpose, Scope};
use skiff_release::{Release, Version};
use skiff_value::json;

/// Each line of the cases is `true`, `false`, `refused` or `fails`, and an expression.
const CASES: &str = include_str!("cases.txt");

/// That in which the cases were put to Kubernetes.
fn dialect() -> Dialect {
    Dialect::of_new(Release::of(Version::V1_34))
}

fn outcome(source: &str) -> Result<bool, String> {
    let object = json!({"data": {"n": 3, "text": "h\u{e9}llo", "list": [1, 2, 3], "map": {"a": "x", "b": "y"}}});
    let program = AdmissionCompiler::new(dialect(), false).compile(Purpose::Validation, source);
    let program = program.map_err(|error| format!("refused: {error}"))?;
    let mut scope = Scope::new(10_000_000);
    scope.bind("object", &object);
    let value = scope
        .evaluate(&program)
        .map_err(|error| format!("fails: {error}"))?;
    Ok(value.as_bool() == Some(true))
}

fn cases() -> impl Iterator<Item = (&'static str, &'static str)> {
    CASES.lines().filter_map(|line| line.split_once(' '))
}

#[test]
fn expressions_come_to_what_they_do_in_kubernetes() {
    let wrong = cases().filter_map(|(expected, source)| {
        let found = outcome(source).map_or_else(|why| why, |value| value.to_string());
        (!found.starts_with(expected)).then(|| format!("{source} => {found}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn size_depth_and_work_are_bounded_on_a_small_stack() {
    let nested = |open: &str, close: &str, n| format!("{}true{}", open.repeat(n), close.repeat(n));
    let doubled = |step: &str, n| {
        format!(
            "size(['aaaaaaaaaa']{}) > 0",
            format!(".map(x, {step})").repeat(n)
        )
    };
    let cases = [
        // The deepest that Kubernetes takes, and one more.
        (nested("(", ")", 249), ""),
        (nested("(", ")", 250), "recursion limit"),
        (nested("(true == ", ")", 124), ""),
        (nested("(true == ", ")", 125), "recursion limit"),
        (
            nested("(1 + 1 * ", ")", 83).replace("true", "1") + " > 0",
            "",
        ),
        (
            nested("(1 + 1 * ", ")", 84).replace("true", "1") + " > 0",
            "recursion limit",
        ),
        (format!("1{} > 0", " + 1".repeat(249)), ""),
        (format!("1{} > 0", " + 1".repeat(250)), "recursion depth"),
        (nested("[1].all(x, ", ")", 248), ""),
        (nested("false || true && !dyn(", ")", 248), ""),
        (nested("false || true && ![?optional.of(", ")][0]", 124), ""),
        (format!("{0} == {0}", nested("[", "]", 248)), ""),
        (format!("{0} == {0}", nested("{1: ", "}", 248)), ""),
        (format!("'%s'.format({}) != ''", nested("[", "]", 248)), ""),
        (
            format!(
                "size(google.protobuf.ListValue{{values: {}}}) == 1",
                nested("[", "]", 247)
            ),
            "",
        ),
        (format!("size([1]{}) > 0", ".map(x, x)".repeat(249)), ""),
        (format!("true{}", " && true".repeat(5000)), ""),
        (nested("(", ")", 20_000), "recursion limit"),
        (format!("1{} > 0", " + 1".repeat(20_000)), "recursion depth"),
        (
            format!("'{}' == ''", "a".repeat(100_000)),
            "size exceeds limit",
        ),
        (doubled("x + x", 60), "cost limit"),
        (doubled("x.replace('', x)", 10), "cost limit"),
        (doubled("[[x, x]]", 130), "nested too deeply"),
        (
            nested("[1, 2, 3, 4].all(x, ", ")", 30) + " || true",
            "cost limit",
        ),
    ];
    let check = move || {
        for (source, expected) in cases {
            let found = outcome(&source);
            let fits = found.as_ref().map_or_else(
                |why| !expected.is_empty() && why.contains(expected),
                |value| *value,
            );
            assert!(
                fits && found.is_ok() == expected.is_empty(),
                "{source:.60}: {found:?}"
            );
        }
    };
    std::thread::Builder::new()
        .stack_size(1536 << 10)
        .spawn(check)
        .unwrap()
        .join()
        .unwrap();
}

#[test]
fn a_long_chain_of_variables_fits_a_small_stack() {
    let mut compiler = AdmissionCompiler::new(dialect(), false);
    let mut variables = vec![(
        "variables.v0".to_owned(),
        compiler.variable("v0", "true").unwrap(),
    )];
    for number in 1..1000 {
        let program = compiler.variable(
            &format!("v{number}"),
            &format!("variables.v{} || false", number - 1),
        );
        variables.push((format!("variables.v{number}"), program.unwrap()));
    }

    let mut scope = Scope::new(10_000_000);
    variables
        .iter()
        .for_each(|(name, program)| scope.bind_lazily(name, program));
    assert_eq!(
        scope.evaluate(&variables[999].1).unwrap().as_bool(),
        Some(true)
    );
}

#[test]
fn expressions_of_one_scope_share_its_budget() {
    let program = AdmissionCompiler::new(dialect(), false)
        .compile(Purpose::Validation, "[1, 2, 3].all(x, x > 0)")
        .unwrap();
    let scope = Scope::new(20);
    assert_eq!(scope.evaluate(&program).unwrap().as_bool(), Some(true));
    assert_eq!(scope.evaluate(&program).unwrap_err(), EvalError::Budget);
}

#[test]
fn damaged_expressions_never_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    let sources = cases().map(|case| case.1).collect::<Vec<_>>();
    let pieces = [
        "\u{e9}",
        "'",
        "\\",
        "(",
        "]",
        ".",
        "?",
        "-",
        "9223372036854775807",
        "0",
        "%",
        "",
        "",
    ];
    let mut evaluated = 0;
    for _ in 0..5000 {
        let mut source = random.choice(&sources).unwrap().to_string();
        let [start, end] = [0, random.usize(..3)].map({
            let at = random.usize(..source.len());
            let source = &source;
            move |length| source.floor_char_boundary(at + length)
        });
        source.replace_range(start..end, random.choice(pieces).unwrap());
        evaluated += usize::from(outcome(&source).is_ok());
    }
    assert!(
        evaluated > 100,
        "only {evaluated} damaged expressions reach the evaluator"
    );
}

#[test]
fn device_selectors_know_the_device() {
    for (source, compiles) in [
        (
            "device.driver == 'a' && device.attributes['a.io'].healthy",
            true,
        ),
        (
            "cel.bind(c, device.capacity['a.io'], c.memory.compareTo(quantity('1Gi')) >= 0)",
            true,
        ),
        ("device.capacity['a.io'].memory > 1", false),
        ("device.drive == 'a'", false),
        ("device.driver", false),
    ] {
        assert_eq!(
            DeviceSelector::compile(source, dialect()).is_ok(),
            compiles,
            "{source}"
        );
    }
}

#[test]
fn a_device_selector_is_estimated_on_the_largest_device() {
    // Each with the most turns that Kubernetes allows it inside two loops over a device's domains.
    let cases = [
        ("device.attributes[a].x.all(c, true)", None),
        ("cel.bind(l, ['{}'], l.all(x, x.contains(a)))", Some(14)),
    ];
    for (body, most) in cases {
        let body = body.replace("{}", &"a".repeat(44));
        let is_too_costly = |turns| {
            let source = format!(
                "device.attributes.all(a, device.capacity.all(b, {:?}.all(i, {body})))",
                vec![0; turns]
            );
            DeviceSelector::compile(&source, dialect())
                .ok()
                .map(|selector| selector.is_too_costly())
        };
        let turns = most.unwrap_or(1);
        assert_eq!(
            [is_too_costly(turns), is_too_costly(turns + 1)],
            [most.map(|_| false), most.map(|_| true)]
        );
    }

    assert!(DeviceSelector::compile("device.attributes['a'].b", dialect()).is_ok());
    assert!(DeviceSelector::compile("device.attributes['a'].b.c", dialect()).is_err());
}
