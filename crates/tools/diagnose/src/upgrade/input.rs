//! An object to check, made fit to be created in an empty cluster.

use std::net::IpAddr;

use serde_json::Value;
use skiff_files::Manifest;

/// One object, and where it comes from.
pub struct Input {
    pub(super) file: String,
    /// Of the object's first line. A snapshot has no lines.
    pub(super) line: Option<usize>,
    pub(super) object: Value,
}

impl Input {
    /// An object that is about to be applied.
    pub fn from_manifest(manifest: Manifest) -> Self {
        Self::new(manifest.file, Some(manifest.line), manifest.object)
    }

    /// An object that a cluster holds, from the snapshot in `file`.
    pub fn from_stored(file: &str, mut object: Value) -> Self {
        skiff_files::remove_server_metadata(&mut object);
        let mut input = Self::new(file.into(), None, object);

        // Its selector names the UID that it had.
        if input.is("batch/v1", "Job") {
            input.object["spec"]["manualSelector"] = true.into();
        }
        input
    }

    fn new(file: String, line: Option<usize>, object: Value) -> Self {
        let mut input = Self { file, line, object };

        // Both servers must give it the same name.
        if input.name().is_empty() {
            let prefix = input.text("/metadata/generateName");
            let name: String = prefix.chars().take(58).chain("xxxxx".chars()).collect();
            input.object["metadata"]["name"] = name.into();
        }
        if input.is("v1", "Service") {
            input.forget_cluster_ips();
        }
        input
    }

    /// Nothing says which range they are from. One that is not written as it should be stays, to be judged.
    fn forget_cluster_ips(&mut self) {
        let is_plain = |value: &Value| {
            let address = value.as_str().and_then(|text| text.parse::<IpAddr>().ok());
            address.is_some_and(|address| *value == address.to_canonical().to_string())
        };

        if let Some(spec) = self.object["spec"].as_object_mut() {
            spec.retain(|name, value| match name.as_str() {
                "clusterIP" => !is_plain(value),
                "clusterIPs" => !value.as_array().is_some_and(|all| all.iter().all(is_plain)),
                _ => true,
            });
        }
    }

    pub(super) fn text(&self, pointer: &str) -> &str {
        let value = self.object.pointer(pointer);
        value.and_then(Value::as_str).unwrap_or_default()
    }

    pub(super) fn is(&self, api_version: &str, kind: &str) -> bool {
        self.text("/apiVersion") == api_version && self.text("/kind") == kind
    }

    pub(super) fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// Where it goes, if it is of a namespaced kind.
    pub(super) fn namespace(&self) -> &str {
        match self.text("/metadata/namespace") {
            "" => "default",
            namespace => namespace,
        }
    }

    pub(super) fn is_definition(&self) -> bool {
        self.is("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    }

    pub(super) fn is_needed_by_others(&self) -> bool {
        self.is_definition() || self.is("v1", "Namespace")
    }

    pub(super) fn is_stored(&self) -> bool {
        self.line.is_none()
    }
}
