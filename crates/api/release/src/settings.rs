//! What a user asks for, and how that becomes a release.

use crate::api::Api;
use crate::gate::Stage;
use crate::generated::apis::{APIS, KNOWN_VERSIONS};
use crate::generated::dependencies::DEPENDENCIES;
use crate::generated::gates::Gate;
use crate::release::{Choices, Release};
use crate::support::{Support, support};
use crate::version::Version;

/// The gates that stand for all those of one stage.
const ALL_OF_STAGE: [(&str, Stage); 2] = [("AllAlpha", Stage::Alpha), ("AllBeta", Stage::Beta)];

/// `--kubernetes-version`, `--feature-gates` and `--runtime-config`. Of two items with one name, the later counts.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Without one, a cluster keeps the version that it has, and a new one gets the newest.
    pub version: Option<Version>,
    /// Names such as `ImageVolume` and `AllBeta`.
    pub feature_gates: Vec<(String, bool)>,
    /// Names such as `resource.k8s.io/v1beta2`, `batch/v1/cronjobs` and `api/beta`.
    pub runtime_config: Vec<(String, bool)>,
}

/// Why settings give no release.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(
        "the cluster is Kubernetes {stored} and cannot go back to {asked}, which would lose its newer fields; pass --kubernetes-version {stored}, or start a new cluster"
    )]
    Downgrade { stored: Version, asked: Version },
    #[error("unrecognized feature gate: {0}; Kubernetes {1} has none of that name")]
    UnknownGate(String, Version),
    #[error("cannot set feature gate {0:?} to {1}, feature is locked to {locked} in Kubernetes {2}", locked = !.1)]
    Locked(Gate, bool, Version),
    #[error("{0:?} is enabled, but depends on features that are disabled: [{1:?}]")]
    Dependency(Gate, Gate),
    #[error("skiff lacks the behaviour of {0:?}={1}, so it does not start with that feature gate")]
    Missing(Gate, bool),
    #[error("--runtime-config names {0}, and Kubernetes {1} has no such API version")]
    UnknownApi(String, Version),
}

impl Settings {
    /// `stored` is the version of the cluster that is being resumed or joined, unless it is new.
    pub fn resolve(&self, stored: Option<Version>) -> Result<Release, Error> {
        let version = match (self.version, stored) {
            (Some(asked), Some(stored)) if asked < stored => {
                return Err(Error::Downgrade { stored, asked });
            }
            (asked, stored) => asked.or(stored).unwrap_or(Version::NEWEST),
        };

        let mut choices = Choices::defaults(version);
        self.switch_gates(&mut choices)?;
        self.switch_apis(&mut choices)?;

        let release = choices.into_release();
        check_dependencies(release)?;
        match switched(release, Support::Missing).next() {
            Some(gate) => Err(Error::Missing(gate, release.on(gate))),
            None => Ok(release),
        }
    }

    /// A gate that is named counts for more than its stage, whatever their order.
    fn switch_gates(&self, choices: &mut Choices) -> Result<(), Error> {
        let version = choices.version;
        let stage_of = |name: &str| ALL_OF_STAGE.iter().find(|all| all.0 == name);

        for (name, is_on) in &self.feature_gates {
            let Some(&(_, stage)) = stage_of(name) else {
                continue;
            };
            for &gate in Gate::ALL {
                let state = gate.state(version);
                if state.stage == stage && !state.is_locked {
                    choices.gates[gate as usize] = *is_on;
                }
            }
        }

        for (name, is_on) in &self.feature_gates {
            if stage_of(name).is_some() {
                continue;
            }
            let gate = Gate::named(name)
                .filter(|gate| gate.state(version).stage != Stage::Absent)
                .ok_or_else(|| Error::UnknownGate(name.clone(), version))?;

            let state = gate.state(version);
            if state.is_locked && state.default != *is_on {
                return Err(Error::Locked(gate, *is_on, version));
            }
            choices.gates[gate as usize] = *is_on;
        }
        Ok(())
    }

    /// The narrower of two items counts, whatever their order.
    fn switch_apis(&self, choices: &mut Choices) -> Result<(), Error> {
        let mut items = Vec::new();
        for (name, is_on) in &self.runtime_config {
            let selector = Selector::parse(name);
            if *is_on && !selector.is_known(choices.version) {
                return Err(Error::UnknownApi(name.clone(), choices.version));
            }
            items.push((selector, *is_on));
        }
        items.sort_by_key(|(selector, _)| selector.narrowness());

        for (selector, is_on) in items {
            for (row, api) in APIS.iter().enumerate() {
                if selector.matches(api) {
                    choices.apis[row] = is_on;
                }
            }
        }
        Ok(())
    }
}

impl Release {
    /// The gates that were switched, and that concern only parts which skiff does not have.
    pub fn inert_gates(self) -> impl Iterator<Item = Gate> {
        switched(self, Support::Inert)
    }
}

fn switched(release: Release, kind: Support) -> impl Iterator<Item = Gate> {
    Gate::ALL.iter().copied().filter(move |&gate| {
        release.on(gate) != gate.state(release.version()).default
            && support(gate, release.version()) == kind
    })
}

