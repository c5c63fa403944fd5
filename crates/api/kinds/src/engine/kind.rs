//! A kind in one API version, and how its objects are brought into canonical form.

use std::sync::Arc;

use skiff_meta::GroupResource;
use skiff_release::Release;
use skiff_schema::{DecodeError, Findings, Type, raw};
use skiff_structural::Schema;
use skiff_value::Value;

use super::defaults::Defaults;
use super::types::builtin;

/// A kind in one API version, with its type.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Kind {
    pub group: String,
    pub version: String,
    pub api_version: String,
    pub name: String,
    pub ty: Type,
    /// Of a custom kind.
    schema: Option<Arc<Schema>>,
    /// Of a built-in kind that a resource has.
    defaults: Option<(&'static Defaults, Release)>,
}

impl Kind {
    /// A built-in kind, such as `("apps/v1", "Deployment")`, in its newest form and without defaults.
    pub fn builtin(api_version: &str, name: &str) -> Self {
        let ty = Self::builtin_type(api_version, name)
            .unwrap_or_else(|| panic!("the facts table lacks {name}"));
        Self::new(api_version, name, ty.clone(), None)
    }

    /// Gives a built-in kind the fields and the defaults that it has in a release.
    pub(super) fn bind(&mut self, release: Release, defaults: &'static Defaults) {
        let name = self.ty.as_struct().map_or("", |def| &def.name);
        if let Some(ty) = skiff_schema::builtin_in(release.version(), name) {
            self.ty = ty.clone();
        }
        self.defaults = Some((defaults, release));
    }

    /// The release that a built-in kind was bound to.
    pub(super) fn release(&self) -> Option<Release> {
        self.defaults.map(|(_, release)| release)
    }

    /// Another built-in kind of the same API version and release.
    pub fn sibling(&self, name: &str) -> Self {
        let mut kind = Self::builtin(&self.api_version, name);
        if let Some((defaults, release)) = self.defaults {
            kind.bind(release, defaults);
        }
        kind
    }

    pub(crate) fn custom(api_version: &str, name: &str, schema: Arc<Schema>) -> Self {
        Self::new(api_version, name, schema.ty(), Some(schema))
    }

    fn new(api_version: &str, name: &str, ty: Type, schema: Option<Arc<Schema>>) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            group: group.into(),
            version: version.into(),
            api_version: api_version.into(),
            name: name.into(),
            ty,
            schema,
            defaults: None,
        }
    }

    /// Whether a CustomResourceDefinition declares it. Such a kind has no protobuf and no strategic merge.
    pub fn is_custom(&self) -> bool {
        self.schema.is_some()
    }

    /// The type that encodes its objects. For a custom kind that is only their metadata; the rest is plain JSON.
    pub fn wire_type(&self) -> &Type {
        if self.is_custom() {
            Self::custom_wire_type()
        } else {
            &self.ty
        }
    }

    /// The [`wire_type`](Self::wire_type) of every custom kind.
    pub fn custom_wire_type() -> &'static Type {
        builtin("meta.v1.PartialObjectMetadata")
    }

    /// Makes decoded JSON canonical, dropping the fields that the kind does not have.
    pub fn conform(&self, object: &mut Value, findings: &mut Findings) -> Result<(), DecodeError> {
        match &self.schema {
            Some(schema) => schema.conform(object, findings),
            None => {
                skiff_schema::conform(object, &self.ty, findings)?;
                if raw::is_in(&self.ty) {
                    raw::fill_in_text(object, &self.ty);
                }
                Ok(())
            }
        }
    }

    /// The same for the result of an apply or a webhook. A custom object is pruned only after it is validated.
    pub fn conform_unpruned(
        &self,
        object: &mut Value,
        findings: &mut Findings,
    ) -> Result<(), DecodeError> {
        if self.is_custom() {
            Schema::conform_unpruned(object)
        } else {
            self.conform(object, findings)
        }
    }

    /// Fills in the defaults of a canonical object.
    pub fn apply_defaults(&self, object: &mut Value) {
        if let Some(schema) = &self.schema {
            schema.apply_defaults(object);
        } else if let Some((defaults, release)) = self.defaults {
            defaults.apply(object, &self.ty, release);
        }
    }

    /// [`conform`](Self::conform) without findings, then [`apply_defaults`](Self::apply_defaults).
    pub fn settle(&self, object: &mut Value) -> Result<(), DecodeError> {
        self.conform(object, &mut Findings::default())
            .map(|()| self.apply_defaults(object))
    }

    /// The type of a built-in kind, if there is one.
    pub fn builtin_type(api_version: &str, name: &str) -> Option<&'static Type> {
        let (group, version) = api_version.split_once('/').unwrap_or(("core", api_version));
        skiff_schema::builtin(&format!("{}.{version}.{name}", group.split('.').next()?))
    }

    /// The group and kind, as errors name them.
    pub fn qualified(&self) -> GroupResource<'_> {
        GroupResource(&self.group, &self.name)
    }

    /// The canonical object with nothing set but its `apiVersion` and `kind`.
    pub fn empty(&self) -> Value {
        let mut object = skiff_schema::empty(self.wire_type());
        self.stamp(&mut object);
        object
    }

    /// Sets an object's `apiVersion` and `kind`.
    pub fn stamp(&self, object: &mut Value) {
        for (key, text) in [("apiVersion", &self.api_version), ("kind", &self.name)] {
            if let Some(object) = object
                .as_object_mut()
                .filter(|object| object.get(key).is_none_or(|has| has != text))
            {
                object.insert(key.into(), text.as_str().into());
            }
        }
    }
}
