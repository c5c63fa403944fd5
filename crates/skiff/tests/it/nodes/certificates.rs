//! A simulated pod's `podCertificate`: the request, and what the signer makes of it.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, Issuer, KeyPair};
use serde_json::json;

use super::READY;
use crate::programs::eventually;
use crate::workloads::Up;

impl Up {
    /// Makes a pod named after its type of key, and returns the name of its request.
    async fn request_certificate(&self, key_type: &str) -> String {
        let pod = key_type.to_lowercase();
        let certificate = json!({"signerName": "example.com/a", "keyType": key_type, "credentialBundlePath": "a"});
        let volume =
            json!({"name": "data", "projected": {"sources": [{"podCertificate": certificate}]}});
        let container = json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]});
        self.pod(
            &pod,
            None,
            json!({"containers": [container], "volumes": [volume]}),
        )
        .await;

        self.until_event(&pod, "FailedMount", "credential bundle is not issued yet")
            .await;
        let query =
            format!("get podcertificaterequests --field-selector=spec.podName={pod} -o name");
        eventually(async || self.kubectl.try_run(&query).await).await
    }

    async fn patch_status(&self, request: &str, status: serde_json::Value) {
        // Arguments are split at spaces.
        let patch = json!({"status": status})
            .to_string()
            .replace(' ', r"\u0020");
        self.kubectl
            .run(&format!(
                "patch {request} --subresource=status --type=merge -p {patch}"
            ))
            .await;
    }
}

#[tokio::test]
async fn every_release_takes_the_request_for_every_type_of_key() {
    let gate = "--feature-gates=PodCertificateRequest=true";
    for flags in [
        &[
            "--kubernetes-version=1.34",
            gate,
            "--runtime-config=certificates.k8s.io/v1alpha1=true",
        ][..],
        &[
            "--kubernetes-version=1.35",
            gate,
            "--runtime-config=certificates.k8s.io/v1beta1=true",
        ],
        &["--kubernetes-version=1.37"],
    ] {
        let up = Up::start(flags).await;
        let key_types = ["ED25519", "ECDSAP256", "ECDSAP384", "ECDSAP521", "RSA3072"];
        for request in
            futures::future::join_all(key_types.map(|it| up.request_certificate(it))).await
        {
            assert!(
                request.starts_with("podcertificaterequest"),
                "{flags:?}: {request}"
            );
        }
    }
}

#[tokio::test]
async fn a_pod_starts_once_its_certificate_is_issued_and_reports_a_denial() {
    let up = Up::start(&["--nodes=1"]).await;
    let now = skiff_meta::time::Timestamp::now().as_second();
    let time = |later: i64| {
        skiff_meta::time::Timestamp::from_second(now + later)
            .unwrap()
            .to_string()
    };
    let condition = |kind| json!([{"type": kind, "status": "True", "reason": "Policy", "message": "no", "lastTransitionTime": time(0)}]);

    let denied = up.request_certificate("ED25519").await;
    up.patch_status(&denied, json!({"conditions": condition("Denied")}))
        .await;

    let request = up.request_certificate("ECDSAP256").await;
    let stub = up
        .kubectl
        .run(&format!(
            "get {request} -o jsonpath={{.spec.stubPKCS10Request}}"
        ))
        .await;
    let stub = BASE64_STANDARD.decode(stub).unwrap();
    let mut stub = rcgen::CertificateSigningRequestParams::from_der(&stub.into()).unwrap();

    let epoch = rcgen::date_time_ymd(1970, 1, 1);
    stub.params.not_before = epoch + std::time::Duration::from_secs(now as u64);
    stub.params.not_after = stub.params.not_before + std::time::Duration::from_secs(7200);
    let issuer = Issuer::new(CertificateParams::default(), KeyPair::generate().unwrap());

    let status = json!({
        "conditions": condition("Issued"),
        "certificateChain": stub.signed_by(&issuer).unwrap().pem(),
        "notBefore": time(0),
        "beginRefreshAt": time(3600),
        "notAfter": time(7200),
    });
    up.patch_status(&request, status).await;

    up.until("pod/ecdsap256", READY, "Running/True").await;
    up.until_event(
        "ed25519",
        "FailedMount",
        r#"permanently denied: reason="Policy""#,
    )
    .await;
}
