//! The types by which server-side apply merges custom objects.

use std::sync::Arc;

use skiff_schema::{Field, List, ListType, Map, Opaque, Scalar, Type, Undeclared};

use crate::node::{Kind, Node, is_resource_field, keyword};

const DEDUCED: Type = Type::Opaque(Opaque::Json);

pub(crate) fn root(node: &Arc<Node>) -> Type {
    object(node, node.preserves)
}

pub(crate) fn object_meta() -> &'static Type {
    skiff_schema::builtin("meta.v1.ObjectMeta").expect("the facts table has ObjectMeta")
}

/// Apply takes undeclared fields anywhere below a node that preserves them, though pruning then drops some.
fn of(node: &Arc<Node>, is_open: bool) -> Type {
    let is_open = is_open || node.preserves;
    match node.kind {
        Kind::String => Type::Scalar(Scalar::String),
        Kind::Boolean => Type::Scalar(Scalar::Bool),
        Kind::Integer => Type::Scalar(Scalar::Int64),
        Kind::Number => Type::Scalar(Scalar::Double),
        Kind::Array => {
            let item = node
                .items
                .as_ref()
                .map_or(DEDUCED, |items| of(items, is_open));
            let list_type = Some(keyword!(node, List).cloned().unwrap_or(ListType::Atomic));
            Type::List(Box::new(List {
                item,
                list_type,
                wrapped: false,
            }))
        }
        _ if node.embedded || !node.properties.is_empty() || node.allows_others == Some(false) => {
            object(node, is_open)
        }
        Kind::Object => {
            let value = node
                .values
                .as_ref()
                .map_or(DEDUCED, |values| of(values, is_open));
            Type::Map(Box::new(Map {
                value,
                atomic: node.atomic,
            }))
        }
        Kind::Any | Kind::IntOrString | Kind::Unknown => DEDUCED,
    }
}

fn object(node: &Arc<Node>, is_open: bool) -> Type {
    let is_resource = node.is_resource;
    let undeclared = match node
        .allows_others
        .unwrap_or(is_open || node.values.is_some())
    {
        false => Undeclared::Nothing,
        true if node.kind == Kind::Object || is_resource => Undeclared::Fields,
        true => Undeclared::Anything,
    };

    let node = node.clone();
    Type::defined(node.atomic, undeclared, move || {
        let text = || Type::Scalar(Scalar::String);
        let own = [
            ("apiVersion", text()),
            ("kind", text()),
            ("metadata", object_meta().clone()),
        ];
        let own = own
            .into_iter()
            .filter(|_| is_resource)
            .map(|(name, ty)| Field::optional(name, ty, None));
        let declared = node
            .properties
            .iter()
            .filter(|(name, _)| !(is_resource && is_resource_field(name)));

        // Only the default of a list's key matters, and keys are scalars.
        let default = |node: &Node| {
            node.default_value()
                .filter(|it| !it.is_object() && !it.is_array())
                .cloned()
        };
        own.chain(
            declared.map(|(name, node)| Field::optional(name, of(node, is_open), default(node))),
        )
        .collect()
    })
}
