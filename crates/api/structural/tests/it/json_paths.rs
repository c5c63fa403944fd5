//! The paths of printer columns.

use skiff_structural::JsonPath;

use crate::yaml;

#[test]
fn a_path_finds_its_first_match() {
    let object = yaml(
        "{a.b/c: 1, list: [{type: A, i: 1}, {type: 'B)', i: 2, deep: {z: true}}], none: null}",
    );
    let cases = [
        (r".a\.b/c", Some("1")),
        (r"['a\.b/c']", Some("1")),
        (".list[-1].i", Some("2")),
        (".list[1:].i", Some("2")),
        (".list[*].deep.*", Some("true")),
        (".list[1,0].i", Some("2")),
        ("..z", Some("true")),
        (r#".list[?(@.type=="B)")].i"#, Some("2")),
        (".list[?(@.type != 'A')].i", Some("2")),
        (".list[?(@.i<2)].type", Some("A")),
        (".list[?(@.deep)].i", Some("2")),
        (".none", Some("null")),
        (".absent.field", None),
        (".list[2]", None),
        (".list[?(@.i=='1')]", None),
    ];
    for (path, expected) in cases {
        assert_eq!(
            JsonPath::parse(path).unwrap().first(&object).as_deref(),
            expected.map(yaml).as_ref(),
            "{path}"
        );
    }
    for path in [".a[", ".a[b]", ".a[?(@.b", ".a[?(@.b=='c)]", ".a b"] {
        assert!(JsonPath::parse(path).is_err(), "{path}");
    }
}
