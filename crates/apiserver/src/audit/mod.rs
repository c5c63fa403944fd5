//! The audit log, in Kubernetes' event format: one line of JSON for each stage of each request that the policy names.

mod policy;

use std::fs::File;
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use futures::StreamExt;
use http::HeaderName;
use http::header::{CONTENT_TYPE, USER_AGENT};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use parking_lot::Mutex;
use skiff_auth::{Attributes, Target, User};
use skiff_kinds::{Action, Backing, Trait};
use skiff_meta::Status;
use skiff_meta::time::{self, Timestamp};
use skiff_schema::protobuf::Envelope;
use skiff_schema::{Findings, json, yaml};
use skiff_value::{Value, json};

use self::policy::{Detail, Level, Policy, Stage};
use crate::registry::Registry;
use crate::web::Head;
use crate::web::reply::{self, Response};
use crate::{AuditConfig, StartError};

pub(crate) struct Log {
    policy: Policy,
    out: Mutex<Box<dyn Write + Send>>,
}

/// The event of one request, as it builds up. Dropping it logs the last stage, also when the client has gone away.
pub(crate) struct Record {
    log: Arc<Log>,
    detail: Detail,
    event: Value,
}

impl Log {
    pub(crate) fn open(config: &AuditConfig) -> Result<Self, StartError> {
        let AuditConfig {
            policy_file,
            log_path,
        } = config;
        let policy = std::fs::read(policy_file)
            .map_err(|why| why.to_string())
            .and_then(|bytes| Policy::parse(&bytes));
        let policy = policy.map_err(|why| {
            StartError::Audit(format!(
                "{}: {why}; check --audit-policy-file",
                policy_file.display()
            ))
        })?;
        let out: Box<dyn Write + Send> = if log_path.as_os_str() == "-" {
            Box::new(io::stdout())
        } else {
            let file = File::options()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(log_path);
            Box::new(file.map_err(|why| {
                StartError::Audit(format!(
                    "{}: {why}; check --audit-log-path",
                    log_path.display()
                ))
            })?)
        };
        Ok(Self {
            policy,
            out: Mutex::new(out),
        })
    }

    /// Logs that the request was received, if the policy wants it at all. A caller who is not known has no name.
    pub(crate) fn begin(
        self: &Arc<Self>,
        registry: &Registry,
        head: &Head,
        source: IpAddr,
        attributes: &Attributes,
    ) -> Option<Record> {
        let mut detail = self.policy.detail(attributes)?;
        let mut event = json!({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": head.audit_id.to_str().unwrap_or_default(),
            "requestURI": head.parts.uri.path_and_query().map(|target| target.as_str()), "verb": attributes.verb, "user": attributes.user,
            "sourceIPs": sources(head, source), "userAgent": head.header(USER_AGENT), "requestReceivedTimestamp": time::format_micro(Timestamp::now()),
        });
        if let Target::Resource {
            group,
            version,
            resource,
            subresource,
            namespace,
            name,
        } = attributes.target
        {
            let parts = [
                ("resource", resource),
                ("namespace", namespace),
                ("name", name),
                ("apiGroup", group),
                ("apiVersion", version),
                ("subresource", subresource),
            ];
            event["objectRef"] = parts
                .into_iter()
                .filter(|part| !part.1.is_empty())
                .collect();
            let served = registry.find(group, version, resource);
            if served.is_some_and(|served| {
                served.has(Trait::Confidential)
                    || matches!(served.backing, Backing::Action(Action::ReviewToken))
                    || served
                        .subresource(subresource)
                        .is_some_and(|part| part.is_confidential())
            }) {
                detail.level = Level::Metadata;
            }
        }
        event["level"] = json!(detail.level);
        let mut record = Record {
            log: self.clone(),
            detail,
            event,
        };
        record.write(Stage::RequestReceived);
        Some(record)
    }
}

