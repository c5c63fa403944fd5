//! Service-account tokens: issuing them for a TokenRequest, and checking them against the objects they are bound to.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use skiff_identity::user::{CREDENTIAL_ID, User, service_account_groups, service_account_name};
use skiff_meta::time::{self, Timestamp};
use skiff_meta::{GroupResource, Status};
use skiff_schema::{Cursor, PlainEditor};
use skiff_value::{Value, json};

use super::jwt::{self, PublicKey, Signer};
use crate::error::{ConfigError, Unauthenticated};
use crate::json::{strings, text};

/// The claim that holds Kubernetes' own.
const PRIVATE: &str = "kubernetes.io";
/// Of the tokens that are kept in Secrets and never expire.
const LEGACY_ISSUER: &str = "kubernetes/serviceaccount";
/// Allowed for clock skew, and for an object to finish terminating.
const LEEWAY_SECONDS: i64 = 60;
const DEFAULT_SECONDS: i64 = 3600;

/// Looks up what a token can be bound to.
pub trait BoundObjects {
    /// An object of `serviceaccounts`, `pods`, `secrets` or `nodes`. A node's namespace is empty.
    fn find(&self, resource: &str, namespace: &str, name: &str) -> Option<Value>;
}

/// Issues and verifies service-account tokens.
pub struct ServiceAccountTokens {
    /// The first signs new tokens; all are accepted.
    issuers: Vec<String>,
    api_audiences: Vec<String>,
    signer: Signer,
    keys: Vec<PublicKey>,
    max_seconds: i64,
}

impl ServiceAccountTokens {
    /// The API's audiences default to the issuers. Tokens of the signing key are accepted, and those of every public
    /// key, certificate and private key in `verification_pems`.
    pub fn new(
        issuers: Vec<String>,
        api_audiences: Vec<String>,
        signing_key_pem: &[u8],
        verification_pems: &[Vec<u8>],
        max_expiration: Option<Duration>,
    ) -> Result<Self, ConfigError> {
        if issuers.is_empty() || issuers.iter().any(String::is_empty) {
            return Err(ConfigError::NoIssuer);
        }

        let signer = Signer::new(signing_key_pem).map_err(ConfigError::SigningKey)?;
        let mut keys = vec![signer.public.clone()];
        for (file, pem) in (1..)
            .zip(verification_pems)
            .filter(|(_, pem)| *pem != signing_key_pem)
        {
            keys.extend(
                PublicKey::all_in(pem).map_err(|why| ConfigError::VerificationKey { file, why })?,
            );
        }

        let max_seconds = max_expiration
            .and_then(|limit| i64::try_from(limit.as_secs()).ok())
            .filter(|limit| *limit > 0);
        let api_audiences = if api_audiences.is_empty() {
            issuers.clone()
        } else {
            api_audiences
        };
        Ok(Self {
            issuers,
            api_audiences,
            signer,
            keys,
            max_seconds: max_seconds.unwrap_or(i64::MAX),
        })
    }

    /// The JSON Web Key Set with which others can check tokens.
    pub fn key_set(&self) -> Value {
        json!({"keys": self.keys.iter().map(PublicKey::to_jwk).collect::<Value>()})
    }

    /// The OpenID discovery document. Only an `https://` issuer has one.
    pub fn discovery(&self, key_set_url: &str) -> Option<Value> {
        let algorithms: BTreeSet<_> = self
            .keys
            .iter()
            .map(|key| text(&key.to_jwk()["alg"]).to_owned())
            .collect();
        Some(json!({
            "issuer": self.issuers.first().filter(|issuer| issuer.starts_with("https://"))?,
            "jwks_uri": key_set_url,
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": algorithms,
        }))
    }

    pub(crate) fn issuers(&self) -> &[String] {
        &self.issuers
    }

    pub(crate) fn api_audiences(&self) -> &[String] {
        &self.api_audiences
    }

