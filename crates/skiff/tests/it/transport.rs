//! HTTP as clients of other languages use it: WebSockets, gzip, kept connections, and replies that are not read.

use std::io::Read;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::{SinkExt, StreamExt};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use skiff_callout::Credentials;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, Error, Message};

use crate::client::{Client, JSON, names};
use crate::peers::Peer;
use crate::programs::{Apiserver, Site, Store, eventually};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const ADMIN: (&str, &str) = ("authorization", "Bearer admin");
const ORIGIN: (&str, &str) = ("origin", "https://localhost");

type Connection = BufReader<TlsStream<TcpStream>>;

/// An HTTP/1.1 connection.
async fn connect(apiserver: &Apiserver) -> Connection {
    let config = skiff_callout::client_config(&Credentials {
        trusts_anyone: true,
        ..Credentials::default()
    })
    .unwrap();
    connect_with(config, apiserver).await
}

async fn connect_with(config: rustls::ClientConfig, apiserver: &Apiserver) -> Connection {
    let tcp = TcpStream::connect(apiserver.url.strip_prefix("https://").unwrap())
        .await
        .unwrap();
    let tls = TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), tcp);
    BufReader::new(tls.await.unwrap())
}

async fn send(connection: &mut Connection, text: &str) {
    connection.write_all(text.as_bytes()).await.unwrap();
    connection.flush().await.unwrap();
}

/// The status line and the headers of the next reply.
async fn read_head(connection: &mut Connection) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert!(
            connection.read_line(&mut head).await.unwrap() > 0,
            "the connection was closed"
        );
    }
    head
}

/// The same, for a reply whose body has a length and is passed over.
async fn read_reply(connection: &mut Connection) -> String {
    let head = read_head(connection).await;
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .unwrap();
    connection
        .read_exact(&mut vec![0; length.parse().unwrap()])
        .await
        .unwrap();
    head
}

async fn create_maps(apiserver: &Apiserver, count: usize, text: &str) {
    for number in 0..count {
        let map = json!({"metadata": {"name": format!("m{number}")}, "data": {"text": text}});
        apiserver.admin.ok(&format!("POST {MAPS}"), map).await;
    }
}

/// A watch, or the code of its refusal.
async fn websocket(
    apiserver: &Apiserver,
    query: &str,
    headers: &[(&str, &str)],
) -> Result<WebSocketStream<Connection>, u16> {
    websocket_at(apiserver, &format!("{MAPS}?watch=true{query}"), headers).await
}

async fn websocket_at(
    apiserver: &Apiserver,
    path: &str,
    headers: &[(&str, &str)],
) -> Result<WebSocketStream<Connection>, u16> {
    let request = ClientRequestBuilder::new(format!("wss://localhost{path}").parse().unwrap());
    let request = headers.iter().fold(request, |request, (name, value)| {
        request.with_header(*name, *value)
    });
    match tokio_tungstenite::client_async(request, connect(apiserver).await).await {
        Ok((socket, _)) => Ok(socket),
        Err(Error::Http(refusal)) => Err(refusal.status().as_u16()),
        Err(other) => panic!("{other}"),
    }
}

async fn next_event(socket: &mut WebSocketStream<Connection>) -> String {
    let Message::Text(text) = socket.next().await.unwrap().unwrap() else {
        panic!("JSON comes as text")
    };
    let event: Value = serde_json::from_str(&text).unwrap();
    format!(
        "{} {}",
        event["type"].as_str().unwrap(),
        event["object"]["metadata"]["name"].as_str().unwrap()
    )
}

#[tokio::test]
async fn a_watch_over_a_websocket_sends_one_message_for_each_event() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    create_maps(&apiserver, 2, "line\nbreak").await;

    let mut socket = websocket(&apiserver, "", &[ADMIN, ORIGIN]).await.unwrap();
    assert_eq!(
        [next_event(&mut socket).await, next_event(&mut socket).await],
        ["ADDED m0", "ADDED m1"]
    );
    socket.send(Message::Ping("alive?".into())).await.unwrap();
    assert_eq!(
        socket.next().await.unwrap().unwrap(),
        Message::Pong("alive?".into())
    );
    apiserver
        .admin
        .ok(&format!("DELETE {MAPS}/m1"), Value::Null)
        .await;
    assert_eq!(next_event(&mut socket).await, "DELETED m1");

    let protobuf = ("accept", "application/vnd.kubernetes.protobuf");
    let mut binary = websocket(&apiserver, "&timeoutSeconds=1", &[ADMIN, ORIGIN, protobuf])
        .await
        .unwrap();
    assert!(
        matches!(binary.next().await, Some(Ok(Message::Binary(event))) if event.starts_with(b"\x0a\x05ADDED"))
    );
    assert!(matches!(
        binary.next().await,
        Some(Ok(Message::Close(Some(_))))
    ));

    // A client that leaves takes its watch with it.
    drop(socket);
    eventually(async || {
        let metrics = apiserver.admin.text("/metrics").await;
        let open = metrics
            .lines()
            .find(|line| line.starts_with("apiserver_longrunning_requests{"))
            .unwrap();
        open.ends_with(" 0").then_some(()).ok_or(open.to_owned())
    })
    .await;
}

