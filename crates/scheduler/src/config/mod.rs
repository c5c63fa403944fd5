//! A KubeSchedulerConfiguration: read from a file, checked against a release, and made into profiles.

mod args;
mod document;
mod plugin;
mod profile;
mod scoring;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use skiff_release::Release;
use skiff_runtime::Backoff;

use self::document::{API_VERSION, Field, Flaw, MAX_INT32, Tree};
pub(crate) use self::plugin::Plugin;
pub(crate) use self::profile::{Profile, Sample};
pub(crate) use self::scoring::{ScoredResource, Shape, Strategy};
use crate::model::SCHEDULER_NAME;

/// After a failed binding, unless the file says otherwise.
const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(100),
    limit: Duration::from_secs(10),
};

/// A KubeSchedulerConfiguration. The default is Kubernetes' default profile.
#[derive(Clone, Debug, Default)]
pub struct SchedulerConfig {
    /// What errors call it.
    name: String,
    tree: Tree,
}

/// What is wrong with a [`SchedulerConfig`], and where.
#[derive(Debug, thiserror::Error)]
#[error("{file}{}: {why}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct ConfigError {
    file: String,
    line: Option<u64>,
    why: String,
}

/// How a scheduler works, in one release.
#[derive(Clone)]
pub struct Options {
    pub(crate) release: Release,
    pub(crate) profiles: Arc<[Profile]>,
    pub(crate) backoff: Backoff,
    /// The keys that are set and have no meaning here.
    pub(crate) inert: Vec<String>,
}

/// What `clientConnection` and `leaderElection` say, for a scheduler that runs alone.
#[derive(Default)]
#[allow(missing_docs)]
pub struct ClientSettings {
    pub kubeconfig: Option<PathBuf>,
    pub qps: Option<f64>,
    pub burst: Option<u32>,
    pub leader_elect: Option<bool>,
    pub lease_duration: Option<Duration>,
    pub renew_deadline: Option<Duration>,
    pub retry_period: Option<Duration>,
    pub resource_name: Option<String>,
    pub resource_namespace: Option<String>,
}

impl SchedulerConfig {
    /// From a file of YAML or JSON.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let name = path.display().to_string();
        let text =
            skiff_files::read_text(path).map_err(|error| ConfigError::of_file(&name, error))?;
        Self::parse(&name, &text)
    }

    /// From YAML or JSON. Errors call it `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self, ConfigError> {
        let mut documents =
            serde_saphyr::from_multiple::<Tree>(text).map_err(|error| ConfigError {
                file: name.into(),
                line: error.location().map(|it| it.line()),
                why: error
                    .without_snippet()
                    .render_with_formatter(&serde_saphyr::UserMessageFormatter),
            })?;

        documents.retain(|tree| !matches!(tree, Tree::Null));
        let [tree] = <[Tree; 1]>::try_from(documents).map_err(|documents| {
            let why = format!(
                "it must hold one KubeSchedulerConfiguration, and has {} documents",
                documents.len()
            );
            ConfigError::of_file(name, why)
        })?;

        let config = Self {
            name: name.into(),
            tree,
        };
        config.view(check_outline)?;
        config.client()?;
        Ok(config)
    }

    /// Which plugins and arguments there are depends on the release and its gates.
    pub fn options(&self, release: Release) -> Result<Options, ConfigError> {
        self.view(|root| {
            Ok(Options {
                release,
                profiles: read_profiles(root, release)?.into(),
                backoff: read_backoff(root)?,
                inert: read_inert(root)?,
            })
        })
    }

    /// How to reach the apiserver, and how to elect a leader.
    pub fn client(&self) -> Result<ClientSettings, ConfigError> {
        self.view(read_client)
    }

    fn view<T>(&self, read: impl FnOnce(&Field<'_>) -> Result<T, Flaw>) -> Result<T, ConfigError> {
        read(&Field::root(&self.tree)).map_err(|Flaw { line, why }| ConfigError {
            file: self.name.clone(),
            line: Some(line),
            why,
        })
    }
}

impl ConfigError {
    fn of_file(file: &str, why: impl ToString) -> Self {
        Self {
            file: file.into(),
            line: None,
            why: why.to_string(),
        }
    }
}

impl Options {
    /// With Kubernetes' default profile.
    pub fn new(release: Release) -> Self {
        let options = SchedulerConfig::default().options(release);
        options.expect("nothing is set that could be wrong")
    }
}

fn check_outline(root: &Field<'_>) -> Result<(), Flaw> {
    root.get("kind").one_of(&["KubeSchedulerConfiguration"])?;
    root.get("apiVersion").one_of(&[API_VERSION])?;
    root.allow(&[
        "apiVersion",
        "kind",
        "profiles",
        "percentageOfNodesToScore",
        "podInitialBackoffSeconds",
        "podMaxBackoffSeconds",
        "clientConnection",
        "leaderElection",
        "parallelism",
        "enableProfiling",
        "enableContentionProfiling",
        "delayCacheUntilActive",
        "extenders",
    ])?;

    let extenders = root.get("extenders");
    extenders.require(
        extenders.items()?.is_empty(),
        "skiff does not call extenders; use kube-scheduler for them",
    )
}

