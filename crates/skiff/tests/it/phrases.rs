//! The phrases in errors and warnings that other people's tests and tools match on.
//!
//! The tables in `phrases/` run on skiff and on kube-apiserver, so every row is shown to be Kubernetes' wording.
//! Each table has a namespace of its own name. A phrase that only some releases say begins with `since=1.36 ` or `until=1.35 `.

use std::net::TcpListener;

use bytes::Bytes;
use http::{Request, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_release::{Span, Version};
use tokio::net::TcpSocket;

use crate::client::{Client, JSON, MERGE};
use crate::peers::Peer;
use crate::programs::{Site, Store, eventually};

const TABLES: [&str; 7] = [
    "metadata",
    "kinds",
    "custom",
    "definitions",
    "cel",
    "requests",
    "admission",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    /// A method and a path. `apps/v1/deployments` stands for that collection in the table's namespace.
    request: String,
    /// `strategic`, `json-patch`, `apply` or a media type. Otherwise JSON, as a merge patch if the method is PATCH.
    r#type: Option<String>,
    /// The user to impersonate.
    r#as: Option<String>,
    /// Text is sent as it is. `$case` stands for each case's value.
    body: Option<Value>,
    /// What the answer must hold. A step with neither this nor cases must succeed; any other is a dry run.
    #[serde(default)]
    says: Vec<String>,
    /// Each is a value and then its phrases.
    #[serde(default)]
    cases: Vec<Vec<Value>>,
    /// Kubernetes acts on what earlier steps wrote only once its caches have it.
    #[serde(default)]
    eventually: bool,
    /// No dry run, which would not get as far as the error.
    #[serde(default)]
    persists: bool,
}

#[tokio::test]
async fn skiff_says_the_phrases() {
    for version in Version::ALL {
        let site = Site::new(Store::Embedded).await;
        let flags = [
            &format!("--kubernetes-version={version}"),
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=127.96.0.0/16",
            "--allow-privileged",
        ];
        check_tables(&site.apiserver(&flags).await.admin).await;
    }
}

#[tokio::test]
async fn kubernetes_says_the_phrases() {
    let site = Site::new(Store::Etcd).await;
    check_tables(&site.kube_apiserver("--allow-privileged").await.admin).await;
}

async fn check_tables(admin: &Client) {
    let about = admin.get("/version").await;
    let version = about["gitVersion"].as_str().unwrap().parse().unwrap();

    let peer = Peer::start("127.0.0.1", |request| std::future::ready(webhook(&request))).await;
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    // Bound and not listening, so that it refuses connections and no other test can take it.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();

    let variables = [
        ("$port", peer.port.to_string()),
        ("$bundle", peer.ca_bundle.clone()),
        ("$hook", format!("https://127.0.0.1:{}", peer.port)),
        ("$silent", silent.local_addr().unwrap().port().to_string()),
        ("$closed", closed.local_addr().unwrap().port().to_string()),
        ("$long", "a".repeat(254)),
        ("$large", "a".repeat(350_000)),
        ("$huge", "a".repeat(1024 * 1024 + 1)),
    ];

    let mut missing = Vec::new();
    for table in TABLES {
        admin
            .ok(
                "POST /api/v1/namespaces",
                json!({"metadata": {"name": table}}),
            )
            .await;
        let account = json!({"metadata": {"name": "default"}});
        admin
            .ok(
                &format!("POST /api/v1/namespaces/{table}/serviceaccounts"),
                account,
            )
            .await;

        for step in read_steps(table, &variables) {
            missing.extend(step.check(admin, table, version).await);
        }
    }

    assert!(
        missing.is_empty(),
        "{} phrases are missing in {version}:\n{}",
        missing.len(),
        missing.join("\n")
    );
}

fn read_steps(table: &str, variables: &[(&str, String)]) -> Vec<Step> {
    let path = format!(
        "{}/tests/it/phrases/{table}.yaml",
        env!("CARGO_MANIFEST_DIR")
    );
    let text = std::fs::read_to_string(path).unwrap();
    let text = variables
        .iter()
        .fold(text, |text, (name, value)| text.replace(name, value));
    skiff_schema::yaml::parse(text.as_bytes(), &mut Default::default())
        .unwrap()
        .parse_as()
        .unwrap()
}

impl Step {
    /// Returns the phrases that are missing.
    async fn check(&self, admin: &Client, namespace: &str, version: Version) -> Vec<String> {
        let plain = self
            .cases
            .is_empty()
            .then(|| (&Value::Null, self.says.iter().map(String::as_str).collect()));
        let cases = self.cases.iter().map(|case| {
            let phrases = case[1..].iter().map(|phrase| phrase.as_str().unwrap());
            (&case[0], phrases.collect::<Vec<_>>())
        });

        let mut missing = Vec::new();
        for (case, all) in plain.into_iter().chain(cases) {
            let phrases: Vec<_> = all.iter().filter_map(|it| said_in(version, it)).collect();
            // Without phrases it would count as set-up.
            if phrases.is_empty() == all.is_empty() {
                missing.extend(self.check_case(admin, namespace, case, &phrases).await);
            }
        }
        missing
    }

    async fn check_case(
        &self,
        admin: &Client,
        namespace: &str,
        case: &Value,
        phrases: &[String],
    ) -> Vec<String> {
        let is_setup = phrases.is_empty();
        let (is_success, answer) = eventually(async || {
            let (is_success, answer) = self
                .send(admin, namespace, case, !is_setup && !self.persists)
                .await;
            let is_settled = if is_setup {
                is_success
            } else {
                phrases.iter().all(|phrase| answer.contains(phrase))
            };
            if is_settled || !self.eventually {
                Ok((is_success, answer))
            } else {
                Err(answer)
            }
        })
        .await;

        if is_setup && !is_success {
            return vec![format!("{} failed: {answer}", self.request)];
        }
        let missing = phrases.iter().filter(|phrase| !answer.contains(*phrase));
        missing
            .map(|phrase| {
                format!(
                    "{}\n  wanted: {phrase}\n  answer: {answer:.2000}",
                    self.request
                )
            })
            .collect()
    }

    /// Whether the request succeeds, and its warnings and its error message.
    async fn send(
        &self,
        admin: &Client,
        namespace: &str,
        case: &Value,
        is_dry_run: bool,
    ) -> (bool, String) {
        let (method, path) = self.request.split_once(' ').unwrap();
        let mut url = expand(path, namespace);
        if is_dry_run && method != "GET" {
            url += if url.contains('?') {
                "&dryRun=All"
            } else {
                "?dryRun=All"
            };
        }

        let content_type = match self.r#type.as_deref() {
            Some("strategic") => "application/strategic-merge-patch+json",
            Some("json-patch") => "application/json-patch+json",
            Some("apply") => "application/apply-patch+yaml",
            Some(media_type) => media_type,
            None if method == "PATCH" => MERGE,
            None => JSON,
        };
        let mut request = Request::builder()
            .method(method)
            .uri(url)
            .header("content-type", content_type);
        if let Some(user) = &self.r#as {
            request = request.header("impersonate-user", user);
        }

        let body = match self.body.as_ref().unwrap_or(case) {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            body => body.to_string().replace("\"$case\"", &case.to_string()),
        };
        let response = admin
            .send(request.header("user-agent", "test"), body.into())
            .await;

        let warnings = response.headers().get_all("warning").into_iter();
        let mut answer: String = warnings
            .map(|it| it.to_str().unwrap().replace("\\\"", "\"") + "\n")
            .collect();
        let status: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        answer += status["message"].as_str().unwrap_or_default();
        (response.status().is_success(), answer)
    }
}

