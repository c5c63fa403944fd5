//! Reads the four kinds of patch, and makes an object from one.

use bytes::Bytes;
use skiff_meta::{FieldError, GroupResource, Problem, Status};
use skiff_schema::{Findings, json, yaml};
use skiff_value::Value;

use super::Call;
use super::body::{check_type, judge_findings};
use super::versions::Converter;
use crate::web::{Head, media};

pub(super) const APPLY: &str = "application/apply-patch+yaml";

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Json,
    Merge,
    Strategic,
    Apply,
}

const METHODS: [(&str, Method); 4] = [
    ("application/json-patch+json", Method::Json),
    ("application/merge-patch+json", Method::Merge),
    ("application/strategic-merge-patch+json", Method::Strategic),
    (APPLY, Method::Apply),
];

pub(crate) struct Patch {
    method: Method,
    bytes: Bytes,
}

impl Patch {
    pub(super) fn read(head: &Head, bytes: Bytes, is_custom: bool) -> Result<Self, Status> {
        let (given, offered) =
            (media::body_type(head), METHODS.iter().filter(|known| !is_custom || known.1 != Method::Strategic));
        let method = offered.clone().find(|known| known.0 == given).map(|known| known.1);
        let refuse = || media::unsupported(&offered.map(|known| known.0).collect::<Vec<_>>().join(", "));
        Ok(Self { method: method.ok_or_else(refuse)?, bytes })
    }

    pub(super) fn is_apply(&self) -> bool {
        self.method == Method::Apply
    }

    /// The canonical, defaulted result. Only an apply has updated its field owners.
    pub(super) fn apply(&self, call: &Call, old: &Value, versions: &Converter) -> Result<Value, Status> {
        let kind = call.body_kind();
        let mut findings = Findings::default();
        call.notes.audit(|record| {
            record.request_object(|| yaml::parse(&self.bytes, &mut Findings::default()).unwrap_or_default())
        });
        let mut new = self.merge(call, old, versions, &mut findings)?;
        let refuse = |why: String| match self.method {
            Method::Apply => Status::bad_request(format!("error decoding YAML: {why}")),
            _ => Status::invalid(
                GroupResource("", ""),
                "",
                &[FieldError::new("patch", Problem::Invalid("".into()), why)],
            ),
        };
        // A strategic patch works on the typed object, whose type it cannot change.
        if kind.is_custom() && !self.is_apply() && new["apiVersion"] != *kind.api_version {
            let error = FieldError::new(
                "apiVersion",
                Problem::Invalid(new["apiVersion"].take()),
                format!("must be {}", kind.api_version),
            );
            return Err(Status::invalid(kind.qualified(), call.name, &[error]));
        }
        if self.method != Method::Strategic {
            check_type(call, &new).map_err(|status| {
                if kind.is_custom() && new["kind"].is_string() { status } else { refuse(status.message) }
            })?;
        }
        let conformed = if self.is_apply() {
            kind.conform_applied(&mut new, &mut findings)
        } else {
            kind.conform(&mut new, &mut findings)
        };
        conformed.map_err(|why| refuse(why.to_string()))?;
        judge_findings(call, findings).map_err(refuse)?;
        kind.stamp(&mut new);
        kind.apply_defaults(&mut new);
        Ok(new)
    }

    fn merge(&self, call: &Call, old: &Value, versions: &Converter, findings: &mut Findings) -> Result<Value, Status> {
        let mut document = || {
            let parsed =
                if self.is_apply() { yaml::parse(&self.bytes, findings) } else { json::parse(&self.bytes, findings) };
            match parsed {
                Ok(document) if document.is_object() => Ok(document),
                Ok(_) => Err(Status::bad_request("error decoding patch: it must be an object")),
                Err(why) => Err(Status::bad_request(format!("error decoding patch: {why}"))),
            }
        };
        if self.is_apply() {
            let applied = document()?;
            return Ok(
                call.with_writer(versions, |writer| skiff_merge::apply(old, applied, writer, call.options.force))?
            );
        }
        let mut new = old.clone();
        match self.method {
            Method::Json => skiff_merge::json_patch(&mut new, &self.bytes)?,
            Method::Merge => skiff_merge::merge_patch(&mut new, &document()?),
            _ => {
                let mut patch = document()?;
                json::make_floats_whole(&mut patch);
                skiff_merge::strategic_merge_patch(&mut new, patch, &call.body_kind().ty)?;
            }
        }
        Ok(new)
    }
}
