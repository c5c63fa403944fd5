//! The rules for each container of a pod: its image, its exits and its probes.

mod check;
mod exits;

use self::check::ContainerCheck;
use super::analyzer::Analyzer;
use super::diagnosis::{Phase, Recovery};
use super::model::{Pod, text};

impl Analyzer<'_> {
    pub(super) fn containers(&mut self, pod: &Pod) {
        for status in pod.containers() {
            let check = ContainerCheck {
                cache: self.cache,
                pod,
                status,
            };
            let name = &status.name;

            let controller_uid = pod.controller_uid();
            let waiting = status.state.waiting.as_deref();
            match waiting.map_or("", |state| &*state.reason) {
                "ErrImagePull"
                | "ImagePullBackOff"
                | "InvalidImageName"
                | "ErrImageNeverPull"
                | "ImageInspectError"
                | "RegistryUnavailable"
                | "SignatureValidationFailed" => {
                    let image = text(&check.spec()["image"]);
                    // Otherwise the image has been changed, and the kubelet has yet to try the new
                    // one.
                    if let Some(state) = waiting
                        .filter(|state| status.image == image || state.message.contains(image))
                    {
                        self.report_shared(format!("pull {image}"), || check.pull(state));
                    }
                }

                reason @ ("CreateContainerConfigError"
                | "CreateContainerError"
                | "RunContainerError"
                | "PostStartHookError") => {
                    self.creation_error(
                        pod,
                        name,
                        reason,
                        waiting.map_or("", |state| &state.message),
                    );
                }

                _ => {
                    if let Some(end) = check.bad_end() {
                        let key = format!(
                            "exit {name} {} {} {} {controller_uid}",
                            status.image, end.exit_code, end.reason
                        );
                        self.report_shared(key, || check.exit(end));
                    } else if let Some(cause) = check.unready() {
                        self.report_shared(
                            format!("{} {name} {} {controller_uid}", cause.reason, status.image),
                            || cause,
                        );
                    }
                }
            }
        }
    }

    /// A ConfigMap or Secret that is missing is left to [`Self::references`].
    fn creation_error(&mut self, pod: &Pod, name: &str, reason: &str, message: &str) {
        if message.ends_with("\" not found") || message.contains("find key") {
            return;
        }

        let phase = if reason.starts_with("Create") {
            Phase::Kubelet
        } else {
            Phase::Runtime
        };
        let fix = if message.contains("runAsNonRoot") {
            "set securityContext.runAsUser to a number other than 0"
        } else {
            "correct the container's spec as the message says"
        };

        let key = format!("{reason} {name} {}", pod.controller_uid());
        self.report_shared(key, || {
            phase
                .cause(reason, format!("container {name}: {message}"), fix)
                .with_recovery(Recovery::Unlikely)
        });
    }
}
