//! The selectors of DeviceClasses and ResourceClaims: their variable, and what they may cost.

use crate::error::{CompileError, Flaw};
use crate::program::{Environment, Macro, Node, Program, Step};
use crate::schema::{Reading, Schema};
use crate::types::Type;

const MAX_COST: u64 = 1_000_000;

/// A selector that compiles.
pub struct DeviceSelector(Program);

impl DeviceSelector {
    /// Parses and checks a selector.
    pub fn compile(source: &str) -> Result<Self, CompileError> {
        let by_domain = |ty| Type::map(Type::STRING, Type::map(Type::STRING, ty));
        let fields = [
            ("driver", Type::STRING),
            ("attributes", by_domain(Type::Dyn)),
            ("capacity", by_domain(Type::Named("Quantity"))),
        ];

        let mut environment = Environment {
            has_bind: true,
            ..Environment::default()
        };
        environment.declare("device", Type::object("kubernetes.DRADevice", fields));
        let program = environment.compile(source, &[Type::BOOL, Type::Dyn])?;

        // An attribute's type is unknown but, unlike `dyn`, it may be the result and may not be looped over.
        if program.root.ty == Type::Dyn && !is_attribute(&program.root) {
            return Err(CompileError::WrongResult {
                wanted: "bool or an attribute".into(),
                found: "dyn".into(),
            });
        }
        if loops_over_an_attribute(&program.root) {
            let flaw = Flaw::at(0, "an attribute cannot be range of a comprehension");
            return Err(CompileError::malformed(vec![flaw], source));
        }
        Ok(Self(program))
    }

    /// Whether it could cost too much on the largest device that a ResourceSlice may hold.
    pub fn is_too_costly(&self) -> bool {
        crate::estimate::cost(&self.0, &Part::Device) > MAX_COST
    }
}

fn is_attribute(node: &Node) -> bool {
    let Some(operand) = node.children.first() else {
        return node.ty == Type::Dyn;
    };
    match node.step {
        _ if node.ty != Type::Dyn => false,
        Step::Macro(..) | Step::Conditional => node.children.iter().skip(1).any(is_attribute),
        _ => matches!(operand.ty.parts().0, "map" | "optional"),
    }
}

fn loops_over_an_attribute(node: &Node) -> bool {
    let is_loop = matches!(node.step, Step::Macro(kind, _) if kind != Macro::Bind);
    let is_selected = |range: &Node| !range.children.is_empty() && is_attribute(range);
    is_loop && node.children.first().is_some_and(is_selected)
        || node.children.iter().any(loops_over_an_attribute)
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
