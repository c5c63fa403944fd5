//! The arguments of the plugins, from a profile's `pluginConfig`.

use std::time::Duration;

use skiff_meta::names;
use skiff_release::{Gate, Release};
use skiff_rules::node_affinity::NodeSelector;

use super::document::{API_VERSION, Field, Flaw, MAX_INT32};
use super::plugin::Plugin;
use super::scoring::{ScoredResource, Scoring, Shape};
use crate::model::{PreferredNodes, Spread};

pub(crate) struct Args {
    pub(crate) scoring: Scoring,
    ignored_resources: Vec<String>,
    ignored_groups: Vec<String>,
    pub(crate) balanced: Vec<ScoredResource>,
    /// For pods without constraints. `None` stands for Kubernetes' own two.
    pub(crate) default_spread: Option<Vec<Spread>>,
    /// What a placed pod's required affinity counts for, beside preferences of 1 to 100.
    pub(crate) hard_affinity_weight: i64,
    /// Whether the terms of placed pods count only for a pod that has preferences itself.
    pub(crate) ignores_existing_preferences: bool,
    pub(crate) required_nodes: Option<NodeSelector>,
    pub(crate) preferred_nodes: Vec<PreferredNodes>,
    /// Preemption looks at this share of the nodes where it may help, but at no fewer than that many.
    pub(crate) min_candidates_percent: usize,
    pub(crate) min_candidates: usize,
    pub(crate) volume_timeout: Duration,
    /// Only if storage capacity is scored.
    pub(crate) volume_shape: Option<Shape>,
    /// Zero for none.
    pub(crate) device_search_timeout: Duration,
    pub(crate) device_binding_timeout: Duration,
}

