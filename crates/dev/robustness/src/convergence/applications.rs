//! What runs on the interrupted plane, what is deleted of it, and what a settled cluster looks like.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::client::Client;

const PODS: &str = "/api/v1/namespaces/default/pods";
const SERVICES: &str = "/api/v1/namespaces/default/services";
const QUOTAS: &str = "/api/v1/namespaces/default/resourcequotas";
const APPS: &str = "/apis/apps/v1/namespaces/default";
const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
const NAMESPACES: &str = "/api/v1/namespaces";
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const ADDRESSES: &str = "/apis/networking.k8s.io/v1/ipaddresses";

/// The workloads that stay: their resource, their name, and how many pods each has.
const WORKLOADS: [(&str, &str, usize); 3] = [
    ("deployments", "web", 20),
    ("statefulsets", "db", 3),
    ("daemonsets", "agent", 5),
];

pub(super) struct Applications {
    client: Client,
}

impl Applications {
    pub(super) async fn create(client: Client) -> Result<Self> {
        let quota = json!({"metadata": {"name": "pods"}, "spec": {"hard": {"count/pods": "1000"}}});
        client.ok(&format!("POST {QUOTAS}"), &quota).await?;

        for (resource, name, pods) in WORKLOADS {
            client
                .ok(&format!("POST {APPS}/{resource}"), &workload(name, pods))
                .await?;
        }
        Ok(Self { client })
    }

    /// One of each kind of object whose deletion takes several steps.
    pub(super) async fn create_short_lived(&self, round: usize) -> Result<()> {
        let name = short_lived_name(round);
        let metadata = json!({"name": name});
        let service =
            json!({"metadata": metadata, "spec": {"type": "NodePort", "ports": [{"port": 80}]}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let definition = json!({"metadata": {"name": format!("things.{name}.example.com")}, "spec": {
            "group": format!("{name}.example.com"), "scope": "Cluster",
            "names": {"kind": "Thing", "plural": "things"}, "versions": [version]}});

        let objects = [
            (NAMESPACES.to_owned(), json!({"metadata": metadata})),
            (
                format!("/apis/apps/v1/namespaces/{name}/deployments"),
                workload(&name, 3),
            ),
            (format!("{APPS}/deployments"), workload(&name, 3)),
            (SERVICES.to_owned(), service),
            (DEFINITIONS.to_owned(), definition),
        ];
        for (path, object) in objects {
            self.client.ok(&format!("POST {path}"), &object).await?;
        }
        Ok(())
    }

    /// The interruption may make any of these requests fail. What it deletes is then still whole.
    pub(super) async fn delete_much(&self, round: usize) {
        let name = short_lived_name(round);
        let job = json!({"metadata": {"name": name}, "spec": {"completions": 2, "template": template("job", "Never")}});
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-1"}});

        let requests = [
            (
                format!("DELETE {PODS}?labelSelector=app%3Dweb"),
                Value::Null,
            ),
            (
                format!("DELETE {PODS}?labelSelector=app%3Dagent"),
                json!({"gracePeriodSeconds": 0}),
            ),
            (format!("DELETE {PODS}/db-0"), Value::Null),
            (format!("POST {PODS}/db-1/eviction"), eviction),
            (
                format!("DELETE {APPS}/deployments/{name}"),
                json!({"propagationPolicy": "Foreground"}),
            ),
            (format!("DELETE {NAMESPACES}/{name}"), Value::Null),
            (format!("DELETE {SERVICES}/{name}"), Value::Null),
            (
                format!("DELETE {DEFINITIONS}/things.{name}.example.com"),
                Value::Null,
            ),
            (format!("POST {JOBS}"), job),
        ];
        futures::future::join_all(
            requests
                .iter()
                .map(|(line, body)| self.client.call(line, body)),
        )
        .await;
    }

    /// Fails with the first thing that is still unfinished.
    pub(super) async fn check_settled(&self) -> Result<()> {
        for path in [
            "/api/v1/pods",
            "/apis/apps/v1/deployments",
            NAMESPACES,
            DEFINITIONS,
        ] {
            for object in self.list(path).await? {
                let metadata = &object["metadata"];
                ensure!(
                    metadata["deletionTimestamp"].is_null(),
                    "{} of {path} is terminating",
                    metadata["name"]
                );
            }
        }

        let pods = self.list(PODS).await?;
        self.check_workloads(&pods).await?;

        for job in self.list(JOBS).await? {
            ensure!(
                job["status"]["succeeded"] == 2,
                "job {} is unfinished",
                job["metadata"]["name"]
            );
        }
        for quota in self.list(QUOTAS).await? {
            let used = &quota["status"]["used"]["count/pods"];
            ensure!(
                *used == *pods.len().to_string(),
                "the quota counts {used} of {} pods",
                pods.len()
            );
        }

        let addresses = self.list(ADDRESSES).await?;
        for service in self.list(SERVICES).await? {
            let address = &service["spec"]["clusterIP"];
            ensure!(
                addresses
                    .iter()
                    .any(|it| it["metadata"]["name"] == *address),
                "{address} is not claimed"
            );
        }
        Ok(())
    }

    /// Each workload has all its pods and says so, and no pod has outlived its workload.
    async fn check_workloads(&self, pods: &[Value]) -> Result<()> {
        let pods_of = |name: &Value| {
            pods.iter()
                .filter(|pod| pod["metadata"]["labels"]["app"] == *name)
                .count()
        };
        let mut owned = pods_of(&json!("job"));

        for (resource, _, daemons) in WORKLOADS {
            for workload in self.list(&format!("{APPS}/{resource}")).await? {
                let name = &workload["metadata"]["name"];
                let status = &workload["status"];
                let wanted = workload["spec"]["replicas"]
                    .as_u64()
                    .map_or(daemons, |replicas| replicas as usize);

                let is_ready = status["readyReplicas"] == wanted || status["numberReady"] == wanted;
                ensure!(
                    is_ready && pods_of(name) == wanted,
                    "{name} has {} pods and says {status}",
                    pods_of(name)
                );
                owned += wanted;
            }
        }
        ensure!(
            owned == pods.len(),
            "{} pods have no workload",
            pods.len() - owned
        );
        Ok(())
    }

    async fn list(&self, path: &str) -> Result<Vec<Value>> {
        let mut list = self.client.ok(&format!("GET {path}"), &Value::Null).await?;
        Ok(serde_json::from_value(list["items"].take())?)
    }
}

fn short_lived_name(round: usize) -> String {
    format!("round-{round}")
}

/// A DaemonSet has no `replicas`, and drops the field.
fn workload(name: &str, replicas: usize) -> Value {
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template(name, "Always")});
    json!({"metadata": {"name": name}, "spec": spec})
}

fn template(name: &str, restart_policy: &str) -> Value {
    let spec = json!({"restartPolicy": restart_policy, "containers": [{"name": "main", "image": "app:1"}]});
    json!({"metadata": {"labels": {"app": name}}, "spec": spec})
}
