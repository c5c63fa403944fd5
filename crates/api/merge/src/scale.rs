//! Carries the ownership of the replica count between an object and its Scale.

use skiff_value::Value;

use crate::field_set::{self, FieldSet};
use crate::managers::{self, Manager};

const SCALE_VERSION: &str = "autoscaling/v1";
const SCALE_REPLICAS: &[&str] = &["spec", "replicas"];

/// The `managedFields` of an object's Scale: an array, or null if nobody owns the replica count.
pub fn scale_managers(parent: &Value, replicas_path: &[&str]) -> Value {
    let mut owners = owners_of(parent, &field_set::of_path(replicas_path));
    for owner in &mut owners {
        owner.api_version = SCALE_VERSION.into();
        owner.fields = field_set::of_path(SCALE_REPLICAS);
    }

    if owners.is_empty() {
        Value::Null
    } else {
        Value::Array(managers::to_entries(owners))
    }
}

/// After a write to the Scale, makes the owners of its replica count the owners of the parent's.
pub fn merge_scale_managers(parent: &mut Value, scale: &Value, replicas_path: &[&str]) {
    let replicas = field_set::of_path(replicas_path);
    let mut managers = managers::read_stored(managers::take_entries(parent));
    for manager in &mut managers {
        field_set::subtract(&mut manager.fields, &replicas);
    }

    let api_version = parent["apiVersion"].as_str().unwrap_or_default();
    for owner in owners_of(scale, &field_set::of_path(SCALE_REPLICAS)) {
        // Kubernetes records no time for a manager that arrives through the Scale.
        let owner = Manager {
            api_version: api_version.into(),
            time: None,
            fields: replicas.clone(),
            ..owner
        };
        match managers
            .iter_mut()
            .find(|manager| manager.identity() == owner.identity())
        {
            Some(known) => field_set::add(&mut known.fields, owner.fields),
            None => managers.push(owner),
        }
    }

    managers::write(parent, managers);
}

fn owners_of(object: &Value, field: &FieldSet) -> Vec<Manager> {
    let owns = |entry: &&Value| {
        entry["fieldsV1"]
            .as_object()
            .is_some_and(|set| field_set::is_subset(field, set))
    };
    managers::read_stored(
        managers::entries(object)
            .as_array()
            .into_iter()
            .flatten()
            .filter(owns)
            .cloned()
            .collect(),
    )
}
