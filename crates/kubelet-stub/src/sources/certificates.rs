//! A pod's projections of certificates: the trust bundles that it picks, and whether all is there.

use std::collections::BTreeSet;

use serde::Deserialize;
use skiff_runtime::{Api, Meta, Resource, Text};

use super::needs::set_up_failure;
use super::projections::{CertificateSource, Certificates, TrustBundles};
use super::{Sources, pem};
use crate::pods::Pod;

const VERSIONS: [&str; 3] = [
    "certificates.k8s.io/v1",
    "certificates.k8s.io/v1beta1",
    "certificates.k8s.io/v1alpha1",
];

#[derive(Deserialize)]
struct Bundle {
    metadata: Meta,
    spec: BundleSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BundleSpec {
    signer_name: Text,
    trust_bundle: String,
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
    pub(crate) async fn check_certificates(&self, pod: &Pod) -> Result<(), String> {
        // One that fails does not hold up the requests for the others.
        let mut first_failure = None;
        for Certificates { volume, source } in &pod.spec.certificates {
            let outcome = match source {
                // A real node reads them when it writes the files.
                CertificateSource::TrustBundles(wanted)
                    if wanted.optional || !self.is_simulated() =>
                {
                    Ok(())
                }
                CertificateSource::TrustBundles(wanted) => {
                    self.trust_anchors(wanted).await.map(drop)
                }
                CertificateSource::Pod(wanted) => self.obtain_certificate(pod, wanted).await,
            };
            first_failure =
                first_failure.or(outcome.err().map(|cause| set_up_failure(volume, &cause)));
        }
        first_failure.map_or(Ok(()), Err)
    }

    /// A kubelet in a process of its own is not told which beta and alpha versions its server has
    /// switched on, so it tries the best one that the release has.
    pub(super) fn certificates_api(
        &self,
        kind: &'static str,
        plural: &'static str,
    ) -> Result<Api, String> {
        let versions = || VERSIONS.into_iter();
        let enabled = versions().find(|version| self.release.enables(version, plural));
        let version = enabled
            .or_else(|| versions().find(|version| self.release.api(version, plural).is_some()));

        let version = version.ok_or_else(|| format!("{kind}s are not served"))?;
        Ok(Api::new(
            &self.connection,
            Resource::new(version, kind, plural),
        ))
    }

    /// Each certificate of the picked bundles once, in PEM.
    pub(super) async fn trust_anchors(&self, wanted: &TrustBundles) -> Result<String, String> {
        let api = self.certificates_api("ClusterTrustBundle", "clustertrustbundles")?;
        let mut bundles: Vec<Bundle> = api.list("", "").await.map_err(|error| error.to_string())?;
        bundles.retain(|bundle| wanted.picks(bundle));

        if bundles.is_empty() && !wanted.optional {
            return Err(match &wanted.name {
                Some(name) => format!("clustertrustbundle {name:?} not found"),
                None => {
                    "combination of signerName and labelSelector matched zero ClusterTrustBundles"
                        .into()
                }
            });
        }

        let anchors = bundles
            .iter()
            .flat_map(|it| pem::certificates(&it.spec.trust_bundle));
        let anchors: BTreeSet<_> = anchors.collect();
        Ok(anchors
            .iter()
            .map(|der| pem::encode("CERTIFICATE", der))
            .collect())
    }
}
