//! The type model that drives decoding, protobuf, merging and OpenAPI.

use std::fmt;
use std::sync::{Arc, OnceLock};

use skiff_release::{Gate, Version};
use skiff_value::Value;

use crate::name_index::NameIndex;

/// The type of one JSON value.
#[derive(Clone, Debug)]
pub enum Type {
    /// A leaf.
    Scalar(Scalar),
    /// An object with declared fields.
    Struct {
        /// The fields.
        def: Arc<Struct>,
        /// Server-side apply treats the whole object as one value. A field can override its type's setting.
        atomic: bool,
    },
    /// An array.
    List(Box<List>),
    /// An object with free keys.
    Map(Box<Map>),
    /// JSON whose shape is not declared.
    Opaque(Opaque),
}

/// The leaves, by their JSON and protobuf rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Scalar {
    String,
    Bool,
    Int32,
    Int64,
    Double,
    /// Base64 in JSON.
    Bytes,
    /// RFC 3339 in whole seconds; the zero value is `null`.
    Time,
    /// RFC 3339 in microseconds; the zero value is `null`.
    MicroTime,
    Quantity,
    IntOrString,
}

/// Values with a codec of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opaque {
    /// `FieldsV1`, the field set of a manager.
    Fields,
    /// `RawExtension`, an embedded object.
    Raw,
    /// `JSON` of apiextensions: a default, an example or an enum member.
    Json,
    /// A `JSONSchemaProps` or a list of them.
    SchemaOrArray,
    /// A `JSONSchemaProps` or a boolean.
    SchemaOrBool,
    /// A `JSONSchemaProps` or a list of strings.
    SchemaOrStrings,
}

/// An array type.
#[derive(Clone, Debug)]
pub struct List {
    /// The type of each item.
    pub item: Type,
    /// The declared `x-kubernetes-list-type`. Without one, apply goes by the field's patch strategy, else atomic.
    pub list_type: Option<ListType>,
    /// Protobuf wraps this list in a message of its own.
    pub wrapped: bool,
}

/// How server-side apply merges a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ListType {
    /// As one value.
    Atomic,
    /// As a set of scalars.
    Set,
    /// Item by item, identified by these fields, in declared order. A missing key takes its [`Field::default`].
    Map(Vec<String>),
}

/// An object type with free keys.
#[derive(Clone, Debug)]
pub struct Map {
    /// The type of each value.
    pub value: Type,
    /// Server-side apply treats the whole map as one value.
    pub atomic: bool,
}

/// One field of a struct.
#[derive(Clone, Debug)]
pub struct Field {
    /// The JSON name.
    pub name: String,
    /// The protobuf field number, or 0 if protobuf leaves the field out.
    pub number: u32,
    /// The type of its value.
    pub ty: Type,
    /// Unset differs from zero, so an explicit zero is kept.
    pub pointer: bool,
    /// Left out of JSON when empty. A struct that is no pointer is written all the same.
    pub omit_empty: bool,
    /// Left out of JSON when zero, even if it is a struct or a time.
    pub omit_zero: bool,
    /// OpenAPI lists the field as required.
    pub required: bool,
    /// Strategic merge patch merges this list instead of replacing it.
    pub patch_merge: bool,
    /// Strategic merge patch accepts `$retainKeys` here.
    pub patch_retain_keys: bool,
    /// Strategic merge patch replaces this object instead of merging it.
    pub patch_replace: bool,
    /// The field that identifies a list's items in a strategic merge patch.
    pub patch_merge_key: Option<String>,
    /// The default that the type declares.
    pub default: Option<Value>,
    /// The values that the type declares, if it is an enumeration.
    pub enumeration: Vec<String>,
    /// The gates that the type declares the field to need.
    pub gates: Box<[Gate]>,
}

/// A named object type.
pub struct Struct {
    /// Such as `core.v1.Pod`.
    pub name: String,
    /// Dense among built-in types and the same in every version, for side tables. A type made at run time has `usize::MAX`.
    pub id: usize,
    /// Server-side apply treats the whole object as one value, unless a field says otherwise.
    pub atomic: bool,
    /// What server-side apply accepts beside the declared fields.
    pub undeclared: Undeclared,
    pub(crate) source: Source,
    // Filled on first use: types are recursive, and most are never needed.
    pub(crate) members: OnceLock<Members>,
}

/// Where a struct's fields come from.
pub(crate) enum Source {
    Facts(Version),
    Defined(Box<dyn Fn() -> Vec<Field> + Send + Sync>),
}

/// What a struct admits that it does not declare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undeclared {
    /// Declared fields only.
    Nothing,
    /// Other fields, with any JSON.
    Fields,
    /// Other fields, and in place of the object any other JSON.
    Anything,
}

pub(crate) struct Members {
    pub(crate) fields: Vec<Field>,
    pub(crate) by_name: NameIndex,
    /// The indexes of fields that JSON shows even when they are zero.
    pub(crate) always_written: Vec<usize>,
    /// The indexes of fields that declare a default.
    defaulted: Vec<usize>,
    /// The protobuf message, by rising field number.
    pub(crate) wire: Vec<(u32, Member)>,
}

