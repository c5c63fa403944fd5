//! The items of a set, and the keys of a list of type `map`, must be unique.

use foldhash::HashMap;
use skiff_meta::Problem;
use skiff_schema::{FieldPath, ListType};
use skiff_value::Value;

use crate::node::{Node, keyword};
use crate::report::Report;

/// An object that already had a duplicate, anywhere, may have any.
pub(crate) fn validate(root: &Node, new: &Value, old: Option<&Value>, report: &mut Report) {
    let duplicates = |object| {
        let mut found = Report::default();
        visit(root, object, &FieldPath::Root, &mut found);
        found
    };

    let found = duplicates(new);
    if !found.is_empty() && old.is_none_or(|old| duplicates(old).is_empty()) {
        report.append(found);
    }
}

fn visit(node: &Node, value: &Value, at: &FieldPath, report: &mut Report) {
    if node.holds.unique_items {
        if let Some((list_type, items)) = keyword!(node, List).zip(value.as_array()) {
            check(list_type, items, at, report);
        }
        node.each_part(value, at, |node, value, at| visit(node, value, at, report));
    }
}

fn check(list_type: &ListType, items: &[Value], at: &FieldPath, report: &mut Report) {
    let ListType::Map(keys) = list_type else {
        return duplicates_of(items, |item| item).for_each(|index| {
            report.add(
                &FieldPath::Index(at, index),
                Problem::Duplicate(items[index].clone()),
                "",
            );
        });
    };

    if let Some(index) = items
        .iter()
        .position(|item| !item.is_object() && !item.is_null())
    {
        let why = "must be an object for an array of list-type map";
        return report.invalid(&FieldPath::Index(at, index), &items[index], why);
    }

    for index in duplicates_of(items, |item| {
        keys.iter().map(|name| item.get(name)).collect::<Vec<_>>()
    }) {
        let key = keys
            .iter()
            .filter_map(|name| Some((name, items[index].get(name)?.clone())))
            .collect();
        report.add(&FieldPath::Index(at, index), Problem::Duplicate(key), "");
    }
}

/// Where each identity comes for the second time.
fn duplicates_of<'a, K: std::hash::Hash + Eq>(
    items: &'a [Value],
    identity: impl Fn(&'a Value) -> K,
) -> impl Iterator<Item = usize> {
    let mut counts = HashMap::<K, usize>::default();
    let mut is_second = move |item| {
        *counts
            .entry(identity(item))
            .and_modify(|count| *count += 1)
            .or_insert(1)
            == 2
    };
    (0..items.len()).filter(move |index| items.len() > 1 && is_second(&items[*index]))
}
