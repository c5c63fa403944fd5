//! Whether a simulated pod's projections of certificates could be set up.

use serde::Deserialize;
use skiff_release::Release;
use skiff_runtime::{Api, Meta, Resource, Selector, Text};

use super::Sources;
use super::needs::set_up_failure;
use super::pod_certificate::PodCertificate;
use crate::pods::Pod;

/// One `clusterTrustBundle` or `podCertificate` source of a projected volume.
#[derive(PartialEq)]
pub(crate) struct Certificates {
    pub(super) volume: Text,
    pub(super) source: CertificateSource,
}

#[derive(PartialEq)]
pub(super) enum CertificateSource {
    TrustBundles(TrustBundles),
    Pod(PodCertificate),
}

/// Picks one bundle by its name, or several by their signer and labels.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TrustBundles {
    name: Option<Text>,
    signer_name: Text,
    label_selector: Option<Selector>,
    optional: bool,
}

#[derive(Deserialize)]
struct Bundle {
    metadata: Meta,
    spec: BundleSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BundleSpec {
    signer_name: Text,
}

impl TrustBundles {
    fn picks(&self, bundle: &Bundle) -> bool {
        if let Some(name) = &self.name {
            return bundle.metadata.name == *name;
        }

        let selector = self.label_selector.as_ref();
        bundle.spec.signer_name == self.signer_name
            && selector.is_some_and(|selector| selector.matches(&bundle.metadata.labels))
    }
}

impl Sources {
    /// The error is the message of a `FailedMount` Event.
    pub(crate) async fn check_certificates(
        &self,
        pod: &Pod,
        release: Release,
    ) -> Result<(), String> {
        // One that fails does not hold up the requests for the others.
        let mut first_failure = None;
        for (place, Certificates { volume, source }) in pod.spec.certificates.iter().enumerate() {
            let outcome = match source {
                CertificateSource::TrustBundles(wanted) if wanted.optional => Ok(()),
                CertificateSource::TrustBundles(wanted) => {
                    self.check_bundles(wanted, release).await
                }
                CertificateSource::Pod(wanted) => {
                    self.obtain_certificate(pod, place, wanted, release).await
                }
            };
            first_failure =
                first_failure.or(outcome.err().map(|cause| set_up_failure(volume, &cause)));
        }
        first_failure.map_or(Ok(()), Err)
    }

    async fn check_bundles(&self, wanted: &TrustBundles, release: Release) -> Result<(), String> {
        let plural = "clustertrustbundles";
        let api_version = ["certificates.k8s.io/v1", "certificates.k8s.io/v1beta1"]
            .into_iter()
            .find(|api_version| release.enables(api_version, plural))
            .ok_or("ClusterTrustBundles are not served")?;

        let api = Api::new(
            &self.connection,
            Resource::new(api_version, "ClusterTrustBundle", plural),
        );
        let all: Vec<Bundle> = api.list("", "").await.map_err(|error| error.to_string())?;
        if all.iter().any(|bundle| wanted.picks(bundle)) {
            return Ok(());
        }

        Err(match &wanted.name {
            Some(name) => format!("clustertrustbundle {name:?} not found"),
            None => "combination of signerName and labelSelector matched zero ClusterTrustBundles"
                .into(),
        })
    }
}
