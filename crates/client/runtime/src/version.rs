//! Asks an apiserver which version of Kubernetes it is.

use std::time::Duration;

use serde::Deserialize;
use skiff_release::Version;

use crate::{ApiError, Connection};

const RETRY_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Info {
    minor: String,
    emulation_minor: Option<String>,
}

impl Connection {
    /// The version that the server plays, or the nearest one that skiff knows.
    pub async fn version(&self) -> Result<Version, ApiError> {
        let info: Info = self.get_json("/version").await?;

        // Some providers write `37+`.
        let minor = info.emulation_minor.unwrap_or(info.minor);
        let minor = minor.trim_end_matches('+').parse().unwrap_or(u32::MAX);
        let nearest = Version::ALL.iter().find(|known| known.minor() >= minor);
        Ok(nearest.copied().unwrap_or(Version::NEWEST))
    }

    /// The same, once the server answers.
    pub async fn wait_for_version(&self) -> Version {
        let mut has_warned = false;
        loop {
            match self.version().await {
                Ok(version) => return version,
                Err(error) if !has_warned => {
                    tracing::warn!("cannot ask the apiserver for its version yet: {error}");
                    has_warned = true;
                }
                Err(_) => {}
            }
            skiff_clock::sleep(RETRY_INTERVAL).await;
        }
    }
}
