//! Reads the four kinds of patch, and makes an object from one.

use bytes::Bytes;
use skiff_meta::{FieldError, GroupResource, Problem, Status};
use skiff_schema::{FieldPath, Findings, Mismatch, json, raw, yaml};
use skiff_value::Value;

use super::RequestScope;
use super::decode::{Decoded, apply_field_validation, check_type};
use super::versions::Converter;
use crate::observers::Step;
use crate::web::{Request, media};

#[derive(Clone, Copy, PartialEq)]
enum PatchType {
    Json,
    Merge,
    Strategic,
    Apply,
}

const PATCH_TYPES: [(&str, PatchType); 4] = [
    ("application/json-patch+json", PatchType::Json),
    ("application/merge-patch+json", PatchType::Merge),
    (
        "application/strategic-merge-patch+json",
        PatchType::Strategic,
    ),
    (media::APPLY_PATCH, PatchType::Apply),
];

pub(crate) struct Patch {
    patch_type: PatchType,
    bytes: Bytes,
    /// Spares the raw fields that the patch does not name. Kubernetes' controllers write these kinds as protobuf, which
    /// has the exact text; skiff's send patches, and could otherwise never take a finalizer off some objects.
    keeps_raw_text: bool,
}

impl Patch {
    pub(super) fn read(request: &Request, bytes: Bytes, is_custom: bool) -> Result<Self, Status> {
        let given = media::body_type(request);
        let offered = PATCH_TYPES
            .iter()
            .filter(|known| !is_custom || known.1 != PatchType::Strategic);
        let patch_type = offered
            .clone()
            .find(|known| known.0 == given)
            .map(|known| known.1);
        let refuse =
            || media::unsupported(&offered.map(|known| known.0).collect::<Vec<_>>().join(", "));

        let keeps_raw_text = request.query.flag("keepRawJSON") == Some(true);
        Ok(Self {
            patch_type: patch_type.ok_or_else(refuse)?,
            bytes,
            keeps_raw_text,
        })
    }

    pub(super) fn is_apply(&self) -> bool {
        self.patch_type == PatchType::Apply
    }

    /// The canonical, defaulted result. Only an apply has updated its field owners.
    pub(super) fn apply(
        &self,
        scope: &RequestScope,
        old: &Value,
        versions: &Converter,
    ) -> Result<Decoded, Status> {
        let kind = scope.body_kind();
        let mut findings = Findings::default();
        scope.report(Step::PatchRead(&|| {
            self.parse(scope, &mut Findings::default())
                .unwrap_or_default()
        }));
        let new = if raw::is_in(&kind.ty) && !self.keeps_raw_text {
            self.merge_with_raw_fields(scope, old, versions, &mut findings)?
        } else {
            self.merge(scope, old, versions, &mut findings)?
        };
        self.decode_result(scope, new, findings)
    }

    /// Treats the patched object as the body of an update would be treated.
    fn decode_result(
        &self,
        scope: &RequestScope,
        mut new: Value,
        mut findings: Findings,
    ) -> Result<Decoded, Status> {
        let kind = scope.body_kind();
        let refuse = |why: String| match self.patch_type {
            PatchType::Apply => Status::bad_request(format!("error decoding YAML: {why}")),
            _ => Status::invalid(
                GroupResource("", ""),
                "",
                &[FieldError::new("patch", Problem::Invalid("".into()), why)],
            ),
        };

        if kind.is_custom() && !self.is_apply() && new["apiVersion"] != *kind.api_version {
            let error = FieldError::new(
                "apiVersion",
                Problem::Invalid(new["apiVersion"].take()),
                format!("must be {}", kind.api_version),
            );
            return Err(Status::invalid(kind.qualified(), scope.name, &[error]));
        }

        // A strategic patch works on the typed object, whose type it cannot change.
        if self.patch_type != PatchType::Strategic {
            check_type(scope, &new).map_err(|status| {
                if kind.is_custom() && new["kind"].is_string() {
                    status
                } else {
                    refuse(status.message)
                }
            })?;
        }

        let conformed = if self.is_apply() {
            kind.conform_unpruned(&mut new, &mut findings)
        } else {
            kind.conform(&mut new, &mut findings)
        };

        conformed.map_err(|why| refuse(why.to_string()))?;
        let has_counted_empty = findings.has_counted_empty();
        apply_field_validation(scope, findings).map_err(refuse)?;
        kind.stamp(&mut new);
        kind.apply_defaults(&mut new);
        Ok(Decoded {
            object: new,
            has_counted_empty,
        })
    }

