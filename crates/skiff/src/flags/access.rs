//! The apiserver's flags for authentication, authorization and the audit log.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use skiff_apiserver::{
    AuditConfig, AuthorizationMode, Config, FrontProxyConfig, KeyPair, OidcConfig,
    ServiceAccountConfig, WebhookConfig,
};

use crate::flags::{boolean, duration, read, read_optional};

/// What `--authentication-config` replaces.
const OIDC_FLAGS: [&str; 9] = [
    "oidc_issuer_url",
    "oidc_client_id",
    "oidc_ca_file",
    "oidc_username_claim",
    "oidc_username_prefix",
    "oidc_groups_claim",
    "oidc_groups_prefix",
    "oidc_required_claim",
    "oidc_signing_algs",
];

/// What `--authorization-config` replaces.
const AUTHORIZER_FLAGS: [&str; 5] = [
    "authorization_mode",
    "authorization_webhook_config_file",
    "authorization_webhook_version",
    "authorization_webhook_cache_authorized_ttl",
    "authorization_webhook_cache_unauthorized_ttl",
];

#[derive(clap::Args)]
pub(crate) struct Access {
    /// The authorities whose client certificates authenticate.
    #[arg(long, value_name = "FILE")]
    client_ca_file: Option<PathBuf>,
    /// The authorities of front proxies, which may name the user in headers.
    #[arg(long, value_name = "FILE")]
    requestheader_client_ca_file: Option<PathBuf>,
    /// The common names that their certificates may have [default: any]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    requestheader_allowed_names: Vec<String>,
    /// The headers that hold the user's name; usually X-Remote-User.
    #[arg(long, value_delimiter = ',', value_name = "HEADERS")]
    requestheader_username_headers: Vec<String>,
    /// Those that hold the user's UID; usually X-Remote-Uid.
    #[arg(long, value_delimiter = ',', value_name = "HEADERS")]
    requestheader_uid_headers: Vec<String>,
    /// Those that hold the user's groups; usually X-Remote-Group.
    #[arg(long, value_delimiter = ',', value_name = "HEADERS")]
    requestheader_group_headers: Vec<String>,
    /// What the headers with extra fields start with; usually X-Remote-Extra-.
    #[arg(long, value_delimiter = ',', value_name = "PREFIXES")]
    requestheader_extra_headers_prefix: Vec<String>,
    /// The client certificate that this server shows to extension servers.
    #[arg(long, requires = "proxy_client_key_file", value_name = "FILE")]
    proxy_client_cert_file: Option<PathBuf>,
    /// Its private key.
    #[arg(long, requires = "proxy_client_cert_file", value_name = "FILE")]
    proxy_client_key_file: Option<PathBuf>,
    /// Static tokens, one a line: token,user,uid,"group1,group2".
    #[arg(long, value_name = "FILE")]
    token_auth_file: Option<PathBuf>,
    /// Whether a request without credentials goes on as system:anonymous [default: true]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    anonymous_auth: Option<bool>,
    /// Whether the bootstrap tokens in the Secrets of kube-system authenticate.
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    enable_bootstrap_token_auth: Option<bool>,
    /// An AuthenticationConfiguration with JWT issuers and anonymous paths, read again when it changes.
    #[arg(long, conflicts_with_all = OIDC_FLAGS, value_name = "FILE")]
    authentication_config: Option<PathBuf>,
    /// An AuthorizationConfiguration that lists the authorizers, read again when it changes.
    #[arg(long, conflicts_with_all = AUTHORIZER_FLAGS, value_name = "FILE")]
    authorization_config: Option<PathBuf>,
    /// The authorizers, in the order in which they are asked [default: Node,RBAC, and then the admission plugin NodeRestriction is on]
    #[arg(long, value_delimiter = ',', value_parser = ["RBAC", "Node", "ABAC", "Webhook", "AlwaysAllow", "AlwaysDeny"], value_name = "MODES")]
    authorization_mode: Vec<String>,
    /// The issuer of service-account tokens. If repeated, the first signs and all are accepted.
    #[arg(
        long,
        requires = "service_account_signing_key_file",
        value_name = "URL"
    )]
    service_account_issuer: Vec<String>,
    /// The private key that signs them.
    #[arg(long, requires = "service_account_issuer", value_name = "FILE")]
    service_account_signing_key_file: Option<PathBuf>,
    /// A key or certificate whose tokens are accepted; may be repeated.
    #[arg(long, requires = "service_account_issuer", value_name = "FILE")]
    service_account_key_file: Vec<PathBuf>,
    /// The longest life that a token is given.
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    service_account_max_token_expiration: Option<Duration>,
    /// The audiences that tokens for this server have [default: the issuer]
    #[arg(long, value_delimiter = ',', value_name = "AUDIENCES")]
    api_audiences: Vec<String>,
    /// Where the discovery document says that the tokens' keys are [default: on this server]
    #[arg(long, value_name = "URL")]
    service_account_jwks_uri: Option<String>,
    /// The issuer whose ID tokens authenticate.
    #[arg(long, requires = "oidc_client_id", value_name = "URL")]
    oidc_issuer_url: Option<String>,
    /// The audience that those tokens must have.
    #[arg(long, requires = "oidc_issuer_url", value_name = "ID")]
    oidc_client_id: Option<String>,
    /// The authority of the issuer's certificate [default: the system's]
    #[arg(long, requires = "oidc_issuer_url", value_name = "FILE")]
    oidc_ca_file: Option<PathBuf>,
    /// The claim that holds the user's name.
    #[arg(long, default_value = "sub", value_name = "CLAIM")]
    oidc_username_claim: String,
    /// What stands before that name; - for nothing [default: the issuer and #, but nothing for email]
    #[arg(
        long,
        requires = "oidc_issuer_url",
        allow_hyphen_values = true,
        value_name = "TEXT"
    )]
    oidc_username_prefix: Option<String>,
    /// The claim that holds the user's groups.
    #[arg(long, requires = "oidc_issuer_url", value_name = "CLAIM")]
    oidc_groups_claim: Option<String>,
    /// What stands before each group.
    #[arg(long, requires = "oidc_issuer_url", value_name = "TEXT")]
    oidc_groups_prefix: Option<String>,
    /// A value that a claim must have; may be repeated.
    #[arg(long, requires = "oidc_issuer_url", value_parser = pair, value_name = "CLAIM=VALUE")]
    oidc_required_claim: Vec<(String, String)>,
    /// The algorithms that ID tokens may be signed with.
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "RS256",
        value_name = "NAMES"
    )]
    oidc_signing_algs: Vec<String>,
    /// A kubeconfig that names the webhook which is asked about unknown tokens.
    #[arg(long, value_name = "FILE")]
    authentication_token_webhook_config_file: Option<PathBuf>,
    /// The version of its TokenReviews.
    #[arg(long, default_value = "v1beta1", value_parser = ["v1", "v1beta1"], value_name = "VERSION")]
    authentication_token_webhook_version: String,
    /// How long its answers are remembered.
    #[arg(long, default_value = "2m", value_parser = duration, value_name = "DURATION")]
    authentication_token_webhook_cache_ttl: Duration,
    /// The policies of mode ABAC, one a line.
    #[arg(long, value_name = "FILE")]
    authorization_policy_file: Option<PathBuf>,
    /// A kubeconfig that names the webhook of mode Webhook.
    #[arg(long, value_name = "FILE")]
    authorization_webhook_config_file: Option<PathBuf>,
    /// The version of its SubjectAccessReviews.
    #[arg(long, default_value = "v1beta1", value_parser = ["v1", "v1beta1"], value_name = "VERSION")]
    authorization_webhook_version: String,
    /// How long it is remembered that it allowed a request.
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "DURATION")]
    authorization_webhook_cache_authorized_ttl: Duration,
    /// How long it is remembered that it did not.
    #[arg(long, default_value = "30s", value_parser = duration, value_name = "DURATION")]
    authorization_webhook_cache_unauthorized_ttl: Duration,
    /// The policy that says which requests are audited.
    #[arg(long, requires = "audit_log_path", value_name = "FILE")]
    audit_policy_file: Option<PathBuf>,
    /// The file that audit events are appended to; - for standard output.
    #[arg(long, requires = "audit_policy_file", value_name = "FILE")]
    audit_log_path: Option<PathBuf>,
    /// How they are written.
    #[arg(long = "audit-log-format", default_value = "json", value_parser = ["json"], value_name = "FORMAT")]
    _audit_log_format: String,
}

