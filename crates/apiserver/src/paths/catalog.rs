//! Which API versions there are, built-in, custom and remote, in the order in which clients should prefer them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use skiff_meta::compare_versions;
use skiff_value::{Value, json};

use crate::extensions::{CUSTOM_PRIORITIES, ExtensionServer, Extensions};
use crate::kubelets::{Kubelets, metrics};
use crate::registry::{Registry, ServedResource};

pub(super) struct ApiGroup {
    pub(super) name: String,
    pub(super) versions: Vec<ApiVersion>,
}

pub(super) struct ApiVersion {
    pub(super) name: String,
    /// Its group's least, and its own.
    priorities: (i64, i64),
    pub(super) source: Source,
}

pub(super) enum Source {
    Local(Vec<Listed>),
    Remote(Arc<ExtensionServer>),
    /// `metrics.k8s.io`, from the kubelets.
    Metrics,
}

pub(super) struct Listed {
    pub(super) served: Arc<ServedResource>,
    /// Its definition is being deleted.
    pub(super) is_terminating: bool,
}

/// Where API versions come from.
pub(crate) struct Catalog {
    pub(crate) registry: Arc<Registry>,
    pub(crate) extensions: Arc<Extensions>,
    pub(crate) kubelets: Arc<Kubelets>,
}

/// By group and version, with the priorities of each.
type Found = BTreeMap<(String, String), ((i64, i64), Source)>;

impl Catalog {
    /// Every group, or the one that is named. A built-in version replaces a remote one, and that a custom one.
    pub(super) fn groups(&self, only: Option<&str>) -> Vec<ApiGroup> {
        let is_wanted = |group: &str| only.is_none_or(|only| only == group);

        let mut found = Found::new();
        self.add_custom(&mut found, only);
        self.add_api_services(&mut found, is_wanted);
        if is_wanted(metrics::GROUP) && self.kubelets.serves_metrics() {
            let key = (metrics::GROUP.into(), metrics::VERSION.into());
            found.entry(key).or_insert(((100, 100), Source::Metrics));
        }
        self.add_builtin(&mut found, is_wanted);

        in_order_of_preference(found)
    }

    fn add_custom(&self, found: &mut Found, only: Option<&str>) {
        let definitions = self.extensions.definitions(only);
        for definition in definitions
            .iter()
            .filter(|definition| definition.is_established())
        {
            for served in definition.outlines() {
                let key = (served.kind.group.clone(), served.kind.version.clone());
                let (_, source) = found
                    .entry(key)
                    .or_insert((CUSTOM_PRIORITIES, Source::Local(Vec::new())));
                if let Source::Local(listed) = source {
                    listed.push(Listed {
                        served: served.clone(),
                        is_terminating: definition.is_terminating(),
                    });
                }
            }
        }
    }

    fn add_api_services(&self, found: &mut Found, is_wanted: impl Fn(&str) -> bool) {
        for service in self
            .extensions
            .services()
            .iter()
            .filter(|service| is_wanted(&service.group))
        {
            let key = (service.group.clone(), service.version.clone());
            if let Some(remote) = &service.remote {
                if !remote.leaves_metrics_to_skiff() {
                    found.insert(key, (service.priorities, Source::Remote(remote.clone())));
                }
            } else if !service.is_managed {
                let (priorities, _) = found
                    .entry(key)
                    .or_insert((service.priorities, Source::Local(Vec::new())));
                *priorities = service.priorities;
            }
        }
    }

    fn add_builtin(&self, found: &mut Found, is_wanted: impl Fn(&str) -> bool) {
        let known = self.registry.group_versions().iter();
        for known in known.filter(|known| is_wanted(known.group)) {
            let listed = self.registry.served_in(known).map(|served| Listed {
                served: served.clone(),
                is_terminating: false,
            });

            found.insert(
                (known.group.into(), known.version.into()),
                (known.priorities, Source::Local(listed.collect())),
            );
        }
    }
}

fn in_order_of_preference(found: Found) -> Vec<ApiGroup> {
    let mut groups: Vec<ApiGroup> = Vec::new();
    for ((group, name), (priorities, source)) in found {
        let version = ApiVersion {
            name,
            priorities,
            source,
        };
        match groups.last_mut().filter(|last| last.name == group) {
            Some(last) => last.versions.push(version),
            None => groups.push(ApiGroup {
                name: group,
                versions: vec![version],
            }),
        }
    }

    for group in &mut groups {
        group.versions.sort_by(|a, b| {
            b.priorities
                .1
                .cmp(&a.priorities.1)
                .then(compare_versions(&a.name, &b.name))
        });
    }

    groups.sort_by_key(|group| {
        Reverse(
            group
                .versions
                .iter()
                .map(|version| version.priorities.0)
                .max(),
        )
    });
    groups
}

/// The `APIResource` of a resource, then those of its subresources.
pub(super) fn entries(
    Listed {
        served,
        is_terminating,
    }: &Listed,
) -> Vec<Value> {
    let stored = &served.stored.kind;
    let digest = ring::digest::digest(
        &ring::digest::SHA256,
        format!("{}/{}/{}", stored.group, stored.version, stored.name).as_bytes(),
    );

    let is_offered =
        |verb: &&&str| !is_terminating || !matches!(**verb, "create" | "patch" | "update");
    let mut entries = vec![json!({
        "name": served.plural,
        "singularName": served.singular,
        "namespaced": served.namespaced,
        "kind": served.kind.name,
        "verbs": served.verbs().iter().filter(is_offered).collect::<Vec<_>>(),
        "shortNames": served.short_names,
        "categories": served.categories,
        "storageVersionHash": (!served.collection().is_empty()).then(|| BASE64_STANDARD.encode(&digest.as_ref()[..8])),
    })];

    let mut subresources: Vec<_> = served.subresources.iter().collect();
    if !served.kind.is_custom() {
        subresources.sort_by_key(|subresource| subresource.name);
    }
    entries.extend(subresources.into_iter().map(|subresource| {
        let kind = subresource.kind.as_ref().unwrap_or(&served.kind);
        let foreign = Some(kind).filter(|kind| kind.api_version != served.kind.api_version);
        json!({
            "name": format!("{}/{}", served.plural, subresource.name),
            "namespaced": served.namespaced,
            "verbs": subresource.verbs,
            "group": foreign.map(|kind| &kind.group),
            "version": foreign.map(|kind| &kind.version),
            "kind": kind.name,
        })
    }));
    entries
}
