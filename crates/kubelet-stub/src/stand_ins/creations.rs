//! Creates the objects that a rule says a container creates.

use serde_json::{Value, json};
use skiff_runtime::{Api, Described, Event, Served};

use super::{StandIns, mark};
use crate::pods::Pod;

impl StandIns {
    /// One that exists is left as it is. A failure has been recorded as an Event.
    pub(crate) async fn create(&self, pod: &Pod, object: &Value) -> Result<(), String> {
        let kind = object["kind"].as_str().unwrap_or_default();
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let explanation = format!(
            "skiff created {kind} {name} for pod {}, as a rule of the profile says",
            pod.metadata.key()
        );

        let mut object = object.clone();
        mark(&mut object, "created", &explanation);

        match self.try_create(pod, object).await {
            Ok(true) => self.record(pod, Event::normal("StandInCreated", explanation)),
            Ok(false) => {}
            Err(cause) => {
                let message =
                    format!("cannot create {kind} {name}, as a rule of the profile says: {cause}");
                self.record(pod, Event::warning("StandInFailed", &message));
                return Err(message);
            }
        }
        Ok(())
    }

    /// Returns whether the object is new.
    async fn try_create(&self, pod: &Pod, mut object: Value) -> Result<bool, String> {
        let Served {
            resource,
            namespaced,
            ..
        } = self.served(&object).await?;

        let namespace = match object["metadata"]["namespace"].as_str() {
            _ if !namespaced => String::new(),
            Some(namespace) => namespace.into(),
            None => pod.metadata.namespace.to_string(),
        };
        object["metadata"]["namespace"] = json!(namespace);

        let account = pod.account().ok_or("the pod has no ServiceAccount token")?;
        let allowed = self.may_create(&account, &resource, &namespace).await;
        if !allowed.map_err(|error| error.to_string())? {
            return Err(format!(
                "the ServiceAccount {account} may not create {} there",
                resource.plural
            ));
        }

        match Api::new(&self.connection, resource)
            .create(&namespace, &object)
            .await
        {
            Ok(_) => Ok(true),
            Err(error) if error.is_already_exists() => Ok(false),
            Err(error) => Err(error.to_string()),
        }
    }

    async fn served(&self, object: &Value) -> Result<Served, String> {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let all = Described::in_version(&self.connection, api_version).await;
        let all = all.map_err(|error| format!("{api_version}: {error}"))?;

        let mut served = all.into_iter().map(|described| described.served);
        served
            .find(|served| object["kind"] == *served.resource.kind)
            .ok_or_else(|| format!("{api_version} has no such kind"))
    }
}
