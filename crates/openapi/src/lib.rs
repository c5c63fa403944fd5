//! OpenAPI v3 and v2 documents, built from the field facts on first use.

mod definitions;
mod descriptions;
mod gnostic;
mod operations;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde_json::{Map, Value, json};
use skiff_kinds::Resource;

use crate::definitions::Definitions;

const JSON: &str = "application/json";
const V2_PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

/// The documents that describe a set of resources.
pub struct OpenApi {
    resources: Vec<Arc<Resource>>,
    version: &'static str,
    /// By path below `/openapi/v3/`.
    v3: BTreeMap<String, OnceLock<Document>>,
    v3_index: OnceLock<Document>,
    v2: OnceLock<Document>,
    v2_protobuf: OnceLock<Document>,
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
    /// `version` is the server's, for the documents' `info`.
    pub fn new(resources: Vec<Arc<Resource>>, version: &'static str) -> Self {
        let v3 = resources.iter().map(|resource| (root_of(resource), OnceLock::new())).collect();
        Self { resources, version, v3, v3_index: OnceLock::new(), v2: OnceLock::new(), v2_protobuf: OnceLock::new() }
    }

    /// The document at a URL path, for an `Accept` header.
    pub fn document(&self, path: &str, accept: &str) -> Result<Document, Unavailable> {
        let clauses = || accept.split(',').map(|clause| clause.split(';').next().unwrap_or_default().trim());
        let takes_json = |clause: &str| matches!(clause, "" | "*/*" | "application/*" | JSON);
        let takes_v2_protobuf = |clause: &str| clause.replace('@', ".") == V2_PROTOBUF;
        let path = path.trim_end_matches('/');
        if path == "/openapi/v2" && clauses().take_while(|clause| !takes_json(clause)).any(takes_v2_protobuf) {
            return Ok(self
                .v2_protobuf
                .get_or_init(|| Document::new(V2_PROTOBUF, gnostic::encode(&self.build_v2())))
                .clone());
        }
        let document = match path {
            "/openapi/v2" => self.v2.get_or_init(|| Document::json(&self.build_v2())),
            "/openapi/v3" => self.v3_index.get_or_init(|| Document::json(&self.build_v3_index())),
            _ => path.strip_prefix("/openapi/v3/").and_then(|root| self.v3(root)).ok_or(Unavailable::NotFound)?,
        };
        if clauses().any(takes_json) { Ok(document.clone()) } else { Err(Unavailable::NotAcceptable) }
    }

    fn v3(&self, root: &str) -> Option<&Document> {
        Some(self.v3.get(root)?.get_or_init(|| {
            let (paths, schemas) = self.describe(Dialect::V3, |resource| root_of(resource) == root);
            let token = json!({"type": "apiKey", "name": "authorization", "in": "header"});
            let components = json!({"schemas": schemas, "securitySchemes": {"BearerToken": token}});
            let document = json!({"openapi": "3.0.0", "info": self.info(), "paths": paths, "components": components});
            Document { hash: self.v3_hash(root), ..Document::json(&document) }
        }))
    }

    /// Follows from what a document is built from, so that the index need not build them all.
    fn v3_hash(&self, root: &str) -> String {
        let plurals: Vec<_> = self
            .resources
            .iter()
            .filter(|resource| root_of(resource) == root)
            .map(|resource| &resource.plural)
            .collect();
        hash(format!("{} {} {root} {plurals:?}", env!("CARGO_PKG_VERSION"), self.version).as_bytes())
    }

    fn build_v3_index(&self) -> Value {
        let entry = |root: &String| {
            (root.clone(), json!({"serverRelativeURL": format!("/openapi/v3/{root}?hash={}", self.v3_hash(root))}))
        };
        json!({"paths": self.v3.keys().map(entry).collect::<Map<_, _>>()})
    }

    fn build_v2(&self) -> Value {
        let (paths, definitions) = self.describe(Dialect::V2, |_| true);
        json!({"swagger": "2.0", "info": self.info(), "paths": paths, "definitions": definitions})
    }

    fn describe(
        &self,
        dialect: Dialect,
        wanted: impl Fn(&Resource) -> bool,
    ) -> (Map<String, Value>, Map<String, Value>) {
        let (mut paths, mut definitions) = (Map::new(), Definitions::new(dialect));
        for resource in self.resources.iter().filter(|resource| wanted(resource)) {
            operations::describe(resource, &root_of(resource), &mut definitions, &mut paths);
        }
        (paths, definitions.finish())
    }

    fn info(&self) -> Value {
        json!({"title": "Kubernetes", "version": self.version})
    }
}

impl Document {
    fn new(content_type: &'static str, body: Vec<u8>) -> Self {
        Self { content_type, hash: hash(&body), body: body.into_boxed_slice().into() }
    }

    fn json(value: &Value) -> Self {
        Self::new(JSON, value.to_string().into())
    }
}

fn hash(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02X}")).collect()
}

fn root_of(resource: &Resource) -> String {
    format!("{}/{}", if resource.kind.group.is_empty() { "api" } else { "apis" }, resource.kind.api_version)
}
