//! A definition's printer columns.

use skiff_meta::time;
use skiff_structural::JsonPath;
use skiff_value::Value;

use super::{items, text};
use crate::engine::resource::plain_text;
use crate::{Cell, Column};

pub(super) fn of(version: &Value) -> Vec<Column> {
    let mut declared: Vec<_> = items(&version["additionalPrinterColumns"])
        .map(column)
        .collect();
    if declared.is_empty() {
        declared.push(Column::age().typed("date"));
    }
    declared.insert(0, Column::name());
    declared
}

fn column(declared: &Value) -> Column {
    let owned = |field: &str| text(&declared[field]).to_owned();
    let ty = owned("type");
    let source = owned("jsonPath");
    let description = declared["description"]
        .as_str()
        .map_or_else(|| format!("The value at {source}."), String::from);

    // Kubernetes stores paths that it cannot read. Their cells stay empty.
    let path = JsonPath::parse(&source).ok();
    let cell = move |object: crate::Cursor| {
        path.as_ref()
            .and_then(|path| path.first(object.value()))
            .and_then(|value| cell(&ty, &value))
            .unwrap_or(Value::Null.into())
    };

    Column::computed(owned("name"), description, cell)
        .typed(owned("type"))
        .formatted(owned("format"))
        .with_priority(declared["priority"].as_i64().unwrap_or_default())
}

fn cell(ty: &str, value: &Value) -> Option<Cell> {
    Some(match (ty, value) {
        ("string", Value::Null) => "<no value>".into(),
        ("string", _) => plain_text(value).into(),
        ("integer", Value::Number(number)) => {
            let rounded = number.as_f64().map(|float| float as i64);
            number.as_i64().or(rounded).into()
        }
        ("number", Value::Number(_)) | ("boolean", Value::Bool(_)) => value.clone().into(),
        ("date", Value::String(text)) => match time::parse(text) {
            Some(then) if !time::is_zero(then) => Cell::age(then),
            None if !matches!(text.as_str(), "" | "null") => "<invalid>".into(),
            _ => "<unknown>".into(),
        },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::*;

    #[test]
    fn a_cell_has_its_columns_type_or_is_empty() {
        for (ty, value, want) in [
            ("string", json!(["a", 1]), json!(r#"["a",1]"#)),
            ("string", json!(true), json!("true")),
            ("integer", json!(2.9), json!(2)),
            ("integer", json!("2"), json!(null)),
            ("boolean", json!(false), json!(false)),
            ("date", json!("2030-01-01T00:00:00Z"), json!("5m")),
            ("date", json!("soon"), json!("<invalid>")),
        ] {
            assert_eq!(
                json!(
                    cell(ty, &value).map(|cell| cell.at("2030-01-01T00:05:00Z".parse().unwrap()))
                ),
                want,
                "{ty} {value}"
            );
        }
    }
}
