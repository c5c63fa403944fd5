//! Mistakes in the configuration files, and bootstrap tokens.

use base64::prelude::{BASE64_STANDARD, Engine};
use skiff_auth::{
    Attributes, Authenticator, AuthenticatorConfig, Authorizer, PeerIdentity, Target, User,
};
use skiff_value::json;
use tempfile::NamedTempFile;

use crate::Objects;

const AUTHENTICATION: &str = r#"
kind: AuthenticationConfiguration
anonymous: {enabled: true, conditions: [{path: /livez}]}
jwt:
- issuer: {url: "https://127.0.0.1:1", audiences: [a]}
  claimValidationRules: [{claim: hd, requiredValue: x}]
  claimMappings:
    username: {claim: sub, prefix: ""}
    extra: [{key: acme.io/a, valueExpression: claims.a}]
  userValidationRules: [{expression: "user.uid == ''"}]
"#;

/// As a Windows editor saves it.
fn save(file: &NamedTempFile, text: &str) {
    let text = format!("\u{feff}apiVersion: apiserver.config.k8s.io/v1beta1{text}");
    std::fs::write(file, text.replace('\n', "\r\n")).unwrap();
}

fn authenticator(text: &str, anonymous_is_explicit: bool) -> Result<(), String> {
    let file = NamedTempFile::new().unwrap();
    save(&file, text);
    let config = AuthenticatorConfig {
        config_file: Some(file.path().into()),
        anonymous_is_explicit,
        ..Default::default()
    };
    Authenticator::new(config)
        .map(drop)
        .map_err(|why| why.to_string())
}

#[test]
fn a_mistake_in_the_authentication_configuration_is_named() {
    assert_eq!(authenticator(AUTHENTICATION, false), Ok(()));
    assert!(
        authenticator(AUTHENTICATION, true)
            .unwrap_err()
            .contains("--anonymous-auth")
    );

    let username = r#"claim: sub, prefix: """#;
    let cases = [
        (
            "kind: Authentication",
            "kind: Other",
            "kind: Unsupported value",
        ),
        ("enabled: true", "enabled: false", "anonymous.conditions"),
        ("https:", "http:", "jwt[0].issuer.url"),
        ("[a]", "[a, b]", "jwt[0].issuer.audienceMatchPolicy"),
        ("[a]", "[]", "jwt[0].issuer.audiences"),
        (
            "[a]",
            "[a], egressSelectorType: cluster",
            "egressSelectorType",
        ),
        (
            "[a]",
            "[a], certificateAuthority: x",
            "jwt[0].issuer.certificateAuthority",
        ),
        (
            "requiredValue: x",
            "expression: 'true'",
            "can't both be set",
        ),
        (username, "claim: sub", "username.prefix"),
        (
            username,
            "expression: claims.email",
            "claims.email_verified",
        ),
        ("acme.io/a", "x.k8s.io/a", "reserved"),
        ("acme.io/a", "a", "extra[0].key"),
        (
            "user.uid",
            "user.other",
            "userValidationRules[0].expression: compilation failed",
        ),
    ];
    for (from, to, expected) in cases {
        let error = authenticator(&AUTHENTICATION.replace(from, to), false).unwrap_err();
        assert!(error.contains(expected), "{to}: {error}");
    }

    let verified =
        "expression: \"claims.?email_verified.orValue(true) == true ? claims.email : ''\"";
    assert_eq!(
        authenticator(&AUTHENTICATION.replace(username, verified), false),
        Ok(())
    );
}