type Reader = fn(&mut Args, &Field<'_>, Release) -> Result<(), Flaw>;

/// The plugins that take arguments, with the keys of those.
const READERS: [(Plugin, &[&str], Reader); 8] = [
    (
        Plugin::NodeResourcesFit,
        &[
            "scoringStrategy",
            "ignoredResources",
            "ignoredResourceGroups",
        ],
        Args::read_fit,
    ),
    (
        Plugin::NodeResourcesBalancedAllocation,
        &["resources"],
        Args::read_balance,
    ),
    (
        Plugin::PodTopologySpread,
        &["defaultingType", "defaultConstraints"],
        Args::read_spread,
    ),
    (
        Plugin::InterPodAffinity,
        &[
            "hardPodAffinityWeight",
            "ignorePreferredTermsOfExistingPods",
        ],
        Args::read_pod_affinity,
    ),
    (
        Plugin::NodeAffinity,
        &["addedAffinity"],
        Args::read_node_affinity,
    ),
    (
        Plugin::DefaultPreemption,
        &["minCandidateNodesPercentage", "minCandidateNodesAbsolute"],
        Args::read_preemption,
    ),
    (
        Plugin::VolumeBinding,
        &["bindTimeoutSeconds", "shape"],
        Args::read_volumes,
    ),
    (
        Plugin::DynamicResources,
        &["filterTimeout", "bindingTimeout"],
        Args::read_devices,
    ),
];

impl Args {
    fn new(release: Release) -> Self {
        Self {
            scoring: Scoring::default(),
            ignored_resources: Vec::new(),
            ignored_groups: Vec::new(),
            balanced: vec![ScoredResource::Cpu, ScoredResource::Memory],
            default_spread: None,
            hard_affinity_weight: 1,
            ignores_existing_preferences: false,
            required_nodes: None,
            preferred_nodes: Vec::new(),
            min_candidates_percent: 10,
            min_candidates: 100,
            volume_timeout: Duration::from_secs(600),
            volume_shape: release
                .on(Gate::StorageCapacityScoring)
                .then(Shape::falling),
            device_search_timeout: Duration::from_secs(10),
            device_binding_timeout: Duration::from_secs(600),
        }
    }

    pub(super) fn read(field: &Field<'_>, release: Release) -> Result<Self, Flaw> {
        let mut all = Self::new(release);
        let mut seen = Vec::new();

        for item in field.items()? {
            item.allow(&["name", "args"])?;
            let name = item.get("name").text()?;
            item.require(!seen.contains(&name), format!("{name} is configured twice"))?;
            seen.push(name);

            let args = item.get("args");
            let Some((_, keys, read)) = READERS.iter().find(|(plugin, ..)| plugin.name() == name)
            else {
                let exists = Plugin::all(release).any(|plugin| plugin.name() == name);
                item.get("name")
                    .require(exists, format!("unknown plugin {name:?}"))?;
                args.allow(&["apiVersion", "kind"])?;
                continue;
            };

            args.allow(&[keys, &["apiVersion", "kind"][..]].concat())?;
            args.get("apiVersion").one_of(&["", API_VERSION])?;
            args.get("kind").one_of(&["", &format!("{name}Args")])?;
            read(&mut all, &args, release)?;
        }
        Ok(all)
    }

    /// Whether a node need not have room for this resource. Only extended resources can be ignored.
    pub(crate) fn ignores(&self, resource: &str) -> bool {
        resource.split_once('/').is_some_and(|(group, _)| {
            !group.ends_with("kubernetes.io")
                && (self.ignored_resources.iter().any(|it| it == resource)
                    || self.ignored_groups.iter().any(|it| it == group))
        })
    }

    fn read_fit(&mut self, args: &Field<'_>, release: Release) -> Result<(), Flaw> {
        self.scoring = Scoring::read(&args.get("scoringStrategy"), release)?;

        for item in args.get("ignoredResources").items()? {
            self.ignored_resources.push(label_key(&item)?.into());
        }
        for item in args.get("ignoredResourceGroups").items()? {
            item.require(!item.text()?.contains('/'), "a group has no '/'")?;
            self.ignored_groups.push(label_key(&item)?.into());
        }
        Ok(())
    }

    fn read_balance(&mut self, args: &Field<'_>, _: Release) -> Result<(), Flaw> {
        let mut resources = Vec::new();
        for item in args.get("resources").items()? {
            let (resource, _) = ScoredResource::read(&item, 1)?;
            item.require(!resources.contains(&resource), "it is listed twice")?;
            resources.push(resource);
        }

        if !resources.is_empty() {
            self.balanced = resources;
        }
        Ok(())
    }

    fn read_spread(&mut self, args: &Field<'_>, _: Release) -> Result<(), Flaw> {
        let mut constraints = Vec::new();
        let mut seen = Vec::new();

        for item in args.get("defaultConstraints").items()? {
            let selector = item.get("labelSelector");
            selector.require(
                !selector.is_set(),
                "must be left out, since each pod's Services and controller give it",
            )?;
            item.allow(&[
                "maxSkew",
                "topologyKey",
                "whenUnsatisfiable",
                "minDomains",
                "nodeAffinityPolicy",
                "nodeTaintsPolicy",
                "matchLabelKeys",
                "labelSelector",
            ])?;

            let skew = item.get("maxSkew");
            skew.require(skew.integer(1..=MAX_INT32)?.is_some(), "is required")?;
            let key = label_key(&item.get("topologyKey"))?;
            let action = item
                .get("whenUnsatisfiable")
                .one_of(&["DoNotSchedule", "ScheduleAnyway"])?;
            item.require(
                !seen.contains(&(key, action)),
                "it repeats a topologyKey and whenUnsatisfiable",
            )?;

            seen.push((key, action));
            constraints.push(item.parse()?);
        }

        let defaulting = args.get("defaultingType");
        let is_listed = defaulting.one_of(&["", "System", "List"])? == "List";
        defaulting.require(
            is_listed || constraints.is_empty(),
            "must be List when there are defaultConstraints",
        )?;
        self.default_spread = is_listed.then_some(constraints);
        Ok(())
    }

    fn read_pod_affinity(&mut self, args: &Field<'_>, _: Release) -> Result<(), Flaw> {
        let weight = args.get("hardPodAffinityWeight").integer(0..=100)?;
        self.hard_affinity_weight = weight.unwrap_or(self.hard_affinity_weight);
        self.ignores_existing_preferences =
            args.get("ignorePreferredTermsOfExistingPods").flag()? == Some(true);
        Ok(())
    }

    fn read_node_affinity(&mut self, args: &Field<'_>, _: Release) -> Result<(), Flaw> {
        const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
        const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

        let affinity = args.get("addedAffinity");
        affinity.allow(&[REQUIRED, PREFERRED])?;

        let required = affinity.get(REQUIRED);
        required.allow(&["nodeSelectorTerms"])?;
        required
            .get("nodeSelectorTerms")
            .items()?
            .iter()
            .try_for_each(check_node_term)?;
        self.required_nodes = required.parse()?;

        for item in affinity.get(PREFERRED).items()? {
            item.allow(&["weight", "preference"])?;
            check_node_term(&item.get("preference"))?;
            self.preferred_nodes.push(item.parse()?);
        }
        Ok(())
    }

    fn read_preemption(&mut self, args: &Field<'_>, _: Release) -> Result<(), Flaw> {
        if let Some(percent) = args.get("minCandidateNodesPercentage").integer(0..=100)? {
            self.min_candidates_percent = percent as usize;
        }
        if let Some(count) = args
            .get("minCandidateNodesAbsolute")
            .integer(0..=MAX_INT32)?
        {
            self.min_candidates = count as usize;
        }

        args.require(
            self.min_candidates_percent + self.min_candidates > 0,
            "minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be zero",
        )
    }

    fn read_volumes(&mut self, args: &Field<'_>, release: Release) -> Result<(), Flaw> {
        if let Some(seconds) = args.get("bindTimeoutSeconds").integer(0..=MAX_INT32)? {
            self.volume_timeout = Duration::from_secs(seconds as u64);
        }

        let shape = args.get("shape");
        needs_gate(&shape, Gate::StorageCapacityScoring, release)?;
        if !shape.items()?.is_empty() {
            self.volume_shape = Some(Shape::read(&shape)?);
        }
        Ok(())
    }

    fn read_devices(&mut self, args: &Field<'_>, release: Release) -> Result<(), Flaw> {
        let search = args.get("filterTimeout");
        needs_gate(&search, Gate::DRASchedulerFilterTimeout, release)?;
        self.device_search_timeout = search.duration()?.unwrap_or(self.device_search_timeout);

        let binding = args.get("bindingTimeout");
        needs_gate(&binding, Gate::DRADeviceBindingConditions, release)?;
        needs_gate(&binding, Gate::DRAResourceClaimDeviceStatus, release)?;
        self.device_binding_timeout = binding.duration()?.unwrap_or(self.device_binding_timeout);
        binding.require(
            self.device_binding_timeout.as_secs() > 0,
            "must be at least 1s",
        )
    }
}

fn needs_gate(field: &Field<'_>, gate: Gate, release: Release) -> Result<(), Flaw> {
    field.require(
        !field.is_set() || release.on(gate),
        format!("needs the feature gate {}", gate.name()),
    )
}

fn label_key<'a>(field: &Field<'a>) -> Result<&'a str, Flaw> {
    let key = field.text()?;
    match names::qualified_name(key).first() {
        Some(flaw) => Err(field.flaw(flaw)),
        None => Ok(key),
    }
}

