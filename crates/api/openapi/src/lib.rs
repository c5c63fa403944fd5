//! OpenAPI v3 and v2 documents, built from the field facts and from custom schemas when they are asked for.
//!
//! Start at [`OpenApi::document`]. `definitions.rs` and `custom.rs` write the schemas, `operations.rs` the paths, and
//! `gnostic.rs` the protobuf form.

mod changes;
mod custom;
mod definitions;
mod descriptions;
mod gnostic;
mod operations;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use skiff_kinds::Resource;
use skiff_release::Release;
use skiff_value::{Map, Value, json};

use crate::definitions::Definitions;

const JSON: &str = "application/json";
const V2_PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";
const V3_PROTOBUF: &str = "application/com.github.proto-openapi.spec.v3.v1.0+protobuf";

/// The documents that describe the built-in resources, and whatever is added to them.
pub struct OpenApi {
    resources: Vec<Arc<Resource>>,
    release: Release,
    /// The last state of each document that was asked for: by its root, which v2 lacks, and its media type.
    built: Mutex<BTreeMap<(String, &'static str), Document>>,
}

/// What is served at present besides the built-in resources.
#[derive(Default)]
pub struct Additions<'a> {
    /// The established CustomResourceDefinitions.
    pub definitions: Vec<Definition<'a>>,
    /// The root and the URL of each v3 document that another server has.
    pub remotes: Vec<(String, String)>,
}

/// One CustomResourceDefinition.
pub struct Definition<'a> {
    /// Changes whenever its description would.
    pub stamp: &'a str,
    /// Its served versions.
    pub resources: Vec<Arc<Resource>>,
    /// Gives the whole object. It is called only to build a document.
    pub load: Box<dyn Fn() -> Value + 'a>,
}

/// One encoded document.
#[derive(Clone)]
pub struct Document {
    /// Its media type.
    pub content_type: &'static str,
    /// Changes whenever the body does.
    pub hash: String,
    /// The document.
    pub body: Bytes,
}

/// Why there is no document to serve.
#[derive(Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// No document has this path.
    NotFound,
    /// It does not come in an accepted media type.
    NotAcceptable,
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    V2,
    V3,
}

impl OpenApi {
    /// `resources` are the built-in ones of `release`.
    pub fn new(resources: Vec<Arc<Resource>>, release: Release) -> Self {
        Self {
            resources,
            release,
            built: Mutex::default(),
        }
    }

    /// The document at a URL path, for an `Accept` header.
    pub fn document(
        &self,
        path: &str,
        accept: &str,
        additions: &Additions,
    ) -> Result<Document, Unavailable> {
        let hashes = self.hashes(additions);
        self.built
            .lock()
            .retain(|(root, _), _| root.is_empty() || hashes.contains_key(root));

        match path.trim_end_matches('/') {
            "/openapi/v2" => {
                let media_type = negotiate(accept, V2_PROTOBUF)?;
                let hash = hash(format!("{media_type} {hashes:?}").as_bytes());
                Ok(self.kept("", media_type, hash, || {
                    encode(&self.build_v2(additions), media_type)
                }))
            }
            "/openapi/v3" => Ok(index(&hashes, additions)),
            path => {
                let found = path
                    .strip_prefix("/openapi/v3/")
                    .and_then(|root| hashes.get_key_value(root));
                let (root, hash) = found.ok_or(Unavailable::NotFound)?;
                let media_type = negotiate(accept, V3_PROTOBUF)?;
                Ok(self.kept(root, media_type, hash.clone(), || {
                    encode(&self.build_v3(root, additions), media_type)
                }))
            }
        }
    }

    /// By root. They follow from what the v3 documents are built from, so that the index need not build any.
    fn hashes(&self, additions: &Additions) -> BTreeMap<String, String> {
        let mut inputs: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
        let custom = additions
            .definitions
            .iter()
            .flat_map(|it| it.resources.iter().map(|resource| (resource, it.stamp)));
        for (resource, stamp) in self
            .resources
            .iter()
            .map(|resource| (resource, &*resource.plural))
            .chain(custom)
        {
            inputs.entry(root_of(resource)).or_default().insert(stamp);
        }

        let digest = |root: &str, stamps| {
            hash(
                format!(
                    "{} {} {root} {stamps:?}",
                    env!("CARGO_PKG_VERSION"),
                    self.release
                )
                .as_bytes(),
            )
        };
        inputs
            .into_iter()
            .map(|(root, stamps)| (root.clone(), digest(&root, stamps)))
            .collect()
    }

