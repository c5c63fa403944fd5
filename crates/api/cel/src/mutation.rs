//! The types that a mutation builds, and the JSON that they stand for.

use skiff_value::{Map, Value as Json};

use crate::changes::OBJECTS_INSIDE_PATCH_VALUES;
use crate::error::{EvalError, Outcome, failure};
use crate::messages;
use crate::meter::Meter;
use crate::types::Type;
use crate::value::{Data, Struct, Value};

pub(crate) const OBJECT: &str = "Object";
const JSON_PATCH: &str = "JSONPatch";
const TEXT_FIELDS: [&str; 3] = ["op", "path", "from"];

/// Why the value of a mutation is no patch.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PatchError {
    /// An object's type is not named after the fields that lead to it.
    #[error(
        "type mismatch: unexpected type name {found:?}, expected {expected:?}, which matches field name path from root Object type"
    )]
    #[allow(missing_docs)]
    TypeName { found: String, expected: String },
    /// The value is not what the mutation must give.
    #[error("type mismatch: the expression should evaluate to {0}")]
    WrongType(&'static str),
    /// A part of it has no form in JSON.
    #[error("the expression evaluated to a type that could not marshal to JSON: {0}")]
    NotJson(#[from] EvalError),
}

pub(crate) fn json_patch_type() -> Type {
    let texts = TEXT_FIELDS.map(|name| (name, Type::STRING));
    Type::object(JSON_PATCH, texts.into_iter().chain([("value", Type::Dyn)]))
}

/// The type of a literal such as `Object.spec{}` or `JSONPatch{}`.
pub(crate) fn type_named(name: &str) -> Option<Type> {
    if name == JSON_PATCH {
        return Some(json_patch_type());
    }
    (name.split('.').next() == Some(OBJECT)).then(|| Type::Struct(name.into()))
}

pub(crate) fn build(built: Struct<'_>) -> Outcome<Value<'_>> {
    let is_no_text = |name: &&str| {
        built
            .fields
            .get(name)
            .is_some_and(|it| it.kind() != "string")
    };

    if built.type_name == JSON_PATCH
        && let Some(name) = TEXT_FIELDS.into_iter().find(is_no_text)
    {
        return Err(failure(format_args!(
            "unexpected type for JSONPatchType '{name}' field"
        )));
    }
    Value::of_struct(built)
}

/// `value.name`, where `ty` is what the checker knew of the value. A field that is not set has its zero.
pub(crate) fn field<'a>(built: &Struct<'a>, name: &str, ty: &Type) -> Outcome<Value<'a>> {
    let zero = match built.type_name {
        JSON_PATCH if TEXT_FIELDS.contains(&name) => Data::Str(""),
        JSON_PATCH => Data::Null,
        _ if matches!(ty, Type::Struct(_)) => Data::Null,
        // Kubernetes finds an object's fields only through its type.
        _ => return Err(Value(Data::Str(name)).no_such_key()),
    };
    Ok(built.fields.get(name).cloned().unwrap_or(Value(zero)))
}

/// The partial object that an `Object{...}` stands for.
pub(crate) fn apply_configuration(value: &Value, meter: &Meter) -> Result<Json, PatchError> {
    if !matches!(value.0, Data::Struct(..)) {
        return Err(PatchError::WrongType("an Object"));
    }

    check_object(value, OBJECT, meter)?;
    Ok(to_json(value, meter)?)
}

/// The operations that a list of `JSONPatch{...}` stands for.
pub(crate) fn json_patch(value: &Value, meter: &Meter) -> Result<Vec<Map>, PatchError> {
    meter.build_items(value.len())?;

    let operation = |item: Value| match &item.0 {
        Data::Struct(_, built) if built.type_name == JSON_PATCH => operation(built, meter),
        _ => Err(PatchError::WrongType("array of JSONPatch")),
    };
    value.items().map(operation).collect()
}