fn check_node_term(term: &Field<'_>) -> Result<(), Flaw> {
    term.allow(&["matchExpressions", "matchFields"])?;

    for rule in term.get("matchExpressions").items()? {
        rule.allow(&["key", "operator", "values"])?;
        label_key(&rule.get("key"))?;

        let list = rule.get("values");
        let values = list.items()?;
        for value in &values {
            if let Some(flaw) = names::label_value(value.text()?).first() {
                return Err(value.flaw(flaw));
            }
        }

        match rule
            .get("operator")
            .one_of(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])?
        {
            "In" | "NotIn" => {
                list.require(!values.is_empty(), "must not be empty for this operator")?
            }
            "Exists" | "DoesNotExist" => {
                list.require(values.is_empty(), "must be empty for this operator")?
            }
            _ => {
                let is_number = values.len() == 1 && values[0].text()?.parse::<i64>().is_ok();
                list.require(is_number, "must be one whole number for this operator")?;
            }
        }
    }

    for rule in term.get("matchFields").items()? {
        rule.allow(&["key", "operator", "values"])?;
        rule.get("key").one_of(&["metadata.name"])?;
        rule.get("operator").one_of(&["In", "NotIn"])?;

        let list = rule.get("values");
        list.require(list.items()?.len() == 1, "must have exactly one name")?;
    }
    Ok(())
}
