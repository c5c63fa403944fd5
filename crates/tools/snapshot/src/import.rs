//! Copies what a user can read of any cluster into a snapshot, and says what is missing.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use skiff_formats::{Snapshot, SnapshotBuilder, StorageVersion};
use skiff_release::Version;
use skiff_runtime::{ApiError, Catalog, Connection, Served};

use crate::Error;
use crate::adapt::{self, SecretValues, items, text};
use crate::source::Source;

const LISTS_AT_ONCE: usize = 4;
const NAMESPACES: &str = "namespaces";
const NODES: &str = "nodes";
const DEFINITIONS: &str = "customresourcedefinitions.apiextensions.k8s.io";

/// A copy of a cluster.
#[derive(Debug)]
pub struct Import {
    /// What was read.
    pub snapshot: Snapshot,
    /// What could not be read, and what was changed: a line each, in part in the cluster's own words.
    pub notes: Vec<String>,
}

/// Reads the cluster. `namespace` is where to look if the user may not list the namespaces.
pub async fn import(
    connection: &Connection,
    namespace: &str,
    secrets: SecretValues,
) -> Result<Import, Error> {
    let catalog = Catalog::discover(connection).await?;
    let version = connection.version().await?;
    let mut builder = SnapshotBuilder::new(version);
    let mut source = Source {
        connection,
        namespaces: Vec::new(),
    };
    let listable = catalog
        .served
        .into_iter()
        .filter(|served| served.offers(&["list"]));
    let (first, others): (Vec<_>, _) =
        listable.partition(|served| matches!(&*name_of(served), NAMESPACES | DEFINITIONS));

    let mut collected = Collected::default();
    for version in &catalog.unavailable {
        collected.note("not read (its server does not answer)", version);
    }

    collected.list(&source, first, secrets).await?;
    source.namespaces = collected.names(NAMESPACES).into_iter().collect();
    if source.namespaces.is_empty() {
        source.namespaces.push(namespace.to_owned());
    }

    let wanted = others
        .into_iter()
        .filter_map(|served| collected.choose_version(served, &builder))
        .collect();
    collected.list(&source, wanted, secrets).await?;
    if collected.objects.is_empty() {
        return Err(Error::NothingReadable);
    }
    collected.add_placeholders();

    let objects = collected.take_readable(version);
    let uids: HashSet<_> = objects.iter().map(|object| object.uid.clone()).collect();
    for mut object in objects {
        if !object.owners.iter().all(|owner| uids.contains(owner)) {
            object.move_missing_owners(&uids)?;
            collected.note(adapt::OWNERS_NOTE, &object.resource);
        }
        builder
            .add(object.identity(), &object.json)
            .map_err(|why| ApiError::Malformed(why.to_string()))?;
    }

    let line = |(what, subjects): (String, BTreeSet<String>)| {
        format!("{what}: {}", Vec::from_iter(subjects).join(", "))
    };
    Ok(Import {
        snapshot: builder.finish(),
        notes: collected.notes.into_iter().map(line).collect(),
    })
}

/// As kubectl writes it: `deployments.apps`.
fn name_of(served: &Served) -> String {
    format!("{}.{}", served.resource.plural, served.resource.group())
        .trim_end_matches('.')
        .into()
}

#[derive(Default)]
struct Collected {
    objects: Vec<ListedObject>,
    /// By the definition's name.
    storage_versions: BTreeMap<String, Option<String>>,
    /// What happened, and to which resources or objects.
    notes: BTreeMap<String, BTreeSet<String>>,
}

/// An object as text, which takes a tenth of the memory.
struct ListedObject {
    resource: String,
    namespace: String,
    name: String,
    uid: String,
    version: u64,
    owners: Vec<String>,
    /// Of a pod.
    node: String,
    json: Vec<u8>,
}

impl ListedObject {
    fn new(resource: &str, object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self {
            resource: resource.into(),
            namespace: text(&metadata["namespace"]).into(),
            name: text(&metadata["name"]).into(),
            uid: text(&metadata["uid"]).into(),
            version: text(&metadata["resourceVersion"])
                .parse()
                .unwrap_or_default(),
            owners: items(&metadata["ownerReferences"])
                .iter()
                .map(|owner| text(&owner["uid"]).into())
                .collect(),
            node: if resource == "pods" {
                text(&object["spec"]["nodeName"]).into()
            } else {
                String::new()
            },
            json: object.to_string().into(),
        }
    }

    fn move_missing_owners(&mut self, uids: &HashSet<String>) -> Result<(), ApiError> {
        let mut whole = skiff_runtime::from_json(&self.json)?;
        adapt::move_missing_owners(&mut whole, uids);
        self.json = whole.to_string().into();
        Ok(())
    }