    /// Answers a valid, defaulted TokenRequest: fills in its metadata, audiences and status.
    pub fn issue(
        &self,
        service_account: &Value,
        request: &mut Value,
        objects: &dyn BoundObjects,
    ) -> Result<(), Status> {
        let mut request = PlainEditor::of(request, "authentication.v1.TokenRequest");
        if !request.at("spec").value().is_object() {
            return Err(Status::bad_request("a TokenRequest needs a spec"));
        }

        let account = Cursor::metadata(service_account);
        let namespace = account.get("namespace").str();
        let name = account.get("name").str();
        let mut private =
            json!({"namespace": namespace, "serviceaccount": reference(service_account)});
        if let Some(wanted) = request.at("spec.boundObjectRef").if_set() {
            bind(&mut private, wanted, account, objects)?;
        }

        if request.at("spec.audiences").len() == 0 {
            request.set("spec.audiences", json!(self.api_audiences));
        }
        let seconds = request.at("spec.expirationSeconds").opt_int();
        let seconds = seconds.unwrap_or(DEFAULT_SECONDS).min(self.max_seconds);
        request.set("spec.expirationSeconds", seconds);

        let now = Timestamp::now();
        let expiry = Timestamp::from_second(now.as_second().saturating_add(seconds))
            .map_err(Status::bad_request)?;
        let claims = json!({
            "iss": self.issuers.first(),
            "sub": service_account_name(namespace, name),
            "aud": request.at("spec.audiences").value(),
            "iat": now.as_second(),
            "nbf": now.as_second(),
            "exp": expiry.as_second(),
            "jti": uuid::Uuid::new_v4().to_string(),
            PRIVATE: private,
        });
        let token = self
            .signer
            .sign(&claims)
            .ok_or_else(|| Status::internal("failed to sign the token"))?;

        request.set("status.token", token);
        request.set("status.expirationTimestamp", time::format(expiry));
        if request.at("metadata").is_set() {
            request.set("metadata.name", name);
            request.set("metadata.namespace", namespace);
            request.set("metadata.creationTimestamp", time::format(now));
        }
        Ok(())
    }

    /// The token's user and audiences.
    pub(crate) fn verify(
        &self,
        token: &[u8],
        objects: &dyn BoundObjects,
    ) -> Result<(User, Vec<String>), Unauthenticated> {
        let claims = jwt::verify(token, &self.keys).ok_or(Unauthenticated::UnknownToken)?;
        if claims["iss"] == LEGACY_ISSUER {
            return Ok((
                legacy_user(token, &claims, objects)?,
                self.api_audiences.clone(),
            ));
        }

        if !self.issuers.iter().any(|issuer| claims["iss"] == **issuer) {
            return Err(Unauthenticated::UnknownToken);
        }
        let now = Timestamp::now().as_second();
        let expired = claims["exp"]
            .as_i64()
            .is_none_or(|end| end < now - LEEWAY_SECONDS);
        if expired
            || claims["nbf"]
                .as_i64()
                .is_some_and(|start| start > now + LEEWAY_SECONDS)
        {
            return Err(Unauthenticated::Expired);
        }

        check_bindings(&claims[PRIVATE], objects)?;
        let audiences = claims["aud"]
            .as_str()
            .map_or_else(|| strings(&claims["aud"]), |one| vec![one.to_owned()]);
        Ok((user(&claims), audiences))
    }
}

/// A legacy token holds for as long as its Secret holds it and its account exists.
fn legacy_user(
    token: &[u8],
    claims: &Value,
    objects: &dyn BoundObjects,
) -> Result<User, Unauthenticated> {
    let claim = |name: &str| text(&claims[format!("kubernetes.io/serviceaccount/{name}")]);
    let namespace = claim("namespace");
    let name = claim("service-account.name");
    let uid = claim("service-account.uid");

    let live = |resource, name| {
        objects
            .find(resource, namespace, name)
            .filter(|object| !Cursor::metadata(object).get("deletionTimestamp").is_set())
    };
    let holds_it = |secret: &Value| {
        let secret = Cursor::of(secret, "core.v1.Secret");
        let digest = |bytes: &[u8]| ring::digest::digest(&ring::digest::SHA256, bytes);
        let held = BASE64_STANDARD
            .decode(secret.get("data").key("token").str())
            .unwrap_or_default();
        let labels = secret.at("metadata.labels");
        // Digests are compared, so that the time taken tells nothing about the token.
        digest(&held).as_ref() == digest(token).as_ref()
            && !labels
                .key("kubernetes.io/legacy-token-invalid-since")
                .is_set()
    };

    live("secrets", claim("secret.name"))
        .filter(holds_it)
        .ok_or(Unauthenticated::Invalidated("secrets"))?;
    live("serviceaccounts", name)
        .filter(|account| *Cursor::metadata(account).get("uid").value() == uid)
        .ok_or(Unauthenticated::Invalidated("serviceaccounts"))?;
    Ok(user(
        &json!({PRIVATE: {"namespace": namespace, "serviceaccount": {"name": name, "uid": uid}}}),
    ))
}

