//! The files of a real pod's volumes, tokens among them.

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_chance::HashMap;
use skiff_runtime::resources::{PERSISTENT_VOLUMES, SERVICE_ACCOUNTS};
use skiff_runtime::{Api, Key, Resource, Time};

use super::needs::set_up_failure;
use super::{PodAddresses, Source, Sources, items, text};
use crate::pods::Pod;
use crate::runtime::{Content, File, Volume};
use crate::sharing::fingerprint;

/// By a fingerprint of pod and request: each token, with the time to renew it. It is dropped then.
pub(super) type Tokens = Mutex<HashMap<u64, (String, Time)>>;

impl Sources {
    pub(crate) async fn volumes(
        &self,
        pod: &Pod,
        addresses: &PodAddresses,
    ) -> Result<Vec<Volume>, String> {
        let containers = pod
            .spec
            .containers
            .iter()
            .map(|container| pod.container_manifest(&container.name));
        let uses: Vec<_> = containers
            .flat_map(|it| {
                items(&it["volumeMounts"])
                    .iter()
                    .chain(items(&it["volumeDevices"]))
            })
            .collect();

        let mut volumes = Vec::new();
        for volume in items(&pod.manifest()["spec"]["volumes"]) {
            let name = text(&volume["name"]);
            if uses.iter().any(|mount| mount["name"] == name) {
                let content = self
                    .content(pod, addresses, volume)
                    .await
                    .map_err(|cause| set_up_failure(name, &cause))?;
                volumes.extend(content.map(|content| Volume {
                    name: name.into(),
                    content,
                }));
            }
        }

        Ok(volumes)
    }

    async fn content(
        &self,
        pod: &Pod,
        addresses: &PodAddresses,
        volume: &Value,
    ) -> Result<Option<Content>, String> {
        if let Some(need) = pod
            .spec
            .needs
            .iter()
            .find(|need| need.source == Source::Claim && volume["name"] == *need.by)
        {
            let read = async |resource, key| {
                Api::new(&self.connection, resource)
                    .get::<Value>(&key)
                    .await
                    .map_err(|it| it.to_string())
            };

            let claim = read(Source::Claim.resource(), need.key(&pod.metadata)).await?;
            let bound = read(
                PERSISTENT_VOLUMES,
                Key::cluster(text(&claim["spec"]["volumeName"])),
            )
            .await?;
            return Ok(Some(Content::Persistent(bound["spec"].clone())));
        }

        let kinds = ["projected", "configMap", "secret", "downwardAPI"];
        let Some(own) = kinds.into_iter().find_map(|kind| volume.get(kind)) else {
            return Ok(None);
        };

        let mut files = Vec::new();
        let parts = volume
            .get("projected")
            .map_or(std::slice::from_ref(volume), |projected| {
                items(&projected["sources"])
            });

        for part in parts {
            for (item, data) in self.files(pod, addresses, part).await? {
                let mode = item["mode"]
                    .as_u64()
                    .or(own["defaultMode"].as_u64())
                    .map_or(0o644, |mode| (mode & 0o777) as u32);
                let path = text(&item["path"]).to_owned();
                files.retain(|file: &File| file.path != path);
                files.push(File { path, mode, data });
            }
        }

        Ok(Some(Content::Files(files)))
    }

    /// Each with the item that gives its `path` and `mode`.
    async fn files(
        &self,
        pod: &Pod,
        addresses: &PodAddresses,
        part: &Value,
    ) -> Result<Vec<(Value, Vec<u8>)>, String> {
        let stored = [(Source::ConfigMap, "configMap"), (Source::Secret, "secret")];
        if let Some((source, reference)) = stored
            .into_iter()
            .find_map(|(source, field)| Some((source, part.get(field)?)))
        {
            let data = self.data(pod, source, reference).await?;
            return Ok(match items(&reference["items"]) {
                [] => data
                    .into_iter()
                    .map(|(key, data)| (json!({"path": key}), data))
                    .collect(),
                picked => picked
                    .iter()
                    .filter_map(|item| Some((item.clone(), data.get(text(&item["key"]))?.clone())))
                    .collect(),
            });
        }

        if let Some(downward) = part.get("downwardAPI") {
            let file = |item: &Value| {
                Ok((
                    item.clone(),
                    self.downward(pod, "", addresses, item)?.into_bytes(),
                ))
            };
            return items(&downward["items"]).iter().map(file).collect();
        }

        if let Some(request) = part.get("serviceAccountToken") {
            let token = self.token(pod, request).await?;
            return Ok(vec![(request.clone(), token.into_bytes())]);
        }

        if let Some(source) = part.get("clusterTrustBundle") {
            let wanted = Deserialize::deserialize(source).map_err(|error| error.to_string())?;
            return Ok(vec![(
                source.clone(),
                self.trust_anchors(&wanted).await?.into(),
            )]);
        }

        if let Some(source) = part.get("podCertificate") {
            let wanted = Deserialize::deserialize(source).map_err(|error| error.to_string())?;
            let files = self.certificate_files(pod, wanted)?.into_iter();
            return Ok(files
                .map(|(path, text)| (json!({"path": path}), text.into()))
                .collect());
        }

        let kind = part.as_object().and_then(|part| part.keys().next());
        kind.map_or(Ok(Vec::new()), |kind| {
            Err(format!("a projected {kind} is not supported"))
        })
    }

    async fn token(&self, pod: &Pod, request: &Value) -> Result<String, String> {
        let id = fingerprint((&pod.metadata.uid, request));
        let now = Time::real_now();
        self.tokens.lock().retain(|_, (_, renewal)| *renewal > now);
        if let Some((token, _)) = self.tokens.lock().get(&id) {
            return Ok(token.clone());
        }

        let answer = self
            .request_token(pod, request)
            .await
            .map_err(|cause| format!("failed to fetch token: {cause}"))?;
        let lifetime = answer["spec"]["expirationSeconds"].as_i64().unwrap_or(0);
        let token = text(&answer["status"]["token"]).to_owned();
        self.tokens.lock().insert(
            id,
            (token.clone(), now.plus((lifetime / 5 * 4).min(86_400))),
        );

        Ok(token)
    }

    async fn request_token(&self, pod: &Pod, request: &Value) -> Result<Value, String> {
        let account = pod.manifest()["spec"]["serviceAccountName"]
            .as_str()
            .unwrap_or("default");

        // A token is asked for as a review is: posted, answered and not stored.
        let plural = format!(
            "namespaces/{}/serviceaccounts/{account}/token",
            pod.metadata.namespace
        )
        .into();

        let audiences: Vec<_> = request
            .get("audience")
            .filter(|audience| *audience != "")
            .into_iter()
            .collect();
        let spec = json!({
            "audiences": audiences,
            "expirationSeconds": request["expirationSeconds"],
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod.metadata.name, "uid": pod.metadata.uid},
        });

        let question =
            json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec});
        Api::new(
            &self.connection,
            Resource {
                plural,
                ..SERVICE_ACCOUNTS
            },
        )
        .review(&question)
        .await
        .map_err(|it| it.to_string())
    }
}