#[tokio::test]
async fn a_websocket_may_carry_its_token_in_a_subprotocol() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let token = |token| {
        format!(
            "base64url.bearer.authorization.k8s.io.{}",
            BASE64_URL_SAFE_NO_PAD.encode(token)
        )
    };

    let cases = [
        (format!("{}, base64.binary.k8s.io", token("admin")), None),
        (
            format!("{}, base64.binary.k8s.io", token("nobody")),
            Some(403),
        ),
        (
            format!("{}, base64.binary.k8s.io", token("unknown")),
            Some(401),
        ),
        (token("admin"), Some(401)),
        (format!("{0}, {0}, a", token("admin")), Some(401)),
        (format!("{}, a, b", token("admin")), Some(400)),
    ];
    for (protocols, refusal) in cases {
        let outcome = websocket(
            &apiserver,
            "",
            &[ORIGIN, ("sec-websocket-protocol", &protocols)],
        )
        .await;
        assert_eq!(outcome.err(), refusal, "{protocols}");
    }
    assert_eq!(
        websocket(&apiserver, "", &[ADMIN]).await.err(),
        Some(403),
        "without an Origin"
    );
}

#[tokio::test]
async fn only_large_replies_are_compressed_and_only_on_request() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    create_maps(&apiserver, 3, &"text ".repeat(120_000)).await;

    let cases = [
        (MAPS.to_owned(), "deflate, gzip", true),
        (format!("{MAPS}/m0"), "gzip", true),
        ("/openapi/v2".to_owned(), "gzip", true),
        (MAPS.to_owned(), "identity", false),
        ("/api/v1/namespaces".to_owned(), "gzip", false),
        (format!("{MAPS}?watch=true&timeoutSeconds=1"), "gzip", false),
    ];
    for (path, codings, is_compressed) in cases {
        let request = http::Request::get(&path).header("accept-encoding", codings);
        let response = apiserver.admin.send(request, Vec::new()).await;
        assert_eq!(
            response.headers().get("content-encoding").is_some(),
            is_compressed,
            "{path} {codings}"
        );

        if is_compressed {
            let mut text = String::new();
            flate2::read::GzDecoder::new(&response.body()[..])
                .read_to_string(&mut text)
                .unwrap();
            assert!(text == apiserver.admin.text(&path).await, "{path}");
        }
    }
}

#[tokio::test]
async fn a_connection_outlives_a_request_that_is_refused_before_its_body_is_read() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let mut connection = connect(&apiserver).await;

    let cases = [
        ("unknown", MAPS, 500_000, "401"),
        ("nobody", MAPS, 500_000, "403"),
        (
            "admin",
            "/api/v1/namespaces/default/nothings",
            500_000,
            "404",
        ),
        ("admin", MAPS, 4_000_000, "413"),
    ];
    for (token, path, length, code) in cases {
        let head = format!(
            "POST {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}"
        );
        send(
            &mut connection,
            &format!("{head}\r\n\r\n{}", " ".repeat(length)),
        )
        .await;
        assert_eq!(read_reply(&mut connection).await[9..12], *code);
    }

    // This body is never sent, so the client must hear that the connection ends.
    send(
        &mut connection,
        &format!(
            "POST {MAPS} HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
        ),
    )
    .await;
    let refusal = read_reply(&mut connection).await;
    assert!(
        refusal.starts_with("HTTP/1.1 403") && refusal.contains("connection: close"),
        "{refusal}"
    );
}

