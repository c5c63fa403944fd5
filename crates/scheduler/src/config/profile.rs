//! One profile: which plugins run at each extension point, in what order and with what weight.

use skiff_release::Release;
use skiff_runtime::Text;

use super::args::Args;
use super::document::{Field, Flaw, MAX_INT32};
use super::plugin::{Plugin, Point};

/// How the pods of one `schedulerName` are placed.
pub(crate) struct Profile {
    pub(crate) name: Text,
    pub(crate) pre_enqueue: Vec<Plugin>,
    pub(crate) pre_filters: Vec<Plugin>,
    /// The first that fails explains the node.
    pub(crate) filters: Vec<Plugin>,
    pub(crate) post_filters: Vec<Plugin>,
    pub(crate) group_post_filters: Vec<Plugin>,
    /// With their weights.
    pub(crate) scores: Vec<(Plugin, i64)>,
    pub(crate) has_gangs: bool,
    pub(crate) sample: Sample,
    pub(crate) args: Args,
}

/// How many fitting nodes are scored.
#[derive(Clone, Copy)]
pub(crate) enum Sample {
    /// As few as gives the default plugins a good choice.
    Least,
    /// Kubernetes' share, which falls as the cluster grows.
    Adaptive,
    Percent(usize),
}

/// A plugin with its weight.
type Enabled = (Plugin, i64);

impl Profile {
    /// `sample` holds unless the profile has a percentage of its own.
    pub(super) fn read(
        field: &Field<'_>,
        name: &str,
        sample: Sample,
        release: Release,
    ) -> Result<Self, Flaw> {
        field.allow(&[
            "schedulerName",
            "percentageOfNodesToScore",
            "plugins",
            "pluginConfig",
        ])?;

        let sets = PluginSets::read(&field.get("plugins"), release)?;
        let working = |point| {
            sets.at(point)
                .filter(|(plugin, _)| plugin.is_gated_on(release))
        };
        let plugins = |point| working(point).map(|(plugin, _)| plugin).collect::<Vec<_>>();

        Ok(Self {
            name: name.into(),
            pre_enqueue: plugins(Point::PreEnqueue),
            pre_filters: plugins(Point::PreFilter),
            filters: plugins(Point::Filter),
            post_filters: plugins(Point::PostFilter),
            group_post_filters: plugins(Point::PodGroupPostFilter),
            scores: working(Point::Score).collect(),
            has_gangs: [Point::PreEnqueue, Point::Permit]
                .into_iter()
                .any(|point| plugins(point).contains(&Plugin::GangScheduling)),
            sample: Sample::read(&field.get("percentageOfNodesToScore"))?.unwrap_or(sample),
            args: Args::read(&field.get("pluginConfig"), release)?,
        })
    }
}

impl Sample {
    pub(super) fn read(field: &Field<'_>) -> Result<Option<Self>, Flaw> {
        Ok(field.integer(0..=100)?.map(|percent| match percent {
            0 => Self::Adaptive,
            _ => Self::Percent(percent as usize),
        }))
    }
}

