//! Gives each StatefulSet its numbered pods and their claims: carries out what `plan` decides.

mod identity;
mod plan;

use std::sync::Arc;

use serde_json::json;
use skiff_meta::Status;
use skiff_release::Release;
use skiff_runtime::{ApiError, Event, Informer, Key, Time, if_found};

use self::identity::{INDEX_LABEL, NAME_LABEL};
use self::plan::{PodsByOrdinal, Step};
use crate::history::{HasRevisions, History, REVISION_LABEL, Revision, Revisions};
use crate::manager::{DONE, Manager, Outcome, Reconcile};
use crate::model::{Claim, Phase, Pod, StatefulSet, StatefulSetStatus, Template};
use crate::pod_control::{self, PodControl};
use crate::{changes, matching, ownership, writes};

// For Events: the verb, the reason for a success, and the reason for a failure.
const CREATE: [&str; 3] = ["create", "SuccessfulCreate", "FailedCreate"];
const UPDATE: [&str; 3] = ["update", "SuccessfulUpdate", "FailedUpdate"];
const DELETE: [&str; 3] = ["delete", "SuccessfulDelete", "FailedDelete"];

pub(crate) fn start(manager: &mut Manager) {
    let queue = manager.queue_for::<StatefulSet>();
    let sets = manager.informer();
    ownership::watch::<StatefulSet, Pod>(manager, &queue);

    let lookup = sets.clone();
    // A claim has the labels that its set selects.
    manager.watch_existence(&queue, move |claim: &Claim| {
        matching::selecting(&lookup, &claim.metadata)
    });

    let history = History::new::<StatefulSet>(manager, &queue);
    let pods = PodControl::new(manager, "statefulset-controller");
    let controller = Controller {
        release: manager.release,
        sets,
        claims: manager.informer(),
        history,
        pods,
    };
    manager.run_workers("StatefulSet", 16, queue, controller);
}

impl HasRevisions for StatefulSet {
    const HASH_LABEL: &str = "controller.kubernetes.io/hash";

    fn template(&self) -> &Template {
        &self.spec.template
    }

    fn collisions(&self) -> u32 {
        self.status.collision_count
    }
}

struct Controller {
    release: Release,
    sets: Informer<StatefulSet>,
    claims: Informer<Claim>,
    history: History,
    pods: PodControl,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.pods.cache.caught_up().await?;
        self.claims.caught_up().await?;
        self.sets.caught_up().await?;
        let Some(set) = self.sets.get(&key) else {
            return DONE;
        };

        let set = &*set;
        let Some(Revisions { latest, older }) = self.history.revisions(set, &self.sets).await?
        else {
            return DONE;
        };

        let is_member = |pod: &Pod| plan::ordinal(set, pod).is_some();
        let Some(pods) = ownership::claim(set, &self.sets, &self.pods.cache, is_member).await?
        else {
            return DONE;
        };

        let by_ordinal: PodsByOrdinal<'_> = pods
            .iter()
            .filter_map(|pod| Some((plan::ordinal(set, pod)?, &**pod)))
            .collect();
        let current = older
            .iter()
            .find(|revision| revision.metadata.name == set.status.current_revision)
            .unwrap_or(&latest);

        let now = Time::now();
        let steps = plan::steps(set, &by_ordinal, &latest.metadata.name, self.release, now);
        let outcome = self
            .execute(set, &by_ordinal, &steps, [current, &latest])
            .await;

        // The status is written even if a step has failed.
        let status = plan::status(
            set,
            &by_ordinal,
            &current.metadata.name,
            &latest.metadata.name,
            self.release,
            now,
        );

        if status != set.status {
            writes::status_by_uid(self.sets.api(), &set.metadata, &status).await?;
        }

        outcome?;

        self.trim_history(set, &status, &older, &pods).await?;
        pod_control::throttle(pods.len()).await;
        Ok(pods
            .iter()
            .filter_map(|pod| now.until(pod.available_at(set.spec.min_ready_seconds, now)?))
            .min()
            .into())
    }
}

impl Controller {
    async fn execute(
        &self,
        set: &StatefulSet,
        by_ordinal: &PodsByOrdinal<'_>,
        steps: &[Step],
        revisions: [&Revision; 2],
    ) -> Result<(), ApiError> {
        if set.metadata.is_deleting() {
            return Ok(());
        }

        // First, because a claim that is to leave with its pod must be owned by it before that
        // goes.
        writes::all(
            by_ordinal
                .iter()
                .map(|(ordinal, pod)| self.repair(set, pod, *ordinal))
                .collect(),
        )
        .await?;

        writes::slow_start(
            steps
                .iter()
                .map(|step| self.execute_step(set, by_ordinal, *step, revisions))
                .collect(),
        )
        .await
    }

    async fn trim_history(
        &self,
        set: &StatefulSet,
        status: &StatefulSetStatus,
        older: &[Arc<Revision>],
        pods: &[Arc<Pod>],
    ) -> Result<(), ApiError> {
        let is_used = |name: &str| {
            *name == *status.current_revision
                || pods
                    .iter()
                    .any(|pod| pod.metadata.labels.get(REVISION_LABEL) == Some(name))
        };
        let unused = older
            .iter()
            .map(|revision| &**revision)
            .filter(|revision| !is_used(&revision.metadata.name))
            .collect();

        let limit = usize::try_from(set.spec.revision_history_limit).unwrap_or(usize::MAX);
        self.history.trim(unused, limit).await
    }