fn reference(object: &Value) -> Value {
    let metadata = Cursor::metadata(object);
    json!({"name": metadata.get("name").value(), "uid": metadata.get("uid").value()})
}

/// Adds the claims for the object that a token is to be bound to. `account` is its account's metadata.
fn bind(
    private: &mut Value,
    wanted: Cursor,
    account: Cursor,
    objects: &dyn BoundObjects,
) -> Result<(), Status> {
    let account_namespace = account.get("namespace").str();
    let account_name = account.get("name").str();
    let api_version = wanted.get("apiVersion").str();
    let kind = wanted.get("kind").str();
    let name = wanted.get("name").str();

    let (claim, resource, namespace) = match (api_version.contains('/'), kind) {
        (false, "Pod") => ("pod", "pods", account_namespace),
        (false, "Secret") => ("secret", "secrets", account_namespace),
        (false, "Node") => ("node", "nodes", ""),
        _ => {
            return Err(Status::bad_request(format!(
                "cannot bind token to object of type {api_version}, Kind={kind}"
            )));
        }
    };

    let object = objects.find(resource, namespace, name);
    let object = object.ok_or_else(|| Status::not_found(GroupResource("", resource), name))?;
    if kind == "Pod" {
        let spec = Cursor::of(&object, "core.v1.Pod").get("spec");
        if spec.get("serviceAccountName").opt_str() != Some(account_name) {
            let why = format!(
                "cannot bind token for serviceaccount {account_name:?} to a pod that runs as another"
            );
            return Err(Status::bad_request(why));
        }
        if let Some(node) = spec.get("nodeName").opt_str() {
            private["node"] = objects
                .find("nodes", "", node)
                .map_or_else(|| json!({"name": node}), |node| reference(&node));
        }
    }

    let uid = wanted.get("uid").str();
    if !uid.is_empty() && Cursor::metadata(&object).get("uid").str() != uid {
        let why = format!(
            "the UID in the bound object reference ({uid}) does not match the UID in record"
        );
        return Err(Status::conflict(GroupResource("", kind), name, why));
    }

    private[claim] = reference(&object);
    Ok(())
}

fn check_bindings(private: &Value, objects: &dyn BoundObjects) -> Result<(), Unauthenticated> {
    // A token's own times are real, but a deletion's is the cluster's.
    let now = skiff_clock::now().as_second();
    let check = |claim: &str, resource: &'static str, namespace: &str| {
        let is_alive = |object: Value| {
            let metadata = Cursor::metadata(&object);
            let deleted = metadata.get("deletionTimestamp").time();
            *metadata.get("uid").value() == private[claim]["uid"]
                && deleted.is_none_or(|deleted| deleted.as_second() >= now - LEEWAY_SECONDS)
        };
        let alive = objects
            .find(resource, namespace, text(&private[claim]["name"]))
            .is_some_and(is_alive);
        if alive {
            Ok(())
        } else {
            Err(Unauthenticated::Invalidated(resource))
        }
    };

    let has = |claim: &str| !private[claim].is_null();
    let namespace = text(&private["namespace"]);
    check("serviceaccount", "serviceaccounts", namespace)?;
    if has("secret") {
        check("secret", "secrets", namespace)?;
    }
    // A pod's token names its node for information only.
    match (has("pod"), has("node")) {
        (true, _) => check("pod", "pods", namespace),
        (false, true) => check("node", "nodes", ""),
        (false, false) => Ok(()),
    }
}

fn user(claims: &Value) -> User {
    let private = &claims[PRIVATE];
    let namespace = text(&private["namespace"]);
    let account = &private["serviceaccount"];
    let mut user = User {
        name: service_account_name(namespace, text(&account["name"])),
        uid: text(&account["uid"]).to_owned(),
        groups: service_account_groups(namespace),
        ..User::default()
    };

    user.extra.extend(
        claims["jti"]
            .as_str()
            .map(|id| (CREDENTIAL_ID.to_owned(), vec![format!("JTI={id}")])),
    );

    for (claim, part) in [
        ("pod", "name"),
        ("pod", "uid"),
        ("node", "name"),
        ("node", "uid"),
    ] {
        if let Some(value) = private[claim][part]
            .as_str()
            .filter(|value| !value.is_empty())
        {
            user.extra.insert(
                format!("authentication.kubernetes.io/{claim}-{part}"),
                vec![value.to_owned()],
            );
        }
    }
    user.with_authentication_group()
}
