//! The schemas of types, under Kubernetes' names for them.

use skiff_kinds::{Kind, Resource};
use skiff_release::{Gate, Release};
use skiff_schema::{Field, ListType, Opaque, Scalar, Struct, Type};
use skiff_value::{Map, Value, json};

use crate::{Dialect, changes, descriptions};

const GROUP_VERSION_KIND: &str = "x-kubernetes-group-version-kind";

/// The named schemas that a document refers to.
pub(crate) struct Definitions {
    pub(crate) dialect: Dialect,
    release: Release,
    schemas: Map,
}

/// `core.v1.Pod` is `io.k8s.api.core.v1.Pod`.
fn qualified(name: &str) -> String {
    let home = match name.split('.').next() {
        Some("meta") => "apimachinery.pkg.apis",
        Some("apiextensions") => "apiextensions-apiserver.pkg.apis",
        Some("apiregistration") => "kube-aggregator.pkg.apis",
        Some("api" | "util" | "runtime") => "apimachinery.pkg",
        _ => "api",
    };
    format!("io.k8s.{home}.{name}")
}

/// `example.com/v1` `Widget` is `com.example.v1.Widget`.
fn custom_name(kin: &Kind, name: &str) -> String {
    kin.group
        .rsplit('.')
        .chain([&*kin.version, name])
        .collect::<Vec<_>>()
        .join(".")
}

fn mark(schema: &mut Value, kin: &Kind, name: &str) {
    schema[GROUP_VERSION_KIND] =
        json!([{"group": kin.group, "kind": name, "version": kin.version}]);
}

impl Definitions {
    pub(crate) fn new(dialect: Dialect, release: Release) -> Self {
        Self {
            dialect,
            release,
            schemas: Map::new(),
        }
    }

    pub(crate) fn finish(self) -> Map {
        self.schemas
    }

    /// A reference to a kind's schema, which is marked as that kind's. A custom one must be [declared](Self::declare).
    pub(crate) fn kind(&mut self, kind: &Kind) -> Value {
        if kind.is_custom() {
            return self.reference(&custom_name(kind, &kind.name));
        }
        let reference = self.schema(&kind.ty);
        if let Some(schema) = kind
            .ty
            .as_struct()
            .and_then(|def| self.schemas.get_mut(&qualified(&def.name)))
        {
            mark(schema, kind, &kind.name);
        }
        reference
    }

    /// The same for the kind of a resource's lists.
    pub(crate) fn list(&mut self, resource: &Resource) -> Value {
        if resource.kind.is_custom() {
            return self.reference(&custom_name(&resource.kind, &resource.list_kind));
        }
        self.kind(&resource.kind.sibling(&resource.list_kind))
    }

    /// Adds the schema of the custom kind `name`, in the group and version of `kin`, and refers to it.
    pub(crate) fn declare(&mut self, kin: &Kind, name: &str, mut schema: Value) -> Value {
        mark(&mut schema, kin, name);
        self.schemas.insert(custom_name(kin, name).into(), schema);
        self.reference(&custom_name(kin, name))
    }

    fn reference(&self, name: &str) -> Value {
        let folder = if self.dialect == Dialect::V2 {
            "definitions"
        } else {
            "components/schemas"
        };
        json!({"$ref": format!("#/{folder}/{name}")})
    }

    /// A reference to one of the `meta.k8s.io` types.
    pub(crate) fn meta(&mut self, name: &str) -> Value {
        let name = format!("meta.v1.{name}");
        match skiff_schema::builtin_in(self.release.version(), &name)
            .filter(|_| name != "meta.v1.Patch")
        {
            Some(ty) => self.schema(ty),
            None => self.named(&name, |_| json!({"type": "object"})),
        }
    }

    fn schema(&mut self, ty: &Type) -> Value {
        let is_v2 = self.dialect == Dialect::V2;
        let either = |one: &str, other: &str| {
            if is_v2 {
                json!({"type": "string"})
            } else {
                json!({"oneOf": [{"type": one}, {"type": other}]})
            }
        };
        let time = json!({"type": "string", "format": "date-time"});
        let object = json!({"type": "object"});
        let anything = json!({});

        match ty {
            Type::Scalar(Scalar::String) => json!({"type": "string"}),
            Type::Scalar(Scalar::Bool) => json!({"type": "boolean"}),
            Type::Scalar(Scalar::Int32) => json!({"type": "integer", "format": "int32"}),
            Type::Scalar(Scalar::Int64) => json!({"type": "integer", "format": "int64"}),
            Type::Scalar(Scalar::Double) => json!({"type": "number", "format": "double"}),
            Type::Scalar(Scalar::Bytes) => json!({"type": "string", "format": "byte"}),
            Type::Scalar(Scalar::Time) => self.named("meta.v1.Time", |_| time),
            Type::Scalar(Scalar::MicroTime) => self.named("meta.v1.MicroTime", |_| time),
            Type::Scalar(Scalar::Quantity) => {
                self.named("api.resource.Quantity", |_| either("string", "number"))
            }
            Type::Scalar(Scalar::IntOrString) => self.named("util.intstr.IntOrString", |this| {
                this.annotate(
                    either("integer", "string"),
                    [("format", Some("int-or-string".into()))],
                )
            }),
            Type::Opaque(Opaque::Fields) => self.named("meta.v1.FieldsV1", |_| object),
            Type::Opaque(Opaque::Raw) => self.named("runtime.RawExtension", |_| object),
            Type::Opaque(Opaque::Json) => self.named("apiextensions.v1.JSON", |_| anything),
            Type::Opaque(Opaque::SchemaOrArray) => {
                self.named("apiextensions.v1.JSONSchemaPropsOrArray", |_| anything)
            }
            Type::Opaque(Opaque::SchemaOrBool) => {
                self.named("apiextensions.v1.JSONSchemaPropsOrBool", |_| anything)
            }
            Type::Opaque(Opaque::SchemaOrStrings) => self
                .named("apiextensions.v1.JSONSchemaPropsOrStringArray", |_| {
                    anything
                }),
            Type::List(list) => json!({"type": "array", "items": self.element(&list.item)}),
            Type::Map(map) => {
                json!({"type": "object", "additionalProperties": self.element(&map.value)})
            }
            Type::Struct { def, .. } => self.named(&def.name, |this| this.object(def)),
        }
    }

