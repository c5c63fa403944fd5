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
    pub async fn add_fault(&self, fault: Fault) -> Result<(), Error> {
        self.call_faults(
            Method::POST,
            serde_json::to_vec(&fault).map_err(Error::component)?,
        )
        .await
        .map(drop)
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
