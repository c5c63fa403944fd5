//! Where the steps of a simulated pod call on the profile's stand-ins.
//!
//! Those calls are boxed, so that the future of a pod that needs none stays small.

use super::StepRunner;
use crate::pods::reported::Reason;
use crate::pods::{Container, Restart};
use crate::runtime::Runtime;
use crate::sources::{Consumer, Trust};

impl<R: Runtime> StepRunner<R> {
    /// Fails with the first thing that is missing, and has no placeholder.
    pub(super) async fn check_sources(&self, consumer: Consumer<'_>) -> Result<(), String> {
        let sources = &self.dependencies.sources;
        let outcome = sources.check(&self.pod, consumer, Trust::Cache).await;
        let Some(stand_ins) = self
            .dependencies
            .stand_ins
            .as_ref()
            .filter(|_| outcome.is_err())
        else {
            return outcome;
        };

        Box::pin(async {
            stand_ins.provide(&self.pod, consumer).await;
            sources.check(&self.pod, consumer, Trust::ServerOnly).await
        })
        .await
    }

    /// Does what the container's program would do to the cluster. That comes before its start,
    /// because a simulated task ends at once.
    pub(super) async fn act_for(&self, container: &Container) -> Result<(), Reason> {
        let Some(stand_ins) = &self.dependencies.stand_ins else {
            return Ok(());
        };
        let pod = &*self.pod;

        let outcome = Box::pin(async {
            for object in self.dependencies.runtime.creations(pod, container) {
                stand_ins.create(pod, &object).await?;
            }

            if pod.spec.restart_of(container) != Restart::Always {
                let remembered = stand_ins.remember_rights(pod).await;
                remembered
                    .map_err(|error| format!("cannot find out what the pod may create: {error}"))?;
            }
            Ok(())
        });
        outcome
            .await
            .map_err(|message: String| Reason::new("CreateContainerError", message))
    }
}
