//! Finds the resource that a word such as `deploy` stands for.

use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub(crate) use skiff_runtime::resources::*;
use skiff_runtime::{ApiError, Described, Resource};

use crate::{Cluster, Error};

/// The kinds that have rules of their own, owners first, with their short names. They need no
/// discovery.
pub(crate) static KNOWN: [(Resource, &str); 10] = [
    (DEPLOYMENTS, "deploy"),
    (STATEFUL_SETS, "sts"),
    (DAEMON_SETS, "ds"),
    (CRON_JOBS, "cj"),
    (JOBS, "job"),
    (REPLICA_SETS, "rs"),
    (REPLICATION_CONTROLLERS, "rc"),
    (PODS, "po"),
    (PERSISTENT_VOLUME_CLAIMS, "pvc"),
    (SERVICES, "svc"),
];
pub(crate) const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";
pub(crate) const API_SERVICES: Resource =
    Resource::new("apiregistration.k8s.io/v1", "APIService", "apiservices");
pub(crate) const DEFINITIONS: Resource = Resource::new(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
pub(crate) const PRIORITY_CLASSES: Resource =
    Resource::new("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses");
pub(crate) const RUNTIME_CLASSES: Resource =
    Resource::new("node.k8s.io/v1", "RuntimeClass", "runtimeclasses");
pub(crate) const ADMISSION: &str = "admissionregistration.k8s.io/v1";
pub(crate) static WEBHOOK_CONFIGURATIONS: [Resource; 2] = [
    Resource::new(
        ADMISSION,
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    ),
    Resource::new(
        ADMISSION,
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
    ),
];

/// The kinds that workloads name, which are also found without discovery.
pub(crate) static COMMON: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    let namespaced = [
        CONFIG_MAPS,
        PERSISTENT_VOLUME_CLAIMS,
        SECRETS,
        SERVICES,
        SERVICE_ACCOUNTS,
    ];
    let global = [PRIORITY_CLASSES, RUNTIME_CLASSES].map(|resource| Kind {
        namespaced: false,
        ..Kind::known(&resource, "")
    });
    namespaced
        .iter()
        .map(|it| Kind::known(it, ""))
        .chain(global)
        .collect()
});

pub(crate) const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// An object as the user names it.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    kind: String,
    pub(crate) name: String,
}

impl Subject {
    pub(crate) fn new(kind: &str, name: &str) -> Self {
        Self {
            kind: kind.to_lowercase(),
            name: name.into(),
        }
    }

    /// Reads `KIND/NAME` or `KIND NAME`; `None` for no words.
    pub fn parse(words: &[String]) -> Result<Option<Self>, Error> {
        let parts: Vec<_> = words.iter().flat_map(|word| word.split('/')).collect();
        match parts[..] {
            [] => Ok(None),
            [kind, name] if !kind.is_empty() && !matches!(name, "" | "." | "..") => {
                Ok(Some(Self::new(kind, name)))
            }
            _ => Err(Error::Input(format!(
                "{:?} is not one object; write it like deployment/web",
                words.join(" ")
            ))),
        }
    }

    pub(crate) async fn kind(&self, cluster: &Cluster) -> Result<Kind, Error> {
        let mut known = KNOWN
            .iter()
            .map(|(resource, short)| Kind::known(resource, short));
        if let Some(kind) = known.find(|kind| kind.answers_to(&self.kind)) {
            return Ok(kind);
        }

        let unknown = || {
            format!(
                "the server has no kind {:?}; `kubectl api-resources` lists them",
                self.kind
            )
        };

        discover(cluster)
            .await?
            .into_iter()
            .find(|kind| kind.answers_to(&self.kind))
            .ok_or(Error::Input(unknown()))
    }
}

/// A resource that the server serves.
#[derive(Clone, Debug)]
pub(crate) struct Kind {
    pub(crate) resource: Resource,
    pub(crate) namespaced: bool,
    pub(crate) has_status: bool,
    pub(crate) is_listed: bool,
    short_names: Vec<String>,
}

impl Kind {
    pub(crate) fn known(resource: &Resource, short: &str) -> Self {
        let short_names = vec![short.into()];
        Self {
            resource: resource.clone(),
            namespaced: *resource != NAMESPACES,
            has_status: true,
            is_listed: true,
            short_names,
        }
    }

    pub(crate) fn is_custom(&self) -> bool {
        !is_built_in(self.resource.group())
    }

    /// The namespace in which its objects lie, if they lie in any.
    pub(crate) fn scope<'n>(&self, namespace: &'n str) -> &'n str {
        if self.namespaced { namespace } else { "" }
    }

    /// `word` is `NAME`, `NAME.GROUP` or `NAME.VERSION.GROUP`.
    fn answers_to(&self, word: &str) -> bool {
        let Resource {
            api_version,
            kind,
            plural,
        } = &self.resource;
        let (name, rest) = word.split_once('.').unwrap_or((word, ""));

        let group = self.resource.group();
        let version = api_version.rsplit('/').next().unwrap_or_default();
        (name == plural
            || name.eq_ignore_ascii_case(kind)
            || self.short_names.iter().any(|short| short == name))
            && (rest.is_empty()
                || rest == group
                || rest.trim_end_matches('.') == format!("{version}.{group}").trim_end_matches('.'))
    }
}

pub(crate) fn is_built_in(group: &str) -> bool {
    !group.contains('.')
        || matches!(
            group,
            "apiextensions.k8s.io" | "apiregistration.k8s.io" | "metrics.k8s.io"
        )
        || skiff_release::is_builtin_group(group)
}

/// Events are served in two groups, and a custom resource may have their name.
pub(crate) fn is_events(group: &str, plural: &str) -> bool {
    plural == "events" && matches!(group, "" | "events.k8s.io")
}

/// How an object is named to people and to kubectl.
pub(crate) fn label(kind: &str, name: &str) -> String {
    format!("{}/{name}", kind.to_lowercase())
}

pub(crate) fn object_path(resource: &Resource, namespace: &str, name: &str) -> String {
    format!(
        "{}/{}",
        resource.collection_path(namespace),
        utf8_percent_encode(name, SEGMENT)
    )
}

/// Each resource once, in its most preferred version.
pub(crate) async fn discover(cluster: &Cluster) -> Result<Vec<Kind>, ApiError> {
    let (described, _) = Described::all(cluster.connection()).await?;
    Ok(described.into_iter().map(Kind::from).collect())
}

/// The resources of one API version.
pub(crate) async fn served_in(cluster: &Cluster, api_version: &str) -> Result<Vec<Kind>, ApiError> {
    Ok(Described::in_version(cluster.connection(), api_version)
        .await?
        .into_iter()
        .map(Kind::from)
        .collect())
}

impl From<Described> for Kind {
    fn from(
        Described {
            served,
            has_status,
            short_names,
        }: Described,
    ) -> Self {
        let is_listed = served.offers(&["list", "delete"]);
        Self {
            resource: served.resource,
            namespaced: served.namespaced,
            has_status,
            is_listed,
            short_names,
        }
    }
}
