//! The types that the checker knows, and when one fits another.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::iter::zip;
use std::sync::Arc;

/// A part of a container with more types in it is `dyn`, so that no expression builds a type of exponential size.
const MAX_SIZE: usize = 250;

const NEVER_NULL: [&str; 9] = [
    "bool", "bytes", "double", "int", "list", "map", "string", "type", "uint",
];

/// The type of an expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// Known only at run time.
    Dyn,
    /// The same, but nothing may loop over it. A `google.protobuf.Any` and a device's attribute have this type.
    Any,
    /// Not fixed yet, as for the elements of `[]`.
    Open,
    /// `A` or `B` in a function's signature.
    Parameter(usize),
    /// A scalar such as `int`, `string` or `timestamp`, or a library's type such as `Quantity`.
    Named(&'static str),
    /// A scalar that may be null, from a literal such as `google.protobuf.Int32Value{}`.
    Wrapper(&'static str),
    /// A `list`, a `map` or an `optional`, with the types that it holds, or a `type`, with the one that it stands for.
    Container(&'static str, Arc<[Type]>),
    /// A named set of fields.
    Object(Arc<str>, Arc<BTreeMap<String, Type>>),
    /// A part of an apply configuration, such as `Object.spec`. It has any field.
    Struct(Arc<str>),
    /// The object at this path of the schema that the expression belongs to.
    Declared(Arc<str>),
}

/// What `A` and `B` stand for in one call.
pub(crate) type Bindings = [Option<Type>; 2];

#[allow(missing_docs)]
impl Type {
    pub const BOOL: Type = Type::Named("bool");
    pub const INT: Type = Type::Named("int");
    pub const NULL: Type = Type::Named("null_type");
    pub const STRING: Type = Type::Named("string");

    pub fn list(element: Type) -> Type {
        Type::container("list", &[element])
    }

    pub fn map(key: Type, value: Type) -> Type {
        Type::container("map", &[key, value])
    }

    pub fn optional(value: Type) -> Type {
        Type::container("optional", &[value])
    }

    pub fn object<'n>(name: &str, fields: impl IntoIterator<Item = (&'n str, Type)>) -> Type {
        let fields = fields.into_iter().map(|(name, ty)| (name.to_owned(), ty));
        Type::Object(name.into(), Arc::new(fields.collect()))
    }
}

impl Type {
    pub(crate) fn container(name: &'static str, parts: &[Type]) -> Type {
        let bounded = |part: &Type| {
            if part.size() <= MAX_SIZE {
                part.clone()
            } else {
                Type::Dyn
            }
        };
        Type::Container(name, parts.iter().map(bounded).collect())
    }

    fn size(&self) -> usize {
        1 + self.parts().1.iter().map(Type::size).sum::<usize>()
    }

    /// The name, `dyn` if it is not known, and the types that it holds.
    pub(crate) fn parts(&self) -> (&'static str, &[Type]) {
        match self {
            Type::Dyn | Type::Any | Type::Open | Type::Parameter(_) => ("dyn", &[]),
            Type::Named(name) | Type::Wrapper(name) => (name, &[]),
            Type::Container(name, parts) => (name, parts),
            Type::Object(..) | Type::Struct(_) | Type::Declared(_) => ("object", &[]),
        }
    }

