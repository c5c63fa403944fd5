//! The Deployments that fill the cluster.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_runtime::resources::{DEPLOYMENTS, NAMESPACES, NODES, PODS, SERVICE_ACCOUNTS};
use skiff_runtime::{Api, Connection, Key, Meta};

pub(super) const REPLICAS: usize = 100;
/// Kubernetes states its limits for at most 3,000 pods in a namespace.
const DEPLOYMENTS_PER_NAMESPACE: usize = 30;
/// A wait fails when its count has stood still for this long.
const STALL: Duration = Duration::from_secs(120);

pub(super) struct Population {
    admin: Connection,
    deployments: usize,
}

#[derive(Deserialize)]
struct Deployment {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    ready_replicas: usize,
}

impl Population {
    /// An empty one, once the nodes have registered.
    pub(super) async fn on_nodes(admin: &Connection, nodes: usize) -> Result<Self> {
        let api = Api::new(admin, NODES);
        reach("nodes", nodes, async || {
            Ok(api.list_metadata("").await?.len())
        })
        .await?;
        Ok(Self {
            admin: admin.clone(),
            deployments: 0,
        })
    }

    /// Adds Deployments until this many pods are Ready.
    pub(super) async fn grow_to(&mut self, pods: usize) -> Result<()> {
        for number in self.deployments..pods / REPLICAS {
            let namespace = namespace_of(number);
            let app = format!("web-{number}");
            if number % DEPLOYMENTS_PER_NAMESPACE == 0 {
                add_namespace(&self.admin, &namespace).await?;
            }

            let spec = json!({"replicas": REPLICAS, "selector": {"matchLabels": {"app": app}}, "template": template(&app)});
            let deployment = json!({"metadata": {"name": app}, "spec": spec});
            Api::new(&self.admin, DEPLOYMENTS)
                .create(&namespace, &deployment)
                .await?;
        }

        self.deployments = pods / REPLICAS;
        self.settle().await
    }

    /// Waits until every Deployment has all its pods Ready.
    pub(super) async fn settle(&self) -> Result<()> {
        let api = Api::new(&self.admin, DEPLOYMENTS);
        let ready = async || {
            Ok(api
                .list::<Deployment>("", "")
                .await?
                .iter()
                .map(|it| it.status.ready_replicas)
                .sum())
        };
        reach("Ready pods", self.deployments * REPLICAS, ready).await
    }

    /// Waits until none of these pods is left and all have successors.
    pub(super) async fn replaced(&self, gone: &[Meta]) -> Result<()> {
        let api = Api::new(&self.admin, PODS);
        for pod in gone {
            let is_gone = async || {
                Ok(skiff_runtime::if_found(api.get_metadata(&pod.key()).await)?
                    .is_none()
                    .into())
            };
            reach("deleted pod", 1, is_gone).await?;
        }
        self.settle().await
    }

    /// The Deployments' pods, shuffled.
    pub(super) async fn pods(&self) -> Result<Vec<Meta>> {
        let mut pods = Vec::new();
        for number in (0..self.deployments).step_by(DEPLOYMENTS_PER_NAMESPACE) {
            pods.extend(
                Api::new(&self.admin, PODS)
                    .list_metadata(&namespace_of(number))
                    .await?,
            );
        }
        fastrand::Rng::with_seed(1).shuffle(&mut pods);
        Ok(pods)
    }
}

pub(super) fn namespace_of(deployment: usize) -> String {
    format!("team-{}", deployment / DEPLOYMENTS_PER_NAMESPACE)
}

/// Returns once pods can be created in it.
pub(super) async fn add_namespace(admin: &Connection, name: &str) -> Result<()> {
    Api::new(admin, NAMESPACES)
        .create("", &json!({"metadata": {"name": name}}))
        .await?;
    let accounts = Api::new(admin, SERVICE_ACCOUNTS);
    let key = Key::new(name, "default");
    reach("ServiceAccount", 1, async || {
        Ok(accounts.get_metadata(&key).await.is_ok().into())
    })
    .await
}

/// One container with probes, environment and a volume.
pub(crate) fn template(app: &str) -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": "http"}, "periodSeconds": 5});
    let environment: Vec<_> = (0..6)
        .map(|n| json!({"name": format!("SETTING_{n}"), "value": format!("value-{n}")}))
        .collect();
    json!({"metadata": {"labels": {"app": app, "tier": "front", "team": "shop"}}, "spec": {
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "containers": [{
            "name": "web",
            "image": "registry.example/shop/web:1.25",
            "args": ["--port=8080", "--log=json"],
            "ports": [{"name": "http", "containerPort": 8080}],
            "readinessProbe": probe,
            "livenessProbe": probe,
            "env": environment,
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
        }],
    }})
}

/// Asks less often as time goes by, so that asking takes little from what it waits for.
async fn reach(what: &str, wanted: usize, count: impl AsyncFn() -> Result<usize>) -> Result<()> {
    let start = Instant::now();
    let mut last = (0, start);
    loop {
        match count().await? {
            now if now == wanted => return Ok(()),
            now if now != last.0 => last = (now, Instant::now()),
            now => ensure!(
                last.1.elapsed() < STALL,
                "stuck at {now} of {wanted} {what}"
            ),
        }
        tokio::time::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_secs(3)),
        )
        .await;
    }
}
