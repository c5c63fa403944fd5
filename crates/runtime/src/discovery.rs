//! Asks the server which resources it serves.

use serde::Deserialize;

use crate::connection::Call;
use crate::{ApiError, Connection, Resource};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// What a server serves.
#[derive(Debug, Default)]
pub struct Catalog {
    /// Each resource once, in its most preferred version.
    pub served: Vec<Served>,
    /// The group versions whose own server does not answer; their resources may be missing above.
    pub unavailable: Vec<String>,
}

/// One discovered resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Served {
    /// Where it is.
    pub resource: Resource,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// What can be done with it.
    pub verbs: Vec<String>,
}

impl Served {
    /// Whether it offers all of these verbs.
    pub fn offers(&self, verbs: &[&str]) -> bool {
        verbs.iter().all(|verb| self.verbs.iter().any(|offered| offered == verb))
    }
}

impl Catalog {
    /// Reads aggregated discovery.
    pub async fn discover(connection: &Connection) -> Result<Self, ApiError> {
        let read = |path| connection.call(Call::get(path, AGGREGATED));
        let (core, named) = tokio::try_join!(read("/api"), read("/apis"))?;
        let mut catalog = Self::default();
        for body in [core, named] {
            serde_json::from_slice::<Groups>(&body)?.items.into_iter().for_each(|group| catalog.add(group));
        }
        Ok(catalog)
    }

    fn add(&mut self, group: Group) {
        let first = self.served.len();
        for version in group.versions {
            let api_version = format!("{}/{}", group.metadata.name, version.version).trim_start_matches('/').to_owned();
            if version.freshness == "Stale" {
                self.unavailable.push(api_version.clone());
            }
            for entry in version.resources {
                let known = self.served.iter().skip(first).any(|served| served.resource.plural == entry.resource);
                let Some(Kind { kind }) = entry.response_kind.filter(|_| !known) else { continue };
                let (api_version, plural) = (api_version.clone().into(), entry.resource.into());
                let resource = Resource { api_version, kind: kind.into(), plural };
                self.served.push(Served { resource, namespaced: entry.scope == "Namespaced", verbs: entry.verbs });
            }
        }
    }
}

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: crate::Meta,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    resource: String,
    response_kind: Option<Kind>,
    scope: String,
    #[serde(deserialize_with = "nullable")]
    verbs: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Kind {
    kind: String,
}

/// An entry that only carries subresources has `verbs: null`.
fn nullable<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_resource_is_taken_from_its_most_preferred_version() {
        let entry = |name| json!({"resource": name, "responseKind": {"kind": "K"}, "verbs": ["list"]});
        let group = json!({"metadata": {"name": "g"}, "versions": [
            {"version": "v2", "resources": [entry("a"), {"resource": "bare", "verbs": null}]},
            {"version": "v1", "resources": [entry("a"), entry("b")]},
            {"version": "v0", "freshness": "Stale"},
        ]});
        let mut catalog = Catalog::default();
        catalog.add(serde_json::from_value(group).unwrap());
        let paths: Vec<_> = catalog.served.iter().map(|served| served.resource.collection_path("")).collect();
        assert_eq!(paths, ["/apis/g/v2/a", "/apis/g/v1/b"]);
        assert_eq!(catalog.unavailable, ["g/v0"]);
    }
}
