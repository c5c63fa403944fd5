//! Decides whether a user may do something, by asking each authorizer in turn.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, Waker};

use parking_lot::RwLock;
use skiff_meta::{GroupResource, Status};
use skiff_release::Release;
use skiff_value::Value;

use super::abac::Policies;
use super::attributes::{Attributes, Selectors};
use super::configuration::{self, Configuration};
use super::decision::Decision;
use super::link::Link;
use super::node::{self, NodeObjects};
use super::rbac::bootstrap;
use super::rbac::policy::{Grant, Policy};
use super::rbac::rule::Rule;
use super::webhook::WebhookAuthorizer;
use crate::changes;
use crate::config_file::ConfigFile;
use crate::error::ConfigError;
use crate::response_cache::ResponseCache;
use crate::webhook::{Webhook, WebhookConfig};

/// One entry of `--authorization-mode`. The first that allows or denies decides.
#[derive(Clone, Debug)]
pub enum Mode {
    /// Allows everything.
    AlwaysAllow,
    /// Allows nothing. As in Kubernetes, it does not overrule another mode.
    AlwaysDeny,
    /// Allows what roles and bindings grant.
    Rbac,
    /// Allows kubelets what their pods need.
    Node,
    /// Allows what the policies in this file grant.
    Abac(PathBuf),
    /// Asks another server, which may also deny.
    Webhook(WebhookConfig),
}

/// Whether a decision says which binding allowed a request. That costs an allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Explain {
    Refusals,
    Everything,
}

/// Decides what users may do. Members of `system:masters` may do everything.
pub struct Authorizer {
    /// Empty if a file lists the authorizers.
    fixed_links: Vec<Link>,
    config_file: Option<ConfigFile<Configuration>>,
    pub(super) release: Release,
    /// By a user's name, the way of impersonating that last worked for them.
    pub(super) impersonation_modes: ResponseCache<usize>,
    /// What any node may do.
    node_rules: OnceLock<Vec<Rule>>,
    pub(crate) policy: RwLock<Policy>,
    objects: OnceLock<Weak<dyn NodeObjects>>,
}

impl Authorizer {
    /// An authorizer that knows no roles yet.
    pub fn new(modes: &[Mode], release: Release) -> Result<Self, ConfigError> {
        let link = |mode: &Mode| -> Result<Link, ConfigError> {
            Ok(match mode {
                Mode::AlwaysAllow => Link::AlwaysAllow,
                Mode::AlwaysDeny => Link::AlwaysDeny,
                Mode::Rbac => Link::Rbac,
                Mode::Node => Link::Node,
                Mode::Abac(path) => Link::Abac(Policies::read(path)?),
                Mode::Webhook(config) => Link::Webhook(Box::new(WebhookAuthorizer {
                    name: "default".into(),
                    webhook: Webhook::new(config)?,
                    match_conditions: Vec::new(),
                    denies_on_failure: false,
                })),
            })
        };

        Ok(Authorizer {
            fixed_links: modes.iter().map(link).collect::<Result<_, _>>()?,
            config_file: None,
            release,
            impersonation_modes: ResponseCache::new(),
            node_rules: OnceLock::new(),
            policy: RwLock::default(),
            objects: OnceLock::new(),
        })
    }

    /// The same with the authorizers of an AuthorizationConfiguration. `policy_file` is for one of type ABAC.
    pub fn from_file(
        path: &Path,
        policy_file: Option<&Path>,
        release: Release,
    ) -> Result<Self, ConfigError> {
        let read = |content: &[u8]| configuration::read(content, policy_file, release);
        Ok(Self {
            config_file: Some(ConfigFile::open(configuration::KIND, path, read)?),
            ..Self::new(&[], release)?
        })
    }

    /// Takes in the configuration file if it has changed. A bad one is logged, and changes nothing.
    pub fn reload(&self) {
        if let Some(file) = &self.config_file {
            file.reload(|content, previous| previous.successor(content, self.release));
        }
    }

    /// `loaded` keeps a file's authorizers alive across a reload. Fixed ones need no lock and no count.
    pub(super) fn links<'a>(&'a self, loaded: &'a mut Option<Arc<Configuration>>) -> &'a [Link] {
        match &self.config_file {
            Some(file) => &loaded.insert(file.current()).links,
            None => &self.fixed_links,
        }
    }

    /// Until this is called, the Node authorizer allows nothing.
    pub fn set_node_objects(&self, objects: Weak<dyn NodeObjects>) {
        let _ = self.objects.set(objects);
    }

