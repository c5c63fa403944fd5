//! Media types: what a body is sent in, and what the reply should be.

use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use skiff_meta::Status;

use super::Request;

pub(crate) const APPLY_PATCH: &str = "application/apply-patch+yaml";
const KNOWN: &str = "application/json, application/yaml, application/vnd.kubernetes.protobuf";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Encoding {
    #[default]
    Json,
    /// JSON with indentation, for people.
    Pretty,
    Yaml,
    Protobuf,
}

/// The `as=` parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Shape {
    #[default]
    Plain,
    Table,
    Metadata,
    MetadataList,
    AggregatedDiscovery,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Format {
    pub(crate) encoding: Encoding,
    pub(crate) shape: Shape,
    /// The API version of the table or the metadata.
    pub(crate) meta_version: &'static str,
    /// Whether Secrets are shown without their values.
    pub(crate) keys_only: bool,
}

impl Encoding {
    pub(crate) fn content_type(self) -> &'static str {
        match self {
            Encoding::Json | Encoding::Pretty => "application/json",
            Encoding::Yaml => "application/yaml",
            Encoding::Protobuf => "application/vnd.kubernetes.protobuf",
        }
    }

    /// The encoding of the request's body.
    pub(crate) fn of_body(request: &Request) -> Result<Self, Status> {
        match body_type(request).as_str() {
            "" => Ok(Encoding::Json),
            name => Self::named(name).ok_or_else(|| unsupported(KNOWN)),
        }
    }

    fn named(name: &str) -> Option<Self> {
        [Encoding::Json, Encoding::Yaml, Encoding::Protobuf]
            .into_iter()
            .find(|known| known.content_type() == name)
    }
}

/// The `Content-Type` without its parameters.
pub(crate) fn body_type(request: &Request) -> String {
    request
        .header(CONTENT_TYPE)
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
        .to_ascii_lowercase()
}

pub(crate) fn unsupported(accepted: &str) -> Status {
    let message = format!(
        "the body of the request was in an unknown format - accepted media types include: {accepted}"
    );
    Status::new(415, "UnsupportedMediaType", message)
}

pub(crate) fn not_acceptable(why: &str) -> Status {
    Status::new(406, "NotAcceptable", why)
}

/// The client's favourite among the formats that `offered` allows.
pub(crate) fn negotiate(
    request: &Request,
    offered: impl Fn(&Format) -> bool,
) -> Result<Format, Status> {
    let accept = Some(request.header(ACCEPT))
        .filter(|accept| !accept.is_empty())
        .unwrap_or("*/*");

    // `max_by` keeps the last of equals, and the first clause should win.
    let best = accept
        .rsplit(',')
        .filter_map(read_clause)
        .filter(|clause| offered(&clause.1))
        .max_by(|a, b| a.0.total_cmp(&b.0));

    let (_, mut format) = best.ok_or_else(|| {
        not_acceptable(&format!(
            "only the following media types are accepted: {KNOWN}"
        ))
    })?;
    if format.encoding == Encoding::Json && wants_indentation(request) {
        format.encoding = Encoding::Pretty;
    }
    Ok(format)
}

/// One clause of an `Accept` header, with its rank.
fn read_clause(clause: &str) -> Option<(f32, Format)> {
    let mut parts = clause.split(';').map(str::trim);
    let (encoding, vagueness) = match parts.next()? {
        "*/*" | "application/*" => (Encoding::Json, 0.0001),
        name => (Encoding::named(name)?, 0.0),
    };
    let parameter = |name: &str| {
        parts
            .clone()
            .find_map(|part| part.strip_prefix(name)?.strip_prefix('='))
    };

    let meta_version = if parameter("v") == Some("v1beta1") {
        "meta.k8s.io/v1beta1"
    } else {
        "meta.k8s.io/v1"
    };

    let shape = match (parameter("as"), parameter("g"), parameter("v")) {
        (None, None, None) => Shape::Plain,
        (Some("APIGroupDiscoveryList"), Some("apidiscovery.k8s.io"), Some("v2")) => {
            Shape::AggregatedDiscovery
        }
        (Some(kind), Some("meta.k8s.io"), Some("v1" | "v1beta1")) => match kind {
            "Table" if encoding != Encoding::Protobuf => Shape::Table,
            "PartialObjectMetadata" => Shape::Metadata,
            "PartialObjectMetadataList" => Shape::MetadataList,
            _ => return None,
        },
        _ => return None,
    };

    let quality: f32 = parameter("q")
        .and_then(|quality| quality.parse().ok())
        .unwrap_or(1.0);
    Some((
        quality - vagueness,
        Format {
            encoding,
            shape,
            meta_version,
            keys_only: false,
        },
    ))
}

fn wants_indentation(request: &Request) -> bool {
    let is_person = || {
        ["curl", "Wget", "Mozilla"]
            .iter()
            .any(|agent| request.header(USER_AGENT).starts_with(agent))
    };
    request.query.flag("pretty").unwrap_or_else(is_person)
}