    fn named(&mut self, name: &str, build: impl FnOnce(&mut Self) -> Value) -> Value {
        let name = qualified(name);
        let reference = self.reference(&name);
        if !self.schemas.contains_key(&name) {
            // The placeholder ends the recursion of types that contain themselves.
            self.schemas.insert(name.as_str().into(), Value::Null);
            let mut schema = build(self);
            if let Some(text) = descriptions::find(&name, "") {
                schema["description"] = text;
            }
            self.schemas.insert(name.into(), schema);
        }
        reference
    }

    fn object(&mut self, def: &Struct) -> Value {
        let name = qualified(&def.name);
        let properties: Map = def
            .fields()
            .iter()
            .map(|field| (field.name.as_str().into(), self.property(&name, field)))
            .collect();
        let required: Vec<_> = def
            .fields()
            .iter()
            .filter(|field| field.required)
            .map(|field| &field.name)
            .collect();

        let facts = [
            (
                "properties",
                (!properties.is_empty()).then(|| properties.into()),
            ),
            ("required", (!required.is_empty()).then(|| json!(required))),
            ("x-kubernetes-map-type", def.atomic.then(|| "atomic".into())),
        ];
        self.annotate(json!({"type": "object"}), facts)
    }

    /// A list's item or a map's value, which is never a pointer.
    fn element(&mut self, ty: &Type) -> Value {
        let schema = self.schema(ty);
        let default = zero(ty).filter(|_| self.release.has(changes::ELEMENT_DEFAULTS));
        self.annotate(schema, [("default", default)])
    }

    fn property(&mut self, owner: &str, field: &Field) -> Value {
        let mut schema = self.schema(&field.ty);
        if self.release.on(Gate::OpenAPIEnums) && !field.enumeration.is_empty() {
            let values = match &field.ty {
                Type::List(_) => &mut schema["items"],
                Type::Map(_) => &mut schema["additionalProperties"],
                _ => &mut schema,
            };
            if values["type"] == "string" {
                values["enum"] = json!(field.enumeration);
            }
        }

        let shows_zero = !field.pointer && (!field.omit_empty || field.ty.as_struct().is_some());
        let list_type = if let Type::List(list) = &field.ty {
            list.list_type.as_ref()
        } else {
            None
        };
        let map_type = match &field.ty {
            Type::Map(map) if map.atomic => Some("atomic"),
            Type::Struct { def, atomic } if *atomic != def.atomic => {
                Some(if *atomic { "atomic" } else { "granular" })
            }
            _ => None,
        };

        let strategies = [
            (field.patch_merge, "merge"),
            (field.patch_replace, "replace"),
            (field.patch_retain_keys, "retainKeys"),
        ];
        let strategies: Vec<_> = strategies
            .into_iter()
            .filter(|strategy| strategy.0)
            .map(|strategy| strategy.1)
            .collect();
        let list_type_name = list_type.map(|list_type| match list_type {
            ListType::Atomic => "atomic",
            ListType::Set => "set",
            ListType::Map(_) => "map",
        });

        let facts = [
            ("description", descriptions::find(owner, &field.name)),
            (
                "default",
                field
                    .default
                    .clone()
                    .or_else(|| zero(&field.ty).filter(|_| shows_zero)),
            ),
            ("x-kubernetes-list-type", list_type_name.map(Value::from)),
            (
                "x-kubernetes-list-map-keys",
                if let Some(ListType::Map(keys)) = list_type {
                    Some(json!(keys))
                } else {
                    None
                },
            ),
            ("x-kubernetes-map-type", map_type.map(Value::from)),
            (
                "x-kubernetes-patch-strategy",
                (!strategies.is_empty()).then(|| strategies.join(",").into()),
            ),
            (
                "x-kubernetes-patch-merge-key",
                field.patch_merge_key.clone().map(Value::from),
            ),
        ];
        self.annotate(schema, facts)
    }

    /// Version 2 has no defaults. Version 3 allows nothing beside a reference, so there it is wrapped.
    pub(crate) fn annotate<const N: usize>(
        &self,
        mut schema: Value,
        facts: [(&str, Option<Value>); N],
    ) -> Value {
        for (key, value) in facts
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
        {
            if self.dialect == Dialect::V3 && schema.get("$ref").is_some() {
                schema = json!({"allOf": [schema]});
            }
            if self.dialect == Dialect::V3 || key != "default" {
                schema[key] = value;
            }
        }
        schema
    }
}

fn zero(ty: &Type) -> Option<Value> {
    match ty {
        Type::Scalar(
            Scalar::String | Scalar::Bool | Scalar::Int32 | Scalar::Int64 | Scalar::Double,
        ) => Some(skiff_schema::empty(ty)),
        Type::Struct { .. } => Some(json!({})),
        _ => None,
    }
}
