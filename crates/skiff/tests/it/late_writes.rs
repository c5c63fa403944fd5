//! Writes of an apiserver that is cut off from etcd, which arrive after the cluster has moved on.

use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::client::{Client, names};
use crate::failover::start;
use crate::peers::Converter;
use crate::programs::{Apiserver, PATIENCE, Site, Store, eventually};

const QUOTAS: &str = "/api/v1/namespaces/default/resourcequotas";
const DEFINITION: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.example.com";
const THINGS: &str = "/apis/example.com/v1/namespaces/default/things";
const SLOW_KEY: &str = "/registry/example.com/things/default/slow";

/// Stands between an apiserver and etcd. What it holds back, it delivers later.
struct Relay {
    passes_requests: watch::Sender<bool>,
    passes_answers: watch::Sender<bool>,
    /// Whether a request has named [`SLOW_KEY`].
    has_seen_write: watch::Sender<bool>,
    _task: JoinSet<()>,
}

impl Relay {
    /// And an apiserver behind it.
    async fn start(site: &mut Site) -> (Self, Apiserver) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let flag = format!("--etcd-servers=http://{}", listener.local_addr().unwrap());
        let direct = std::mem::replace(&mut site.store_flag, flag);
        let etcd = direct.rsplit('/').next().unwrap().to_owned();

        let signals = [true, true, false].map(watch::Sender::new);
        let [passes_requests, passes_answers, has_seen_write] = signals.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let [requests, answers, seen] = signals;
            let mut directions = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let (from_client, to_client) = client.into_split();
                let (from_etcd, to_etcd) = TcpStream::connect(&etcd).await.unwrap().into_split();
                directions.spawn(carry(
                    from_client,
                    to_etcd,
                    requests.subscribe(),
                    seen.clone(),
                ));
                directions.spawn(carry(
                    from_etcd,
                    to_client,
                    answers.subscribe(),
                    watch::Sender::new(false),
                ));
            }
        });

        let apiserver = site.apiserver(&[]).await;
        site.store_flag = direct;
        (
            Self {
                passes_requests,
                passes_answers,
                has_seen_write,
                _task: task,
            },
            apiserver,
        )
    }

    async fn until_written(&self) {
        let mut seen = self.has_seen_write.subscribe();
        tokio::time::timeout(PATIENCE, seen.wait_for(|seen| *seen))
            .await
            .unwrap()
            .unwrap();
    }
}

async fn carry(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut passes: watch::Receiver<bool>,
    seen: watch::Sender<bool>,
) -> Option<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = from
            .read(&mut buffer)
            .await
            .ok()
            .filter(|length| *length > 0)?;
        passes.wait_for(|passes| *passes).await.ok()?;
        to.write_all(&buffer[..length]).await.ok()?;
        if buffer[..length]
            .windows(SLOW_KEY.len())
            .any(|window| window == SLOW_KEY.as_bytes())
        {
            seen.send_replace(true);
        }
    }
}

async fn create(client: &Client, name: &str) -> (u16, Value) {
    let thing =
        json!({"apiVersion": "example.com/v2", "kind": "Thing", "metadata": {"name": name}});
    client
        .call("POST /apis/example.com/v2/namespaces/default/things", thing)
        .await
}

#[tokio::test]
async fn a_custom_object_is_never_stored_after_its_definition_has_gone() {
    let mut site = Site::new(Store::Etcd).await;
    let (relay, behind) = Relay::start(&mut site).await;
    let other = site.apiserver(&[]).await;
    let converter = Converter::start().await;
    behind
        .admin
        .define(converter.peer.converting_things("/", "Namespaced"))
        .await;

    let meanwhile = async {
        converter.until_holding().await;
        relay.passes_answers.send_replace(false);
        other
            .admin
            .ok(&format!("DELETE {DEFINITION}"), Value::Null)
            .await;
        eventually(async || {
            match other
                .admin
                .call(&format!("GET {DEFINITION}"), Value::Null)
                .await
            {
                (404, _) => Ok(()),
                (_, definition) => Err(definition.to_string()),
            }
        })
        .await;

        // The apiserver still believes in the definition, so only etcd can refuse.
        converter.release();
        relay.until_written().await;
        relay.passes_answers.send_replace(true);
    };
    let ((code, answer), ()) = tokio::join!(create(&behind.admin, "slow"), meanwhile);
    assert_eq!(code, 403, "{answer}");

    // Not even for a moment, in which a kill would have left it.
    let mut etcd = site.etcd().await;
    let newest = etcd
        .get(SLOW_KEY, None)
        .await
        .unwrap()
        .header()
        .unwrap()
        .revision();
    for revision in newest - 10..=newest {
        let then = etcd_client::GetOptions::new().with_revision(revision);
        assert_eq!(
            etcd.get(SLOW_KEY, Some(then)).await.unwrap().count(),
            0,
            "at {revision}"
        );
    }
}

#[tokio::test]
async fn a_write_whose_quota_charge_was_given_back_is_refused() {
    let mut site = Site::new(Store::Etcd).await;
    let (relay, behind) = Relay::start(&mut site).await;
    let other = site.apiserver(&[]).await;
    let converter = Converter::start().await;
    behind
        .admin
        .define(converter.peer.converting_things("/", "Namespaced"))
        .await;
    site.kubeconfig(&other);
    let _controller = start(&site, "controller", "--leader-elect=false");

    let quota = json!({"metadata": {"name": "things"}, "spec": {"hard": {"count/things.example.com": "1"}}});
    other.admin.ok(&format!("POST {QUOTAS}"), quota).await;
    let until_used = async |client: &Client, count: &str| {
        eventually(async || {
            let quota = client.get(&format!("{QUOTAS}/things")).await;
            (quota["status"]["used"]["count/things.example.com"] == count)
                .then_some(())
                .ok_or(quota.to_string())
        })
        .await
    };
    until_used(&behind.admin, "0").await;

    let meanwhile = async {
        converter.until_holding().await;
        relay.passes_requests.send_replace(false);
        converter.release();
        until_used(&other.admin, "0").await;

        assert_eq!(create(&other.admin, "quick").await.0, 201);
        relay.passes_requests.send_replace(true);
        relay.until_written().await;
    };
    let ((code, answer), ()) = tokio::join!(create(&behind.admin, "slow"), meanwhile);
    assert!(
        code == 403
            && answer["message"]
                .as_str()
                .unwrap()
                .contains("exceeded quota"),
        "{answer}"
    );
    assert_eq!(names(&other.admin.get(THINGS).await), ["quick"]);
}