fn check_dependencies(release: Release) -> Result<(), Error> {
    let unmet = DEPENDENCIES.iter().find(|&&(gate, needed, span)| {
        release.has(span) && release.on(gate) && !release.on(needed)
    });
    unmet.map_or(Ok(()), |&(gate, needed, _)| {
        Err(Error::Dependency(gate, needed))
    })
}

/// The name in one item of `--runtime-config`.
enum Selector<'a> {
    All,
    Stage(Stage),
    Version(&'a str),
    Resource(&'a str, &'a str),
}

impl<'a> Selector<'a> {
    fn parse(name: &'a str) -> Self {
        match name {
            "api/all" => Self::All,
            "api/ga" => Self::Stage(Stage::Stable),
            "api/beta" => Self::Stage(Stage::Beta),
            "api/alpha" => Self::Stage(Stage::Alpha),
            "api/v1" | "api/legacy" | "/v1" | "v1" => Self::Version("v1"),
            _ => match name.rsplit_once('/') {
                Some(("api/v1" | "/v1" | "v1", plural)) => Self::Resource("v1", plural),
                Some((api_version, plural)) if api_version.contains('/') => {
                    Self::Resource(api_version, plural)
                }
                _ => Self::Version(name),
            },
        }
    }

    fn narrowness(&self) -> u8 {
        match self {
            Self::All => 0,
            Self::Stage(_) => 1,
            Self::Version(_) => 2,
            Self::Resource(..) => 3,
        }
    }

    fn matches(&self, api: &Api) -> bool {
        match *self {
            Self::All => true,
            Self::Stage(stage) => api.stage() == stage,
            Self::Version(api_version) => api.api_version == api_version,
            Self::Resource(api_version, plural) => {
                api.api_version == api_version && api.plural == plural
            }
        }
    }

    /// Kubernetes takes a version that has lost all its resources, and any name for a resource.
    fn is_known(&self, version: Version) -> bool {
        match *self {
            Self::All | Self::Stage(_) => true,
            Self::Version(api_version) | Self::Resource(api_version, _) => KNOWN_VERSIONS
                .iter()
                .any(|&(known, span)| known == api_version && span.contains(version)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Both lists are `NAME` or `-NAME`, separated by spaces.
    fn resolve(version: Version, gates: &str, apis: &str) -> Result<Release, Error> {
        let items = |list: &str| {
            let item = |word: &str| (word.trim_start_matches('-').into(), !word.starts_with('-'));
            list.split_whitespace().map(item).collect()
        };
        let settings = Settings {
            version: Some(version),
            feature_gates: items(gates),
            runtime_config: items(apis),
        };
        settings.resolve(None)
    }

    #[test]
    fn all_beta_gates_can_be_switched_together_in_every_version() {
        for &version in Version::ALL {
            let release = resolve(version, "-StrictIPCIDRValidation AllBeta", "").unwrap();
            assert!(release.on(Gate::CoordinatedLeaderElection));
            assert!(!release.on(Gate::StrictIPCIDRValidation));
        }

        let release = resolve(Version::V1_34, "-AllBeta", "").unwrap();
        assert!(!release.on(Gate::WatchList) && release.on(Gate::SidecarContainers));
    }

    #[test]
    fn a_gate_that_cannot_be_honoured_is_refused() {
        let cases = [
            ("Nonesuch", "unrecognized feature gate: Nonesuch"),
            ("SidecarContainers", "Kubernetes 1.37 has none of that name"),
            (
                "-ImageVolume",
                "ImageVolume to false, feature is locked to true",
            ),
            (
                "-ClusterTrustBundle",
                "depends on features that are disabled: [ClusterTrustBundle]",
            ),
            (
                "CBORServingAndStorage",
                "lacks the behaviour of CBORServingAndStorage=true",
            ),
            ("AllAlpha", "is enabled, but depends on"),
        ];
        for (gates, wanted) in cases {
            let error = resolve(Version::V1_37, gates, "").unwrap_err().to_string();
            assert!(error.contains(wanted), "{gates}: {error}");
        }

        let release = resolve(Version::V1_37, "QOSReserved MemoryQoS", "").unwrap();
        assert_eq!(
            release.inert_gates().collect::<Vec<_>>(),
            [Gate::QOSReserved]
        );
    }

    #[test]
    fn the_narrowest_item_of_the_runtime_config_counts() {
        let apis =
            "resource.k8s.io/v1beta2/deviceclasses -resource.k8s.io/v1beta2 api/beta -api/all v1";
        let release = resolve(Version::V1_37, "", apis).unwrap();

        let cases = [
            ("resource.k8s.io/v1beta2", "deviceclasses", true),
            ("resource.k8s.io/v1beta2", "resourceslices", false),
            ("resource.k8s.io/v1beta1", "resourceslices", true),
            ("networking.k8s.io/v1beta1", "ipaddresses", false),
            ("apps/v1", "deployments", false),
            ("v1", "pods", true),
        ];
        for (api_version, plural, is_on) in cases {
            assert_eq!(
                release.enables(api_version, plural),
                is_on,
                "{api_version} {plural}"
            );
        }

        assert!(resolve(Version::V1_37, "", "batch/v1beta1 -batch/v9").is_ok());
        assert!(resolve(Version::V1_37, "", "batch/v9").is_err());
    }
}
