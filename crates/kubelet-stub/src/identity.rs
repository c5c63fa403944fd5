//! Makes sure that a real node acts as `system:node:NAME`, whom the Node authorizer confines to its
//! own pods.

use serde_json::{Value, json};
use skiff_runtime::{Api, ApiError, Backoff, Connection, Resource};

use crate::Error;

const WHO_AM_I: Resource = Resource::new(
    "authentication.k8s.io/v1",
    "SelfSubjectReview",
    "selfsubjectreviews",
);
const CAN_I: Resource = Resource::new(
    "authorization.k8s.io/v1",
    "SelfSubjectAccessReview",
    "selfsubjectaccessreviews",
);
const NODE_PREFIX: &str = "system:node:";
const SIMULATING_KUBELET: &str = "skiff:kubelet";

/// The connection that the node works with. An administrator's is narrowed to the node's rights.
pub(crate) async fn of_node(connection: Connection, node: &str) -> Result<Connection, Error> {
    let wanted = format!("{NODE_PREFIX}{node}");

    // Kubernetes before 1.28 does not say.
    let answer = review(&connection, WHO_AM_I, json!({}))
        .await
        .unwrap_or_default();
    let user = answer["status"]["userInfo"]["username"]
        .as_str()
        .unwrap_or_default();

    if user == wanted {
        return Ok(connection);
    }

    // Either would register the node, or try to, and then fail at every pod.
    if user == SIMULATING_KUBELET || user.starts_with(NODE_PREFIX) {
        return Err(Error::Identity {
            user: user.into(),
            node: node.into(),
        });
    }

    // The user may lack the right to impersonate, and the cluster may run without the Node
    // authorizer.
    let question = json!({"spec": {"resourceAttributes": {"verb": "create", "resource": "nodes"}}});
    if let Ok(as_node) = connection.impersonating(&wanted, "system:nodes")
        && review(&as_node, CAN_I, question)
            .await
            .is_ok_and(|answer| answer["status"]["allowed"] == true)
    {
        return Ok(as_node);
    }

    tracing::warn!(
        "node {node} cannot act as {wanted}, so it has all the rights of the kubeconfig's user"
    );
    Ok(connection)
}

/// Asks until the server answers.
async fn review(
    connection: &Connection,
    resource: Resource,
    question: Value,
) -> Result<Value, ApiError> {
    let reviews = Api::new(connection, resource);
    let mut failures = 0;
    loop {
        match reviews.review(&question).await {
            Err(error) if error.is_outage() => failures += 1,
            outcome => return outcome,
        }
        skiff_clock::sleep(Backoff::OUTAGE.after(failures)).await;
    }
}
