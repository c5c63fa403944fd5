//! The steps that get a container's images onto its node.

use skiff_clock::Instant;
use skiff_release::Gate;

use super::StepRunner;
use crate::clock::format_duration;
use crate::image::flaw_in_name;
use crate::pods::reported::Reason;
use crate::pods::worker::Dependencies;
use crate::pods::{Container, PullPolicy};
use crate::runtime::Runtime;

impl<R: Runtime> StepRunner<R> {
    /// The images of the volumes that the container mounts, and then its own.
    pub(super) async fn pull_all(&self, container: &Container) -> Result<(), Reason> {
        for volume in &container.image_volumes {
            self.pull(volume).await?;
        }
        self.pull(container).await
    }

    /// Makes sure that the image is on the node, as far as its pull policy allows.
    async fn pull(&self, container: &Container) -> Result<(), Reason> {
        let runtime = &self.dependencies.runtime;
        let pod = &*self.pod;
        let image = &container.image;
        let fail = |event, reason, message| {
            Reason::new(reason, self.fail(Some(container), event, message).message)
        };

        if let Some(flaw) = flaw_in_name(image) {
            let message = format!(
                "Failed to apply default image tag {image:?}: invalid reference format{flaw}"
            );
            return Err(fail("InspectFailed", "InvalidImageName", message));
        }

        if container.image_pull_policy != PullPolicy::Always {
            let unknown = |error| {
                fail(
                    "InspectFailed",
                    "ImageInspectError",
                    format!("Failed to inspect image {image:?}: {error}"),
                )
            };

            if runtime.has_image(pod, container).await.map_err(unknown)? {
                let mut message = format!("Container image {image:?} already present on machine");
                if self
                    .dependencies
                    .release
                    .on(Gate::KubeletEnsureSecretPulledImages)
                {
                    message += " and can be accessed by the pod";
                }
                self.note(container, "Pulled", message);
                return Ok(());
            }
        }

        if container.is_never_pulled() {
            let message =
                format!("Container image {image:?} is not present with pull policy of Never");
            return Err(fail("ErrImageNeverPull", "ErrImageNeverPull", message));
        }

        self.download(container).await
    }

    async fn download(&self, container: &Container) -> Result<(), Reason> {
        let Dependencies {
            runtime, sources, ..
        } = &*self.dependencies;
        let pod = &*self.pod;
        let image = &container.image;

        let (secrets, missing) = sources.pull_secrets(pod).await;
        if !missing.is_empty() {
            let names = missing.join(", ");
            let message = format!(
                "Unable to retrieve some image pull secrets ({names}); attempting to pull the image may not succeed."
            );
            self.fail(None, "FailedToRetrieveImagePullSecret", message);
        }

        self.note(container, "Pulling", format!("Pulling image {image:?}"));
        let begun = Instant::now();
        if let Err(error) = runtime.pull(pod, container, &secrets).await {
            self.fail(
                Some(container),
                "Failed",
                format!("Failed to pull image {image:?}: {error}"),
            );
            return Err(Reason::new("ErrImagePull", error));
        }

        let took = format_duration(begun.elapsed());
        self.note(
            container,
            "Pulled",
            format!("Successfully pulled image {image:?} in {took} ({took} including waiting)"),
        );

        Ok(())
    }

    pub(super) fn back_off_pull(&self, container: &Container) -> Reason {
        let message = format!("Back-off pulling image {:?}", container.image);
        self.note(container, "BackOff", message.clone());
        self.record_failure(container, "ImagePullBackOff");

        let cause = self.waiting.as_ref().map_or("", |waiting| &waiting.message);
        Reason::new(
            "ImagePullBackOff",
            format!("{message}: ErrImagePull: {cause}"),
        )
    }
}
