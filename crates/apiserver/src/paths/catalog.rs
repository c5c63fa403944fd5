//! Which API versions there are, built-in, custom and remote, in the order in which clients should prefer them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use skiff_kinds::compare_versions;

use crate::api::Api;
use crate::extensions::{CUSTOM_PRIORITIES, Remote};
use crate::kubelets::metrics;
use crate::registry::Served;

/// A name and its priority, then the same for each of its versions.
type Group = (&'static str, i64, &'static [(&'static str, i64)]);

/// Best first. Clients resolve a bare resource name in this order.
pub(crate) const GROUPS: &[Group] = &[
    ("", 18000, &[("v1", 1)]),
    ("apiregistration.k8s.io", 18000, &[("v1", 15)]),
    ("apps", 17800, &[("v1", 15)]),
    ("events.k8s.io", 17750, &[("v1", 15)]),
    ("authentication.k8s.io", 17700, &[("v1", 15)]),
    ("authorization.k8s.io", 17600, &[("v1", 15)]),
    ("autoscaling", 17500, &[("v2", 30), ("v1", 15)]),
    ("batch", 17400, &[("v1", 15)]),
    ("certificates.k8s.io", 17300, &[("v1", 15)]),
    ("networking.k8s.io", 17200, &[("v1", 15)]),
    ("policy", 17100, &[("v1", 15)]),
    ("rbac.authorization.k8s.io", 17000, &[("v1", 15)]),
    ("storage.k8s.io", 16800, &[("v1", 15)]),
    ("admissionregistration.k8s.io", 16700, &[("v1", 15)]),
    ("apiextensions.k8s.io", 16700, &[("v1", 15)]),
    ("scheduling.k8s.io", 16600, &[("v1", 15)]),
    ("coordination.k8s.io", 16500, &[("v1", 15)]),
    ("node.k8s.io", 16300, &[("v1", 15)]),
    ("discovery.k8s.io", 16200, &[("v1", 15)]),
    ("resource.k8s.io", 16200, &[("v1", 21)]),
    ("flowcontrol.apiserver.k8s.io", 16100, &[("v1", 21)]),
];

/// Whether every apiserver serves this version of a group. The core group is `""`.
pub fn is_builtin(group: &str, version: &str) -> bool {
    GROUPS
        .iter()
        .any(|known| known.0 == group && known.2.iter().any(|known| known.0 == version))
}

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
    Remote(Arc<Remote>),
    /// `metrics.k8s.io`, from the kubelets.
    Metrics,
}

pub(super) struct Listed {
    pub(super) served: Arc<Served>,
    /// Its definition is being deleted.
    pub(super) is_terminating: bool,
}

/// Every group, or the one that is named. A built-in version goes before a remote one, and that before a custom one.
pub(super) fn groups(api: &Api, only: Option<&str>) -> Vec<ApiGroup> {
    let is_wanted = |group: &str| only.is_none_or(|only| only == group);
    let mut found: BTreeMap<(String, String), ((i64, i64), Source)> = BTreeMap::new();
    for definition in api
        .extensions
        .definitions(only)
        .iter()
        .filter(|definition| definition.is_established())
    {
        for served in definition.outlines() {
            let key = (served.kind.group.clone(), served.kind.version.clone());
            if let (_, Source::Local(listed)) = found
                .entry(key)
                .or_insert((CUSTOM_PRIORITIES, Source::Local(Vec::new())))
            {
                listed.push(Listed {
                    served: served.clone(),
                    is_terminating: definition.is_terminating(),
                });
            }
        }
    }
    for service in api
        .extensions
        .services()
        .iter()
        .filter(|service| is_wanted(&service.group))
    {
        let key = (service.group.clone(), service.version.clone());
        match &service.remote {
            Some(remote) => {
                drop(found.insert(key, (service.priorities, Source::Remote(remote.clone()))))
            }
            None if service.is_managed => {}
            None => {
                found
                    .entry(key)
                    .or_insert((service.priorities, Source::Local(Vec::new())))
                    .0 = service.priorities
            }
        }
    }
    if is_wanted(metrics::GROUP) && metrics::is_served(api) {
        found
            .entry((metrics::GROUP.into(), metrics::VERSION.into()))
            .or_insert(((100, 100), Source::Metrics));
    }
    for &(group, priority, versions) in GROUPS.iter().filter(|group| is_wanted(group.0)) {
        for &(version, own) in versions {
            let members = api
                .registry
                .all()
                .iter()
                .filter(|served| served.kind.group == group && served.kind.version == version);
            let listed = members
                .map(|served| Listed {
                    served: served.clone(),
                    is_terminating: false,
                })
                .collect();
            found.insert(
                (group.into(), version.into()),
                ((priority, own), Source::Local(listed)),
            );
        }
    }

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
