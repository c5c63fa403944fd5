//! What a ResourceSlice offers, and to which nodes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use skiff_cel::{DeviceField, DeviceFields};
use skiff_rules::node_affinity::{Node, NodeSelector};

use crate::capacity::{Amount, Capacity};
use crate::taints::DeviceTaint;
use crate::text::Text;

/// The `spec` of a ResourceSlice.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SliceSpec {
    pub(crate) driver: Text,
    pub(crate) pool: PoolSpec,
    node_name: Option<Text>,
    node_selector: Option<WrittenSelector>,
    all_nodes: bool,
    pub(crate) per_device_node_selection: bool,
    pub(crate) devices: Vec<Device>,
    pub(crate) shared_counters: Vec<CounterSet>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PoolSpec {
    pub(crate) name: Text,
    pub(crate) generation: i64,
    pub(crate) resource_slice_count: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Device {
    pub(crate) name: Text,
    pub(crate) attributes: BTreeMap<Text, Attribute>,
    pub(crate) capacity: BTreeMap<Text, Capacity>,
    pub(crate) consumes_counters: Vec<CounterSet>,
    node_name: Option<Text>,
    node_selector: Option<WrittenSelector>,
    all_nodes: bool,
    pub(crate) taints: Vec<DeviceTaint>,
    pub(crate) binds_to_node: bool,
    pub(crate) binding_conditions: Vec<Text>,
    pub(crate) binding_failure_conditions: Vec<Text>,
    pub(crate) allow_multiple_allocations: bool,
}

/// Exactly one of the fields is set.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Attribute {
    int: Option<i64>,
    bool: Option<bool>,
    string: Option<Box<str>>,
    version: Option<Box<str>>,
}

/// A pool's counters, or what a device takes of them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct CounterSet {
    #[serde(alias = "counterSet")]
    pub(crate) name: Text,
    pub(crate) counters: BTreeMap<Text, Counter>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Counter {
    pub(crate) value: Amount,
}

/// A node selector that can also be written out again.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Value")]
pub(crate) struct WrittenSelector {
    pub(crate) written: Value,
    pub(crate) parsed: NodeSelector,
}

impl From<Value> for WrittenSelector {
    fn from(written: Value) -> Self {
        Self {
            // The server has validated it. One that makes no sense picks no node.
            parsed: NodeSelector::deserialize(&written).unwrap_or_default(),
            written,
        }
    }
}

impl Serialize for WrittenSelector {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.written.serialize(out)
    }
}

/// The nodes from which a device can be used.
#[derive(Clone, Copy)]
pub(crate) enum Reach<'a> {
    Node(&'a Text),
    Selected(&'a WrittenSelector),
    AllNodes,
    Nowhere,
}

impl<'a> Reach<'a> {
    fn new(name: &'a Option<Text>, selector: &'a Option<WrittenSelector>, all: bool) -> Self {
        match (name, selector) {
            (Some(name), _) => Self::Node(name),
            (_, Some(selector)) => Self::Selected(selector),
            _ if all => Self::AllNodes,
            _ => Self::Nowhere,
        }
    }

    pub(crate) fn includes(self, node: &impl Node) -> bool {
        match self {
            Self::Node(name) => **name == *node.name(),
            Self::Selected(selector) => selector.parsed.matches(node),
            Self::AllNodes => true,
            Self::Nowhere => false,
        }
    }
}

impl SliceSpec {
    /// The names of its driver and its pool.
    pub fn pool(&self) -> (&Text, &Text) {
        (&self.driver, &self.pool.name)
    }

    /// Only the slices of a pool's highest generation count.
    pub fn generation(&self) -> i64 {
        self.pool.generation
    }

    /// The name and the taints of each device.
    pub fn device_taints(&self) -> impl Iterator<Item = (&str, &[DeviceTaint])> {
        self.devices
            .iter()
            .map(|device| (&*device.name, &*device.taints))
    }

    /// Nowhere, if each device has its own.
    pub(crate) fn reach(&self) -> Reach<'_> {
        Reach::new(&self.node_name, &self.node_selector, self.all_nodes)
    }

    pub(crate) fn reach_of<'a>(&'a self, device: &'a Device) -> Reach<'a> {
        if self.per_device_node_selection {
            Reach::new(&device.node_name, &device.node_selector, device.all_nodes)
        } else {
            self.reach()
        }
    }
}

impl Device {
    /// By its full name. A device may leave out the domain of its own driver.
    pub(crate) fn attribute(&self, driver: &str, name: &str) -> Option<&Attribute> {
        self.attributes.get(name).or_else(|| {
            let short = name.strip_prefix(driver)?.strip_prefix('/')?;
            self.attributes.get(short)
        })
    }

    pub(crate) fn fields<'a>(&'a self, driver: &'a str) -> DeviceFields<'a> {
        let attributes = self.attributes.iter();
        let capacity = self.capacity.iter();
        DeviceFields {
            driver,
            is_shared: self.allow_multiple_allocations,
            attributes: attributes
                .filter_map(|(name, attribute)| Some((&**name, attribute.field()?)))
                .collect(),
            capacity: capacity
                .map(|(name, capacity)| (&**name, DeviceField::Quantity(capacity.value.0)))
                .collect(),
        }
    }
}

impl Attribute {
    fn field(&self) -> Option<DeviceField<'_>> {
        self.int
            .map(DeviceField::Int)
            .or(self.bool.map(DeviceField::Bool))
            .or(self.string.as_deref().map(DeviceField::String))
            .or(self.version.as_deref().map(DeviceField::Version))
    }
}
