//! The `Table` form, which `kubectl get` prints.

use skiff_kinds::{Column, Cursor, Kind, Scaling};
use skiff_meta::Status;
use skiff_meta::time::Timestamp;
use skiff_value::{Value, json};

use super::Presenter;
use crate::storage::{self, Entry, Row};
use crate::web::Request;
use crate::web::media::{Format, Shape};

/// A watch defines its columns in the first event only.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Columns {
    Define,
    Omit,
}

/// The `includeObject` option.
#[derive(Clone, Copy)]
pub(super) enum RowObject {
    None,
    Metadata,
    Whole,
}

impl RowObject {
    pub(super) fn of(request: &Request, format: Format) -> Result<Self, Status> {
        match request.query.text("includeObject") {
            "None" => Ok(RowObject::None),
            "Object" => Ok(RowObject::Whole),
            other if format.shape != Shape::Table || matches!(other, "" | "Metadata") => {
                Ok(RowObject::Metadata)
            }
            other => Err(Status::bad_request(format!(
                "includeObject: {other:?} must be 'Metadata', 'Object' or 'None'"
            ))),
        }
    }
}

impl Presenter {
    /// A table of one object.
    pub(super) fn table(&self, object: &Value, kind: &Kind, columns: Columns) -> Value {
        json!({
            "kind": "Table",
            "apiVersion": self.format.meta_version,
            "metadata": {
                "resourceVersion": object["metadata"]["resourceVersion"].as_str().unwrap_or_default(),
            },
            "columnDefinitions": (columns == Columns::Define).then(|| self.column_definitions(kind)),
            "rows": [self.row(object, kind, skiff_clock::now())],
        })
    }

    pub(super) fn column_definitions(&self, kind: &Kind) -> Value {
        self.columns(kind)
            .iter()
            .filter(|column| column.is_declared())
            .map(Column::definition)
            .collect()
    }

    /// Appends the row of a stored object, which is parsed only the first time.
    pub(super) fn write_row(&self, entry: &Entry, now: Timestamp, out: &mut Vec<u8>) {
        let resource = &self.served.resource;
        let row = entry.object.row.get(resource).unwrap_or_else(|| {
            let object = storage::parse(entry);
            let object = Cursor::new(&object, &resource.kind.ty);
            let cells = resource.columns.iter().map(|column| column.cell(object));
            let conditions = resource.rules.strategy.row_conditions(object);
            entry.object.row.keep(Row::new(resource, cells, conditions))
        });
        row.write(now, out);

        out.extend_from_slice(br#","object":"#);
        match self.row_object {
            RowObject::None => out.extend_from_slice(b"null"),
            RowObject::Metadata => self.write_json_metadata(&entry.object, entry.revision, out),
            RowObject::Whole => entry.object.write_json(entry.revision, out),
        }
        out.push(b'}');
    }

    fn row(&self, object: &Value, kind: &Kind, now: Timestamp) -> Value {
        let cursor = Cursor::new(object, &kind.ty);
        let mut row = json!({
            "cells": self.columns(kind).iter().map(|column| column.cell(cursor).at(now)).collect::<Value>(),
        });
        row["object"] = match self.row_object {
            RowObject::None => Value::Null,
            RowObject::Metadata => self.metadata_only(object),
            RowObject::Whole => object.clone(),
        };

        let is_own = std::ptr::eq(kind, &self.served.kind);
        if let Some(conditions) = is_own
            .then(|| self.served.rules.strategy.row_conditions(cursor))
            .flatten()
        {
            row["conditions"] = conditions;
        }
        row
    }

    fn columns(&self, kind: &Kind) -> &[Column] {
        if std::ptr::eq(kind, &self.served.kind) {
            &self.served.columns
        } else {
            Scaling::columns(kind, &self.served.kind)
        }
    }
}
