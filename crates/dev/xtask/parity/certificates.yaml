# only: ClusterTrustBundle
apiVersion: certificates.k8s.io/v1
kind: ClusterTrustBundle
metadata: {name: "example.com:signer:v1"}
spec:
  signerName: example.com/signer
  trustBundle: |
    -----BEGIN CERTIFICATE-----
    MIIBeTCCAR+gAwIBAgIUOMueMik528DkW2nFDqlo/WeXLVwwCgYIKoZIzj0EAwIw
    ETEPMA0GA1UEAwwGYW5jaG9yMCAXDTI3MDEwMjE0MDMyN1oYDzIxMjYxMjA5MTQw
    MzI3WjARMQ8wDQYDVQQDDAZhbmNob3IwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNC
    AASlMNwOynAymgzcFWOxbbokKgA0TJkyG63WhZLiuFajYT7z4sKEXDY0/kJfFhTp
    XcndeXDq5tvu7pLSs3U3XkbYo1MwUTAdBgNVHQ4EFgQU63DVLsA2hmd2B3N9If56
    exafehkwHwYDVR0jBBgwFoAU63DVLsA2hmd2B3N9If56exafehkwDwYDVR0TAQH/
    BAUwAwEB/zAKBggqhkjOPQQDAgNIADBFAiB3A4Bc9axz1eWHfv6MXfFVA7u7kztE
    uyAscNFF2zWGZwIhAPrCEbD0qML4vGwZDGDQWa/CtzuB5Cpt/ye4axPbSyiJ
    -----END CERTIFICATE-----
---
# only: ClusterTrustBundle
apiVersion: certificates.k8s.io/v1beta1
kind: ClusterTrustBundle
metadata: {name: "example.com:signer:v1beta1"}
spec:
  signerName: example.com/signer
  trustBundle: |
    -----BEGIN CERTIFICATE-----
    MIIBeTCCAR+gAwIBAgIUOMueMik528DkW2nFDqlo/WeXLVwwCgYIKoZIzj0EAwIw
    ETEPMA0GA1UEAwwGYW5jaG9yMCAXDTI3MDEwMjE0MDMyN1oYDzIxMjYxMjA5MTQw
    MzI3WjARMQ8wDQYDVQQDDAZhbmNob3IwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNC
    AASlMNwOynAymgzcFWOxbbokKgA0TJkyG63WhZLiuFajYT7z4sKEXDY0/kJfFhTp
    XcndeXDq5tvu7pLSs3U3XkbYo1MwUTAdBgNVHQ4EFgQU63DVLsA2hmd2B3N9If56
    exafehkwHwYDVR0jBBgwFoAU63DVLsA2hmd2B3N9If56exafehkwDwYDVR0TAQH/
    BAUwAwEB/zAKBggqhkjOPQQDAgNIADBFAiB3A4Bc9axz1eWHfv6MXfFVA7u7kztE
    uyAscNFF2zWGZwIhAPrCEbD0qML4vGwZDGDQWa/CtzuB5Cpt/ye4axPbSyiJ
    -----END CERTIFICATE-----
---
# only: ClusterTrustBundle
apiVersion: certificates.k8s.io/v1alpha1
kind: ClusterTrustBundle
metadata: {name: "example.com:signer:v1alpha1"}
spec:
  signerName: example.com/signer
  trustBundle: |
    -----BEGIN CERTIFICATE-----
    MIIBeTCCAR+gAwIBAgIUOMueMik528DkW2nFDqlo/WeXLVwwCgYIKoZIzj0EAwIw
    ETEPMA0GA1UEAwwGYW5jaG9yMCAXDTI3MDEwMjE0MDMyN1oYDzIxMjYxMjA5MTQw
    MzI3WjARMQ8wDQYDVQQDDAZhbmNob3IwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNC
    AASlMNwOynAymgzcFWOxbbokKgA0TJkyG63WhZLiuFajYT7z4sKEXDY0/kJfFhTp
    XcndeXDq5tvu7pLSs3U3XkbYo1MwUTAdBgNVHQ4EFgQU63DVLsA2hmd2B3N9If56
    exafehkwHwYDVR0jBBgwFoAU63DVLsA2hmd2B3N9If56exafehkwDwYDVR0TAQH/
    BAUwAwEB/zAKBggqhkjOPQQDAgNIADBFAiB3A4Bc9axz1eWHfv6MXfFVA7u7kztE
    uyAscNFF2zWGZwIhAPrCEbD0qML4vGwZDGDQWa/CtzuB5Cpt/ye4axPbSyiJ
    -----END CERTIFICATE-----
