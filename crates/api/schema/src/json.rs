//! JSON in, noting duplicate keys, and JSON out, with fields in Kubernetes' order.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use skiff_meta::Quantity;
use skiff_value::{Map, Text, Value, write_text};
use smallvec::SmallVec;

use crate::field_path::FieldPath;
use crate::{DecodeError, Findings, Opaque, Scalar, Struct, Type, raw};

/// Parses a request body. Bytes that are not UTF-8 become U+FFFD, as in Kubernetes.
pub fn parse(bytes: &[u8], findings: &mut Findings) -> Result<Value, DecodeError> {
    parse_as(bytes, &Type::Opaque(Opaque::Json), findings)
}

/// [`parse`] for a value of type `ty`. There the spelling of a number can matter.
pub fn parse_as(bytes: &[u8], ty: &Type, findings: &mut Findings) -> Result<Value, DecodeError> {
    read_as(bytes, ty, Some(ty), findings)
}

/// [`parse_as`] for a merge patch. Kubernetes checks that without its type, and so finds every repeated key.
pub fn parse_patch_of(
    bytes: &[u8],
    ty: &Type,
    findings: &mut Findings,
) -> Result<Value, DecodeError> {
    read_as(bytes, ty, None, findings)
}

fn read_as(
    bytes: &[u8],
    ty: &Type,
    root: Option<&Type>,
    findings: &mut Findings,
) -> Result<Value, DecodeError> {
    if !raw::is_in(ty)
        && let Some(value) = Value::parse_plain(bytes)
    {
        return Ok(value);
    }

    let root = root.filter(|root| root.as_struct().is_some_and(|def| def.is_builtin()));
    let text =
        std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
    let mut read = |text: &str| {
        let has_floats = Cell::new(false);
        let mut reader = serde_json::Deserializer::from_str(text);
        let mut value = Builder {
            findings,
            root,
            path: &FieldPath::Root,
            has_floats: &has_floats,
        }
        .deserialize(&mut reader)?;
        reader.end()?;

        if has_floats.get() && ty.as_struct().is_some_and(|def| def.is_builtin()) {
            restore_spelling(&mut value, text, ty);
        }
        if raw::is_in(ty) {
            raw::keep_text(&mut value, text, ty);
        }
        Ok::<_, serde_json::Error>(value)
    };

    let value = read(&text)
        .or_else(|error| without_lone_surrogates(&text).map_or(Err(error), |text| read(&text)));
    value.map_err(|error| DecodeError::Json(error.to_string()))
}

/// A double forgets how it was written, but the quantity `1e3` is not `1k`, and `-0` is an integer.
fn restore_spelling(value: &mut Value, text: &str, ty: &Type) {
    if !holds_float(value) {
        return;
    }

    match (&mut *value, ty) {
        (Value::Number(_), Type::Scalar(Scalar::Quantity)) => *value = text.into(),
        (Value::Number(_), Type::Scalar(_)) if text == "-0" => *value = 0.into(),
        (Value::Array(items), Type::List(list)) => {
            let texts: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
            items
                .iter_mut()
                .zip(texts)
                .for_each(|(item, text)| restore_spelling(item, text.get(), &list.item));
        }
        (Value::Object(entries), Type::Struct { .. } | Type::Map(_)) => {
            let texts: BTreeMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
            for (key, text) in texts {
                if let Some((entry, ty)) = entries.get_mut(&key).zip(ty.child(&key)) {
                    restore_spelling(entry, text.get(), ty);
                }
            }
        }
        _ => {}
    }
}

fn holds_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_float),
        Value::Object(entries) => entries.values().any(holds_float),
        _ => value.is_f64(),
    }
}