    async fn execute_step(
        &self,
        set: &StatefulSet,
        by_ordinal: &PodsByOrdinal<'_>,
        step: Step,
        [current, latest]: [&Revision; 2],
    ) -> Result<(), ApiError> {
        let (Step::Create(ordinal) | Step::Delete(ordinal) | Step::Update(ordinal)) = step;
        let api = self.pods.cache.api();
        let subject = format!("Pod {}", identity::pod_name(set, ordinal));

        match (step, by_ordinal.get(&ordinal)) {
            (Step::Delete(_), Some(pod)) => {
                let outcome = if_found(api.delete(&pod.metadata, json!({})).await);
                self.report(set, DELETE, subject, outcome)
            }

            (Step::Update(_), Some(pod)) => {
                self.create_claims(set, ordinal).await?;
                let volumes = identity::pod(set, latest, ordinal)["spec"]["volumes"].take();
                let patch = json!({"spec": {"volumes": volumes}});
                let outcome = if_found(api.merge(&pod.metadata.key(), &patch).await);
                self.report(set, UPDATE, subject, outcome)
            }

            _ => {
                let revision = if plan::is_held_back(set, ordinal) {
                    current
                } else {
                    latest
                };
                self.create_pod(set, revision, ordinal).await
            }
        }
    }

    async fn create_pod(
        &self,
        set: &StatefulSet,
        revision: &Revision,
        ordinal: i64,
    ) -> Result<(), ApiError> {
        let name = identity::pod_name(set, ordinal);
        let subject = format!("Pod {name}");

        let mut claims = identity::claims(set, ordinal)
            .into_iter()
            .filter_map(|(key, _)| self.claims.get(&key));
        if let Some(claim) = claims.find(|claim| identity::is_stale(set, claim, &name)) {
            let refusal = Status::new(
                409,
                "Conflict",
                format_args!("pvc {} is being deleted", claim.metadata.name),
            );
            return self.report::<()>(set, CREATE, subject, Err(ApiError::Refused(refusal)));
        }

        self.create_claims(set, ordinal).await?;

        let pod = identity::pod(set, revision, ordinal);
        match self
            .pods
            .cache
            .api()
            .create(&set.metadata.namespace, &pod)
            .await
        {
            Err(error) if error.is_already_exists() => Err(error),
            outcome => self.report(set, CREATE, subject, outcome),
        }
    }

    async fn create_claims(&self, set: &StatefulSet, ordinal: i64) -> Result<(), ApiError> {
        for (key, template) in identity::claims(set, ordinal) {
            if self.claims.get(&key).is_none() {
                let subject = format!(
                    "Claim {} Pod {}",
                    key.name,
                    identity::pod_name(set, ordinal)
                );
                match self
                    .claims
                    .api()
                    .create(&key.namespace, &identity::claim(set, &key, template))
                    .await
                {
                    Err(error) if error.is_already_exists() => {}
                    outcome => self.report(set, CREATE, subject, outcome)?,
                }
            }
        }

        Ok(())
    }

    /// Puts right a pod's labels, its missing claims and the owners of its claims.
    async fn repair(&self, set: &StatefulSet, pod: &Pod, ordinal: i64) -> Result<(), ApiError> {
        let Pod { metadata, .. } = pod;
        if pod.is_active() && plan::wanted(set).contains(&ordinal) {
            if metadata.labels.get(NAME_LABEL) != Some(&metadata.name) {
                let labels = json!({NAME_LABEL: metadata.name, INDEX_LABEL: ordinal.to_string()});
                writes::patch(
                    self.pods.cache.api(),
                    metadata,
                    json!({"metadata": {"labels": labels}}),
                )
                .await?;
            }
            if pod.phase == Phase::Pending {
                self.create_claims(set, ordinal).await?;
            }
        }

        for (key, _) in identity::claims(set, ordinal) {
            if let Some(claim) = self.claims.get(&key)
                && let Some(owners) = identity::corrected_owners(set, pod, ordinal, &claim)
            {
                ownership::set_owners(self.claims.api(), &claim.metadata, owners).await?;
            }
        }

        Ok(())
    }

    fn report<T>(
        &self,
        set: &StatefulSet,
        [verb, success, failure]: [&'static str; 3],
        subject: String,
        outcome: Result<T, ApiError>,
    ) -> Result<(), ApiError> {
        let mut what = format!("{verb} {subject} in StatefulSet {}", set.metadata.name);
        if self.release.has(changes::CAPITALIZED_STATEFUL_SET_EVENTS) {
            what[..1].make_ascii_uppercase();
        }

        self.pods.report(set, outcome, |outcome| match outcome {
            // Kubernetes ends the message differently for claims and for pods.
            Ok(_) if subject.starts_with("Claim") => {
                Event::normal(success, format!("{what} success"))
            }
            Ok(_) => Event::normal(success, format!("{what} successful")),
            Err(error) => Event::warning(failure, format!("{what} failed error: {error}")),
        })
    }
}
