//! Runs the filter and score plugins of a pod's profile.

mod affinity;
mod allocation;
mod attachments;
mod devices;
mod filters;
mod reason;
mod scores;
mod simulation;
mod spread;
mod subject;
mod volumes;

use skiff_devices::Consumer;

use self::affinity::Affinity;
use self::devices::Claims;
pub(crate) use self::devices::{Cleanup, claims_of};
pub(crate) use self::reason::{Dependencies, Diagnosis, Reason};
pub(crate) use self::simulation::Change;
use self::simulation::{Report, Simulation, passes};
use self::spread::Skews;
pub(crate) use self::subject::Subject;
use self::volumes::Volumes;
use crate::config::Plugin;
use crate::model::{Node, Pod};
use crate::snapshot::{Binding, Candidate, Reservation};

/// Why no node at all can take a pod, and the plugin that says so.
pub(crate) struct Refusal {
    pub(crate) plugin: Plugin,
    pub(crate) why: String,
}

/// What the plugins work out about one pod before any node is looked at.
pub(crate) struct CycleState<'a> {
    pub(crate) subject: Subject<'a>,
    /// Those of the profile that could rule out a node for this pod.
    filters: Vec<Plugin>,
    volumes: Volumes<'a>,
    skews: Skews<'a>,
    affinity: Affinity<'a>,
    claims: Option<Box<Claims<'a>>>,
}

impl<'a> CycleState<'a> {
    pub(crate) fn new(subject: Subject<'a>) -> Result<Self, Refusal> {
        let Subject {
            pod,
            profile,
            snapshot,
        } = subject;
        let by = |plugin| move |why| Refusal { plugin, why };

        let volumes = Volumes::pre_filter(subject).map_err(by(Plugin::VolumeBinding))?;
        let claims = device_claims(subject).map_err(by(Plugin::DynamicResources))?;

        let rules = pod.needs.rules();
        let has_a_say = |plugin: &Plugin| match plugin {
            Plugin::NodeName => false,
            Plugin::NodeAffinity => {
                !rules.accepts_any_node() || profile.args.required_nodes.is_some()
            }
            Plugin::NodePorts => !pod.needs.ports.is_empty(),
            Plugin::VolumeRestrictions => {
                !volumes.is_empty() || !pod.needs.mounts().disks.is_empty()
            }
            Plugin::NodeVolumeLimits | Plugin::VolumeBinding | Plugin::VolumeZone => {
                !volumes.is_empty()
            }
            Plugin::PodTopologySpread => !rules.required_spread.is_empty(),
            Plugin::DynamicResources => claims.is_some(),
            Plugin::NodeDeclaredFeatures => pod.unbound().can_restart_all,
            _ => true,
        };

        Ok(Self {
            subject,
            filters: profile.filters.iter().copied().filter(has_a_say).collect(),
            volumes,
            skews: Skews::pre_filter(pod, snapshot),
            affinity: Affinity::pre_filter(pod, snapshot),
            claims: claims.map(Box::new),
        })
    }

