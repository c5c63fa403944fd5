//! The `oidc` auth-provider, with an issuer whose refresh tokens work once.

use std::sync::Mutex;

use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::*;

const FAR_OFF: i64 = 9_999_999_999;

fn id_token(expiry: i64) -> String {
    format!(
        "e30.{}.c2ln",
        BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string())
    )
}

/// An issuer, and a gateway to the apiserver that takes its ID tokens.
struct Issuer {
    peer: Peer,
    state: Arc<Mutex<State>>,
}

struct State {
    /// The one good refresh token is `refresh-` and this number.
    renewals: usize,
    /// Of the ID tokens that it gives. Without it, it gives none.
    expiry: Option<i64>,
    /// The `Authorization` by which it knows the client. Without it, the form must name the client.
    login: Option<&'static str>,
}

impl Issuer {
    async fn start(target: &Target, login: Option<&'static str>) -> Self {
        let state = Arc::new(Mutex::new(State {
            renewals: 0,
            expiry: Some(FAR_OFF),
            login,
        }));
        let shared = state.clone();
        let admin = target.server.admin.clone();

        let answer = move |request: Request<Bytes>| {
            let answer = shared.lock().unwrap().answer(&request);
            let admin = admin.clone();
            async move {
                let Some((code, body)) = answer else {
                    return forward(&admin, &request.uri().to_string(), &request).await;
                };
                Response::builder()
                    .status(code)
                    .header("content-type", JSON)
                    .body(body.to_string())
                    .unwrap()
            }
        };
        Self {
            peer: Peer::start("127.0.0.1", answer).await,
            state,
        }
    }

    fn renewals(&self) -> usize {
        self.state.lock().unwrap().renewals
    }

    /// Writes the file `way`, with an expired ID token.
    fn log_in(&self, target: &Target, more: Value) {
        let url = format!("https://127.0.0.1:{}", self.peer.port);
        let settings = json!({
            "idp-issuer-url": format!("{url}/"), "idp-certificate-authority-data": self.peer.ca_bundle, "client-id": "a b",
            "id-token": id_token(1), "refresh-token": format!("refresh-{}", self.renewals()),
        });
        let user = json!({"auth-provider": {"name": "oidc", "config": with(settings, more)}});
        target.use_way(
            &json!({"server": url, "insecure-skip-tls-verify": true}),
            &user,
        );
    }
}

impl State {
    /// `None` lets the request through.
    fn answer(&mut self, request: &Request<Bytes>) -> Option<(u16, Value)> {
        let header = |name| {
            request
                .headers()
                .get(name)
                .map(|value| value.to_str().unwrap())
        };
        let has = |pair: &str| {
            str::from_utf8(request.body())
                .unwrap()
                .split('&')
                .any(|given| given == pair)
        };

        Some(match request.uri().path() {
            "/.well-known/openid-configuration" => (
                200,
                json!({"token_endpoint": format!("https://{}/token", header("host").unwrap())}),
            ),
            "/token"
                if header("authorization") != self.login
                    || self.login.is_none() && !has("client_id=a+b") =>
            {
                (401, json!({"error": "invalid_client"}))
            }
            "/token"
                if has("grant_type=refresh_token")
                    && has(&format!("refresh_token=refresh-{}", self.renewals)) =>
            {
                self.renewals += 1;
                let next = format!("refresh-{}", self.renewals);
                (
                    200,
                    json!({"access_token": "a", "id_token": self.expiry.map(id_token), "refresh_token": next}),
                )
            }
            "/token" => (
                400,
                json!({"error": "invalid_grant", "error_description": "swordfish"}),
            ),
            _ if header("authorization") == Some(&format!("Bearer {}", id_token(self.expiry?))) => {
                return None;
            }
            _ => (401, json!({})),
        })
    }
}