/// Half of a surrogate pair is U+FFFD to Kubernetes, and an error to the parser. `None` if there is none.
fn without_lone_surrogates(text: &str) -> Option<String> {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();

    let mut mended = String::new();
    let mut rest = text;
    while let Some((before, escape)) = rest.find('\\').map(|start| rest.split_at(start)) {
        let (length, is_lone) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, false),
            (Some(0xd800..0xe000), _) => (6, true),
            _ => (escape.ceil_char_boundary(2), false),
        };
        mended.extend([
            before,
            if is_lone {
                "\\ufffd"
            } else {
                &escape[..length]
            },
        ]);
        rest = &escape[length..];
    }
    Some(mended + rest).filter(|mended| mended != text)
}

/// Turns `2.0` into `2` throughout, as Kubernetes does to YAML and to patches that it merges itself.
pub fn make_floats_whole(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number
                .as_f64()
                .filter(|float| float.fract() == 0.0 && float.abs() < 9e18)
            {
                *value = (whole as i64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(make_floats_whole),
        Value::Object(entries) => entries.values_mut().for_each(make_floats_whole),
        _ => {}
    }
}

/// Appends `value` to `out`, with struct fields in declared order.
pub fn write(value: &Value, ty: &Type, out: &mut Vec<u8>) {
    match (value, ty) {
        (Value::Object(object), Type::Struct { def, .. }) => {
            out.push(b'{');
            in_order(object, def, |name, value, ty| {
                write_entry(name, value, ty, out)
            });
            out.push(b'}');
        }
        (Value::Array(items), Type::List(list)) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write(item, &list.item, out);
            }
            out.push(b']');
        }
        (Value::Object(entries), Type::Map(map)) if may_hold_quantity(&map.value) => {
            out.push(b'{');
            entries
                .iter()
                .for_each(|(key, entry)| write_entry(key, entry, Some(&map.value), out));
            out.push(b'}');
        }
        (Value::String(text), Type::Scalar(Scalar::Quantity)) => {
            write_text(Quantity::encoded(text), out)
        }
        (Value::Object(entries), Type::Opaque(Opaque::Raw)) => match entries.text() {
            Some(text) => out.extend_from_slice(raw::shown(text).as_bytes()),
            None => value.write(out),
        },
        _ => value.write(out),
    }
}

/// For the values of a map. The capacities and counters of devices wrap theirs in a struct.
fn may_hold_quantity(ty: &Type) -> bool {
    matches!(
        ty.child("value").unwrap_or(ty),
        Type::Scalar(Scalar::Quantity)
    )
}

/// The resource version follows the last of these.
pub(crate) const BEFORE_VERSION: [&str; 4] = ["name", "generateName", "namespace", "uid"];

/// Where an encoded object can be cut.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct VersionOffsets {
    /// Where the fields after `kind` and `apiVersion` start.
    pub body: usize,
    /// Where `,"resourceVersion":"N"` belongs.
    pub version: usize,
    /// Just past the metadata's closing brace.
    pub metadata_end: usize,
}

/// Appends an object that has a `metadata.name`, leaving out its resource version.
pub fn write_unversioned(object: &Value, ty: &Type, out: &mut Vec<u8>) -> VersionOffsets {
    let mut version_offsets = VersionOffsets::default();
    let (Some(object), Some(def)) = (object.as_object(), ty.as_struct()) else {
        return version_offsets;
    };

    out.push(b'{');
    in_order(object, def, |name, value, ty| {
        let ("metadata", Value::Object(metadata), Some(Type::Struct { def, .. })) =
            (name, value, ty)
        else {
            write_entry(name, value, ty, out);
            if matches!(name, "kind" | "apiVersion") {
                version_offsets.body = out.len() + 1;
            }
            return;
        };

        write_key(name, out);
        out.push(b'{');
        in_order(metadata, def, |name, value, ty| {
            if name != "resourceVersion" {
                write_entry(name, value, ty, out);
            }
            if BEFORE_VERSION.contains(&name) {
                version_offsets.version = out.len();
            }
        });
        out.push(b'}');
        version_offsets.metadata_end = out.len();
    });

    out.push(b'}');
    version_offsets.body = version_offsets.body.max(1);
    version_offsets
}

