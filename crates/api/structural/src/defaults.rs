//! Fills in a schema's defaults, from the top down.

use skiff_value::{Text, Value};

use crate::node::Node;

pub(crate) fn apply(node: &Node, value: &mut Value) {
    if !node.holds.defaults {
        return;
    }

    if let Some(default) = node
        .default_value()
        .filter(|_| value.is_null() && !node.nullable)
    {
        *value = default.clone();
    }

    match (value, &node.items) {
        (Value::Object(fields), _) => {
            for (name, property) in node
                .properties
                .iter()
                .filter(|property| property.1.holds.defaults)
            {
                if let Some(default) = property
                    .default_value()
                    .filter(|_| !fields.contains_key(name))
                {
                    fields.insert(Text::new(name), default.clone());
                }
            }
            for (name, value) in fields {
                node.entry(name)
                    .into_iter()
                    .for_each(|entry| apply(entry, value));
            }
        }
        (Value::Array(items), Some(node)) => items.iter_mut().for_each(|item| apply(node, item)),
        _ => {}
    }
}