impl Members {
    pub(crate) fn new(fields: Vec<Field>, wire: Vec<(u32, Member)>) -> Members {
        let by_name = NameIndex::new(&fields);
        let always_written = (0..fields.len())
            .filter(|index| is_always_written(&fields[*index]))
            .collect();
        let defaulted = (0..fields.len())
            .filter(|index| fields[*index].default.is_some())
            .collect();
        Members {
            fields,
            by_name,
            always_written,
            defaulted,
            wire,
        }
    }
}

impl Field {
    /// A field of a type made at run time: it may be absent, and keeps a zero.
    pub fn optional(name: &str, ty: Type, default: Option<Value>) -> Field {
        Field {
            name: name.into(),
            number: 0,
            ty,
            pointer: true,
            omit_empty: true,
            omit_zero: false,
            required: false,
            patch_merge: false,
            patch_retain_keys: false,
            patch_replace: false,
            patch_merge_key: None,
            default,
            enumeration: Vec::new(),
            gates: Box::default(),
        }
    }
}

pub(crate) enum Member {
    Field(usize),
    /// Flat in JSON, nested in protobuf.
    Inline(Arc<Struct>),
}

impl Struct {
    /// The JSON fields in declared order, with inline structs flattened.
    pub fn fields(&self) -> &[Field] {
        &self.members().fields
    }

    /// The field with this JSON name, matched case-sensitively.
    pub fn field(&self, name: &str) -> Option<&Field> {
        let members = self.members();
        members
            .by_name
            .find(&members.fields, name)
            .map(|index| &members.fields[index])
    }

    /// The fields that declare a default, each with it.
    pub fn defaults(&self) -> impl Iterator<Item = (&Field, &Value)> {
        let members = self.members();
        let fields = members
            .defaulted
            .iter()
            .map(|index| &members.fields[*index]);
        fields.filter_map(|field| Some((field, field.default.as_ref()?)))
    }

    /// Whether it comes from the facts table.
    pub fn is_builtin(&self) -> bool {
        matches!(self.source, Source::Facts(_))
    }

    /// The first version of Kubernetes in which a built-in struct has this field. Rules are shared by all versions, so
    /// they may name a field that the one being played lacks.
    pub fn first_version_with(&self, field: &str) -> Option<Version> {
        let id = self.is_builtin().then_some(self.id)?;
        crate::facts::versions_with(id, field).next()
    }

    pub(crate) fn members(&self) -> &Members {
        self.members.get_or_init(|| match &self.source {
            Source::Defined(fields) => Members::new(fields(), Vec::new()),
            Source::Facts(version) => crate::facts::members(*version, self.id),
        })
    }
}

impl fmt::Debug for Struct {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)
    }
}

impl Type {
    /// A struct that is not built in. It has no protobuf form, and asks for its fields when they are first needed.
    pub fn defined(
        atomic: bool,
        undeclared: Undeclared,
        fields: impl Fn() -> Vec<Field> + Send + Sync + 'static,
    ) -> Type {
        let name = String::new();
        let members = OnceLock::new();
        let def = Struct {
            name,
            id: usize::MAX,
            atomic,
            undeclared,
            source: Source::Defined(Box::new(fields)),
            members,
        };
        Type::Struct {
            def: Arc::new(def),
            atomic,
        }
    }

    /// The definition, if this is a struct.
    pub fn as_struct(&self) -> Option<&Struct> {
        match self {
            Type::Struct { def, .. } => Some(def),
            _ => None,
        }
    }

    /// The type of a struct's field or of a map's value.
    pub fn child(&self, name: &str) -> Option<&Type> {
        match self {
            Type::Struct { def, .. } => def.field(name).map(|field| &field.ty),
            Type::Map(map) => Some(&map.value),
            _ => None,
        }
    }

    /// Whether it is a struct with this field in some version of Kubernetes.
    pub(crate) fn ever_has(&self, field: &str) -> bool {
        self.as_struct().is_some_and(|def| {
            def.field(field).is_some() || def.first_version_with(field).is_some()
        })
    }

    /// The type of a list's items.
    pub fn item(&self) -> Option<&Type> {
        match self {
            Type::List(list) => Some(&list.item),
            _ => None,
        }
    }
}

/// Whether Go's encoder writes the field even when it holds its zero value.
pub(crate) fn is_always_written(field: &Field) -> bool {
    !field.omit_zero && (!field.omit_empty || !field.pointer && is_go_struct(&field.ty))
}

/// `omitempty` has no effect on these unless they are behind a pointer.
fn is_go_struct(ty: &Type) -> bool {
    use Scalar::{IntOrString, MicroTime, Quantity, Time};
    matches!(
        ty,
        Type::Struct { .. }
            | Type::Opaque(_)
            | Type::Scalar(Time | MicroTime | Quantity | IntOrString)
    )
}
