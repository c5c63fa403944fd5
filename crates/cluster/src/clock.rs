//! Reads and advances the cluster's clock.

use std::time::{Duration, SystemTime};

use http::{Method, Request};
use serde::Deserialize;
use skiff_apiserver::CLOCK_PATH;

use crate::{Cluster, Error};

#[derive(Deserialize)]
struct Reading {
    now: skiff_runtime::Time,
}

impl Cluster {
    /// Cluster time, in whole seconds. This and the next two need [`Options::enable_clock`](crate::Options::enable_clock).
    pub async fn now(&self) -> Result<SystemTime, Error> {
        self.call_clock(Method::GET, CLOCK_PATH.into()).await
    }

    /// Lets `span` pass, and returns the new time when all that is due has happened, in order.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// use std::time::{Duration, SystemTime};
    ///
    /// let mut options = skiff_cluster::Options::default();
    /// options.enable_clock = true;
    /// let cluster = skiff_cluster::Cluster::start(options).await?;
    ///
    /// let tomorrow = cluster.advance(Duration::from_hours(24)).await?;
    /// assert!(tomorrow > SystemTime::now() + Duration::from_hours(23));
    /// # Ok(())
    /// # }
    /// ```
    pub async fn advance(&self, span: Duration) -> Result<SystemTime, Error> {
        let path = format!("{CLOCK_PATH}?advance={}ms", span.as_millis());
        self.call_clock(Method::POST, path).await
    }

    /// Returns once the controllers, the scheduler and the nodes have nothing left to do.
    pub async fn settle(&self) -> Result<(), Error> {
        self.advance(Duration::ZERO).await.map(drop)
    }

    async fn call_clock(&self, method: Method, path: String) -> Result<SystemTime, Error> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .body(Vec::new())
            .map_err(Error::component)?;

        match self.client.request::<Reading>(request).await {
            Ok(reading) => {
                Ok(SystemTime::UNIX_EPOCH + Duration::from_secs(reading.now.0.unsigned_abs()))
            }
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 405) => {
                Err(Error::Request(
                    "the clock is off; start the cluster with Options::enable_clock".into(),
                ))
            }
            Err(error) => Err(Error::request(error)),
        }
    }
}
