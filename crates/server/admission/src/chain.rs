//! Runs the enabled plugins and webhooks, in Kubernetes' order.

use skiff_meta::Status;
use skiff_release::Release;
use skiff_value::Value;

use crate::config::{Config, ConfigError};
use crate::plugins::{self, Plugin};
use crate::policy::{self, Policies};
use crate::quota::{self, Quotas};
use crate::request::{Request, confirmed};
use crate::webhook::{self, Hooks, Mutation};

const MUTATING_WEBHOOKS: &str = "MutatingAdmissionWebhook";
const VALIDATING_WEBHOOKS: &str = "ValidatingAdmissionWebhook";
/// Off by default in Kubernetes, and not implemented here.
const NOT_IMPLEMENTED: [&str; 11] = [
    "AlwaysDeny",
    "DenyServiceExternalIPs",
    "EventRateLimit",
    "ExtendedResourceToleration",
    "ImagePolicyWebhook",
    "LimitPodHardAntiAffinityTopology",
    "NamespaceAutoProvision",
    "NamespaceExists",
    "OwnerReferencesPermissionEnforcement",
    "PodNodeSelector",
    "PodTolerationRestriction",
];
/// These do nothing in Kubernetes 1.34 either: the first by design, the others without their feature gates.
const INERT: [&str; 4] = [
    "AlwaysAdmit",
    "ClusterTrustBundleAttest",
    "MutatingAdmissionPolicy",
    "PodTopologyLabels",
];

/// The admission steps of every write.
pub struct Chain {
    config: Config,
    release: Release,
    plugins: Vec<&'static Plugin>,
    mutating: Hooks,
    validating: Hooks,
    policies: Policies,
    quotas: Option<Quotas>,
}

impl Chain {
    /// A chain that knows no webhooks yet.
    pub fn new(config: &Config, release: Release) -> Result<Self, ConfigError> {
        check_names(config)?;

        let is_on = |plugin: &&Plugin| {
            !config.disables(plugin.name)
                && (plugin.by_default || config.enable.iter().any(|name| name == plugin.name))
        };
        let plugins = plugins::ALL.iter().filter(is_on).collect();

        Ok(Chain {
            config: config.clone(),
            release,
            plugins,
            mutating: Hooks::default(),
            validating: Hooks::default(),
            policies: Policies::default(),
            quotas: (!config.disables(quota::NAME)).then(Quotas::default),
        })
    }

    /// Takes in a change to a webhook configuration, a policy or a binding; `None` is a deletion. It holds for
    /// the next write.
    pub fn observe(&self, resource: &str, name: &str, object: Option<&Value>) {
        match resource {
            "mutatingwebhookconfigurations" if !self.config.disables(MUTATING_WEBHOOKS) => {
                self.mutating.set(name, object)
            }
            "validatingwebhookconfigurations" if !self.config.disables(VALIDATING_WEBHOOKS) => {
                self.validating.set(name, object);
            }
            "validatingadmissionpolicies" if !self.config.disables(policy::NAME) => {
                self.policies.set_policy(name, object)
            }
            "validatingadmissionpolicybindings" => self.policies.set_binding(name, object),
            _ => {}
        }
    }

    /// Mutating admission. A delete has no `object`. The object stays canonical and defaulted.
    pub async fn mutate(
        &self,
        request: &Request<'_>,
        object: Option<&mut Value>,
        warnings: &mut Vec<String>,
    ) -> Result<(), Status> {
        let mut none = Value::Null;
        let object = object.unwrap_or(&mut none);
        self.mutate_built_in(request, object).await?;

        let Some(hooks) = self.mutating.for_request(request) else {
            return Ok(());
        };

        // Calls are boxed here and below, so that a write without any does not carry their state.
        let mut mutation = Mutation::new(&hooks);
        request.begins(MUTATING_WEBHOOKS);
        if Box::pin(mutation.first_round(request, object, warnings)).await? {
            // What a webhook added, such as a container, needs the plugins' work too.
            let before = object.clone();
            self.mutate_built_in(request, object).await?;
            if *object != before {
                mutation.note_change();
            }
            request.begins(MUTATING_WEBHOOKS);
            Box::pin(mutation.second_round(request, object, warnings)).await?;
        }
        Ok(())
    }

    /// Validating admission, on the object as it would be stored.
    pub async fn validate(
        &self,
        request: &Request<'_>,
        object: Option<&Value>,
        warnings: &mut Vec<String>,
    ) -> Result<(), Status> {
        let object = object.unwrap_or(&Value::Null);
        for plugin in self
            .plugins_for(request)
            .filter(|plugin| plugin.validate.is_some() || plugin.review.is_some())
        {
            request.begins(plugin.name);
            if let Some(validate) = plugin.validate {
                confirmed(request, || validate(request, object)).await?;
            }
            if let Some(review) = plugin.review {
                warnings.extend(confirmed(request, || review(request, object)).await?);
            }
        }

        self.policies.validate(request, object, warnings).await?;

        if let Some(hooks) = self.validating.for_request(request) {
            request.begins(VALIDATING_WEBHOOKS);
            Box::pin(webhook::validate(&hooks, request, object, warnings)).await?;
        }

        // Last, so that a write that something else refuses is not charged.
        match &self.quotas {
            Some(quotas) => quotas.charge(request, object).await,
            None => Ok(()),
        }
    }

    async fn mutate_built_in(
        &self,
        request: &Request<'_>,
        object: &mut Value,
    ) -> Result<(), Status> {
        for (name, mutate) in self
            .plugins_for(request)
            .filter_map(|plugin| Some((plugin.name, plugin.mutate?)))
        {
            request.begins(name);
            confirmed(request, || mutate(request, object, &self.config)).await?;
        }
        Ok(())
    }

    fn plugins_for(&self, request: &Request) -> impl Iterator<Item = &'static Plugin> {
        self.plugins.iter().copied().filter(move |plugin| {
            plugin.resources.is_empty()
                || plugin
                    .resources
                    .iter()
                    .any(|resource| request.is_for(*resource))
        })
    }
}

fn check_names(config: &Config) -> Result<(), ConfigError> {
    let is_missing = |name: &str| NOT_IMPLEMENTED.contains(&name);
    let is_known = |name: &str| {
        plugin_names().any(|known| known == name) || INERT.contains(&name) || is_missing(name)
    };

    let mut named = config.enable.iter().chain(&config.disable);
    if let Some(name) = named.find(|name| !is_known(name)) {
        return Err(ConfigError::Unknown(name.clone()));
    }
    if let Some(name) = config.enable.iter().find(|name| config.disables(name)) {
        return Err(ConfigError::Contradictory(name.clone()));
    }
    if let Some(name) = config.enable.iter().find(|name| is_missing(name)) {
        return Err(ConfigError::NotBuilt(name.clone()));
    }
    Ok(())
}

/// Those that are implemented.
fn plugin_names() -> impl Iterator<Item = &'static str> {
    plugins::ALL.iter().map(|plugin| plugin.name).chain([
        policy::NAME,
        MUTATING_WEBHOOKS,
        VALIDATING_WEBHOOKS,
        quota::NAME,
    ])
}

impl Config {
    /// Runs these plugins, and no others.
    pub fn choose_only(&mut self, names: Vec<String>) {
        self.disable = plugin_names()
            .map(String::from)
            .filter(|name| !names.contains(name))
            .collect();
        self.enable = names;
    }

    fn disables(&self, plugin: &str) -> bool {
        self.disable.iter().any(|name| name == plugin)
    }
}
