//! The selectors of DeviceClasses and ResourceClaims: their variable, and what they may cost.

use skiff_release::Gate;

use crate::dialect::{Dialect, Library};
use crate::environment::Environment;
use crate::error::CompileError;
use crate::program::Program;
use crate::schema::{Reading, Schema};
use crate::types::Type;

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