---
# only: since=1.36 PodCertificateRequest
apiVersion: certificates.k8s.io/v1
kind: PodCertificateRequest
metadata: {name: stub-v1}
spec:
  signerName: example.com/signer
  podName: a
  podUID: u
  serviceAccountName: a
  serviceAccountUID: v
  nodeName: a
  nodeUID: w
  unverifiedUserAnnotations: {example.com/a: b}
  stubPKCS10Request: MIHFMG4CAQAwDDEKMAgGA1UEAwwBYTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABKUw3A7KcDKaDNwVY7FtuiQqADRMmTIbrdaFkuK4VqNhPvPiwoRcNjT+Ql8WFOldyd15cOrm2+7uktKzdTdeRtigADAKBggqhkjOPQQDAgNHADBEAiAvk5dl084wZejC2VnT8SIe2+8bvB0CBXr3onADr2HxQgIgN4QggUgE+UbQFZFyNh/XIVNNpAQwwE88KzC6qNfSoNE=
status: {conditions: [{type: Denied, status: "True", reason: A, lastTransitionTime: "2020-01-01T00:00:00Z"}]}
---
# only: since=1.36 PodCertificateRequest
apiVersion: certificates.k8s.io/v1beta1
kind: PodCertificateRequest
metadata: {name: stub-v1beta1}
spec:
  signerName: example.com/signer
  podName: a
  podUID: u
  serviceAccountName: a
  serviceAccountUID: v
  nodeName: a
  nodeUID: w
  unverifiedUserAnnotations: {example.com/a: b}
  stubPKCS10Request: MIHFMG4CAQAwDDEKMAgGA1UEAwwBYTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABKUw3A7KcDKaDNwVY7FtuiQqADRMmTIbrdaFkuK4VqNhPvPiwoRcNjT+Ql8WFOldyd15cOrm2+7uktKzdTdeRtigADAKBggqhkjOPQQDAgNHADBEAiAvk5dl084wZejC2VnT8SIe2+8bvB0CBXr3onADr2HxQgIgN4QggUgE+UbQFZFyNh/XIVNNpAQwwE88KzC6qNfSoNE=
status: {conditions: [{type: Denied, status: "True", reason: A, lastTransitionTime: "2020-01-01T00:00:00Z"}]}
---
# only: PodCertificateRequest
apiVersion: certificates.k8s.io/v1beta1
kind: PodCertificateRequest
metadata: {name: proof-v1beta1}
spec:
  signerName: example.com/signer
  podName: a
  podUID: u
  serviceAccountName: a
  serviceAccountUID: v
  nodeName: a
  nodeUID: w
  unverifiedUserAnnotations: {example.com/a: b}
  pkixPublicKey: MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEpTDcDspwMpoM3BVjsW26JCoANEyZMhut1oWS4rhWo2E+8+LChFw2NP5CXxYU6V3J3Xlw6ubb7u6S0rN1N15G2A==
  proofOfPossession: MEYCIQCSZddGMRITeNDu9NZPaC119WjP/QzV0oleQSvpqLY/lwIhAMP1lvYS4C9vY37DGvul1MCUvO1P+BbBk13Cto3TcTdu
status: {conditions: [{type: Denied, status: "True", reason: A, lastTransitionTime: "2020-01-01T00:00:00Z"}]}
---
# only: PodCertificateRequest
apiVersion: certificates.k8s.io/v1alpha1
kind: PodCertificateRequest
metadata: {name: proof-v1alpha1}
spec:
  signerName: example.com/signer
  podName: a
  podUID: u
  serviceAccountName: a
  serviceAccountUID: v
  nodeName: a
  nodeUID: w
  unverifiedUserAnnotations: {example.com/a: b}
  pkixPublicKey: MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEpTDcDspwMpoM3BVjsW26JCoANEyZMhut1oWS4rhWo2E+8+LChFw2NP5CXxYU6V3J3Xlw6ubb7u6S0rN1N15G2A==
  proofOfPossession: MEYCIQCSZddGMRITeNDu9NZPaC119WjP/QzV0oleQSvpqLY/lwIhAMP1lvYS4C9vY37DGvul1MCUvO1P+BbBk13Cto3TcTdu
status: {conditions: [{type: Denied, status: "True", reason: A, lastTransitionTime: "2020-01-01T00:00:00Z"}]}
