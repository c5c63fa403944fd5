//! The built-in types, read from the generated field-facts table.
//!
//! A line at the margin names a struct, and may add `atomic`. Each tab-indented line below it is one field: JSON name
//! (`...` for an inline struct), protobuf number, type, then further facts. In a type, `*` is a pointer, `[]` a list,
//! `{}` a map, and `^` marks a list that protobuf wraps in a message.

use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::HashMap;

use crate::types::{
    Field, List, ListType, Map, Member, Members, Opaque, Scalar, Struct, Type, Undeclared,
};

const FACTS: &str = include_str!("../generated/facts.tsv");

struct Table {
    /// Each struct's type and its field lines, by id.
    structs: Vec<(Type, &'static str)>,
    by_name: HashMap<&'static str, usize>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table {
        structs: Vec::new(),
        by_name: HashMap::default(),
    };
    let mut rest = FACTS;
    while let Some((head, after)) = rest.split_once('\n') {
        let length = after
            .split_inclusive('\n')
            .take_while(|line| line.starts_with('\t'))
            .map(str::len)
            .sum();
        let lines;
        (lines, rest) = after.split_at(length);

        if !head.starts_with('#') {
            let (name, atomic) = head
                .strip_suffix("\tatomic")
                .map_or((head, false), |name| (name, true));
            let id = table.structs.len();
            let undeclared = Undeclared::Nothing;
            let members = OnceLock::new();
            let def = Arc::new(Struct {
                name: name.into(),
                id,
                atomic,
                undeclared,
                source: None,
                members,
            });
            table.by_name.insert(name, id);
            table.structs.push((Type::Struct { def, atomic }, lines));
        }
    }
    table
});

/// The built-in type of this name, such as `apps.v1.Deployment`.
pub fn builtin(name: &str) -> Option<&'static Type> {
    TABLE.by_name.get(name).map(|id| &TABLE.structs[*id].0)
}

/// Every built-in struct, in the order of their ids.
pub fn builtin_structs() -> impl ExactSizeIterator<Item = &'static Type> {
    TABLE.structs.iter().map(|entry| &entry.0)
}

pub(crate) fn members(id: usize) -> Members {
    let mut fields = Vec::new();
    let mut wire = Vec::new();
    for field in TABLE.structs[id].1.lines().map(read_field) {
        match &field.ty {
            Type::Struct { def, .. } if field.name == "..." => {
                fields.extend_from_slice(def.fields());
                wire.push((field.number, Member::Inline(def.clone())));
            }
            _ => {
                wire.push((field.number, Member::Field(fields.len())));
                fields.push(field);
            }
        }
    }

    wire.retain(|member| member.0 != 0);
    wire.sort_by_key(|member| member.0);
    Members::new(fields, wire)
}

fn read_field(line: &str) -> Field {
    let columns: Vec<_> = line.split('\t').skip(1).collect();
    let [name, number, type_text, facts @ ..] = &columns[..] else {
        panic!("short line in the facts table: {line}")
    };

    let fact = |name: &str| {
        facts
            .iter()
            .find_map(|fact| fact.strip_prefix(name)?.strip_prefix('='))
    };
    let words = |name: &str| {
        fact(name)
            .into_iter()
            .flat_map(|text| text.split(','))
            .map(String::from)
    };

    let mut ty = read_type(type_text);
    match (&mut ty, fact("merge")) {
        (Type::List(list), _) => {
            list.list_type = fact("list").map(|list_type| match list_type {
                "map" => ListType::Map(words("keys").collect()),
                "set" => ListType::Set,
                _ => ListType::Atomic,
            });
        }
        (Type::Map(map), Some(merge)) => map.atomic = merge == "atomic",
        (Type::Struct { atomic, .. }, Some(merge)) => *atomic = merge == "atomic",
        _ => {}
    }

    Field {
        name: (*name).into(),
        number: number.parse().expect("the facts table holds field numbers"),
        ty,
        pointer: type_text.starts_with('*'),
        omit_empty: facts.contains(&"omitempty"),
        omit_zero: facts.contains(&"omitzero"),
        required: facts.contains(&"required"),
        patch_merge: words("patch").any(|word| word == "merge"),
        patch_retain_keys: words("patch").any(|word| word == "retainKeys"),
        patch_replace: words("patch").any(|word| word == "replace"),
        patch_merge_key: fact("patchkey").map(String::from),
        default: fact("default")
            .map(|text| serde_json::from_str(text).expect("the facts table holds JSON defaults")),
        enumeration: words("enum").collect(),
    }
}

fn read_type(text: &str) -> Type {
    let text = text.trim_start_matches('*');
    if let Some(item) = text.trim_start_matches('^').strip_prefix("[]") {
        return Type::List(Box::new(List {
            item: read_type(item),
            list_type: None,
            wrapped: text.starts_with('^'),
        }));
    }
    if let Some(value) = text.strip_prefix("{}") {
        return Type::Map(Box::new(Map {
            value: read_type(value),
            atomic: false,
        }));
    }
    match text {
        "string" => Type::Scalar(Scalar::String),
        "bool" => Type::Scalar(Scalar::Bool),
        "int32" => Type::Scalar(Scalar::Int32),
        "int64" => Type::Scalar(Scalar::Int64),
        "double" => Type::Scalar(Scalar::Double),
        "bytes" => Type::Scalar(Scalar::Bytes),
        "time" => Type::Scalar(Scalar::Time),
        "microtime" => Type::Scalar(Scalar::MicroTime),
        "quantity" => Type::Scalar(Scalar::Quantity),
        "intorstring" => Type::Scalar(Scalar::IntOrString),
        "fields" => Type::Opaque(Opaque::Fields),
        "raw" => Type::Opaque(Opaque::Raw),
        "json" => Type::Opaque(Opaque::Json),
        "schemaorarray" => Type::Opaque(Opaque::SchemaOrArray),
        "schemaorbool" => Type::Opaque(Opaque::SchemaOrBool),
        "schemaorstrings" => Type::Opaque(Opaque::SchemaOrStrings),
        name => builtin(name)
            .unwrap_or_else(|| panic!("the facts table lacks {name}"))
            .clone(),
    }
}

/// The type that the `SchemaOr` values hold.
pub(crate) fn schema_props() -> &'static Type {
    builtin("apiextensions.v1.JSONSchemaProps").expect("the facts table has JSONSchemaProps")
}
