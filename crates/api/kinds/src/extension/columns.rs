//! The table of CustomResourceDefinitions.

use crate::engine::column::join;
use crate::{Column, Cursor};

pub(super) fn all() -> [Column; 8] {
    let short_names = |it: Cursor| join(it.at("spec.names.shortNames").strings(), ",");
    [
        Column::name(),
        Column::text(
            "Scope",
            "Whether its objects have namespaces.",
            "spec.scope",
            "",
        ),
        Column::new("Versions", "The versions that are served.", served_versions),
        Column::created_at(),
        Column::text("Group", "Its API group.", "spec.group", "").wide(),
        Column::text("Kind", "The kind of its objects.", "spec.names.kind", "").wide(),
        Column::new("ShortNames", "What kubectl also calls them.", short_names).wide(),
        Column::new("Established", "Whether they are served.", is_established)
            .typed("boolean")
            .wide(),
    ]
}

fn served_versions(definition: Cursor) -> String {
    let label = |version: Cursor| {
        let mark = if version.get("storage").bool() {
            "(storage)"
        } else {
            ""
        };
        [version.get("name").str(), mark].concat()
    };

    let versions = definition.at("spec.versions").items();
    let mut labels: Vec<_> = versions
        .filter(|it| it.get("served").bool())
        .map(label)
        .collect();
    labels.sort();
    labels.join(",")
}

fn is_established(definition: Cursor) -> bool {
    super::condition(definition, "Established").is_some_and(|it| it.get("status").str() == "True")
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::Cursor;
    use crate::engine::testing::context;
    use crate::extension::definition::tests::{sample, version};

    #[test]
    fn a_row_marks_the_storage_version() {
        let versions = json!({"spec": {"versions": [version("v2", true), version("v1", false)]}});
        let definition = sample().updated(versions);
        let definition = Cursor::of(&definition, "apiextensions.v1.CustomResourceDefinition");

        let cells = super::all().map(|column| column.cell(definition).at(context().now));
        assert_eq!(cells[2], "v1,v2(storage)");
        assert_eq!(cells[7], false);
    }
}
