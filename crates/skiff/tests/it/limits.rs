//! Each stated limit, against an apiserver that the kernel ends if it takes too much memory or CPU time.

use kube::client::ConfigExt;
use rlimit::Resource;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::client::{JSON, names, version};
use crate::programs::{Apiserver, PATIENCE, Site, Store, eventually};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const JSON_PATCH: &str = "application/json-patch+json";
const HEADERS: u8 = 1;
const RESET: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;

async fn capped(site: &Site, flags: &[&str]) -> Apiserver {
    let apiserver = site.apiserver(flags).await;
    let process = apiserver.process.id().unwrap().cast_signed();
    // The allocator reserves 1 GiB at start, and may not reserve another.
    for (resource, most) in [(Resource::DATA, 1536 << 20), (Resource::CPU, 60)] {
        rlimit::prlimit(process, resource, Some((most, most)), None).unwrap();
    }
    apiserver
}

async fn dial(apiserver: &Apiserver, protocol: &str) -> TlsStream<TcpStream> {
    let mut config = kube::Config::new(apiserver.url.parse().unwrap());
    config.accept_invalid_certs = true;
    let mut tls = config.rustls_client_config().unwrap();
    tls.alpn_protocols = vec![protocol.into()];
    let socket = TcpStream::connect(apiserver.url.trim_start_matches("https://"))
        .await
        .unwrap();
    TlsConnector::from(std::sync::Arc::new(tls))
        .connect("localhost".try_into().unwrap(), socket)
        .await
        .unwrap()
}

/// Sends an administrator's HTTP/1.1 request, and reads no more than the status code.
pub(crate) async fn begin(
    apiserver: &Apiserver,
    request: &str,
    rest: &str,
) -> (u16, TlsStream<TcpStream>) {
    let mut stream = dial(apiserver, "http/1.1").await;
    let mut line = [0; 12];
    let text = format!("{request} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer admin\r\n{rest}");
    // The refusal may come before all is sent.
    let _ = stream.write_all(text.as_bytes()).await;
    let _ = stream.flush().await;
    timeout(PATIENCE, stream.read_exact(&mut line))
        .await
        .unwrap()
        .unwrap();
    (str::from_utf8(&line[9..]).unwrap().parse().unwrap(), stream)
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [
        &(payload.len() as u32).to_be_bytes()[1..],
        &[kind, flags],
        &stream.to_be_bytes(),
        payload,
    ]
    .concat()
}

/// An administrator's GET, in HPACK's literal forms.
fn get_frame(stream: u32, path: &str) -> Vec<u8> {
    let block = [
        b"\x82\x87\x04",
        &[path.len() as u8][..],
        path.as_bytes(),
        b"\x0f\x08\x0cBearer admin",
    ]
    .concat();
    frame(HEADERS, 5, stream, &block)
}

/// Sends `frames` on a new connection, and returns the stream and payload of the first frame of `kind` that comes back.
async fn answer_to(apiserver: &Apiserver, frames: Vec<u8>, kind: u8) -> (u32, Vec<u8>) {
    let (mut reader, mut writer) = tokio::io::split(dial(apiserver, "h2").await);
    let all = [
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
        frame(SETTINGS, 0, 0, &[]),
        frames,
    ]
    .concat();
    let _ = writer.write_all(&all).await;
    let _ = writer.flush().await;
    loop {
        let mut head = [0; 9];
        timeout(PATIENCE, reader.read_exact(&mut head))
            .await
            .unwrap()
            .unwrap();
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        reader.read_exact(&mut payload).await.unwrap();
        if head[3] == kind {
            return (
                u32::from_be_bytes([head[5], head[6], head[7], head[8]]),
                payload,
            );
        }
    }
}

