//! The selectors of DeviceClasses and ResourceClaims: their variable, and what they may cost.

use std::collections::BTreeMap;
use std::rc::Rc;

use skiff_meta::Quantity;
use skiff_release::Gate;

use crate::amount::Amount;
use crate::dialect::{Dialect, Library};
use crate::environment::Environment;
use crate::error::{CompileError, EvalError, Outcome, failure};
use crate::evaluator::Scope;
use crate::program::Program;
use crate::schema::{Reading, Schema};
use crate::types::Type;
use crate::value::{Data, MapValue, Opaque, Value};

const MAX_COST: u64 = 1_000_000;

/// A selector that compiles.
pub struct DeviceSelector(Program);

impl DeviceSelector {
    /// Parses and checks a selector.
    pub fn compile(source: &str, dialect: Dialect) -> Result<Self, CompileError> {
        let by_domain = |ty| Type::map(Type::STRING, Type::map(Type::STRING, ty));
        let mut fields = vec![
            ("driver", Type::STRING),
            ("attributes", by_domain(Type::Any)),
            ("capacity", by_domain(Type::Named("Quantity"))),
        ];
        if dialect.has_feature(Gate::DRAConsumableCapacity) {
            fields.push(("allowMultipleAllocations", Type::BOOL));
        }

        let mut environment = Environment::new(dialect);
        environment.own_library = Some(Library::Bindings);
        environment.declare("device", Type::object("kubernetes.DRADevice", fields));
        environment
            .compile(source, &[Type::BOOL, Type::Any])
            .map(Self)
    }

    /// Whether it could cost too much on the largest device that a ResourceSlice may hold.
    pub fn is_too_costly(&self) -> bool {
        crate::estimate::cost(&self.0, &Part::Device) > MAX_COST
    }

    /// Whether it picks the device.
    pub fn matches<'a>(&'a self, device: &DeviceFields<'a>) -> Result<bool, EvalError> {
        let fields = [
            ("driver", Value(Data::Str(device.driver))),
            ("attributes", by_domain(&device.attributes, device.driver)?),
            ("capacity", by_domain(&device.capacity, device.driver)?),
            ("allowMultipleAllocations", device.is_shared.into()),
        ];

        let mut scope = Scope::new(MAX_COST as usize);
        scope.bind("device", map(3, fields, None));

        let result = scope.evaluate(&self.0)?;
        result.as_bool().ok_or_else(|| {
            failure(format_args!(
                "CEL result of type {} could not be converted to bool",
                result.kind()
            ))
        })
    }
}

/// What a selector sees of a device.
pub struct DeviceFields<'a> {
    /// Also the domain of each name that has none.
    pub driver: &'a str,
    /// Its `allowMultipleAllocations`.
    pub is_shared: bool,
    /// By their names, as in a ResourceSlice.
    pub attributes: Vec<(&'a str, DeviceField<'a>)>,
    /// The same for its capacities.
    pub capacity: Vec<(&'a str, DeviceField<'a>)>,
}

/// The value of an attribute or a capacity.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum DeviceField<'a> {
    Int(i64),
    Bool(bool),
    String(&'a str),
    Version(&'a str),
    Quantity(Quantity),
}

impl<'a> DeviceField<'a> {
    fn value(self) -> Outcome<Value<'a>> {
        Ok(match self {
            Self::Int(number) => number.into(),
            Self::Bool(flag) => flag.into(),
            Self::String(text) => Value(Data::Str(text)),
            Self::Version(text) => Opaque::Semver(text.parse().map_err(failure)?).into(),
            Self::Quantity(quantity) => Opaque::Quantity(Amount {
                quantity: quantity.into(),
                scale: Quantity::int64_scale(&quantity.to_string()),
            })
            .into(),
        })
    }
}

/// A domain that the device lacks reads as an empty map, so that `has` can be asked of any name.
fn by_domain<'a>(fields: &[(&'a str, DeviceField<'a>)], driver: &'a str) -> Outcome<Value<'a>> {
    let mut domains = BTreeMap::<_, Vec<_>>::new();
    for (name, field) in fields {
        let (domain, name) = name.split_once('/').unwrap_or((driver, name));
        domains
            .entry(domain)
            .or_default()
            .push((name, field.value()?));
    }

    let entries = domains
        .into_iter()
        .map(|(domain, fields)| (domain, map(1, fields, None)));
    Ok(map(2, entries, Some(map(1, [], None))))
}

fn map<'a>(
    depth: u8,
    entries: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    fallback: Option<Value<'a>>,
) -> Value<'a> {
    let mut map = MapValue::default();
    map.fallback = fallback;
    for (key, value) in entries {
        map.insert(Value(Data::Str(key)), value);
    }
    Value(Data::Map(depth, Rc::new(map)))
}

/// The parts of a device, for their largest sizes.
enum Part {
    Device,
    Driver,
    ByDomain(&'static Part),
    ByName(&'static Part),
    Attribute,
    Capacity,
}

impl Schema for Part {
    fn reading(&self) -> Reading<'_> {
        match self {
            Part::Device => Reading::Object,
            Part::Driver => Reading::String,
            Part::ByDomain(value) | Part::ByName(value) => Reading::Map(*value),
            Part::Attribute | Part::Capacity => Reading::IntOrString,
        }
    }

    fn property(&self, name: &str) -> Option<&dyn Schema> {
        Some(match (self, name) {
            (Part::Device, "driver") => &Part::Driver,
            (Part::Device, "attributes") => &Part::ByDomain(&Part::ByName(&Part::Attribute)),
            (Part::Device, "capacity") => &Part::ByDomain(&Part::ByName(&Part::Capacity)),
            _ => return None,
        })
    }

    fn max_size(&self) -> u64 {
        match self {
            Part::Device | Part::Capacity => 0,
            Part::Driver => 63,
            Part::ByDomain(_) | Part::ByName(_) => 32,
            Part::Attribute => 64,
        }
    }

    fn max_key_size(&self) -> u64 {
        if matches!(self, Part::ByDomain(_)) {
            63
        } else {
            32
        }
    }

    fn is_start_of_any_path(&self) -> bool {
        false
    }

    fn selected_entry(&self) -> Option<&dyn Schema> {
        matches!(self, Part::ByName(Part::Attribute)).then_some(&Part::Attribute)
    }
}
