//! delete and deletecollection.

use std::sync::Arc;

use skiff_kinds::{Cursor, Property};
use skiff_meta::{GroupResource, Status};
use skiff_value::{Value, json};

use super::RequestScope;
use super::admission::{self, AdmissionOperation};
use super::commit::{self, Outcome};
use super::deletion::{self, DeleteOptions, Plan};
use crate::present::{Answer, Presenter};
use crate::storage::{self, Entry, WriteError};
use crate::web::Request;
use crate::web::reply::Response;

/// Enough for the store to commit many removals at once.
const CONCURRENT_DELETES: usize = 32;

/// ReplicationControllers orphan their pods by default too, but Kubernetes warns only of Jobs.
const JOBS: GroupResource = GroupResource("batch", "jobs");
const ORPHANED_PODS: &str = "child pods are preserved by default when jobs are deleted; \
    set propagationPolicy=Background to remove them or set propagationPolicy=Orphan to suppress this warning";

/// Returns the status code with the answer.
pub(crate) async fn delete(
    scope: &RequestScope<'_>,
    options: &DeleteOptions,
) -> Result<(u16, Answer), Status> {
    commit::retry_until_current(scope, |current| async move {
        attempt(scope, options, current.ok_or_else(|| scope.not_found())?).await
    })
    .await
}

pub(super) async fn delete_collection(
    scope: &RequestScope<'_>,
    request: &Request<'_>,
    options: &DeleteOptions,
    presenter: Presenter,
) -> Result<Response, Status> {
    let (items, meta) = super::read::page(scope, request, &presenter).await?;
    delete_all(scope, &items, options).await?;
    Ok(presenter.list(items, &meta).await)
}

pub(crate) async fn delete_all(
    scope: &RequestScope<'_>,
    entries: &[Arc<Entry>],
    options: &DeleteOptions,
) -> Result<(), Status> {
    for batch in entries.chunks(CONCURRENT_DELETES) {
        let mut deletes = Vec::new();
        for entry in batch {
            deletes.push(delete_if_present(scope, entry, options));
        }
        futures::future::join_all(deletes)
            .await
            .into_iter()
            .collect::<Result<(), _>>()?;
    }
    Ok(())
}

async fn delete_if_present(
    scope: &RequestScope<'_>,
    entry: &Entry,
    options: &DeleteOptions,
) -> Result<(), Status> {
    let (namespace, name) = scope.served.split_key(&entry.key);
    let scope = RequestScope {
        namespace,
        name,
        ..scope.clone()
    };
    match delete(&scope, options).await {
        Err(status) if status.code != 404 => Err(status),
        _ => Ok(()),
    }
}

async fn attempt(
    scope: &RequestScope<'_>,
    options: &DeleteOptions,
    current: Arc<Entry>,
) -> Result<Outcome<(u16, Answer)>, WriteError> {
    let served = scope.served;
    let old = served.load(scope.rest, &current).await?;
    if let Some(why) = served
        .rules
        .strategy
        .protected(Cursor::new(&old, &served.kind.ty))
    {
        return Err(Status::forbidden(served.qualified(), scope.name, why).into());
    }

    options.check_preconditions(served, &old)?;
    let write = AdmissionOperation::Delete {
        old: Some(&old),
        options: &options.0,
    };
    admission::mutate_input(scope, write, scope.name, None).await?;
    admission::validate(scope, write, scope.name, None).await?;

    if served.qualified() == JOBS && options.leaves_propagation_open() {
        scope.warn([ORPHANED_PODS.to_owned()]);
    }
    store(scope, options, current, &old).await
}

/// Marks or removes `current`, which reads as `old`.
async fn store(
    scope: &RequestScope<'_>,
    options: &DeleteOptions,
    current: Arc<Entry>,
    old: &Value,
) -> Result<Outcome<(u16, Answer)>, WriteError> {
    let served = scope.served;
    // Old clients that ask for a cascade this way are told that it has only begun.
    let pending = if options.0["orphanDependents"] == false {
        202
    } else {
        200
    };

    let summary = |object: Answer| {
        if served.has(Property::ReturnsDeleted) {
            object
        } else {
            Answer::Success(details(scope, old))
        }
    };

    let dry_run = scope.options.dry_run;
    let plan = deletion::plan(served, old, options, skiff_clock::now());
    Ok(match plan {
        Plan::Wait => Outcome::Unwritten((pending, summary(current.into()))),
        Plan::Mark(marked) | Plan::MarkAndRemove(marked) if dry_run => {
            Outcome::Unwritten((200, Answer::Value(marked)))
        }
        Plan::Mark(marked) if marked == *old => Outcome::Unwritten((pending, current.into())),
        Plan::Mark(marked) => Outcome::Written((
            pending,
            commit::replace(scope, &current, marked).await?.into(),
        )),
        Plan::Remove if dry_run => Outcome::Unwritten((200, summary(current.into()))),
        Plan::Remove => {
            let revision = commit::remove(scope, &current, old).await?;
            Outcome::Written((200, summary(Answer::Entry(current, revision))))
        }
        Plan::MarkAndRemove(marked) => {
            let marked = commit::replace(scope, &current, marked).await?;
            let revision = remove_marked(scope, marked.clone(), old).await?;
            Outcome::Written((200, summary(Answer::Entry(marked, revision))))
        }
    })
}

/// Once it is marked, the delete has succeeded, even if someone else's write comes between and removes the object.
async fn remove_marked(
    scope: &RequestScope<'_>,
    mut entry: Arc<Entry>,
    old: &Value,
) -> Result<u64, WriteError> {
    loop {
        match commit::remove(scope, &entry, old).await {
            Err(WriteError::Stale) => {}
            done => return done,
        }
        let is_same_object =
            |entry: &Arc<Entry>| storage::parse(entry)["metadata"]["uid"] == old["metadata"]["uid"];
        match scope.store().get(&entry.key).filter(is_same_object) {
            Some(newer) => entry = newer,
            None => return Ok(entry.revision),
        }
    }
}

/// Removes the object if a delete marked it for removal and was interrupted before its second write.
pub(crate) async fn finish_interrupted(scope: &RequestScope<'_>) -> Result<(), Status> {
    let Some(entry) = scope.store().get(&scope.key()) else {
        return Ok(());
    };
    let object = scope.served.read(&entry);
    if !deletion::is_released(scope.served, &object, &object) {
        return Ok(());
    }

    match commit::remove(scope, &entry, &object).await {
        // Its next state is looked at in turn.
        Ok(_) | Err(WriteError::Stale) => Ok(()),
        Err(
            WriteError::Refused(status) | WriteError::Final(status) | WriteError::Unknown(status),
        ) => Err(status),
    }
}

fn details(scope: &RequestScope, object: &Value) -> Value {
    let group = Some(&scope.served.kind.group).filter(|group| !group.is_empty());
    let mut status = json!({});
    let details = json!({
        "name": scope.name,
        "group": group,
        "kind": scope.served.plural,
        "uid": object["metadata"]["uid"],
    });
    skiff_merge::merge_patch(&mut status, &json!({"details": details}));
    status
}
