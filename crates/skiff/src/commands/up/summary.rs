//! What `skiff up` tells a person: what it started, and what to try next.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use skiff_cluster::Cluster;

use super::{USUAL_DATA_DIR, background};
use crate::terminal::shell_word;

const COUNT_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Summary<'a> {
    pub(super) data_dir: &'a Path,
    pub(super) has_real_node: bool,
    pub(super) is_detached: bool,
}

impl Summary<'_> {
    pub(super) async fn text(&self, cluster: &Cluster) -> String {
        let version = cluster.kubernetes_version().git_version();
        let address = cluster.address();
        let nodes = match count_nodes(cluster).await {
            _ if self.has_real_node => ", with a real node".into(),
            None => String::new(),
            Some(0) => ", without nodes".into(),
            Some(1) => ", with 1 simulated node".into(),
            Some(count) => format!(", with {count} simulated nodes"),
        };

        let folder = shell_word(&self.data_dir.to_string_lossy());
        let down = if self.data_dir == Path::new(USUAL_DATA_DIR) {
            "skiff down".into()
        } else {
            format!("skiff down --data-dir={folder}")
        };
        let (shell, ending) = if self.is_detached {
            let log = background::LOG_FILE;
            (
                "your",
                format!("`{down}` stops it. Its data and {log} are in the folder {folder}."),
            )
        } else {
            (
                "another",
                format!("Ctrl-C stops it. Its data stays in the folder {folder}."),
            )
        };

        format!(
            "Kubernetes {version} is ready at https://{address}{nodes}.
{ending}
Run the export line in {shell} shell, and try:
  kubectl create deployment web --image=nginx
  skiff why deployment/web"
        )
    }
}

/// The options do not tell, since a data folder or a snapshot may bring nodes of its own.
async fn count_nodes(cluster: &Cluster) -> Option<u64> {
    let request = http::Request::get("/api/v1/nodes?limit=1").body(Vec::new());
    let client = cluster.client();
    let page = tokio::time::timeout(COUNT_TIMEOUT, client.request::<Value>(request.ok()?));
    let page = page.await.ok()?.ok()?;

    let remaining = page["metadata"]["remainingItemCount"].as_u64();
    Some(page["items"].as_array()?.len() as u64 + remaining.unwrap_or(0))
}