    /// Its group, plural, namespace and name.
    fn identity(&self) -> [&str; 4] {
        let (plural, group) = self
            .resource
            .split_once('.')
            .unwrap_or((&self.resource, ""));
        [group, plural, &self.namespace, &self.name]
    }
}

impl Collected {
    fn note(&mut self, what: &str, subject: &str) {
        self.notes
            .entry(what.into())
            .or_default()
            .insert(subject.into());
    }

    fn names(&self, resource: &str) -> BTreeSet<String> {
        self.objects
            .iter()
            .filter(|object| object.resource == resource)
            .map(|object| object.name.clone())
            .collect()
    }

    /// The version in which skiff will store it, so that nothing needs converting. `None` if it is not to be read.
    fn choose_version(&mut self, mut served: Served, builder: &SnapshotBuilder) -> Option<Served> {
        let name = name_of(&served);
        let resource = &mut served.resource;

        match (
            builder.storage_version(resource.group(), &resource.plural),
            self.storage_versions.get(&name),
        ) {
            (StorageVersion::Builtin(api_version), _) => resource.api_version = api_version.into(),
            (StorageVersion::Derived, _) => return None,
            (StorageVersion::Unknown, Some(Some(version))) => {
                resource.api_version = format!("{}/{version}", resource.group()).into()
            }
            (StorageVersion::Unknown, Some(None)) => {}
            (StorageVersion::Unknown, None) => {
                self.note(
                    "left out (not built into skiff, and no definition was read)",
                    &name,
                );
                return None;
            }
        }
        Some(served)
    }

    async fn list(
        &mut self,
        source: &Source<'_>,
        resources: Vec<Served>,
        secrets: SecretValues,
    ) -> Result<(), ApiError> {
        let read = async |served: Served| {
            let resource = name_of(&served);
            let mut part = Collected::default();
            if let Some(why) = source
                .read(&served, |object| part.take(&resource, object, secrets))
                .await?
            {
                part.note(&format!("not read ({why})"), &resource);
            }
            Ok::<_, ApiError>(part)
        };

        let parts: Vec<_> = stream::iter(resources)
            .map(read)
            .buffered(LISTS_AT_ONCE)
            .try_collect()
            .await?;

        for part in parts {
            self.objects.extend(part.objects);
            self.storage_versions.extend(part.storage_versions);
            part.notes
                .into_iter()
                .for_each(|(what, subjects)| self.notes.entry(what).or_default().extend(subjects));
        }
        Ok(())
    }

    fn take(&mut self, resource: &str, mut object: Value, secrets: SecretValues) {
        if resource == DEFINITIONS {
            let stored = items(&object["spec"]["versions"])
                .iter()
                .find(|it| it["storage"] == true && it["served"] == true);
            self.storage_versions.insert(
                text(&object["metadata"]["name"]).into(),
                stored.map(|it| text(&it["name"]).into()),
            );
        }

        if adapt::adapt(resource, &mut object, secrets, &mut |what, subject| {
            self.note(what, subject)
        }) {
            self.objects.push(ListedObject::new(resource, &object));
        }
    }

    /// The objects that a snapshot can hold, each once, the least recently written first.
    fn take_readable(&mut self, version: Version) -> Vec<ListedObject> {
        let mut objects = std::mem::take(&mut self.objects);
        objects.sort_by_key(|object| object.version);

        // A list that was refused halfway has been read again by namespace.
        let mut seen = HashSet::new();
        objects.retain(|object| seen.insert(object.identity().join("/")));

        // They are tried out first, because an owner that the builder refuses is missing too.
        let mut trial = SnapshotBuilder::new(version);
        objects.retain(|object| {
            let verdict = trial.add(object.identity(), &object.json);
            if let Err(why) = &verdict {
                self.note(
                    &format!("left out ({why})"),
                    &format!("{}/{}", object.resource, object.name),
                );
            }
            verdict.is_ok()
        });
        objects
    }

    /// Nothing can be created in a namespace that is missing, and the pods of a missing node are collected.
    fn add_placeholders(&mut self) {
        let namespaces = self
            .objects
            .iter()
            .map(|object| (NAMESPACES, object.namespace.clone()));
        let needed: BTreeSet<_> = namespaces
            .chain(self.objects.iter().map(|it| (NODES, it.node.clone())))
            .collect();
        let present =
            BTreeMap::from([NAMESPACES, NODES].map(|resource| (resource, self.names(resource))));

        for (resource, name) in needed
            .iter()
            .filter(|(resource, name)| !name.is_empty() && !present[resource].contains(name))
        {
            let object = if *resource == NODES {
                adapt::placeholder_node(name)
            } else {
                adapt::placeholder_namespace(name)
            };
            self.objects.push(ListedObject::new(resource, &object));
            self.note(
                "made up, for objects that are in or on them",
                &format!("{resource}/{name}"),
            );
        }
    }
}