    fn parse(&self, scope: &RequestScope, findings: &mut Findings) -> Result<Value, Status> {
        let parsed = match self.patch_type {
            PatchType::Apply => yaml::parse(&self.bytes, findings),
            PatchType::Merge => json::parse_patch_of(&self.bytes, &scope.body_kind().ty, findings),
            PatchType::Strategic if raw::is_in(&scope.body_kind().ty) => {
                json::parse(&raw::with_plain_zeros(&self.bytes), findings)
            }
            PatchType::Json | PatchType::Strategic => json::parse(&self.bytes, findings),
        };
        parsed.map_err(undecodable)
    }

    /// Notes the unknown and the repeated fields of a JSON patch's operations.
    fn check_operations(
        &self,
        scope: &RequestScope,
        findings: &mut Findings,
    ) -> Result<(), Status> {
        let mut own = Findings::default();
        let operations = self.parse(scope, &mut own)?;

        // Users of the Python and JavaScript clients know this message well: those send a JSON patch by default.
        if !operations.is_array() && !operations.is_null() {
            return Err(undecodable(Mismatch::new(
                &operations,
                "[]handlers.jsonPatchOp",
            )));
        }

        for (index, operation) in operations.as_array().into_iter().flatten().enumerate() {
            if !operation.is_object() && !operation.is_null() {
                return Err(undecodable(Mismatch::new(
                    operation,
                    "handlers.jsonPatchOp",
                )));
            }

            for (name, value) in operation.as_object().into_iter().flatten() {
                match name.as_str() {
                    "op" | "path" | "from" if !value.is_string() && !value.is_null() => {
                        return Err(undecodable(format_args!(
                            "[{index}].{name} must be a string"
                        )));
                    }
                    "op" | "path" | "from" | "value" => {}
                    _ => own.unknown(&FieldPath::Key(
                        &FieldPath::Index(&FieldPath::Root, index),
                        name,
                    )),
                }
            }
        }

        own.into_messages()
            .iter()
            .for_each(|message| findings.note(|| format!("json patch {message}")));
        Ok(())
    }

    /// Each kind of patch respells raw fields in its own way, even those that it does not name.
    fn merge_with_raw_fields(
        &self,
        scope: &RequestScope,
        old: &Value,
        versions: &Converter,
        findings: &mut Findings,
    ) -> Result<Value, Status> {
        let ty = &scope.body_kind().ty;
        if matches!(self.patch_type, PatchType::Json | PatchType::Merge) {
            let mut new = self.merge(scope, old, versions, findings)?;
            match self.patch_type {
                PatchType::Json => skiff_merge::replay_json_patch(&mut new, old, &self.bytes, ty),
                _ => skiff_merge::replay_merge_patch(&mut new, old, &self.bytes, ty),
            }
            return Ok(new);
        }

        // The other two work on parsed values, which Kubernetes encodes anew.
        let mut parsed = raw::without_text(old, ty);
        raw::make_floats_whole(&mut parsed, ty);
        let mut new = self.merge(scope, &parsed, versions, findings)?;

        // But an apply that changes nothing goes on with the stored object.
        if self.is_apply() && skiff_merge::same_but_for_managers(&parsed, &new) {
            let metadata = new["metadata"].take();
            new = old.clone();
            new["metadata"] = metadata;
        }
        Ok(new)
    }

    fn merge(
        &self,
        scope: &RequestScope,
        old: &Value,
        versions: &Converter,
        findings: &mut Findings,
    ) -> Result<Value, Status> {
        if self.patch_type == PatchType::Json && scope.options.validation != "Ignore" {
            self.check_operations(scope, findings)?;
        }

        let mut document = || match self.parse(scope, findings)? {
            document if document.is_object() => Ok(document),
            other => Err(undecodable(Mismatch::new(
                &other,
                "map[string]interface {}",
            ))),
        };

        if self.is_apply() {
            let applied = document()?;
            return Ok(scope.with_writer(versions, |writer| {
                skiff_merge::apply(old, applied, writer, scope.options.force)
            })?);
        }

        let mut new = old.clone();
        match self.patch_type {
            PatchType::Json => skiff_merge::json_patch(&mut new, &self.bytes)?,
            PatchType::Merge => skiff_merge::merge_patch(&mut new, &document()?),
            _ => {
                let mut patch = document()?;
                let ty = &scope.body_kind().ty;
                if raw::is_in(ty) {
                    raw::make_floats_whole(&mut patch, ty)
                } else {
                    json::make_floats_whole(&mut patch)
                }
                skiff_merge::strategic_merge_patch(&mut new, patch, ty)?;
            }
        }
        Ok(new)
    }
}

fn undecodable(why: impl std::fmt::Display) -> Status {
    Status::bad_request(format!("error decoding patch: {why}"))
}
