//! What expressions cost at run time.

use std::time::{Duration, Instant};

use skiff_cel::{
    AdmissionCompiler, Attributes, Authorizer, Decision, Dialect, Environment, EvalError, Program,
    Purpose, Scope, Type,
};
use skiff_release::{Release, Version};
use skiff_value::{Value, json};

/// Each line has what Kubernetes 1.34.3 charges if `object` is `dyn`, as in a policy, what it charges if `object` is
/// typed, as `self` is in a schema's rule, and the expression. A dash stands where it does not compile.
const COSTS: &str = include_str!("costs.txt");
const BUDGET: usize = 10_000_000;

struct Allow;

impl Authorizer for Allow {
    fn check(&self, _: &Attributes) -> Decision {
        Decision {
            allowed: true,
            ..Decision::default()
        }
    }
}

/// That in which the cases were put to Kubernetes.
fn dialect() -> Dialect {
    Dialect::of_new(Release::of(Version::V1_34))
}

fn object() -> Value {
    json!({
        "n": 3, "x": 1.5, "yes": true, "no": false, "empty": "", "key": "a", "ip": "2001:db8:1234:5678::abcd",
        "text": "The quick brown fox jumps over the lazy dog, again and again.",
        "wide": "語".repeat(25),
        "numbers": (1..=25).collect::<Vec<i64>>(),
        "words": ["a", "somewhat longer than that", "語".repeat(8)],
        "none": [],
        "set": ["a", "b", "c"],
        "map": {"a": "x", "a key of some length": "and a value of some length"},
        "items": [{"name": "the first of the items", "port": 1}, {"name": "b", "port": 2}],
        "inner": {"name": "a"},
    })
}

fn object_type() -> Type {
    let inner = Type::object("Inner", [("name", Type::STRING)]);
    let item = Type::object("Item", [("name", Type::STRING), ("port", Type::INT)]);
    let fields = [
        ("n", Type::INT),
        ("x", Type::Named("double")),
        ("yes no", Type::BOOL),
        ("empty key ip text wide", Type::STRING),
        ("numbers none", Type::list(Type::INT)),
        ("words set", Type::list(Type::STRING)),
        ("map", Type::map(Type::STRING, Type::STRING)),
        ("items", Type::list(item)),
        ("inner absent", inner),
    ];
    Type::object(
        "Object",
        fields
            .iter()
            .flat_map(|(names, ty)| names.split(' ').map(|name| (name, ty.clone()))),
    )
}

fn compile(source: &str, ty: Type) -> Program {
    let mut environment = Environment::new(dialect());
    environment.declare("object", ty);
    environment.declare("authorizer", Type::Named("Authorizer"));
    environment
        .compile(source, &[])
        .unwrap_or_else(|error| panic!("{source}: {error}"))
}

fn cost(program: &Program, object: &Value) -> Result<usize, EvalError> {
    let mut scope = Scope::new(BUDGET);
    scope.bind("object", object);
    scope.bind_authorizer(&Allow, Attributes::default());
    scope.evaluate(program).map(|_| BUDGET - scope.budget())
}

#[test]
fn expressions_cost_what_they_do_in_kubernetes() {
    let object = object();
    let mut wrong = Vec::new();

    for line in COSTS
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        let words: Vec<_> = line.splitn(3, ' ').collect();
        for (expected, ty) in words
            .iter()
            .zip([Type::Dyn, object_type()])
            .filter(|(cost, _)| **cost != "-")
        {
            let found = cost(&compile(words[2], ty), &object);
            if found != Ok(expected.parse().unwrap()) {
                wrong.push(format!("{found:?} for {expected} in {line}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_variable_is_paid_for_once_however_it_is_read() {
    let object = object();
    let mut compiler = AdmissionCompiler::new(dialect(), false);
    let variable = compiler.variable("sum", "object.numbers.sum()").unwrap();

    let cases = [
        ("variables.sum == variables.sum", 2 + 2 + 1),
        ("has(variables.sum)", 1),
        ("variables.?sum.hasValue()", 3),
    ];
    for (source, readings) in cases {
        let validation = compiler.compile(Purpose::Validation, source).unwrap();
        let mut scope = Scope::new(BUDGET);
        scope.bind("object", &object);
        scope.bind_lazily("variables.sum", &variable);

        assert_eq!(scope.evaluate(&validation).unwrap().as_bool(), Some(true));
        assert_eq!(BUDGET - scope.budget(), 27 + readings, "{source}");
    }
}

#[test]
fn an_expression_that_costs_just_under_the_limit_passes() {
    let constants = format!("{:?}", (0..100).collect::<Vec<_>>());
    let object = json!({"turns": vec![0; 1000], "list": vec![1; 100], "name": "a".repeat(63)});
    let cases = [
        (
            "object.list.all(j, j in CONSTANTS) && object.list.all(j, j in CONSTANTS)",
            1000,
        ),
        ("object.list.all(j, object.list == object.list)", 580),
        ("object.list.all(j, object.name + object.name != '')", 1000),
        ("object.list.all(j, object.name.matches('^[a-z]+$'))", 520),
    ];

    for (body, turns) in cases {
        let source = format!(
            "object.turns.all(i, {})",
            body.replace("CONSTANTS", &constants)
        );
        let mut object = object.clone();
        object["turns"] = json!(vec![0; turns]);

        let found = cost(&compile(&source, Type::Dyn), &object);
        assert_eq!(found.map(|cost| cost > 800_000), Ok(true), "{body}");
    }
}

#[test]
fn what_kubernetes_charges_little_for_is_bounded_by_time_and_not_by_cost() {
    let object =
        json!({"turns": vec![0; 2000], "long": vec![0; 100_000], "text": "a".repeat(100_000)});

    // The first builds 400 MB in all, and the second would copy 400 million items.
    for (body, per_turn) in [
        ("size(object.text + object.text) > 0", 10),
        ("size(object.long + object.long) > 0", 10),
    ] {
        let program = compile(&format!("object.turns.all(i, {body})"), Type::Dyn);
        assert_eq!(cost(&program, &object), Ok(3 + 2000 * per_turn), "{body}");
    }

    let program = compile(
        "object.turns.all(i, size(object.text + object.text) > 0)",
        Type::Dyn,
    );
    let mut scope = Scope::new(BUDGET);
    scope.bind("object", &object);
    scope.count_time_from(Instant::now() - Duration::from_secs(61));
    assert_eq!(scope.evaluate(&program).unwrap_err(), EvalError::Deadline);
}

#[test]
fn what_is_held_at_one_time_is_bounded() {
    let object = json!({"turns": vec![0; 2000], "text": "a".repeat(100_000)});
    let program = compile("object.turns.map(i, object.text + object.text)", Type::Dyn);
    assert_eq!(cost(&program, &object), Err(EvalError::Memory));
}
