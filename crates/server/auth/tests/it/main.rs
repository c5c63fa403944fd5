//! Authentication and authorization, through the public API.

mod certificates;
mod configuration;
mod rbac;
mod releases;
mod tokens;

use skiff_auth::BoundObjects;
use skiff_value::Value;

/// Objects with a `resource` key beside their metadata.
struct Objects(Vec<Value>);

impl BoundObjects for Objects {
    fn find(&self, resource: &str, _namespace: &str, name: &str) -> Option<Value> {
        self.0
            .iter()
            .find(|object| object["resource"] == resource && object["metadata"]["name"] == name)
            .cloned()
    }
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!(
        "{}/tests/data/test-{name}.pem",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}
