//! Asks the server which resources it serves.

use futures::future::BoxFuture;
use futures::future::join_all;
use serde::Deserialize;
use serde_json::Value;

use crate::request::Call;
use crate::{ApiError, Connection, Resource};

const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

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
        verbs
            .iter()
            .all(|verb| self.verbs.iter().any(|offered| offered == verb))
    }
}

impl Catalog {
    /// Reads aggregated discovery, or from Kubernetes before 1.30 each version by itself.
    pub fn discover(connection: &Connection) -> BoxFuture<'_, Result<Self, ApiError>> {
        Box::pin(async move {
            let read = |path| connection.call(Call::get(path, AGGREGATED));
            let (core, named) = tokio::try_join!(read("/api"), read("/apis"))?;

            let mut catalog = Self::default();
            for body in [core, named] {
                let Some(groups) = crate::from_json::<Groups>(&body)?.items else {
                    let (described, unavailable) = Described::all(connection).await?;
                    return Ok(Self {
                        served: described.into_iter().map(|it| it.served).collect(),
                        unavailable,
                    });
                };
                groups.into_iter().for_each(|group| catalog.add(group));
            }
            Ok(catalog)
        })
    }

    fn add(&mut self, group: Group) {
        let first = self.served.len();
        for version in group.versions {
            let api_version = format!("{}/{}", group.metadata.name, version.version)
                .trim_start_matches('/')
                .to_owned();
            if version.freshness == "Stale" {
                self.unavailable.push(api_version.clone());
            }

            for entry in version.resources {
                let known = self
                    .served
                    .iter()
                    .skip(first)
                    .any(|served| served.resource.plural == entry.resource);
                let Some(Kind { kind }) = entry.response_kind.filter(|_| !known) else {
                    continue;
                };

                let api_version = api_version.clone().into();
                let plural = entry.resource.into();
                let resource = Resource {
                    api_version,
                    kind: kind.into(),
                    plural,
                };
                self.served.push(Served {
                    resource,
                    namespaced: entry.scope == "Namespaced",
                    verbs: entry.verbs,
                });
            }
        }
    }
}

/// A resource, as the form of discovery that every release of Kubernetes serves tells it.
#[derive(Clone, Debug)]
pub struct Described {
    /// Where it is, and what can be done with it.
    pub served: Served,
    /// Whether it has the subresource `status`.
    pub has_status: bool,
    /// Such as `deploy`.
    pub short_names: Vec<String>,
}

/// The resources, and the API versions that could not be read.
type Discovered = (Vec<Described>, Vec<String>);

impl Described {
    /// Each resource once, in its most preferred version, and the group versions that do not answer.
    pub fn all(connection: &Connection) -> BoxFuture<'_, Result<Discovered, ApiError>> {
        Box::pin(async move {
            let groups: Value = connection.get_json("/apis").await?;
            let mut versions = vec!["v1"];
            for group in groups["groups"].as_array().into_iter().flatten() {
                let preferred = &group["preferredVersion"];
                let others = group["versions"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|version| *version != preferred);
                versions.extend(
                    [preferred]
                        .into_iter()
                        .chain(others)
                        .filter_map(|it| it["groupVersion"].as_str()),
                );
            }

            let answers = join_all(
                versions
                    .iter()
                    .map(|version| Self::in_version(connection, version)),
            )
            .await;
            let mut all: Vec<Self> = Vec::new();
            let mut unavailable = Vec::new();
            for (version, answer) in versions.into_iter().zip(answers) {
                // An extension server that is down must not hide the rest.
                let Ok(mut found) = answer else {
                    unavailable.push(version.into());
                    continue;
                };
                found.retain(|new| !all.iter().any(|known| known.name() == new.name()));
                all.extend(found);
            }
            Ok((all, unavailable))
        })
    }

    /// The resources of one API version.
    pub async fn in_version(
        connection: &Connection,
        api_version: &str,
    ) -> Result<Vec<Self>, ApiError> {
        let root = if api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let ResourceList { resources } = connection
            .get_json(&format!("/{root}/{api_version}"))
            .await?;

        let describe = |entry: &ListedResource| {
            let resource = Resource {
                api_version: api_version.to_owned().into(),
                kind: entry.kind.clone().into(),
                plural: entry.name.clone().into(),
            };
            Self {
                served: Served {
                    resource,
                    namespaced: entry.namespaced,
                    verbs: entry.verbs.clone(),
                },
                has_status: resources
                    .iter()
                    .any(|other| other.name.strip_suffix("/status") == Some(&entry.name)),
                short_names: entry.short_names.clone(),
            }
        };
        Ok(resources
            .iter()
            .filter(|entry| !entry.name.contains('/'))
            .map(describe)
            .collect())
    }

    fn name(&self) -> (&str, &str) {
        (self.served.resource.group(), &self.served.resource.plural)
    }
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Vec<ListedResource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListedResource {
    name: String,
    kind: String,
    namespaced: bool,
    #[serde(deserialize_with = "nullable")]
    verbs: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    short_names: Vec<String>,
}

#[derive(Deserialize)]
struct Groups {
    /// Absent unless the answer is aggregated.
    items: Option<Vec<Group>>,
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
        let entry =
            |name| json!({"resource": name, "responseKind": {"kind": "K"}, "verbs": ["list"]});
        let group = json!({"metadata": {"name": "g"}, "versions": [
            {"version": "v2", "resources": [entry("a"), {"resource": "bare", "verbs": null}]},
            {"version": "v1", "resources": [entry("a"), entry("b")]},
            {"version": "v0", "freshness": "Stale"},
        ]});
        let mut catalog = Catalog::default();
        catalog.add(serde_json::from_value(group).unwrap());
        let paths: Vec<_> = catalog
            .served
            .iter()
            .map(|served| served.resource.collection_path(""))
            .collect();
        assert_eq!(paths, ["/apis/g/v2/a", "/apis/g/v1/b"]);
        assert_eq!(catalog.unavailable, ["g/v0"]);
    }
}
