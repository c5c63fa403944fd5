//! Drops the metric series of webhooks and flow schemas that are gone.
//!
//! This is done over and over, since a request that began before the deletion can make a series after it.

use std::sync::Arc;

use foldhash::HashSet;
use skiff_auth::json::{items, text};
use skiff_store::Revision;

use crate::api::Api;
use crate::storage::{self, Entry};

const CONFIGURATIONS: [&str; 2] = [
    "mutatingwebhookconfigurations",
    "validatingwebhookconfigurations",
];

/// Remembers the webhooks' names, so that configurations are parsed only after a change.
#[derive(Default)]
pub(super) struct DeadSeries {
    revisions: Vec<Revision>,
    webhooks: HashSet<String>,
}

impl DeadSeries {
    pub(super) fn sweep(&mut self, api: &Api) {
        api.flow.drop_dead_series();

        // A configuration that cannot be read may still name any of them.
        let Some(configurations) = configurations(api) else {
            return;
        };
        let revisions: Vec<_> = configurations.iter().map(|entry| entry.revision).collect();
        if revisions != self.revisions {
            self.revisions = revisions;
            self.webhooks = configurations
                .iter()
                .flat_map(|entry| webhook_names(entry))
                .collect();
        }
        api.measures
            .webhooks
            .retain(|labels| self.webhooks.contains(&labels[0]));
    }
}

fn configurations(api: &Api) -> Option<Vec<Arc<Entry>>> {
    let mut all = Vec::new();
    for resource in CONFIGURATIONS {
        all.extend(
            api.cached(
                api.registry
                    .find_stored("admissionregistration.k8s.io", resource)?,
                "",
            )
            .ok()?,
        );
    }
    Some(all)
}

fn webhook_names(configuration: &Entry) -> Vec<String> {
    items(&storage::parse(configuration)["webhooks"])
        .iter()
        .map(|webhook| text(&webhook["name"]).to_owned())
        .collect()
}
