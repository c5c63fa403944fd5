//! The audit event of one request, as it builds up.

use std::sync::Arc;

use skiff_auth::User;
use skiff_meta::Status;
use skiff_meta::time::{self, Timestamp};
use skiff_schema::protobuf::Envelope;
use skiff_schema::{Findings, json, yaml};
use skiff_value::{Value, json};

use crate::policy::{Detail, Level, Stage};
use crate::writer::Writer;

/// The event of one request. Dropping it logs the last stage, also when the client has gone away.
pub struct Event {
    writer: Arc<Writer>,
    detail: Detail,
    fields: Value,
}

impl Event {
    pub(crate) fn begin(writer: Arc<Writer>, detail: Detail, fields: Value) -> Self {
        let mut event = Self {
            writer,
            detail,
            fields,
        };
        event.write(Stage::RequestReceived);
        event
    }

    /// The caller acts as this user. `constraint` is the verb that allowed a constrained impersonation.
    pub fn set_impersonated_user(&mut self, user: &User, constraint: Option<&str>) {
        self.fields["impersonatedUser"] = json!(user);
        if let Some(verb) = constraint {
            self.fields["authenticationMetadata"] = json!({"impersonationConstraint": verb});
        }
    }

    /// The first value of a key stays.
    pub fn annotate(&mut self, key: &str, value: &str) {
        if self.fields["annotations"].get(key).is_none() {
            self.fields["annotations"][key] = value.into();
        }
    }

    /// Names the object, unless the URL has. That of a create does not.
    pub fn set_object_name(&mut self, name: &str) {
        if let Some(reference) = self.fields["objectRef"].as_object_mut()
            && !name.is_empty()
        {
            reference.get_or_insert_with("name", || name.into());
        }
    }

    /// Calls `object` only if the policy wants it.
    pub fn set_request_object(&mut self, object: impl FnOnce() -> Value) {
        if self.detail.level >= Level::Request {
            self.attach("requestObject", object());
        }
    }

    /// For a watch, this also logs that the response has started.
    pub fn set_response_status(&mut self, code: u16, failure: Option<&Status>) {
        let mut status = failure.map_or(json!({"metadata": {}, "code": code}), Status::to_value);
        skiff_merge::merge_patch(&mut status, &json!({"kind": null, "apiVersion": null}));
        self.fields["responseStatus"] = status;

        if self.is_watch() {
            self.write(Stage::ResponseStarted);
        }
    }

    /// The event of a watch should be dropped when its stream ends.
    pub fn is_watch(&self) -> bool {
        self.fields["verb"] == "watch"
    }

    /// Whether [`Self::set_response_object`] is worth collecting the body for.
    pub fn wants_response_object(&self) -> bool {
        self.detail.level == Level::RequestResponse && self.fields.get("objectRef").is_some()
    }

    /// A body that cannot be decoded is left out.
    pub fn set_response_object(&mut self, content_type: &[u8], body: &[u8]) {
        let object = if content_type.ends_with(b"protobuf") {
            from_protobuf(body)
        } else if content_type.ends_with(b"yaml") {
            yaml::parse(body, &mut Findings::default()).ok()
        } else {
            json::parse(body, &mut Findings::default()).ok()
        };
        self.attach("responseObject", object.unwrap_or_default());
    }

    fn attach(&mut self, key: &str, mut object: Value) {
        if self.detail.omit_managed_fields {
            remove_managed_fields(&mut object);
            if let Some(Value::Array(items)) = object.get_mut("items") {
                items.iter_mut().for_each(remove_managed_fields);
            }
        }

        if object.is_object() || object.is_array() {
            self.fields[key] = object;
        }
    }

    fn write(&mut self, stage: Stage) {
        if self.detail.omitted_stages.contains(&stage) {
            return;
        }

        self.fields["stage"] = json!(stage);
        self.fields["stageTimestamp"] = time::format_micro(Timestamp::now()).into();
        self.writer.write(&self.fields);
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.write(Stage::ResponseComplete);
    }
}

fn remove_managed_fields(object: &mut Value) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
}

fn from_protobuf(bytes: &[u8]) -> Option<Value> {
    let envelope = Envelope::open(bytes).ok()?;
    let ty = skiff_kinds::Kind::builtin_type(&envelope.api_version, &envelope.kind)
        .or(skiff_schema::builtin(&format!("meta.v1.{}", envelope.kind)))?;
    let mut object = envelope.decode(ty).ok()?;
    skiff_schema::canonicalize(&mut object, ty)
        .ok()
        .map(|()| object)
}