impl Access {
    /// Whether the authorizers are left to skiff's default.
    pub(crate) fn has_default_authorizers(&self) -> bool {
        self.authorization_mode.is_empty() && self.authorization_config.is_none()
    }

    pub(crate) fn configure(self, config: &mut Config) -> Result<()> {
        config.service_accounts = self.service_accounts()?;
        config.oidc = self.oidc()?;
        config.front_proxy = self.front_proxy()?;

        if let (Some(certificate), Some(key)) =
            (&self.proxy_client_cert_file, &self.proxy_client_key_file)
        {
            let certificate_pem = read("proxy-client-cert-file", certificate)?;
            let key_pem = read("proxy-client-key-file", key)?;
            config.proxy_client = Some(KeyPair {
                certificate_pem,
                key_pem,
            });
        }

        config.authorization = self.authorizers()?;
        config.client_ca_pem = read_optional("client-ca-file", self.client_ca_file.as_deref())?;
        config.token_file = self.token_auth_file;
        config.anonymous = self.anonymous_auth != Some(false);
        config.anonymous_is_explicit = self.anonymous_auth.is_some();
        config.bootstrap_tokens = self.enable_bootstrap_token_auth == Some(true);
        config.authentication_file = self.authentication_config;
        config.authorization_file = self.authorization_config;

        let version = self.authentication_token_webhook_version;
        let time = self.authentication_token_webhook_cache_ttl;
        config.token_webhook = self
            .authentication_token_webhook_config_file
            .map(|kubeconfig| WebhookConfig {
                kubeconfig,
                version,
                yes_for: time,
                no_for: time,
            });

        config.audit =
            self.audit_policy_file
                .zip(self.audit_log_path)
                .map(|(policy_file, log_path)| AuditConfig {
                    policy_file,
                    log_path,
                });
        Ok(())
    }

