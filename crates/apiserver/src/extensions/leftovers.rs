//! Drops what the server kept for definitions that are gone: their history and their metric series.

use foldhash::HashSet;

use crate::api::Api;
use crate::storage::RANGES;

/// Remembers enough to leave the metrics alone while no definition changes.
pub(crate) struct Leftovers {
    epoch: u64,
}

impl Leftovers {
    pub(crate) fn new(api: &Api) -> Self {
        // So that a watch of a built-in resource can start from any revision, whatever has been forgotten since.
        let collections = api.registry.all().iter().map(|served| served.collection());
        collections
            .filter(|name| !name.is_empty())
            .for_each(|name| api.store.track(name));

        Self {
            epoch: api.extensions.epoch(),
        }
    }

    /// Also has the store drop the old history of every other resource.
    pub(crate) fn sweep(&mut self, api: &Api) {
        let is_defined = |collection: &str| {
            let names = collection.trim_end_matches('/').split_once('/');
            names.is_some_and(|(group, plural)| api.extensions.definition(group, plural).is_some())
        };
        let forgotten = api.store.tidy(|name| {
            name == RANGES || api.registry.stored_in(name).is_some() || is_defined(name)
        });

        let epoch = api.extensions.epoch();
        if forgotten > 0 || epoch != self.epoch {
            self.epoch = epoch;
            drop_dead_series(api);
        }
    }
}

/// Drops the series of custom resources that no longer have a definition.
pub(crate) fn drop_dead_series(api: &Api) {
    let builtin: HashSet<_> = api
        .registry
        .all()
        .iter()
        .map(|served| [&*served.kind.group, &*served.plural])
        .collect();
    api.measures
        .all
        .retain(["group", "resource"], |names @ [group, plural]| {
            // Only a group with a dot can be custom.
            !group.contains('.')
                || builtin.contains(&names)
                || api.extensions.definition(group, plural).is_some()
        });
}
