//! Applies manifests, each after those that it depends on.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::Request;
use http::header::CONTENT_TYPE;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::discovery::{Scope, pinned_kind};
use kube::{Client, Resource};
use serde_json::Value;
use skiff_files::Manifest;
use skiff_runtime::{ClientOptions, Connection};

use crate::configs;
use crate::error::Error;

const OPTIONS: &str = "fieldManager=skiff&fieldValidation=Strict";
const PATIENCE: Duration = Duration::from_secs(60);
const DEFINITION: &str = "CustomResourceDefinition";
/// These refuse other objects for as long as the server or the controller behind them is not ready.
const LAST: [(&str, &str); 4] = [
    ("", "ResourceQuota"),
    ("apiregistration.k8s.io", "APIService"),
    (
        "admissionregistration.k8s.io",
        "MutatingWebhookConfiguration",
    ),
    (
        "admissionregistration.k8s.io",
        "ValidatingWebhookConfiguration",
    ),
];

struct Applier {
    client: Client,
    /// By `apiVersion` and `kind`.
    resources: HashMap<[String; 2], (ApiResource, Scope)>,
}

/// Applies manifests to the cluster of a kubeconfig that skiff wrote, as `Options::apply` does at its start.
#[doc(hidden)]
pub async fn apply_to(kubeconfig: &Path, paths: &[PathBuf]) -> Result<(), Error> {
    let manifests = skiff_files::read_all_manifests(paths)?;

    let text = skiff_files::read_text(kubeconfig).map_err(|error| {
        Error::component(format!("cannot read {}: {error}", kubeconfig.display()))
    })?;
    let parsed = kube::config::Kubeconfig::from_yaml(&text).map_err(Error::component)?;
    let url = parsed
        .clusters
        .into_iter()
        .find_map(|named| named.cluster?.server);
    let url = url.ok_or_else(|| Error::component("the kubeconfig names no server"))?;

    let options = ClientOptions {
        component: "skiff",
        qps: None,
        burst: None,
    };
    let connection = Connection::from_yaml(&text, options).await;
    let config = configs::client(
        &url,
        &text,
        connection.map_err(Error::component)?.authorities(),
    )?;

    let client = Client::try_from(config).map_err(Error::request)?;

    // The controller that makes accounts has made this one before the cluster was ready.
    let account = Request::get("/api/v1/namespaces/default/serviceaccounts/default");
    let account = client.request_text(account.body(Vec::new()).map_err(Error::component)?);
    let has_accounts = account.await.is_ok();
    all(client, manifests, has_accounts).await
}

/// With `has_accounts`, a controller gives each namespace its default ServiceAccount.
pub(crate) async fn all(
    client: Client,
    mut manifests: Vec<Manifest>,
    has_accounts: bool,
) -> Result<(), Error> {
    manifests.sort_by_cached_key(|manifest| {
        let is_it = |&(group, kind): &(&str, &str)| manifest.is(group, kind);
        (
            LAST.iter().any(is_it),
            manifest.prerequisite_rank().unwrap_or(usize::MAX),
        )
    });

    let mut applier = Applier {
        client,
        resources: HashMap::new(),
    };
    for manifest in manifests {
        applier
            .apply(&manifest)
            .await
            .map_err(|error| manifest.error(error))?;

        let name = manifest.text("/metadata/name");
        let usable = applier.until_usable(&manifest, has_accounts);
        let usable = tokio::time::timeout(PATIENCE, usable).await;
        let late = |_| manifest.error(format!("{name} is not usable after {PATIENCE:?}"));
        usable
            .map_err(late)?
            .map_err(|error| manifest.error(error))?;
    }
    Ok(())
}

impl Applier {
    async fn apply(&mut self, manifest: &Manifest) -> Result<(), Error> {
        let (resource, scope) = self
            .find(["/apiVersion", "/kind"].map(|field| manifest.text(field).into()))
            .await?;
        let namespace = segment(manifest.namespace().unwrap_or("default"));
        let collection = DynamicObject::url_path(
            resource,
            (*scope == Scope::Namespaced).then_some(&namespace),
        );

        let request = match manifest.text("/metadata/name") {
            "" => Request::post(format!("{collection}?{OPTIONS}"))
                .header(CONTENT_TYPE, "application/json"),
            name => Request::patch(format!(
                "{collection}/{}?{OPTIONS}&force=true",
                segment(name)
            ))
            .header(CONTENT_TYPE, "application/apply-patch+yaml"),
        };
        let request = request
            .body(json_for_yaml(&manifest.object).into())
            .map_err(Error::component)?;

        self.client
            .request_text(request)
            .await
            .map(drop)
            .map_err(Error::request)
    }

    /// Pods need their namespace's account, and custom objects their definition.
    async fn until_usable(&self, manifest: &Manifest, has_accounts: bool) -> Result<(), Error> {
        let name = manifest.text("/metadata/name");
        match (manifest.text("/apiVersion"), manifest.text("/kind")) {
            ("v1", "Namespace") if has_accounts && !name.is_empty() => {
                let path = format!("/api/v1/namespaces/{name}/serviceaccounts/default");
                self.until(&path, |_| Ok(true)).await
            }
            ("apiextensions.k8s.io/v1", DEFINITION) => {
                let path =
                    format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}");
                self.until(&path, is_established).await
            }
            _ => Ok(()),
        }
    }

    async fn find(&mut self, key: [String; 2]) -> Result<&(ApiResource, Scope), Error> {
        if !self.resources.contains_key(&key) {
            let [api_version, kind] = &key;
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            let unknown = || {
                Error::Request(format!(
                    "there is no kind {kind} in {api_version}; check it, or apply its definition too"
                ))
            };

            let (resource, abilities) =
                match pinned_kind(&self.client, &GroupVersionKind::gvk(group, version, kind)).await
                {
                    Ok(found) => found,
                    Err(kube::Error::Api(status)) if status.code == 404 => return Err(unknown()),
                    Err(kube::Error::Discovery(_) | kube::Error::HttpError(_)) => {
                        return Err(unknown());
                    }
                    Err(error) => return Err(Error::request(error)),
                };
            self.resources
                .insert(key.clone(), (resource, abilities.scope));
        }
        Ok(&self.resources[&key])
    }

    /// Waits until the object at `path` exists and is ready.
    async fn until(
        &self,
        path: &str,
        is_ready: fn(&Value) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        loop {
            let request = Request::get(path)
                .body(Vec::new())
                .map_err(Error::component)?;
            match self.client.request(request).await {
                Ok(object) if is_ready(&object)? => return Ok(()),
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                Err(error) => return Err(Error::request(error)),
                Ok(_) => {}
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

fn is_established(definition: &Value) -> Result<bool, Error> {
    let conditions = || {
        definition["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
    };
    let find = |name: &str, status: &str| {
        conditions().find(|it| it["type"] == name && it["status"] == status)
    };
    match find("NamesAccepted", "False") {
        Some(refusal) => Err(Error::Request(
            refusal["message"].as_str().unwrap_or_default().into(),
        )),
        None => Ok(find("Established", "True").is_some()),
    }
}

/// An apply's body is read as YAML, which refuses or folds some characters that JSON leaves bare.
fn json_for_yaml(object: &Value) -> String {
    let mut text = String::new();
    for character in object.to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                text += &format!("\\u{:04x}", u32::from(character));
            }
            _ => text.push(character),
        }
    }
    text
}

fn segment(name: &str) -> String {
    percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC).to_string()
}