    /// Takes in a change to one of the four RBAC resources; `None` is a deletion. It holds for the next decision.
    pub fn observe(&self, resource: &str, namespace: &str, name: &str, object: Option<&Value>) {
        match (resource, namespace.is_empty()) {
            ("clusterroles", _) => self.policy.write().set_role("", name, object),
            ("clusterrolebindings", _) => self.policy.write().set_binding("", name, object),
            ("roles", false) => self.policy.write().set_role(namespace, name, object),
            ("rolebindings", false) => self.policy.write().set_binding(namespace, name, object),
            _ => {}
        }
    }

    /// The decision of the whole chain.
    pub async fn decide(
        &self,
        attributes: &Attributes<'_>,
        selectors: &Selectors<'_>,
        explain: Explain,
    ) -> Decision {
        if attributes.user.is_privileged() {
            return Decision::Allow(String::new());
        }

        let mut reasons = Vec::new();
        let mut failure = None;
        let mut loaded = None;
        for link in self.links(&mut loaded) {
            let decision = match link {
                Link::AlwaysAllow => Decision::Allow(String::new()),
                Link::AlwaysDeny => Decision::NoOpinion("Everything is forbidden.".into()),
                Link::Rbac => self.authorize_by_rbac(attributes, explain),
                Link::Node => self.authorize_node(attributes, selectors),
                Link::Abac(policies) if policies.allow(attributes) => {
                    Decision::Allow(String::new())
                }
                Link::Abac(_) => Decision::NoOpinion("No policy matched.".into()),
                Link::Webhook(webhook) => Box::pin(webhook.authorize(attributes, selectors)).await,
            };

            match decision {
                Decision::NoOpinion(reason) if reason.is_empty() => {}
                Decision::NoOpinion(reason)
                    if self.release.has(changes::REASONS_NAME_AUTHORIZERS) =>
                {
                    reasons.push(format!("{}: {reason}", link.name()));
                }
                Decision::NoOpinion(reason) => reasons.push(reason),
                Decision::Failed(_) => failure = Some(decision),
                decided => return decided,
            }
        }

        failure.unwrap_or_else(|| Decision::NoOpinion(reasons.join("\n")))
    }

    /// [`Self::decide`] for the further checks within a request, which may be made where nothing can be awaited. Only
    /// a webhook's answer that is not remembered blocks the thread.
    pub fn decide_now(
        &self,
        attributes: &Attributes,
        selectors: &Selectors,
        explain: Explain,
    ) -> Decision {
        let mut deciding = pin!(self.decide(attributes, selectors, explain));
        match deciding
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(decision) => decision,
            Poll::Pending => {
                tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(deciding))
            }
        }
    }

    /// For skiff's own routes. Roles that grant every URL are common, so these take every right to every resource.
    pub async fn require_administrator(&self, user: &crate::User, to: &str) -> Result<(), Status> {
        let everything = Attributes {
            user,
            verb: "*",
            target: crate::Target::object(GroupResource("*", "*"), "", ""),
        };
        let decision = self
            .decide(&everything, &Selectors::default(), Explain::Refusals)
            .await;
        if matches!(decision, Decision::Allow(_)) {
            return Ok(());
        }

        let name = &user.name;
        let why = format!("User {name:?} cannot {to}: that takes every verb on every resource");
        Err(Status::forbidden(GroupResource("", ""), "", why))
    }

    /// [`Self::decide_now`], enforced.
    pub fn authorize(&self, attributes: &Attributes) -> Result<(), Status> {
        self.decide_now(attributes, &Selectors::default(), Explain::Refusals)
            .enforce(attributes)
    }

    /// [`Self::authorize`] without the wording.
    pub fn allows(&self, attributes: &Attributes) -> bool {
        matches!(
            self.decide_now(attributes, &Selectors::default(), Explain::Refusals),
            Decision::Allow(_)
        )
    }

    fn authorize_node(&self, attributes: &Attributes, selectors: &Selectors) -> Decision {
        let objects = attributes
            .user
            .node_name()
            .and_then(|_| self.objects.get()?.upgrade());
        objects.map_or(Decision::NoOpinion(String::new()), |objects| {
            let rules = self
                .node_rules
                .get_or_init(|| bootstrap::rules_of("system:node", self.release));
            node::authorize(attributes, selectors, &*objects, rules, self.release)
        })
    }

    fn authorize_by_rbac(
        &self,
        Attributes { user, verb, target }: &Attributes,
        explain: Explain,
    ) -> Decision {
        let policy = self.policy.read();
        let allows = |grant: &Grant| grant.rules().iter().any(|rule| rule.allows(verb, target));
        let grant = policy.grants(user, target.namespace()).find(allows);

        match grant {
            Some(grant) if explain == Explain::Everything => Decision::Allow(grant.reason()),
            Some(_) => Decision::Allow(String::new()),
            None => match policy.missing_roles(user, target.namespace()) {
                none if none.is_empty() => Decision::NoOpinion(none),
                missing => Decision::NoOpinion(format!("RBAC: {missing}")),
            },
        }
    }
}