#[tokio::test]
async fn a_request_over_a_limit_is_told_which_and_changes_nothing() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = capped(&site, &[]).await;
    let admin = &apiserver.admin;
    let stored = admin
        .ok(
            &format!("POST {MAPS}"),
            json!({"metadata": {"name": "a"}, "data": {"k": "v"}}),
        )
        .await;
    let hundred = format!("[{}]", ["0"; 100].join(","));
    let expression =
        format!("{hundred}.all(a, {hundred}.all(b, {hundred}.all(c, {hundred}.all(d, a == d))))");
    let rule = json!({"operations": ["DELETE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]});
    for (plural, spec) in [
        (
            "policies",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]}),
        ),
        (
            "policybindings",
            json!({"policyName": "dear", "validationActions": ["Deny"]}),
        ),
    ] {
        let request =
            format!("POST /apis/admissionregistration.k8s.io/v1/validatingadmission{plural}");
        admin
            .ok(
                &request,
                json!({"metadata": {"name": "dear"}, "spec": spec}),
            )
            .await;
    }

    let aliases: String = (1..40)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    let long_aliases = format!(
        "a: &a {}\nb: [{}]",
        "x".repeat(1 << 20),
        ["*a"; 5000].join(",")
    );
    let doubling: Value = (0..60)
        .map(|n| json!({"op": "copy", "from": "/data", "path": format!("/data/{n}")}))
        .collect();
    let deepening: Value = (0..200)
        .map(|n| json!({"op": "add", "path": "/a".repeat(n + 1), "value": {}}))
        .collect();
    let operations = Value::from(vec![
        json!({"op": "test", "path": "/data/k", "value": "v"});
        10_001
    ]);
    let secret = json!({"metadata": {"name": "b"}, "data": {"k": "x".repeat(1 << 21)}});
    let cases = [
        (
            "POST ".to_owned(),
            JSON,
            "x".repeat((3 << 20) + 1),
            413,
            "limit is 3145728",
        ),
        (
            "POST ".into(),
            JSON,
            secret.to_string(),
            422,
            "1048576 bytes",
        ),
        (
            "POST ".into(),
            JSON,
            r#"{"a":"#.repeat(500_000),
            400,
            "recursion limit",
        ),
        (
            "POST ".into(),
            "application/yaml",
            format!("a: {}", "[".repeat(500_000)),
            400,
            "limit",
        ),
        (
            "POST ".into(),
            "application/yaml",
            format!("a0: &a0 x\n{aliases}"),
            400,
            "alias",
        ),
        (
            "POST ".into(),
            "application/yaml",
            long_aliases,
            400,
            "budget",
        ),
        (
            "PATCH /a".into(),
            JSON_PATCH,
            operations.to_string(),
            413,
            "10000",
        ),
        (
            "PATCH /a".into(),
            JSON_PATCH,
            doubling.to_string(),
            422,
            "copies more than 3145728 bytes",
        ),
        (
            "PATCH /a".into(),
            JSON_PATCH,
            deepening.to_string(),
            422,
            "deeper than 120",
        ),
        (
            format!("GET ?labelSelector={}", ["a"; 501].join(",")),
            JSON,
            String::new(),
            400,
            "the limit is 500",
        ),
        (
            format!("GET ?fieldSelector={}", ["a=b"; 501].join(",")),
            JSON,
            String::new(),
            400,
            "the limit is 500",
        ),
        (
            format!("GET ?labelSelector=a+in+({})", ["b"; 5001].join(",")),
            JSON,
            String::new(),
            400,
            "the limit is 5000",
        ),
        ("DELETE /a".into(), JSON, String::new(), 422, "cost limit"),
    ];
    let mut wrong = Vec::new();
    for (request, content_type, body, code, words) in cases {
        let response = admin
            .raw(
                &request.replace(' ', &format!(" {MAPS}")),
                content_type,
                JSON,
                body.into(),
            )
            .await;
        let status = String::from_utf8_lossy(response.body());
        if response.status() != code || !status.contains(words) {
            wrong.push(format!(
                "{request:.40} should get {code} and {words:?}: {status:.400}"
            ));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    let list = admin
        .get(&format!("{MAPS}?labelSelector={}", ["!a"; 500].join(",")))
        .await;
    assert_eq!(
        (names(&list), version(&list["items"][0])),
        (vec!["a"], version(&stored))
    );
}

#[tokio::test]
async fn heads_slow_bodies_streams_and_resets_are_bounded() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = capped(&site, &[]).await;
    let mut silent = TcpStream::connect(apiserver.url.trim_start_matches("https://"))
        .await
        .unwrap();
    let headers = |count, size| format!("x: {}\r\n", "x".repeat(size)).repeat(count) + "\r\n";
    for (request, rest, code) in [
        ("GET /version".to_owned(), headers(900, 200), 200),
        ("GET /version".into(), headers(1000, 1), 431),
        ("GET /version".into(), headers(1, 600_000), 431),
        (
            format!("GET /version?{}", "x".repeat(70_000)),
            headers(0, 0),
            414,
        ),
        (
            format!("POST {MAPS}?timeout=100ms"),
            "content-length: 9\r\n\r\n{".into(),
            504,
        ),
    ] {
        assert_eq!(
            begin(&apiserver, &request, &rest).await.0,
            code,
            "{request:.30}"
        );
    }

    // The codes are HTTP/2's REFUSED_STREAM and ENHANCE_YOUR_CALM.
    let watch = format!("{MAPS}?watch=1");
    let streams = |count: u32| (0..count).map(|n| 2 * n + 1);
    let watches = streams(1001)
        .flat_map(|stream| get_frame(stream, &watch))
        .collect();
    assert_eq!(
        answer_to(&apiserver, watches, RESET).await,
        (2001, vec![0, 0, 0, 7])
    );
    let resets = streams(200).flat_map(|stream| {
        [
            get_frame(stream, &watch),
            frame(RESET, 0, stream, &[0, 0, 0, 8]),
        ]
    });
    assert_eq!(
        answer_to(&apiserver, resets.flatten().collect(), GOAWAY)
            .await
            .1[4..8],
        [0, 0, 0, 11]
    );
    let endless = [
        frame(HEADERS, 0, 1, b"\x82\x87\x84"),
        frame(9, 0, 1, b"\0\x01x\x01x").repeat(1000),
    ]
    .concat();
    assert_eq!(
        answer_to(&apiserver, endless, GOAWAY).await.1[4..8],
        [0, 0, 0, 11]
    );

    assert_eq!(
        timeout(PATIENCE, silent.read(&mut [0]))
            .await
            .unwrap()
            .unwrap(),
        0,
        "no handshake came"
    );
    until_watches(&apiserver, 0).await;
}

