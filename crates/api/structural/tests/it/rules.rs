//! CEL rules at run time.

use skiff_release::{Release, Version};
use skiff_structural::Schema;
use skiff_value::json;

use crate::{around, check_writes, holding, yaml};

fn ruled(schema: &str, rule: &str) -> String {
    format!("{{{schema}, x-kubernetes-validations: [{rule}]}}")
}

#[test]
fn values_have_the_types_of_their_schemas() {
    let set = "type: array, x-kubernetes-list-type: set, items: {type: integer}";
    let keyed = "type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k],
        items: {type: object, properties: {k: {type: string}, v: {type: integer}}}";
    let odd = "type: object, properties: {a-b: {type: integer}, namespace: {type: string, nullable: true}}";
    let cases = [
        ("type: number", "", "2", "self / 4.0 == 0.5"),
        (
            "type: string, format: duration",
            "",
            "2 days",
            "self == duration('48h')",
        ),
        (
            "type: string, format: date",
            "",
            "'2020-01-02'",
            "self == timestamp('2020-01-02T00:00:00Z')",
        ),
        (
            "type: string, format: datetime",
            "",
            "'2020-01-02T00:00:00Z'",
            "self.startsWith('2020')",
        ),
        ("type: string, format: byte", "", "YQ==", "self == b'a'"),
        (
            "x-kubernetes-int-or-string: true",
            "1",
            "5%",
            "type(self) == string && type(oldSelf) == int",
        ),
        (
            odd,
            "",
            "{a-b: 1, namespace: null}",
            "self.a__dash__b == 1 && !has(self.namespace) && !has(self.__namespace__)",
        ),
        (
            set,
            "[2, 1]",
            "[1, 2]",
            "self == oldSelf && [1, 2] != oldSelf && self + [2, 3] == [3, 2, 1]",
        ),
        (
            keyed,
            "[{k: a, v: 1}, {k: b, v: 2}]",
            "[{k: b, v: 2}, {k: a, v: 1}]",
            "self == oldSelf",
        ),
        (
            keyed,
            "[{k: a, v: 1}, {k: b, v: 2}]",
            "[{k: a, v: 3}]",
            "(oldSelf + self).map(it, it.v) == [3, 2]",
        ),
    ];
    for (schema, old, new, rule) in cases {
        let both = ruled(
            schema,
            &format!(r#"{{rule: "{rule}"}}, {{rule: "!({rule})", reason: FieldValueForbidden}}"#),
        );
        check_writes(&[(&both, old, new, "x: Forbidden")]);
    }
}

#[test]
fn transition_rules_need_an_old_value_and_are_never_forgiven() {
    let grows = ruled("type: integer", "{rule: self > oldSelf}");
    let starts_low = ruled(
        "type: integer",
        "{rule: 'oldSelf.hasValue() || self < 2', optionalOldSelf: true}",
    );
    let small = ruled("type: integer", "{rule: self < 2}");
    let list = format!("{{type: array, maxItems: 2, items: {small}}}");
    check_writes(&[
        (&grows, "", "1", ""),
        (&grows, "1", "1", "x: Invalid"),
        (&starts_low, "", "5", "x: Invalid"),
        (&starts_low, "1", "5", ""),
        (&list, "[5]", "[5]", ""),
        (&list, "[5]", "[5, 1]", "x[0]: Invalid"),
        (&list, "", "[5, 5, 5]", "x: TooMany, <nil>: Invalid"),
    ]);

    for (version, shown) in [(Version::V1_34, r#""integer""#), (Version::V1_35, "5")] {
        let schema = Schema::compile(&around(&small), Release::of(version));
        let warnings = schema.validate(&holding("5"), Some(&holding("5"))).warnings;
        assert_eq!(
            warnings,
            [format!("x: Invalid value: {shown}: failed rule: self < 2")]
        );
    }
}

#[test]
fn a_rule_chooses_its_message_and_its_field() {
    let cases = [
        (
            "{rule: 'false', message: ' fixed '}",
            "x: Invalid value: fixed",
        ),
        (
            "{rule: 'false', messageExpression: self.a, reason: FieldValueRequired}",
            "x: Required value: text",
        ),
        (
            "{rule: 'false', messageExpression: self.b, fieldPath: \"['a.b']\"}",
            "x.[a.b]: Invalid value: failed rule: false",
        ),
        (
            "{rule: self.b == ''}",
            r#"x: Invalid value: "object": no such key: b evaluating rule: self.b == ''"#,
        ),
    ];
    for (rule, expected) in cases {
        let schema = Schema::compile(
            &around(&ruled(
                "type: object, additionalProperties: {type: string}",
                rule,
            )),
            Release::default(),
        );
        let errors: Vec<_> = schema
            .validate(&holding("{a: text}"), None)
            .errors
            .iter()
            .map(ToString::to_string)
            .collect();
        assert_eq!(errors, [expected]);
    }
}

#[test]
fn the_root_shows_its_name_and_a_spent_limit_ends_validation() {
    let mut schema = around("{type: array, items: {type: string}}");
    let dear = "{rule: 'self.x.all(a, self.x.all(b, !a.contains(b + b)))'}";
    schema["x-kubernetes-validations"] = yaml(&format!(
        "[{{rule: self.metadata.name == 'b'}}, {dear}, {{rule: 'false'}}]"
    ));
    let mut object = holding("[]");
    object["x"] = json!(vec!["a".repeat(1000); 100]);
    let errors = Schema::compile(&schema, Release::default())
        .validate(&object, None)
        .errors;
    assert!(
        matches!(&errors[..], [_, last] if last.detail.contains("call cost exceeds limit")),
        "{errors:?}"
    );
}

#[test]
fn until_1_36_a_set_equals_itself_only_where_it_does_in_kubernetes() {
    let set = |items: &str| format!("type: array, x-kubernetes-list-type: set, items: {{{items}}}");
    let escaped_key = "type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [a-b],
        items: {type: object, properties: {a-b: {type: integer}}}";
    let cases = [
        (set("type: string"), "[a, b]", None),
        (
            set("type: string, format: duration"),
            "[1s]",
            Some("failed rule"),
        ),
        (
            set("type: string, format: byte"),
            "[YQ==]",
            Some("hash of unhashable type"),
        ),
        (
            set("type: object, x-kubernetes-map-type: atomic"),
            "[{}]",
            Some("hash of unhashable type"),
        ),
        (
            escaped_key.into(),
            "[{a-b: 1}, {a-b: 2}]",
            Some("failed rule"),
        ),
    ];
    for (schema, value, says) in cases {
        let errors = Schema::compile(
            &around(&ruled(&schema, "{rule: self == self}")),
            Release::of(Version::V1_36),
        )
        .validate(&holding(value), None)
        .errors;
        let found = errors
            .first()
            .and_then(|error| error.detail.split(':').next());
        assert_eq!(found, says, "{schema}");
    }
}
