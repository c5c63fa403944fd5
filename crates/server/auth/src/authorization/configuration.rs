//! Reads and checks an AuthorizationConfiguration, the file of `--authorization-config`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use skiff_cel::{Program, Type};
use skiff_meta::{names, time};
use skiff_release::Release;
use skiff_schema::yaml;

use super::abac::Policies;
use super::link::Link;
use super::webhook::{self, WebhookAuthorizer};
use crate::config_file::Mistakes;
use crate::webhook::{MAX_TIMEOUT, Webhook, WebhookConfig};

pub(super) const KIND: &str = "AuthorizationConfiguration";
const TYPES: [&str; 6] = [
    "ABAC",
    "AlwaysAllow",
    "AlwaysDeny",
    "Node",
    "RBAC",
    "Webhook",
];
const MAX_MATCH_CONDITIONS: usize = 64;
const AUTHORIZED_TTL: Duration = Duration::from_secs(300);
const UNAUTHORIZED_TTL: Duration = Duration::from_secs(30);

/// What a file sets up.
pub(super) struct Configuration {
    pub(super) links: Vec<Link>,
    /// The types of those that are no webhooks.
    builtin_types: BTreeSet<String>,
    policy_file: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Document {
    api_version: String,
    kind: String,
    authorizers: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Entry {
    r#type: String,
    name: String,
    webhook: Option<WebhookSettings>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct WebhookSettings {
    #[serde(rename = "authorizedTTL")]
    authorized_ttl: String,
    #[serde(rename = "unauthorizedTTL")]
    unauthorized_ttl: String,
    cache_authorized_requests: Option<bool>,
    cache_unauthorized_requests: Option<bool>,
    timeout: String,
    subject_access_review_version: String,
    match_condition_subject_access_review_version: String,
    failure_policy: String,
    connection_info: ConnectionInfo,
    match_conditions: Vec<MatchCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ConnectionInfo {
    r#type: String,
    kube_config_file: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct MatchCondition {
    expression: String,
}

/// `policy_file` is for an authorizer of type ABAC.
pub(super) fn read(
    content: &[u8],
    policy_file: Option<&Path>,
    release: Release,
) -> Result<Configuration, String> {
    let Document {
        api_version,
        kind,
        authorizers,
    } = yaml::parse_settings(content)?;

    let mut mistakes = Mistakes::default();
    mistakes.check_type(&api_version, &kind, KIND);
    mistakes.require(
        !authorizers.is_empty(),
        "authorizers",
        "",
        "at least one is required",
    );
    mistakes.unique(
        authorizers.iter().map(|entry| &entry.name),
        "authorizers",
        "name",
    );

    let mut links = Vec::new();
    let mut builtin_types = BTreeSet::new();
    for (index, entry) in authorizers.iter().enumerate() {
        let path = format!("authorizers[{index}]");
        let is_repeated = entry.r#type != "Webhook" && !builtin_types.insert(entry.r#type.clone());
        mistakes.require(!is_repeated, &path, "type", "only Webhook may be repeated");
        links.extend(link(entry, policy_file, release, &path, &mut mistakes));
    }

    let agrees = builtin_types.contains("ABAC") == policy_file.is_some();
    mistakes.require(
        agrees,
        "authorizers",
        "",
        "give both type ABAC and --authorization-policy-file, or neither",
    );
    mistakes.into_result()?;

    Ok(Configuration {
        links,
        builtin_types,
        policy_file: policy_file.map(Into::into),
    })
}

impl Configuration {
    /// As in Kubernetes, only webhooks may come and go while the server runs.
    pub(super) fn successor(&self, content: &[u8], release: Release) -> Result<Self, String> {
        let successor = read(content, self.policy_file.as_deref(), release)?;
        if successor.builtin_types != self.builtin_types {
            return Err("authorizers: adding or removing any but a webhook needs a restart".into());
        }
        Ok(successor)
    }
}

fn link(
    entry: &Entry,
    policy_file: Option<&Path>,
    release: Release,
    path: &str,
    mistakes: &mut Mistakes,
) -> Option<Link> {
    mistakes.one_of(&entry.r#type, &TYPES, path, "type");
    mistakes.require(
        names::dns_subdomain(&entry.name).is_empty(),
        path,
        "name",
        "a lowercase RFC 1123 subdomain is required",
    );
    mistakes.require(
        entry.webhook.is_some() == (entry.r#type == "Webhook"),
        path,
        "webhook",
        "is required for type Webhook, and forbidden for any other",
    );

    let builtin_name = entry.r#type.to_lowercase();
    if entry.r#type != "Webhook" && entry.name != builtin_name {
        mistakes.add(path, "name", format!("must be {builtin_name:?}"));
    }

    match entry.r#type.as_str() {
        "AlwaysAllow" => Some(Link::AlwaysAllow),
        "AlwaysDeny" => Some(Link::AlwaysDeny),
        "Node" => Some(Link::Node),
        "RBAC" => Some(Link::Rbac),
        "ABAC" => {
            let policies = Policies::read(policy_file?).map_err(|why| mistakes.add(path, "", why));
            policies.ok().map(Link::Abac)
        }
        _ => {
            let settings = entry.webhook.as_ref()?;
            let authorizer =
                settings.authorizer(&entry.name, release, &format!("{path}.webhook"), mistakes)?;
            Some(Link::Webhook(Box::new(authorizer)))
        }
    }
}

impl WebhookSettings {
    fn authorizer(
        &self,
        name: &str,
        release: Release,
        path: &str,
        mistakes: &mut Mistakes,
    ) -> Option<WebhookAuthorizer> {
        let version = &self.subject_access_review_version;
        mistakes.one_of(
            version,
            &["v1", "v1beta1"],
            path,
            "subjectAccessReviewVersion",
        );
        mistakes.one_of(
            &self.failure_policy,
            &["NoOpinion", "Deny"],
            path,
            "failurePolicy",
        );
        let match_conditions = self.match_conditions(release, path, mistakes);

        let timeout = duration(&self.timeout, path, "timeout", mistakes);
        let is_in_range = timeout.is_some_and(|timeout| timeout <= MAX_TIMEOUT);
        mistakes.require(is_in_range, path, "timeout", "must be > 0s and <= 30s");

        let mut ttl = |text, field, default, is_cached: Option<bool>| {
            let ttl = duration(text, path, field, mistakes).unwrap_or(default);
            if is_cached == Some(false) {
                Duration::ZERO
            } else {
                ttl
            }
        };
        let config = WebhookConfig {
            kubeconfig: self.connection_info.kube_config_file.as_str().into(),
            version: version.clone(),
            yes_for: ttl(
                &self.authorized_ttl,
                "authorizedTTL",
                AUTHORIZED_TTL,
                self.cache_authorized_requests,
            ),
            no_for: ttl(
                &self.unauthorized_ttl,
                "unauthorizedTTL",
                UNAUTHORIZED_TTL,
                self.cache_unauthorized_requests,
            ),
        };

        let path = format!("{path}.connectionInfo");
        mistakes.one_of(
            &self.connection_info.r#type,
            &["KubeConfigFile"],
            &path,
            "type",
        );
        if !config.kubeconfig.is_absolute() {
            mistakes.add(&path, "kubeConfigFile", "must be an absolute path");
            return None;
        }
        let webhook =
            Webhook::new(&config).map_err(|why| mistakes.add(&path, "kubeConfigFile", why));

        Some(WebhookAuthorizer {
            name: name.into(),
            webhook: webhook.ok()?.with_timeout(timeout?),
            match_conditions,
            denies_on_failure: self.failure_policy == "Deny",
        })
    }

    fn match_conditions(
        &self,
        release: Release,
        path: &str,
        mistakes: &mut Mistakes,
    ) -> Vec<Program> {
        let conditions = &self.match_conditions;
        let version = &self.match_condition_subject_access_review_version;
        if !conditions.is_empty() || !version.is_empty() {
            mistakes.one_of(
                version,
                &["v1"],
                path,
                "matchConditionSubjectAccessReviewVersion",
            );
        }

        let path = format!("{path}.matchConditions");
        mistakes.require(
            conditions.len() <= MAX_MATCH_CONDITIONS,
            &path,
            "",
            "must have at most 64 items",
        );
        mistakes.unique(
            conditions.iter().map(|it| &it.expression),
            &path,
            "expression",
        );

        let environment = webhook::environment(release);
        let compile = |(index, condition): (usize, &MatchCondition)| {
            let path = format!("{path}[{index}]");
            mistakes.compile(
                &environment,
                &condition.expression,
                &[Type::BOOL],
                &path,
                "expression",
            )
        };
        conditions.iter().enumerate().filter_map(compile).collect()
    }
}

/// Zero counts as not set.
fn duration(text: &str, path: &str, field: &str, mistakes: &mut Mistakes) -> Option<Duration> {
    let parsed = time::parse_duration(text).filter(|duration| !duration.is_negative());
    mistakes.require(
        text.is_empty() || parsed.is_some(),
        path,
        field,
        "must be a positive duration, such as 30s",
    );
    Some(parsed?.unsigned_abs()).filter(|duration| !duration.is_zero())
}
