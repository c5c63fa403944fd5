//! Drops old history, and what the server kept for definitions, webhooks and flow schemas that are gone.
//!
//! This is done over and over, since a request that began before a deletion can make a metric series after it.

use std::sync::Arc;
use std::time::Duration;

use skiff_auth::json::{items, text};
use skiff_chance::HashSet;
use skiff_flow_control::FlowControl;
use skiff_formats::RANGES;
use skiff_meta::Status;
use skiff_metrics::{Family, Histogram};
use skiff_store::Revision;

use super::storage_metrics::StorageMetrics;
use crate::cache::Cache;
use crate::extensions::Extensions;
use crate::storage::{self, Entry};

const INTERVAL: Duration = Duration::from_secs(2);
const CONFIGURATIONS: [&str; 2] = [
    "mutatingwebhookconfigurations",
    "validatingwebhookconfigurations",
];

pub(super) struct Leftovers {
    pub(super) cache: Arc<Cache>,
    pub(super) extensions: Arc<Extensions>,
    pub(super) flow_control: Arc<FlowControl>,
    pub(super) storage_metrics: Arc<StorageMetrics>,
    pub(super) webhook_durations: Family<Histogram>,
}

/// The names of all webhooks, kept so that their configurations are parsed only after a change.
#[derive(Default)]
struct Webhooks {
    revisions: Vec<Revision>,
    names: HashSet<String>,
}

impl Leftovers {
    pub(super) fn run(self) -> impl Future<Output = ()> {
        // So that a watch of a built-in resource can start from any revision, whatever has been forgotten since.
        let collections = self
            .cache
            .registry
            .all()
            .iter()
            .map(|served| served.collection());
        for collection in collections.filter(|name| !name.is_empty()) {
            self.cache.store.track(collection);
        }

        let mut epoch = self.extensions.epoch();
        let mut webhooks = Webhooks::default();
        async move {
            loop {
                tokio::time::sleep(INTERVAL).await;
                self.sweep_definitions(&mut epoch);
                self.flow_control.drop_dead_series();
                self.sweep_webhooks(&mut webhooks);
            }
        }
    }

    /// Also has the store drop the old history of every other resource. `swept_at` is the epoch of the last sweep.
    fn sweep_definitions(&self, swept_at: &mut u64) {
        let is_defined = |collection: &str| {
            let names = collection.trim_end_matches('/').split_once('/');
            names.is_some_and(|(group, plural)| self.extensions.definition(group, plural).is_some())
        };
        let is_served = |name: &str| {
            name == RANGES || self.cache.registry.stored_in(name).is_some() || is_defined(name)
        };
        let forgotten = self.cache.store.tidy(is_served);

        let epoch = self.extensions.epoch();
        if forgotten > 0 || epoch != *swept_at {
            *swept_at = epoch;
            self.storage_metrics.drop_dead_series();
        }
    }

    fn sweep_webhooks(&self, webhooks: &mut Webhooks) {
        // A configuration that cannot be read may still name any of them.
        let Ok(configurations) = self.webhook_configurations() else {
            return;
        };

        let revisions: Vec<_> = configurations.iter().map(|entry| entry.revision).collect();
        if revisions != webhooks.revisions {
            webhooks.revisions = revisions;
            webhooks.names = configurations
                .iter()
                .flat_map(|entry| webhook_names(entry))
                .collect();
        }
        self.webhook_durations
            .retain(|labels| webhooks.names.contains(&labels[0]));
    }

    fn webhook_configurations(&self) -> Result<Vec<Arc<Entry>>, Status> {
        let mut all = Vec::new();
        for plural in CONFIGURATIONS {
            let served = self.cache.builtin("admissionregistration.k8s.io", plural)?;
            all.extend(self.cache.entries(served, "")?);
        }
        Ok(all)
    }
}

fn webhook_names(configuration: &Entry) -> Vec<String> {
    let configuration = storage::parse(configuration);
    let webhooks = items(&configuration["webhooks"]).iter();
    webhooks
        .map(|webhook| text(&webhook["name"]).to_owned())
        .collect()
}