fn read_profiles(root: &Field<'_>, release: Release) -> Result<Vec<Profile>, Flaw> {
    // A small sample suits the default plugins, which spread pods. Others get Kubernetes' own.
    let usual = if root.is_set() {
        Sample::Adaptive
    } else {
        Sample::Least
    };
    let sample = Sample::read(&root.get("percentageOfNodesToScore"))?.unwrap_or(usual);

    let mut items = root.get("profiles").items()?;
    if items.is_empty() {
        items.push(root.get("profiles[0]"));
    }

    let mut profiles = Vec::<Profile>::new();
    for item in &items {
        let field = item.get("schedulerName");
        let is_implied = items.len() == 1 && !field.is_set();
        let name = if is_implied {
            SCHEDULER_NAME
        } else {
            field.text()?
        };

        field.require(!name.is_empty(), "is required")?;
        field.require(
            profiles.iter().all(|it| *it.name != *name),
            format!("two profiles are named {name}"),
        )?;
        profiles.push(Profile::read(item, name, sample, release)?);
    }

    let sorts = |item: &Field<'_>| {
        item.get("plugins")
            .get("queueSort")
            .parse::<serde_json::Value>()
            .ok()
    };
    for item in &items {
        let field = item.get("plugins").get("queueSort");
        field.require(
            sorts(item) == sorts(&items[0]),
            "must be the same in all profiles",
        )?;
    }
    Ok(profiles)
}

fn read_backoff(root: &Field<'_>) -> Result<Backoff, Flaw> {
    let first = root
        .get("podInitialBackoffSeconds")
        .integer(1..=MAX_INT32)?;
    let limit = root.get("podMaxBackoffSeconds").integer(1..=MAX_INT32)?;

    let seconds = |seconds: i64| Duration::from_secs(seconds as u64);
    let backoff = Backoff {
        first: first.map_or(BACKOFF.first, seconds),
        limit: limit.map_or(BACKOFF.limit, seconds),
    };

    let why = "must not exceed podMaxBackoffSeconds, which is 10 unless it is set";
    root.get("podInitialBackoffSeconds")
        .require(backoff.first <= backoff.limit, why)?;
    Ok(backoff)
}

fn read_inert(root: &Field<'_>) -> Result<Vec<String>, Flaw> {
    let parallelism = root.get("parallelism");
    let flags = [
        "enableProfiling",
        "enableContentionProfiling",
        "delayCacheUntilActive",
    ]
    .map(|key| root.get(key));
    let texts =
        ["contentType", "acceptContentTypes"].map(|key| root.get("clientConnection").get(key));

    parallelism.integer(1..=MAX_INT32)?;
    flags.iter().try_for_each(|it| it.flag().map(drop))?;
    texts.iter().try_for_each(|it| it.text().map(drop))?;

    let all = [parallelism].into_iter().chain(flags).chain(texts);
    Ok(all
        .filter(Field::is_set)
        .map(|it| it.path().into())
        .collect())
}

fn read_client(root: &Field<'_>) -> Result<ClientSettings, Flaw> {
    let connection = root.get("clientConnection");
    connection.allow(&[
        "kubeconfig",
        "qps",
        "burst",
        "contentType",
        "acceptContentTypes",
    ])?;

    let election = root.get("leaderElection");
    election.allow(&[
        "leaderElect",
        "leaseDuration",
        "renewDeadline",
        "retryPeriod",
        "resourceLock",
        "resourceName",
        "resourceNamespace",
    ])?;
    let leader_elect = election.get("leaderElect").flag()?;
    if leader_elect != Some(false) {
        election.get("resourceLock").one_of(&["", "leases"])?;
    }

    // In Kubernetes' configuration, an empty or zero value stands for the default.
    let text = |field: Field<'_>| {
        field
            .text()
            .map(|it| (!it.is_empty()).then(|| it.to_owned()))
    };
    let duration = |key| {
        election
            .get(key)
            .duration()
            .map(|it| it.filter(|it| !it.is_zero()))
    };

    Ok(ClientSettings {
        kubeconfig: text(connection.get("kubeconfig"))?.map(PathBuf::from),
        qps: connection.get("qps").number()?.filter(|qps| *qps > 0.0),
        burst: connection
            .get("burst")
            .integer(0..=MAX_INT32)?
            .filter(|it| *it > 0)
            .map(|it| it as u32),
        leader_elect,
        lease_duration: duration("leaseDuration")?,
        renew_deadline: duration("renewDeadline")?,
        retry_period: duration("retryPeriod")?,
        resource_name: text(election.get("resourceName"))?,
        resource_namespace: text(election.get("resourceNamespace"))?,
    })
}