fn operation(built: &Struct, meter: &Meter) -> Result<Map, PatchError> {
    let mut operation = Map::new();
    for name in TEXT_FIELDS {
        let text = built
            .fields
            .get(name)
            .and_then(Value::as_str)
            .unwrap_or_default();
        meter.build_text(text.len())?;
        operation.insert(name.into(), text.into());
    }
    let Some(value) = built.fields.get("value") else {
        return Ok(operation);
    };

    // Only here may an object have any name, since the path tells where it belongs.
    if let Data::Struct(_, object) = &value.0 {
        check_object(value, object.type_name, meter)?;
    } else if !meter.has(OBJECTS_INSIDE_PATCH_VALUES) && holds_a_struct(value, meter)? {
        return Err(failure(
            "an Object may not stand in a list or a map here; use a map in its place",
        )
        .into());
    }

    let value = messages::as_json(value.clone(), meter)?;
    operation.insert("value".into(), to_json(&value, meter)?);
    Ok(operation)
}

fn holds_a_struct(value: &Value, meter: &Meter) -> Outcome<bool> {
    meter.work(1)?;
    for (_, part) in value.entries().into_iter().flatten() {
        if holds_a_struct(&part, meter)? {
            return Ok(true);
        }
    }
    Ok(matches!(value.0, Data::Struct(..)))
}

/// Refuses what Kubernetes cannot convert. The items of a list and the values of a map have the name of its field.
fn check_object(value: &Value, expected: &str, meter: &Meter) -> Result<(), PatchError> {
    meter.work(1)?;
    let is_built = |value: &Value| matches!(value.0, Data::List(..) | Data::Map(..));

    match &value.0 {
        Data::Null => Err(failure(format_args!("{expected} is null")).into()),
        Data::Struct(_, built) if built.type_name != expected => Err(PatchError::TypeName {
            found: built.type_name.into(),
            expected: expected.into(),
        }),
        Data::Struct(_, built) => built.fields.iter().try_for_each(|(name, field)| {
            check_object(field, &format!("{expected}.{name}"), meter)
        }),
        _ if is_built(value) => value.entries()?.try_for_each(|(_, part)| {
            if is_built(&part) {
                let why = format!("{expected} has a list or a map directly inside another; use an Object for the map");
                return Err(failure(why).into());
            }
            check_object(&part, expected, meter)
        }),
        _ => Ok(()),
    }
}

fn to_json(value: &Value, meter: &Meter) -> Outcome<Json> {
    meter.build_items(1)?;
    if let Some(text) = value.as_str() {
        meter.build_text(text.len())?;
        return Ok(text.into());
    }

    match (&value.0, value.kind()) {
        (Data::Null | Data::Optional(_, None), _) => Ok(Json::Null),
        (Data::Bool(flag), _) => Ok((*flag).into()),
        (Data::Int(number), _) => Ok((*number).into()),

        // JSON does not tell `1.0` from `1`, and a field of integers takes only the second.
        (Data::Double(number), _) if number.is_finite() => {
            let whole = value.whole().and_then(|whole| i64::try_from(whole).ok());
            Ok(whole.map_or_else(|| (*number).into(), Json::from))
        }

        (Data::Optional(_, Some(held)), _) => to_json(held, meter),
        (_, "object") => to_json(&value.fields_as_map(meter)?, meter),
        (_, "list") => {
            let items = value.items().map(|item| to_json(&item, meter));
            Ok(items.collect::<Outcome<Vec<_>>>()?.into())
        }
        (_, "map") => {
            let mut fields = Map::new();
            for (key, entry) in value.entries()? {
                let name = key
                    .as_str()
                    .ok_or_else(|| failure("a map key is not a string"))?;
                meter.build_text(name.len())?;
                fields.insert(name.into(), to_json(&entry, meter)?);
            }
            Ok(fields.into())
        }
        (_, kind) => Err(failure(format_args!("JSON has no {kind}"))),
    }
}
