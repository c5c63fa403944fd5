//! Servers that redirect.

use std::sync::{Arc, Mutex};

use http::header::{AUTHORIZATION, LOCATION};

use super::*;

/// It sends every request on to `prefix` and its own path, but passes those under `/moved` to the apiserver.
async fn redirecting(target: &Target, code: u16, prefix: String) -> Peer {
    let admin = target.server.admin.clone();
    let answer = move |request: Request<Bytes>| {
        let admin = admin.clone();
        let moved = Response::builder()
            .status(code)
            .header(LOCATION, format!("{prefix}{}", request.uri()));
        async move {
            match request.uri().to_string().strip_prefix("/moved") {
                Some(path)
                    if request
                        .headers()
                        .get(AUTHORIZATION)
                        .is_some_and(|it| it == "Bearer admin") =>
                {
                    forward(&admin, path, &request).await
                }
                Some(_) => Response::builder().status(401).body(String::new()).unwrap(),
                None => moved.body(String::new()).unwrap(),
            }
        }
    };
    Peer::start("127.0.0.1", answer).await
}

fn way_to(peer: &Peer) -> Value {
    json!({"server": format!("https://127.0.0.1:{}", peer.port), "insecure-skip-tls-verify": true})
}

#[tokio::test]
async fn redirects_within_a_server_are_followed_with_credentials() {
    let target = Target::start().await;
    let admin = json!({"token": "admin"});

    for (code, commands) in [
        (301, &[WHY][..]),
        (302, &[WHY]),
        (303, &[WHY]),
        (307, &[WHY, BENCH]),
        (308, &[BENCH]),
    ] {
        let peer = redirecting(&target, code, "/moved".into()).await;
        target.use_way(&way_to(&peer), &admin);
        target
            .assert_reached(&code.to_string(), commands, &[])
            .await;
    }

    // After 303 a write becomes a GET, and so makes nothing.
    for (code, rules) in [(303, 0), (307, 1)] {
        let peer = redirecting(&target, code, "/moved".into()).await;
        target.use_way(&way_to(&peer), &admin);
        let added = target
            .skiff("fault add --fail=429 --verb=get --resource=secrets", &[])
            .await;
        let listed: Value =
            serde_json::from_str(&target.skiff("fault list -o json", &[]).await.unwrap()).unwrap();
        assert_eq!(
            listed["items"].as_array().unwrap().len(),
            rules,
            "{code}: {added:?}"
        );
    }

    let endless = redirecting(&target, 302, "/again".into()).await;
    target.use_way(&way_to(&endless), &admin);
    assert!(
        target
            .skiff(WHY, &[])
            .await
            .unwrap_err()
            .contains("stopped after 10 redirects")
    );
}

#[tokio::test]
async fn another_server_is_reached_and_gets_no_credentials() {
    let target = Target::start().await;
    let seen = Arc::<Mutex<Vec<bool>>>::default();
    let admin = target.server.admin.clone();
    let log = seen.clone();
    let open = Peer::start("127.0.0.1", move |request| {
        log.lock()
            .unwrap()
            .push(request.headers().contains_key(AUTHORIZATION));
        let admin = admin.clone();
        async move { forward(&admin, &request.uri().to_string(), &request).await }
    })
    .await;

    let to_open = redirecting(&target, 307, format!("https://127.0.0.1:{}", open.port)).await;
    for user in [
        json!({"token": "admin"}),
        json!({"username": "me", "password": "p@ss"}),
    ] {
        target.use_way(&way_to(&to_open), &user);
        target.skiff(WHY, &[]).await.unwrap();
        let seen = std::mem::take(&mut *seen.lock().unwrap());
        assert!(
            !seen.is_empty() && !seen.contains(&true),
            "{user}: {seen:?}"
        );
    }

    // The apiserver would let this certificate in.
    let to_apiserver = redirecting(&target, 307, target.server.url.clone()).await;
    let dana = json!({"client-certificate": format!("{KEYS}/test-ec-version-1.pem"), "client-key": format!("{KEYS}/test-ec-sec1.pem")});
    target.use_way(&way_to(&to_apiserver), &dana);
    let complaint = target.skiff(WHY, &[]).await.unwrap_err();
    assert!(
        complaint.contains(&format!("redirected to {}", target.server.url)),
        "{complaint}"
    );

    // Its certificate is checked like the first one's.
    let trusting = json!({"server": way_to(&to_open)["server"], "certificate-authority-data": to_open.ca_bundle});
    target.use_way(&trusting, &json!({}));
    assert!(
        target
            .skiff(WHY, &[])
            .await
            .unwrap_err()
            .contains("certificate")
    );

    // Nobody has agreed to load whatever is behind a `kubectl proxy`.
    let (_process, port) = target.kubectl_proxy().await;
    let to_proxy = redirecting(&target, 307, format!("http://127.0.0.1:{port}")).await;
    target.use_way(&way_to(&to_proxy), &json!({"token": "admin"}));
    target
        .assert_reached("to plain HTTP", &EVERY_COMMAND, &[])
        .await;
    assert!(
        target
            .skiff(&BENCH.replace(" --yes", ""), &[])
            .await
            .unwrap_err()
            .contains("nobody has confirmed")
    );
}