#[tokio::test]
async fn watchers_that_never_read_hold_up_nobody() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = capped(&site, &[]).await;
    let admin = &apiserver.admin;
    let watch = format!("{MAPS}?watch=1");
    let mut stalled = Vec::new();
    for _ in 0..50 {
        stalled.push(begin(&apiserver, &format!("GET {watch}"), "\r\n").await);
    }
    let mut reader = admin.watch(&watch).await;
    until_watches(&apiserver, 51).await;
    // A copy for each watcher would pass the cap on memory.
    for number in 0..150 {
        let map =
            json!({"metadata": {"name": format!("a{number}")}, "data": {"k": "x".repeat(250_000)}});
        let created = admin.ok(&format!("POST {MAPS}"), map).await;
        assert_eq!(version(&reader.next().await["object"]), version(&created));
    }
    drop((stalled, reader));
    until_watches(&apiserver, 0).await;
}

#[tokio::test]
async fn of_too_many_events_those_written_longest_ago_go() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = capped(&site, &["--event-limit=2"]).await;
    let admin = &apiserver.admin;
    let events = "/api/v1/namespaces/default/events";
    let event =
        |name| json!({"metadata": {"name": name}, "involvedObject": {"namespace": "default"}});
    for name in ["a", "b"] {
        admin.ok(&format!("POST {events}"), event(name)).await;
    }
    admin
        .ok(&format!("PATCH {events}/a"), json!({"count": 2}))
        .await;
    admin.ok(&format!("POST {events}"), event("c")).await;
    eventually(async || {
        let list = admin.get(events).await;
        (names(&list) == ["a", "c"])
            .then_some(())
            .ok_or(list.to_string())
    })
    .await;
}

async fn until_watches(apiserver: &Apiserver, wanted: usize) {
    eventually(async || {
        let metrics = apiserver
            .admin
            .raw("GET /metrics", JSON, "*/*", Vec::new())
            .await
            .into_body();
        let metrics = String::from_utf8(metrics).unwrap();
        let line = metrics
            .lines()
            .find(|line| line.starts_with("apiserver_longrunning_requests{"));
        line.filter(|line| line.ends_with(&format!(" {wanted}")))
            .map(drop)
            .ok_or(format!("{line:?}"))
    })
    .await;
}
