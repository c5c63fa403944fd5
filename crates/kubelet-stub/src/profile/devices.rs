//! The devices that a pool gives each of its nodes.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use skiff_release::{Gate, Release};

use super::values::{Amount, DeviceName, DriverName, LabelKey, WrittenTaint};

/// Devices that are all alike but for their `index` attribute.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Devices {
    /// Also the name of their DeviceClass.
    pub(crate) driver: DriverName,
    count: u16,
    name: Option<DeviceName>,
    #[serde(default)]
    attributes: BTreeMap<String, Attribute>,
    #[serde(default)]
    capacity: BTreeMap<String, Amount>,
    #[serde(default)]
    taints: Vec<WrittenTaint>,
    #[serde(default)]
    allow_multiple_allocations: bool,
    pub(crate) extended_resource_name: Option<LabelKey>,
}

impl Devices {
    /// They are named `<prefix>-0` and so on.
    pub(super) fn prefix(&self) -> &str {
        match &self.name {
            Some(name) => &name.0,
            None => self.driver.0.split('.').next().unwrap_or_default(),
        }
    }

    /// Each as a ResourceSlice lists it.
    pub(crate) fn manifests(&self) -> impl Iterator<Item = Value> {
        let attributes = self.attributes.iter();
        let attributes: Value = attributes.map(|(name, it)| (name, it.0.clone())).collect();

        let capacity = self.capacity.iter();
        let capacity: Value = capacity
            .map(|(name, amount)| (name, json!({"value": amount.0})))
            .collect();

        let taints: Vec<_> = self.taints.iter().map(WrittenTaint::taint).collect();

        (0..self.count).map(move |index| {
            let mut device = json!({
                "name": format!("{}-{index}", self.prefix()),
                "attributes": attributes,
                "capacity": capacity,
                "taints": taints,
                "allowMultipleAllocations": self.allow_multiple_allocations.then_some(true),
            });
            if !self.attributes.contains_key("index") {
                device["attributes"]["index"] = json!({"int": index});
            }
            device
        })
    }

    /// A setting that the server would drop without a word, and the gate that it needs.
    pub(crate) fn gated_off(&self, release: Release) -> Option<(&'static str, Gate)> {
        let settings = [
            ("taints", Gate::DRADeviceTaints, !self.taints.is_empty()),
            (
                "allowMultipleAllocations",
                Gate::DRAConsumableCapacity,
                self.allow_multiple_allocations,
            ),
            (
                "extendedResourceName",
                Gate::DRAExtendedResource,
                self.extended_resource_name.is_some(),
            ),
        ];

        settings
            .into_iter()
            .find(|(_, gate, is_used)| *is_used && !release.on(*gate))
            .map(|(setting, gate, _)| (setting, gate))
    }
}

/// As the API writes it, such as `{"int": 3}`. In a profile, only a version needs its type.
#[derive(Clone, Debug)]
struct Attribute(Value);

impl<'de> Deserialize<'de> for Attribute {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(AttributeReader).map(Self)
    }
}

struct AttributeReader;

impl<'de> Visitor<'de> for AttributeReader {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a text, a whole number, true, false or {version: 1.2.3}")
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        Ok(json!({"bool": value}))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value, E> {
        Ok(json!({"int": value}))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        self.visit_i64(value.try_into().map_err(E::custom)?)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Value, E> {
        Ok(json!({"string": value}))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let first = map.next_entry::<String, Value>()?;
        let has_more = map.next_entry::<String, Value>()?.is_some();

        match first.filter(|_| !has_more) {
            Some((kind, value)) if ["version", "string", "int", "bool"].contains(&&*kind) => {
                Ok(json!({kind: value}))
            }
            _ => Err(A::Error::custom(
                "an attribute has one of version, string, int and bool",
            )),
        }
    }
}
