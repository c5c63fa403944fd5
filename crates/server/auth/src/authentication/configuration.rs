//! Reads and checks an AuthenticationConfiguration, the file of `--authentication-config`.

use serde::Deserialize;
use skiff_cel::{Environment, Program, Type};
use skiff_release::Release;
use skiff_schema::yaml;

use super::claims::{self, ClaimRules, Condition, Mapping};
use super::jwt;
use super::oidc::{Issuer, KeySource};
use crate::config_file::{Mistakes, is_extra_key};

pub(super) const KIND: &str = "AuthenticationConfiguration";
const MAX_ISSUERS: usize = 64;
const BOTH_SET: &str = "claim and expression can't both be set";
const NEITHER_SET: &str = "claim or expression is required";

/// What a file sets up.
pub(super) struct Configuration {
    pub(super) issuers: Vec<Issuer>,
    pub(super) anonymous: Option<Anonymous>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Anonymous {
    pub(super) enabled: bool,
    /// Without any, every path is open.
    pub(super) conditions: Vec<AnonymousCondition>,
}

#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub(super) struct AnonymousCondition {
    pub(super) path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Document {
    api_version: String,
    kind: String,
    jwt: Vec<JwtAuthenticator>,
    anonymous: Option<Anonymous>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct JwtAuthenticator {
    issuer: IssuerSettings,
    claim_validation_rules: Vec<ClaimValidationRule>,
    claim_mappings: ClaimMappings,
    user_validation_rules: Vec<UserValidationRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct IssuerSettings {
    url: String,
    #[serde(rename = "discoveryURL")]
    discovery_url: String,
    certificate_authority: String,
    audiences: Vec<String>,
    audience_match_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ClaimValidationRule {
    claim: String,
    required_value: String,
    expression: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ClaimMappings {
    username: ClaimOrExpression,
    groups: ClaimOrExpression,
    uid: ClaimOrExpression,
    extra: Vec<ExtraMapping>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ClaimOrExpression {
    claim: String,
    prefix: Option<String>,
    expression: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ExtraMapping {
    key: String,
    value_expression: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct UserValidationRule {
    expression: String,
    message: String,
}

/// `own_issuers` are those of service-account tokens, and `previous` is what is in force.
pub(super) fn read(
    content: &[u8],
    release: Release,
    own_issuers: &[String],
    previous: Option<&Configuration>,
) -> Result<Configuration, String> {
    let Document {
        api_version,
        kind,
        jwt,
        anonymous,
    } = yaml::parse_settings(content)?;
    let mut reader = Reader {
        mistakes: Mistakes::default(),
        claims: claims::claims_environment(release),
        user: claims::user_environment(release),
        own_issuers,
        previous: previous.map_or(&[], |previous| &previous.issuers),
    };

    let mistakes = &mut reader.mistakes;
    mistakes.check_type(&api_version, &kind, KIND);
    mistakes.require(
        jwt.len() <= MAX_ISSUERS,
        "jwt",
        "",
        "must have at most 64 items",
    );
    mistakes.unique(jwt.iter().map(|it| &it.issuer.url), "jwt", "issuer.url");
    mistakes.unique(
        jwt.iter().map(|it| &it.issuer.discovery_url),
        "jwt",
        "issuer.discoveryURL",
    );

    let is_consistent = anonymous
        .as_ref()
        .is_none_or(|it| it.enabled || it.conditions.is_empty());
    let is_unchanged = previous.is_none_or(|previous| previous.anonymous == anonymous);
    mistakes.require(
        is_consistent,
        "anonymous",
        "conditions",
        "need enabled to be true",
    );
    mistakes.require(is_unchanged, "anonymous", "", "changes only with a restart");

    let mut issuers = Vec::new();
    for (index, authenticator) in jwt.into_iter().enumerate() {
        issuers.extend(reader.issuer(authenticator, &format!("jwt[{index}]")));
    }
    reader.mistakes.into_result()?;
    Ok(Configuration { issuers, anonymous })
}

struct Reader<'a> {
    mistakes: Mistakes,
    claims: Environment,
    user: Environment,
    own_issuers: &'a [String],
    previous: &'a [Issuer],
}

impl Reader<'_> {
    fn issuer(&mut self, authenticator: JwtAuthenticator, path: &str) -> Option<Issuer> {
        let mut rules = self.mappings(
            authenticator.claim_mappings,
            &format!("{path}.claimMappings"),
        );
        self.add_claim_rules(
            &mut rules,
            authenticator.claim_validation_rules,
            &format!("{path}.claimValidationRules"),
        );
        self.add_user_rules(
            &mut rules,
            authenticator.user_validation_rules,
            &format!("{path}.userValidationRules"),
        );
        self.mistakes.require(
            !trusts_unverified_email(&rules),
            path,
            "claimMappings.username.expression",
            "it uses claims.email, so it, an extra mapping or a claim validation rule must use claims.email_verified",
        );

        let settings = authenticator.issuer;
        let path = format!("{path}.issuer");
        self.check_urls(&settings, &path);
        self.check_audiences(&settings, &path);

        let source = KeySource {
            issuer_url: settings.url,
            discovery_url: Some(settings.discovery_url).filter(|url| !url.is_empty()),
            ca_pem: settings.certificate_authority.into_bytes(),
            algorithms: jwt::algorithms().map(str::to_owned).collect(),
        };
        let issuer = Issuer::new(source, settings.audiences, rules, self.previous);
        issuer.map_err(|why| self.mistakes.add(&path, "", why)).ok()
    }

    fn check_urls(&mut self, settings: &IssuerSettings, path: &str) {
        let IssuerSettings {
            url, discovery_url, ..
        } = settings;
        let mistakes = &mut self.mistakes;
        let form = "must be an https URL without a user, a query or a fragment";

        mistakes.require(is_plain_https(url), path, "url", form);
        mistakes.require(
            !self.own_issuers.contains(url),
            path,
            "url",
            "must differ from --service-account-issuer",
        );

        if !discovery_url.is_empty() {
            let differs = url.trim_end_matches('/') != discovery_url.trim_end_matches('/');
            mistakes.require(is_plain_https(discovery_url), path, "discoveryURL", form);
            mistakes.require(differs, path, "discoveryURL", "must differ from url");
        }

        let pem = settings.certificate_authority.as_bytes();
        let has_certificates =
            pem.is_empty() || skiff_callout::x509::Roots::from_pem(pem).is_some();
        mistakes.require(
            has_certificates,
            path,
            "certificateAuthority",
            "must hold PEM certificates",
        );
    }

    fn check_audiences(&mut self, settings: &IssuerSettings, path: &str) {
        let audiences = &settings.audiences;
        let are_given = !audiences.is_empty() && !audiences.iter().any(String::is_empty);
        self.mistakes.require(
            are_given,
            path,
            "audiences",
            "at least one is required, and none may be empty",
        );
        self.mistakes
            .unique(audiences.iter(), &format!("{path}.audiences"), "");

        let policy = &settings.audience_match_policy;
        if audiences.len() > 1 || !policy.is_empty() {
            self.mistakes.require(
                policy == "MatchAny",
                path,
                "audienceMatchPolicy",
                "must be MatchAny",
            );
        }
    }

    fn mappings(&mut self, mappings: ClaimMappings, path: &str) -> ClaimRules {
        let ClaimMappings {
            username,
            groups,
            uid,
            extra,
        } = mappings;
        let is_named = !username.claim.is_empty() || !username.expression.is_empty();
        self.mistakes
            .require(is_named, path, "username", NEITHER_SET);
        self.mistakes
            .require(uid.prefix.is_none(), path, "uid.prefix", "unknown field");

        for (mapping, field) in [(&username, "username.prefix"), (&groups, "groups.prefix")] {
            if !mapping.expression.is_empty() {
                self.mistakes.require(
                    mapping.prefix.is_none(),
                    path,
                    field,
                    "may not be set with expression",
                );
            } else if !mapping.claim.is_empty() {
                self.mistakes.require(
                    mapping.prefix.is_some(),
                    path,
                    field,
                    "is required with claim, and may be \"\"",
                );
            }
        }

        let mut rules = ClaimRules {
            username: self.mapping(username, &format!("{path}.username")),
            groups: self.mapping(groups, &format!("{path}.groups")),
            uid: self.mapping(uid, &format!("{path}.uid")),
            ..ClaimRules::default()
        };
        self.add_extra(&mut rules, extra, &format!("{path}.extra"));
        rules
    }

    fn mapping(&mut self, mapping: ClaimOrExpression, path: &str) -> Option<Mapping> {
        let ClaimOrExpression {
            claim,
            prefix,
            expression,
        } = mapping;
        if expression.is_empty() {
            let prefix = prefix.unwrap_or_default();
            return (!claim.is_empty()).then_some(Mapping::Claim { claim, prefix });
        }

        self.mistakes.require(claim.is_empty(), path, "", BOTH_SET);
        let program = self
            .mistakes
            .compile(&self.claims, &expression, &[], path, "expression");
        program
            .map(Program::with_unescaped_fields)
            .map(Mapping::Expression)
    }

    fn add_extra(&mut self, rules: &mut ClaimRules, extra: Vec<ExtraMapping>, path: &str) {
        let mistakes = &mut self.mistakes;
        mistakes.unique(extra.iter().map(|it| &it.key), path, "key");

        for (
            index,
            ExtraMapping {
                key,
                value_expression,
            },
        ) in extra.into_iter().enumerate()
        {
            let path = format!("{path}[{index}]");
            mistakes.require(
                is_extra_key(&key),
                &path,
                "key",
                "must be a domain-prefixed path in lower case, such as acme.io/foo",
            );
            mistakes.require(
                !is_reserved(&key),
                &path,
                "key",
                "k8s.io, kubernetes.io and their subdomains are reserved",
            );

            let program = mistakes.compile(
                &self.claims,
                &value_expression,
                &[],
                &path,
                "valueExpression",
            );
            rules
                .extra
                .extend(program.map(|program| (key, program.with_unescaped_fields())));
        }
    }

    fn add_claim_rules(
        &mut self,
        rules: &mut ClaimRules,
        given: Vec<ClaimValidationRule>,
        path: &str,
    ) {
        let mistakes = &mut self.mistakes;
        mistakes.unique(given.iter().map(|it| &it.claim), path, "claim");
        mistakes.unique(given.iter().map(|it| &it.expression), path, "expression");

        for (index, rule) in given.into_iter().enumerate() {
            let path = format!("{path}[{index}]");
            match (rule.claim.is_empty(), rule.expression.is_empty()) {
                (true, true) => mistakes.add(&path, "", NEITHER_SET),
                (false, false) => mistakes.add(&path, "", BOTH_SET),
                (false, true) => {
                    mistakes.require(
                        rule.message.is_empty(),
                        &path,
                        "message",
                        "may not be set with claim",
                    );
                    rules.required.push((rule.claim, rule.required_value));
                }
                (true, false) => {
                    mistakes.require(
                        rule.required_value.is_empty(),
                        &path,
                        "requiredValue",
                        "may not be set with expression",
                    );
                    let condition = condition(
                        mistakes,
                        &self.claims,
                        &rule.expression,
                        &rule.message,
                        &path,
                    );
                    rules.claim_conditions.extend(condition);
                }
            }
        }
    }

    fn add_user_rules(
        &mut self,
        rules: &mut ClaimRules,
        given: Vec<UserValidationRule>,
        path: &str,
    ) {
        let mistakes = &mut self.mistakes;
        mistakes.unique(given.iter().map(|it| &it.expression), path, "expression");

        for (index, rule) in given.iter().enumerate() {
            let path = format!("{path}[{index}]");
            let condition = condition(mistakes, &self.user, &rule.expression, &rule.message, &path);
            rules.user_conditions.extend(condition);
        }
    }
}

fn condition(
    mistakes: &mut Mistakes,
    environment: &Environment,
    expression: &str,
    message: &str,
    path: &str,
) -> Option<Condition> {
    Some(Condition {
        program: mistakes
            .compile(environment, expression, &[Type::BOOL], path, "expression")?
            .with_unescaped_fields(),
        refusal: format!("validation expression '{expression}' failed: {message}"),
    })
}

/// At many issuers anybody can claim any address until it is verified.
fn trusts_unverified_email(rules: &ClaimRules) -> bool {
    let Some(Mapping::Expression(username)) = &rules.username else {
        return false;
    };

    let conditions = rules.claim_conditions.iter().map(|it| &it.program);
    let extra = rules.extra.iter().map(|(_, program)| program);
    let mut programs = conditions.chain(extra).chain([username]);
    username.selects("claims", "email")
        && !programs.any(|program| program.selects("claims", "email_verified"))
}

fn is_plain_https(url: &str) -> bool {
    url.strip_prefix("https://").is_some_and(|rest| {
        let host = rest.split('/').next().unwrap_or_default();
        !host.contains('@') && !rest.contains(['?', '#'])
    })
}

fn is_reserved(key: &str) -> bool {
    let domain = format!(".{}", key.split('/').next().unwrap_or_default());
    domain.ends_with(".k8s.io") || domain.ends_with(".kubernetes.io")
}