#[tokio::test]
async fn an_expired_token_is_renewed_once_and_kubectl_goes_on_from_the_saved_ones() {
    let target = Target::start().await;

    // The login is `a+b:s%26`.
    for (login, more) in [
        (None, json!({})),
        (
            Some("Basic YStiOnMlMjY="),
            json!({"client-secret": "s&", "id-token": ""}),
        ),
    ] {
        let issuer = Issuer::start(&target, login).await;
        issuer.log_in(&target, more);
        target.skiff(BENCH, &[]).await.unwrap();
        target.assert_reached("a fresh token", &[WHY], &[]).await;
        assert_eq!(issuer.renewals(), 1);

        // Each needs the refresh token that the other has saved.
        let expire = format!(
            "config set-credentials a --auth-provider-arg=id-token={}",
            id_token(1)
        );
        target.run("kubectl", &expire, &[]).await.unwrap();
        target.assert_reached("renewed by kubectl", &[], &[]).await;
        target.run("kubectl", &expire, &[]).await.unwrap();
        target.skiff(WHY, &[]).await.unwrap();
        assert_eq!(issuer.renewals(), 3);
    }
}

#[tokio::test]
async fn tokens_are_saved_in_the_users_own_file_and_nothing_else_changes() {
    let target = Target::start().await;
    let issuer = Issuer::start(&target, None).await;
    issuer.log_in(&target, json!({}));

    let mut whole: Value =
        serde_json::from_slice(&fs::read(target.folder().join("way")).unwrap()).unwrap();
    let other = json!({"name": "yes", "user": {"tokenFile": "relative", "token": "0123", "as": "a: #b\nc"}});
    whole["users"].as_array_mut().unwrap().push(other);
    whole["extensions"] = json!([{"name": "e", "extension": {"on": "no", "list": [1, "1"]}}]);
    target.write("way", whole.to_string());
    target.write("first", "# Untouched\ncurrent-context: a\n");
    let view = async || {
        target
            .run("kubectl", "config view --raw -o json", &[])
            .await
            .unwrap()
    };
    let before = view().await;

    target
        .skiff(WHY, &[("KUBECONFIG", "first:way")])
        .await
        .unwrap();
    assert_eq!(
        view().await,
        before
            .replace("refresh-0", "refresh-1")
            .replace(&id_token(1), &id_token(FAR_OFF))
    );
    assert!(
        fs::read_to_string(target.folder().join("first"))
            .unwrap()
            .starts_with("# Untouched")
    );
    assert!(!target.folder().join("way.lock").exists());
}

#[tokio::test]
async fn no_rotation_is_lost_when_tokens_expire_at_once_or_do_not_come() {
    let target = Target::start().await;
    let issuer = Issuer::start(&target, None).await;
    issuer.log_in(&target, json!({}));

    issuer.state.lock().unwrap().expiry = Some(2);
    target.skiff(WHY, &[]).await.unwrap();
    assert!(issuer.renewals() > 1);

    issuer.state.lock().unwrap().expiry = None;
    assert!(
        target
            .skiff(WHY, &[])
            .await
            .unwrap_err()
            .contains("no id_token")
    );

    // As a kubectl that crashed leaves it.
    target.write("way.lock", "");
    issuer.state.lock().unwrap().expiry = Some(FAR_OFF);
    target.skiff(WHY, &[]).await.unwrap();
    assert!(
        fs::read_to_string(target.folder().join("way"))
            .unwrap()
            .contains(&format!("refresh-{}", issuer.renewals()))
    );
}

#[tokio::test]
async fn a_renewal_that_fails_says_why_and_quotes_no_token() {
    let target = Target::start().await;
    let issuer = Issuer::start(&target, None).await;
    let stranger = Issuer::start(&target, None).await;

    for (more, says) in [
        (json!({"refresh-token": "swordfish"}), "invalid_grant"),
        (json!({"refresh-token": ""}), "no refresh-token"),
        (
            json!({"idp-certificate-authority-data": stranger.peer.ca_bundle}),
            "cannot reach its issuer",
        ),
    ] {
        issuer.log_in(&target, more);
        let complaint = target.skiff(WHY, &[]).await.unwrap_err();
        assert!(
            complaint.contains(says) && !complaint.contains("sword"),
            "{complaint}"
        );
    }
    assert_eq!(issuer.renewals(), 0);
}
