//! Static tokens and service-account tokens.

use std::sync::Arc;
use std::time::Duration;

use skiff_auth::{
    Authenticator, AuthenticatorConfig, PeerIdentity, ServiceAccountTokens, Unauthenticated,
};
use skiff_value::{Value, json};

use crate::{Objects, fixture};

fn with_token_file(text: &str) -> Result<Authenticator, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let config = AuthenticatorConfig {
        token_file: Some(file.path().into()),
        anonymous: true,
        ..Default::default()
    };
    Authenticator::new(config).map_err(|error| error.to_string())
}

#[test]
fn a_bad_token_never_falls_back_to_anonymous() {
    let authenticator =
        with_token_file("\u{feff}one,alice,1,\"dev,ops\"\r\n\r\n \ntwo,bob,2\n,nobody,3").unwrap();
    let cases = [
        (
            Some("Bearer one"),
            Some("alice dev,ops,system:authenticated"),
        ),
        (Some("bearer two"), Some("bob system:authenticated")),
        (Some("Bearer on"), None),
        (
            Some("Bearer "),
            Some("system:anonymous system:unauthenticated"),
        ),
        (
            Some("Basic one"),
            Some("system:anonymous system:unauthenticated"),
        ),
        (None, Some("system:anonymous system:unauthenticated")),
    ];
    for (header, expected) in cases {
        let user = authenticator.authenticate(
            &PeerIdentity::default(),
            header.map(str::as_bytes),
            &Objects(vec![]),
        );
        assert_eq!(
            user.ok()
                .map(|user| format!("{} {}", user.name, user.groups.join(",")))
                .as_deref(),
            expected
        );
    }
    let closed = Authenticator::new(AuthenticatorConfig::default()).unwrap();
    assert_eq!(
        closed.authenticate(&PeerIdentity::default(), None, &Objects(vec![])),
        Err(Unauthenticated::NoCredentials)
    );
}

