//! How much of the nodes and pods a user may read.

use skiff_runtime::ApiError;

use crate::cluster::JSON;
use crate::kinds::{NODES, PODS};
use crate::{Cluster, Error};

/// An informer that is refused only tries again, so the server is asked first.
pub(super) struct Access {
    pub(super) has_nodes: bool,
    /// Empty if the pods of all namespaces may be listed.
    pub(super) namespace: String,
}

impl Access {
    /// Fails if there are no pods that the user may list.
    pub(super) async fn of(cluster: &Cluster) -> Result<Self, Error> {
        let has_nodes = is_allowed(list_one(cluster, &NODES.collection_path("")).await)?;
        let has_all_pods = is_allowed(list_one(cluster, &PODS.collection_path("")).await)?;
        let namespace = if has_all_pods {
            ""
        } else {
            cluster.namespace()
        };

        let access = Self {
            has_nodes,
            namespace: namespace.into(),
        };
        if !has_all_pods && !is_allowed(access.probe(cluster).await)? {
            return Err(Error::Input(format!(
                "you may list pods neither in all namespaces nor in {namespace}; name another with -n"
            )));
        }
        Ok(access)
    }

    /// The cheapest request that shows whether the pods can still be read.
    pub(super) async fn probe(&self, cluster: &Cluster) -> Result<(), ApiError> {
        list_one(cluster, &PODS.collection_path(&self.namespace)).await
    }

    /// Fails unless what may be listed may be watched too.
    pub(super) async fn check_watches(&self, cluster: &Cluster) -> Result<(), ApiError> {
        let pods = PODS.collection_path(&self.namespace);
        let nodes = self.has_nodes.then(|| NODES.collection_path(""));
        for path in nodes.into_iter().chain([pods]) {
            // The selector matches nothing, so that the server sends nothing.
            let path = format!("{path}?watch=true&labelSelector=skiff%2Fnothing");
            cluster.watch(&path).await?;
        }
        Ok(())
    }

    /// What a picture lacks.
    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.namespace.is_empty() {
            notes.push(format!(
                "you may not list the pods of all namespaces, so only those of {} are counted, and \
                 nodes may be fuller than they look",
                self.namespace
            ));
        }
        if !self.has_nodes {
            notes.push("you may not list nodes, so only those that pods name are shown".into());
        }
        notes
    }
}

async fn list_one(cluster: &Cluster, path: &str) -> Result<(), ApiError> {
    let path = format!("{path}?limit=1");
    cluster.bytes(&path, JSON).await.map(drop)
}

fn is_allowed(answer: Result<(), ApiError>) -> Result<bool, ApiError> {
    match answer {
        Err(error) if error.code() == Some(403) => Ok(false),
        other => other.map(|()| true),
    }
}
