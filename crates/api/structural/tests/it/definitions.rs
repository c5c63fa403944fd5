//! What a definition's schema may say.

use skiff_release::{Release, Version};
use skiff_structural::{Circumstances, Schema, check_schema, unrecognized_formats};
use skiff_value::{Value, json};

use crate::{around, summary, yaml};

fn flaws(schema: &Value, circumstances: &Circumstances) -> String {
    summary(&check_schema(schema, "root", circumstances)).replace("root.properties[x]", "x")
}

/// Each case is the schema of `x` and its flaws. `K-` stands for `x-kubernetes-`.
fn check(cases: &[(&str, &str)]) {
    for (schema, expected) in cases {
        let found = flaws(
            &around(&schema.replace("K-", "x-kubernetes-")),
            &Circumstances {
                release: Release::of(Version::V1_34),
                ..Circumstances::default()
            },
        );
        assert_eq!(found.replace("x-kubernetes-", "K-"), *expected, "{schema}");
    }
}

#[test]
fn a_schema_must_be_structural() {
    check(&[
        ("{}", "x.type: Required"),
        ("{type: array}", "x.items: Required"),
        ("{type: text}", "x.type: NotSupported"),
        (
            "{type: text, default: a}",
            "x.type: NotSupported, x.default: TypeInvalid",
        ),
        ("{type: integer, minimum: 1e19, default: 1}", ""),
        ("{$ref: a}", "x.$ref: Forbidden"),
        ("{type: string, $schema: a}", "root: Invalid"),
        ("{type: string, pattern: '(?=a)'}", "x.pattern: Invalid"),
        (
            "{K-int-or-string: true, anyOf: [{type: integer}, {type: string}]}",
            "",
        ),
        (
            "{type: string, oneOf: [{type: string, default: a}]}",
            "x.oneOf[0].default: Forbidden, x.oneOf[0].type: Forbidden",
        ),
        (
            "{type: object, K-embedded-resource: true}",
            "x.properties: Required",
        ),
        (
            "{type: object, properties: {a: {type: string}}, additionalProperties: false}",
            "x.additionalProperties: Forbidden",
        ),
    ]);
}

#[test]
fn the_root_has_rules_of_its_own() {
    let cases = [
        (
            "{type: object, properties: {metadata: {type: object, properties: {name: {type: string}}}}}",
            "",
        ),
        (
            "{type: object, properties: {metadata: {type: object, required: [name]}}}",
            "root.properties[metadata]: Forbidden",
        ),
        (
            "{type: object, properties: {kind: {type: string, default: K}}}",
            "root.properties[kind].default: Forbidden",
        ),
        (
            "{type: object, not: {properties: {a: {}}}}",
            "root: Invalid, root.properties[a]: Required",
        ),
    ];
    for (schema, expected) in cases {
        assert_eq!(
            flaws(
                &yaml(schema),
                &Circumstances {
                    has_status: true,
                    ..Default::default()
                }
            ),
            expected
        );
    }
}

#[test]
fn lists_need_identifiable_items_and_defaults_must_be_valid() {
    let keyed = |key| {
        format!(
            "{{type: array, K-list-type: map, K-list-map-keys: [k], items: {{type: object, properties: {key}}}}}"
        )
    };
    let metadata = "{type: object, properties: {name: {type: string, default: a/b}}}";
    check(&[
        (&keyed("{k: {type: string, default: a}}"), ""),
        (
            &keyed("{k: {type: string}}"),
            "x.items.properties[k].default: Required",
        ),
        (&keyed("{v: {type: string}}"), "x.K-list-map-keys: Invalid"),
        (
            "{type: array, K-list-type: set, items: {type: object}}",
            "x.items.K-map-type: Invalid",
        ),
        ("{type: string, K-map-type: atomic}", "x.type: Invalid"),
        ("{type: object, default: {a: 1}}", "x.default: Invalid"),
        (
            "{type: object, required: [a], default: {}}",
            "x.default.a: Required",
        ),
        (
            "{type: integer, default: 1, K-validations: [{rule: self > 1}]}",
            "x.default: Invalid",
        ),
        (
            &format!(
                "{{type: object, K-embedded-resource: true, properties: {{metadata: {metadata}}}}}"
            ),
            "x.properties[metadata].properties[name].default: Invalid",
        ),
    ]);
}