    fn front_proxy(&self) -> Result<Option<FrontProxyConfig>> {
        let Some(path) = &self.requestheader_client_ca_file else {
            return Ok(None);
        };
        let given = |list: &[String]| {
            list.iter()
                .map(|item| item.trim().to_owned())
                .filter(|item| !item.is_empty())
                .collect()
        };

        Ok(Some(FrontProxyConfig {
            ca_pem: read("requestheader-client-ca-file", path)?,
            allowed_names: given(&self.requestheader_allowed_names),
            username_headers: given(&self.requestheader_username_headers),
            uid_headers: given(&self.requestheader_uid_headers),
            group_headers: given(&self.requestheader_group_headers),
            extra_prefixes: given(&self.requestheader_extra_headers_prefix),
        }))
    }

    fn authorizers(&self) -> Result<Vec<AuthorizationMode>> {
        let policies = &self.authorization_policy_file;
        if self.authorization_config.is_some() {
            return Ok(policies
                .iter()
                .cloned()
                .map(AuthorizationMode::Abac)
                .collect());
        }

        let webhook = &self.authorization_webhook_config_file;
        for (mode, flag, file) in [
            ("ABAC", "authorization-policy-file", policies),
            ("Webhook", "authorization-webhook-config-file", webhook),
        ] {
            let is_on = self.authorization_mode.iter().any(|name| name == mode);
            ensure!(
                is_on == file.is_some(),
                "pass both --{flag} and {mode} in --authorization-mode, or neither"
            );
        }
        if self.has_default_authorizers() {
            return Ok(vec![AuthorizationMode::Node, AuthorizationMode::Rbac]);
        }

        let modes = self
            .authorization_mode
            .iter()
            .filter_map(|name| match name.as_str() {
                "RBAC" => Some(AuthorizationMode::Rbac),
                "Node" => Some(AuthorizationMode::Node),
                "AlwaysAllow" => Some(AuthorizationMode::AlwaysAllow),
                "ABAC" => policies.clone().map(AuthorizationMode::Abac),
                "Webhook" => webhook.clone().map(|kubeconfig| {
                    AuthorizationMode::Webhook(WebhookConfig {
                        kubeconfig,
                        version: self.authorization_webhook_version.clone(),
                        yes_for: self.authorization_webhook_cache_authorized_ttl,
                        no_for: self.authorization_webhook_cache_unauthorized_ttl,
                    })
                }),
                _ => Some(AuthorizationMode::AlwaysDeny),
            });
        Ok(modes.collect())
    }

    fn oidc(&self) -> Result<Option<OidcConfig>> {
        let Some((issuer_url, client_id)) = self
            .oidc_issuer_url
            .clone()
            .zip(self.oidc_client_id.clone())
        else {
            return Ok(None);
        };

        Ok(Some(OidcConfig {
            issuer_url,
            client_id,
            ca_pem: read_optional("oidc-ca-file", self.oidc_ca_file.as_deref())?
                .unwrap_or_default(),
            username_claim: self.oidc_username_claim.clone(),
            username_prefix: self.oidc_username_prefix.clone(),
            groups_claim: self.oidc_groups_claim.clone(),
            groups_prefix: self.oidc_groups_prefix.clone().unwrap_or_default(),
            required_claims: self.oidc_required_claim.clone(),
            signing_algorithms: self.oidc_signing_algs.clone(),
        }))
    }

    fn service_accounts(&self) -> Result<Option<ServiceAccountConfig>> {
        let Some(signing_key) = &self.service_account_signing_key_file else {
            return Ok(None);
        };
        let verification = self
            .service_account_key_file
            .iter()
            .map(|path| read("service-account-key-file", path));

        Ok(Some(ServiceAccountConfig {
            issuers: self.service_account_issuer.clone(),
            audiences: self.api_audiences.clone(),
            signing_key_pem: read("service-account-signing-key-file", signing_key)?,
            verification_pems: verification.collect::<Result<_>>()?,
            key_set_url: self.service_account_jwks_uri.clone(),
            max_expiration: self
                .service_account_max_token_expiration
                .filter(|limit| !limit.is_zero()),
        }))
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(claim, value)| (claim.trim().into(), value.trim().into()))
        .ok_or("write CLAIM=VALUE")
}
