//! An operator for Websites. Each gets a Deployment that it owns, and a line in the ConfigMap `websites`, which a
//! finalizer takes out again.

#![allow(clippy::print_stderr)]
#![allow(missing_docs, reason = "kube derives fields without any")]

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::finalizer::{self, Event, finalizer};
use kube::runtime::wait::{await_condition, conditions};
use kube::{Api, Client, CustomResource, CustomResourceExt, Resource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MANAGER: &str = "website-operator";

/// What a Website runs.
#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Website",
    namespaced,
    status = "WebsiteStatus"
)]
#[kube(
    printcolumn = r#"{"name": "Ready", "type": "integer", "jsonPath": ".status.readyReplicas"}"#
)]
pub struct WebsiteSpec {
    /// The web server's image.
    pub image: String,
    /// How many pods run it.
    #[schemars(range(min = 0, max = 100))]
    pub replicas: i32,
}

/// How much of it runs.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WebsiteStatus {
    /// How many pods are Ready.
    pub ready_replicas: i32,
}

/// Returns once Websites can be created.
pub async fn install(client: Client) -> anyhow::Result<()> {
    let definitions = Api::<CustomResourceDefinition>::all(client);
    definitions
        .patch(
            Website::crd_name(),
            &PatchParams::apply(MANAGER),
            &Patch::Apply(Website::crd()),
        )
        .await?;
    await_condition(
        definitions,
        Website::crd_name(),
        conditions::is_crd_established(),
    )
    .await?;
    Ok(())
}

/// Keeps every Website as its spec says, for ever.
pub async fn run(client: Client) {
    let retry = |website: Arc<Website>, error: &finalizer::Error<kube::Error>, _| {
        eprintln!("{}: {error}", website.name_any());
        Action::requeue(Duration::from_secs(1))
    };
    let controller = Controller::new(Api::all(client.clone()), Default::default());
    let controller = controller.owns(Api::<Deployment>::all(client.clone()), Default::default());
    controller
        .run(reconcile, retry, Arc::new(client))
        .for_each(async |_| {})
        .await;
}

async fn reconcile(
    website: Arc<Website>,
    client: Arc<Client>,
) -> Result<Action, finalizer::Error<kube::Error>> {
    let websites = Api::namespaced((*client).clone(), &website.namespace().unwrap_or_default());
    finalizer(&websites, "example.com/unlist", website, async |event| {
        match event {
            Event::Apply(website) => {
                list(
                    &client,
                    &website,
                    json!({website.name_any(): website.spec.image}),
                )
                .await?;
                let status = json!({"status": deploy(&client, &website).await?});
                websites
                    .patch_status(
                        &website.name_any(),
                        &PatchParams::default(),
                        &Patch::Merge(status),
                    )
                    .await?;
            }
            Event::Cleanup(website) => list(&client, &website, json!({})).await?,
        }
        Ok(Action::await_change())
    })
    .await
}

async fn deploy(client: &Client, website: &Website) -> kube::Result<WebsiteStatus> {
    let name = website.name_any();
    let labels = json!({"website": website.name_any()});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": website.spec.image}]}});
    let wanted = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "ownerReferences": [website.controller_owner_ref(&())]},
        "spec": {"replicas": website.spec.replicas, "selector": {"matchLabels": labels}, "template": template},
    });
    let deployments =
        Api::<Deployment>::namespaced(client.clone(), &website.namespace().unwrap_or_default());
    let deployment = deployments
        .patch(
            &name,
            &PatchParams::apply(MANAGER).force(),
            &Patch::Apply(wanted),
        )
        .await?;
    Ok(WebsiteStatus {
        ready_replicas: deployment
            .status
            .and_then(|status| status.ready_replicas)
            .unwrap_or_default(),
    })
}

/// Each Website is a field manager of its own, so applying no `data` removes just its line.
async fn list(client: &Client, website: &Website, data: Value) -> kube::Result<()> {
    let directory = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "websites"}, "data": data});
    let manager = PatchParams::apply(&format!("{MANAGER}/{}", website.uid().unwrap_or_default()));
    let config_maps =
        Api::<ConfigMap>::namespaced(client.clone(), &website.namespace().unwrap_or_default());
    config_maps
        .patch("websites", &manager, &Patch::Apply(directory))
        .await
        .map(drop)
}