/// What proxies claim, then the address that we saw.
fn sources(head: &Head, source: IpAddr) -> Vec<IpAddr> {
    let claimed = ["x-forwarded-for", "x-real-ip"]
        .into_iter()
        .flat_map(|name| head.header(HeaderName::from_static(name)).split(','));
    let mut addresses: Vec<_> = claimed
        .filter_map(|text| text.trim().parse().ok())
        .take(16)
        .chain([source])
        .collect();
    addresses.dedup();
    addresses
}

impl Record {
    pub(crate) fn impersonated(&mut self, user: &User) {
        self.event["impersonatedUser"] = json!(user);
    }

    /// The first value of a key stays.
    pub(crate) fn annotate(&mut self, key: &str, value: String) {
        if self.event["annotations"].get(key).is_none() {
            self.event["annotations"][key] = value.into();
        }
    }

    pub(crate) fn request_object(&mut self, object: impl FnOnce() -> Value) {
        if self.detail.level >= Level::Request {
            self.attach("requestObject", object());
        }
    }

    /// A create's URL has no name.
    pub(crate) fn name(&mut self, name: &str) {
        if let Some(reference) = self.event["objectRef"]
            .as_object_mut()
            .filter(|_| !name.is_empty())
        {
            reference.get_or_insert_with("name", || name.into());
        }
    }

    pub(crate) async fn finish(mut self, response: Response, failure: Option<&Status>) -> Response {
        let mut status = failure.map_or(
            json!({"metadata": {}, "code": response.status().as_u16()}),
            Status::to_value,
        );
        skiff_merge::merge_patch(&mut status, &json!({"kind": null, "apiVersion": null}));
        self.event["responseStatus"] = status;
        let is_watch = self.event["verb"] == "watch";
        if is_watch {
            self.write(Stage::ResponseStarted);
        }
        let (head, body) = response.into_parts();
        let body = match body {
            // The record lives, and so the request lasts, as long as the stream.
            Either::Right(frames) if is_watch => {
                Either::Right(StreamBody::new(frames.inspect(move |_| _ = &self).boxed()))
            }
            body if self.detail.level == Level::RequestResponse
                && self.event.get("objectRef").is_some() =>
            {
                let bytes = match BodyExt::collect(body).await {
                    Ok(whole) => whole.to_bytes(),
                    Err(error) => {
                        return Response::from_parts(
                            head,
                            reply::try_streamed(futures::stream::iter([Err(error)])),
                        );
                    }
                };
                let object = match head.headers.get(CONTENT_TYPE).map(|name| name.as_bytes()) {
                    Some(name) if name.ends_with(b"protobuf") => from_protobuf(&bytes),
                    Some(name) if name.ends_with(b"yaml") => {
                        yaml::parse(&bytes, &mut Findings::default()).ok()
                    }
                    _ => json::parse(&bytes, &mut Findings::default()).ok(),
                };
                self.attach("responseObject", object.unwrap_or_default());
                Either::Left(Full::new(bytes))
            }
            body => body,
        };
        Response::from_parts(head, body)
    }

    fn attach(&mut self, key: &str, mut object: Value) {
        let strip = |object: &mut Value| {
            _ = object
                .get_mut("metadata")
                .and_then(Value::as_object_mut)
                .map(|metadata| metadata.remove("managedFields"))
        };
        if self.detail.omit_managed_fields {
            strip(&mut object);
            object
                .get_mut("items")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
                .for_each(strip);
        }
        if object.is_object() || object.is_array() {
            self.event[key] = object;
        }
    }

    fn write(&mut self, stage: Stage) {
        if self.detail.omitted_stages.contains(&stage) {
            return;
        }
        self.event["stage"] = json!(stage);
        self.event["stageTimestamp"] = time::format_micro(Timestamp::now()).into();
        let line = format!("{}\n", self.event);
        if let Err(error) = self.log.out.lock().write_all(line.as_bytes()) {
            tracing::error!("an audit event is lost: {error}");
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        self.write(Stage::ResponseComplete);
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