#[test]
fn an_update_may_keep_the_sort_of_flaw_that_was_there() {
    let loose = around("{type: array, x-kubernetes-list-type: set, items: {type: object}}");
    let after = |old| {
        flaws(
            &loose,
            &Circumstances {
                old_schemas: &[old],
                ..Default::default()
            },
        )
    };
    assert_eq!(after(&loose), "");
    assert_eq!(
        after(&around("{type: string}")),
        "x.items.x-kubernetes-map-type: Invalid"
    );
}

#[test]
fn rules_must_compile_where_they_stand() {
    let ruled = |rule| {
        format!("{{type: object, properties: {{a: {{type: string}}}}, K-validations: [{rule}]}}")
    };
    let in_list = format!(
        "{{type: array, maxItems: 1, items: {}}}",
        ruled("{rule: self == oldSelf}")
    );
    check(&[
        (
            &ruled("{rule: self.b == ''}"),
            "x.K-validations[0].rule: Invalid",
        ),
        (&ruled("{rule: self.a}"), "x.K-validations[0].rule: Invalid"),
        (
            &ruled("{rule: 'true', messageExpression: '1'}"),
            "x.K-validations[0].messageExpression: Invalid",
        ),
        (
            &ruled("{rule: 'true', fieldPath: .b}"),
            "x.K-validations[0].fieldPath: Invalid",
        ),
        (
            &ruled("{rule: 'true', reason: Other}"),
            "x.K-validations[0].reason: NotSupported",
        ),
        (
            &ruled("{rule: 'true', optionalOldSelf: true}"),
            "x.K-validations[0].optionalOldSelf: Invalid",
        ),
        (&in_list, "x.items.K-validations[0].rule: Invalid"),
        (
            "{K-preserve-unknown-fields: true, K-validations: [{rule: 'true'}]}",
            "x.K-validations: InternalError",
        ),
    ]);
}

/// The figures are those of kube-apiserver 1.34. A rule may cost ten million for all the values that it meets.
#[test]
fn a_rule_is_refused_exactly_when_its_estimate_passes_the_limit() {
    let fields = "{s: {type: string, maxLength: 20}, u: {type: string}, i: {type: integer},
        l: {type: array, maxItems: 5, items: {type: string, maxLength: 10}},
        m: {type: object, maxProperties: 8, additionalProperties: {type: string, maxLength: 10}}}";
    let cases = [
        ("self.i == 1", 2),
        ("self.s == self.u", 12),
        ("self.u.contains('a')", 314_575),
        ("self.s.matches('^[a-z]+$')", 20),
        ("self.l.all(a, self.l.exists_one(b, a == b))", 238),
        (
            "self.m.all(k, k.matches('^[a-z]+$') && self.m[k] != '')",
            83,
        ),
        ("self.l.filter(a, a != '').size() < 2", 85),
        ("self.l.join(',').split(',').isSorted()", u64::MAX),
        ("(string(self.i) + 'a').size() > 1", u64::MAX),
    ];
    for (rule, cost) in cases {
        let item = json!({"type": "object", "properties": yaml(fields), "x-kubernetes-validations": [{"rule": rule}]});
        let is_refused = |repeats: u64| {
            let schema = json!({"type": "object", "properties": {"x": {"type": "array", "maxItems": repeats, "items": item}}});
            flaws(&schema, &Circumstances::default()).contains("rule: Forbidden")
        };
        assert_eq!(
            [10_000_000 / cost, 10_000_000 / cost + 1].map(is_refused),
            [false, true],
            "{rule}"
        );
    }
}

#[test]
fn the_rules_of_one_schema_share_a_limit() {
    let rules = vec![json!({"rule": format!("self.contains('{}')", "a".repeat(300))}); 11];
    let schema = json!({"type": "object", "properties": {"x": {"type": "string", "x-kubernetes-validations": rules}}});
    let found = flaws(&schema, &Circumstances::default());
    assert!(
        found.ends_with("[3].rule: Forbidden, root: Forbidden"),
        "{found}"
    );
}

#[test]
fn only_the_formats_of_strings_are_remarked_on() {
    let schema = yaml(
        "{items: {type: string, format: url}, properties: {a: {type: integer, format: int32}, b: {type: string, format: uri}}}",
    );
    assert_eq!(
        unrecognized_formats(&schema, Release::of(Version::V1_35)),
        ["url"]
    );
}

