//! Resources inside a custom object: their type and their metadata.

use skiff_meta::Problem;
use skiff_meta::names::{self, Flaws};
use skiff_schema::FieldPath;
use skiff_value::Value;

use crate::node::{Node, strings};
use crate::report::Report;
use crate::typing::object_meta;

const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

pub(crate) fn validate(node: &Node, value: &Value, at: &FieldPath, report: &mut Report) {
    if node.embedded && value.is_object() {
        validate_resource(value, at, report);
    }
    if node.holds.resources {
        node.each_part(value, at, |node, value, at| {
            validate(node, value, at, report)
        });
    }
}

pub(crate) fn validate_resource(resource: &Value, at: &FieldPath, report: &mut Report) {
    for name in ["apiVersion", "kind"] {
        let at = FieldPath::Key(at, name);
        match resource
            .get(name)
            .map(|value| (value, value.as_str().unwrap_or_default()))
        {
            None => report.required(&at, ""),
            Some((value, "")) if value.is_string() => {
                report.invalid(&at, value, "must not be empty")
            }
            Some((value, "")) => report.invalid(&at, value, "must be a string"),
            Some((value, text)) if name == "apiVersion" && text.matches('/').count() > 1 => {
                report.invalid(
                    &at,
                    value,
                    "unexpected GroupVersion string: it has more than one slash",
                );
            }
            Some((value, text)) if name == "kind" => {
                names::kind(text)
                    .iter()
                    .for_each(|flaw| report.invalid(&at, value, flaw));
            }
            Some(_) => {}
        }
    }

    let (mut metadata, at) = (
        resource["metadata"].clone(),
        &FieldPath::Key(at, "metadata"),
    );
    // After an apply, nothing has decoded it yet.
    match skiff_schema::canonicalize(&mut metadata, object_meta()) {
        Ok(()) => validate_metadata(&metadata, at, report),
        Err(why) => report.invalid(at, &metadata, why),
    }
}

/// Looser than for a stored object: the name may be missing, and need only fit in a URL.
fn validate_metadata(metadata: &Value, at: &FieldPath, report: &mut Report) {
    let mut check = |field: &str, text: &str, flaws: Flaws| {
        flaws
            .iter()
            .for_each(|flaw| report.invalid(&FieldPath::Key(at, field), &text.into(), flaw));
    };

    let as_prefix = |prefix: &str| names::path_segment(&format!("{prefix}a"));
    let rules: [(_, names::Rule); 3] = [
        ("generateName", as_prefix),
        ("name", names::path_segment),
        ("namespace", names::dns_label),
    ];
    for (field, rule) in rules {
        metadata[field]
            .as_str()
            .into_iter()
            .for_each(|text| check(field, text, rule(text)));
    }

    let entries = |field: &str| {
        let entries = metadata[field].as_object().into_iter().flatten();
        entries.map(|(key, value)| (key, value.as_str().unwrap_or_default()))
    };
    for (key, value) in entries("labels") {
        check("labels", key, names::qualified_name(key));
        check("labels", value, names::label_value(value));
    }
    entries("annotations").for_each(|(key, _)| {
        check(
            "annotations",
            key,
            names::qualified_name(&key.to_lowercase()),
        )
    });

    let finalizers = strings(&metadata["finalizers"]);
    finalizers
        .clone()
        .for_each(|name| check("finalizers", name, names::qualified_name(name)));
    if ["orphan", "foregroundDeletion"]
        .iter()
        .all(|policy| finalizers.clone().any(|name| name == *policy))
    {
        check(
            "finalizers",
            "orphan",
            vec!["cannot be set together with foregroundDeletion".into()],
        );
    }

    if entries("annotations")
        .map(|(key, value)| key.len() + value.len())
        .sum::<usize>()
        > MAX_ANNOTATION_BYTES
    {
        let why = format_args!("may not be more than {MAX_ANNOTATION_BYTES} bytes");
        report.add(&FieldPath::Key(at, "annotations"), Problem::TooLong, why);
    }
    if metadata["generation"]
        .as_i64()
        .is_some_and(i64::is_negative)
    {
        report.invalid(
            &FieldPath::Key(at, "generation"),
            &metadata["generation"],
            "must be greater than or equal to 0",
        );
    }

    validate_owners(
        &metadata["ownerReferences"],
        &FieldPath::Key(at, "ownerReferences"),
        report,
    );
}

fn validate_owners(owners: &Value, at: &FieldPath, report: &mut Report) {
    let mut has_controller = false;
    for owner in owners.as_array().into_iter().flatten() {
        let text = |field: &str| owner[field].as_str().unwrap_or_default();
        let version = text("apiVersion")
            .split_once('/')
            .map_or(text("apiVersion"), |parts| parts.1);

        for field in ["apiVersion", "kind", "name", "uid"] {
            if text(field).is_empty()
                || field == "apiVersion" && (version.is_empty() || version.contains('/'))
            {
                report.invalid(
                    &FieldPath::Key(at, field),
                    &owner[field],
                    "must not be empty",
                );
            }
        }

        if (text("apiVersion"), text("kind")) == ("v1", "Event") {
            report.invalid(at, owner, "an Event may not be an owner");
        }
        if owner["controller"] == true && std::mem::replace(&mut has_controller, true) {
            report.invalid(
                at,
                owners,
                "Only one reference can have Controller set to true",
            );
        }
    }
}
