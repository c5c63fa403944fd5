//! Discovery in its classic form: a document for each group and version.

use std::net::SocketAddr;

use skiff_meta::Status;
use skiff_release::Gate;
use skiff_value::{Value, json};

use super::aggregated::AggregatedDiscovery;
use super::catalog::{self, ApiGroup, Catalog, Source};
use crate::registry::Registry;
use crate::web::Request;
use crate::web::media::{self, Encoding, Format, Shape};
use crate::web::reply::{self, Response};

pub(crate) struct Discovery {
    pub(super) catalog: Catalog,
    aggregated: AggregatedDiscovery,
    /// Where clients reach this server.
    advertised: SocketAddr,
}

impl Discovery {
    pub(crate) fn new(catalog: Catalog, advertised: SocketAddr) -> Self {
        Self {
            catalog,
            aggregated: AggregatedDiscovery::default(),
            advertised,
        }
    }

    /// `segments` start with `api` or `apis`.
    pub(super) fn serve(&self, request: &Request, segments: &[&str]) -> Result<Response, Status> {
        let is_core = segments[0] == "api";
        let offered = |format: &Format| match format.shape {
            Shape::AggregatedDiscovery => segments.len() == 1,
            shape => shape == Shape::Plain,
        };
        let Format {
            shape, encoding, ..
        } = media::negotiate(request, offered)?;
        if shape == Shape::AggregatedDiscovery {
            return Ok(self
                .aggregated
                .serve(&self.catalog, request, is_core, encoding));
        }

        let (kind, mut document) = match *segments {
            ["api"] => ("APIVersions", self.core_versions()),
            ["apis"] => ("APIGroupList", self.group_list()),
            ["apis", name] => match self.group(name, is_core) {
                Some(found) => ("APIGroup", group(&found)),
                None => return Ok(reply::not_found()),
            },
            ["api", version] | ["apis", _, version] => {
                let name = if is_core { "" } else { segments[1] };
                match self.resource_list(name, version, is_core) {
                    Some(list) => ("APIResourceList", list),
                    None => return unknown_version(&self.catalog.registry, name),
                }
            }
            _ => return Ok(reply::not_found()),
        };

        document["kind"] = kind.into();
        // The core group's documents predate versioning.
        if !is_core || encoding == Encoding::Protobuf {
            document["apiVersion"] = "v1".into();
        }

        let ty = reply::meta_type(kind);
        skiff_schema::canonicalize(&mut document, ty).map_err(Status::internal)?;
        Ok(reply::value(200, encoding, &document, ty))
    }

    fn core_versions(&self) -> Value {
        let address =
            json!({"clientCIDR": "0.0.0.0/0", "serverAddress": self.advertised.to_string()});
        json!({"versions": ["v1"], "serverAddressByClientCIDRs": [address]})
    }

    fn group_list(&self) -> Value {
        let groups = self.catalog.groups(None);
        let named = groups.iter().filter(|group| !group.name.is_empty());
        json!({"groups": named.map(group).collect::<Value>()})
    }

    /// The core group is only under `/api`, and the others only under `/apis`.
    fn group(&self, name: &str, is_core: bool) -> Option<ApiGroup> {
        self.catalog
            .groups(Some(name))
            .pop()
            .filter(|_| name.is_empty() == is_core)
    }

    fn resource_list(&self, group: &str, version: &str, is_core: bool) -> Option<Value> {
        let versions = self.group(group, is_core)?.versions;
        let resources = match versions
            .into_iter()
            .find(|known| known.name == version)?
            .source
        {
            Source::Local(listed) if !listed.is_empty() => {
                let mut entries: Vec<_> = listed.iter().flat_map(catalog::entries).collect();
                if !self.catalog.registry.release.on(Gate::StorageVersionHash) {
                    for entry in &mut entries {
                        entry["storageVersionHash"] = Value::Null;
                    }
                }
                entries
            }
            Source::Metrics => crate::kubelets::metrics::resources(),
            Source::Remote(remote) if remote.is_stood_in() => Vec::new(),
            _ => return None,
        };
        Some(json!({"groupVersion": api_version(group, version), "resources": resources}))
    }
}

/// A known group answers with a `Status`; any other path in plain text.
pub(crate) fn unknown_version(registry: &Registry, group: &str) -> Result<Response, Status> {
    if registry
        .group_versions()
        .iter()
        .any(|known| known.group == group)
    {
        Err(reply::no_such_path())
    } else {
        Ok(reply::not_found())
    }
}

fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() {
        version.into()
    } else {
        format!("{group}/{version}")
    }
}

fn group(group: &ApiGroup) -> Value {
    let names = group.versions.iter().map(|version| &version.name);
    let versions: Vec<_> = names
        .map(|name| json!({"groupVersion": api_version(&group.name, name), "version": name}))
        .collect();
    json!({"name": group.name, "preferredVersion": versions.first(), "versions": versions})
}