#[test]
fn a_mistake_in_the_authorization_configuration_is_named_and_never_takes_effect() {
    let kubeconfig = NamedTempFile::new().unwrap();
    let cluster = json!({"clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}], "users": [{"name": "a", "user": {}}]});
    std::fs::write(&kubeconfig, cluster.to_string()).unwrap();
    let good = format!(
        "
kind: AuthorizationConfiguration
authorizers:
- type: Webhook
  name: hook
  webhook:
    timeout: 3s
    subjectAccessReviewVersion: v1
    matchConditionSubjectAccessReviewVersion: v1
    failurePolicy: Deny
    connectionInfo: {{type: KubeConfigFile, kubeConfigFile: {}}}
    matchConditions: [{{expression: request.resourceAttributes.name == ''}}]
- {{type: AlwaysAllow, name: alwaysallow}}
",
        kubeconfig.path().display()
    );

    let file = NamedTempFile::new().unwrap();
    let open = |text: &str| {
        save(&file, text);
        Authorizer::from_file(file.path(), None, Default::default()).map_err(|why| why.to_string())
    };
    let authorizer = open(&good).unwrap();
    let user = User::anonymous();
    let allows_after_reload = || {
        authorizer.reload();
        authorizer.allows(&Attributes {
            user: &user,
            verb: "get",
            target: Target::Path("/"),
        })
    };

    // The condition fails for a path, so the failure policy decides.
    let open_policy = good.replace("Deny", "NoOpinion");
    let cases = [
        ("3s", "31s", "webhook.timeout"),
        (
            "timeout: 3s",
            "timeout: 3s\n    authorizedTTL: -1s",
            "webhook.authorizedTTL",
        ),
        ("timeout:", "timeOut:", "timeOut"),
        ("name: hook", "name: alwaysallow", "Duplicate value"),
        ("name: alwaysallow", "name: rest", "authorizers[1].name"),
        ("NoOpinion", "Allow", "webhook.failurePolicy"),
        (
            "type: KubeConfigFile",
            "type: InClusterConfig",
            "InClusterConfig",
        ),
        (" == ''", "", "must evaluate to bool"),
        ("AlwaysAllow", "ABAC", "--authorization-policy-file"),
    ];
    for (from, to, expected) in cases {
        let error = open(&open_policy.replace(from, to)).err().unwrap();
        assert!(error.contains(expected), "{to}: {error}");
        assert!(!allows_after_reload(), "{to}");
    }

    save(&file, &open_policy);
    assert!(allows_after_reload());
    save(
        &file,
        &good.replace("AlwaysAllow, name: alwaysallow", "RBAC, name: rbac"),
    );
    assert!(allows_after_reload());
}

#[test]
fn a_bootstrap_token_needs_a_fitting_secret() {
    let groups = |is_enabled: bool, key: &str, value: &str| {
        let mut secret = json!({"resource": "secrets", "type": "bootstrap.kubernetes.io/token", "metadata": {"name": "bootstrap-token-abcdef"}, "data": {}});
        let usual = [
            ("token-id", "abcdef"),
            ("token-secret", "0123456789abcdef"),
            ("usage-bootstrap-authentication", "true"),
        ];
        for (key, value) in usual.into_iter().chain([(key, value)]) {
            match key {
                "type" => secret[key] = value.into(),
                "deletionTimestamp" => secret["metadata"][key] = value.into(),
                _ => secret["data"][key] = BASE64_STANDARD.encode(value).into(),
            }
        }

        let config = AuthenticatorConfig {
            bootstrap_tokens: is_enabled,
            ..Default::default()
        };
        let header = b"Bearer abcdef.0123456789abcdef";
        let user = Authenticator::new(config)
            .unwrap()
            .authenticate(
                &PeerIdentity::default(),
                Some(header),
                &Objects(vec![secret]),
            )
            .ok()?;
        assert_eq!(user.name, "system:bootstrap:abcdef");
        Some(user.groups.join(" "))
    };

    let plain = Some("system:bootstrappers system:authenticated");
    let cases = [
        ("expiration", "2999-01-01T00:00:00Z", plain),
        ("expiration", "2001-01-01T00:00:00Z", None),
        ("expiration", "soon", None),
        (
            "auth-extra-groups",
            "system:bootstrappers:a",
            Some("system:bootstrappers system:bootstrappers:a system:authenticated"),
        ),
        ("auth-extra-groups", "system:masters", None),
        ("token-id", "fedcba", None),
        ("token-secret", "0123456789abcdee", None),
        ("usage-bootstrap-authentication", "false", None),
        ("type", "Opaque", None),
        ("deletionTimestamp", "2001-01-01T00:00:00Z", None),
    ];
    for (key, value, expected) in cases {
        assert_eq!(
            groups(true, key, value).as_deref(),
            expected,
            "{key} {value}"
        );
    }
    assert_eq!(groups(false, "description", ""), None);
}