fn said_in(version: Version, phrase: &str) -> Option<String> {
    let (first, rest) = phrase.split_once(' ').unwrap_or_default();
    if !first.starts_with("since=") && !first.starts_with("until=") {
        return Some(phrase.into());
    }
    let span = Span::from_words([first].into_iter()).unwrap();
    span.contains(version).then(|| rest.into())
}

fn expand(path: &str, namespace: &str) -> String {
    match path.split_once("v1/") {
        _ if path.starts_with('/') => path.into(),
        Some(("", rest)) => format!("/api/v1/namespaces/{namespace}/{rest}"),
        Some((group, rest)) => format!("/apis/{group}v1/namespaces/{namespace}/{rest}"),
        None => panic!("{path} names no version"),
    }
}

/// Answers as the ConfigMap under review tells it to: with `data.code` and `data.text`, or with `data.response`.
fn webhook(request: &Request<Bytes>) -> Response<String> {
    let review: Value = serde_json::from_slice(request.body()).unwrap();
    let data = &review["request"]["object"]["data"];
    if let Some(code) = data["code"].as_str() {
        let text = data["text"].as_str().unwrap_or_default();
        let content_type = if text.starts_with('{') {
            JSON
        } else {
            "text/plain"
        };
        return Response::builder()
            .status(code)
            .header("content-type", content_type)
            .body(text.into())
            .unwrap();
    }

    let mut response: Value =
        serde_json::from_str(data["response"].as_str().unwrap_or("{}")).unwrap();
    response
        .as_object_mut()
        .unwrap()
        .entry("uid")
        .or_insert(review["request"]["uid"].clone());
    let reply = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Response::builder()
        .header("content-type", JSON)
        .body(reply.to_string())
        .unwrap()
}