    /// One document is built at a time, which bounds the memory that building takes.
    fn kept(
        &self,
        root: &str,
        content_type: &'static str,
        hash: String,
        build: impl FnOnce() -> Vec<u8>,
    ) -> Document {
        let mut built = self.built.lock();
        let key = (root.to_owned(), content_type);
        let current = built.remove(&key).filter(|document| document.hash == hash);
        let document = current.unwrap_or_else(|| Document {
            content_type,
            hash,
            body: build().into_boxed_slice().into(),
        });
        built.insert(key, document.clone());
        document
    }

    fn build_v3(&self, root: &str, additions: &Additions) -> Value {
        let (paths, schemas) =
            self.describe(Dialect::V3, additions, |resource| root_of(resource) == root);
        let token = json!({"type": "apiKey", "name": "authorization", "in": "header"});
        let mut document = json!({"openapi": "3.0.0", "info": self.info(), "components": {"securitySchemes": {"BearerToken": token}}});
        document["paths"] = paths.into();
        document["components"]["schemas"] = schemas.into();
        document
    }

    fn build_v2(&self, additions: &Additions) -> Value {
        let (paths, definitions) = self.describe(Dialect::V2, additions, |_| true);
        let mut document = json!({"swagger": "2.0", "info": self.info()});
        document["paths"] = paths.into();
        document["definitions"] = definitions.into();
        document
    }

    fn describe(
        &self,
        dialect: Dialect,
        additions: &Additions,
        wanted: impl Fn(&Resource) -> bool,
    ) -> (Map, Map) {
        let mut paths = Map::new();
        let mut definitions = Definitions::new(dialect, self.release);
        for resource in self.resources.iter().filter(|resource| wanted(resource)) {
            operations::describe(resource, &root_of(resource), &mut definitions, &mut paths);
        }

        for definition in &additions.definitions {
            let object = std::cell::LazyCell::new(&definition.load);
            for resource in definition
                .resources
                .iter()
                .filter(|resource| wanted(resource))
            {
                let mut versions = object["spec"]["versions"].as_array().into_iter().flatten();
                let version = versions
                    .find(|version| version["name"] == *resource.kind.version)
                    .unwrap_or(&Value::Null);
                custom::declare(resource, version, &mut definitions);
                operations::describe(resource, &root_of(resource), &mut definitions, &mut paths);
            }
        }
        (paths, definitions.finish())
    }

    fn info(&self) -> Value {
        json!({"title": "Kubernetes", "version": self.release.version().git_version()})
    }
}

/// JSON or `protobuf`, whichever the client names first.
fn negotiate(accept: &str, protobuf: &'static str) -> Result<&'static str, Unavailable> {
    let offered = |clause: &str| match clause.split(';').next()?.trim() {
        "" | "*/*" | "application/*" | JSON => Some(JSON),
        // Older clients write an `@`, which no media type may have.
        other => (other.replace('@', ".") == protobuf).then_some(protobuf),
    };
    accept
        .split(',')
        .find_map(offered)
        .ok_or(Unavailable::NotAcceptable)
}

fn encode(document: &Value, media_type: &str) -> Vec<u8> {
    match media_type {
        V2_PROTOBUF => gnostic::v2::encode(document),
        V3_PROTOBUF => gnostic::v3::encode(document),
        _ => document.to_bytes(),
    }
}

fn index(hashes: &BTreeMap<String, String>, additions: &Additions) -> Document {
    let own = hashes
        .iter()
        .map(|(root, hash)| (root.clone(), format!("/openapi/v3/{root}?hash={hash}")));
    let entries = own
        .chain(additions.remotes.iter().cloned())
        .map(|(root, url)| (root, json!({"serverRelativeURL": url})));
    let body = json!({"paths": entries.collect::<Value>()}).to_string();
    Document {
        content_type: JSON,
        hash: hash(body.as_bytes()),
        body: body.into(),
    }
}

/// What a document's entity tag is made with.
pub fn hash(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes)
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02X}"))
        .collect()
}

fn root_of(resource: &Resource) -> String {
    format!(
        "{}/{}",
        if resource.kind.group.is_empty() {
            "api"
        } else {
            "apis"
        },
        resource.kind.api_version
    )
}
