//! The files that users write mean the same however they were saved, and a mistake in one is told by file and line.

use std::path::{Path, PathBuf};

use skiff_apiserver::{AuditConfig, Backend, Config, KeyPair, Server};
use skiff_auth::Mode;
use skiff_callout::Endpoint;
use skiff_kubelet_stub::Profile;
use skiff_runtime::{ClientOptions, Connection};
use tempfile::TempDir;

const TOKENS: &str = "other,bob,1,ops\nsecret,alice,2,\"dev,test\"\n";
const ABAC: &str = r#"{"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": {"user": "bob"}}
{"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": {"group": "test", "resource": "nodes"}}
"#;
const AUDIT: &str =
    "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nomitManagedFields:\nrules:
- level: Metadata\n  users:\n  resources:\n  - group:\n    resources: [nodes]\n";
const PROFILE: &str = "version: 1\nnodes:\n- name: a\n  count: 7\n";
const OPTIONS: ClientOptions = ClientOptions {
    component: "test",
    qps: None,
    burst: None,
};

/// Each way's name, whether it is for YAML only, and what it makes of a clean file.
type Way = (&'static str, bool, fn(&str) -> String);
const WAYS: [Way; 8] = [
    ("clean", false, str::to_owned),
    ("Windows", false, |text| {
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
    }),
    ("old Mac line ends", false, |text| {
        format!("# note\n{text}").replace('\n', "\r")
    }),
    ("no last line end", false, |text| text.trim_end().into()),
    ("blank lines", false, |text| {
        format!("\n{}\n\n", text.replace('\n', "\n  \n"))
    }),
    ("comments", false, |text| {
        format!("# Zoë's, \"old\n{}", text.replace('\n', "\n  # a note\n"))
    }),
    ("empty documents before", true, |text| {
        format!("---\n# nothing\n---\n---\n{text}")
    }),
    ("empty documents after", true, |text| {
        format!("{text}...\n---\n---\n# nothing\n")
    }),
];

fn kubeconfig(port: u16) -> String {
    format!(
        "current-context: c\ncontexts:\n- name: c\n  context: {{cluster: c, user: u}}\nusers:\n- name: u\n  user:
    token: secret\nclusters:\n- name: c\n  cluster:\n    certificate-authority: ca.crt
    server: https://127.0.0.1:{port}\n"
    )
}

fn save(folder: &Path, name: &str, text: &str) -> PathBuf {
    std::fs::write(folder.join(name), text).unwrap();
    folder.join(name)
}

async fn start(folder: &Path, [tokens, abac, audit]: [&str; 3]) -> Result<Server, String> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    save(folder, "ca.crt", &made.cert.pem());
    let pair = KeyPair {
        certificate_pem: made.cert.pem().into(),
        key_pem: made.signing_key.serialize_pem().into(),
    };
    let mut config = Config::new(
        ([127, 0, 0, 1], 0).into(),
        Backend::embedded(folder.join("data")),
        pair,
    );
    config.token_file = Some(save(folder, "tokens.csv", tokens));
    config.authorization = vec![Mode::Abac(save(folder, "abac.jsonl", abac))];
    config.audit = Some(AuditConfig {
        policy_file: save(folder, "audit.yaml", audit),
        log_path: folder.join("log"),
    });
    Server::start(config)
        .await
        .map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_file_means_the_same_however_it_is_saved() {
    for (way, is_for_yaml, saved) in WAYS {
        let temporary = TempDir::new().unwrap();
        let folder = temporary.path();
        let lines = if is_for_yaml { str::to_owned } else { saved };
        let server = start(folder, [&lines(TOKENS), &lines(ABAC), &saved(AUDIT)])
            .await
            .expect(way);
        let kubeconfig = save(
            folder,
            "kubeconfig",
            &saved(&kubeconfig(server.address().port())),
        );
        let connection = Connection::from_kubeconfig(&kubeconfig, OPTIONS)
            .await
            .expect(way);
        for (path, code) in [("/api/v1/nodes", 200), ("/api/v1/secrets", 403)] {
            let answer = connection
                .raw(http::Request::get(path).body(Default::default()).unwrap())
                .await
                .expect(way);
            assert_eq!(answer.status(), code, "{way}");
            answer.into_body().read_all().await.unwrap();
        }
        drop(connection);
        server.stop().await;
        let log = std::fs::read_to_string(folder.join("log")).unwrap();
        assert!(
            log.lines().count() == 1 && log.contains("/api/v1/nodes") && log.contains("alice"),
            "{way}: {log}"
        );

        Endpoint::from_kubeconfig(&kubeconfig).expect(way);
        assert_eq!(
            Profile::load(save(folder, "profile", &saved(PROFILE)))
                .expect(way)
                .pooled_nodes(),
            7,
            "{way}"
        );
    }
}

#[tokio::test]
async fn a_mistake_is_told_by_file_and_line() {
    let temporary = TempDir::new().unwrap();
    let folder = temporary.path();
    let refusal = async |files| start(folder, files).await.err().unwrap();
    let kubeconfig = save(
        folder,
        "kubeconfig",
        &kubeconfig(1).replace("token: secret", "token: secret: b"),
    );
    let cases = [
        (
            refusal(["# note\r\n\r\nsecret;a;1\r\n", ABAC, AUDIT]).await,
            "tokens.csv",
            "line 3",
        ),
        (
            refusal([TOKENS, &format!("{ABAC}\n{{\n"), AUDIT]).await,
            "abac.jsonl",
            "line 4",
        ),
        (
            refusal([TOKENS, ABAC, &AUDIT.replace("users", "user")]).await,
            "audit.yaml",
            "line 7",
        ),
        (
            refusal([TOKENS, ABAC, &AUDIT.replace("Metadata", "metadata")]).await,
            "audit.yaml",
            "line 6",
        ),
        (
            refusal([TOKENS, ABAC, &format!("{AUDIT}---\n{AUDIT}")]).await,
            "audit.yaml",
            "2 YAML documents",
        ),
        (
            Connection::from_kubeconfig(&kubeconfig, OPTIONS)
                .await
                .err()
                .unwrap()
                .to_string(),
            "/kubeconfig",
            "line 8",
        ),
        (
            Endpoint::from_kubeconfig(&kubeconfig)
                .err()
                .unwrap()
                .to_string(),
            "/kubeconfig",
            "line 8",
        ),
        (
            Profile::load(save(folder, "profile", &PROFILE.replace('7', "x")))
                .err()
                .unwrap()
                .to_string(),
            "/profile",
            ":4:",
        ),
    ];
    for (message, file, line) in cases {
        assert!(
            message.contains(file) && message.contains(line),
            "{file}, {line}: {message}"
        );
        assert!(
            !message.contains('\n') && !message.contains("secret"),
            "{message}"
        );
    }
}
