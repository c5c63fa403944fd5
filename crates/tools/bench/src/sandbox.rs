//! Makes the namespace and the definition that a workload runs in, and removes them.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use skiff_runtime::resources::{NAMESPACES, SERVICE_ACCOUNTS};
use skiff_runtime::{Catalog, Resource};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::answer::{List, Partial};
use crate::client::{Answer, Client, Payload};
use crate::objects::{definition, metadata};
use crate::statistics::Failure;
use crate::{Error, Format, Kind};

const DEFINITIONS: Resource = Resource::new(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
const PAUSE: Duration = Duration::from_millis(50);
/// Removal may take so many timeouts, because Kubernetes deletes a collection one object at a time.
const REMOVAL_TIMEOUTS: u32 = 30;

pub(crate) struct Sandbox {
    client: Client,
    pub(crate) namespace: String,
    /// The paths of the cluster-scoped objects that were made, or may have been.
    made: Vec<String>,
}

impl Sandbox {
    pub(crate) fn new(client: &Client) -> Self {
        let namespace = format!("skiff-bench-{:012x}", fastrand::u64(..1 << 48));
        Self {
            client: Client {
                format: Format::Json,
                ..client.clone()
            },
            namespace,
            made: Vec::new(),
        }
    }

    pub(crate) async fn create(
        &mut self,
        kind: Kind,
        stop: &CancellationToken,
    ) -> Result<(), Error> {
        let failed = |what| move |failure: Failure| Error::SetUp(what, failure.to_string());
        let name = self.namespace.clone();
        self.make(NAMESPACES, &name, json!({"metadata": metadata(&name)}))
            .await
            .map_err(failed("create a namespace"))?;

        match kind {
            Kind::ConfigMap => Ok(()),
            Kind::Custom => self
                .define(stop)
                .await
                .map_err(failed("define a custom resource")),
            // Admission wants it for every pod, and the target may have no controller to make it.
            Kind::Pod | Kind::Deployment => {
                let account = Payload::json(&json!({"metadata": metadata("default")}));
                let made = self
                    .client
                    .post(&SERVICE_ACCOUNTS.collection_path(&name), account)
                    .await;
                unless("409", made)
                    .map(drop)
                    .map_err(failed("create a ServiceAccount"))
            }
        }
    }

    async fn define(&mut self, stop: &CancellationToken) -> Result<(), Failure> {
        let resource = Kind::Custom.resource(&self.namespace);
        let name = format!("{}.{}", resource.plural, resource.group());
        self.make(DEFINITIONS, &name, definition(&name, &resource))
            .await?;

        let collection = resource.collection_path(&self.namespace);
        let deadline = Instant::now() + self.client.timeout;
        while let Err(failure) = self.client.get(&collection).await
            && !stop.is_cancelled()
        {
            if Instant::now() >= deadline {
                return Err(failure);
            }
            sleep(PAUSE).await;
        }
        Ok(())
    }

    async fn make(&mut self, resource: Resource, name: &str, object: Value) -> Result<(), Failure> {
        let collection = resource.collection_path("");
        let result = self.client.post(&collection, Payload::json(&object)).await;
        // After a refusal, an object of this name is someone else's. After a lost answer, it may be ours.
        if !result
            .as_ref()
            .is_err_and(|failure| failure.code.starts_with('4') || failure.is("unreachable"))
        {
            self.made.push(format!("{collection}/{name}"));
        }
        result.map(drop)
    }

    /// Returns once everything is gone, and tries each object even if another stays.
    pub(crate) async fn remove(self) -> Result<(), Error> {
        let mut left = Vec::new();
        for path in &self.made {
            left.extend(
                self.remove_one(path)
                    .await
                    .err()
                    .map(|failure| format!("{path} remains: {failure}")),
            );
        }
        if left.is_empty() {
            Ok(())
        } else {
            Err(Error::CleanUp(left.join(", ")))
        }
    }

    async fn remove_one(&self, path: &str) -> Result<(), Failure> {
        let start = Instant::now();
        let mut last_answer = Instant::now();
        for round in 1..=u32::MAX {
            match self.push_out(path).await {
                Ok(true) => return Ok(()),
                Ok(false) if start.elapsed() > self.client.timeout * REMOVAL_TIMEOUTS => break,
                Ok(false) => last_answer = Instant::now(),
                Err(failure) if last_answer.elapsed() > self.client.timeout => return Err(failure),
                Err(_) => {}
            }
            sleep(PAUSE * round.min(20)).await;
        }
        Err(Failure::new("timeout", "it is still terminating"))
    }

    /// Takes an object one step closer to being gone, and tells whether it is.
    async fn push_out(&self, path: &str) -> Result<bool, Failure> {
        let Some(answer) = unless("404", self.client.get(path).await)? else {
            return Ok(true);
        };
        let mut object: Value = serde_json::from_slice(&answer.body).map_err(Failure::wrong)?;
        if object["metadata"]["deletionTimestamp"].is_null() {
            return unless("404", self.client.delete(path).await).map(|deleted| deleted.is_none());
        }

        // The target may have no namespace controller, so do its work. If that is not allowed, leave it to one.
        if let Some(finalizers) = object
            .pointer_mut("/spec/finalizers")
            .and_then(Value::as_array_mut)
            && self.sweep().await.unwrap_or(false)
        {
            finalizers.retain(|finalizer| finalizer != "kubernetes");
            _ = self
                .client
                .put(&format!("{path}/finalize"), Payload::json(&object))
                .await;
        }
        Ok(false)
    }

    /// Deletes what the namespace holds, and tells whether it was empty. Finalizing any other would strand objects.
    async fn sweep(&self) -> Result<bool, Failure> {
        let catalog = Catalog::discover(&self.client.connection).await?;
        let held = catalog
            .served
            .iter()
            .filter(|served| served.namespaced && served.offers(&["list", "delete"]));
        let swept = join_all(
            held.map(|served| self.sweep_one(served.resource.collection_path(&self.namespace))),
        )
        .await;
        Ok(catalog.unavailable.is_empty() && !swept.is_empty() && !swept.contains(&false))
    }

    async fn sweep_one(&self, collection: String) -> bool {
        let page = self.client.get(&format!("{collection}?limit=1")).await;
        match page.and_then(|page| List::read(Format::Json, &page.body)) {
            Ok(page) if page.items.is_empty() => true,
            Ok(_) => {
                // A large collection outlasts the timeout; the next round goes on with it.
                _ = self.client.delete(&collection).await;
                false
            }
            Err(failure) => failure.is("404"),
        }
    }
}

/// Turns one failure into `None`.
fn unless(code: &str, result: Result<Answer, Failure>) -> Result<Option<Answer>, Failure> {
    match result {
        Err(failure) if failure.is(code) => Ok(None),
        other => other.map(Some),
    }
}