#[tokio::test]
async fn lists_that_one_user_does_not_read_shut_out_no_other() {
    let site = Site::new(Store::Embedded).await;
    std::fs::write(
        site.folder.path().join("tokens.csv"),
        "admin,admin,1,system:masters\nidle,idle,2\nbusy,busy,3\n",
    )
    .unwrap();
    let apiserver = site.apiserver(&["--authorization-mode=AlwaysAllow"]).await;
    create_maps(&apiserver, 9, &"text ".repeat(200_000)).await;

    let unread = futures::future::join_all((0..60).map(async |_| {
        let mut connection = connect(&apiserver).await;
        send(
            &mut connection,
            &format!("GET {MAPS} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer idle\r\n\r\n"),
        )
        .await;
        (read_head(&mut connection).await, connection)
    }));
    let unread = unread.await;
    assert!(
        unread
            .iter()
            .all(|(head, _)| head.starts_with("HTTP/1.1 200"))
    );

    let other = Client::new(&apiserver.url, Some("busy"));
    assert_eq!(names(&other.get(MAPS).await).len(), 9);
}

#[tokio::test]
async fn the_health_checks_have_metrics_of_their_own() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    for _ in 0..2 {
        apiserver
            .admin
            .raw("GET /readyz", JSON, "*/*", Vec::new())
            .await;
    }

    let metrics = apiserver.admin.text("/metrics/slis").await;
    assert!(
        metrics.contains("kubernetes_healthcheck{name=\"etcd\",type=\"readyz\"} 1\n"),
        "{metrics}"
    );
    assert!(metrics.contains(
        "kubernetes_healthchecks_total{name=\"ping\",status=\"success\",type=\"readyz\"} 2\n"
    ));
    assert!(!metrics.contains("apiserver_"));
}

#[tokio::test]
async fn a_handshake_takes_p384_only_from_a_client_that_has_no_faster_curve() {
    use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};

    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let mut roots = rustls::RootCertStore::empty();
    let authority =
        CertificateDer::from_pem_file(site.folder.path().join("apiserver.crt")).unwrap();
    roots.add(authority).unwrap();

    for (offered, expected) in [
        (vec![X25519, SECP256R1, SECP384R1], X25519),
        (vec![SECP384R1, SECP256R1], SECP256R1),
        (vec![SECP384R1], SECP384R1),
    ] {
        let mut provider = Arc::unwrap_or_clone(skiff_callout::crypto_provider());
        provider.kx_groups = offered;
        let config = rustls::ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots.clone())
            .with_no_client_auth();

        let connection = connect_with(config, &apiserver).await;
        let (_, session) = connection.get_ref().get_ref();
        let chosen = session.negotiated_key_exchange_group().unwrap();
        assert_eq!(chosen.name(), expected.name());
    }
}

#[tokio::test]
async fn a_log_comes_over_a_websocket_in_the_subprotocol_that_is_asked_for() {
    let site = Site::new(Store::Embedded).await;
    let kubelet = Peer::start("localhost", async |_| http::Response::new("alive\n".into())).await;
    let flags = ["--disable-admission-plugins=ServiceAccount"];
    let apiserver = site.apiserver(&flags).await;

    let status = json!({
        "addresses": [{"type": "Hostname", "address": "localhost"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port}},
    });
    let node = json!({"metadata": {"name": "a"}, "status": status});
    apiserver.admin.ok("POST /api/v1/nodes", node).await;
    let spec = json!({"nodeName": "a", "containers": [{"name": "a", "image": "a"}]});
    let pod = json!({"metadata": {"name": "a"}, "spec": spec});
    let pods = "/api/v1/namespaces/default/pods";
    apiserver.admin.ok(&format!("POST {pods}"), pod).await;

    let log = format!("{pods}/a/log");
    let binary = [Message::binary(""), Message::binary("alive\n")];
    let base64 = [Message::text(""), Message::text("YWxpdmUK")];
    for (offer, expected) in [
        ("binary.k8s.io", binary),
        ("other,base64.binary.k8s.io", base64),
    ] {
        let headers = [ADMIN, ("sec-websocket-protocol", offer)];
        let socket = websocket_at(&apiserver, &log, &headers).await.unwrap();
        let messages: Vec<_> = socket.take(3).map(Result::unwrap).collect().await;
        assert_eq!(messages[..2], expected);
        assert!(messages[2].is_close());
    }

    let headers = [ADMIN, ("sec-websocket-protocol", "other")];
    let refusal = websocket_at(&apiserver, &log, &headers).await.err();
    assert_eq!(refusal, Some(403));
}