#[derive(Clone, Copy)]
struct Ordered<'a> {
    name: &'a Text,
    value: &'a Value,
    /// The field's place in the struct.
    rank: usize,
}

/// Calls `visit` with each entry and its type, in declared order.
fn in_order<'a>(
    object: &'a Map,
    def: &'a Struct,
    mut visit: impl FnMut(&'a str, &'a Value, Option<&'a Type>),
) {
    let members = def.members();
    let mut entries = SmallVec::<[_; 16]>::new();
    for (name, value) in object {
        entries.push(Ordered {
            name,
            value,
            rank: members
                .by_name
                .find(&members.fields, name)
                .unwrap_or(usize::MAX),
        });
    }

    entries.sort_by_key(|entry| entry.rank);
    for entry in &entries {
        visit(
            entry.name,
            entry.value,
            members.fields.get(entry.rank).map(|field| &field.ty),
        );
    }
}

fn write_entry(name: &str, value: &Value, ty: Option<&Type>, out: &mut Vec<u8>) {
    write_key(name, out);
    match ty {
        Some(ty) => write(value, ty, out),
        None => value.write(out),
    }
}

fn write_key(name: &str, out: &mut Vec<u8>) {
    if out.last() != Some(&b'{') {
        out.push(b',');
    }
    write_text(name, out);
    out.push(b':');
}

/// Builds a `Value`, and notes what the value itself no longer shows.
struct Builder<'a> {
    findings: &'a mut Findings,
    /// The type of the whole, if Kubernetes decodes it into a struct.
    root: Option<&'a Type>,
    path: &'a FieldPath<'a>,
    has_floats: &'a Cell<bool>,
}

impl Builder<'_> {
    fn below<'b>(&'b mut self, path: &'b FieldPath<'b>) -> Builder<'b> {
        Builder {
            findings: self.findings,
            root: self.root,
            path,
            has_floats: self.has_floats,
        }
    }
}

/// The type at the end of `path`, or the opaque one that it leads into.
fn type_at<'t>(root: &'t Type, path: &FieldPath) -> Option<&'t Type> {
    let (FieldPath::Key(parent, _) | FieldPath::Entry(parent, _) | FieldPath::Index(parent, _)) =
        path
    else {
        return Some(root);
    };
    match (type_at(root, parent)?, path) {
        (opaque @ Type::Opaque(_), _) => Some(opaque),
        (parent, FieldPath::Key(_, key) | FieldPath::Entry(_, key)) => parent.child(key),
        (parent, _) => parent.item(),
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        let has_floats = self.has_floats;
        reader
            .deserialize_any(self)
            .inspect(|value| has_floats.set(has_floats.get() || value.is_f64()))
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    skiff_value::visit_leaves!();

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut source: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) =
            source.next_element_seed(self.below(&FieldPath::Index(self.path, items.len())))?
        {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut source: A) -> Result<Value, A::Error> {
        let mut entries = Map::new();
        while let Some(Value::String(key)) = source.next_key_seed(self.below(self.path))? {
            let value = source.next_value_seed(self.below(&FieldPath::Key(self.path, &key)))?;
            let Some(earlier) = entries.get_mut(&key) else {
                entries.insert(key, value);
                continue;
            };
            // Kubernetes' strict decoder does not look into a value that has a decoder of its own.
            if let Some(Type::Opaque(_)) = self.root.and_then(|root| type_at(root, self.path)) {
                *earlier = value;
                continue;
            }

            self.findings.duplicate(&FieldPath::Key(self.path, &key));
            match (earlier, value) {
                // As Go decodes JSON into a struct.
                (Value::Object(first), Value::Object(second)) => first.extend(second),
                (first, second) => *first = second,
            }
        }
        Ok(entries.into())
    }
}
