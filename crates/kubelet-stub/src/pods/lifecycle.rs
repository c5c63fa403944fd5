//! The pod state machine: sandbox, init containers and sidecars, containers, and at the end the reverse.

use skiff_runtime::{Event, Time};

use super::{Container, Pod};
use crate::runtime::{Runtime, RuntimeError, Sandbox};

enum Step<'a> {
    CreateSandbox,
    Start(&'a Container),
    Stop(&'a Container),
    /// Stop it, so that it starts again with its new image.
    Replace(&'a Container),
}

/// Takes every step that can be taken now, and returns the sandbox as it is then.
pub(super) async fn advance(
    pod: &Pod,
    runtime: &impl Runtime,
    now: Time,
    record: impl Fn(Event),
) -> Result<Option<Sandbox>, RuntimeError> {
    let tell = |container: &Container, reason, message: String| {
        let list = if pod.is_init(container) { "initContainers" } else { "containers" };
        let field_path = format!("spec.{list}{{{}}}", container.name);
        record(Event::normal(reason, message).at(pod.spec.node_name.clone(), field_path));
    };
    loop {
        let sandbox = runtime.inspect(&pod.metadata.uid).await;
        match next_step(pod, sandbox.as_ref()) {
            None => return Ok(sandbox),
            Some(Step::CreateSandbox) => runtime.create_sandbox(pod).await?,
            Some(Step::Start(container @ Container { name, image, .. })) => {
                runtime.start(pod, container, now).await;
                tell(container, "Pulled", format!("Container image {image:?} already present on machine"));
                tell(container, "Created", format!("Created container: {name}"));
                tell(container, "Started", format!("Started container {name}"));
            }
            Some(Step::Stop(container)) => {
                tell(container, "Killing", format!("Stopping container {}", container.name));
                runtime.stop(pod, container, now).await;
            }
            Some(Step::Replace(container @ Container { name, .. })) => {
                tell(container, "Killing", format!("Container {name} definition changed, will be restarted"));
                runtime.stop(pod, container, now).await;
            }
        }
    }
}

fn next_step<'a>(pod: &'a Pod, sandbox: Option<&Sandbox>) -> Option<Step<'a>> {
    if pod.metadata.is_deleting() || pod.has_ended() {
        let is_running =
            |container: &&Container| sandbox.and_then(|it| it.run(container)).is_some_and(|run| run.exit.is_none());
        return pod.all_containers().rev().find(is_running).map(Step::Stop);
    }
    let Some(sandbox) = sandbox else { return Some(Step::CreateSandbox) };
    for container in pod.all_containers() {
        let Some(run) = sandbox.run(container) else { return Some(Step::Start(container)) };
        match (pod.runs_to_completion(container), run.exit) {
            (true, Some(exit)) if exit.code == 0 => {}
            (true, _) => return None,
            (false, _) if run.image == container.image => {}
            (false, None) => return Some(Step::Replace(container)),
            (false, Some(_)) => return Some(Step::Start(container)),
        }
    }
    None
}
