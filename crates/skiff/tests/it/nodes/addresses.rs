//! No two simulated pods or nodes have one address, whichever kubelet runs them.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::json;

use crate::failover::{cluster, start};
use crate::programs::{Kubectl, eventually};

async fn distinct(kubectl: &Kubectl, query: &str, count: usize) -> BTreeSet<IpAddr> {
    eventually(async || {
        let listed = kubectl.run(query).await;
        let addresses: BTreeSet<_> = listed
            .split_whitespace()
            .filter_map(|it| it.parse().ok())
            .collect();
        (addresses.len() == count)
            .then_some(addresses)
            .ok_or(listed)
    })
    .await
}

#[tokio::test]
async fn kubelets_keep_out_of_each_others_addresses() {
    let (site, apiserver) = cluster(&["--disable-admission-plugins=ServiceAccount"]).await;
    let kubectl = Kubectl(site.kubeconfig(&apiserver));

    let _kubelets = [
        start(&site, "kubelet", "--node-prefix=node --nodes=2"),
        start(&site, "kubelet", "--node-prefix=other --nodes=1"),
    ];
    let nodes = r#"get nodes -o jsonpath={..addresses[?(@.type=="InternalIP")].address}"#;
    distinct(&kubectl, nodes, 3).await;

    // As if two kubelets had picked one address at the same moment.
    let taken = json!({"status": {"addresses": [{"type": "InternalIP", "address": "172.30.0.1"}]}});
    kubectl
        .run(&format!(
            "patch node other-1 --subresource=status -p {taken}"
        ))
        .await;
    distinct(&kubectl, nodes, 3).await;

    // A range with room for two pods.
    let range = json!({"spec": {"podCIDR": "10.1.2.4/30", "podCIDRs": ["10.1.2.4/30"]}});
    kubectl.run(&format!("patch node node-1 -p {range}")).await;
    for node in ["other-1", "node-1", "node-2"] {
        for number in 0..3 {
            let spec = json!({"spec": {"nodeName": node}});
            kubectl
                .run(&format!("run {node}-{number} --image=a --overrides={spec}"))
                .await;
        }
    }

    let pods = distinct(&kubectl, "get pods -o jsonpath={..podIP}", 9).await;
    let first: Vec<_> = pods.iter().take(2).map(ToString::to_string).collect();
    assert_eq!(first, ["10.1.2.5", "10.1.2.6"]);

    let claims = kubectl
        .run(r"get nodes -o jsonpath={..annotations.skiff/spare-pod-ranges}")
        .await;
    let claims: BTreeSet<_> = claims.split_whitespace().collect();
    assert_eq!(claims.len(), 2, "one for each kubelet: {claims:?}");
}
