//! Decoding, defaults and OpenAPI's keywords.

use skiff_release::Release;
use skiff_schema::Findings;
use skiff_structural::{Schema, for_openapi_v2};
use skiff_value::json;

use crate::{around, check_writes, holding, summary, yaml};

const EMBEDDED: &str =
    "{type: object, x-kubernetes-embedded-resource: true, properties: {a: {type: string}}}";
const KEYED: &str = "{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k],
    items: {type: object, properties: {k: {type: string}, v: {type: integer, minimum: 0}}}}";

#[test]
fn decoding_prunes_drops_nulls_and_fills_in_defaults() {
    let nulls = "{type: object, properties: {a: {type: string}, b: {type: string, nullable: true, default: b},
        c: {type: string, default: c}}}";
    let open = "{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {a: {type: object}}}";
    let nested = "{type: object, properties: {a: {type: object, default: {}, properties: {b: {default: 1}}}}}";
    let cases: &[(_, _, _, &[&str])] = &[
        (
            nulls,
            "{a: null, b: null, c: null, d: 1}",
            "{b: null, c: c}",
            &["x.d"],
        ),
        (
            open,
            "{a: {b: 1}, z: {b: null}}",
            "{a: {}, z: {b: null}}",
            &["x.a.b"],
        ),
        (nested, "{}", "{a: {b: 1}}", &[]),
        (
            "{type: array, items: {type: integer, default: 7}}",
            "[1, null]",
            "[1, 7]",
            &[],
        ),
        (
            "{type: object, additionalProperties: {type: object}}",
            "{a: {b: 1}, c: null}",
            "{a: {}}",
            &["x.a.b"],
        ),
        (
            EMBEDDED,
            "{kind: K, metadata: {labels: {}, z: 1}, b: 1}",
            "{kind: K, metadata: {}}",
            &["x.b", "x.metadata.z"],
        ),
    ];
    for (schema, sent, stored, unknown) in cases {
        let compiled = Schema::compile(&around(schema), Release::default());
        let mut object = holding(sent);
        let mut findings = Findings::default();
        compiled.conform(&mut object, &mut findings).unwrap();
        compiled.apply_defaults(&mut object);
        assert_eq!(object, holding(stored), "{schema}");
        let unknown: Vec<_> = unknown
            .iter()
            .map(|path| format!("unknown field {path:?}"))
            .collect();
        assert_eq!(findings.into_messages(), unknown, "{schema}");
    }
}

#[test]
fn malformed_metadata_and_endless_nesting_do_not_decode() {
    let deep = (0..120).fold(json!(1), |inner, _| json!([inner]));
    for mut object in [
        holding("{kind: 1}"),
        holding("{metadata: {name: 1}}"),
        json!({"z": deep}),
        json!([]),
    ] {
        assert!(
            Schema::compile(&around(EMBEDDED), Release::default())
                .conform(&mut object, &mut Findings::default())
                .is_err(),
            "{object}"
        );
    }
}

#[test]
fn each_keyword_has_its_error() {
    let choice = "{type: object, oneOf: [{required: [a]}, {required: [b]}]}";
    check_writes(&[
        ("{type: integer}", "", "1.5", "x: TypeInvalid"),
        ("{type: number, multipleOf: 0.1, maximum: 1}", "", "0.3", ""),
        (
            "{type: integer, multipleOf: 2, maximum: 3, exclusiveMaximum: true}",
            "",
            "3",
            "x: Invalid, x: Invalid",
        ),
        (
            "{x-kubernetes-int-or-string: true}",
            "",
            "true",
            "x: TypeInvalid",
        ),
        ("{type: string, maxLength: 2}", "", "éé", ""),
        (
            "{type: string, maxLength: 2, pattern: '^b'}",
            "",
            "abc",
            "x: TooLong",
        ),
        (r"{type: string, pattern: '^\w+$'}", "", "é", "x: Invalid"),
        (
            "{type: string, format: date}",
            "",
            "'2021-02-29'",
            "x: TypeInvalid",
        ),
        ("{type: string, format: unheard-of}", "", "a", ""),
        (
            "{type: string, nullable: true, enum: [a]}",
            "",
            "null",
            "x: NotSupported",
        ),
        (
            "{type: array, maxItems: 1, items: {type: string}}",
            "",
            "[a, null]",
            "x[1]: TypeInvalid, x: TooMany",
        ),
        (
            "{type: object, required: [a], minProperties: 1}",
            "",
            "{}",
            "x: Invalid, x.a: Required",
        ),
        (choice, "", "{}", "<nil>: Invalid, x.a: Required"),
        (choice, "", "{a: 1, b: 1}", "<nil>: Invalid"),
        (
            "{type: string, not: {enum: [a]}}",
            "",
            "a",
            "<nil>: Invalid",
        ),
        (
            "{type: array, x-kubernetes-list-type: set}",
            "",
            "[a, b, a, a]",
            "x[2]: Duplicate",
        ),
        (KEYED, "", "[{k: a, v: 1}, {k: a, v: 2}]", "x[1]: Duplicate"),
        (
            EMBEDDED,
            "",
            "{kind: 'a b', metadata: {name: a/b}}",
            "x.apiVersion: Required, x.kind: Invalid, x.metadata.name: Invalid",
        ),
    ]);
}

#[test]
fn what_an_update_leaves_alone_may_stay_invalid() {
    let plain = "{type: array, items: {type: integer, minimum: 0}}";
    check_writes(&[
        (plain, "[-1]", "[-1]", ""),
        (plain, "[-1]", "[-1, 1]", "x[0]: Invalid"),
        (
            KEYED,
            "[{k: a, v: -1}]",
            "[{k: b, v: -1}, {k: a, v: -1}]",
            "x[0].v: Invalid",
        ),
        (KEYED, "[{k: a}, {k: a}]", "[{k: b}, {k: b}]", ""),
    ]);
}

#[test]
fn a_write_to_the_status_is_held_to_the_status_alone() {
    let schema = Schema::compile(
        &yaml("{properties: {spec: {type: string}, status: {required: [a]}}}"),
        Release::default(),
    );
    assert_eq!(
        summary(
            &schema
                .validate_status(&yaml("{spec: 1, status: {}}"), &yaml("{}"))
                .errors
        ),
        "status.a: Required"
    );
}

#[test]
fn openapi_v2_gets_no_more_than_kubectl_can_check() {
    let cases = [
        (
            "{type: string, anyOf: [{maxLength: 1}], pattern: a}",
            "{type: string, pattern: a}",
        ),
        (
            "{required: [a, b], properties: {a: {type: string, nullable: true}}}",
            "{required: [b], properties: {a: {}}}",
        ),
        (
            "{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {a: {}}}",
            "{x-kubernetes-preserve-unknown-fields: true}",
        ),
    ];
    cases.iter().for_each(|(schema, published)| {
        assert_eq!(for_openapi_v2(&around(schema)), around(published))
    });
}
