//! Runs the enabled plugins and webhooks, in Kubernetes' order.

use skiff_meta::Status;
use skiff_release::{Gate, Release};
use skiff_value::Value;

use crate::config::{Config, ConfigError};
use crate::expressions;
use crate::plugins::{self, Plugin};
use crate::policy::{mutating, param_access, validating};
use crate::quota::{self, Quotas};
use crate::reinvocation::Round;
use crate::request::{Request, confirmed};
use crate::webhook::{self, Hooks};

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
/// This has nothing to do, by design.
const INERT: &str = "AlwaysAdmit";

/// The admission steps of every write.
pub struct Chain {
    config: Config,
    release: Release,
    plugins: Vec<&'static Plugin>,
    mutating: Hooks,
    validating: Hooks,
    mutating_policies: mutating::Policies,
    validating_policies: validating::Policies,
    quotas: Option<Quotas>,
}

impl Chain {
    /// A chain that knows no webhooks yet.
    pub fn new(config: &Config, release: Release) -> Result<Self, ConfigError> {
        check_names(config, release)?;

        // For every expression of the process, those of custom resources' rules too.
        skiff_cel::set_blocking_runner(expressions::run_blocking);

        let is_on = |plugin: &&Plugin| {
            plugin.runs_in(release)
                && !config.disables(plugin.name)
                && (plugin.by_default || config.enable.iter().any(|name| name == plugin.name))
        };
        let plugins = plugins::ALL.iter().filter(is_on).collect();

        Ok(Chain {
            config: config.clone(),
            release,
            plugins,
            mutating: Hooks::default(),
            validating: Hooks::default(),
            mutating_policies: mutating::Policies::default(),
            validating_policies: validating::Policies::default(),
            quotas: (!config.disables(quota::NAME)).then(Quotas::default),
        })
    }

    /// The release that it was made for, which its requests carry.
    pub fn release(&self) -> Release {
        self.release
    }

    /// Takes in a change to a webhook configuration, a policy or a binding; `None` is a deletion. It holds for
    /// the next write.
    pub fn observe(&self, resource: &str, name: &str, object: Option<&Value>) {
        let release = self.release;
        let runs_mutating_policies =
            release.on(Gate::MutatingAdmissionPolicy) && !self.config.disables(mutating::NAME);

        match resource {
            "mutatingwebhookconfigurations" if !self.config.disables(webhook::MUTATING) => {
                self.mutating.set(name, object, release)
            }
            "validatingwebhookconfigurations" if !self.config.disables(webhook::VALIDATING) => {
                self.validating.set(name, object, release);
            }
            "validatingadmissionpolicies" if !self.config.disables(validating::NAME) => {
                let policy = object.map(|object| validating::Policy::new(name, object, release));
                self.validating_policies.set_policy(name, policy);
            }
            "validatingadmissionpolicybindings" => {
                self.validating_policies.set_binding(name, object)
            }
            "mutatingadmissionpolicies" if runs_mutating_policies => {
                let policy = object.map(|object| mutating::Policy::new(name, object, release));
                self.mutating_policies.set_policy(name, policy);
            }
            "mutatingadmissionpolicybindings" => self.mutating_policies.set_binding(name, object),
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

        let policies = self.mutating_policies.for_request(request);
        let hooks = self.mutating.for_request(request);
        if policies.is_none() && hooks.is_none() {
            return Ok(());
        }

        // Boxed here and below, so that a write without policies or webhooks does not carry their state.
        let policies = policies.as_deref().unwrap_or_default();
        let hooks = hooks.as_deref().unwrap_or_default();
        Box::pin(async {
            let policies = mutating::Mutation::new(policies, request);
            let hooks = webhook::Mutation::new(hooks);
            self.mutate_in_rounds(policies, hooks, request, object, warnings)
                .await
        })
        .await
    }

    async fn mutate_in_rounds(
        &self,
        mut policies: mutating::Mutation<'_>,
        mut hooks: webhook::Mutation<'_>,
        request: &Request<'_>,
        object: &mut Value,
        warnings: &mut Vec<String>,
    ) -> Result<(), Status> {
        let by_policies = policies.round(Round::First, object, warnings).await?;
        let by_hooks = hooks.round(Round::First, request, object, warnings).await?;
        if !by_policies && !by_hooks {
            return Ok(());
        }

        // What was added, such as a container, needs the plugins' work too.
        let seen_by_hooks = object.clone();
        self.mutate_built_in(request, object).await?;

        policies.note_change();
        policies.round(Round::Second, object, warnings).await?;

        if *object != seen_by_hooks {
            hooks.note_change();
        }
        hooks
            .round(Round::Second, request, object, warnings)
            .await
            .map(drop)
    }

    /// Validating admission, on the object as it would be stored.
    pub async fn validate(
        &self,
        request: &Request<'_>,
        object: Option<&Value>,
        warnings: &mut Vec<String>,
    ) -> Result<(), Status> {
        let object = object.unwrap_or(&Value::Null);
        if param_access::concerns(request) {
            confirmed(request, || param_access::check(request, object)).await?;
        }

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

        if let Some(policies) = self.validating_policies.for_request(request) {
            Box::pin(validating::validate(&policies, request, object, warnings)).await?;
        }

        if let Some(hooks) = self.validating.for_request(request) {
            request.begins(webhook::VALIDATING);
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

fn check_names(config: &Config, release: Release) -> Result<(), ConfigError> {
    let is_missing = |name: &str| NOT_IMPLEMENTED.contains(&name);
    let is_of_another_release = |name: &str| {
        plugins::ALL
            .iter()
            .any(|plugin| plugin.name == name && !release.has(plugin.span))
    };
    let is_known =
        |name: &str| plugin_names().any(|known| known == name) || name == INERT || is_missing(name);

    let mut named = config.enable.iter().chain(&config.disable);
    if let Some(name) = named.find(|name| !is_known(name)) {
        return Err(ConfigError::Unknown(name.clone()));
    }
    if let Some(name) = config
        .enable
        .iter()
        .find(|name| is_of_another_release(name))
    {
        return Err(ConfigError::NotInRelease(name.clone(), release.version()));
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
        mutating::NAME,
        validating::NAME,
        webhook::MUTATING,
        webhook::VALIDATING,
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
