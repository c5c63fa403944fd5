//! Pod templates, kept as text: they are mostly compared and copied.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use skiff_runtime::Labels;

pub(crate) const HASH_LABEL: &str = "pod-template-hash";

#[derive(Default, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub(crate) struct Template {
    pub(crate) labels: Labels,
    /// The rest, as JSON with sorted keys.
    rest: Box<str>,
}

impl Template {
    /// Whether the two differ in nothing but the hash label.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.rest == other.rest && self.own_labels().eq(other.own_labels())
    }

    /// The value of the hash label: FNV-1a, written in the alphabet of generated names.
    pub(crate) fn hash(&self, collisions: u32) -> String {
        let parts = self
            .own_labels()
            .flat_map(|(key, value)| [key, "=", value, ","])
            .chain([&*self.rest]);
        let bytes = parts.flat_map(str::bytes).chain(collisions.to_le_bytes());
        let hash = bytes.fold(0x811c_9dc5_u32, |hash, byte| {
            (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
        });
        skiff_meta::names::safe_encode(&format!("{hash:09}"))
    }

    /// The template again, as an object with `metadata` and `spec`.
    pub(crate) fn to_value(&self) -> Value {
        let mut template = skiff_runtime::from_json(self.rest.as_bytes()).unwrap_or(Value::Null);
        template["metadata"]["labels"] = json!(self.labels);
        template
    }

    /// The few fields of its `spec` that `S` has.
    pub(crate) fn spec<S: serde::de::DeserializeOwned + Default>(&self) -> S {
        #[derive(Deserialize)]
        struct Whole<S> {
            spec: S,
        }
        skiff_runtime::from_json::<Whole<S>>(self.rest.as_bytes())
            .map(|whole| whole.spec)
            .unwrap_or_default()
    }

    fn own_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter().filter(|(key, _)| *key != HASH_LABEL)
    }
}

impl TryFrom<Map<String, Value>> for Template {
    type Error = serde_json::Error;

    fn try_from(mut template: Map<String, Value>) -> Result<Self, Self::Error> {
        let mut metadata: Map<_, _> = template
            .remove("metadata")
            .map_or(Ok(Map::new()), |it| skiff_runtime::from_serde(&it))?;
        let labels = skiff_runtime::from_serde(&metadata.remove("labels").unwrap_or_default())?;

        // Older servers write it, as null.
        metadata.remove("creationTimestamp");
        template.insert("metadata".into(), metadata.into());

        let mut rest = Value::Object(template);
        rest.sort_all_objects();
        Ok(Self {
            labels,
            rest: rest.to_string().into(),
        })
    }
}
