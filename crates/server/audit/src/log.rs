//! Opens the log, and begins the event of each request.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use http::request::Parts;
use skiff_auth::{Attributes, Target};
use skiff_meta::time::{self, Timestamp};
use skiff_value::{Value, json};

use crate::event::Event;
use crate::policy::{Level, Policy};
use crate::writer::Writer;

const MAX_FORWARDED_ADDRESSES: usize = 16;

/// What is audited, and where to.
pub struct Config {
    /// An `audit.k8s.io/v1` Policy.
    pub policy_file: PathBuf,
    /// The file to append to; `-` is standard output.
    pub log_path: PathBuf,
}

/// Why a [`Config`] is unusable.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The policy cannot be read, or is not valid.
    #[error("{path}: {1}; check --audit-policy-file", path = .0.display())]
    Policy(PathBuf, String),
    /// The log cannot be written.
    #[error("{path}: {1}; check --audit-log-path", path = .0.display())]
    Log(PathBuf, std::io::Error),
}

/// A request, as far as it is known after authentication.
pub struct Request<'a> {
    /// Its URI and headers.
    pub parts: &'a Parts,
    /// The value of the `Audit-Id` header that its response will have.
    pub audit_id: &'a str,
    /// The other end of its connection.
    pub source: IpAddr,
    /// Who asks for what. A caller who is not known has no name.
    pub attributes: Attributes<'a>,
    /// Whether its bodies hold credentials. They are then left out, whatever the policy says.
    pub is_confidential: bool,
}

/// An open audit log with its policy.
pub struct Log {
    policy: Policy,
    writer: Arc<Writer>,
}

impl Log {
    /// Reads the policy and opens the file.
    pub fn open(config: &Config) -> Result<Self, OpenError> {
        let policy = std::fs::read(&config.policy_file)
            .map_err(|why| why.to_string())
            .and_then(|bytes| Policy::parse(&bytes))
            .map_err(|why| OpenError::Policy(config.policy_file.clone(), why))?;

        let writer = Writer::open(&config.log_path)
            .map_err(|why| OpenError::Log(config.log_path.clone(), why))?;
        Ok(Self {
            policy,
            writer: Arc::new(writer),
        })
    }

    /// Logs that the request was received. `None` if the policy leaves it out.
    pub fn begin(&self, request: &Request) -> Option<Event> {
        let Request {
            parts, attributes, ..
        } = request;
        let mut detail = self.policy.detail(attributes)?;
        if request.is_confidential {
            detail.level = Level::Metadata;
        }

        let mut fields = json!({
            "kind": "Event",
            "apiVersion": "audit.k8s.io/v1",
            "level": detail.level,
            "auditID": request.audit_id,
            "requestURI": parts.uri.path_and_query().map(|target| target.as_str()),
            "verb": attributes.verb,
            "user": attributes.user,
            "sourceIPs": source_addresses(request),
            "userAgent": header(parts, "user-agent"),
            "requestReceivedTimestamp": time::format_micro(Timestamp::now()),
        });
        if let Some(reference) = object_reference(attributes.target) {
            fields["objectRef"] = reference;
        }

        Some(Event::begin(self.writer.clone(), detail, fields))
    }
}

fn object_reference(target: Target) -> Option<Value> {
    let Target::Resource {
        group,
        version,
        resource,
        subresource,
        namespace,
        name,
    } = target
    else {
        return None;
    };

    let fields = [
        ("resource", resource),
        ("namespace", namespace),
        ("name", name),
        ("apiGroup", group),
        ("apiVersion", version),
        ("subresource", subresource),
    ];

    Some(
        fields
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .collect(),
    )
}

/// What proxies claim, then the address that we saw.
fn source_addresses(request: &Request) -> Vec<IpAddr> {
    let claimed = ["x-forwarded-for", "x-real-ip"]
        .into_iter()
        .flat_map(|name| header(request.parts, name).split(','));

    let mut addresses: Vec<_> = claimed
        .filter_map(|text| text.trim().parse().ok())
        .take(MAX_FORWARDED_ADDRESSES)
        .chain([request.source])
        .collect();
    addresses.dedup();
    addresses
}

fn header<'p>(parts: &'p Parts, name: &str) -> &'p str {
    let value = parts
        .headers
        .get(name)
        .and_then(|value| value.to_str().ok());
    value.unwrap_or_default()
}
