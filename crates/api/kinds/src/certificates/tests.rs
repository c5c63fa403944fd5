//! Bundles and requests with real keys.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};
use skiff_value::{Value, json};

use crate::engine::testing::Sample;

fn request(path: &'static str, mut spec: Value) -> Sample {
    let identity = json!({
        "signerName": "a.io/b", "podName": "a", "podUID": "u", "nodeName": "a", "nodeUID": "u",
        "serviceAccountName": "a", "serviceAccountUID": "u",
    });
    skiff_merge::merge_patch(&mut spec, &identity);
    Sample::new(path, json!({"spec": spec}))
}

#[test]
fn a_bundle_holds_distinct_authorities_under_its_signer_s_name() {
    let certificate = |is_ca| {
        let mut params = CertificateParams::default();
        params.is_ca = is_ca;
        params
            .self_signed(&KeyPair::generate().unwrap())
            .unwrap()
            .pem()
    };
    let anchor = certificate(IsCa::Ca(BasicConstraints::Unconstrained));
    let holding = |text: &str| json!({"spec": {"trustBundle": text}});
    let signed = |name| json!({"metadata": {"name": name}, "spec": {"signerName": "a.io/b"}});

    let refused = ["spec.trustBundle: Invalid"];
    Sample::new(
        "certificates.k8s.io/v1 clustertrustbundles",
        holding(&anchor),
    )
    .check_creates(&[
        (signed("a.io:b:c"), &[]),
        (signed("c"), &["metadata.name: Invalid"]),
        (holding(""), &refused),
        (holding(&anchor.repeat(2)), &refused),
        (holding(&certificate(IsCa::NoCa)), &refused),
    ]);
}

/// OpenSSL made these over the UID `u`: RSA-PSS with the longest salt, P-521 and P-256.
#[test]
fn a_proof_of_possession_is_for_one_pod() {
    let proofs: Value = serde_json::from_str(include_str!("testdata/proofs.json")).unwrap();
    for proof in proofs.as_array().unwrap() {
        let is_bare = proof.get("pkixPublicKey").is_some();
        let of_another_pod = Vec::from_iter(is_bare.then_some("spec.proofOfPossession: Invalid"));

        request(
            "certificates.k8s.io/v1beta1 podcertificaterequests",
            proof.clone(),
        )
        .check_creates(&[
            (json!({}), &[]),
            (json!({"spec": {"podUID": "v"}}), &of_another_pod),
        ]);
    }
}

#[test]
fn an_issued_certificate_is_fresh_and_for_the_requested_key() {
    let key = KeyPair::generate().unwrap();
    let stub = CertificateParams::default()
        .serialize_request(&key)
        .unwrap();
    let spec = json!({"stubPKCS10Request": BASE64_STANDARD.encode(stub.der())});

    let status = |outcome: &str, key: &KeyPair, day: u8| {
        let mut params = CertificateParams::default();
        params.not_before = date_time_ymd(2030, 1, day);
        params.not_after = date_time_ymd(2030, 1, day + 1);

        let time = |day: u8, hour: u8| format!("2030-01-{day:02}T{hour:02}:00:00Z");
        json!({"status": {
            "conditions": [{"type": outcome, "status": "True", "reason": "A", "lastTransitionTime": time(1, 0)}],
            "certificateChain": params.self_signed(key).unwrap().pem(),
            "notBefore": time(day, 0), "beginRefreshAt": time(day, 12), "notAfter": time(day + 1, 0),
        }})
    };

    let other = KeyPair::generate().unwrap();
    request("certificates.k8s.io/v1 podcertificaterequests status", spec).check_updates(&[
        (status("Issued", &key, 1), &[]),
        (status("Issued", &key, 2), &["status.notBefore: Invalid"]),
        (
            status("Issued", &other, 1),
            &["status.certificateChain: Invalid"],
        ),
        (status("Denied", &key, 1), &["status: Invalid"]),
        (
            status("Other", &key, 1),
            &["status.conditions.[0].type: NotSupported"],
        ),
    ]);
}