    /// Whether the pod fits after `changes`.
    ///
    /// It must fit with the pods that are nominated for the node, which take room, and without them
    /// too, because its affinity cannot rely on pods that may never come.
    pub(crate) fn fits(
        &self,
        candidate: Candidate<'_>,
        changes: &[Change<'_>],
        report: Report<'_, 'a>,
    ) -> bool {
        if candidate.info.nominated_pods.is_empty() {
            return self.passes(Simulation { candidate, changes }, report);
        }

        let pod = self.subject.pod;
        let goes_first = |other: &&Pod| {
            other.needs.priority >= pod.needs.priority && other.metadata.uid != pod.metadata.uid
        };
        let nominated_pods = candidate
            .info
            .nominated_pods
            .values()
            .map(|other| &**other)
            .filter(goes_first);

        let with_nominated: Vec<_> = nominated_pods
            .map(|other| (other, 1))
            .chain(changes.iter().copied())
            .collect();

        self.passes(
            Simulation {
                candidate,
                changes: &with_nominated,
            },
            report,
        ) && self.passes(Simulation { candidate, changes }, report)
    }

    fn passes(&self, simulation: Simulation<'_>, report: Report<'_, 'a>) -> bool {
        let node = simulation.candidate.node;
        self.filters.iter().all(|plugin| match plugin {
            Plugin::VolumeRestrictions => {
                filters::pass(*plugin, self.subject, simulation, report)
                    && passes(self.volumes.restriction(simulation), report)
            }
            Plugin::NodeVolumeLimits => passes(self.volumes.limit(simulation), report),
            Plugin::VolumeBinding => self.volumes.can_bind(node, report),
            Plugin::VolumeZone => passes(self.volumes.other_zone(node), report),
            Plugin::PodTopologySpread => passes(self.skews.filter(simulation), report),
            Plugin::InterPodAffinity => passes(self.affinity.filter(simulation), report),
            Plugin::DynamicResources => {
                passes(self.claims.as_ref().and_then(|it| it.filter(node)), report)
            }
            _ => filters::pass(*plugin, self.subject, simulation, report),
        })
    }

    /// What has kept a filter from giving an answer.
    pub(crate) fn error(&self) -> Option<String> {
        self.claims.as_ref()?.error()
    }

    /// Whether the search for devices has taken long enough to hold up other pods.
    pub(crate) fn was_costly(&self) -> bool {
        self.claims.as_ref().is_some_and(|it| it.was_costly())
    }

    pub(crate) fn needs_devices(&self) -> bool {
        self.claims.is_some()
    }

    /// Whether the pod would much rather be on some nodes than on others.
    pub(crate) fn has_preferences(&self) -> bool {
        let rules = self.subject.pod.needs.rules();
        !rules.preferred_nodes.is_empty()
            || !rules.preferred_spread.is_empty()
            || self.affinity.has_preferences()
            || self.claims.as_ref().is_some_and(|it| it.has_preferences())
    }

    /// The weighted sum of the score plugins for each candidate.
    pub(crate) fn score(&self, candidates: &[Candidate<'_>]) -> Vec<i64> {
        let mut totals = vec![0; candidates.len()];
        for (plugin, weight) in &self.subject.profile.scores {
            for (total, points) in totals.iter_mut().zip(self.points(*plugin, candidates)) {
                *total += weight * points;
            }
        }
        totals
    }

    /// From 0 to 100 for each candidate, or nothing if the plugin has no preference.
    fn points(&self, plugin: Plugin, candidates: &[Candidate<'_>]) -> Vec<i64> {
        let subject = self.subject;
        let Subject {
            pod,
            profile,
            snapshot,
        } = subject;

        match (plugin, &self.claims, &profile.args.volume_shape) {
            (Plugin::TaintToleration, ..) => scores::taint_toleration(pod, candidates),
            (Plugin::NodeAffinity, ..) => scores::preferred_nodes(subject, candidates),
            (Plugin::PodTopologySpread, ..) => spread::score(subject, candidates),
            (Plugin::InterPodAffinity, ..) => affinity::score(subject, &self.affinity, candidates),
            (Plugin::NodeResourcesFit, ..) => allocation::fit(subject, candidates),
            (Plugin::NodeResourcesBalancedAllocation, ..) => {
                allocation::balance(subject, candidates)
            }
            (Plugin::ImageLocality, ..) => scores::image_locality(pod, snapshot, candidates),
            (Plugin::VolumeBinding, _, Some(shape)) => self.volumes.score(shape, candidates),
            (Plugin::DynamicResources, Some(claims), _) if claims.has_preferences() => {
                scores::percent_of_most(candidates.iter().map(|it| claims.score(it.node)).collect())
            }
            _ => Vec::new(),
        }
    }

    /// What the pod's unbound claims get if it goes to this node, on which it fits.
    pub(crate) fn bindings(&self, node: &Node) -> Vec<Binding> {
        if !self.filters.contains(&Plugin::VolumeBinding) {
            return Vec::new();
        }
        self.volumes.bindings(node).unwrap_or_default()
    }

    /// The same for its ResourceClaims.
    pub(crate) fn reservations(&self, node: &Node) -> Vec<Reservation> {
        self.claims
            .as_ref()
            .map(|it| it.reservations(node))
            .unwrap_or_default()
    }

    /// For a pod that has fitted nowhere. `is_free_of` says whose reservation does not keep a claim.
    pub(crate) fn cleanup(&self, is_free_of: impl Fn(&Consumer) -> bool) -> Option<Cleanup> {
        self.claims.as_ref()?.cleanup(is_free_of)
    }
}

fn device_claims(subject: Subject<'_>) -> Result<Option<Claims<'_>>, String> {
    if subject.pod.unbound().devices.is_none()
        || !subject.profile.filters.contains(&Plugin::DynamicResources)
    {
        return Ok(None);
    }
    Claims::pre_filter(subject)
}

/// False only if the pod cannot go there, whatever runs elsewhere and even without the pods below
/// `priority`.
pub(crate) fn might_fit(subject: Subject<'_>, candidate: Candidate<'_>, priority: i32) -> bool {
    let changes: Vec<_> = candidate
        .info
        .pods_below(priority)
        .into_iter()
        .map(|other| (&**other, -1))
        .collect();
    let simulation = Simulation {
        candidate,
        changes: &changes,
    };

    let passes = |plugin: &Plugin| filters::pass(*plugin, subject, simulation, &mut |_| {});
    subject.profile.filters.iter().all(passes)
        && device_claims(subject)
            .is_ok_and(|claims| claims.is_none_or(|it| it.might_fit(candidate.node)))
}
