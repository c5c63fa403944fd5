//! Applications that are created, watched, rolled out and deleted, each under names that were never used before.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::client::Client;
use crate::site::{TIMEOUT, until};

const APPLICATION_INTERVAL: Duration = Duration::from_millis(800);
/// Between the steps of an application's life.
const STEP: Duration = Duration::from_secs(2);
const MAX_AT_ONCE: usize = 32;
/// One in so many has a namespace of its own, and goes with that.
const NAMESPACE_EVERY: u32 = 10;

pub(super) struct Churn {
    kubeconfig: String,
    client: Client,
    /// The latest watchers' connections. Their number stays the same, however long an application takes.
    watchers: RefCell<[Option<Client>; MAX_AT_ONCE]>,
    applications: Cell<u32>,
    events: Cell<u64>,
}

impl Churn {
    pub(super) async fn new(kubeconfig: String) -> Result<Self> {
        let client = Client::new(&kubeconfig).await?;
        Ok(Self {
            kubeconfig,
            client,
            watchers: RefCell::default(),
            applications: Cell::new(0),
            events: Cell::new(0),
        })
    }

    /// Returns only if something fails.
    pub(super) async fn run(&self) -> Result<()> {
        let start = Instant::now();
        let due = futures::stream::iter(0..).then(async |number| {
            sleep_until(start + APPLICATION_INTERVAL * number).await;
            Ok(number)
        });
        let live = async |number| {
            self.application(number)
                .await
                .with_context(|| format!("application {number}"))
        };
        due.try_for_each_concurrent(MAX_AT_ONCE, live).await
    }

    pub(super) fn kept_pace(&self, length: Duration) -> bool {
        APPLICATION_INTERVAL * self.applications.get() >= length.mul_f64(0.95)
    }

    async fn application(&self, number: u32) -> Result<()> {
        let client = &self.client;
        let name = format!("app-{number}");
        let has_namespace = number.is_multiple_of(NAMESPACE_EVERY);
        let namespace = if has_namespace { &name } else { "default" };
        if has_namespace {
            client
                .ok(
                    "POST /api/v1/namespaces",
                    &json!({"metadata": {"name": name}}),
                )
                .await?;
        }

        let path = |group: &str, plural: &str| format!("/{group}/namespaces/{namespace}/{plural}");
        let objects = objects(&name).map(|(group, plural, object)| (path(group, plural), object));
        let [(settings, _), (service, _), (deployment, _), (job, _)] = &objects;
        for (path, object) in &objects {
            client.ok(&format!("POST {path}"), object).await?;
        }

        // Its watches have a connection of their own, which goes without a goodbye.
        let watcher = Client::new(&self.kubeconfig).await?;
        self.watchers.borrow_mut()[number as usize % MAX_AT_ONCE] = Some(watcher.clone());
        let select = format!("watch=true&labelSelector=app%3D{name}");
        let (_, _unread) = watcher
            .lines(&format!("{}?{select}", path("api/v1", "pods")))
            .await?;
        let rolled_out = async |generation: u64| {
            let wanted = json!([generation, 2, 2, 2]);
            let fields = [
                "observedGeneration",
                "replicas",
                "updatedReplicas",
                "availableReplicas",
            ];
            let is_done = |status: &Value| json!(fields.map(|field| &status[field])) == wanted;
            self.watch(&watcher, &format!("{deployment}?{select}"), is_done)
                .await
        };

        rolled_out(1).await?;
        sleep(STEP).await;

        for (path, field) in [
            (settings, "/data/version"),
            (deployment, "/spec/template/spec/containers/0/image"),
        ] {
            let patch = json!([{"op": "replace", "path": field, "value": format!("{name}:2")}]);
            client.ok(&format!("PATCH {path}/{name}"), &patch).await?;
        }
        let patch = json!([{"op": "add", "path": "/metadata/labels/version", "value": "2"}]);
        client
            .ok(&format!("PATCH {service}/{name}"), &patch)
            .await?;

        rolled_out(2).await?;
        self.watch(&watcher, &format!("{job}?{select}"), |status| {
            status["succeeded"] == 1
        })
        .await?;
        sleep(STEP).await;

        let doomed = if has_namespace {
            vec!["/api/v1/namespaces"]
        } else {
            objects.iter().map(|it| &*it.0).collect()
        };
        for path in doomed {
            client
                .ok(
                    &format!("DELETE {path}/{name}"),
                    &json!({"propagationPolicy": "Background"}),
                )
                .await?;
        }
        sleep(STEP).await;

        let pods = format!("GET {}?labelSelector=app%3D{name}", path("api/v1", "pods"));
        let are_gone = async || {
            client.ok(&pods, &Value::Null).await.ok()?["items"]
                .as_array()?
                .is_empty()
                .then_some(())
        };
        until("its pods are gone", are_gone).await?;

        self.applications.update(|count| count + 1);
        Ok(())
    }

    /// Watches until an object's status is as wanted.
    async fn watch(
        &self,
        client: &Client,
        path: &str,
        is_done: impl Fn(&Value) -> bool,
    ) -> Result<()> {
        let (code, mut events) = client.lines(path).await?;
        ensure!(code == 200, "{path}: {code}");
        loop {
            let event = timeout(TIMEOUT, events.next()).await.ok().flatten();
            self.events.update(|count| count + 1);
            if is_done(
                &event.with_context(|| format!("{path} never got as far as it should"))?["object"]
                    ["status"],
            ) {
                return Ok(());
            }
        }
    }
}

impl fmt::Display for Churn {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} applications came and went; {} watch events",
            self.applications.get(),
            self.events.get()
        )
    }
}

/// Each with its API group's path and its resource.
fn objects(name: &str) -> [(&'static str, &'static str, Value); 4] {
    let labels = json!({"app": name});
    let object = |field: &str, content: Value| json!({"metadata": {"name": name, "labels": labels}, field: content});
    let template = |restart: &str| {
        let container = json!({"name": "main", "image": "app:1", "envFrom": [{"configMapRef": {"name": name}}]});
        json!({"metadata": {"labels": labels}, "spec": {"restartPolicy": restart, "containers": [container]}})
    };
    let deployment =
        json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template("Always")});
    [
        (
            "api/v1",
            "configmaps",
            object("data", json!({"version": "1"})),
        ),
        (
            "api/v1",
            "services",
            object("spec", json!({"selector": labels, "ports": [{"port": 80}]})),
        ),
        ("apis/apps/v1", "deployments", object("spec", deployment)),
        (
            "apis/batch/v1",
            "jobs",
            object("spec", json!({"template": template("Never")})),
        ),
    ]
}
