//! Nodes' ranges of pod addresses.

use serde_json::{Value, json};

use super::either::{MANAGERS, until_event};
use super::{NODES, until};
use crate::programs::{Kubectl, up};

#[tokio::test]
async fn nodes_get_ranges_that_nothing_else_has_until_none_is_left() {
    for manager in MANAGERS {
        let (site, apiserver) = manager.cluster(&[]).await;
        let admin = &apiserver.admin;
        let add = async |name: &str, spec: Value| {
            let node = json!({"metadata": {"name": name}, "spec": spec});
            admin.ok(&format!("POST {NODES}"), node).await;
        };
        let has = async |name: &str, ranges: [&str; 2]| {
            let node = format!("{NODES}/{name}");
            until(admin, &node, "/spec/podCIDRs", json!(ranges)).await;
        };

        add("old", json!({"podCIDRs": ["10.0.1.0/24", "fd00::/60"]})).await;
        add("a", json!({})).await;
        let _controller = manager.start(
            &site,
            "--controllers=nodeipam --allocate-node-cidrs --cluster-cidr=10.0.0.0/22,fd00::/58 \
             --node-cidr-mask-size-ipv6=60 --service-cluster-ip-range=10.0.0.0/24",
        );
        has("a", ["10.0.2.0/24", "fd00:0:0:10::/60"]).await;
        add("b", json!({})).await;
        has("b", ["10.0.3.0/24", "fd00:0:0:20::/60"]).await;

        add("c", json!({})).await;
        until_event(admin, "c", "CIDRNotAvailable", "Node c status").await;
        admin.ok(&format!("DELETE {NODES}/a"), Value::Null).await;
        has("c", ["10.0.2.0/24", "fd00:0:0:30::/60"]).await;
    }
}

#[tokio::test]
async fn the_nodes_of_a_whole_cluster_get_ranges_by_default() {
    let folder = tempfile::TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let kubectl = Kubectl(kubeconfig.into());

    let sorted = "get nodes --sort-by=.spec.podCIDR -o jsonpath={..podCIDR}";
    kubectl
        .until(sorted, "10.128.0.0/24 10.128.1.0/24 10.128.2.0/24")
        .await;
}
