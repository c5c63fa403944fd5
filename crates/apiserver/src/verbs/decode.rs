//! Decodes and defaults the object in a request, and checks it against the URL.

use bytes::Bytes;
use skiff_kinds::{Cursor, Editor, Kind};
use skiff_meta::{FieldError, GroupResource, Problem, Status};
use skiff_schema::protobuf::Envelope;
use skiff_schema::{DecodeError, Findings, Type, json, yaml};
use skiff_value::Value;

use super::RequestScope;
use crate::observers::Step;
use crate::web::Request;
use crate::web::media::{self, Encoding};

/// A body as it came. It is decoded again for each attempt, which is cheaper than keeping a copy for the rare second.
pub(crate) struct Document {
    bytes: Bytes,
    encoding: Encoding,
}

/// The canonical, defaulted object that an update asks for.
pub(super) struct Decoded {
    pub(super) object: Value,
    /// See [`Findings::has_counted_empty`].
    pub(super) has_counted_empty: bool,
}

impl Document {
    pub(super) fn read(request: &Request, bytes: Bytes, is_custom: bool) -> Result<Self, Status> {
        match Encoding::of_body(request) {
            Ok(Encoding::Protobuf) | Err(_) if is_custom => {
                Err(media::unsupported("application/json, application/yaml"))
            }
            encoding => Ok(Self {
                bytes,
                encoding: encoding?,
            }),
        }
    }

    /// The canonical, defaulted object.
    pub(super) fn decode(&self, scope: &RequestScope) -> Result<Value, Status> {
        self.decode_update(scope).map(|decoded| decoded.object)
    }

    pub(super) fn decode_update(&self, scope: &RequestScope) -> Result<Decoded, Status> {
        let kind = scope.body_kind();
        let refuse = |why: &dyn std::fmt::Display| {
            Status::bad_request(format!(
                "{0} in version {1:?} cannot be handled as a {0}: {why}",
                kind.name, kind.version
            ))
        };

        let mut findings = Findings::default();
        let mut object = self
            .parse(&kind.ty, &mut findings)
            .map_err(|why| refuse(&why))?;
        check_type(scope, &object)?;
        kind.conform(&mut object, &mut findings)
            .map_err(|why| refuse(&why))?;

        // YAML is turned into JSON with sorted keys, and a custom object is pruned after it is decoded.
        if matches!(self.encoding, Encoding::Json | Encoding::Pretty) && !kind.is_custom() {
            findings.sort_as_in(&self.bytes);
        }
        let has_counted_empty = findings.has_counted_empty();
        apply_field_validation(scope, findings).map_err(|why| refuse(&why))?;

        kind.stamp(&mut object);
        kind.apply_defaults(&mut object);
        scope.report(Step::Decoded(&object));
        Ok(Decoded {
            object,
            has_counted_empty,
        })
    }

    /// Empty if it has none, or cannot be read.
    pub(super) fn name(&self, scope: &RequestScope) -> String {
        let object = self.parse(&scope.body_kind().ty, &mut Findings::default());
        object
            .ok()
            .and_then(|object| object["metadata"]["name"].as_str().map(Into::into))
            .unwrap_or_default()
    }

    pub(super) fn parse(&self, ty: &Type, findings: &mut Findings) -> Result<Value, DecodeError> {
        match self.encoding {
            Encoding::Json | Encoding::Pretty => json::parse_as(&self.bytes, ty, findings),
            Encoding::Yaml => yaml::parse_as(&self.bytes, ty, findings),
            Encoding::Protobuf => Envelope::open(&self.bytes)?.decode(ty),
        }
    }
}

/// A body may not name another type. It may leave out its own if that is built in.
pub(super) fn check_type(scope: &RequestScope, object: &Value) -> Result<(), Status> {
    let kind = scope.body_kind();
    if kind.is_custom() {
        return check_custom_type(kind, object);
    }

    // Kubernetes finds the type under these two keys in any case, though it minds the case of all others.
    for (key, given) in object.as_object().into_iter().flatten() {
        let (what, wanted) = match key {
            _ if key.eq_ignore_ascii_case("apiVersion") => ("API version", &kind.api_version),
            _ if key.eq_ignore_ascii_case("kind") => ("kind", &kind.name),
            _ => continue,
        };
        let names_it =
            |given: &str| given.is_empty() || given == wanted || given == "/v1" && wanted == "v1";

        if !given.is_null() && !given.as_str().is_some_and(names_it) {
            let given = given.as_str().unwrap_or("no string");
            return Err(Status::bad_request(format!(
                "the {what} in the data ({given}) does not match the expected {what} ({wanted})"
            )));
        }
    }
    Ok(())
}

fn check_custom_type(kind: &Kind, object: &Value) -> Result<(), Status> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    match (text(&object["apiVersion"]), text(&object["kind"])) {
        (_, given) if given.is_empty() => Err(Status::bad_request(
            "Object 'Kind' is missing in the request's body",
        )),
        (given, _) if given != kind.api_version => Err(Status::bad_request(format!(
            "the API version in the data ({given}) does not match the expected API version ({})",
            kind.api_version
        ))),
        (_, given) if given != kind.name => {
            let error = FieldError::new(
                "kind",
                Problem::Invalid(given.as_str().into()),
                format!("must be {}", kind.name),
            );
            Err(Status::invalid(
                GroupResource(&kind.group, &given),
                &text(&object["metadata"]["name"]),
                &[error],
            ))
        }
        _ => Ok(()),
    }
}

/// Treats unknown and duplicate fields as `fieldValidation` says.
pub(super) fn apply_field_validation(
    scope: &RequestScope,
    findings: Findings,
) -> Result<(), String> {
    let messages = findings.into_messages();
    match scope.options.validation {
        "Strict" if !messages.is_empty() => {
            return Err(format!("strict decoding error: {}", messages.join(", ")));
        }
        "Ignore" => {}
        _ => scope.warn(messages),
    }
    Ok(())
}

/// Gives the object the URL's namespace, unless it claims another.
pub(super) fn ensure_namespace(scope: &RequestScope, object: &mut Value) -> Result<(), Status> {
    let mut object = Editor::new(object, &scope.body_kind().ty);
    match object.at("metadata.namespace").str() {
        given if given == scope.namespace => {}
        given if given.is_empty() || scope.namespace.is_empty() => {
            object.set("metadata.namespace", scope.namespace)
        }
        _ => {
            return Err(Status::bad_request(
                "the namespace of the provided object does not match the namespace sent on the request",
            ));
        }
    }
    Ok(())
}

pub(super) fn check_name(scope: &RequestScope, object: &Value) -> Result<(), Status> {
    match metadata(scope, object).get("name").str() {
        given if given == scope.name => Ok(()),
        given => Err(Status::bad_request(format!(
            "the name of the object ({given}) does not match the name on the URL ({})",
            scope.name
        ))),
    }
}

pub(super) fn metadata<'v>(scope: &RequestScope<'v>, object: &'v Value) -> Cursor<'v> {
    Cursor::new(object, &scope.body_kind().ty).get("metadata")
}