    /// The name without what it holds.
    pub(crate) fn name(&self) -> &'static str {
        self.parts().0
    }

    pub(crate) fn is_dynamic(&self) -> bool {
        matches!(self, Type::Dyn | Type::Any)
    }

    /// The object type of this name, here or further in.
    pub(crate) fn find_object(&self, name: &str) -> Option<&Type> {
        match self {
            Type::Object(own, _) if **own == *name => Some(self),
            Type::Object(_, fields) => fields.values().find_map(|ty| ty.find_object(name)),
            _ => self.parts().1.iter().find_map(|ty| ty.find_object(name)),
        }
    }

    fn is_nullable(&self) -> bool {
        matches!(self, Type::Wrapper(_)) || !NEVER_NULL.contains(&self.name())
    }

    /// The type that covers both, if they are compatible.
    pub(crate) fn join(&self, other: &Type) -> Option<Type> {
        match (self, other) {
            (Type::Open, ty) | (ty, Type::Open) => Some(ty.clone()),
            _ if self.is_dynamic() => Some(self.clone()),
            _ if other.is_dynamic() => Some(other.clone()),
            (Type::Named("null_type"), ty) | (ty, Type::Named("null_type")) => {
                ty.is_nullable().then(|| ty.clone())
            }
            (Type::Wrapper(name), Type::Named(other))
            | (Type::Named(other), Type::Wrapper(name)) => {
                (name == other).then_some(Type::Wrapper(name))
            }
            // Any two types can be compared, though they may not share a list.
            (Type::Container("type", _), Type::Container("type", _)) => Some(other.clone()),
            (Type::Container(name, ours), Type::Container(other, theirs)) if name == other => {
                let parts = zip(&**ours, &**theirs).map(|(ours, theirs)| ours.join(theirs));
                Some(Type::Container(name, parts.collect::<Option<_>>()?))
            }
            _ => (self == other).then(|| self.clone()),
        }
    }

    /// Whether both may stand in one list or map literal, where `dyn` is a type like any other.
    pub(crate) fn is_like(&self, other: &Type) -> bool {
        match (self, other) {
            (Type::Open, _) | (_, Type::Open) => true,
            (Type::Container(name, ours), Type::Container(other, theirs)) => {
                name == other && zip(&**ours, &**theirs).all(|(ours, theirs)| ours.is_like(theirs))
            }
            _ => self.is_exactly(other),
        }
    }

    /// Equality, but a wrapper passes for what it wraps.
    pub(crate) fn is_exactly(&self, other: &Type) -> bool {
        match (self, other) {
            (Type::Wrapper(name), Type::Named(other))
            | (Type::Named(other), Type::Wrapper(name)) => name == other,
            _ => self == other,
        }
    }

    /// Whether a function's parameter of this type takes the argument. What `A` and `B` stand for is noted on the way.
    pub(crate) fn takes(&self, argument: &Type, bindings: &mut Bindings) -> bool {
        match (self, argument) {
            (Type::Parameter(index), _) => {
                let bound = bindings[*index].as_ref().unwrap_or(&Type::Open);
                let Some(joined) = bound.join(argument) else {
                    return false;
                };

                bindings[*index] = Some(joined);
                true
            }
            (Type::Container(name, ours), Type::Container(other, theirs)) => {
                name == other
                    && zip(&**ours, &**theirs).all(|(ours, theirs)| ours.takes(theirs, bindings))
            }
            _ => self.join(argument).is_some(),
        }
    }

    /// Puts in what `A` and `B` stand for, or `unbound` where the arguments have not told.
    pub(crate) fn substitute(&self, bindings: &Bindings, unbound: &Type) -> Type {
        match self {
            Type::Parameter(index) => bindings[*index].as_ref().unwrap_or(unbound).clone(),
            Type::Container(name, parts) => {
                let parts = parts.iter().map(|part| part.substitute(bindings, unbound));
                Type::container(name, &parts.collect::<Vec<_>>())
            }
            _ => self.clone(),
        }
    }
}

impl Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self, self.parts()) {
            (Type::Object(name, _) | Type::Struct(name) | Type::Declared(name), _) => {
                out.write_str(name)
            }
            (Type::Any, _) => out.write_str("any"),
            (Type::Wrapper(name), _) => write!(out, "wrapper({name})"),
            (_, ("null_type", _)) => out.write_str("null"),
            (_, (name @ ("duration" | "timestamp"), _)) => out.write_str(name),
            (_, (name, [])) => out.write_str(full_name(name)),
            (_, (name, parts)) => write!(out, "{}({})", full_name(name), listed(parts, ", ")),
        }
    }
}

pub(crate) fn listed(types: &[Type], separator: &str) -> String {
    types
        .iter()
        .map(Type::to_string)
        .collect::<Vec<_>>()
        .join(separator)
}

/// What Kubernetes calls the type that has this short name here.
pub(crate) fn full_name(name: &'static str) -> &'static str {
    match name {
        "duration" => "google.protobuf.Duration",
        "timestamp" => "google.protobuf.Timestamp",
        "optional" => "optional_type",
        "CIDR" => "net.CIDR",
        "Empty" => "google.protobuf.Empty",
        "Format" => "kubernetes.NamedFormat",
        "IP" => "net.IP",
        "Quantity" => "kubernetes.Quantity",
        "Semver" => "kubernetes.Semver",
        "URL" => "kubernetes.URL",
        _ => name,
    }
}
