//! The ConfigMaps, Secrets and claims that a pod cannot start without.

use serde::Deserialize;
use serde::de::IgnoredAny;
use skiff_rules::volumes::ephemeral_claim_name;
use skiff_runtime::resources::{CONFIG_MAPS, PERSISTENT_VOLUME_CLAIMS, SECRETS};
use skiff_runtime::{Key, Meta, Resource, Text};

use super::keys::SourceKeys;
use super::projections::{CertificateSource, Certificates, PodCertificate, TrustBundles};
use crate::pods::PullPolicy;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    ConfigMap,
    Secret,
    Claim,
}

impl Source {
    pub(super) const ALL: [Self; 3] = [Self::ConfigMap, Self::Secret, Self::Claim];

    pub(crate) fn noun(self) -> &'static str {
        ["configmap", "secret", "persistentvolumeclaim"][self as usize]
    }

    pub(crate) fn resource(self) -> Resource {
        match self {
            Self::ConfigMap => CONFIG_MAPS,
            Self::Secret => SECRETS,
            Self::Claim => PERSISTENT_VOLUME_CLAIMS,
        }
    }
}

/// What in a pod has needs.
#[derive(Clone, Copy)]
pub(crate) enum Consumer<'a> {
    Volumes,
    Container(&'a str),
}

#[derive(PartialEq)]
pub(crate) struct Need {
    pub(crate) source: Source,
    /// Empty for the claim of an ephemeral volume, which is named after the pod.
    name: Text,
    pub(crate) keys: Box<[Text]>,
    /// The name of the volume or the container that has it.
    pub(super) by: Text,
    pub(super) is_volume: bool,
}

/// Any mention of a ConfigMap, Secret or claim in a pod's spec.
#[derive(Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
struct Reference {
    #[serde(alias = "secretName", alias = "claimName")]
    name: Text,
    key: Option<Text>,
    items: Vec<Reference>,
    optional: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VolumeSpec {
    pub(crate) name: Text,
    config_map: Option<Reference>,
    secret: Option<Reference>,
    persistent_volume_claim: Option<Reference>,
    ephemeral: Option<Reference>,
    projected: Option<Projected>,
    pub(crate) image: Option<ImageVolume>,
    cluster_trust_bundle: Option<TrustBundles>,
    pod_certificate: Option<PodCertificate>,
    service_account_token: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ImageVolume {
    pub(crate) reference: Text,
    pub(crate) pull_policy: PullPolicy,
}

#[derive(Deserialize)]
struct Projected {
    sources: Option<Vec<VolumeSpec>>,
}

#[derive(PartialEq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Env {
    value_from: Option<Box<EnvFrom>>,
}

#[derive(PartialEq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EnvFrom {
    #[serde(alias = "configMapKeyRef")]
    config_map_ref: Option<Reference>,
    #[serde(alias = "secretKeyRef")]
    secret_ref: Option<Reference>,
}

impl VolumeSpec {
    pub(crate) fn has_token(&self) -> bool {
        let mut parts = self.projected.iter().flat_map(|it| &it.sources).flatten();
        parts.any(|part| part.service_account_token.is_some())
    }

    pub(crate) fn take_certificates(&mut self) -> Vec<Certificates> {
        let parts = self
            .projected
            .iter_mut()
            .flat_map(|it| &mut it.sources)
            .flatten();
        parts
            .filter_map(|part| {
                let bundles = part
                    .cluster_trust_bundle
                    .take()
                    .map(CertificateSource::TrustBundles);
                Some(Certificates {
                    volume: self.name.clone(),
                    source: bundles.or(part.pod_certificate.take().map(CertificateSource::Pod))?,
                })
            })
            .collect()
    }

    pub(crate) fn needs(mut self) -> Vec<Need> {
        let by = self.name.clone();
        let projected = self
            .projected
            .take()
            .and_then(|projected| projected.sources);
        let parts = projected
            .into_iter()
            .flatten()
            .chain([self])
            .flat_map(|part| {
                let claim = part.persistent_volume_claim.or(part.ephemeral);
                [
                    (Source::ConfigMap, part.config_map),
                    (Source::Secret, part.secret),
                    (Source::Claim, claim),
                ]
            });

        parts
            .filter_map(|(source, reference)| Need::new(source, reference?, &by, true))
            .collect()
    }
}

impl Need {
    fn new(
        source: Source,
        Reference {
            name,
            key,
            items,
            optional,
        }: Reference,
        by: &Text,
        is_volume: bool,
    ) -> Option<Self> {
        let keys = key
            .into_iter()
            .chain(items.into_iter().filter_map(|item| item.key))
            .collect();
        (!optional).then(|| Self {
            source,
            name,
            keys,
            by: by.clone(),
            is_volume,
        })
    }

    pub(crate) fn of_environment(
        container: &Text,
        whole: Vec<EnvFrom>,
        single: Vec<Env>,
    ) -> impl Iterator<Item = Self> {
        let all = whole.into_iter().chain(
            single
                .into_iter()
                .filter_map(|variable| Some(*variable.value_from?)),
        );

        all.flat_map(|from| {
            [
                (Source::ConfigMap, from.config_map_ref),
                (Source::Secret, from.secret_ref),
            ]
        })
        .filter_map(|(source, reference)| Self::new(source, reference?, container, false))
    }

    pub(crate) fn is_of(&self, consumer: Consumer) -> bool {
        match consumer {
            Consumer::Volumes => self.is_volume,
            Consumer::Container(name) => !self.is_volume && *self.by == *name,
        }
    }

    pub(crate) fn key<A>(&self, pod: &Meta<A>) -> Key {
        let name = if self.name.is_empty() {
            ephemeral_claim_name(&pod.name, &self.by).into()
        } else {
            self.name.clone()
        };
        Key::new(pod.namespace.clone(), name)
    }

    /// In the kubelet's words, what keeps `found` from meeting the need.
    pub(super) fn lack(&self, key: &Key, found: Option<&SourceKeys>) -> Option<String> {
        let Some(found) = found else {
            return Some(self.failure(
                key,
                &match self.source {
                    Source::Claim => {
                        format!("failed to fetch PVC from API server: persistentvolumeclaims {:?} not found", key.name)
                    }
                    source => format!("{} {:?} not found", source.noun(), key.name),
                },
            ));
        };

        let missing = self.keys.iter().find(|wanted| !found.has(wanted));
        let lack = match (self.source, self.is_volume) {
            (Source::Claim, _) => (!found.is_bound()).then(|| "PVC is not bound".to_owned())?,
            (Source::ConfigMap, true) => {
                format!("configmap references non-existent config key: {}", missing?)
            }
            (Source::Secret, true) => format!("references non-existent secret key: {}", missing?),
            (source, false) => format!(
                "couldn't find key {} in {} {key}",
                missing?,
                source.resource().kind
            ),
        };
        Some(self.failure(key, &lack))
    }

    pub(super) fn failure(&self, key: &Key, cause: &str) -> String {
        let by = &self.by;
        match (self.source, self.is_volume) {
            (Source::Claim, _) => format!(
                "Unable to attach or mount volumes: unmounted volumes=[{by}], unattached volumes=[], \
                 failed to process volumes=[{by}]: error processing PVC {key}: {cause}"
            ),
            (_, true) => set_up_failure(by, cause),
            (_, false) => cause.to_owned(),
        }
    }
}

pub(super) fn set_up_failure(volume: &str, cause: &str) -> String {
    format!("MountVolume.SetUp failed for volume {volume:?} : {cause}")
}
