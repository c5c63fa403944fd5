//! Looks after the definitions of each group that changed: their status, their APIServices, and their deletion.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use skiff_auth::json::{items, text};
use skiff_meta::{Status, time};
use skiff_value::{Value, json};
use tokio::task::JoinSet;

use super::naming::{self, Taken};
use super::{DEFINITIONS, SERVICES, cleanup};
use crate::api::Api;
use crate::notes::Notes;
use crate::verbs::{self, Call, Change, DeleteOptions};

/// The group's and the version's, in the APIService of a custom API.
pub(crate) const CUSTOM_PRIORITIES: (i64, i64) = (1000, 100);
pub(super) const MANAGED: &str = "kube-aggregator.kubernetes.io/automanaged";
const RETRY: Duration = Duration::from_secs(1);

pub(crate) async fn keep_definitions(api: Arc<Api>) {
    let mut cleaners = JoinSet::new();
    let mut cleaning = HashSet::new();
    let extensions = &api.extensions;
    let mut failed = BTreeSet::<String>::new();
    loop {
        let mut groups = std::mem::take(&mut *extensions.unsettled.lock());
        let retried = std::mem::take(&mut failed);
        groups.extend(retried.iter().cloned());
        for group in groups {
            if let Err(status) = settle(&api, &group).await {
                if !retried.contains(&group) {
                    tracing::warn!(
                        "cannot set up the custom resources of {group}: {status}; still trying"
                    );
                }
                failed.insert(group.clone());
            }
            for definition in extensions.definitions(Some(&group)) {
                if cleanup::is_due(&definition) && cleaning.insert(definition.uid().to_owned()) {
                    cleaners.spawn(cleanup::run(api.clone(), definition));
                }
            }
        }
        tokio::select! {
            () = extensions.definitions_changed.notified() => {}
            Some(Ok(uid)) = cleaners.join_next() => drop(cleaning.remove(&uid)),
            () = tokio::time::sleep(RETRY), if !failed.is_empty() => {}
        }
    }
}

async fn settle(api: &Api, group: &str) -> Result<(), Status> {
    // What another apiserver has just granted counts.
    api.barrier().await?;
    let taken_now = || {
        Taken::by(
            api.extensions
                .definitions(Some(group))
                .iter()
                .map(|definition| &definition.outline),
        )
    };
    let mut definitions = api.extensions.definitions(Some(group));
    let mut taken = taken_now();
    // First come, first served, on every apiserver alike.
    definitions.sort_by_key(|definition| definition.revision());
    let now = time::now();
    let mut outcome = Ok(());
    for definition in definitions {
        if naming::status(&definition.outline, &taken, &now) != definition.outline["status"] {
            let edit = |stored: &mut Value| stored["status"] = naming::status(stored, &taken, &now);
            outcome = outcome.and(edit_status(api, DEFINITIONS, definition.name(), &edit).await);
            taken = taken_now();
        }
    }
    outcome.and(register(api, group).await)
}

/// An object that is gone needs no edit.
pub(crate) async fn edit_status(
    api: &Api,
    (group, plural): (&str, &str),
    name: &str,
    edit: &(dyn Fn(&mut Value) + Sync),
) -> Result<(), Status> {
    let served = api.builtin(group, plural)?;
    let notes = Notes::default();
    let call = Call {
        subresource: served.subresource("status"),
        ..Call::internal(api, served, "", name, &notes)
    };
    unless(
        404,
        verbs::update(&call, &Change::Edit(edit)).await.map(drop),
    )
}

/// Keeps a local APIService for each version that a definition of the group serves.
async fn register(api: &Api, group: &str) -> Result<(), Status> {
    let served = api.builtin(SERVICES.0, SERVICES.1)?;
    let notes = Notes::default();
    let definitions = api.extensions.definitions(Some(group));
    let versions = definitions
        .iter()
        .flat_map(|definition| items(&definition.outline["spec"]["versions"]));
    let mut wanted: BTreeSet<_> = versions
        .filter(|it| it["served"] == true)
        .map(|it| text(&it["name"]))
        .collect();
    wanted.retain(|version| !crate::paths::is_builtin(group, version));
    for service in api
        .extensions
        .services()
        .iter()
        .filter(|service| service.group == group)
    {
        if !wanted.remove(&*service.version) && service.is_managed {
            let name = format!("{}.{group}", service.version);
            let options = DeleteOptions::new(json!({}))?;
            unless(
                404,
                verbs::delete(&Call::internal(api, served, "", &name, &notes), &options)
                    .await
                    .map(drop),
            )?;
        }
    }
    for version in wanted {
        let mut service = json!({
            "metadata": {"name": format!("{version}.{group}"), "labels": {MANAGED: "true"}},
            "spec": {"group": group, "version": version, "groupPriorityMinimum": CUSTOM_PRIORITIES.0, "versionPriority": CUSTOM_PRIORITIES.1},
        });
        naming::set_condition(
            &mut service["status"],
            "Available",
            super::availability::LOCAL,
            &time::now(),
        );
        served.kind.stamp(&mut service);
        served.kind.settle(&mut service).map_err(Status::internal)?;
        unless(
            409,
            verbs::create_boxed(&Call::internal(api, served, "", "", &notes), &service).await,
        )?;
    }
    Ok(())
}

/// Another apiserver may have been quicker.
fn unless(code: u16, outcome: Result<(), Status>) -> Result<(), Status> {
    outcome.or_else(|status| {
        if status.code == code {
            Ok(())
        } else {
            Err(status)
        }
    })
}