#[test]
fn a_bad_token_file_is_reported_by_line_and_without_its_tokens() {
    for text in [
        "a,b,c\n\nhunter2,alice\n",
        "a,b,c\n\nhunter2,alice,1,\"dev\nd,e,f\n",
    ] {
        let error = with_token_file(text).err().unwrap();
        assert!(
            error.contains("line 3") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

fn tokens(issuer: &str, signing_key: &[u8], others: &[Vec<u8>]) -> Arc<ServiceAccountTokens> {
    let limit = Some(Duration::from_secs(7200));
    Arc::new(
        ServiceAccountTokens::new(vec![issuer.to_owned()], vec![], signing_key, others, limit)
            .unwrap(),
    )
}

fn cluster() -> Objects {
    let object = |resource, name| json!({"resource": resource, "metadata": {"namespace": "ns", "name": name, "uid": "1"}});
    let mut objects = vec![
        object("serviceaccounts", "ci"),
        object("pods", "own"),
        object("pods", "other"),
        object("nodes", "n"),
    ];
    objects[1]["spec"] = json!({"serviceAccountName": "ci", "nodeName": "n"});
    Objects(objects)
}

fn request(tokens: &ServiceAccountTokens, spec: Value) -> Result<Value, u16> {
    let mut request = json!({"metadata": {}, "spec": spec});
    tokens
        .issue(&cluster().0[0], &mut request, &cluster())
        .map(|()| request)
        .map_err(|status| status.code)
}

fn review(
    tokens: Arc<ServiceAccountTokens>,
    token: &Value,
    audiences: Value,
    objects: &Objects,
) -> Value {
    let authenticator = Authenticator::new(AuthenticatorConfig {
        service_accounts: Some(tokens),
        ..Default::default()
    });
    futures::executor::block_on(
        authenticator
            .unwrap()
            .review_token(&json!({"token": token, "audiences": audiences}), objects),
    )
}

#[test]
fn a_token_needs_a_known_key_and_issuer() {
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
    let spare = rcgen::KeyPair::generate()
        .unwrap()
        .serialize_pem()
        .into_bytes();
    let cases = [
        (fixture("rsa-pkcs1"), fixture("rsa-ca")),
        (fixture("ec-sec1"), fixture("ec-sec1")),
        (
            pair.serialize_pem().into_bytes(),
            pair.public_key_pem().into_bytes(),
        ),
    ];
    for (private, public) in cases {
        let token =
            request(&tokens("here", &private, &[]), json!({})).unwrap()["status"]["token"].take();
        let accepts = |tokens, token: &Value| {
            review(tokens, token, json!([]), &cluster())["authenticated"] == true
        };
        assert!(accepts(tokens("here", &private, &[]), &token));
        assert!(accepts(tokens("here", &spare, &[public]), &token));
        assert!(!accepts(tokens("here", &spare, &[]), &token));
        assert!(!accepts(tokens("elsewhere", &private, &[]), &token));
        let unsigned = format!("{}.", token.as_str().unwrap().rsplit_once('.').unwrap().0);
        assert!(!accepts(tokens("here", &private, &[]), &json!(unsigned)));
    }
}

#[test]
fn a_token_holds_only_for_its_audience_time_and_objects() {
    let tokens = tokens("here", &fixture("ec-sec1"), &[]);
    let bound =
        |kind, name| json!({"boundObjectRef": {"apiVersion": "v1", "kind": kind, "name": name}});
    let keep: fn(&mut Vec<Value>) = |_| ();
    let cases = [
        (json!({"audiences": ["vault"]}), json!([]), keep, false),
        (
            json!({"audiences": ["vault"]}),
            json!(["other", "vault"]),
            keep,
            true,
        ),
        (json!({"expirationSeconds": -100}), json!([]), keep, false),
        (
            json!({}),
            json!([]),
            |objects| objects[0]["metadata"]["uid"] = json!("2"),
            false,
        ),
        (
            json!({}),
            json!([]),
            |objects| objects[0]["metadata"]["deletionTimestamp"] = json!("2001-01-01T00:00:00Z"),
            false,
        ),
        (
            bound("Pod", "own"),
            json!([]),
            |objects| objects.truncate(2),
            true,
        ),
        (
            bound("Pod", "own"),
            json!([]),
            |objects| objects.truncate(1),
            false,
        ),
        (
            bound("Node", "n"),
            json!([]),
            |objects| objects.truncate(2),
            false,
        ),
    ];
    for (index, (spec, audiences, change, expected)) in cases.into_iter().enumerate() {
        let issued = request(&tokens, spec).unwrap();
        let mut objects = cluster();
        change(&mut objects.0);
        let status = review(
            tokens.clone(),
            &issued["status"]["token"],
            audiences,
            &objects,
        );
        assert_eq!(
            status["authenticated"] == true,
            expected,
            "case {index}: {status}"
        );
    }

    let issued = request(&tokens, bound("Pod", "own")).unwrap();
    let user = review(
        tokens.clone(),
        &issued["status"]["token"],
        json!([]),
        &cluster(),
    )["user"]
        .take();
    assert_eq!(user["username"], "system:serviceaccount:ns:ci");
    assert_eq!(
        user["extra"]["authentication.kubernetes.io/node-name"],
        json!(["n"])
    );
    assert_eq!(request(&tokens, bound("Pod", "other")), Err(400));
    assert_eq!(request(&tokens, bound("Pod", "absent")), Err(404));
    assert_eq!(
        request(&tokens, json!({"expirationSeconds": 9000})).unwrap()["spec"]["expirationSeconds"],
        7200
    );
}

#[test]
fn a_legacy_token_holds_while_its_secret_holds_it() {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
    use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};

    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let random = ring::rand::SystemRandom::new();
    let mut claims = json!({"iss": "kubernetes/serviceaccount"});
    for (claim, value) in [
        ("namespace", "ns"),
        ("secret.name", "kept"),
        ("service-account.name", "ci"),
        ("service-account.uid", "1"),
    ] {
        claims[format!("kubernetes.io/serviceaccount/{claim}")] = value.into();
    }
    let signed = [json!({"alg": "ES256"}), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let key = EcdsaKeyPair::from_pkcs8(
        &ECDSA_P256_SHA256_FIXED_SIGNING,
        &pair.serialize_der(),
        &random,
    )
    .unwrap();
    let token = format!(
        "{signed}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(key.sign(&random, signed.as_bytes()).unwrap())
    );
    for (secret, held, expected) in [
        ("kept", &*token, json!("system:serviceaccount:ns:ci")),
        ("kept", "replaced", json!(null)),
        ("other", &token, json!(null)),
    ] {
        let mut objects = cluster();
        objects.0.push(json!({"resource": "secrets", "metadata": {"name": secret}, "data": {"token": BASE64_STANDARD.encode(held)}}));
        let status = review(
            tokens("here", pair.serialize_pem().as_bytes(), &[]),
            &json!(token),
            json!([]),
            &objects,
        );
        assert_eq!(status["user"]["username"], expected, "{secret} {held}");
    }
}