#[test]
fn no_mix_of_keywords_and_values_panics() {
    const KEYWORDS: &str = "type items properties additionalProperties default enum required not oneOf maxItems multipleOf \
        pattern format a rule fieldPath K-list-type K-list-map-keys K-embedded-resource K-validations";
    fn any(random: &mut fastrand::Rng, depth: usize) -> Value {
        let leaves = [
            "object",
            "array",
            "map",
            "set",
            "a",
            "self == oldSelf",
            ".a",
            "date",
        ]
        .map(Value::from);
        let keywords: Vec<_> = KEYWORDS
            .split_whitespace()
            .map(|word| word.replace("K-", "x-kubernetes-"))
            .collect();
        match random.usize(..if depth == 0 { 2 } else { 6 }) {
            0 => random.choice(leaves).unwrap(),
            1 => random
                .choice([
                    json!(null),
                    json!(true),
                    json!(0),
                    json!(-1),
                    json!(i64::MAX),
                    json!(0.5),
                ])
                .unwrap(),
            2 => (0..2).map(|_| any(random, depth - 1)).collect(),
            _ => (0..4)
                .map(|_| {
                    (
                        random.choice(&keywords).unwrap().clone(),
                        any(random, depth - 1),
                    )
                })
                .collect(),
        }
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..300 {
        let schema = any(&mut random, 3);
        let mut object = any(&mut random, 3);
        refused +=
            usize::from(!check_schema(&schema, "root", &Circumstances::default()).is_empty());
        let compiled = Schema::compile(&schema, Release::default());
        if compiled
            .conform(&mut object, &mut Default::default())
            .is_ok()
        {
            compiled.apply_defaults(&mut object);
            compiled.validate(&object, Some(&object));
        }
    }
    assert!(refused > 250);
}

#[test]
fn formats_came_to_depend_on_the_type_and_to_limit_numbers() {
    let properties = json!({
        "count": {"type": "integer", "format": "int32"},
        "share": {"type": "integer", "minimum": 0.5},
        "flag": {"type": "boolean", "format": "date"},
    });
    let schema = json!({"type": "object", "properties": properties});
    let object = json!({"count": 1i64 << 31, "share": 1});

    for (version, faults) in [(Version::V1_35, 0), (Version::V1_36, 1)] {
        let release = Release::of(version);
        assert_eq!(unrecognized_formats(&schema, release).len(), faults);
        assert_eq!(
            Schema::compile(&schema, release)
                .validate(&object, None)
                .errors
                .len(),
            2 * faults
        );
    }
}

#[test]
fn a_new_rule_has_the_libraries_of_the_release_before() {
    let schema = around(
        "{type: array, maxItems: 9, items: {type: integer}, x-kubernetes-validations: [{rule: self.sort() == self}]}",
    );
    let refusal = "x.x-kubernetes-validations[0].rule: Invalid";

    for (version, old_schemas, expected) in [
        (Version::V1_34, &[][..], refusal),
        (Version::V1_34, &[&schema], ""),
        (Version::V1_35, &[], ""),
    ] {
        let circumstances = Circumstances {
            release: Release::of(version),
            old_schemas,
            ..Circumstances::default()
        };
        assert_eq!(flaws(&schema, &circumstances), expected, "{version}");
    }
}

/// The factors are those in the refusals of kube-apiserver 1.37.2.
#[test]
fn the_list_functions_are_estimated_as_in_kubernetes() {
    for (item, most, rule, factor) in [
        ("integer", 3000, "self.sort().size() > 0", "1.8x"),
        ("string", 3000, "self.sort().size() > 0", "1.9x"),
        (
            "integer",
            3000,
            "'self.sortBy(x, string(x)).size() > 0'",
            "1.9x",
        ),
        ("integer", 3000, "'self.distinct().all(x, true)'", "4.5x"),
        ("integer", 20_000_000, "self.reverse().size() > 0", "2.0x"),
    ] {
        let schema = format!(
            "{{type: array, maxItems: {most}, items: {{type: {item}}}, x-kubernetes-validations: [{{rule: {rule}}}]}}"
        );
        let errors = check_schema(&around(&schema), "root", &Circumstances::default());
        assert!(errors[0].detail.contains(factor), "{rule}: {errors:?}");
    }
}

#[test]
fn sets_compare_by_value_since_1_37() {
    let schema = "{type: array, x-kubernetes-list-type: set, items: {type: number}, x-kubernetes-validations: [{rule: self == self}]}";

    let passes = |version| {
        let schema = Schema::compile(&around(schema), Release::of(version));
        schema
            .validate(&crate::holding("[1, 2.5]"), None)
            .errors
            .is_empty()
    };
    assert_eq!([Version::V1_36, Version::V1_37].map(passes), [false, true]);
}