/// What is enabled at each extension point, with the point's key.
struct PluginSets(Vec<(Point, &'static str, Vec<Enabled>)>);

impl PluginSets {
    fn read(field: &Field<'_>, release: Release) -> Result<Self, Flaw> {
        let keys = Point::all(release).map(|(_, key)| key);
        field.allow(&keys.chain(["multiPoint"]).collect::<Vec<_>>())?;

        // A default plugin that is enabled again keeps its place.
        let own = PluginSet::read(&field.get("multiPoint"), None, release)?;
        let mut multi_point = Plugin::defaults(release);
        multi_point.retain(|(plugin, _)| !own.disables(*plugin));
        for (plugin, weight) in own.enabled {
            match multi_point.iter_mut().find(|(known, _)| *known == plugin) {
                Some(known) => known.1 = weight,
                None => multi_point.push((plugin, weight)),
            }
        }

        let mut sets = Self(Vec::new());
        for (point, key) in Point::all(release) {
            let own = PluginSet::read(&field.get(key), Some(point), release)?;
            let inherited = multi_point
                .iter()
                .filter(|(plugin, _)| plugin.extends(point, release));
            sets.0
                .push((point, key, own.merged_with(inherited.copied().collect())));
        }

        sets.check(field)?;
        Ok(sets)
    }

    fn at(&self, point: Point) -> impl Iterator<Item = Enabled> {
        let set = self.0.iter().filter(move |(own, ..)| *own == point);
        set.flat_map(|(_, _, enabled)| enabled.iter().copied())
    }

    fn check(&self, field: &Field<'_>) -> Result<(), Flaw> {
        let has = |point, plugin| self.at(point).any(|(own, _)| own == plugin);
        field.require(
            has(Point::QueueSort, Plugin::PrioritySort),
            "a queueSort plugin is needed; enable PrioritySort",
        )?;
        field.require(
            has(Point::Bind, Plugin::DefaultBinder),
            "a bind plugin is needed; enable DefaultBinder",
        )?;

        // kube-scheduler starts without these, and then fails on the pods.
        for (point, key, enabled) in &self.0 {
            for (plugin, _) in enabled {
                let lacks = |(other, ..): &&(Point, _, _)| {
                    plugin.needs_for(*point).contains(other) && !has(*other, *plugin)
                };
                if let Some((_, other, _)) = self.0.iter().find(lacks) {
                    let why = format!(
                        "{plugin:?} cannot work at {key} unless it is enabled at {other} too"
                    );
                    return Err(field.get(other).flaw(why));
                }
            }
        }
        Ok(())
    }
}

/// The `enabled` and `disabled` of one key.
struct PluginSet<'a> {
    enabled: Vec<Enabled>,
    disabled: Vec<&'a str>,
}

impl<'a> PluginSet<'a> {
    /// `point` is `None` for `multiPoint`.
    fn read(field: &Field<'a>, point: Option<Point>, release: Release) -> Result<Self, Flaw> {
        field.allow(&["enabled", "disabled"])?;
        let entry = |item: &Field<'a>| {
            item.allow(&["name", "weight"])?;
            let weight = item.get("weight").integer(0..=MAX_INT32)?;
            Ok((
                item.get("name").text()?,
                weight.filter(|it| *it != 0).unwrap_or(1),
            ))
        };

        let mut enabled = Vec::<Enabled>::new();
        for item in field.get("enabled").items()? {
            let (_, weight) = entry(&item)?;
            let plugin = plugin_named(&item.get("name"), release)?;

            let extends = point.is_none_or(|point| plugin.extends(point, release));
            item.require(extends, format!("{plugin:?} does not extend this point"))?;
            item.require(
                enabled.iter().all(|(known, _)| *known != plugin),
                format!("{plugin:?} is enabled twice"),
            )?;
            enabled.push((plugin, weight));
        }

        // As in Kubernetes, it does no harm to disable a plugin that does not exist.
        let disabled = field.get("disabled").items()?;
        let disabled = disabled
            .iter()
            .map(|item| entry(item).map(|(name, _)| name));
        Ok(Self {
            enabled,
            disabled: disabled.collect::<Result<_, Flaw>>()?,
        })
    }

    fn disables(&self, plugin: Plugin) -> bool {
        self.disabled
            .iter()
            .any(|name| *name == "*" || *name == plugin.name())
    }

    /// First come its own that `multiPoint` has too, then the rest of those, then the rest of its own.
    fn merged_with(self, mut inherited: Vec<Enabled>) -> Vec<Enabled> {
        inherited.retain(|(plugin, _)| !self.disables(*plugin));
        let is_in = |list: &[Enabled], plugin| list.iter().any(|(other, _)| *other == plugin);

        let (mut merged, added): (Vec<_>, Vec<_>) = self
            .enabled
            .iter()
            .partition(|(plugin, _)| is_in(&inherited, *plugin));
        merged.extend(
            inherited
                .iter()
                .filter(|(plugin, _)| !is_in(&self.enabled, *plugin)),
        );
        merged.extend(added);
        merged
    }
}

fn plugin_named(field: &Field<'_>, release: Release) -> Result<Plugin, Flaw> {
    let name = field.text()?;
    Plugin::all(release)
        .find(|it| it.name() == name)
        .ok_or_else(|| {
            let known: Vec<_> = Plugin::all(release).map(Plugin::name).collect();
            field.flaw(format!(
                "unknown plugin {name:?}; skiff has {}",
                known.join(", ")
            ))
        })
}
