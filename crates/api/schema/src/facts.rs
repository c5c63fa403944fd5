//! The built-in types, read from the generated field-facts table.
//!
//! A line at the margin names a struct, and may add `atomic`. Each tab-indented line below it is one field: JSON name
//! (`...` for an inline struct), protobuf number, type, then further facts. In a type, `*` is a pointer, `[]` a list,
//! `{}` a map, and `^` marks a list that protobuf wraps in a message.
//!
//! The table has the lines of every version. One that some versions lack says `since` or `until`.

use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::HashMap;
use skiff_release::{Gate, Span, Version};

use crate::types::{
    Field, List, ListType, Map, Member, Members, Opaque, Scalar, Source, Struct, Type, Undeclared,
};

const FACTS: &str = include_str!("../generated/facts.tsv");

struct Table {
    /// By id.
    structs: Vec<Entry>,
    by_name: HashMap<&'static str, usize>,
    /// By version, then by id. A process pays only for the types that it uses.
    types: [OnceLock<Box<[OnceLock<Type>]>>; Version::ALL.len()],
}

struct Entry {
    name: &'static str,
    atomic: bool,
    span: Span,
    field_lines: &'static str,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table {
        structs: Vec::new(),
        by_name: HashMap::default(),
        types: Default::default(),
    };

    // Every start reads the whole table, so the lines of fields are only stepped over.
    let line_starts = memchr::memchr_iter(b'\n', FACTS.as_bytes()).map(|end| end + 1);
    let mut start = 0;
    for next in line_starts.filter(|at| !FACTS[*at..].starts_with('\t')) {
        let (head, field_lines) = FACTS[start..next].split_once('\n').unwrap_or_default();
        start = next;

        if !head.starts_with('#') {
            let (name, facts) = head.split_once('\t').unwrap_or((head, ""));
            table.by_name.insert(name, table.structs.len());
            table.structs.push(Entry {
                name,
                atomic: facts.starts_with("atomic"),
                span: read_span(facts),
                field_lines,
            });
        }
    }
    table
});

/// The built-in type of this name, such as `apps.v1.Deployment`, as the newest version that has it declares it.
pub fn builtin(name: &str) -> Option<&'static Type> {
    let id = *TABLE.by_name.get(name)?;
    Some(resolve(TABLE.structs[id].span.until, id))
}

/// The same as one version declares it, if that has it.
pub fn builtin_in(version: Version, name: &str) -> Option<&'static Type> {
    let id = *TABLE.by_name.get(name)?;
    let exists = TABLE.structs[id].span.contains(version);
    exists.then(|| resolve(version, id))
}

/// Every built-in struct in its newest form, in the order of their ids.
pub fn builtin_structs() -> impl ExactSizeIterator<Item = &'static Type> {
    let entries = TABLE.structs.iter().enumerate();
    entries.map(|(id, entry)| resolve(entry.span.until, id))
}

fn resolve(version: Version, id: usize) -> &'static Type {
    let types = TABLE.types[version.index()]
        .get_or_init(|| TABLE.structs.iter().map(|_| OnceLock::new()).collect());

    types[id].get_or_init(|| {
        let Entry { name, atomic, .. } = TABLE.structs[id];
        let def = Arc::new(Struct {
            name: name.into(),
            id,
            atomic,
            undeclared: Undeclared::Nothing,
            source: Source::Facts(version),
            members: OnceLock::new(),
        });
        Type::Struct { def, atomic }
    })
}

pub(crate) fn members(version: Version, id: usize) -> Members {
    let lines = TABLE.structs[id].field_lines.lines();
    let lines = lines.filter(|line| read_span(line).contains(version));

    let mut fields = Vec::new();
    let mut wire = Vec::new();
    for field in lines.map(|line| read_field(version, line)) {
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

/// The versions in which the struct has this field, the oldest first.
pub(crate) fn versions_with(id: usize, field: &str) -> impl Iterator<Item = Version> {
    Version::ALL.iter().copied().filter(move |&version| {
        let exists = TABLE.structs[id].span.contains(version);
        exists && resolve(version, id).child(field).is_some()
    })
}

fn read_span(columns: &str) -> Span {
    Span::from_words(columns.split('\t')).expect("the facts table names known versions")
}

fn read_field(version: Version, line: &str) -> Field {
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

    let mut ty = read_type(version, type_text);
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
        gates: words("gates")
            .map(|name| Gate::named(&name).expect("the facts table names known gates"))
            .collect(),
    }
}

fn read_type(version: Version, text: &str) -> Type {
    let text = text.trim_start_matches('*');
    if let Some(item) = text.trim_start_matches('^').strip_prefix("[]") {
        return Type::List(Box::new(List {
            item: read_type(version, item),
            list_type: None,
            wrapped: text.starts_with('^'),
        }));
    }
    if let Some(value) = text.strip_prefix("{}") {
        return Type::Map(Box::new(Map {
            value: read_type(version, value),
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
        name => builtin_in(version, name)
            .unwrap_or_else(|| panic!("the facts table lacks {name}"))
            .clone(),
    }
}

/// The type that the `SchemaOr` values hold.
pub(crate) fn schema_props() -> &'static Type {
    builtin("apiextensions.v1.JSONSchemaProps").expect("the facts table has JSONSchemaProps")
}
