//! Takes and restores snapshots.

use http::{Method, Request};

use crate::{Cluster, Error, Snapshot};

impl Cluster {
    /// Every object, as of one revision.
    pub async fn snapshot(&self) -> Result<Snapshot, Error> {
        Snapshot::from_bytes(self.call_snapshots(Method::GET, Vec::new()).await?)
            .map_err(Error::component)
    }

    /// Puts a snapshot's objects in place of all there are, and returns once the cluster works again.
    /// Clients stay valid, and their watches end with 410. Fault rules are cleared.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// use k8s_openapi::api::core::v1::ConfigMap;
    ///
    /// let cluster = skiff_cluster::Cluster::start(Default::default()).await?;
    /// let clean = cluster.snapshot().await?;
    ///
    /// let config_maps = kube::Api::<ConfigMap>::namespaced(cluster.client(), "default");
    /// let mut settings = ConfigMap::default();
    /// settings.metadata.name = Some("settings".into());
    /// config_maps.create(&Default::default(), &settings).await?;
    ///
    /// cluster.restore(&clean).await?;
    /// assert!(config_maps.get_opt("settings").await?.is_none());
    /// # Ok(())
    /// # }
    /// ```
    pub async fn restore(&self, snapshot: &Snapshot) -> Result<(), Error> {
        self.call_snapshots(Method::PUT, snapshot.to_bytes().into())
            .await
            .map(drop)
    }

    async fn call_snapshots(&self, method: Method, body: Vec<u8>) -> Result<Vec<u8>, Error> {
        let request = Request::builder()
            .method(method)
            .uri(Snapshot::PATH)
            .body(body.into());
        let response = self
            .client
            .send(request.map_err(Error::component)?)
            .await
            .map_err(Error::request)?;

        let code = response.status();
        let body = response
            .into_body()
            .collect_bytes()
            .await
            .map_err(Error::request)?;
        if code.is_success() {
            return Ok(body.into());
        }

        let status = serde_json::from_slice::<kube::core::Status>(&body);
        Err(Error::Request(
            status.map_or(code.to_string(), |status| status.message),
        ))
    }
}
