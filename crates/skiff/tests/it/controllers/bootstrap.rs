//! The signer and the cleaner of bootstrap tokens.

use serde_json::{Value, json};

use super::either::MANAGERS;
use super::until;

const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";
const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-public/configmaps";

#[tokio::test]
async fn tokens_sign_cluster_info_until_they_go() {
    for manager in MANAGERS {
        let (site, apiserver) = manager.cluster(&[]).await;
        let admin = &apiserver.admin;
        for (id, signs, expiration) in [
            ("abcdef", "true", "2999-01-01T00:00:00Z"),
            ("silent", "false", ""),
            ("passed", "true", "2020-01-01T00:00:00Z"),
            ("broken", "true", "soon"),
        ] {
            let secret = json!({
                "metadata": {"name": format!("bootstrap-token-{id}")},
                "type": "bootstrap.kubernetes.io/token",
                "stringData": {
                    "token-id": id,
                    "token-secret": "0123456789abcdef",
                    "usage-bootstrap-signing": signs,
                    "expiration": expiration,
                },
            });
            admin.ok(&format!("POST {SECRETS}"), secret).await;
        }
        let data = json!({"kubeconfig": "clusters: []", "jws-kubeconfig-former": "x"});
        let info = json!({"metadata": {"name": "cluster-info"}, "data": data});
        admin.ok(&format!("POST {CONFIG_MAPS}"), info).await;

        let _controller = manager.start(&site, "--controllers=bootstrapsigner,tokencleaner");
        let info = format!("{CONFIG_MAPS}/cluster-info");
        let signature =
            "eyJhbGciOiJIUzI1NiIsImtpZCI6ImFiY2RlZiJ9..MeH_iDsiCRz6cFM8PtB6XwPm0y7iSVJIq2s7jQviAHY";
        let signed = json!({"kubeconfig": "clusters: []", "jws-kubeconfig-abcdef": signature});
        until(admin, &info, "/data", signed).await;
        for id in ["passed", "broken"] {
            let secret = format!("{SECRETS}/bootstrap-token-{id}");
            until(admin, &secret, "/code", json!(404)).await;
        }

        let removal = format!("DELETE {SECRETS}/bootstrap-token-abcdef");
        admin.ok(&removal, Value::Null).await;
        until(admin, &info, "/data", json!({"kubeconfig": "clusters: []"})).await;
        admin
            .get(&format!("{SECRETS}/bootstrap-token-silent"))
            .await;
    }
}
