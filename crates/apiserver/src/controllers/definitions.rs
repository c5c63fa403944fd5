//! Looks after the definitions of each group that changed: their status, their APIServices, and their deletion.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use skiff_auth::json::{items, text};
use skiff_meta::{Status, time};
use skiff_value::{Value, json};
use tokio::task::JoinSet;

use super::finalizer;
use super::naming::{self, TakenNames};
use super::status::{edit_status, ignore};
use crate::conditions::set_condition;
use crate::extensions::{CUSTOM_PRIORITIES, DEFINITIONS, MANAGED, SERVICES};
use crate::verbs::{self, DeleteOptions, RequestScope, RestStorage};

const RETRY: Duration = Duration::from_secs(1);

pub(super) async fn run(rest: Arc<RestStorage>) {
    let mut finalizers = JoinSet::new();
    let mut finalizing = HashSet::new();
    let extensions = &rest.extensions;
    let mut failed = BTreeSet::<String>::new();

    loop {
        let mut groups = std::mem::take(&mut *extensions.dirty_groups.lock());
        let retried = std::mem::take(&mut failed);
        groups.extend(retried.iter().cloned());

        for group in groups {
            if let Err(status) = sync_group(&rest, &group).await {
                if !retried.contains(&group) {
                    tracing::warn!(
                        "cannot set up the custom resources of {group}: {status}; still trying"
                    );
                }
                failed.insert(group.clone());
            }

            for definition in extensions.definitions(Some(&group)) {
                if finalizer::is_due(&definition) && finalizing.insert(definition.uid().to_owned())
                {
                    finalizers.spawn(finalizer::run(rest.clone(), definition));
                }
            }
        }

        tokio::select! {
            biased;
            Some(Ok(uid)) = finalizers.join_next() => drop(finalizing.remove(&uid)),
            () = extensions.definitions_changed.notified() => {}
            () = skiff_clock::sleep(RETRY), if !failed.is_empty() => {}
        }
    }
}

async fn sync_group(rest: &RestStorage, group: &str) -> Result<(), Status> {
    // What another apiserver has just granted counts.
    rest.cache.barrier().await?;
    let taken_now = || {
        TakenNames::by(
            rest.extensions
                .definitions(Some(group))
                .iter()
                .map(|definition| &definition.outline),
        )
    };

    let mut definitions = rest.extensions.definitions(Some(group));
    let mut taken = taken_now();
    // First come, first served, on every apiserver alike.
    definitions.sort_by_key(|definition| definition.revision());
    let now = time::now();
    let mut outcome = Ok(());

    for definition in definitions {
        if naming::status(&definition.outline, &taken, &now) != definition.outline["status"] {
            let edit = |stored: &mut Value| stored["status"] = naming::status(stored, &taken, &now);
            outcome = outcome.and(edit_status(rest, DEFINITIONS, definition.name(), &edit).await);
            taken = taken_now();
        }
    }
    outcome.and(sync_api_services(rest, group).await)
}

/// Keeps a local APIService for each version that a definition of the group serves.
async fn sync_api_services(rest: &RestStorage, group: &str) -> Result<(), Status> {
    let served = rest.cache.builtin(SERVICES.0, SERVICES.1)?;
    let definitions = rest.extensions.definitions(Some(group));
    let versions = definitions
        .iter()
        .flat_map(|definition| items(&definition.outline["spec"]["versions"]));
    let mut wanted: BTreeSet<_> = versions
        .filter(|it| it["served"] == true)
        .map(|it| text(&it["name"]))
        .collect();

    wanted.retain(|version| !rest.cache.registry.is_builtin(group, version));
    for service in rest
        .extensions
        .services()
        .iter()
        .filter(|service| service.group == group)
    {
        if !wanted.remove(&*service.version) && service.is_managed {
            let name = format!("{}.{group}", service.version);
            let options = DeleteOptions::new(json!({}))?;
            ignore(
                404,
                verbs::delete(&RequestScope::internal(rest, served, "", &name), &options)
                    .await
                    .map(drop),
            )?;
        }
    }

    for version in wanted {
        let mut service = json!({
            "metadata": {"name": format!("{version}.{group}"), "labels": {MANAGED: "true"}},
            "spec": {
                "group": group,
                "version": version,
                "groupPriorityMinimum": CUSTOM_PRIORITIES.0,
                "versionPriority": CUSTOM_PRIORITIES.1,
            },
        });

        set_condition(
            &mut service["status"],
            "Available",
            super::availability::LOCAL,
            &time::now(),
        );

        served.kind.stamp(&mut service);
        served.kind.settle(&mut service).map_err(Status::internal)?;
        ignore(
            409,
            verbs::create_boxed(&RequestScope::internal(rest, served, "", ""), &service).await,
        )?;
    }
    Ok(())
}
