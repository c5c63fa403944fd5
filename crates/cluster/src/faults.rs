//! Adds, lists and clears faults.

use http::{Method, Request};
use serde::Deserialize;

use crate::{Cluster, Error, Fault};

#[derive(Deserialize)]
struct Listed {
    items: Vec<Fault>,
}

impl Cluster {
    /// Adds a rule after the others. It holds for the next request, and for watches that are open already.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// use k8s_openapi::api::core::v1::ConfigMap;
    /// use skiff_cluster::{Cluster, Effect, Fault, Options};
    ///
    /// let mut options = Options::default();
    /// options.enable_faults = true;
    /// let cluster = Cluster::start(options).await?;
    /// cluster.add_fault(Fault::new(Effect::Conflict).name("settings").times(1)).await?;
    ///
    /// let config_maps = kube::Api::<ConfigMap>::namespaced(cluster.client(), "default");
    /// let mut settings = ConfigMap::default();
    /// settings.metadata.name = Some("settings".into());
    /// assert!(config_maps.create(&Default::default(), &settings).await.is_err());
    /// assert!(config_maps.create(&Default::default(), &settings).await.is_ok());
    /// assert_eq!(cluster.faults().await?[0].fired, 1);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn add_fault(&self, fault: Fault) -> Result<(), Error> {
        let body = serde_json::to_vec(&fault).map_err(Error::component)?;
        self.call_faults(Method::POST, body).await.map(drop)
    }

    /// The rules in their order, each with how often it has fired.
    pub async fn faults(&self) -> Result<Vec<Fault>, Error> {
        self.call_faults(Method::GET, Vec::new()).await
    }

    /// Removes every rule, and lets delayed requests go on.
    pub async fn clear_faults(&self) -> Result<(), Error> {
        self.call_faults(Method::DELETE, Vec::new()).await.map(drop)
    }

    async fn call_faults(&self, method: Method, body: Vec<u8>) -> Result<Vec<Fault>, Error> {
        let request = Request::builder()
            .method(method)
            .uri(Fault::PATH)
            .body(body)
            .map_err(Error::component)?;

        match self.client.request::<Listed>(request).await {
            Ok(listed) => Ok(listed.items),
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 405) => {
                Err(Error::Request(
                    "faults are off; start the cluster with Options::enable_faults".into(),
                ))
            }
            Err(error) => Err(Error::request(error)),
        }
    }
}
