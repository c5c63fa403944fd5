//! Patches and apply, on the built-in types.

mod apply;
mod ownership;
mod patches;
mod properties;

use skiff_merge::{Force, Ownable, Writer};
use skiff_meta::Status;
use skiff_schema::{Type, builtin, canonicalize};
use skiff_value::{Value, json};

/// One stored object, written as the apiserver writes it.
struct Stored {
    ty: &'static Type,
    object: Value,
    scope: Ownable,
    writes: u32,
}

impl Stored {
    fn new(api_version: &str, kind: &str) -> Stored {
        let package = if api_version == "v1" {
            "core.v1".to_owned()
        } else {
            api_version.replace('/', ".")
        };
        let ty = builtin(&format!("{package}.{kind}")).unwrap();
        let mut object = json!({"apiVersion": api_version, "kind": kind});
        canonicalize(&mut object, ty).unwrap();
        Stored {
            ty,
            object,
            scope: Ownable::All,
            writes: 0,
        }
    }

    fn write(
        &mut self,
        manager: &str,
        change: impl FnOnce(&Value, &Writer) -> Result<Value, Status>,
    ) -> Result<(), Status> {
        self.writes += 1;
        let now = format!(
            "2025-01-01T00:{:02}:{:02}Z",
            self.writes / 60,
            self.writes % 60
        );
        let api_version = self.object["apiVersion"].as_str().unwrap();
        let writer = Writer {
            manager,
            api_version,
            subresource: None,
            now: &now,
            ty: self.ty,
            scope: &self.scope,
            versions: None,
        };
        self.object = change(&self.object, &writer)?;
        canonicalize(&mut self.object, self.ty).unwrap();
        self.object["metadata"]["uid"] = json!("1");
        Ok(())
    }

    fn try_apply(&mut self, manager: &str, body: &Value, force: Force) -> Result<(), Status> {
        let mut applied =
            json!({"apiVersion": self.object["apiVersion"], "kind": self.object["kind"]});
        applied
            .as_object_mut()
            .unwrap()
            .extend(body.as_object().unwrap().clone());
        applied["metadata"]["name"] = json!("a");
        self.write(manager, |live, writer| {
            Ok(skiff_merge::apply(live, applied, writer, force)?)
        })
    }

    fn apply(&mut self, manager: &str, body: Value) {
        self.try_apply(manager, &body, Force::No).unwrap();
    }

    fn patch(&mut self, manager: &str, patch: Value) {
        let patched = |old: &Value, writer: &Writer| {
            let mut new = old.clone();
            skiff_merge::merge_patch(&mut new, &patch);
            canonicalize(&mut new, writer.ty).unwrap();
            skiff_merge::track_update(old, &mut new, writer);
            Ok(new)
        };
        self.write(manager, patched).unwrap();
    }

    fn entries(&self) -> &[Value] {
        self.object["metadata"]["managedFields"]
            .as_array()
            .map_or(&[], Vec::as_slice)
    }

    fn managers(&self) -> Vec<&str> {
        self.entries()
            .iter()
            .map(|entry| entry["manager"].as_str().unwrap())
            .collect()
    }

    fn fields(&self, manager: &str) -> Value {
        self.entries()
            .iter()
            .find(|entry| entry["manager"] == manager)
            .map_or(Value::Null, |entry| entry["fieldsV1"].clone())
    }
}

fn containers(names: &str) -> Value {
    names.chars().map(|name| json!({"name": name})).collect()
}

fn container_names(pod: &Value) -> String {
    pod["spec"]["containers"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|item| item["name"].as_str().unwrap())
        .collect()
}
